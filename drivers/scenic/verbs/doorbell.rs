// SPDX-License-Identifier: GPL-2.0

//! The doorbell records of queues (§5.1), and how a process comes to map their pages.

use super::{
    owner::Owner,
    quota::{Amounts, Resource},
    Device,
};
use crate::hw::{Card, Doorbell, DoorbellPage, Generation};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use kext::{
    pci::Window,
    rdma::{
        mmap::{Mappable, Mappings, Target},
        User,
    },
};
use scenic_abi::{
    command::queue::ClearPushPages,
    push::{self, PAGES_PER_DOORBELL_PAGE},
    uverbs::QueueResponse,
    PAGE_SIZE,
};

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
struct PageOffsets {
    index: u32,
    doorbells: u64,
    /// Zero until a QP needs the page.
    push: [u64; PAGES_PER_DOORBELL_PAGE],
}

/// The doorbell pages that one context may map.
#[pin_data]
pub(super) struct MappedPages {
    #[pin]
    offsets: Mutex<KVec<PageOffsets>>,
}

impl MappedPages {
    pub(super) fn new() -> impl PinInit<Self> {
        pin_init!(Self { offsets <- new_mutex!(KVec::new()) })
    }

    /// The `mmap` offset of `page`, which is offered if it has not been.
    fn offset(&self, mappings: &Mappings, page: &Arc<DoorbellPage>) -> Result<u64> {
        let mut offsets = self.offsets.lock();
        if let Some(offered) = offsets.iter().find(|it| it.index == page.index()) {
            return Ok(offered.doorbells);
        }
        offsets.reserve(1, GFP_KERNEL)?;
        let offered = PageOffsets {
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
pub(super) struct QueueDoorbell {
    pub(super) doorbell: Arc<Doorbell>,
    /// Where a process maps the page, and that of its slot in the push window.
    offset: u64,
    push_offset: u64,
}

impl QueueDoorbell {
    pub(super) fn take<R>(device: &Device, user: Option<&User<'_, Device, R>>) -> Result<Self> {
        let Owner { doorbells, quota } = Owner::of(device, user);
        let doorbell = doorbells.take_if(|| quota.charge(Amounts::one(Resource::DoorbellPages)))?;
        let offset = user.map_or(Ok(0), |user| {
            user.context.pages.offset(user.mappings, doorbell.page())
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
            .pages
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
