// SPDX-License-Identifier: MIT

//! The requester's receiving side: responses, timeouts and completions (§9.2).

use std::time::Duration;

use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::wqe::{SendFlags, SendOpcode};

use super::window::completion_kind;
use super::Requester;
use crate::env::Env;
use crate::qp::common::Common;
use crate::qp::context::status_cqe;
use crate::roce::{Body, Nak, Packet, Psn, Response, Syndrome};

/// The wait that a timeout of zero would stand for, in nanoseconds.
const TIMEOUT_UNIT_NS: u64 = 4096;
/// IBTA lets a timeout last up to four times as long as asked. Retries use that, for a slow peer.
const MAX_TIMEOUT_DOUBLINGS: u8 = 2;
const INFINITE_RNR_RETRIES: u8 = 7;

/// The wait that each code in an RNR NAK stands for, in microseconds.
const RNR_WAIT_US: [u32; 32] = [
    655_360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1280, 1920, 2560, 3840,
    5120, 7680, 10_240, 15_360, 20_480, 30_720, 40_960, 61_440, 81_920, 122_880, 163_840, 245_760,
    327_680, 491_520,
];

/// An error is the status with which the oldest request fails.
type SendResult<T = ()> = Result<T, CompletionStatus>;

/// The PSN before which a response acknowledges all. Only an ACK covers its own.
pub(super) fn ack_boundary(packet: &Packet, response: Response) -> Psn {
    let is_ack = matches!(response, Response::Acknowledge(aeth) if aeth.syndrome == Syndrome::Ack);
    packet.headers.psn + u32::from(is_ack)
}

impl Requester {
    /// Completes the oldest requests, as far as they are done.
    pub(super) fn retire(&mut self, env: &mut Env, qp: &mut Common) -> SendResult {
        while let Some((opcode, wqe)) = self.window.retire()? {
            // No WQE has asked for a challenge.
            if opcode == SendOpcode::Read && qp.offload.is_sealed() {
                continue;
            }
            if opcode == SendOpcode::ReadInvalidate {
                let (keys, domain) = (&mut env.shared.keys, qp.context.domain());
                let key = wqe.segments(keys, domain).first_key();
                key.and_then(|key| keys.invalidate_locally(domain, key))
                    .ok_or(CompletionStatus::MemoryManagement)?;
            }
            let kind = completion_kind(opcode);
            match kind {
                CompletionKind::Read => qp.counters.count(|counts| &mut counts.local_read),
                CompletionKind::Write => qp.counters.count(|counts| &mut counts.local_write),
                _ => {}
            }
            let entry = status_cqe(kind, CompletionStatus::Success);
            let signaled = wqe.header.flags.contains(SendFlags::SIGNALED);
            self.finish_send(
                env,
                &qp.context,
                Cqe {
                    length: wqe.header.length,
                    ..entry
                },
                signaled,
            );
            env.shared.wqe_buffers.recycle(wqe.body);
        }
        Ok(())
    }

    pub fn receive_response(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        response: Response,
    ) -> SendResult {
        if !self.window.is_in_flight(packet.headers.psn) {
            return Ok(());
        }
        let before = self.window.unacked;
        self.sequence_response(env, qp, packet, response)?;
        if self.window.unacked != before && !self.window.in_rnr_wait {
            if self.window.awaits_response() || self.window.rewound {
                self.restart_timer(env, qp);
            } else {
                self.window.deadline = None;
            }
        }
        qp.wake(env);
        Ok(())
    }

    /// Takes a response and those that waited for it. One that is early waits, or shows a loss.
    fn sequence_response(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        response: Response,
    ) -> SendResult {
        let (before, ack_end) = (self.window.unacked, ack_boundary(packet, response));
        if self.acknowledge(env, qp, ack_end)? {
            self.process_response(env, qp, packet, response)?;
        } else if !(qp.congestion.path.reorders()
            && self
                .window
                .reorder
                .insert(&mut env.shared.congestion, ack_end, packet))
        {
            self.recover_loss(env, qp)?;
        }
        if self.window.reorder.packets.is_empty() {
            return Ok(());
        }
        while let Some(held) = self.window.reorder.packets.pop_front() {
            let packet = held.packet();
            let is_current = self.window.is_in_flight(packet.headers.psn);
            let (true, Body::Response(response)) = (is_current, packet.headers.body) else {
                continue;
            };
            if !self.acknowledge(env, qp, held.due_psn)? {
                self.window.reorder.packets.push_front(held);
                break;
            }
            self.process_response(env, qp, &packet, response)?;
        }
        if self.window.unacked != before {
            self.window.reorder.deadline = None;
        }
        self.window
            .reorder
            .start_timer(&env.shared.congestion, env.now);
        Ok(())
    }

    /// Takes the response that others have overtaken as lost, if the wait for it is over.
    pub fn check_reorder_timer(&mut self, env: &mut Env, qp: &mut Common) -> SendResult {
        if self
            .window
            .reorder
            .expire(&mut env.shared.congestion, env.now)
        {
            self.window.reorder.packets.clear();
            self.recover_loss(env, qp)?;
            qp.wake(env);
        }
        Ok(())
    }

    /// Takes a response whose turn has come.
    fn process_response(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        response: Response,
    ) -> SendResult {
        let (Response::Acknowledge(aeth) | Response::Read(_, aeth) | Response::Atomic(aeth, _)) =
            response;
        match aeth.syndrome {
            Syndrome::Ack if matches!(response, Response::Acknowledge(_)) => Ok(()),
            Syndrome::Ack => self.place_response(env, qp, packet, response),
            Syndrome::NotReady(code) => self.start_rnr_wait(env, qp, code),
            Syndrome::Nak(Nak::Sequence) => {
                env.shared.counters.rx_sequence_naks += 1;
                self.recover_loss(env, qp)
            }
            Syndrome::Nak(Nak::InvalidRequest) => Err(CompletionStatus::RemoteInvalidRequest),
            Syndrome::Nak(Nak::RemoteAccess) => Err(CompletionStatus::RemoteAccess),
            Syndrome::Nak(Nak::RemoteOperation) => Err(CompletionStatus::RemoteOperation),
        }
    }

    /// Acknowledges the PSNs before `end`. Says no if one of them still lacks its own response.
    fn acknowledge(&mut self, env: &mut Env, qp: &mut Common, end: Psn) -> SendResult<bool> {
        while self.window.unacked != end {
            let unacked = self.window.unacked;
            match self.window.requests.front() {
                Some(oldest) if !oldest.needs_response() => {
                    self.window
                        .advance(end.since(unacked).min(oldest.end.since(unacked)));
                }
                _ => return Ok(false),
            }
            self.retire(env, qp)?;
        }
        Ok(true)
    }

    /// Takes the packet that the oldest request waits for, if it is of the right kind and size.
    fn place_response(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        response: Response,
    ) -> SendResult {
        use SendOpcode::*;
        let oldest = self
            .window
            .requests
            .front()
            .ok_or(CompletionStatus::BadResponse)?;
        let (psn, payload) = (packet.headers.psn, packet.payload);
        let offset = psn.since(oldest.first) * qp.context.mtu();
        let sink = oldest.wqe.segments(&env.shared.keys, qp.context.domain());
        match (oldest.wqe.opcode?, response) {
            (Read, Response::Read(..)) if qp.offload.is_sealed() => {
                let taken = qp
                    .offload
                    .session_mut()
                    .and_then(|it| it.set_peer_challenge(payload));
                taken.ok_or(CompletionStatus::BadResponse)?;
            }
            (Read | ReadInvalidate, Response::Read(position, _))
                if position.last == (psn + 1 == oldest.end)
                    && payload.len()
                        == qp.context.mtu().min(oldest.wqe.header.length - offset) as usize =>
            {
                sink.scatter(env.host, offset, payload, qp.context.hint)?;
            }
            (CompareSwap | FetchAdd, Response::Atomic(_, original)) => {
                sink.scatter(env.host, 0, &original.to_le_bytes(), qp.context.hint)?;
            }
            (Flush | AtomicWrite, Response::Read(..)) if payload.is_empty() => {}
            _ => return Err(CompletionStatus::BadResponse),
        }
        self.window.advance(1);
        self.retire(env, qp)
    }

    fn recover_loss(&mut self, env: &Env, qp: &mut Common) -> SendResult {
        match self.window.rewound || self.window.in_rnr_wait {
            true => Ok(()),
            false => self.retry(env, qp),
        }
    }

    fn retry(&mut self, env: &Env, qp: &mut Common) -> SendResult {
        if self.window.retries >= qp.context.attributes.retries {
            return Err(CompletionStatus::RetriesExceeded);
        }
        self.window.retries += 1;
        self.window.rewind();
        qp.congestion.flow.rewind();
        self.restart_timer(env, qp);
        Ok(())
    }

    /// Waits, as an RNR NAK asks.
    fn start_rnr_wait(&mut self, env: &mut Env, qp: &mut Common, code: u8) -> SendResult {
        env.shared.counters.rx_rnr_naks += 1;
        let window = &mut self.window;
        if window.in_rnr_wait {
            return Ok(());
        }
        if qp.context.attributes.rnr_retries != INFINITE_RNR_RETRIES {
            if window.rnr_retries >= qp.context.attributes.rnr_retries {
                return Err(CompletionStatus::RnrRetriesExceeded);
            }
            window.rnr_retries += 1;
        }
        window.rewind();
        qp.congestion.flow.rewind();
        let wait = RNR_WAIT_US[usize::from(code) % RNR_WAIT_US.len()];
        window.deadline = Some(env.now + Duration::from_micros(wait.into()));
        (window.in_rnr_wait, window.retries) = (true, 0);
        Ok(())
    }

    pub(super) fn restart_timer(&mut self, env: &Env, qp: &Common) {
        let exponent =
            qp.context.attributes.timeout + self.window.retries.min(MAX_TIMEOUT_DOUBLINGS);
        let wait = Duration::from_nanos(TIMEOUT_UNIT_NS << exponent);
        self.window.deadline = (qp.context.attributes.timeout != 0).then(|| env.now + wait);
    }

    /// Retransmits, if the transport timer or the RNR timer has expired.
    pub fn check_retry_timer(&mut self, env: &mut Env, qp: &mut Common) -> SendResult {
        if self
            .window
            .deadline
            .take_if(|due| *due <= env.now)
            .is_none()
        {
            return Ok(());
        }
        if std::mem::take(&mut self.window.in_rnr_wait) {
            self.window.rewound = false;
        // A slow QP may not have got to ask again. Its next packet starts the timer.
        } else if self.window.awaits_response() || !qp.congestion.flow.is_slow() {
            env.shared.counters.timeouts += 1;
            qp.congestion.path.advance();
            qp.congestion.reroute(env, &qp.context, true);
            self.retry(env, qp)?;
        }
        qp.wake(env);
        Ok(())
    }
}
