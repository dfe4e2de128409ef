// SPDX-License-Identifier: GPL-2.0

//! Doorbell pages and records in BAR0 (§5).

use super::{Card, Id, IdAllocator};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use kext::pci::Bar;
use scenic_abi::{
    doorbell::{Record, Slot, RECORDS_PER_PAGE},
    PAGE_SIZE,
};

/// A page of BAR0 that has one owner. Whatever maps it into a process holds a reference, so it
/// goes to another owner only after its last mapping is gone.
pub(crate) struct DoorbellPage {
    bar: Arc<Bar>,
    index: Id,
    records: Arc<IdAllocator>,
    _permit: KBox<dyn Send + Sync>,
}

impl DoorbellPage {
    /// The page's place in BAR0, in pages.
    pub(crate) fn index(&self) -> u32 {
        self.index.get()
    }

    /// BAR0.
    pub(crate) fn bar(&self) -> &Bar {
        &self.bar
    }

    /// A card may keep slots as memory, in which the next owner would see the last one's.
    fn clear(&self) {
        let start = self.index() as usize * PAGE_SIZE;
        for offset in (start..start + PAGE_SIZE).step_by(size_of::<u32>()) {
            self.bar.write32(offset, 0);
        }
    }

    fn take_record(self: &Arc<Self>) -> Option<Doorbell> {
        let position = self.records.take().ok()?;
        Some(Doorbell {
            record: Record::new(self.index(), position.get())?,
            page: self.clone(),
            _position: position,
        })
    }
}

/// The doorbell pages of one owner: the driver's own queues, kernel verbs, or one user context.
#[pin_data]
pub(crate) struct Doorbells {
    bar: Arc<Bar>,
    free_pages: Arc<IdAllocator>,
    #[pin]
    pages: Mutex<KVec<Arc<DoorbellPage>>>,
}

impl Doorbells {
    /// A new owner, which takes pages as it needs them.
    pub(crate) fn new(card: &Card) -> Result<Arc<Self>> {
        let driver = card.doorbells();
        Self::with_room(driver.bar.clone(), driver.free_pages.clone(), 0)
    }

    /// An owner that is sure of `records` records, whatever others take.
    pub(super) fn with_room(
        bar: Arc<Bar>,
        free_pages: Arc<IdAllocator>,
        records: u32,
    ) -> Result<Arc<Self>> {
        let owner = pin_init!(Self {
            bar,
            free_pages,
            pages <- new_mutex!(KVec::new()),
        });
        let owner = Arc::pin_init(owner, GFP_KERNEL)?;
        for _ in 0..records.div_ceil(RECORDS_PER_PAGE) {
            let page = owner.take_page(())?;
            owner.pages.lock().push(page, GFP_KERNEL)?;
        }
        Ok(owner)
    }

    fn take_page(&self, permit: impl Send + Sync + 'static) -> Result<Arc<DoorbellPage>> {
        let page = DoorbellPage {
            bar: self.bar.clone(),
            index: self.free_pages.take()?,
            records: IdAllocator::new(0, RECORDS_PER_PAGE)?,
            _permit: KBox::new(permit, GFP_KERNEL)?,
        };
        page.clear();
        Ok(Arc::new(page, GFP_KERNEL)?)
    }

    /// Takes a record in one of this owner's pages. May sleep.
    pub(crate) fn take(&self) -> Result<Arc<Doorbell>> {
        self.take_if(|| Ok(()))
    }

    /// The same, but a new page is taken only with a `permit`, which lasts as long as the page.
    pub(crate) fn take_if<P: Send + Sync + 'static>(
        &self,
        permit: impl FnOnce() -> Result<P>,
    ) -> Result<Arc<Doorbell>> {
        let mut pages = self.pages.lock();
        let doorbell = match pages.iter().rev().find_map(DoorbellPage::take_record) {
            Some(doorbell) => doorbell,
            None => {
                let page = self.take_page(permit()?)?;
                pages.push(page.clone(), GFP_KERNEL)?;
                page.take_record().ok_or(ENOMEM)?
            }
        };
        Ok(Arc::new(doorbell, GFP_KERNEL)?)
    }
}

/// One queue's record.
pub(crate) struct Doorbell {
    record: Record,
    _position: Id,
    page: Arc<DoorbellPage>,
}

impl Doorbell {
    pub(crate) fn record(&self) -> Record {
        self.record
    }

    pub(crate) fn page(&self) -> &Arc<DoorbellPage> {
        &self.page
    }

    /// Writes a slot, after all earlier writes to rings. Works in any context, and on a dead card.
    #[inline]
    pub(crate) fn ring(&self, slot: Slot, value: u32) {
        self.page.bar.write32(self.record.offset(slot), value);
    }
}
