// SPDX-License-Identifier: MIT

//! The requester's sending side: from WQEs to request packets (§8.3, §9.2, §9.3).

use scenic_abi::command::qp::{QpState, QpType, MULTICAST_QP};
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::memory::Access;
use scenic_abi::registers::Features;
use scenic_abi::wqe::{Datagram, Placement, Remote, SendFlags, SendOpcode};

use super::window::{needs_response, Outstanding};
use super::Requester;
use crate::addresses::is_well_formed;
use crate::env::Env;
use crate::link::{Link, TxError, TxHeaders};
use crate::qp::common::Common;
use crate::qp::counters::WORD;
use crate::qp::error::QpError;
use crate::queue::{QueueError, SendWqe};
use crate::roce::telemetry::Telemetry;
use crate::roce::{
    packet_count, Body, Deth, Headers, ImmOrIeth, Position, Request, Reth, Service, ATOMIC_BYTES,
};
use crate::schedule::Turn;

/// Within a long message, every PSN that is a multiple of this asks for an acknowledgement.
const ACK_INTERVAL: u32 = 32;
/// In a WQE's Q_Key, asks for the QP's own.
const OWN_QKEY: u32 = 1 << 31;

fn supports(kind: QpType, opcode: SendOpcode) -> bool {
    use SendOpcode::*;
    match opcode {
        Send | SendImmediate => true,
        Write | WriteImmediate | Invalidate | Bind | FastRegister => kind != QpType::Ud,
        Frame => false,
        _ => kind == QpType::Rc,
    }
}

fn require(condition: bool, status: CompletionStatus) -> Result<(), CompletionStatus> {
    condition.then_some(()).ok_or(status)
}

/// The request that `work` makes from byte `offset` on, and the bytes of payload in that packet.
fn request_at(work: &Outstanding, opcode: SendOpcode, offset: u32, mtu: u32) -> (Request, u32) {
    use SendOpcode::*;
    let (data, remote) = (work.wqe.header.data, Remote::from(work.wqe.header.operands));
    let left = work.length - offset;
    let range = |length| Reth {
        address: remote.address.wrapping_add(offset.into()),
        key: remote.key,
        length,
    };
    let position = Position {
        first: offset == 0,
        last: left <= mtu,
    };
    let extra = match opcode {
        SendImmediate | WriteImmediate if position.last => ImmOrIeth::Immediate(data.to_le_bytes()),
        SendInvalidate if position.last => ImmOrIeth::Invalidate(data),
        _ => ImmOrIeth::None,
    };
    match opcode {
        Write | WriteImmediate => (Request::Write(position, range(left), extra), left.min(mtu)),
        Read | ReadInvalidate => (Request::Read(range(left)), 0),
        CompareSwap | FetchAdd => {
            let compare = (opcode == CompareSwap).then_some(remote.compare);
            (
                Request::Atomic {
                    range: range(ATOMIC_BYTES),
                    operand: remote.operand,
                    compare,
                },
                0,
            )
        }
        AtomicWrite => (Request::AtomicWrite(range(ATOMIC_BYTES)), ATOMIC_BYTES),
        Flush => {
            let (placement, level) = (remote.placement.0, remote.whole_region);
            (
                Request::Flush {
                    range: range(data),
                    placement,
                    level,
                },
                0,
            )
        }
        _ => (Request::Send(position, extra), left.min(mtu)),
    }
}

impl Requester {
    pub fn send_requests(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        link: &mut Link,
        quota: &mut u32,
    ) -> Result<Turn, QpError> {
        while matches!(qp.context.state, QpState::Rts | QpState::Sqd) && self.window.may_send() {
            if *quota == 0 {
                return Ok(self.turn_after_quota(env, qp, link));
            }
            let advanced = match self.window.current() {
                Some(position) => self.send_packet(env, qp, link, position, quota),
                None => self
                    .begin_next(env, qp, quota)?
                    .then_some(())
                    .ok_or(Turn::Idle),
            };
            if let Err(turn) = advanced {
                return Ok(turn);
            }
            self.retire(env, qp).map_err(QpError::Send)?;
        }
        Ok(Turn::Idle)
    }

    /// Begins the next WQE, if there is one and it need not wait, and says whether it did.
    fn begin_next(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        quota: &mut u32,
    ) -> Result<bool, QueueError> {
        if qp.context.state != QpState::Rts || self.window.is_full() {
            return Ok(false);
        }
        let next = match (self.window.prefetched.take(), &mut self.queue) {
            (None, Some(ring)) => env.take_send(ring)?,
            (prefetched, _) => prefetched,
        };
        let Some(mut wqe) = next else {
            return Ok(false);
        };
        if wqe
            .opcode
            .is_ok_and(|opcode| !env.shared.has(Features::needed_for(opcode)))
        {
            wqe.opcode = Err(CompletionStatus::LocalOperation);
        }
        if self.must_wait(qp, &wqe) {
            self.window.prefetched = Some(wqe);
            return Ok(false);
        }
        if wqe.opcode == Ok(SendOpcode::Wait) {
            match self.wait_is_satisfied(env, qp, &wqe) {
                Ok(true) => {}
                Ok(false) => {
                    self.window.prefetched = Some(wqe);
                    qp.sched.queue_wait(&mut env.shared.schedule);
                    return Ok(false);
                }
                Err(status) => wqe.opcode = Err(status),
            }
        }
        if qp.congestion.flow.is_observed() && self.window.is_drained() {
            qp.congestion.flow.resume(&env.shared.congestion, env.now);
        }
        if qp.offload.lacks_challenge(env, &wqe) {
            self.window.prefetched = Some(wqe);
            return Ok(self.read_challenge());
        }
        let size = wqe.opcode.and_then(|opcode| {
            let length = qp.offload.wire_length(env, &wqe)?;
            Ok((length, self.prepare(env, qp, &wqe, opcode, length)?))
        });
        let (length, packets) = size
            .inspect_err(|&status| wqe.opcode = Err(status))
            .unwrap_or_default();
        *quota -= u32::from(packets == 0);
        self.window.begin(wqe, length, packets);
        if qp.offload.stream.is_some() {
            self.begin_streamed(env, qp);
        }
        Ok(true)
    }

    fn must_wait(&self, qp: &Common, wqe: &SendWqe) -> bool {
        let due = self.window.responses_due;
        match wqe.opcode {
            Ok(SendOpcode::Invalidate) => !self.window.is_drained(),
            _ if wqe.header.flags.contains(SendFlags::FENCE) => due != 0,
            Ok(opcode) => {
                needs_response(opcode) && due >= qp.context.attributes.requester_reads.max(1).into()
            }
            Err(_) => false,
        }
    }

    /// Checks a request, carries it out if it is local, and gives the number of its PSNs.
    fn prepare(
        &self,
        env: &mut Env,
        qp: &Common,
        wqe: &SendWqe,
        opcode: SendOpcode,
        wire_length: u32,
    ) -> Result<u32, CompletionStatus> {
        use CompletionStatus::{LocalLength, LocalOperation, MemoryManagement};
        use SendOpcode::*;
        let (header, domain, keys) = (&wqe.header, qp.context.domain(), &mut env.shared.keys);
        require(
            supports(qp.context.kind, opcode) && !(wqe.is_inline() && needs_response(opcode)),
            LocalOperation,
        )?;
        let packets = packet_count(wire_length, qp.context.mtu());
        let locally = |done: Option<()>| done.map(|()| 0).ok_or(MemoryManagement);
        match opcode {
            Invalidate => locally(keys.invalidate_locally(domain, header.data)),
            Bind => locally(keys.bind(domain, header.operands.into())),
            FastRegister => locally(keys.fast_register(env.host, domain, header.operands.into())),
            Flush => {
                let Remote {
                    placement,
                    whole_region,
                    ..
                } = header.operands.into();
                let sound =
                    placement.is_valid() && placement != Placement::NONE && whole_region <= 1;
                require(sound, LocalOperation).map(|()| 1)
            }
            AtomicWrite => Ok(1),
            Wait => Ok(0),
            Read | ReadInvalidate | CompareSwap | FetchAdd => {
                require(
                    matches!(opcode, Read | ReadInvalidate) || header.length == ATOMIC_BYTES,
                    LocalLength,
                )?;
                wqe.check_keys(keys, domain, Access::LOCAL_WRITE)
                    .map(|()| packets)
            }
            _ if qp.context.kind == QpType::Ud => {
                let sound = is_well_formed(&wqe.address(), env.shared.caps.gids)
                    && Datagram::from(header.operands).qp <= MULTICAST_QP;
                require(sound, LocalOperation)?;
                require(packets == 1, LocalLength).map(|()| 1)
            }
            // The keys of a lone packet are checked as it is filled, which is before it leaves.
            _ if packets == 1 => Ok(1),
            _ => wqe.check_keys(keys, domain, Access::NONE).map(|()| packets),
        }
    }

    /// Sends the packet with the next PSN, which is of the request at `position` in the window.
    fn send_packet(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        link: &mut Link,
        position: usize,
        quota: &mut u32,
    ) -> Result<(), Turn> {
        if !(qp.congestion.flow.has_room() && qp.congestion.admit(env, &qp.context)) {
            return Err(Turn::Idle);
        }
        let work = &self.window.requests[position];
        let opcode = work.wqe.opcode.map_err(|_| Turn::Idle)?;
        let psn = self.window.next;
        let offset = psn.since(work.first) * qp.context.mtu();
        let (request, length) = request_at(work, opcode, offset, qp.context.mtu());
        let is_streamed = qp.offload.is_streamed(&work.wqe);
        if is_streamed {
            self.produce(env, qp, position, length)?;
        }
        let work = &self.window.requests[position];
        let end = if needs_response(opcode) {
            work.end
        } else {
            psn + 1
        };
        let headers = self.request_headers(qp, work, request, end == work.end);
        let route = match qp.context.kind {
            QpType::Ud => env.shared.gids.route(&work.wqe.address()),
            _ => qp.congestion.data_route(env, &qp.context),
        };
        let probe = (headers.ack_request && qp.congestion.flow.wants_telemetry())
            .then_some(&Telemetry::PROBE);
        let envelope = TxHeaders {
            route: route.as_ref(),
            headers: &headers,
            telemetry: probe,
        };
        let sent = link.send(env, envelope, length, |env, payload| match opcode {
            SendOpcode::AtomicWrite => {
                payload
                    .copy_from_slice(&Remote::from(work.wqe.header.operands).operand.to_le_bytes());
                Ok(())
            }
            _ if is_streamed => {
                let made = qp
                    .offload
                    .stream
                    .as_ref()
                    .and_then(|stream| stream.payload(psn));
                let failure = work
                    .wqe
                    .opcode
                    .err()
                    .unwrap_or(CompletionStatus::LocalOperation);
                made.map(|made| payload.copy_from_slice(made))
                    .ok_or(failure)
            }
            _ => work.wqe.gather(
                env.host,
                &env.shared.keys,
                qp.context.domain(),
                offset,
                payload,
            ),
        });
        match sent {
            Ok(bytes) => {
                let again = self.window.is_retransmitting();
                if let Some(stream) = qp.offload.stream.as_ref().filter(|_| !again) {
                    stream.charge(&mut env.shared.units, bytes);
                }
                let awaited = (qp.context.kind == QpType::Rc).then_some(end);
                qp.congestion
                    .flow
                    .sent(&env.shared.congestion, env.now, bytes, awaited);
                // Duplicates are not reordered, and an old READ cancels later responses.
                if !(again && needs_response(opcode)) {
                    qp.congestion.path.advance();
                }
                env.shared.counters.retransmissions += u64::from(again);
                if let (true, SendOpcode::Flush, Some(route)) = (again, opcode, &route) {
                    link.send_flush_for_soft_roce(env, route, &headers);
                }
                self.window.packet_sent(end, headers.ack_request);
                if qp.context.kind != QpType::Rc {
                    self.window.advance(1);
                } else if headers.ack_request && self.window.deadline.is_none() {
                    self.restart_timer(env, qp);
                }
            }
            Err(TxError::Payload(status)) => {
                self.window.requests[position].wqe.opcode = Err(status)
            }
            Err(TxError::Blocked(priority)) => return Err(Turn::Blocked(priority)),
        }
        *quota -= 1;
        Ok(())
    }

    fn request_headers(
        &self,
        qp: &Common,
        work: &Outstanding,
        request: Request,
        last: bool,
    ) -> Headers {
        let header = &work.wqe.header;
        let (service, destination) = match qp.context.kind {
            QpType::Ud => {
                let Datagram { qp: peer, qkey, .. } = header.operands.into();
                let qkey = if qkey & OWN_QKEY == 0 {
                    qkey
                } else {
                    qp.context.attributes.qkey
                };
                (
                    Service::Ud(Deth {
                        qkey,
                        source: qp.context.number,
                    }),
                    peer,
                )
            }
            QpType::Uc => (Service::Uc, qp.context.attributes.remote_qp),
            _ => (Service::Rc, qp.context.attributes.remote_qp),
        };
        let psn = self.window.next;
        let takes_receive = matches!(
            request,
            Request::Send(..) | Request::Write(_, _, ImmOrIeth::Immediate(_))
        );
        // A unit's turn can end at any packet, and only an ACK gives it its credits back.
        let wants_every_ack =
            qp.congestion.flow.wants_every_ack() || qp.offload.is_streamed(&work.wqe);
        Headers {
            service,
            destination,
            psn,
            solicited: last && takes_receive && header.flags.contains(SendFlags::SOLICITED),
            ack_request: service == Service::Rc
                && (last || psn.get() % ACK_INTERVAL == 0 || wants_every_ack),
            body: Body::Request(request),
        }
    }

    /// Whether the word that a WAIT names has reached its operand.
    fn wait_is_satisfied(
        &self,
        env: &mut Env,
        qp: &Common,
        wqe: &SendWqe,
    ) -> Result<bool, CompletionStatus> {
        if qp.context.kind != QpType::Rc || wqe.is_inline() || wqe.header.length != WORD {
            return Err(CompletionStatus::LocalOperation);
        }
        let mut word = [0; WORD as usize];
        wqe.gather(
            env.host,
            &env.shared.keys,
            qp.context.domain(),
            0,
            &mut word,
        )?;
        Ok(u64::from_le_bytes(word) >= Remote::from(wqe.header.operands).operand)
    }

    /// Looks at the prefetched WAIT again, after the QP was taken from the schedule.
    pub fn check_count(&mut self, env: &mut Env, qp: &mut Common) {
        qp.sched.wait_queued = false;
        let prefetched = self.window.prefetched.as_ref();
        match prefetched.map(|wqe| self.wait_is_satisfied(env, qp, wqe)) {
            Some(Ok(false)) => qp.sched.queue_wait(&mut env.shared.schedule),
            _ => qp.wake(env),
        }
    }
}
