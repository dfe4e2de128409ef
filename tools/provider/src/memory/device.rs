// SPDX-License-Identifier: MIT
//! The pages that the driver maps into a process: doorbells (§5), the push window (§17.2) and the
//! status page.

use std::arch::x86_64::{__m128i, _mm_sfence};
use std::collections::BTreeMap;
use std::mem::offset_of;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::atomic::{fence, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::push::{slot_offset, STAMP_OFFSET};
use scenic_abi::ring::stamp;
use scenic_abi::uverbs::{QueueResponse, StatusPage, STATUS_PAGE_OFFSET};
use scenic_abi::wqe::BLOCK_SIZE;
use scenic_abi::PAGE_SIZE;

use super::mapping::{Mapping, READ_WRITE};
use crate::error::{ensure, Result, EIO};

/// A context's mappings. A page of a BAR is mapped once, for as long as a queue has a part of it.
pub struct DevicePages {
    status: Status,
    pages: Mutex<BTreeMap<u64, Weak<Mapping>>>,
}

impl DevicePages {
    pub fn new(device: BorrowedFd<'_>) -> Result<Self> {
        let status = Mapping::page(device, STATUS_PAGE_OFFSET, libc::PROT_READ)?;
        Ok(Self {
            status: Status(Arc::new(status)),
            pages: Mutex::default(),
        })
    }

    pub fn status(&self) -> &Status {
        &self.status
    }

    pub fn doorbell(&self, device: BorrowedFd<'_>, queue: &QueueResponse) -> Result<Doorbell> {
        let page = self.page(device, queue.doorbell_offset)?;
        Ok(Doorbell::new(page, queue.doorbell))
    }

    /// A QP's slot, if it has one and that can be mapped. It works as well without.
    pub fn push_slot(&self, device: BorrowedFd<'_>, queue: &QueueResponse) -> Option<PushSlot> {
        let offset = slot_offset(queue.doorbell).filter(|_| queue.push_offset != 0)?;
        let page = self.page(device, queue.push_offset).ok()?;
        Some(PushSlot {
            block: NonNull::new(page.base().wrapping_add(offset % PAGE_SIZE))?.cast(),
            _page: page,
        })
    }

    fn page(&self, device: BorrowedFd<'_>, offset: u64) -> Result<Arc<Mapping>> {
        let mut pages = self.pages.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(page) = pages.get(&offset).and_then(Weak::upgrade) {
            return Ok(page);
        }
        let page = Arc::new(Mapping::page(device, offset, READ_WRITE)?);
        pages.retain(|_, page| page.strong_count() > 0);
        pages.insert(offset, Arc::downgrade(&page));
        Ok(page)
    }
}

impl Drop for DevicePages {
    /// Queues that the application never destroyed must not keep its context alive in the kernel.
    fn drop(&mut self) {
        let pages = self.pages.get_mut().unwrap_or_else(PoisonError::into_inner);
        pages
            .values()
            .filter_map(Weak::upgrade)
            .for_each(|page| page.detach_device());
        self.status.0.detach_device();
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

    pub fn address(&self, slot: Slot) -> *mut u32 {
        self.record.wrapping_add(slot.word())
    }

    /// Writes a slot, after all earlier accesses to the rings.
    #[inline]
    pub fn ring(&self, slot: Slot, value: u32) {
        fence(Ordering::Release);
        // SAFETY: The whole record lies in the page, which is mapped and writable.
        unsafe { self.record.add(slot.word()).write_volatile(value) };
    }
}

/// The first block of a WQE.
pub type Block = [__m128i; BLOCK_SIZE / size_of::<__m128i>()];

/// A QP's slot in the push window.
pub struct PushSlot {
    block: NonNull<__m128i>,
    _page: Arc<Mapping>,
}

// SAFETY: The pointer is into `_page`, and is used only for stores to the device.
unsafe impl Send for PushSlot {}
// SAFETY: As above.
unsafe impl Sync for PushSlot {}

impl PushSlot {
    pub fn address(&self) -> *mut u8 {
        self.block.as_ptr().cast()
    }

    /// Gives the card `block`, which is that of WQE `index`, ahead of any later doorbell.
    #[inline]
    pub fn push(&self, block: Block, index: u32) {
        // SAFETY: The slot is an aligned block in the page, which is mapped and writable. Every
        // x86-64 processor has the fence.
        unsafe {
            for (at, part) in block.into_iter().enumerate() {
                self.block.add(at).write_volatile(part);
            }
            let place = self.block.byte_add(STAMP_OFFSET).cast::<u32>();
            place.write_volatile(stamp(index));
            _mm_sfence();
        }
    }
}

/// The status page. It is ordinary memory, so reading it costs no bus transaction.
pub struct Status(Arc<Mapping>);

impl Status {
    /// Follows `queue` from now on.
    pub fn liveness(&self, queue: &QueueResponse) -> Liveness {
        Liveness {
            current: self
                .0
                .base()
                .wrapping_add(offset_of!(StatusPage, generation))
                .cast(),
            generation: queue.generation,
            _page: self.0.clone(),
        }
    }

    /// The card's limits, which only a live card has.
    pub fn limits(&self) -> Result<StatusPage> {
        // SAFETY: The page is mapped and readable, and any bytes are a `StatusPage`.
        let page = unsafe { self.0.base().cast::<StatusPage>().read_volatile() };
        ensure(page.generation != 0, EIO).map(|()| page)
    }
}

/// Whether the card still has a queue. A context outlasts a reset, but its queues do not.
#[derive(Clone)]
pub struct Liveness {
    current: *const u32,
    generation: u32,
    _page: Arc<Mapping>,
}

// SAFETY: The pointer is into `_page`, and is used only for single, aligned loads.
unsafe impl Send for Liveness {}
// SAFETY: As above.
unsafe impl Sync for Liveness {}

impl Liveness {
    /// Once this is false, all that the card has written is visible, and it writes no more.
    #[inline]
    pub fn is_alive(&self) -> bool {
        // SAFETY: The page is mapped and readable.
        let current = unsafe { self.current.read_volatile() };
        fence(Ordering::Acquire);
        current == self.generation
    }
}
