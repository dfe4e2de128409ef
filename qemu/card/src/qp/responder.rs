// SPDX-License-Identifier: MIT

//! The responder's receiving side: it puts requests in order, and refuses some (§9.2, §9.4).

use std::collections::VecDeque;

use scenic_abi::command::qp::{QpState, QpType};
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::eqe::EventKind;
use scenic_abi::wqe::Placement;

use super::execute::Message;
use super::reorder::Reorder;
use super::replies::{Answer, Reply};
use super::requester::packet_count;
use super::Qp;
use crate::compute::Receipt;
use crate::env::Env;
use crate::queue::Broken;
use crate::roce::telemetry::{Kind, Telemetry};
use crate::roce::{Body, Nak, Packet, Psn, Request, Syndrome};
use crate::DmaError;

/// The most answers that wait to be sent. A request that would add another is dropped.
const MAX_REPLIES: usize = 256;

#[derive(Default)]
pub struct Responder {
    pub expected: Psn,
    /// The messages completed.
    pub msn: Psn,
    pub message: Message,
    /// Whether a NAK has asked for the expected PSN, so that later ones are dropped in silence.
    nak_stands: bool,
    established: bool,
    /// The answers to send, in the order of their PSNs.
    pub replies: VecDeque<Reply>,
    /// The ACK or NAK to send after them. A later one replaces it, which coalesces ACKs.
    pub verdict: Option<(Psn, Syndrome)>,
    /// That of the latest sealed message, which each verdict carries.
    pub receipt: Option<Receipt>,
    /// What the latest atomics found in memory, for their duplicates.
    pub originals: VecDeque<(Psn, u64)>,
    /// The PSN after the latest READ whose answer has been sent to its end.
    pub answered: Option<Psn>,
    /// The requests that have overtaken the expected one.
    pub early: Reorder,
    /// The telemetry for the next verdict to take back.
    pub echo: Option<Box<Telemetry>>,
}

impl Responder {
    pub fn note_probe(&mut self, mut probe: Telemetry) {
        if std::mem::replace(&mut probe.kind, Kind::Echo) == Kind::Probe {
            self.echo = Some(Box::new(probe));
        }
    }

    /// Asks for the expected PSN, unless it has done so.
    pub fn report_gap(&mut self) {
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

/// Why a request is not carried out.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    NotReady,
    Invalid,
    Access,
    /// The receive that it took fails with this status.
    Receive(CompletionStatus),
    /// One of the QP's queues, or its memory, is out of reach.
    Fatal,
}

impl From<Broken> for Refusal {
    fn from(_: Broken) -> Self {
        Self::Fatal
    }
}

impl From<DmaError> for Refusal {
    fn from(_: DmaError) -> Self {
        Self::Fatal
    }
}

impl Qp {
    pub(super) fn receive_request(&mut self, env: &mut Env, packet: &Packet, request: Request) {
        if !std::mem::replace(&mut self.responder.established, true) && self.state == QpState::Rtr {
            self.raise(env, EventKind::QpEstablished);
        }
        let psn = packet.headers.psn;
        if self.kind == QpType::Uc {
            return self.receive_unreliably(env, packet, request);
        }
        let responder = &mut self.responder;
        if responder.replies.len() >= MAX_REPLIES {
            return;
        }
        if psn.precedes(responder.expected) {
            env.shared.counters.rx_duplicates += 1;
            self.repeat(env, psn, request);
        } else if psn != responder.expected {
            let control = &mut env.shared.congestion;
            if !(self.path.reorders() && responder.early.keep(control, psn, packet)) {
                env.shared.counters.rx_out_of_sequence += 1;
                responder.report_gap();
            } else if !responder.nak_stands {
                responder.early.wait(control, env.now);
            }
        } else {
            self.receive_in_order(env, packet, request);
            if !self.responder.early.packets.is_empty() {
                self.receive_early_requests(env);
            }
        }
    }

    /// Carries out the requests whose turn has now come, and waits afresh for the next gap.
    #[inline(never)]
    fn receive_early_requests(&mut self, env: &mut Env) {
        self.responder.early.deadline = None;
        while !self.responder.nak_stands && self.responder.replies.len() < MAX_REPLIES {
            let (expected, packets) = (self.responder.expected, &mut self.responder.early.packets);
            let is_due = |turn: Psn| turn == expected || turn.precedes(expected);
            let has_come = packets.front().is_some_and(|first| is_due(first.turn));
            let Some(early) = has_come.then(|| packets.pop_front()).flatten() else {
                break;
            };
            let packet = early.packet();
            if let (true, Body::Request(request)) = (early.turn == expected, packet.headers.body) {
                self.receive_in_order(env, &packet, request);
            }
        }
        if !self.responder.nak_stands {
            self.responder.early.wait(&env.shared.congestion, env.now);
        }
    }

    fn receive_in_order(&mut self, env: &mut Env, packet: &Packet, request: Request) {
        let psn = packet.headers.psn;
        let answer = match self.execute(env, packet, request) {
            Ok(answer) => answer,
            Err(refusal) => return self.refuse(env, psn, refusal),
        };
        let (mtu, responder) = (self.mtu(), &mut self.responder);
        responder.nak_stands = false;
        responder.expected = psn + answer.map_or(1, |answer| answer.packets(mtu));
        if matches!(responder.message, Message::None) {
            responder.msn = responder.msn + 1;
        }
        if let Some(answer) = answer {
            responder.verdict = None;
            responder
                .replies
                .push_back(Reply::new(psn, responder.msn, answer, false));
            self.wake(env);
        } else if packet.headers.ack_request || responder.verdict.is_some() {
            responder.verdict = Some((psn, Syndrome::Ack));
        }
    }

    /// Takes a UC packet. A message that goes wrong is dropped, and its receive is kept.
    fn receive_unreliably(&mut self, env: &mut Env, packet: &Packet, request: Request) {
        let (Request::Send(position, _) | Request::Write(position, ..)) = request else {
            return;
        };
        let psn = packet.headers.psn;
        let in_order = std::mem::replace(&mut self.responder.expected, psn + 1) == psn;
        env.shared.counters.rx_out_of_sequence += u64::from(!in_order);
        if position.first || !in_order {
            self.responder.message = Message::None;
        }
        let Err(refusal) = self.execute(env, packet, request) else {
            return;
        };
        self.responder.message = Message::None;
        match refusal {
            Refusal::NotReady => env.shared.counters.rx_no_receive += 1,
            Refusal::Access => env.shared.counters.rx_access_errors += 1,
            Refusal::Invalid => env.shared.counters.rx_invalid += 1,
            Refusal::Receive(_) | Refusal::Fatal => self.stop_for(env, refusal),
        }
    }

    /// Answers a request that was carried out before, and changes no memory.
    fn repeat(&mut self, env: &mut Env, psn: Psn, request: Request) {
        // An old PSN is no proof that the request was ever allowed.
        if self.check_bypass(env, request).is_err() {
            return;
        }
        let (mtu, responder) = (self.mtu(), &mut self.responder);
        let answer = match request {
            Request::Send(..) | Request::Write(..) => {
                responder
                    .verdict
                    .get_or_insert((responder.expected - 1, Syndrome::Ack));
                return;
            }
            Request::Read(range)
                if packet_count(range.length, mtu) <= responder.expected.since(psn) =>
            {
                Answer::Data(range)
            }
            Request::Read(_) => return,
            Request::Atomic { .. } => {
                match responder.originals.iter().rfind(|saved| saved.0 == psn) {
                    Some(&(_, original)) => Answer::Original(original),
                    None => return,
                }
            }
            // No other kind can have been carried out.
            Request::Flush { placement, .. } if Placement(placement) != Placement::GLOBAL => return,
            Request::AtomicWrite(_) | Request::Flush { .. } => Answer::Done,
        };
        // The requester has gone back, so it will ask again for all that followed.
        responder
            .replies
            .retain(|reply| !psn.precedes(reply.end(mtu)));
        responder
            .verdict
            .take_if(|(_, syndrome)| *syndrome == Syndrome::Ack);
        responder
            .replies
            .push_back(Reply::new(psn, responder.msn, answer, true));
        self.wake(env);
    }

    /// Sends the NAK for `refusal` and, unless it is only a matter of time, goes to ERR.
    pub(super) fn refuse(&mut self, env: &mut Env, psn: Psn, refusal: Refusal) {
        let nak = match refusal {
            Refusal::NotReady => {
                env.shared.counters.rx_no_receive += 1;
                self.responder.verdict = Some((psn, Syndrome::NotReady(self.attributes.rnr_timer)));
                self.responder.nak_stands = true;
                return;
            }
            Refusal::Invalid | Refusal::Receive(CompletionStatus::LocalLength) => {
                Nak::InvalidRequest
            }
            Refusal::Access => Nak::RemoteAccess,
            Refusal::Receive(_) | Refusal::Fatal => Nak::RemoteOperation,
        };
        self.responder.verdict = Some((psn, Syndrome::Nak(nak)));
        self.stop_for(env, refusal);
    }

    fn stop_for(&mut self, env: &mut Env, refusal: Refusal) {
        match refusal {
            Refusal::Receive(status) => {
                self.fail_receive(env, status);
                self.enter_error(env);
            }
            Refusal::Access => {
                env.shared.counters.rx_access_errors += 1;
                self.fail_receive(env, CompletionStatus::LocalAccess);
                self.fail(env, EventKind::QpAccessError);
            }
            Refusal::Invalid => self.fail(env, EventKind::QpRequestError),
            Refusal::NotReady | Refusal::Fatal => self.fail(env, EventKind::QpFatal),
        }
    }
}
