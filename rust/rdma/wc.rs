// SPDX-License-Identifier: GPL-2.0

//! Work completions.

use super::{link::QueueId, port, qp, wr::Ticket};
use crate::bindings;
use core::mem::MaybeUninit;
use kernel::prelude::*;

c_enum! {
    /// How a work request ended.
    pub enum Status {
        /// It was carried out.
        Success = ib_wc_status_IB_WC_SUCCESS,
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
    /// What a completed work request did.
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
        /// A receive that a send consumed.
        Receive = ib_wc_opcode_IB_WC_RECV,
        /// A receive that an RDMA write with immediate data consumed.
        ReceiveWrite = ib_wc_opcode_IB_WC_RECV_RDMA_WITH_IMM,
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

/// The outcome of a work request.
#[derive(Clone, Copy)]
pub struct Completion {
    /// How it ended. Unless it succeeded, consumers ignore the other fields.
    pub status: Status,
    /// What it did.
    pub opcode: Opcode,
    /// The bytes received or read.
    pub length: u32,
    /// What came with a received message.
    pub extra: Extra,
    /// The sender of a received datagram.
    pub origin: Option<Origin>,
}

impl Completion {
    fn to_raw(self, wr_id: u64, qp: *mut bindings::ib_qp) -> bindings::ib_wc {
        let mut raw: bindings::ib_wc = pin_init::zeroed();
        raw.__bindgen_anon_1.wr_id = wr_id;
        raw.qp = qp;
        raw.status = self.status as u32;
        raw.opcode = self.opcode as u32;
        raw.byte_len = self.length;
        raw.port_num = port::NUMBER;
        let mut flags = match self.extra {
            Extra::None => 0,
            Extra::Immediate(data) => {
                raw.ex.imm_data = u32::from_ne_bytes(data);
                bindings::ib_wc_flags_IB_WC_WITH_IMM
            }
            Extra::Invalidate(key) => {
                raw.ex.invalidate_rkey = key;
                bindings::ib_wc_flags_IB_WC_WITH_INVALIDATE
            }
        };
        if let Some(origin) = self.origin {
            flags |= origin.write_to(&mut raw);
        }
        raw.wc_flags = flags as c_int;
        raw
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

/// The array that a consumer polls completions into.
pub struct Completions<'a> {
    cq: QueueId,
    slots: &'a mut [MaybeUninit<bindings::ib_wc>],
    filled: usize,
}

impl<'a> Completions<'a> {
    pub(super) fn new(cq: QueueId, slots: &'a mut [MaybeUninit<bindings::ib_wc>]) -> Self {
        Self {
            cq,
            slots,
            filled: 0,
        }
    }

    pub(super) fn filled(&self) -> usize {
        self.filled
    }

    /// Whether the consumer has all that it asked for.
    pub fn is_full(&self) -> bool {
        self.filled == self.slots.len()
    }

    /// Completes the request that `ticket` stands for.
    ///
    /// Nothing is reported if the array is full, if `qp` has been destroyed, or unless the request
    /// was posted to a queue of `qp` that completes on this completion queue.
    pub fn push(&mut self, qp: &qp::Handle, ticket: Ticket, completion: Completion) {
        let qp = qp.completing(ticket.queue(), self.cq);
        if let (Some(qp), Some(slot)) = (qp, self.slots.get_mut(self.filled)) {
            slot.write(completion.to_raw(ticket.into_wr_id(), qp));
            self.filled += 1;
        }
    }
}
