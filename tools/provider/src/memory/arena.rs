// SPDX-License-Identifier: MIT
//! Memory that a caller of `scenicdv_create_cq` or `scenicdv_create_qp` supplies for the rings.

use std::ffi::c_int;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use scenic_abi::PAGE_SIZE;

use super::{Allocator, Heap};
use crate::error::{ensure, Result, EINVAL, ENOMEM};

/// `struct scenicdv_memory`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct UserMemory {
    address: *mut u8,
    length: usize,
    dmabuf: c_int,
    offset: u64,
}

/// Gives it out from its start on, and takes nothing back.
struct Arena {
    memory: UserMemory,
    used: AtomicUsize,
}

// SAFETY: The arena itself never accesses the memory.
unsafe impl Send for Arena {}
// SAFETY: As above.
unsafe impl Sync for Arena {}

impl UserMemory {
    /// # Safety
    ///
    /// The memory must be writable, and left to the rings for as long as the heap exists.
    pub unsafe fn into_heap(self) -> Result<Heap> {
        let is_aligned = (self.address.addr() | self.offset as usize) % PAGE_SIZE == 0;
        let ends = self.offset.checked_add(self.length as u64).is_some();
        ensure(is_aligned && ends && !self.address.is_null(), EINVAL)?;
        Ok(Heap(Some(Box::new(Arena {
            memory: self,
            used: AtomicUsize::new(0),
        }))))
    }
}

// SAFETY: Rings are whole pages, and no two calls get the same part.
unsafe impl Allocator for Arena {
    fn allocate(&self, size: usize) -> Result<Option<NonNull<u8>>> {
        let take = |used: usize| {
            used.checked_add(size)
                .filter(|&end| end <= self.memory.length)
        };
        let start = self
            .used
            .fetch_update(Relaxed, Relaxed, take)
            .map_err(|_| ENOMEM)?;
        Ok(NonNull::new(self.memory.address.wrapping_add(start)))
    }

    unsafe fn free(&self, _: NonNull<u8>) {}

    fn place_in_dmabuf(&self, ring: *mut u8) -> Option<(c_int, u64)> {
        let UserMemory {
            address,
            dmabuf,
            offset,
            ..
        } = self.memory;
        (dmabuf >= 0).then(|| (dmabuf, offset + (ring.addr() - address.addr()) as u64))
    }
}
