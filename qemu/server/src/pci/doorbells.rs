// SPDX-License-Identifier: MIT
//! BAR0, which is memory that QEMU maps into the guest, so that ringing costs no trap.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU32;

use vm_memory::{Bytes, FileOffset, MmapRegion, VolatileMemory};

use super::DOORBELL_BAR;
use crate::os;

pub struct Doorbells(MmapRegion);

impl Doorbells {
    /// Makes the pages, and the file through which QEMU shares them.
    pub fn new() -> io::Result<(Self, File)> {
        let file = os::memory_file(c"scenic-doorbells", DOORBELL_BAR.size.into())?;
        let whole = FileOffset::new(file.try_clone()?, 0);
        let region = MmapRegion::from_file(whole, DOORBELL_BAR.size as usize);
        Ok((Self(region.map_err(io::Error::other)?), file))
    }

    pub fn slots(&self) -> &[AtomicU32] {
        let count = self.0.size() / size_of::<AtomicU32>();
        // SAFETY: The mapping is page-aligned, holds `count` words and lives as long as `self`. Its
        // file cannot shrink, any bits are a valid `AtomicU32`, and atomics allow for other writers.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), count) }
    }

    /// Serves a read that QEMU trapped, as it does when the file is not shared with it.
    pub fn read(&self, offset: u64, data: &mut [u8]) -> Option<()> {
        let offset = offset.try_into().ok()?;
        self.0.as_volatile_slice().read_slice(data, offset).ok()
    }

    /// Serves a write that QEMU trapped.
    pub fn write(&self, offset: u64, data: &[u8]) -> Option<()> {
        let offset = offset.try_into().ok()?;
        self.0.as_volatile_slice().write_slice(data, offset).ok()
    }
}
