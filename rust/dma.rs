// SPDX-License-Identifier: GPL-2.0

//! Coherent DMA memory, and the rule for freeing memory that a device was given.
//!
//! C header: [`include/linux/dma-mapping.h`](srctree/include/linux/dma-mapping.h)

mod buffer;
mod copy;

pub use buffer::Buffer;

use crate::binding::Binding;
use core::ops::Deref;
use kernel::sync::{
    barrier::{dma_mb, Read, Write},
    Arc,
};

/// Orders earlier reads of DMA memory before later ones: an entry's owner flag before its body.
#[inline]
pub fn rmb() {
    dma_mb(Read);
}

/// Orders earlier writes to DMA memory before later ones: an entry's body before its owner flag.
#[inline]
pub fn wmb() {
    dma_mb(Write);
}

/// Memory whose addresses a device knows.
///
/// It is freed only when the device cannot reach it: either the driver has said with
/// [`Lent::reclaim`] that the device let go, or dropping it first stops the device's DMA.
pub struct Lent<T> {
    // Declared first, so that it is dropped before the memory.
    fence: Fence,
    memory: T,
}

/// Stops DMA when dropped, unless emptied.
struct Fence(Option<Arc<Binding>>);

impl Drop for Fence {
    fn drop(&mut self) {
        if let Some(binding) = &self.0 {
            binding.stop_dma();
        }
    }
}

impl<T> Lent<T> {
    /// Wraps `memory`. Do so before the device learns its addresses.
    pub fn new(binding: &Arc<Binding>, memory: T) -> Self {
        Self {
            fence: Fence(Some(binding.clone())),
            memory,
        }
    }

    /// Records that the device has confirmed that it will not touch the memory again.
    pub fn reclaim(&mut self) {
        self.fence.0 = None;
    }
}

impl<T> Deref for Lent<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.memory
    }
}
