// SPDX-License-Identifier: MIT

//! The requester's account of the requests that it has begun and not completed.

use std::collections::VecDeque;

use scenic_abi::cqe::{CompletionKind, CompletionStatus};
use scenic_abi::wqe::SendOpcode;

use crate::qp::reorder::ReorderBuffer;
use crate::queue::{BufferPool, SendWqe};
use crate::roce::Psn;
use crate::Time;

/// The most PSNs, and the most requests, that are in flight before the requester waits.
const WINDOW: u32 = 128;

/// Whether only a response of its own, and no ACK, completes this kind of request.
pub fn needs_response(opcode: SendOpcode) -> bool {
    use SendOpcode::*;
    matches!(
        opcode,
        Read | ReadInvalidate | CompareSwap | FetchAdd | Flush | AtomicWrite
    )
}

pub fn completion_kind(opcode: SendOpcode) -> CompletionKind {
    use SendOpcode::*;
    match opcode {
        Send | SendImmediate | SendInvalidate | Frame => CompletionKind::Send,
        Write | WriteImmediate => CompletionKind::Write,
        Read | ReadInvalidate => CompletionKind::Read,
        CompareSwap => CompletionKind::CompareSwap,
        FetchAdd => CompletionKind::FetchAdd,
        Flush => CompletionKind::Flush,
        AtomicWrite => CompletionKind::AtomicWrite,
        Invalidate => CompletionKind::Invalidate,
        Bind => CompletionKind::Bind,
        FastRegister => CompletionKind::FastRegister,
        Wait => CompletionKind::Wait,
    }
}

/// A request that has begun. If its opcode is an error, it fails once it is the oldest.
pub struct Outstanding {
    pub wqe: SendWqe,
    /// Of its message on the wire.
    pub length: u32,
    pub first: Psn,
    /// The PSN after its last. A local request takes none.
    pub end: Psn,
}

impl Outstanding {
    pub fn needs_response(&self) -> bool {
        self.wqe.opcode.is_ok_and(needs_response)
    }
}

/// PSNs stand in this order: `unacked`, `next`, `sent`, `assigned`.
#[derive(Default)]
pub struct Window {
    pub requests: VecDeque<Outstanding>,
    /// The next request, which has been fetched but must wait to begin.
    pub prefetched: Option<SendWqe>,
    /// No request in the window before this position has a packet left to send.
    cursor: usize,
    /// The oldest PSN that is not acknowledged.
    pub unacked: Psn,
    /// The next PSN to send. It goes back for a retransmission.
    pub next: Psn,
    /// The first PSN that has never been sent.
    sent: Psn,
    /// The first PSN of the next request to begin.
    assigned: Psn,
    /// The PSN after the latest that was sent to get a response.
    awaited: Psn,
    /// The requests in the window that need a response.
    pub responses_due: u32,
    /// When the wait for a response ends or, if `in_rnr_wait`, the wait after an RNR NAK.
    pub deadline: Option<Time>,
    pub in_rnr_wait: bool,
    /// Whether it has gone back and seen no progress since. More signs of that loss are ignored.
    pub rewound: bool,
    pub retries: u8,
    pub rnr_retries: u8,
    /// The responses that have overtaken another.
    pub reorder: ReorderBuffer,
}

impl Window {
    pub fn starting_at(psn: Psn) -> Self {
        Self {
            unacked: psn,
            next: psn,
            sent: psn,
            assigned: psn,
            awaited: psn,
            ..Self::default()
        }
    }

    pub fn next_psn(&self) -> Psn {
        self.assigned
    }

    pub fn is_drained(&self) -> bool {
        self.requests.is_empty()
    }

    /// Forgets all requests, which the caller flushes.
    pub fn abandon(&mut self, wqe_buffers: &mut BufferPool) {
        let old = std::mem::replace(self, Self::starting_at(self.sent));
        let requests = old
            .requests
            .into_iter()
            .map(|work| work.wqe)
            .chain(old.prefetched);
        requests.for_each(|wqe| wqe_buffers.recycle(wqe.body));
    }

    pub fn may_send(&self) -> bool {
        !self.in_rnr_wait && self.next.since(self.unacked) < WINDOW
    }

    pub fn is_full(&self) -> bool {
        self.requests.len() >= WINDOW as usize
    }

    pub fn begin(&mut self, wqe: SendWqe, length: u32, packets: u32) {
        let work = Outstanding {
            wqe,
            length,
            first: self.assigned,
            end: self.assigned + packets,
        };
        self.assigned = work.end;
        self.responses_due += u32::from(work.needs_response());
        self.requests.push_back(work);
    }

    /// The position of the request that PSN `next` belongs to, or of a failed one before it.
    pub fn current(&mut self) -> Option<usize> {
        loop {
            let work = self.requests.get(self.cursor)?;
            if work.end != self.next || work.wqe.opcode.is_err() {
                return Some(self.cursor);
            }
            self.cursor += 1;
        }
    }

    pub fn is_retransmitting(&self) -> bool {
        self.next != self.sent
    }

    /// Accounts for a packet that takes the PSNs up to `end`.
    pub fn packet_sent(&mut self, end: Psn, wants_response: bool) {
        self.next = end;
        if end.since(self.unacked) > self.sent.since(self.unacked) {
            self.sent = end;
        }
        if wants_response {
            self.awaited = end;
        }
    }

    pub fn is_in_flight(&self, psn: Psn) -> bool {
        psn.since(self.unacked) < self.sent.since(self.unacked)
    }

    pub fn awaits_response(&self) -> bool {
        self.awaited != self.unacked
    }

    /// Takes `count` more PSNs, all of the oldest request, as acknowledged.
    pub fn advance(&mut self, count: u32) {
        let (old, new) = (self.unacked, self.unacked + count);
        for psn in [&mut self.next, &mut self.awaited] {
            if psn.since(old) < count {
                *psn = new;
            }
        }
        self.unacked = new;
        (self.retries, self.rnr_retries, self.rewound) = (0, 0, false);
    }

    /// Goes back to the oldest packet that is not acknowledged.
    pub fn rewind(&mut self) {
        (self.cursor, self.next, self.awaited) = (0, self.unacked, self.unacked);
        self.rewound = true;
    }

    /// Removes the oldest request if it is done, or tells how it has failed.
    pub fn retire(&mut self) -> Result<Option<(SendOpcode, SendWqe)>, CompletionStatus> {
        let Some(oldest) = self.requests.front() else {
            return Ok(None);
        };
        let opcode = oldest.wqe.opcode?;
        if oldest.end != self.unacked {
            return Ok(None);
        }
        self.responses_due -= u32::from(needs_response(opcode));
        self.cursor = self.cursor.saturating_sub(1);
        Ok(self.requests.pop_front().map(|work| (opcode, work.wqe)))
    }
}
