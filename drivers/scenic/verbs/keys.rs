// SPDX-License-Identifier: GPL-2.0

//! Regions and windows (§7).

mod fast;

pub(super) use fast::{fast_register, FastRegion};

use super::{
    limits::PAGE_SIZES,
    object_list::ListEntry,
    pd::Pd,
    pinned::PinnedMemory,
    quota::{Amounts, Charge, Resource},
    Device,
};
use crate::hw::{AtomicGeneration, Card, CommandError, Generation, Id, IdAllocator, PageList};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{
    error::EOPNOTSUPP,
    log::refuse,
    rdma::{
        mr::{self, Access, Mapped, Memory, Right, Scatterlist},
        mw,
        wr::Sge,
    },
};
use scenic_abi::{
    command::{
        key::{
            CreateRegion, CreateWindow, DestroyKey, Region, ReplaceRegion, RevokeKey, WarmRegion,
        },
        Command, Status,
    },
    memory::{self, WindowType, PHYSICAL_KEY},
    registers::Features,
    wqe::Segment,
};

/// The card's form of `access`, whose bits are the same. Programs ask for atomics and binding out
/// of habit, so a right that the card lacks is left out, as other drivers do, and is no error.
pub(super) fn card_access(card: &Card, access: Access) -> Result<memory::Access> {
    // The card cannot make a write durable (§9.6). The core checks that for processes only.
    if access.contains(Right::FlushPersistent) {
        return Err(refuse!(
            card.device(),
            EOPNOTSUPP,
            "access has FLUSH_PERSISTENT"
        ));
    }
    // Addressing from zero is set with a translation, and a QP has no such right.
    let rights = u16::try_from(u32::from(access & !Right::ZeroBased))?;
    Ok(memory::Access(rights & card.caps().features.rights().0))
}

/// The keys of a device.
pub(super) struct Keys {
    card: Arc<Card>,
    indices: Arc<IdAllocator>,
    /// Varies the low byte, so that a stale key is unlikely to fit its index's next user.
    issued: Atomic<u32>,
}

impl Keys {
    pub(super) fn new(card: &Arc<Card>) -> Result<Self> {
        Ok(Self {
            card: card.clone(),
            indices: IdAllocator::new(1, card.caps().keys.saturating_sub(1))?,
            issued: Atomic::new(0),
        })
    }

    /// Creates a key, with the command that `command` makes for its variant.
    fn create<C: Command>(&self, pd: &Pd, command: impl FnOnce(u8) -> C) -> Result<Key> {
        let amounts = Amounts::one(Resource::Keys);
        let [variant, ..] = self.issued.fetch_add(1, Relaxed).to_le_bytes();
        let key = Key {
            card: self.card.clone(),
            _charge: pd.quota.charge(amounts)?,
            index: self.indices.take()?,
            variant,
            generation: AtomicGeneration::new(Generation::NONE),
        };
        key.load(self.card.generation(), &command(variant))?;
        Ok(key)
    }
}

/// An entry of the card's key table. Dropping it is a fence for the memory that it names.
pub(crate) struct Key {
    card: Arc<Card>,
    index: Id,
    variant: u8,
    /// The one in which it is on the card, if it has not been destroyed.
    generation: AtomicGeneration,
    _charge: Charge,
}

impl Key {
    fn get(&self) -> u32 {
        memory::key(self.index.get(), self.variant)
    }

    fn load<C: Command>(&self, generation: Generation, context: &C) -> Result {
        self.card
            .command_in(generation, self.index.get(), context)?;
        self.generation.set(generation);
        Ok(())
    }

    fn command<C: Command>(&self, command: &C) -> Result<C::Reply, CommandError> {
        self.card
            .command_in(self.generation.get(), self.index.get(), command)
    }

    /// Destroys it now, unless a window is bound to it.
    fn try_destroy(&mut self) -> Result {
        match self.command(&DestroyKey {}) {
            Ok(()) => self.generation.set(Generation::NONE),
            Err(CommandError::Refused(Status::InUse)) => return Err(EBUSY),
            // Dropping the key deals with any other failure.
            Err(_) => {}
        }
        Ok(())
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        let (card, generation, index) = (&self.card, self.generation.get(), self.index.get());
        match card.has(Features::WINDOWS) {
            true => card.destroy_in(generation, index, &RevokeKey {}),
            false => card.destroy_in(generation, index, &DestroyKey {}),
        }
    }
}

/// The sizes of page of which one starts at `address`. Fails if there is none.
fn page_sizes_from(card: &Card, address: u64) -> Result<u64> {
    // These are the bits up to its lowest one.
    match PAGE_SIZES & (address ^ address.wrapping_sub(1)) {
        0 => Err(refuse!(
            card.device(),
            EOPNOTSUPP,
            "the card lacks zero-based regions that start within a page"
        )),
        sizes => Ok(sizes),
    }
}

/// Pinned memory, with what a command needs to describe it.
struct Translation {
    memory: PinnedMemory,
    region: Region,
    _list: PageList,
}

impl Translation {
    fn pin(
        card: &Card,
        pd: &Pd,
        Memory { range, pinner }: Memory<'_>,
        access: Access,
    ) -> Result<Self> {
        let is_zero_based = access.contains(Right::ZeroBased);
        // Without the right for it, only an iova of zero addresses a region from zero (§7.2).
        let (iova, page_sizes, zero_based) = match is_zero_based && !card.has(Features::WINDOWS) {
            true => (0, page_sizes_from(card, range.iova)?, false),
            false => (range.iova, PAGE_SIZES, is_zero_based),
        };
        let memory = PinnedMemory::new(&pd.quota, pinner, range, access, page_sizes)?;
        let page_size = memory.umem.block_size();
        let list = PageList::pinned(card, &memory.umem)?;
        let region = Region {
            iova,
            length: range.length,
            page_list: list.address(),
            first_page: memory.translations.first(),
            pd: pd.number(),
            access: card_access(card, access)?.with(memory::Access::ZERO_BASED, zero_based),
            page_shift: page_size.trailing_zeros().try_into()?,
            ..Default::default()
        };
        Ok(Self {
            memory,
            region,
            _list: list,
        })
    }
}

/// A region. Its key comes first, so that the card lets go before the memory is released.
pub(crate) enum Mr {
    /// The DMA addresses that a privileged QP may use.
    Physical,
    /// Memory of a process.
    Pinned {
        key: Key,
        memory: PinnedMemory,
        access: Access,
    },
    Fast(ListEntry<FastRegion>),
}

#[vtable]
impl mr::Operations<Device> for Mr {
    fn register(device: &Device, pd: &Pd, memory: Memory<'_>, access: Access) -> Result<Self> {
        let new = Translation::pin(&device.card, pd, memory, access)?;
        let key = device.keys.create(pd, |variant| CreateRegion {
            region: Region {
                variant,
                ..new.region
            },
        })?;
        Ok(Self::Pinned {
            key,
            memory: new.memory,
            access,
        })
    }

    fn dma(device: &Device, _: &Pd, access: Access) -> Result<Self> {
        // No peer may use the physical key.
        if access & !Right::LocalWrite != Access::empty() {
            return Err(refuse!(
                device.card.device(),
                EOPNOTSUPP,
                "access of a DMA region is remote"
            ));
        }
        Ok(Self::Physical)
    }

    fn key(&self) -> u32 {
        match self {
            Self::Physical => PHYSICAL_KEY,
            Self::Pinned { key, .. } => key.get(),
            Self::Fast(region) => region.key.get(),
        }
    }

    fn deregister(&mut self) -> Result {
        match self {
            Self::Pinned { key, .. } => key.try_destroy(),
            Self::Physical | Self::Fast(_) => Ok(()),
        }
    }

    fn reregister(
        &mut self,
        pd: &Pd,
        new_memory: Option<Memory<'_>>,
        new_access: Option<Access>,
    ) -> Result {
        let Self::Pinned {
            key,
            memory,
            access,
        } = self
        else {
            return Err(EINVAL);
        };
        key.card
            .require(Features::REPLACE_REGION, "re-registration")?;
        let new_access = new_access.unwrap_or(*access);
        let new = new_memory
            .map(|new| Translation::pin(&key.card, pd, new, new_access))
            .transpose()?;
        if new.is_none() {
            memory.umem.allows(new_access)?;
        }
        let only_rights = Region {
            pd: pd.number(),
            access: card_access(&key.card, new_access)?,
            ..Default::default()
        };
        let region = Region {
            variant: key.variant,
            ..new.as_ref().map_or(only_rights, |new| new.region)
        };
        key.command(&ReplaceRegion { region })?;
        *access = new_access;
        if let Some(new) = new {
            *memory = new.memory;
        }
        Ok(())
    }

    fn prefetch(device: &Device, pd: &Pd, part: Sge) -> Result {
        device.card.require(Features::TRANSLATION_CACHE, "a TLB")?;
        let command = WarmRegion {
            segment: Segment {
                address: part.address(),
                length: part.length(),
                key: part.key(),
            },
            pd: pd.number(),
            reserved: 0,
        };
        Ok(device.card.command(0, &command)?)
    }

    fn alloc(device: &Device, pd: &Pd, pages: u32) -> Result<Self> {
        FastRegion::new(device, pd, pages).map(Self::Fast)
    }

    fn map<'a>(&self, memory: Scatterlist<'a>) -> Result<Mapped<'a>> {
        match self {
            Self::Fast(region) => region.map(memory),
            Self::Physical | Self::Pinned { .. } => Err(EINVAL),
        }
    }
}

/// A window (§7.4). Processes bind it with WQEs of their own.
pub(crate) struct Mw(Key);

impl mw::Operations<Device> for Mw {
    fn alloc(device: &Device, pd: &Pd, kind: mw::Type) -> impl PinInit<Self, Error> {
        let window_type = match kind {
            mw::Type::One => WindowType::One,
            mw::Type::Two => WindowType::Two,
        };
        let window = |variant| CreateWindow {
            pd: pd.number(),
            window_type: window_type.raw(),
            variant,
            ..Default::default()
        };
        let offered = device.card.require(Features::WINDOWS, "memory windows");
        offered
            .and_then(|()| device.keys.create(pd, window))
            .map(Self)
    }

    fn key(&self) -> u32 {
        self.0.get()
    }
}
