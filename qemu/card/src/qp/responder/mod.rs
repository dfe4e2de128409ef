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

use self::resource::Reply;
use super::reorder::Reorder;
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
    nak_stands: bool,
    established: bool,
    /// The answers to send, in the order of their PSNs.
    replies: VecDeque<Reply>,
    /// The ACK or NAK to send after them. A later one replaces it, which coalesces ACKs.
    verdict: Option<(Psn, Syndrome)>,
    /// That of the latest sealed message, which each verdict carries.
    receipt: Option<Receipt>,
    /// What the latest atomics found in memory, for their duplicates.
    originals: VecDeque<(Psn, u64)>,
    /// The PSN after the latest READ whose answer has been sent to its end.
    answered: Option<Psn>,
    /// The requests that have overtaken the expected one.
    early: Reorder,
    /// The telemetry for the next verdict to take back.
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
        self.queue.drop_taken();
        *self = Self::new(std::mem::take(&mut self.queue));
    }

    pub fn reorder_deadline(&self) -> Option<Time> {
        self.early.deadline
    }

    pub fn clear_reorder_buffer(&mut self) {
        self.early = Reorder::default();
    }

    /// Asks for the request that others have overtaken, if the wait for it is over.
    pub fn give_up_on_gap(&mut self, env: &mut Env) {
        if self.early.expire(&mut env.shared.congestion, env.now) {
            self.report_gap();
        }
    }

    pub fn note_probe(&mut self, mut probe: Telemetry) {
        if std::mem::replace(&mut probe.kind, Kind::Echo) == Kind::Probe {
            self.echo = Some(Box::new(probe));
        }
    }

    /// Asks for the expected PSN, unless it has done so.
    fn report_gap(&mut self) {
        self.early.deadline = None;
        if !std::mem::replace(&mut self.nak_stands, true) {
            self.verdict = Some((self.expected, Syndrome::Nak(Nak::Sequence)));
        }
    }

    pub fn owes_verdict(&self) -> bool {
        self.verdict.is_some() && self.replies.is_empty()
    }

    /// Drops its answers, unless a NAK that ends the connection waits behind them.
    pub fn stop(&mut self) {
        self.early = Reorder::default();
        if !matches!(self.verdict, Some((_, Syndrome::Nak(nak))) if nak != Nak::Sequence) {
            self.replies.clear();
        }
    }
}
