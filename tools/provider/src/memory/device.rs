// SPDX-License-Identifier: MIT
//! The pages that the driver maps into a process: doorbells (§5) and the status page.

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;
use std::sync::atomic::{fence, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::uverbs::{QueueResponse, StatusPage, STATUS_PAGE_OFFSET};

use super::mapping::{Mapping, READ_WRITE};
use crate::error::{ensure, Result, EIO};

/// A context's mappings. A doorbell page is mapped once, for as long as a queue has a record in it.
pub struct DevicePages {
    status: Status,
    doorbells: Mutex<BTreeMap<u64, Weak<Mapping>>>,
}

impl DevicePages {
    pub fn new(device: BorrowedFd<'_>) -> Result<Self> {
        let status = Mapping::page(device, STATUS_PAGE_OFFSET, libc::PROT_READ)?;
        Ok(Self {
            status: Status(Arc::new(status)),
            doorbells: Mutex::default(),
        })
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    pub fn doorbell(&self, device: BorrowedFd<'_>, queue: &QueueResponse) -> Result<Doorbell> {
        let mut pages = self
            .doorbells
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let page = match pages.get(&queue.doorbell_offset).and_then(Weak::upgrade) {
            Some(page) => page,
            None => {
                let page = Arc::new(Mapping::page(device, queue.doorbell_offset, READ_WRITE)?);
                pages.retain(|_, page| page.strong_count() > 0);
                pages.insert(queue.doorbell_offset, Arc::downgrade(&page));
                page
            }
        };
        Ok(Doorbell::new(page, queue.doorbell))
    }
}

impl Drop for DevicePages {
    /// Queues that the application never destroyed must not keep its context alive in the kernel.
    fn drop(&mut self) {
        let pages = self
            .doorbells
            .get_mut()
            .unwrap_or_else(PoisonError::into_inner);
        pages
            .values()
            .filter_map(Weak::upgrade)
            .for_each(|page| page.sever());
        self.status.0.sever();
    }
}

/// A queue's doorbell record.
#[derive(Clone)]
pub struct Doorbell {
    record: *mut u32,
    _page: Arc<Mapping>,
}

// SAFETY: The pointer is into `_page`, and is used only for single, aligned stores to the device.
unsafe impl Send for Doorbell {}
// SAFETY: As above.
unsafe impl Sync for Doorbell {}

impl Doorbell {
    fn new(page: Arc<Mapping>, record: Record) -> Self {
        let first_slot = page.base().wrapping_add(record.offset_in_page(Slot::Send));
        Self {
            record: first_slot.cast(),
            _page: page,
        }
    }

    /// Writes a slot, after all earlier accesses to the rings.
    #[inline]
    pub fn ring(&self, slot: Slot, value: u32) {
        fence(Ordering::Release);
        // SAFETY: The whole record lies in the page, which is mapped and writable.
        unsafe { self.record.add(slot.word()).write_volatile(value) };
    }
}

/// The status page. It is ordinary memory, so reading it costs no bus transaction.
#[derive(Clone)]
pub struct Status(Arc<Mapping>);

impl Status {
    /// Once this is false, all that the card has written is visible, and it writes no more.
    #[inline]
    pub fn is_alive(&self) -> bool {
        let page = self.0.base().cast::<StatusPage>();
        // SAFETY: The page is mapped and readable.
        let alive = unsafe { (&raw const (*page).alive).read_volatile() };
        fence(Ordering::Acquire);
        alive != 0
    }

    /// The card's limits, which only a live card has.
    pub fn limits(&self) -> Result<StatusPage> {
        // SAFETY: The page is mapped and readable, and any bytes are a `StatusPage`.
        let page = unsafe { self.0.base().cast::<StatusPage>().read_volatile() };
        ensure(page.alive != 0, EIO).map(|()| page)
    }
}
