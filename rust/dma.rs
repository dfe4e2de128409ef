// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory, and the rule for freeing memory that a device was given.
//!
//! C header: [`include/linux/dma-mapping.h`](srctree/include/linux/dma-mapping.h)
//!
//! # Examples
//!
//! A mailbox in which the device writes a result, and then a flag.
//!
//! ```
//! use kernel::sync::Arc;
//! use kext::{
//!     binding::Binding,
//!     dma::{self, Buffer, DeviceOwned},
//!     pci::Bar,
//! };
//!
//! const MAILBOX_ADDRESS: usize = 0x20;
//! const DONE: usize = 0;
//! const RESULT: usize = 8;
//!
//! fn set_up(binding: &Arc<Binding>, registers: &Bar) -> Result<DeviceOwned<Buffer>> {
//!     let mailbox = DeviceOwned::new(binding, Buffer::new(binding, 16)?);
//!     registers.write64(MAILBOX_ADDRESS, mailbox.address(0)?);
//!     Ok(mailbox)
//! }
//!
//! fn result(mailbox: &Buffer) -> Result<u64> {
//!     if mailbox.read::<u32>(DONE)? == 0 {
//!         return Err(EAGAIN);
//!     }
//!     dma::rmb();
//!     mailbox.read(RESULT)
//! }
//! ```

mod buffer;
mod copy;
mod iommu;

pub use buffer::Buffer;
pub use iommu::{is_translated, Consent, ConsentParameter};

use crate::{binding::Binding, series};
use core::ops::Deref;
use kernel::sync::Arc;

/// Orders earlier reads of DMA memory before later ones: an entry's owner flag before its body.
#[inline]
pub fn rmb() {
    series::dma_rmb();
}

/// Orders all earlier accesses to DMA memory before all later ones.
#[inline]
pub fn mb() {
    series::dma_mb();
}

/// A random word to leave in DMA memory. If it is still there, the device has not written there,
/// since whoever supplies the device's data cannot guess it.
pub fn poison() -> u64 {
    // SAFETY: It has no requirements, and works in any context.
    unsafe { kernel::bindings::get_random_u64() }
}

/// Memory that a device may use for as long as it runs. Dropping it first stops the device's DMA.
pub struct DeviceOwned<T> {
    binding: Arc<Binding>,
    memory: T,
}

impl<T> DeviceOwned<T> {
    /// Wraps `memory`. Do so before the device learns its addresses.
    pub fn new(binding: &Arc<Binding>, memory: T) -> Self {
        Self {
            binding: binding.clone(),
            memory,
        }
    }
}

impl<T> Drop for DeviceOwned<T> {
    fn drop(&mut self) {
        self.binding.stop_dma();
    }
}

impl<T> Deref for DeviceOwned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.memory
    }
}
