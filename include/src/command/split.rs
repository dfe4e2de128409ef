// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands on how received frames are split and joined (§10.5, §10.6).

use crate::memory::{RingDescriptor, PEER_PAGE};
use crate::ring::Geometry;
use crate::PAGE_SIZE;

/// The longest [`SetReceive::coalescing_us`].
pub const MAX_COALESCING_US: u32 = 1_000_000;

layout! {
    /// Gives an Ethernet QP a ring of buffers for payload. The object is the QP.
    pub struct AttachPayloadRing: 24 {
        /// A ring of [`PayloadBuffer`] entries.
        pub ring: RingDescriptor,
    }
}

layout! {
    /// An entry of a payload ring.
    pub struct PayloadBuffer: 8 {
        /// The buffer's first page as a page list has it, with the buffer's order in bits 3:1.
        pub raw: u64,
    }
}

impl PayloadBuffer {
    const ORDER_SHIFT: u32 = 1;
    const ORDER_MASK: u64 = 7;

    /// The `1 << order` pages from `page` on, which is an entry of a page list.
    pub const fn new(page: u64, order: u8) -> Self {
        Self {
            raw: page | ((order as u64 & Self::ORDER_MASK) << Self::ORDER_SHIFT),
        }
    }

    /// Its first page, as an entry of a page list.
    pub const fn page(self) -> u64 {
        self.raw & (!(PAGE_SIZE as u64 - 1) | PEER_PAGE)
    }

    /// Its size in bytes.
    pub const fn size(self) -> usize {
        PAGE_SIZE << ((self.raw >> Self::ORDER_SHIFT) & Self::ORDER_MASK)
    }
}

/// The smallest payload ring that holds `buffers` buffers.
pub const fn payload_ring(buffers: u32) -> Option<Geometry> {
    Geometry::holding(buffers, size_of::<PayloadBuffer>())
}

layout! {
    /// Says which frames the port splits, and how long it waits for a segment to join another.
    pub struct SetReceive: 8 {
        /// A TCP segment in a longer frame than this leaves only its headers in the first buffer.
        pub split_threshold: u32,
        /// How long a coalesced frame waits for its next segment, in microseconds.
        pub coalescing_us: u32,
    }
}

impl SetReceive {
    /// The threshold that splits no frame.
    pub const NEVER: u32 = u32::MAX;

    /// The settings after a reset.
    pub const INITIAL: Self = Self {
        split_threshold: Self::NEVER,
        coalescing_us: 0,
    };
}
