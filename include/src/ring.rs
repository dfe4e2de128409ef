// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ring geometry and index arithmetic (§4.2).
//!
//! Indices run freely and wrap at 2^32. Only [`Geometry`] turns one into a place in the ring.

use crate::{PAGE_SHIFT, PAGE_SIZE};

/// The index at which our software starts every ring. It is just short of the wrap, so that a
/// comparison that ignores the wrap fails in the first moments and not after hours.
pub const FIRST_INDEX: u32 = 0u32.wrapping_sub(64);

/// The largest depth that a ring can have, as a power of two. A card's limits are lower.
pub const MAX_DEPTH_LOG2: u8 = 22;

/// The shape of a ring: a power of two of entries, each a power of two of bytes up to a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Geometry {
    mask: u32,
    stride_log2: u8,
}

impl Geometry {
    /// The ring with these base-2 logarithms of depth and stride, if one can exist.
    #[inline]
    pub const fn from_log2(depth_log2: u8, stride_log2: u8) -> Option<Self> {
        if depth_log2 > MAX_DEPTH_LOG2 || stride_log2 > PAGE_SHIFT {
            return None;
        }
        Some(Self {
            mask: (1 << depth_log2) - 1,
            stride_log2,
        })
    }

    /// The smallest ring that holds `entries` entries, and at least one, of `entry_size` bytes.
    pub const fn holding(entries: u32, entry_size: usize) -> Option<Self> {
        match (
            entries.checked_next_power_of_two(),
            entry_size.checked_next_power_of_two(),
        ) {
            // Both logarithms are below 64.
            (Some(depth), Some(stride)) => {
                Self::from_log2(depth.ilog2() as u8, stride.ilog2() as u8)
            }
            _ => None,
        }
    }

    /// The number of entries.
    #[inline]
    pub const fn depth(self) -> u32 {
        self.mask + 1
    }

    /// The base-2 logarithm of [`Self::depth`].
    #[inline]
    pub const fn depth_log2(self) -> u8 {
        // At most `MAX_DEPTH_LOG2`.
        self.mask.count_ones() as u8
    }

    /// The bytes from one entry to the next.
    #[inline]
    pub const fn stride(self) -> usize {
        1 << self.stride_log2
    }

    /// The base-2 logarithm of [`Self::stride`].
    #[inline]
    pub const fn stride_log2(self) -> u8 {
        self.stride_log2
    }

    /// The ring's size in bytes.
    #[inline]
    pub const fn size(self) -> usize {
        (self.depth() as usize) << self.stride_log2
    }

    /// The number of pages that the ring touches.
    #[inline]
    pub const fn pages(self) -> usize {
        self.size().div_ceil(PAGE_SIZE)
    }

    /// Which entry `index` names. Always below [`Self::depth`].
    #[inline]
    pub const fn position(self, index: u32) -> usize {
        (index & self.mask) as usize
    }

    /// Where the entry that `index` names starts, in bytes.
    #[inline]
    pub const fn offset(self, index: u32) -> usize {
        self.position(index) << self.stride_log2
    }
}

/// The number of entries from index `from` up to index `to`.
#[inline]
pub const fn distance(from: u32, to: u32) -> u32 {
    to.wrapping_sub(from)
}

/// The last word of the CQE or EQE with this index. Never zero, so a cleared ring is empty.
#[inline]
pub const fn stamp(index: u32) -> u32 {
    index | (1 << 31)
}

/// Software's account of a work queue: which requests are posted and not yet completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cursor {
    producer: u32,
    consumer: u32,
}

impl Cursor {
    /// A new or reset queue.
    pub const EMPTY: Self = Self {
        producer: FIRST_INDEX,
        consumer: FIRST_INDEX,
    };

    /// The index of the next request, which is also the doorbell's value.
    #[inline]
    pub const fn producer(self) -> u32 {
        self.producer
    }

    /// The index of the oldest outstanding request.
    #[inline]
    pub const fn consumer(self) -> u32 {
        self.consumer
    }

    /// The number of outstanding requests.
    #[inline]
    pub const fn outstanding(self) -> u32 {
        distance(self.consumer, self.producer)
    }

    /// Whether a ring of this shape can take no more.
    #[inline]
    pub const fn is_full(self, geometry: Geometry) -> bool {
        self.outstanding() >= geometry.depth()
    }

    /// Accounts for a request written at [`Self::producer`].
    #[inline]
    pub fn post(&mut self) {
        self.producer = self.producer.wrapping_add(1);
    }

    /// Retires request `index` and the unsignalled ones before it. Gives `false`, and changes
    /// nothing, if that request is not outstanding, as when a card completes it twice.
    #[inline]
    #[must_use]
    pub fn retire_through(&mut self, index: u32) -> bool {
        let is_outstanding = distance(self.consumer, index) < self.outstanding();
        if is_outstanding {
            self.consumer = index.wrapping_add(1);
        }
        is_outstanding
    }

    /// Retires the oldest outstanding request, if any, and gives its index.
    #[inline]
    pub fn retire_oldest(&mut self) -> Option<u32> {
        let oldest = self.consumer;
        self.retire_through(oldest).then_some(oldest)
    }
}
