// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the rings in host memory hold. A ring of size *n* has *n* - 1 positions, and then its
//! [`Status`]. A receive descriptor is a buffer's address and nothing else.

use crate::mmio::fields;

layout! {
    /// A frame to send. It must be in one piece, and have at least 60 bytes.
    pub struct TxDescriptor: 16 {
        /// What QDMA passes on to the shell, which reads the frame's length from it.
        metadata: u32,
        length: u16,
        flags: u16,
        address: u64,
    }
}

impl TxDescriptor {
    /// The descriptor of `length` bytes at `address`.
    #[inline]
    pub fn new(address: u64, length: u16) -> Self {
        Self {
            metadata: length.into(),
            length,
            flags: 0,
            address,
        }
    }
}

fields! {
    /// A frame that was received. It fills as many buffers as it needs, in their order.
    pub struct Completion: u64 {
        /// One in the first lap of the ring, and the opposite in each next.
        colour: bool = 1,
        /// The frame's descriptor could not be fetched.
        error: bool = 2,
        /// The queue, among all of the card's.
        queue: u16 = 16..=26,
        /// The frame's length, without its FCS.
        length: u16 = 32..=47,
    }
}

fields! {
    /// What the card last said about a ring.
    pub struct Status: u64 {
        /// For descriptors: the position after the last that it has finished with.
        consumer: u16 = 16..=31,
        /// For completions: why the ring has stopped, or zero.
        error: u8 = 35..=36,
    }
}

/// The [`Status::error`] of a ring that had no room for a completion.
pub const ERROR_RING_FULL: u8 = 3;
