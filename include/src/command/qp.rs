// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands on QPs (§8.1), the GID table (§8.2) and multicast groups (§9.5).

use crate::doorbell::Record;
use crate::memory::{Access, CacheHint, RingDescriptor};
use crate::wqe::AddressVector;
use crate::{Gid, Mac};

/// The number of the UD QP that carries connection management.
pub const GSI_QP: u32 = 1;
/// The first number of the other RDMA QPs.
pub const FIRST_RDMA_QP: u32 = 2;
/// The first number of the Ethernet QPs.
pub const FIRST_ETHERNET_QP: u32 = 0x80_0000;
/// The destination QP of a multicast datagram.
pub const MULTICAST_QP: u32 = 0xff_ffff;
/// The most VLAN tags that the card puts on a frame, or reads in one.
pub const MAX_TAGS: usize = 2;
/// The smallest [`CreateQp::buffer_size`] of an Ethernet QP that receives.
pub const MIN_BUFFER_SIZE: u16 = 1024;

codes! {
    /// A QP's transport.
    pub enum QpType: u8 {
        /// Reliable connection.
        Rc = 1,
        /// Unreliable connection.
        Uc = 2,
        /// Unreliable datagram.
        Ud = 3,
        /// Ethernet frames.
        Ethernet = 4,
    }
}

codes! {
    /// A QP's state. The values are those of the verbs.
    pub enum QpState: u8 {
        /// Idle, with empty queues.
        Reset = 0,
        /// Receives may be posted.
        Init = 1,
        /// Ready to receive.
        Rtr = 2,
        /// Ready to send.
        Rts = 3,
        /// Begins no new send.
        Sqd = 4,
        /// Flushes sends, and still receives.
        Sqe = 5,
        /// Flushes everything.
        Err = 6,
    }
}

flags! {
    /// Options of a QP.
    pub struct QpFlags: u8 {
        /// It may use DMA addresses and fast registration. Only for rings that the kernel owns.
        PRIVILEGED = 0,
        /// It takes receives from an SRQ.
        SRQ = 1,
        /// Its multicast datagrams are not looped back to itself.
        NO_MULTICAST_ECHO = 2,
    }
}

layout! {
    /// A QP's context.
    pub struct CreateQp: 96 {
        /// Its send queue, if any.
        pub send_ring: RingDescriptor,
        /// Its receive queue, if any.
        pub receive_ring: RingDescriptor,
        /// Its doorbell record.
        pub doorbell: Record,
        /// The cache for the payload that it receives.
        pub hint: CacheHint,
        /// The value that its events carry.
        pub cookie: u32,
        /// The PD that its keys must belong to.
        pub pd: u32,
        /// The CQ for its sends.
        pub send_cq: u32,
        /// The CQ for its receives.
        pub receive_cq: u32,
        /// With [`QpFlags::SRQ`], the SRQ.
        pub srq: u32,
        /// The bytes of a frame that each receive buffer of an Ethernet QP takes, from
        /// [`MIN_BUFFER_SIZE`] on. Zero without a receive ring, and for the other types.
        pub buffer_size: u16,
        /// A [`QpType`].
        pub qp_type: u8,
        /// Its options.
        pub flags: QpFlags,
        /// The priority of all that an Ethernet QP sends. Zero for the other types.
        pub priority: u8,
        /// Zero.
        pub reserved: [u8; 15],
    }
}

layout! {
    /// What [`ModifyQp`] sets and [`QueryQp`] reports. Timers and counts are encoded as in IBTA.
    pub struct QpAttributes: 64 {
        /// The path of a connected QP.
        pub address: AddressVector,
        /// The peer of a connected QP.
        pub remote_qp: u32,
        /// The next PSN to send.
        pub send_psn: u32,
        /// The next PSN expected.
        pub receive_psn: u32,
        /// The Q_Key of a UD QP.
        pub qkey: u32,
        /// What the peer may do.
        pub access: Access,
        /// The payload of a packet: 256, 512, 1024, 2048 or 4096 bytes.
        pub mtu: u16,
        /// A [`QpState`].
        pub state: u8,
        /// The wait for an answer: 4.096 µs times two to this power, or for ever if zero.
        pub timeout: u8,
        /// Retries after a timeout or a sequence error, 0 to 7.
        pub retries: u8,
        /// Retries after an RNR NAK, 0 to 6, or 7 for no end.
        pub rnr_retries: u8,
        /// The wait that its RNR NAKs ask for, 0 to 31.
        pub rnr_timer: u8,
        /// The READs and atomics that it may have in flight.
        pub requester_reads: u8,
        /// The READs and atomics that its peer may have in flight.
        pub responder_reads: u8,
        /// In a reply, 1 while a QP in SQD still has sends in progress.
        pub draining: u8,
        /// Zero.
        pub reserved: u32,
    }
}

flags! {
    /// The fields of [`QpAttributes`] that a [`ModifyQp`] sets, each named after its own.
    pub struct QpMask: u32 {
        /// `state`.
        STATE = 0,
        /// `address`.
        ADDRESS = 1,
        /// `remote_qp`.
        REMOTE_QP = 2,
        /// `send_psn`.
        SEND_PSN = 3,
        /// `receive_psn`.
        RECEIVE_PSN = 4,
        /// `qkey`.
        QKEY = 5,
        /// `access`.
        ACCESS = 6,
        /// `mtu`.
        MTU = 7,
        /// `timeout`.
        TIMEOUT = 8,
        /// `retries`.
        RETRIES = 9,
        /// `rnr_retries`.
        RNR_RETRIES = 10,
        /// `rnr_timer`.
        RNR_TIMER = 11,
        /// `requester_reads`.
        REQUESTER_READS = 12,
        /// `responder_reads`.
        RESPONDER_READS = 13,
        /// No field: with a move from RTS to SQD, asks for an event once the QP has drained.
        NOTIFY_DRAINED = 14,
    }
}

layout! {
    /// Changes a QP's state or attributes.
    pub struct ModifyQp: 72 {
        /// Which attributes to set.
        pub mask: QpMask,
        /// Zero.
        pub reserved: u32,
        /// Their values.
        pub attributes: QpAttributes,
    }
}

layout! {
    /// Asks for a QP's [`QpAttributes`].
    pub struct QueryQp: 0 {}
}

layout! {
    /// Destroys a QP in any state.
    pub struct DestroyQp: 0 {}
}

layout! {
    /// Changes a QP's cache hint.
    pub struct HintQp: 4 {
        /// As in [`CreateQp`].
        pub hint: CacheHint,
    }
}

layout! {
    /// Adds a UD QP to a multicast group.
    pub struct AttachMulticast: 16 {
        /// The group's address.
        pub group: Gid,
    }
}

layout! {
    /// Takes a UD QP out of a multicast group.
    pub struct DetachMulticast: 16 {
        /// The group's address.
        pub group: Gid,
    }
}

layout! {
    /// Fills or replaces an entry of the GID table. The object is the entry's index.
    pub struct SetGid: 32 {
        /// The IP address.
        pub gid: Gid,
        /// The Ethernet address that goes with it.
        pub mac: Mac,
        /// The EtherTypes of its frames' tags, outermost first, and then zeros.
        pub tag_protocols: [u16; MAX_TAGS],
        /// The VLANs in those tags, and then zeros.
        pub vlans: [u16; MAX_TAGS],
        /// Zero.
        pub reserved: u16,
    }
}

layout! {
    /// Empties an entry of the GID table.
    pub struct ClearGid: 0 {}
}

layout! {
    /// Has the card keep a QP's [`CompletionCounts`] in host memory, from zero on (§16).
    pub struct CountQp: 16 {
        /// Their address within the key's region, on an 8-byte boundary.
        pub address: u64,
        /// A key of the QP's PD that allows local writes; zero to stop counting.
        pub key: u32,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// The messages that a QP has finished. The card writes each count as one word.
    pub struct CompletionCounts: 32 {
        /// Its own READs that have succeeded.
        pub local_read: u64,
        /// Its own WRITEs that have succeeded.
        pub local_write: u64,
        /// Its peer's READs whose last byte it has sent.
        pub remote_read: u64,
        /// Its peer's WRITEs whose last byte is in memory.
        pub remote_write: u64,
    }
}
