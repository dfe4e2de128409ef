// SPDX-License-Identifier: GPL-2.0

//! Memory BARs that may be held past unbind.

use crate::{
    binding::{Binding, BindingId},
    series::DevresBar,
};
use kernel::{device::Bound, io::Io, pci, prelude::*};

/// A claimed and mapped BAR, usable in any context.
///
/// Unbinding revokes the mapping. From then on, as for an offset that is unaligned or out of
/// range, it acts like a device that has left the bus: reads give all ones and writes are lost.
///
/// Writes are ordered after earlier writes to DMA memory, and reads before later reads of it.
pub struct Bar {
    mapping: DevresBar,
    pub(crate) owner: BindingId,
    start: u64,
    size: usize,
}

impl Bar {
    /// Claims BAR `index` under `name`, and maps it uncached.
    pub fn map(binding: &Binding, index: u32, name: &'static CStr) -> Result<Self> {
        let mapping = binding.with_bound(|dev| {
            let pdev: &pci::Device<Bound> = dev.try_into()?;
            pdev.iomap_region(index, name)?.into_devres()
        })??;
        Ok(Self {
            mapping,
            owner: binding.id(),
            start: binding.pci().resource_start(index)?,
            size: binding.pci().resource_len(index)?.try_into()?,
        })
    }

    /// The physical address of the first byte.
    pub fn start(&self) -> u64 {
        self.start
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Reads 32 bits.
    #[inline]
    pub fn read32(&self, offset: usize) -> u32 {
        let value = self.mapping.try_access_with(|bar| bar.try_read32(offset));
        value.and_then(Result::ok).unwrap_or(u32::MAX)
    }

    /// Reads 64 bits in one access.
    #[inline]
    pub fn read64(&self, offset: usize) -> u64 {
        let value = self.mapping.try_access_with(|bar| bar.try_read64(offset));
        value.and_then(Result::ok).unwrap_or(u64::MAX)
    }

    /// Writes 32 bits.
    #[inline]
    pub fn write32(&self, offset: usize, value: u32) {
        self.mapping
            .try_access_with(|bar| bar.try_write32(value, offset));
    }

    /// Writes 64 bits in one access.
    #[inline]
    pub fn write64(&self, offset: usize, value: u64) {
        self.mapping
            .try_access_with(|bar| bar.try_write64(value, offset));
    }
}
