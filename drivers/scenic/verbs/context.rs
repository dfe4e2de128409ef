// SPDX-License-Identifier: GPL-2.0

//! What a process owns: its context, its doorbell pages (§5.1), its rings and its PDs.

use super::{limits, Device};
use crate::{
    compute::Claims,
    core::{
        Card, Charge, Doorbell, DoorbellPage, Doorbells, Number, Numbers, PageList, RingMemory,
    },
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use kext::{
    pci::Window,
    rdma::{
        mmap::{Bulletin, Mappable, Mappings, Target},
        mr::Access,
        pd, ucontext,
        umem::{Pinner, Range, Umem},
        User,
    },
};
use scenic_abi::{
    command::queue::ClearPushPages,
    push::{self, PAGES_PER_DOORBELL_PAGE},
    registers::Features,
    ring::Geometry,
    uverbs::{
        Offers, QueueResponse, StatusPage, UnitRequest, UnitResponse, UserRing, STATUS_PAGE_OFFSET,
    },
    PAGE_SIZE,
};

/// The [`StatusPage`], which every context maps.
pub(super) struct Status(Bulletin);

impl Status {
    pub(super) fn new(card: &Card) -> Result<Arc<Self>> {
        let (caps, shapes) = (card.caps(), card.has(Features::CONGESTION_ENGINE));
        let offers = Offers::NONE
            .with(Offers::RATE_LIMIT | Offers::MULTIPATH, shapes)
            .with(Offers::COUNTING, card.has(Features::COUNTING));
        let words: [u32; size_of::<StatusPage>() / size_of::<u32>()] =
            zerocopy::transmute!(StatusPage {
                alive: 1,
                completion_depth: caps.completion_depth,
                work_depth: caps.work_depth,
                offers,
                compute_units: card.compute_units(),
            });
        let bulletin = Bulletin::new()?;
        bulletin.write(0, &words);
        Ok(Arc::new(Self(bulletin), GFP_KERNEL)?)
    }

    /// Tells providers to flush. The card's DMA must have stopped.
    pub(super) fn mark_dead(&self) {
        self.0.write(core::mem::offset_of!(StatusPage, alive), &[0]);
    }
}

impl Mappable for Status {
    fn target(&self) -> Target<'_> {
        Target::Bulletin(&self.0)
    }
}

impl Mappable for DoorbellPage {
    fn target(&self) -> Target<'_> {
        Target::Bar(self.bar(), self.index() as usize)
    }
}

/// A page of the push window, which has the same owner as its doorbell page (§17.2).
struct PushPage {
    window: Arc<Window>,
    index: usize,
    _doorbells: Arc<DoorbellPage>,
}

impl Mappable for PushPage {
    fn target(&self) -> Target<'_> {
        Target::Window(&self.window, self.index)
    }
}

/// The `mmap` offsets of what a process has been offered for a doorbell page.
#[derive(Clone, Copy)]
struct Offered {
    index: u32,
    doorbells: u64,
    /// Zero until a QP needs the page.
    push: [u64; PAGES_PER_DOORBELL_PAGE],
}

#[pin_data]
pub(crate) struct Context {
    doorbells: Arc<Doorbells>,
    pub(super) claims: Arc<Claims>,
    #[pin]
    offsets: Mutex<KVec<Offered>>,
}

impl ucontext::Operations<Device> for Context {
    type Request = ();
    type Response = ();
    type Call = UnitRequest;
    type Reply = UnitResponse;

    fn open(device: &Device, mappings: &Mappings, (): ()) -> impl PinInit<Self, Error> {
        // The first page of a context gets this offset.
        const_assert!(STATUS_PAGE_OFFSET == 0);
        try_pin_init!(Self {
            _: { mappings.insert(device.status.clone())?; },
            doorbells: Doorbells::new(&device.card)?,
            claims: Claims::new(&device.units)?,
            offsets <- new_mutex!(KVec::new()),
        })
    }

    fn response(&self) {}

    fn call(&self, request: UnitRequest) -> Result<UnitResponse> {
        self.claims.serve(request)
    }
}

impl Context {
    /// The `mmap` offset of `page`, which is offered if it has not been.
    fn offset(&self, mappings: &Mappings, page: &Arc<DoorbellPage>) -> Result<u64> {
        let mut offsets = self.offsets.lock();
        if let Some(offered) = offsets.iter().find(|it| it.index == page.index()) {
            return Ok(offered.doorbells);
        }
        offsets.reserve(1, GFP_KERNEL)?;
        let offered = Offered {
            index: page.index(),
            doorbells: mappings.insert(page.clone())?,
            push: Default::default(),
        };
        offsets.push(offered, GFP_KERNEL)?;
        Ok(offered.doorbells)
    }

    /// The same for the page that has the push slot of `doorbell`, or zero if it has none.
    fn push_offset(&self, card: &Card, mappings: &Mappings, doorbell: &Doorbell) -> Result<u64> {
        let Some((window, slot)) = card.push_window().zip(push::slot_offset(doorbell.record()))
        else {
            return Ok(0);
        };
        let (mut offsets, page, index) = (self.offsets.lock(), doorbell.page(), slot / PAGE_SIZE);
        let offered = offsets
            .iter_mut()
            .find(|it| it.index == page.index())
            .ok_or(EINVAL)?;
        if offered.push == [0; PAGES_PER_DOORBELL_PAGE] {
            card.command(page.index(), &ClearPushPages {})?;
        }
        let offset = offered
            .push
            .get_mut(index % PAGES_PER_DOORBELL_PAGE)
            .ok_or(EINVAL)?;
        if *offset == 0 {
            let page = PushPage {
                window: window.clone(),
                index,
                _doorbells: page.clone(),
            };
            *offset = mappings.insert(Arc::new(page, GFP_KERNEL)?)?;
        }
        Ok(*offset)
    }
}

/// A queue's doorbell record, in a page of the queue's owner.
pub(super) struct OwnedDoorbell {
    pub(super) doorbell: Arc<Doorbell>,
    /// Where a process maps the page, and that of its slot in the push window.
    offset: u64,
    push_offset: u64,
}

impl OwnedDoorbell {
    pub(super) fn take<R>(device: &Device, user: Option<&User<'_, Device, R>>) -> Result<Self> {
        let owner = user.map_or(&device.doorbells, |user| &user.context.doorbells);
        let doorbell = owner.take()?;
        let offset = user.map_or(Ok(0), |user| {
            user.context.offset(user.mappings, doorbell.page())
        })?;
        Ok(Self {
            doorbell,
            offset,
            push_offset: 0,
        })
    }

    /// Offers the process the record's slot in the push window too, if there is one.
    pub(super) fn add_push_slot<R>(&mut self, card: &Card, user: &User<'_, Device, R>) -> Result {
        self.push_offset = user
            .context
            .push_offset(card, user.mappings, &self.doorbell)?;
        Ok(())
    }

    /// Describes queue `number` to its process.
    pub(super) fn response(&self, number: u32) -> QueueResponse {
        QueueResponse {
            doorbell_offset: self.offset,
            doorbell: self.doorbell.record(),
            number,
            push_offset: self.push_offset,
        }
    }
}

/// Memory of a process, with room for it in the card's translation table.
pub(crate) struct PinnedMemory {
    pub(super) umem: Umem,
    _charge: Charge,
}

impl PinnedMemory {
    pub(super) fn new(
        card: &Card,
        pinner: Pinner<'_>,
        range: Range,
        access: Access,
        block_sizes: u64,
    ) -> Result<Self> {
        let umem = pinner.pin(range, access, block_sizes)?;
        Ok(Self {
            _charge: card
                .quota()
                .charge(umem.blocks().len(), range.dmabuf.is_some())?,
            umem,
        })
    }
}

/// A ring in a process's memory.
pub(super) struct PinnedRing {
    geometry: Geometry,
    memory: PinnedMemory,
}

impl PinnedRing {
    /// Pins `ring`, whose shape the caller has checked. `access` says if the card writes to it.
    pub(super) fn pin(
        card: &Card,
        pinner: Pinner<'_>,
        ring: &UserRing,
        access: Access,
    ) -> Result<Arc<dyn RingMemory>> {
        let geometry = ring.geometry().ok_or(EINVAL)?;
        let range = Range {
            dmabuf: (ring.in_dmabuf != 0).then_some(ring.dmabuf),
            address: ring.address,
            length: geometry.size().try_into()?,
            iova: ring.address,
        };
        let memory = PinnedMemory::new(card, pinner, range, access, PAGE_SIZE.try_into()?)?;
        Ok(Arc::new(Self { geometry, memory }, GFP_KERNEL)?)
    }
}

impl RingMemory for PinnedRing {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn page_list(&self, card: &Card) -> Result<PageList> {
        PageList::pinned(card, &self.memory.umem)
    }
}

pub(super) fn pd_numbers() -> Result<Arc<Numbers>> {
    // Ethernet QPs have PD 0.
    Numbers::new(1, limits::PDS)
}

/// A protection domain is only a number (§7.1).
pub(crate) struct Pd(Number);

impl Pd {
    pub(super) fn number(&self) -> u32 {
        self.0.get()
    }
}

impl pd::Operations<Device> for Pd {
    fn alloc(device: &Device) -> impl PinInit<Self, Error> {
        device.pds.take().map(Self)
    }
}
