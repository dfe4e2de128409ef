// SPDX-License-Identifier: MIT

//! The responder: the half of a QP that executes its peer's requests (§9.2, §9.3).

mod access;
mod error;
mod execute;
mod receive_queue;
mod resource;
mod sequence;
mod transmit;

pub use receive_queue::ReceiveQueue;

use std::collections::VecDeque;

use self::resource::Resource;
use super::reorder::ReorderBuffer;
use crate::compute::Receipt;
use crate::env::Env;
use crate::roce::telemetry::{Kind, Telemetry};
use crate::roce::{Nak, Psn, Reth, Syndrome};
use crate::Time;

/// The message whose next packet is expected.
#[derive(Clone, Copy, Default)]
enum Message {
    #[default]
    None,
    Send {
        received: u32,
    },
    Write {
        rest: Reth,
        length: u32,
    },
}

#[derive(Default)]
pub struct Responder {
    pub queue: ReceiveQueue,
    /// The next PSN in sequence.
    pub expected: Psn,
    /// The messages completed.
    msn: Psn,
    message: Message,
    /// Whether a NAK has asked for the expected PSN, so that later ones are dropped in silence.
    nak_sent: bool,
    established: bool,
    /// The responses to send, in the order of their PSNs.
    resources: VecDeque<Resource>,
    /// The ACK or NAK to send after them. A later one replaces it, which coalesces ACKs.
    pending_ack: Option<(Psn, Syndrome)>,
    /// That of the latest sealed message, which each acknowledgement carries.
    receipt: Option<Receipt>,
    /// What the latest atomics found in memory, for their duplicates.
    atomic_results: VecDeque<(Psn, u64)>,
    /// The PSN after the latest READ whose response has been sent to its end.
    last_read_end: Option<Psn>,
    /// The requests that have overtaken the expected one.
    reorder: ReorderBuffer,
    /// The telemetry for the next acknowledgement to take back.
    echo: Option<Box<Telemetry>>,
}

impl Responder {
    pub fn new(queue: ReceiveQueue) -> Self {
        Self {
            queue,
            ..Self::default()
        }
    }

    /// Enters RESET, but for the receive queue's ring.
    pub fn reset(&mut self) {
        self.queue.drop_current();
        *self = Self::new(std::mem::take(&mut self.queue));
    }

    pub fn reorder_deadline(&self) -> Option<Time> {
        self.reorder.deadline
    }

    pub fn clear_reorder_buffer(&mut self) {
        self.reorder = ReorderBuffer::default();
    }

    /// Asks for the request that others have overtaken, if the wait for it is over.
    pub fn check_reorder_timer(&mut self, env: &mut Env) {
        if self.reorder.expire(&mut env.shared.congestion, env.now) {
            self.nak_sequence_error();
        }
    }

    pub fn record_probe(&mut self, mut probe: Telemetry) {
        if std::mem::replace(&mut probe.kind, Kind::Echo) == Kind::Probe {
            self.echo = Some(Box::new(probe));
        }
    }

    /// Asks for the expected PSN, unless it has done so.
    fn nak_sequence_error(&mut self) {
        self.reorder.deadline = None;
        if !std::mem::replace(&mut self.nak_sent, true) {
            self.pending_ack = Some((self.expected, Syndrome::Nak(Nak::Sequence)));
        }
    }

    pub fn has_ack_due(&self) -> bool {
        self.pending_ack.is_some() && self.resources.is_empty()
    }

    /// Drops its responses, unless a NAK that ends the connection waits behind them.
    pub fn stop(&mut self) {
        self.reorder = ReorderBuffer::default();
        if !matches!(self.pending_ack, Some((_, Syndrome::Nak(nak))) if nak != Nak::Sequence) {
            self.resources.clear();
        }
    }
}
