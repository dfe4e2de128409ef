// SPDX-License-Identifier: GPL-2.0

//! Regions and windows (§7).

use super::{
    context::{Pd, PinnedMemory},
    limits::PAGE_SIZES,
    Device,
};
use crate::core::{Card, CommandError, Number, Numbers, PageList};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::rdma::{
    mr::{self, Access, Covered, FastRegistration, Memory, Right, Scatterlist},
    mw,
    wr::Sge,
};
use scenic_abi::{
    command::{
        key::{
            CreateFastRegion, CreateRegion, CreateWindow, DestroyKey, Region, ReplaceRegion,
            RevokeKey, WarmRegion,
        },
        Command, Status,
    },
    memory::{self, WindowType, PHYSICAL_KEY},
    wqe::{FastRegister, Segment},
};

/// The card's form of `access`, whose bits are the same.
pub(super) fn card_access(access: Access) -> Result<memory::Access> {
    // The card cannot make a write durable (§9.6). The core checks that for processes only.
    if access.contains(Right::FlushPersistent) {
        return Err(EOPNOTSUPP);
    }
    // A region is addressed from zero through its iova, and a QP has no such right.
    Ok(memory::Access(
        u32::from(access & !Right::ZeroBased).try_into()?,
    ))
}

/// The keys of a device.
pub(super) struct Keys {
    card: Arc<Card>,
    indices: Arc<Numbers>,
    /// Varies the low byte, so that a stale key is unlikely to fit its index's next user.
    issued: Atomic<u32>,
}

impl Keys {
    pub(super) fn new(card: &Arc<Card>) -> Result<Self> {
        Ok(Self {
            card: card.clone(),
            indices: Numbers::new(1, card.caps().keys.saturating_sub(1))?,
            issued: Atomic::new(0),
        })
    }

    /// Creates a key with the command that `command` makes for its variant.
    fn create<C: Command>(&self, command: impl FnOnce(u8) -> C) -> Result<Key> {
        let index = self.indices.take()?;
        let [variant, ..] = self.issued.fetch_add(1, Relaxed).to_le_bytes();
        self.card.command(index.get(), &command(variant))?;
        Ok(Key {
            card: self.card.clone(),
            index,
            variant,
            on_card: true,
        })
    }
}

/// An entry of the card's key table. Dropping it is a fence for the memory that it names.
pub(crate) struct Key {
    card: Arc<Card>,
    index: Number,
    variant: u8,
    on_card: bool,
}

impl Key {
    fn get(&self) -> u32 {
        memory::key(self.index.get(), self.variant)
    }

    /// Destroys it now, unless a window is bound to it.
    fn try_destroy(&mut self) -> Result {
        match self.card.command(self.index.get(), &DestroyKey {}) {
            Err(CommandError::Refused(Status::InUse)) => return Err(EBUSY),
            // Dropping the key deals with any other failure.
            result => self.on_card = result.is_err(),
        }
        Ok(())
    }
}

impl Drop for Key {
    fn drop(&mut self) {
        if self.on_card {
            self.card.destroy(self.index.get(), &RevokeKey {});
        }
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
        let memory = PinnedMemory::new(card, pinner, range, access, PAGE_SIZES)?;
        let umem = &memory.umem;
        let page_size = u64::try_from(umem.block_size())?;
        let list = PageList::pinned(card, umem)?;
        let region = Region {
            iova: if access.contains(Right::ZeroBased) {
                0
            } else {
                range.iova
            },
            length: range.length,
            page_list: list.address(),
            offset: range
                .iova
                .checked_rem(page_size)
                .ok_or(EINVAL)?
                .try_into()?,
            pd: pd.number(),
            access: card_access(access)?,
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
    /// A fast region, with room to list `capacity` pages (§7.3).
    Fast {
        key: Key,
        pages: PageList,
        capacity: usize,
    },
}

#[vtable]
impl mr::Operations<Device> for Mr {
    fn register(device: &Device, pd: &Pd, memory: Memory<'_>, access: Access) -> Result<Self> {
        let new = Translation::pin(&device.card, pd, memory, access)?;
        let key = device.keys.create(|variant| CreateRegion {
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

    fn dma(_: &Device, _: &Pd, access: Access) -> Result<Self> {
        // No peer may use the physical key.
        if access & !Right::LocalWrite != Access::empty() {
            return Err(EOPNOTSUPP);
        }
        Ok(Self::Physical)
    }

    fn key(&self) -> u32 {
        match self {
            Self::Physical => PHYSICAL_KEY,
            Self::Pinned { key, .. } | Self::Fast { key, .. } => key.get(),
        }
    }

    fn deregister(&mut self) -> Result {
        match self {
            Self::Pinned { key, .. } => key.try_destroy(),
            Self::Physical | Self::Fast { .. } => Ok(()),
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
        let new_access = new_access.unwrap_or(*access);
        let new = new_memory
            .map(|new| Translation::pin(&key.card, pd, new, new_access))
            .transpose()?;
        if new.is_none() {
            memory.umem.allows(new_access)?;
        }
        let region = Region {
            pd: pd.number(),
            access: card_access(new_access)?,
            variant: key.variant,
            ..new.as_ref().map(|new| new.region).unwrap_or_default()
        };
        key.card
            .command(key.index.get(), &ReplaceRegion { region })?;
        *access = new_access;
        if let Some(new) = new {
            *memory = new.memory;
        }
        Ok(())
    }

    fn prefetch(device: &Device, pd: &Pd, part: Sge) -> Result {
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
        if pages > device.card.caps().fast_region_pages {
            return Err(EINVAL);
        }
        let (pd, capacity) = (pd.number(), pages.try_into()?);
        Ok(Self::Fast {
            pages: PageList::new(&device.card, capacity, core::iter::repeat(0))?,
            key: device.keys.create(|_| CreateFastRegion { pd, pages })?,
            capacity,
        })
    }

    fn map(&self, list: Scatterlist<'_>) -> Result<Covered> {
        let Self::Fast {
            pages, capacity, ..
        } = self
        else {
            return Err(EINVAL);
        };
        let page_size = u64::from(list.page_size());
        if !page_size.is_power_of_two() || page_size & PAGE_SIZES == 0 {
            return Err(EINVAL);
        }
        let mut positions = 0..*capacity;
        list.for_each_page(|address| pages.set(positions.next().ok_or(ENOMEM)?, address))
    }
}

/// The operands of the WQE that makes a mapped region valid (§8.3).
pub(super) fn fast_register(request: &FastRegistration<'_, Device>) -> Result<FastRegister> {
    let Mr::Fast { key, pages, .. } = request.mr else {
        return Err(EINVAL);
    };
    Ok(FastRegister {
        // Only the variant is the consumer's to choose.
        key: memory::key(key.index.get(), memory::key_variant(request.key)),
        access: card_access(request.access)?,
        page_shift: request.page_size.trailing_zeros().try_into()?,
        iova: request.iova,
        length: request.length,
        page_list: pages.address(),
        ..Default::default()
    })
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
        device.keys.create(window).map(Self)
    }

    fn key(&self) -> u32 {
        self.0.get()
    }
}
