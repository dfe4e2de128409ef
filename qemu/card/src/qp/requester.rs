// SPDX-License-Identifier: MIT

//! The requester's sending side: from WQEs to request packets (§8.3, §9.2, §9.3).

use scenic_abi::command::qp::{QpState, QpType, MULTICAST_QP};
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::eqe::EventKind;
use scenic_abi::memory::Access;
use scenic_abi::wqe::{Datagram, Placement, Remote, SendFlags, SendOpcode};

use super::window::{needs_answer, Work};
use super::Qp;
use crate::addresses::is_well_formed;
use crate::env::Env;
use crate::link::{Envelope, Link, Unsent};
use crate::queue::{Broken, SendWqe};
use crate::roce::telemetry::Telemetry;
use crate::roce::{Body, Deth, Extra, Headers, Position, Request, Reth, Service};
use crate::schedule::Turn;

/// Within a long message, every PSN that is a multiple of this asks for an acknowledgement.
const ACK_INTERVAL: u32 = 32;
/// In a WQE's Q_Key, asks for the QP's own.
const OWN_QKEY: u32 = 1 << 31;
pub const ATOMIC_BYTES: u32 = u64::BITS / 8;

/// The packets that carry `length` bytes. Even no bytes take one.
pub fn packet_count(length: u32, mtu: u32) -> u32 {
    length.div_ceil(mtu).max(1)
}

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
fn request_at(work: &Work, opcode: SendOpcode, offset: u32, mtu: u32) -> (Request, u32) {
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
        SendImmediate | WriteImmediate if position.last => Extra::Immediate(data.to_le_bytes()),
        SendInvalidate if position.last => Extra::Invalidate(data),
        _ => Extra::None,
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

impl Qp {
    pub(super) fn send_requests(
        &mut self,
        env: &mut Env,
        link: &mut Link,
        quota: &mut u32,
    ) -> Turn {
        while matches!(self.state, QpState::Rts | QpState::Sqd) && self.requester.may_send() {
            if *quota == 0 {
                return self.turn_after_quota(env, link);
            }
            let advanced = match self.requester.current() {
                Some(position) => self.send_packet(env, link, position, quota),
                None => self.begin_next(env, quota),
            };
            if let Err(turn) = advanced {
                return turn;
            }
            if let Err(status) = self.retire(env) {
                self.fail_send(env, status);
            }
        }
        Turn::Idle
    }

    /// Begins the next WQE, if there is one and it need not wait.
    fn begin_next(&mut self, env: &mut Env, quota: &mut u32) -> Result<(), Turn> {
        if self.state != QpState::Rts || self.requester.is_full() {
            return Err(Turn::Idle);
        }
        let next = match (self.requester.staged.take(), &mut self.send) {
            (None, Some(ring)) => ring.take_send(env),
            (staged, _) => Ok(staged),
        };
        let next = next.unwrap_or_else(|Broken| {
            self.fail(env, EventKind::QpFatal);
            None
        });
        let mut wqe = next.ok_or(Turn::Idle)?;
        if self.must_wait(&wqe) {
            self.requester.staged = Some(wqe);
            return Err(Turn::Idle);
        }
        if wqe.opcode == Ok(SendOpcode::Wait) {
            match self.is_reached(env, &wqe) {
                Ok(true) => {}
                Ok(false) => {
                    self.requester.staged = Some(wqe);
                    self.keep_waiting(env);
                    return Err(Turn::Idle);
                }
                Err(status) => wqe.opcode = Err(status),
            }
        }
        if self.flow.is_watched() && self.requester.is_drained() {
            self.flow.resume(&env.shared.congestion, env.now);
        }
        if self.lacks_challenge(env, &wqe) {
            self.requester.staged = Some(wqe);
            return self.ask_for_challenge();
        }
        let size = wqe.opcode.and_then(|opcode| {
            let length = self.wire_length(env, &wqe)?;
            Ok((length, self.prepare(env, &wqe, opcode, length)?))
        });
        let (length, packets) = size
            .inspect_err(|&status| wqe.opcode = Err(status))
            .unwrap_or_default();
        *quota -= u32::from(packets == 0);
        self.requester.begin(wqe, length, packets);
        if self.stream.is_some() {
            self.begin_streamed(env);
        }
        Ok(())
    }

    fn must_wait(&self, wqe: &SendWqe) -> bool {
        let due = self.requester.answers_due;
        match wqe.opcode {
            Ok(SendOpcode::Invalidate) => !self.requester.is_drained(),
            _ if wqe.header.flags.contains(SendFlags::FENCE) => due != 0,
            Ok(opcode) => {
                needs_answer(opcode) && due >= self.attributes.requester_reads.max(1).into()
            }
            Err(_) => false,
        }
    }

    /// Checks a request, carries it out if it is local, and gives the number of its PSNs.
    fn prepare(
        &self,
        env: &mut Env,
        wqe: &SendWqe,
        opcode: SendOpcode,
        wire_length: u32,
    ) -> Result<u32, CompletionStatus> {
        use CompletionStatus::{LocalLength, LocalOperation, MemoryManagement};
        use SendOpcode::*;
        let (header, domain, keys) = (&wqe.header, self.domain(), &mut env.shared.keys);
        require(
            supports(self.kind, opcode) && !(wqe.is_inline() && needs_answer(opcode)),
            LocalOperation,
        )?;
        let packets = packet_count(wire_length, self.mtu());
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
            _ if self.kind == QpType::Ud => {
                let sound = is_well_formed(&wqe.address())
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
        link: &mut Link,
        position: usize,
        quota: &mut u32,
    ) -> Result<(), Turn> {
        if !(self.flow.has_room() && self.admit(env)) {
            return Err(Turn::Idle);
        }
        let work = &self.requester.window[position];
        let opcode = work.wqe.opcode.map_err(|_| Turn::Idle)?;
        let psn = self.requester.next;
        let offset = psn.since(work.first) * self.mtu();
        let (request, length) = request_at(work, opcode, offset, self.mtu());
        let is_streamed = self.is_streamed(&work.wqe);
        if is_streamed {
            self.produce(env, position, length)?;
        }
        let work = &self.requester.window[position];
        let end = if needs_answer(opcode) {
            work.end
        } else {
            psn + 1
        };
        let headers = self.request_headers(work, request, end == work.end);
        let route = match self.kind {
            QpType::Ud => env.shared.gids.route(&work.wqe.address()),
            _ => self.data_route(env),
        };
        let probe =
            (headers.ack_request && self.flow.wants_telemetry()).then_some(&Telemetry::PROBE);
        let envelope = Envelope {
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
                let made = self.stream.as_ref().and_then(|stream| stream.payload(psn));
                let failure = work
                    .wqe
                    .opcode
                    .err()
                    .unwrap_or(CompletionStatus::LocalOperation);
                made.map(|made| payload.copy_from_slice(made))
                    .ok_or(failure)
            }
            _ => work
                .wqe
                .gather(env.host, &env.shared.keys, self.domain(), offset, payload),
        });
        match sent {
            Ok(bytes) => {
                let again = self.requester.is_retransmitting();
                if let Some(stream) = self.stream.as_ref().filter(|_| is_streamed && !again) {
                    stream.charge(&mut env.shared.units, bytes);
                }
                let awaited = (self.kind == QpType::Rc).then_some(end);
                self.flow
                    .sent(&env.shared.congestion, env.now, bytes, awaited);
                // Duplicates are not reordered, and an older READ cancels the answers to later ones.
                if !(again && needs_answer(opcode)) {
                    self.path.advance();
                }
                env.shared.counters.retransmissions += u64::from(again);
                if let (true, SendOpcode::Flush, Some(route)) = (again, opcode, &route) {
                    link.send_flush_for_soft_roce(env, route, &headers);
                }
                self.requester.packet_sent(end, headers.ack_request);
                if self.kind != QpType::Rc {
                    self.requester.advance(1);
                } else if headers.ack_request && self.requester.deadline.is_none() {
                    self.restart_timer(env);
                }
            }
            Err(Unsent::Payload(status)) => {
                self.requester.window[position].wqe.opcode = Err(status)
            }
            Err(Unsent::Blocked(priority)) => return Err(Turn::Blocked(priority)),
        }
        *quota -= 1;
        Ok(())
    }

    fn request_headers(&self, work: &Work, request: Request, last: bool) -> Headers {
        let header = &work.wqe.header;
        let (service, destination) = match self.kind {
            QpType::Ud => {
                let Datagram { qp, qkey, .. } = header.operands.into();
                let qkey = if qkey & OWN_QKEY == 0 {
                    qkey
                } else {
                    self.attributes.qkey
                };
                (
                    Service::Ud(Deth {
                        qkey,
                        source: self.number,
                    }),
                    qp,
                )
            }
            QpType::Uc => (Service::Uc, self.attributes.remote_qp),
            _ => (Service::Rc, self.attributes.remote_qp),
        };
        let psn = self.requester.next;
        let takes_receive = matches!(
            request,
            Request::Send(..) | Request::Write(_, _, Extra::Immediate(_))
        );
        // A unit's turn can end at any packet, and only an ACK gives it its credits back.
        let wants_every_ack = self.flow.wants_every_ack() || self.stream.is_some();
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
}
