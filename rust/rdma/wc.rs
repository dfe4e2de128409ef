// SPDX-License-Identifier: GPL-2.0

//! Work completions.

use super::port;
use crate::bindings;
use kernel::prelude::*;

c_enum! {
    /// Why a work request has failed.
    pub enum Failure {
        /// The message is too long, for the port or for the receive buffer.
        LocalLength = ib_wc_status_IB_WC_LOC_LEN_ERR,
        /// It is not valid for its queue pair.
        LocalOperation = ib_wc_status_IB_WC_LOC_QP_OP_ERR,
        /// A local key does not cover its buffer.
        LocalProtection = ib_wc_status_IB_WC_LOC_PROT_ERR,
        /// Its queue pair was in the error state.
        Flushed = ib_wc_status_IB_WC_WR_FLUSH_ERR,
        /// A window could not be bound, or a region registered.
        Bind = ib_wc_status_IB_WC_MW_BIND_ERR,
        /// The responder's answer makes no sense.
        BadResponse = ib_wc_status_IB_WC_BAD_RESP_ERR,
        /// An incoming write with immediate data broke the protection of local memory.
        LocalAccess = ib_wc_status_IB_WC_LOC_ACCESS_ERR,
        /// The responder found the request invalid.
        RemoteInvalidRequest = ib_wc_status_IB_WC_REM_INV_REQ_ERR,
        /// The remote key does not allow the access.
        RemoteAccess = ib_wc_status_IB_WC_REM_ACCESS_ERR,
        /// The responder could not carry it out.
        RemoteOperation = ib_wc_status_IB_WC_REM_OP_ERR,
        /// The responder does not answer.
        RetryExceeded = ib_wc_status_IB_WC_RETRY_EXC_ERR,
        /// The responder has no receive posted.
        RnrRetryExceeded = ib_wc_status_IB_WC_RNR_RETRY_EXC_ERR,
        /// Any other failure.
        General = ib_wc_status_IB_WC_GENERAL_ERR,
    }
}

c_enum! {
    /// What a request on a send queue does.
    pub enum Opcode {
        /// A send.
        Send = ib_wc_opcode_IB_WC_SEND,
        /// An RDMA write.
        Write = ib_wc_opcode_IB_WC_RDMA_WRITE,
        /// An RDMA read.
        Read = ib_wc_opcode_IB_WC_RDMA_READ,
        /// An atomic compare-and-swap.
        CompareSwap = ib_wc_opcode_IB_WC_COMP_SWAP,
        /// An atomic fetch-and-add.
        FetchAdd = ib_wc_opcode_IB_WC_FETCH_ADD,
        /// The invalidation of a local key.
        LocalInvalidate = ib_wc_opcode_IB_WC_LOCAL_INV,
        /// A fast registration.
        Register = ib_wc_opcode_IB_WC_REG_MR,
    }
}

/// What a message carries beside its payload.
#[derive(Clone, Copy)]
pub enum Extra {
    /// Nothing.
    None,
    /// Immediate data, in the order of the wire.
    Immediate([u8; 4]),
    /// A key for the receiver to invalidate.
    Invalidate(u32),
}

/// Where a datagram came from. Its IP header precedes the payload in the receive buffer.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The sender's queue pair.
    pub qpn: u32,
    /// Whether that header is IPv4's rather than IPv6's.
    pub ipv4: bool,
    /// The VLAN that it arrived on.
    pub vlan: Option<u16>,
    /// Its service level.
    pub service_level: u8,
}

/// What has consumed a receive.
#[derive(Clone, Copy)]
pub enum Message {
    /// A send.
    Send {
        /// The bytes in the buffer.
        length: u32,
        /// What came with it.
        extra: Extra,
        /// Its sender, exactly if it is a datagram.
        origin: Option<Origin>,
    },
    /// An RDMA write with immediate data.
    Write {
        /// The bytes that it wrote. The consumer is told of no more than its receive could hold.
        length: u32,
        /// That data, in the order of the wire.
        immediate: [u8; 4],
    },
}

/// How a work request has ended.
#[derive(Clone, Copy)]
pub enum Outcome {
    /// A request on a send queue was carried out, with this many bytes in its buffer.
    Done(Opcode, u32),
    /// A message has arrived.
    Received(Message),
    /// It was not carried out.
    Failed(Failure),
}

/// One of a queue pair's two work queues.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    /// The send queue.
    Send,
    /// The receive queue, or the shared one that stands in for it.
    Receive,
}

/// What a device says in an entry of a completion queue. Nothing in it is trusted.
#[derive(Clone, Copy)]
pub struct Completion {
    /// The queue pair's number.
    pub qp: u32,
    /// Its queue.
    pub side: Side,
    /// The request's index, or its tag if it was posted to a shared receive queue.
    pub index: u32,
    /// How the request has ended.
    pub outcome: Outcome,
}

/// A [`Completion`] that no outstanding request can have. It has changed nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mismatch;

/// A request that has ended, as its consumer will hear of it.
#[derive(Clone, Copy)]
pub(super) struct Finished {
    pub(super) wr_id: u64,
    /// `None` for a receive.
    pub(super) opcode: Option<Opcode>,
    pub(super) outcome: Outcome,
}

impl Finished {
    pub(super) fn to_raw(self, qp: *mut bindings::ib_qp) -> bindings::ib_wc {
        let mut raw: bindings::ib_wc = pin_init::zeroed();
        raw.__bindgen_anon_1.wr_id = self.wr_id;
        raw.qp = qp;
        raw.port_num = port::NUMBER;
        raw.status = bindings::ib_wc_status_IB_WC_SUCCESS;
        raw.opcode = self
            .opcode
            .map_or(bindings::ib_wc_opcode_IB_WC_RECV, |opcode| opcode as u32);
        match self.outcome {
            Outcome::Done(_, length) => raw.byte_len = length,
            Outcome::Received(message) => raw.wc_flags = message.write_to(&mut raw) as c_int,
            Outcome::Failed(failure) => raw.status = failure as u32,
        }
        raw
    }
}

impl Message {
    /// Returns the flags that say which fields it set.
    fn write_to(self, raw: &mut bindings::ib_wc) -> u32 {
        match self {
            Self::Send {
                length,
                extra,
                origin,
            } => {
                raw.byte_len = length;
                extra.write_to(raw) | origin.map_or(0, |origin| origin.write_to(raw))
            }
            Self::Write { length, immediate } => {
                raw.opcode = bindings::ib_wc_opcode_IB_WC_RECV_RDMA_WITH_IMM;
                raw.byte_len = length;
                Extra::Immediate(immediate).write_to(raw)
            }
        }
    }
}

impl Extra {
    /// Returns the flags that say which fields it set.
    fn write_to(self, raw: &mut bindings::ib_wc) -> u32 {
        match self {
            Self::None => 0,
            Self::Immediate(data) => {
                raw.ex.imm_data = u32::from_ne_bytes(data);
                bindings::ib_wc_flags_IB_WC_WITH_IMM
            }
            Self::Invalidate(key) => {
                raw.ex.invalidate_rkey = key;
                bindings::ib_wc_flags_IB_WC_WITH_INVALIDATE
            }
        }
    }
}

impl Origin {
    /// Returns the flags that say which fields it set.
    fn write_to(self, raw: &mut bindings::ib_wc) -> u32 {
        let mut flags =
            bindings::ib_wc_flags_IB_WC_GRH | bindings::ib_wc_flags_IB_WC_WITH_NETWORK_HDR_TYPE;
        raw.src_qp = self.qpn;
        raw.sl = self.service_level;
        raw.network_hdr_type = if self.ipv4 {
            bindings::rdma_network_type_RDMA_NETWORK_IPV4 as u8
        } else {
            bindings::rdma_network_type_RDMA_NETWORK_IPV6 as u8
        };
        if let Some(vlan) = self.vlan {
            raw.vlan_id = vlan;
            flags |= bindings::ib_wc_flags_IB_WC_WITH_VLAN;
        }
        flags
    }
}
