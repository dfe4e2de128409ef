// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Work queue entries (§8.3, §8.4, §10.2). [`encode`](crate::encode) writes them.

use crate::memory::Access;
use crate::{Gid, Mac};

/// The smallest stride of a work queue, in bytes.
pub const BLOCK_SIZE: usize = 64;

/// The largest stride of a work queue, in bytes.
pub const MAX_STRIDE: usize = 1024;

/// The most segments in a WQE.
pub const MAX_SEGMENTS: u32 = 32;

/// The most inline data in a WQE, in bytes.
pub const MAX_INLINE: u32 = 512;

/// The longest message that any card takes, in bytes.
pub const MAX_MESSAGE: u32 = 1 << 31;

/// The bytes at the start of a datagram's receive buffer that take its network header.
pub const NETWORK_HEADER_SIZE: u32 = 40;

codes! {
    /// What a send WQE asks for. Each says which operands it takes.
    pub enum SendOpcode: u8 {
        /// SEND; [`Datagram`] on a UD QP, and else none.
        Send = 1,
        /// SEND with immediate data; operands as for `Send`.
        SendImmediate = 2,
        /// SEND that invalidates the peer's key in `data`; none.
        SendInvalidate = 3,
        /// RDMA WRITE; [`Remote`].
        Write = 4,
        /// RDMA WRITE with immediate data; [`Remote`].
        WriteImmediate = 5,
        /// RDMA READ; [`Remote`].
        Read = 6,
        /// RDMA READ that then invalidates its first segment's key; [`Remote`].
        ReadInvalidate = 7,
        /// Compare and swap; [`Remote`].
        CompareSwap = 8,
        /// Fetch and add; [`Remote`].
        FetchAdd = 9,
        /// FLUSH of as many bytes as `data` says; [`Remote`].
        Flush = 10,
        /// ATOMIC WRITE of the operand; [`Remote`].
        AtomicWrite = 11,
        /// Invalidates the local key in `data`; none.
        Invalidate = 12,
        /// Binds a window; [`Bind`].
        Bind = 13,
        /// Fills a fast region; [`FastRegister`].
        FastRegister = 14,
        /// Sends an Ethernet frame; [`Frame`].
        Frame = 15,
        /// Holds later requests back until the word in its segment reaches the operand; [`Remote`].
        Wait = 16,
    }
}

flags! {
    /// Options of a send WQE. The bits are those of the verbs.
    pub struct SendFlags: u8 {
        /// Wait for earlier READs and atomics.
        FENCE = 0,
        /// Write a completion even on success.
        SIGNALED = 1,
        /// Ask for an event at the receiver.
        SOLICITED = 2,
        /// The payload is in the WQE, in place of segments.
        INLINE = 3,
    }
}

/// The part of a send WQE that depends on its opcode.
pub type Operands = [u64; 4];

layout! {
    /// The start of a send WQE. On a UD QP an [`AddressVector`] follows; then comes the payload.
    pub struct SendHeader: 48 {
        /// A [`SendOpcode`].
        pub opcode: u8,
        /// Its options.
        pub flags: SendFlags,
        /// The number of segments.
        pub segments: u16,
        /// The sum of the segments' lengths, or the length of the inline data.
        pub length: u32,
        /// Immediate data in wire order, a key to invalidate, or the length to flush.
        pub data: u32,
        /// Zero.
        pub reserved: u32,
        /// What the opcode names, or zeros.
        pub operands: Operands,
    }
}

layout! {
    /// The start of a receive WQE. Segments follow.
    pub struct ReceiveHeader: 16 {
        /// The number of segments.
        pub segments: u32,
        /// On an SRQ, the value that the completion carries as its index.
        pub tag: u32,
        /// Zero.
        pub reserved: u64,
    }
}

layout! {
    /// A piece of local memory. The layout is also that of the verbs' scatter/gather element.
    pub struct Segment: 16 {
        /// Its address within the key's region.
        pub address: u64,
        /// Its length in bytes. The key of an empty segment is not checked.
        pub length: u32,
        /// Its key.
        pub key: u32,
    }
}

layout! {
    /// The path to a peer (§8.2).
    pub struct AddressVector: 32 {
        /// The peer's IP address.
        pub gid: Gid,
        /// The next hop's Ethernet address.
        pub mac: Mac,
        /// The GID table's entry that gives the source addresses and the VLAN tags.
        pub source_index: u8,
        /// The IP hop limit.
        pub hop_limit: u8,
        /// The IP traffic class.
        pub traffic_class: u8,
        /// The priority in each VLAN tag, 0 to 7.
        pub priority: u8,
        /// The UDP source port. For a datagram, zero has the card derive it from the two QPs.
        pub source_port: u16,
        /// The IPv6 flow label, 20 bits.
        pub flow_label: u32,
    }
}

flags! {
    /// How far a FLUSH pushes data. The bits are those of the wire.
    pub struct Placement: u8 {
        /// To global visibility.
        GLOBAL = 0,
        /// To persistence.
        PERSISTENT = 1,
    }
}

layout! {
    /// Operands that name a peer's memory.
    pub struct Remote: 32 {
        /// The address within the peer's region.
        pub address: u64,
        /// The peer's key.
        pub key: u32,
        /// For a FLUSH, how far.
        pub placement: Placement,
        /// For a FLUSH, 1 for the whole region and 0 for the range.
        pub whole_region: u8,
        /// Zero.
        pub reserved: u16,
        /// The value to swap in, to add, to write or to wait for.
        pub operand: u64,
        /// The value to compare with.
        pub compare: u64,
    }
}

layout! {
    /// Operands of a SEND on a UD QP.
    pub struct Datagram: 32 {
        /// The peer's QP.
        pub qp: u32,
        /// The Q_Key. With bit 31 set, the QP's own is sent.
        pub qkey: u32,
        /// Zero.
        pub reserved: [u64; 3],
    }
}

layout! {
    /// Operands that bind a window.
    pub struct Bind: 32 {
        /// The window's key from now on. Its index names the window.
        pub window_key: u32,
        /// The region's key.
        pub region_key: u32,
        /// The window's start, within the region.
        pub address: u64,
        /// The window's length. Zero unbinds a window of type 1.
        pub length: u64,
        /// The window's rights.
        pub access: Access,
        /// The [`WindowType`](crate::memory::WindowType) that the window must have.
        pub window_type: u8,
        /// Zero.
        pub reserved: [u8; 5],
    }
}

layout! {
    /// Operands that fill a fast region.
    pub struct FastRegister: 32 {
        /// The region's key from now on. Its index names the region.
        pub key: u32,
        /// The region's rights.
        pub access: Access,
        /// The base-2 logarithm of its pages' size.
        pub page_shift: u8,
        /// Zero.
        pub reserved: u8,
        /// The address of its first byte. The low bits are that byte's offset in its page.
        pub iova: u64,
        /// Its length in bytes.
        pub length: u64,
        /// The DMA address of the list of its pages.
        pub page_list: u64,
    }
}

flags! {
    /// What the card does to an Ethernet frame on its way out.
    pub struct Offloads: u16 {
        /// Completes a checksum.
        CHECKSUM = 0,
        /// Cuts a packet into segments. Needs `CHECKSUM`.
        SEGMENT = 1,
        /// Inserts an 802.1Q tag.
        VLAN = 2,
        /// With `SEGMENT`, gives every segment the same IPv4 id.
        FIXED_ID = 3,
        /// With `SEGMENT`, says that the packet is UDP.
        UDP = 4,
        /// Completes only once the frame has left, with the time when it did.
        TIMESTAMP = 5,
    }
}

layout! {
    /// Operands of an Ethernet frame. Offsets count from its first byte, before any tag goes in.
    pub struct Frame: 32 {
        /// Which of the fields below apply.
        pub offloads: Offloads,
        /// The tag to insert.
        pub vlan_tci: u16,
        /// Where the sum starts. With `SEGMENT`, that is the TCP or UDP header.
        pub checksum_start: u16,
        /// Where the sum goes, counted from `checksum_start`.
        pub checksum_offset: u16,
        /// With `SEGMENT`, where the IP header starts.
        pub network_start: u16,
        /// With `SEGMENT`, the length of all headers, which each segment repeats.
        pub header_length: u16,
        /// With `SEGMENT`, the payload of each segment but the last.
        pub segment_size: u16,
        /// Zero.
        pub reserved: [u16; 9],
    }
}

macro_rules! operands {
    ($($name:ident),*) => {$(
        impl From<$name> for Operands {
            #[inline]
            fn from(operands: $name) -> Self {
                zerocopy::transmute!(operands)
            }
        }

        impl From<Operands> for $name {
            #[inline]
            fn from(operands: Operands) -> Self {
                zerocopy::transmute!(operands)
            }
        }
    )*};
}

operands!(Remote, Datagram, Bind, FastRegister, Frame);
