// SPDX-License-Identifier: MIT
//! An owned `mmap`.

use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr;

use libc::{MAP_ANONYMOUS, MAP_FAILED, MAP_FIXED, MAP_PRIVATE, MAP_SHARED, PROT_READ, PROT_WRITE};
use scenic_abi::PAGE_SIZE;

use crate::error::{Errno, Result, EINVAL};

pub const READ_WRITE: c_int = PROT_READ | PROT_WRITE;

pub struct Mapping {
    base: *mut u8,
    size: usize,
}

// SAFETY: A mapping belongs to the process, and this type itself never accesses it.
unsafe impl Send for Mapping {}
// SAFETY: As above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// Zeroed, private memory. Once it is pinned, `fork` gives the copy to the child.
    pub fn anonymous(size: usize) -> Result<Self> {
        Self::new(size, READ_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    }

    /// One page of a device.
    pub fn page(device: BorrowedFd<'_>, offset: u64, protection: c_int) -> Result<Self> {
        let offset = offset.try_into().map_err(|_| EINVAL)?;
        Self::new(
            PAGE_SIZE,
            protection,
            MAP_SHARED,
            device.as_raw_fd(),
            offset,
        )
    }

    fn new(size: usize, protection: c_int, flags: c_int, fd: c_int, offset: i64) -> Result<Self> {
        // SAFETY: The kernel chooses the address, so no existing memory is affected.
        match unsafe { libc::mmap(ptr::null_mut(), size, protection, flags, fd, offset) } {
            MAP_FAILED => Err(Errno::last()),
            base => Ok(Self {
                base: base.cast(),
                size,
            }),
        }
    }

    #[inline]
    pub fn base(&self) -> *mut u8 {
        self.base
    }

    /// Puts zeroed memory in the device's place, so that the mapping no longer keeps it open.
    pub fn detach_device(&self) {
        let flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED;
        // SAFETY: The range is ours and stays mapped. Its users expect it to change under them.
        unsafe { libc::mmap(self.base.cast(), self.size, READ_WRITE, flags, -1, 0) };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: The range is ours, and whatever points into it owns this mapping.
        unsafe { libc::munmap(self.base.cast(), self.size) };
    }
}
