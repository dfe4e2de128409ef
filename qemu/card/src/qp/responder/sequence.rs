// SPDX-License-Identifier: MIT

//! The responder's PSN checks: requests in order, duplicates, gaps and NAKs (§9.2, §9.4).

use scenic_abi::command::qp::{QpState, QpType};
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::eqe::EventKind;
use scenic_abi::wqe::Placement;

use super::access::check_bypass;
use super::error::Refusal;
use super::resource::{Answer, Reply};
use super::{Message, Responder};
use crate::env::Env;
use crate::qp::common::Common;
use crate::qp::error::QpError;
use crate::roce::{packet_count, Body, Nak, Packet, Psn, Request, Syndrome};

/// The most answers that wait to be sent. A request that would add another is dropped.
const MAX_REPLIES: usize = 256;

impl Responder {
    pub fn receive_request(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        request: Request,
    ) -> Result<(), QpError> {
        if !std::mem::replace(&mut self.established, true) && qp.context.state == QpState::Rtr {
            qp.context.raise(env, EventKind::QpEstablished);
        }
        let psn = packet.headers.psn;
        if qp.context.kind == QpType::Uc {
            return self.receive_unreliably(env, qp, packet, request);
        }
        if self.replies.len() >= MAX_REPLIES {
            return Ok(());
        }
        if psn.precedes(self.expected) {
            env.shared.counters.rx_duplicates += 1;
            self.repeat(env, qp, psn, request);
        } else if psn != self.expected {
            let control = &mut env.shared.congestion;
            if !(qp.congestion.path.reorders() && self.early.keep(control, psn, packet)) {
                env.shared.counters.rx_out_of_sequence += 1;
                self.report_gap();
            } else if !self.nak_stands {
                self.early.wait(control, env.now);
            }
        } else {
            self.receive_in_order(env, qp, packet, request)?;
            if !self.early.packets.is_empty() {
                self.receive_early_requests(env, qp)?;
            }
        }
        Ok(())
    }

    /// Carries out the requests whose turn has now come, and waits afresh for the next gap.
    #[inline(never)]
    fn receive_early_requests(&mut self, env: &mut Env, qp: &mut Common) -> Result<(), QpError> {
        self.early.deadline = None;
        while !self.nak_stands && self.replies.len() < MAX_REPLIES {
            let (expected, packets) = (self.expected, &mut self.early.packets);
            let is_due = |turn: Psn| turn == expected || turn.precedes(expected);
            let has_come = packets.front().is_some_and(|first| is_due(first.turn));
            let Some(early) = has_come.then(|| packets.pop_front()).flatten() else {
                break;
            };
            let packet = early.packet();
            if let (true, Body::Request(request)) = (early.turn == expected, packet.headers.body) {
                self.receive_in_order(env, qp, &packet, request)?;
            }
        }
        if !self.nak_stands {
            self.early.wait(&env.shared.congestion, env.now);
        }
        Ok(())
    }

    fn receive_in_order(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        request: Request,
    ) -> Result<(), QpError> {
        let psn = packet.headers.psn;
        let answer = match self.execute(env, qp, packet, request) {
            Ok(answer) => answer,
            Err(refusal) => return self.refuse(env, qp, psn, refusal),
        };
        let mtu = qp.context.mtu();
        self.nak_stands = false;
        self.expected = psn + answer.map_or(1, |answer| answer.packets(mtu));
        if matches!(self.message, Message::None) {
            self.msn = self.msn + 1;
        }
        if let Some(answer) = answer {
            self.verdict = None;
            self.replies
                .push_back(Reply::new(psn, self.msn, answer, false));
            qp.wake(env);
        } else if packet.headers.ack_request || self.verdict.is_some() {
            self.verdict = Some((psn, Syndrome::Ack));
        }
        Ok(())
    }

    /// Takes a UC packet. A message that goes wrong is dropped, and its receive is kept.
    fn receive_unreliably(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        request: Request,
    ) -> Result<(), QpError> {
        let (Request::Send(position, _) | Request::Write(position, ..)) = request else {
            return Ok(());
        };
        let psn = packet.headers.psn;
        let in_order = std::mem::replace(&mut self.expected, psn + 1) == psn;
        env.shared.counters.rx_out_of_sequence += u64::from(!in_order);
        if position.first || !in_order {
            self.message = Message::None;
        }
        let Err(refusal) = self.execute(env, qp, packet, request) else {
            return Ok(());
        };
        self.message = Message::None;
        match refusal {
            Refusal::NotReady => env.shared.counters.rx_no_receive += 1,
            Refusal::Access => env.shared.counters.rx_access_errors += 1,
            Refusal::Invalid => env.shared.counters.rx_invalid += 1,
            Refusal::Receive(_) | Refusal::Fatal => return Err(self.stop_for(env, qp, refusal)),
        }
        Ok(())
    }

    /// Answers a request that was carried out before, and changes no memory.
    fn repeat(&mut self, env: &mut Env, qp: &mut Common, psn: Psn, request: Request) {
        // An old PSN is no proof that the request was ever allowed.
        if check_bypass(env, qp, request).is_err() {
            return;
        }
        let mtu = qp.context.mtu();
        let answer = match request {
            Request::Send(..) | Request::Write(..) => {
                self.verdict
                    .get_or_insert((self.expected - 1, Syndrome::Ack));
                return;
            }
            Request::Read(range) if packet_count(range.length, mtu) <= self.expected.since(psn) => {
                Answer::Data(range)
            }
            Request::Read(_) => return,
            Request::Atomic { .. } => match self.originals.iter().rfind(|saved| saved.0 == psn) {
                Some(&(_, original)) => Answer::Original(original),
                None => return,
            },
            // No other kind can have been carried out.
            Request::Flush { placement, .. } if Placement(placement) != Placement::GLOBAL => return,
            Request::AtomicWrite(_) | Request::Flush { .. } => Answer::Done,
        };
        // The requester has gone back, so it will ask again for all that followed.
        self.replies.retain(|reply| !psn.precedes(reply.end(mtu)));
        self.verdict
            .take_if(|(_, syndrome)| *syndrome == Syndrome::Ack);
        self.replies
            .push_back(Reply::new(psn, self.msn, answer, true));
        qp.wake(env);
    }

    /// Sends the NAK for `refusal`. Only an RNR NAK leaves the QP in its state.
    pub(super) fn refuse(
        &mut self,
        env: &mut Env,
        qp: &Common,
        psn: Psn,
        refusal: Refusal,
    ) -> Result<(), QpError> {
        let nak = match refusal {
            Refusal::NotReady => {
                env.shared.counters.rx_no_receive += 1;
                self.verdict = Some((psn, Syndrome::NotReady(qp.context.attributes.rnr_timer)));
                self.nak_stands = true;
                return Ok(());
            }
            Refusal::Invalid | Refusal::Receive(CompletionStatus::LocalLength) => {
                Nak::InvalidRequest
            }
            Refusal::Access => Nak::RemoteAccess,
            Refusal::Receive(_) | Refusal::Fatal => Nak::RemoteOperation,
        };
        self.verdict = Some((psn, Syndrome::Nak(nak)));
        Err(self.stop_for(env, qp, refusal))
    }

    /// Fails the receive that `refusal` affects, and gives the QP's error.
    fn stop_for(&mut self, env: &mut Env, qp: &Common, refusal: Refusal) -> QpError {
        match refusal {
            Refusal::Receive(status) => {
                self.queue.fail_receive(env, &qp.context, status);
                QpError::Receive
            }
            Refusal::Access => {
                env.shared.counters.rx_access_errors += 1;
                self.queue
                    .fail_receive(env, &qp.context, CompletionStatus::LocalAccess);
                QpError::Async(EventKind::QpAccessError)
            }
            Refusal::Invalid => QpError::Async(EventKind::QpRequestError),
            Refusal::NotReady | Refusal::Fatal => QpError::Async(EventKind::QpFatal),
        }
    }
}
