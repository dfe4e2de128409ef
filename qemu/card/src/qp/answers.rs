// SPDX-License-Identifier: MIT

//! The requester's receiving side: responses, timeouts and completions (§9.2).

use std::time::Duration;

use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::wqe::{SendFlags, SendOpcode};

use super::window::completion_kind;
use super::{outcome, Qp};
use crate::env::Env;
use crate::roce::{Body, Nak, Packet, Psn, Response, Syndrome};

/// The wait that a timeout of zero would stand for, in nanoseconds.
const TIMEOUT_UNIT_NS: u64 = 4096;
/// IBTA lets a timeout last up to four times as long as asked. Retries use that, for a slow peer.
const MAX_TIMEOUT_DOUBLINGS: u8 = 2;
const ENDLESS_RNR_RETRIES: u8 = 7;

/// The wait that each code in an RNR NAK stands for, in microseconds.
const RNR_WAIT_US: [u32; 32] = [
    655_360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1280, 1920, 2560, 3840,
    5120, 7680, 10_240, 15_360, 20_480, 30_720, 40_960, 61_440, 81_920, 122_880, 163_840, 245_760,
    327_680, 491_520,
];

/// An error is the status with which the oldest request fails.
type Outcome<T = ()> = Result<T, CompletionStatus>;

/// The PSN before which a response acknowledges all. Only an ACK covers its own.
pub(super) fn turn_of(packet: &Packet, response: Response) -> Psn {
    let is_ack = matches!(response, Response::Acknowledge(aeth) if aeth.syndrome == Syndrome::Ack);
    packet.headers.psn + u32::from(is_ack)
}

impl Qp {
    /// Completes the oldest requests, as far as they are done.
    pub(super) fn retire(&mut self, env: &mut Env) -> Outcome {
        while let Some((opcode, wqe)) = self.requester.retire()? {
            // No WQE has asked for a challenge.
            if opcode == SendOpcode::Read && self.is_sealed() {
                continue;
            }
            if opcode == SendOpcode::ReadInvalidate {
                let (keys, domain) = (&mut env.shared.keys, self.domain());
                let key = wqe.segments(keys, domain).first_key();
                key.and_then(|key| keys.invalidate_locally(domain, key))
                    .ok_or(CompletionStatus::MemoryManagement)?;
            }
            let kind = completion_kind(opcode);
            match kind {
                CompletionKind::Read => self.count(|counts| &mut counts.local_read),
                CompletionKind::Write => self.count(|counts| &mut counts.local_write),
                _ => {}
            }
            let entry = outcome(kind, CompletionStatus::Success);
            let signaled = wqe.header.flags.contains(SendFlags::SIGNALED);
            self.finish_send(
                env,
                Cqe {
                    length: wqe.header.length,
                    ..entry
                },
                signaled,
            );
            env.shared.spares.recycle(wqe.body);
        }
        Ok(())
    }

    pub(super) fn receive_response(&mut self, env: &mut Env, packet: &Packet, response: Response) {
        if !self.requester.is_in_flight(packet.headers.psn) {
            return;
        }
        let before = self.requester.unacked;
        match self.take_in_order(env, packet, response) {
            Err(status) => return self.fail_send(env, status),
            Ok(()) if self.requester.unacked == before || self.requester.paused => {}
            Ok(()) if self.requester.awaits_response() || self.requester.rewound => {
                self.restart_timer(env)
            }
            Ok(()) => self.requester.deadline = None,
        }
        self.wake(env);
    }

    /// Takes a response and those that waited for it. One that is early waits, or shows a loss.
    fn take_in_order(&mut self, env: &mut Env, packet: &Packet, response: Response) -> Outcome {
        let (before, turn) = (self.requester.unacked, turn_of(packet, response));
        if self.acknowledge(env, turn)? {
            self.take_response(env, packet, response)?;
        } else if !(self.path.reorders()
            && self
                .requester
                .early
                .keep(&mut env.shared.congestion, turn, packet))
        {
            self.recover_loss(env)?;
        }
        if self.requester.early.packets.is_empty() {
            return Ok(());
        }
        while let Some(early) = self.requester.early.packets.pop_front() {
            let packet = early.packet();
            let is_current = self.requester.is_in_flight(packet.headers.psn);
            let (true, Body::Response(response)) = (is_current, packet.headers.body) else {
                continue;
            };
            if !self.acknowledge(env, early.turn)? {
                self.requester.early.packets.push_front(early);
                break;
            }
            self.take_response(env, &packet, response)?;
        }
        if self.requester.unacked != before {
            self.requester.early.deadline = None;
        }
        self.requester.early.wait(&env.shared.congestion, env.now);
        Ok(())
    }

    /// Takes the response that others have overtaken as lost.
    pub(super) fn give_up_on_gap(&mut self, env: &mut Env) {
        self.requester.early.packets.clear();
        match self.recover_loss(env) {
            Ok(()) => self.wake(env),
            Err(status) => self.fail_send(env, status),
        }
    }

    /// Takes a response whose turn has come.
    fn take_response(&mut self, env: &mut Env, packet: &Packet, response: Response) -> Outcome {
        let (Response::Acknowledge(aeth) | Response::Read(_, aeth) | Response::Atomic(aeth, _)) =
            response;
        match aeth.syndrome {
            Syndrome::Ack if matches!(response, Response::Acknowledge(_)) => Ok(()),
            Syndrome::Ack => self.take_answer(env, packet, response),
            Syndrome::NotReady(code) => self.pause(env, code),
            Syndrome::Nak(Nak::Sequence) => {
                env.shared.counters.rx_sequence_naks += 1;
                self.recover_loss(env)
            }
            Syndrome::Nak(Nak::InvalidRequest) => Err(CompletionStatus::RemoteInvalidRequest),
            Syndrome::Nak(Nak::RemoteAccess) => Err(CompletionStatus::RemoteAccess),
            Syndrome::Nak(Nak::RemoteOperation) => Err(CompletionStatus::RemoteOperation),
        }
    }

    /// Acknowledges the PSNs before `end`. Says no if one of them still lacks its own answer.
    fn acknowledge(&mut self, env: &mut Env, end: Psn) -> Outcome<bool> {
        while self.requester.unacked != end {
            let unacked = self.requester.unacked;
            match self.requester.window.front() {
                Some(oldest) if !oldest.needs_answer() => {
                    self.requester
                        .advance(end.since(unacked).min(oldest.end.since(unacked)));
                }
                _ => return Ok(false),
            }
            self.retire(env)?;
        }
        Ok(true)
    }

    /// Takes the packet that the oldest request waits for, if it is of the right kind and size.
    fn take_answer(&mut self, env: &mut Env, packet: &Packet, response: Response) -> Outcome {
        use SendOpcode::*;
        let oldest = self
            .requester
            .window
            .front()
            .ok_or(CompletionStatus::BadResponse)?;
        let (psn, payload) = (packet.headers.psn, packet.payload);
        let offset = psn.since(oldest.first) * self.mtu();
        let sink = oldest.wqe.segments(&env.shared.keys, self.domain());
        match (oldest.wqe.opcode?, response) {
            (Read, Response::Read(..)) if self.is_sealed() => {
                let taken = self
                    .session_mut()
                    .and_then(|it| it.set_peer_challenge(payload));
                taken.ok_or(CompletionStatus::BadResponse)?;
            }
            (Read | ReadInvalidate, Response::Read(position, _))
                if position.last == (psn + 1 == oldest.end)
                    && payload.len()
                        == self.mtu().min(oldest.wqe.header.length - offset) as usize =>
            {
                sink.scatter(env.host, offset, payload, self.hint)?;
            }
            (CompareSwap | FetchAdd, Response::Atomic(_, original)) => {
                sink.scatter(env.host, 0, &original.to_le_bytes(), self.hint)?;
            }
            (Flush | AtomicWrite, Response::Read(..)) if payload.is_empty() => {}
            _ => return Err(CompletionStatus::BadResponse),
        }
        self.requester.advance(1);
        self.retire(env)
    }

    fn recover_loss(&mut self, env: &Env) -> Outcome {
        match self.requester.rewound || self.requester.paused {
            true => Ok(()),
            false => self.retry(env),
        }
    }

    fn retry(&mut self, env: &Env) -> Outcome {
        if self.requester.retries >= self.attributes.retries {
            return Err(CompletionStatus::RetriesExceeded);
        }
        self.requester.retries += 1;
        self.requester.rewind();
        self.flow.rewind();
        self.restart_timer(env);
        Ok(())
    }

    /// Waits, as an RNR NAK asks.
    fn pause(&mut self, env: &mut Env, code: u8) -> Outcome {
        env.shared.counters.rx_rnr_naks += 1;
        let requester = &mut self.requester;
        if requester.paused {
            return Ok(());
        }
        if self.attributes.rnr_retries != ENDLESS_RNR_RETRIES {
            if requester.rnr_retries >= self.attributes.rnr_retries {
                return Err(CompletionStatus::RnrRetriesExceeded);
            }
            requester.rnr_retries += 1;
        }
        requester.rewind();
        self.flow.rewind();
        let wait = RNR_WAIT_US[usize::from(code) % RNR_WAIT_US.len()];
        requester.deadline = Some(env.now + Duration::from_micros(wait.into()));
        (requester.paused, requester.retries) = (true, 0);
        Ok(())
    }

    pub(super) fn restart_timer(&mut self, env: &Env) {
        let exponent = self.attributes.timeout + self.requester.retries.min(MAX_TIMEOUT_DOUBLINGS);
        let wait = Duration::from_nanos(TIMEOUT_UNIT_NS << exponent);
        self.requester.deadline = (self.attributes.timeout != 0).then(|| env.now + wait);
    }

    pub(super) fn deadline_passed(&mut self, env: &mut Env) {
        self.requester.deadline = None;
        if std::mem::take(&mut self.requester.paused) {
            self.requester.rewound = false;
        // A slow QP may not have got to ask again. Its next packet starts the timer.
        } else if self.requester.awaits_response() || !self.flow.is_slow() {
            env.shared.counters.timeouts += 1;
            self.path.advance();
            self.reroute(env, true);
            if let Err(status) = self.retry(env) {
                return self.fail_send(env, status);
            }
        }
        self.wake(env);
    }
}
