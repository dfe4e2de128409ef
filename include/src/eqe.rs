// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Event queue entries (§6.1).

use crate::ring::Geometry;

/// The EQ that takes every event other than [`EventKind::Completion`].
pub const ASYNC_EQ: u32 = 0;

codes! {
    /// What happened. The name says which kind of object the entry numbers.
    pub enum EventKind: u8 {
        /// An armed CQ has a completion.
        Completion = 1,
        /// A CQ overran, or could not be written.
        CqError = 2,
        /// A QP failed, and no completion can say so.
        QpFatal = 3,
        /// A QP failed on a peer's invalid request.
        QpRequestError = 4,
        /// A QP failed on a peer's access violation.
        QpAccessError = 5,
        /// A connected QP in RTR took its first packet.
        QpEstablished = 6,
        /// A QP in SQD has finished the sends that it had begun.
        QpDrained = 7,
        /// A QP in ERR will take nothing more from its SRQ.
        QpLastWqe = 8,
        /// An SRQ fell below its limit.
        SrqLimit = 9,
        /// An SRQ failed.
        SrqError = 10,
        /// The link went up or down. The entry numbers no object.
        LinkChange = 11,
    }
}

layout! {
    /// An event queue entry.
    pub struct Eqe: 16 {
        /// An [`EventKind`].
        pub kind: u8,
        /// Zero.
        pub reserved: [u8; 3],
        /// The object's number.
        pub object: u32,
        /// The cookie in the object's context, which tells it from an earlier one of that number.
        pub cookie: u32,
        /// The [`stamp`](crate::ring::stamp) of the entry's index, written last.
        pub stamp: u32,
    }
}

impl Eqe {
    /// Where an entry holds its stamp, in bytes.
    pub const STAMP_OFFSET: usize = core::mem::offset_of!(Self, stamp);

    /// The smallest EQ that holds `entries` events.
    pub const fn ring(entries: u32) -> Option<Geometry> {
        Geometry::holding(entries, size_of::<Self>())
    }
}
