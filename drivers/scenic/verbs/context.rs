// SPDX-License-Identifier: GPL-2.0

//! Owners of objects: a process's context, with its doorbell pages (§5.1), or the kernel.

use super::{
    groups::Groups,
    limits,
    quota::{for_context, Amounts, Charge, Quota, Resource},
    status::ContextStatus,
    Device,
};
use crate::{
    compute::Claims,
    hw::{Card, Doorbell, DoorbellPage, Doorbells, Generation, Number, Numbers},
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use kext::{
    pci::Window,
    rdma::{
        mmap::{Mappable, Mappings, Target},
        pd, ucontext, User,
    },
};
use scenic_abi::{
    command::queue::ClearPushPages,
    push::{self, PAGES_PER_DOORBELL_PAGE},
    uverbs::{QueueResponse, UnitRequest, UnitResponse},
    PAGE_SIZE,
};

/// One context, or the kernel's consumers together.
pub(super) struct Owner {
    doorbells: Arc<Doorbells>,
    pub(super) quota: Arc<Quota>,
}

impl Owner {
    pub(super) fn new(card: &Card, quota: Arc<Quota>) -> Result<Self> {
        let doorbells = Doorbells::new(card)?;
        Ok(Self { doorbells, quota })
    }

    pub(super) fn of<'a, R>(device: &'a Device, user: Option<&User<'a, Device, R>>) -> &'a Self {
        user.map_or(&device.kernel, |user| &user.context.owner)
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
    pub(super) status: ContextStatus,
    pub(super) owner: Owner,
    pub(super) claims: Arc<Claims>,
    pub(super) groups: Arc<Groups>,
    #[pin]
    offsets: Mutex<KVec<Offered>>,
}

impl ucontext::Operations<Device> for Context {
    type Request = ();
    type Response = ();
    type Call = UnitRequest;
    type Reply = UnitResponse;

    fn open(device: &Device, mappings: &Mappings, (): ()) -> impl PinInit<Self, Error> {
        let card = &device.card;
        try_pin_init!(Self {
            status: ContextStatus::new(card, &device.recovery.status_pages, mappings)?,
            owner: Owner::new(card, Quota::new(Some(&device.processes), Amounts::of_context(card))?)?,
            groups: Groups::new(for_context(limits::multicast_groups(card)), u32::MAX)?,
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
        let Owner { doorbells, quota } = Owner::of(device, user);
        let doorbell = doorbells.take_if(|| quota.charge(Amounts::one(Resource::DoorbellPages)))?;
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
    pub(super) fn response(&self, number: u32, generation: Generation) -> QueueResponse {
        QueueResponse {
            doorbell_offset: self.offset,
            doorbell: self.doorbell.record(),
            number,
            push_offset: self.push_offset,
            generation: generation.number(),
            reserved: 0,
        }
    }
}

pub(super) fn pd_numbers() -> Result<Arc<Numbers>> {
    // Ethernet QPs have PD 0.
    Numbers::new(1, limits::PDS)
}

/// A protection domain is only a number (§7.1), so a reset leaves it alone.
pub(crate) struct Pd {
    number: Number,
    /// That of its owner, for its keys.
    pub(super) quota: Arc<Quota>,
    _charge: Charge,
}

impl Pd {
    fn new(device: &Device, owner: &Owner) -> Result<Self> {
        Ok(Self {
            _charge: owner.quota.charge(Amounts::one(Resource::Pds))?,
            number: device.pds.take()?,
            quota: owner.quota.clone(),
        })
    }

    pub(super) fn number(&self) -> u32 {
        self.number.get()
    }
}

impl pd::Operations<Device> for Pd {
    fn alloc(device: &Device, context: Option<&Context>) -> impl PinInit<Self, Error> {
        Self::new(
            device,
            context.map_or(&device.kernel, |context| &context.owner),
        )
    }
}
