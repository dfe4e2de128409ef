// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Completion queue entries (§6.2), and their one decoder.

use crate::ring::Geometry;

codes! {
    /// What completed. RDMA values are those of the verbs' work completions, where there is one.
    pub enum CompletionKind: u8 {
        /// A SEND of any kind, or an Ethernet frame sent.
        Send = 0,
        /// An RDMA WRITE, with or without immediate data.
        Write = 1,
        /// An RDMA READ.
        Read = 2,
        /// A compare and swap.
        CompareSwap = 3,
        /// A fetch and add.
        FetchAdd = 4,
        /// The binding of a window.
        Bind = 5,
        /// A local invalidation.
        Invalidate = 6,
        /// A FLUSH.
        Flush = 8,
        /// An ATOMIC WRITE.
        AtomicWrite = 9,
        /// A fast registration.
        FastRegister = 16,
        /// A wait for a count.
        Wait = 17,
        /// A SEND received, or an Ethernet buffer filled.
        Receive = 128,
        /// An RDMA WRITE with immediate data received.
        ReceiveWrite = 129,
    }
}

impl CompletionKind {
    /// Whether the request came from a receive queue or an SRQ.
    #[inline]
    pub const fn is_receive(self) -> bool {
        matches!(self, Self::Receive | Self::ReceiveWrite)
    }
}

codes! {
    /// How a request ended. The values are those of the verbs.
    pub enum CompletionStatus: u8 {
        /// It succeeded.
        Success = 0,
        /// The message is too long for the card, the path or the receive buffer.
        LocalLength = 1,
        /// The WQE is malformed, or not one for this QP.
        LocalOperation = 2,
        /// A segment's key, rights or bounds are wrong, or its memory cannot be reached.
        LocalProtection = 4,
        /// The QP was in an error state.
        Flushed = 5,
        /// A bind, a fast registration or an invalidation was refused.
        MemoryManagement = 6,
        /// The peer's answer does not fit the request.
        BadResponse = 7,
        /// A WRITE with immediate data that took this receive broke a region's protection.
        LocalAccess = 8,
        /// The peer found the request invalid.
        RemoteInvalidRequest = 9,
        /// The peer refused the key, the rights or the bounds.
        RemoteAccess = 10,
        /// The peer failed for a reason of its own.
        RemoteOperation = 11,
        /// The peer did not answer.
        RetriesExceeded = 12,
        /// The peer had no receive posted.
        RnrRetriesExceeded = 13,
    }
}

flags! {
    /// Which of an entry's optional fields hold a value, and facts about the packet.
    pub struct CompletionFlags: u16 {
        /// `data` is immediate data, in wire order.
        IMMEDIATE = 0,
        /// `data` is the key that the message invalidated.
        INVALIDATED = 1,
        /// The buffer starts with 40 bytes for the network header, and `source` is a QP.
        NETWORK_HEADER = 2,
        /// The packet was IPv4.
        IPV4 = 3,
        /// The packet was IPv6.
        IPV6 = 4,
        /// `vlan_tci` is the tag that the card took off the frame.
        VLAN = 5,
        /// The sender asked for an event.
        SOLICITED = 6,
        /// Ethernet: the time stamp is that of the moment when the frame left.
        DEPARTURE = 7,
        /// Ethernet: the frame goes on in the next buffer.
        MORE = 8,
        /// Ethernet: `data` is a hash of the IP addresses.
        HASH_L3 = 9,
        /// Ethernet: `data` is a hash that covers ports too.
        HASH_L4 = 10,
        /// Ethernet: the TCP or UDP checksum is right.
        CHECKSUM_OK = 11,
        /// Ethernet: the frame was built from several TCP segments, which `source` describes.
        COALESCED = 12,
        /// Ethernet: those segments all had the same IPv4 id.
        FIXED_ID = 13,
        /// Ethernet: the same for the IPv4 header of the tunnel that they came through.
        FIXED_TUNNEL_ID = 14,
        /// Ethernet: they came through an IP tunnel, whose version the other flags give.
        TUNNEL = 15,
    }
}

layout! {
    /// A completion queue entry.
    pub struct Cqe: 32 {
        /// The QP's number.
        pub qp: u32,
        /// The request's index in its ring or, from an SRQ, its tag.
        pub index: u32,
        /// The bytes received or read.
        pub length: u32,
        /// Immediate data, an invalidated key or a hash, as `flags` says.
        pub data: u32,
        /// The sending QP of a datagram; or see [`Cqe::coalesced`].
        pub source: u32,
        /// The VLAN tag.
        pub vlan_tci: u16,
        /// Ethernet: the ones' complement sum of all after the first 14 bytes, in wire order.
        pub checksum: [u8; 2],
        /// Which of the above hold a value.
        pub flags: CompletionFlags,
        /// A [`CompletionKind`].
        pub kind: u8,
        /// A [`CompletionStatus`].
        pub status: u8,
        /// The [`stamp`](crate::ring::stamp) of the entry's index, written last.
        pub stamp: u32,
    }
}

layout! {
    /// What precedes each entry of a CQ whose stride has room for it (§6.5).
    pub struct CqeExtension: 32 {
        /// The card's clock when the request completed, or when the frame came in or left.
        pub timestamp: u64,
        /// Ethernet: the bytes of the frame that are in payload buffers.
        pub payload_length: u32,
        /// For a coalesced frame, where the IP header of its TCP header starts.
        pub network_start: u16,
        /// For a coalesced frame, where its TCP header starts.
        pub transport_start: u16,
        /// Zero.
        pub reserved: [u64; 2],
    }
}

layout! {
    /// An entry of such a CQ.
    pub struct ExtendedCqe: 64 {
        /// It comes first, so that the stamp stays last.
        pub extension: CqeExtension,
        /// The entry as any CQ has it.
        pub cqe: Cqe,
    }
}

impl ExtendedCqe {
    /// The smallest CQ that holds `entries` completions with their extensions.
    pub const fn ring(entries: u32) -> Option<Geometry> {
        Geometry::holding(entries, size_of::<Self>())
    }
}

/// The TCP segments that a coalesced frame was built from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coalesced {
    /// The payload of each but the last, in bytes.
    pub segment_size: u16,
    /// How many there were.
    pub segments: u16,
}

impl Coalesced {
    /// The value of [`Cqe::source`].
    #[inline]
    pub const fn raw(self) -> u32 {
        ((self.segments as u32) << 16) | self.segment_size as u32
    }
}

/// An entry that no card of this version writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BadCqe {
    /// The kind is unknown.
    Kind(u8),
    /// The status is unknown.
    Status(u8),
}

impl Cqe {
    /// Where an entry holds its stamp, in bytes.
    pub const STAMP_OFFSET: usize = core::mem::offset_of!(Self, stamp);

    /// The smallest CQ that holds `entries` completions.
    pub const fn ring(entries: u32) -> Option<Geometry> {
        Geometry::holding(entries, size_of::<Self>())
    }

    /// What completed, and how. The caller still checks `qp`, `index` and `length` against what
    /// it posted.
    #[inline(always)]
    pub const fn decode(&self) -> Result<(CompletionKind, CompletionStatus), BadCqe> {
        let Some(kind) = CompletionKind::from_raw(self.kind) else {
            return Err(BadCqe::Kind(self.kind));
        };
        let Some(status) = CompletionStatus::from_raw(self.status) else {
            return Err(BadCqe::Status(self.status));
        };
        Ok((kind, status))
    }

    /// The segments of a coalesced Ethernet frame.
    #[inline]
    pub const fn coalesced(&self) -> Option<Coalesced> {
        if !self.flags.contains(CompletionFlags::COALESCED) {
            return None;
        }
        let [a, b, c, d] = self.source.to_le_bytes();
        Some(Coalesced {
            segment_size: u16::from_le_bytes([a, b]),
            segments: u16::from_le_bytes([c, d]),
        })
    }
}
