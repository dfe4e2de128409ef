// SPDX-License-Identifier: GPL-2.0

//! The [`StatusPage`], from which a process learns the card's limits and whether it has died.

use super::object_list::{ListEntry, ObjectList};
use crate::hw::Card;
use core::mem::offset_of;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use kext::rdma::mmap::{Mappable, Mappings, SharedPage, Target};
use scenic_abi::{
    registers::Features,
    uverbs::{Offers, StatusPage, STATUS_PAGE_OFFSET},
};

const GENERATION: usize = offset_of!(StatusPage, generation);

#[pin_data]
pub(super) struct Status {
    page: SharedPage,
    /// `None` once the context has gone. The lock keeps an old generation from being written last.
    #[pin]
    card: Mutex<Option<Arc<Card>>>,
}

impl Status {
    fn new(card: &Arc<Card>) -> Result<Arc<Self>> {
        let (caps, shapes) = (card.caps(), card.has(Features::CONGESTION_ENGINE));
        let offers = Offers::NONE
            .with(Offers::RATE_LIMIT | Offers::MULTIPATH, shapes)
            .with(Offers::COUNTING, card.has(Features::COUNTING))
            .with(Offers::ATOMICS, card.has(Features::ATOMICS))
            .with(Offers::WINDOWS, card.has(Features::WINDOWS))
            .with(Offers::FLUSH, card.has(Features::FLUSH))
            .with(Offers::TIMESTAMPS, card.has(Features::CLOCK));
        let words: [u32; size_of::<StatusPage>() / size_of::<u32>()] =
            zerocopy::transmute!(StatusPage {
                generation: 0,
                completion_depth: caps.completion_depth,
                work_depth: caps.work_depth,
                offers,
                compute_units: card.compute_units(),
            });
        let page = SharedPage::new()?;
        page.write(0, &words);
        let status = pin_init!(Self {
            page,
            card <- new_mutex!(Some(card.clone())),
        });
        Arc::pin_init(status, GFP_KERNEL)
    }

    /// Shows the card's present generation. Providers flush the CQs of any other.
    pub(super) fn refresh(&self) {
        let card = self.card.lock();
        let number = card.as_ref().map_or(0, |card| card.generation().number());
        self.page.write(GENERATION, &[number]);
    }
}

impl Mappable for Status {
    fn target(&self) -> Target<'_> {
        Target::Memory(&self.page)
    }
}

/// The page of one context. The process may keep it mapped when the kernel takes the context away,
/// so dropping this shows a dead card. The context's queues must be gone by then.
pub(super) struct ContextStatus(ListEntry<Status>);

impl ContextStatus {
    /// Makes the first page of `mappings`.
    pub(super) fn new(
        card: &Arc<Card>,
        all: &Arc<ObjectList<Status>>,
        mappings: &Mappings,
    ) -> Result<Self> {
        const_assert!(STATUS_PAGE_OFFSET == 0);
        let status = Status::new(card)?;
        mappings.insert(status.clone())?;
        let listed = Self(all.add(|| Ok(status))?);
        listed.refresh();
        Ok(listed)
    }

    pub(super) fn refresh(&self) {
        self.0.refresh();
    }
}

impl Drop for ContextStatus {
    fn drop(&mut self) {
        *self.0.card.lock() = None;
        self.refresh();
    }
}
