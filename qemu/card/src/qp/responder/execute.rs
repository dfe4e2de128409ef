// SPDX-License-Identifier: MIT

//! What a request that is next in sequence does at the responder (§9.3, §9.4).

use scenic_abi::cqe::CompletionKind;
use scenic_abi::memory::Access;
use scenic_abi::wqe::Placement;

use super::access::{check_bypass, grant, valid};
use super::error::Refusal;
use super::receive_queue::arrival;
use super::resource::Answer;
use super::{Message, Responder};
use crate::compute::Trailer;
use crate::env::{Env, Shared};
use crate::limits::LIMITS;
use crate::qp::common::Common;
use crate::roce::{Extra, Packet, Position, Psn, Request, Reth, ATOMIC_BYTES};
use crate::Atomic;

impl Responder {
    /// Carries out one packet, and gives its answer if it needs more than an ACK.
    pub(super) fn execute(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        request: Request,
    ) -> Result<Option<Answer>, Refusal> {
        check_bypass(env, qp, request)?;
        let payload = packet.payload;
        let idle = matches!(self.message, Message::None);
        let answer = match request {
            Request::Send(position, extra) => {
                return self
                    .take_send(env, qp, packet, position, extra)
                    .map(|()| None)
            }
            Request::Write(position, range, extra) => {
                return self
                    .take_write(env, qp, packet, position, range, extra)
                    .map(|()| None)
            }
            _ if !idle => return Err(Refusal::Invalid),
            Request::AtomicWrite(range) => self.take_atomic_write(env, qp, range, payload)?,
            _ if !payload.is_empty() => return Err(Refusal::Invalid),
            Request::Read(range) if qp.offload.is_sealed() => Answer::Data(range),
            Request::Read(range) => self.take_read(env, qp, range)?,
            Request::Atomic {
                range,
                operand,
                compare,
            } => {
                let operation = match compare {
                    Some(compare) => Atomic::CompareSwap {
                        compare,
                        swap: operand,
                    },
                    None => Atomic::FetchAdd(operand),
                };
                self.take_atomic(env, qp, packet.headers.psn, range, operation)?
            }
            Request::Flush {
                range,
                placement,
                level,
            } => self.take_flush(env, qp, range, Placement(placement), level)?,
        };
        Ok(Some(answer))
    }

    /// Checks that a packet of a SEND or a WRITE is as long as its position demands.
    fn part_length(
        &self,
        qp: &Common,
        packet: &Packet,
        position: Position,
    ) -> Result<u32, Refusal> {
        let length = packet.payload.len() as u32;
        let shortest = if position.last {
            u32::from(!position.first)
        } else {
            qp.context.mtu()
        };
        valid((shortest..=qp.context.mtu()).contains(&length)).map(|()| length)
    }

    fn require_receive(&mut self, env: &mut Env, qp: &Common) -> Result<(), Refusal> {
        self.queue
            .take_receive(env, &qp.context)?
            .then_some(())
            .ok_or(Refusal::NotReady)
    }

    fn take_send(
        &mut self,
        env: &mut Env,
        qp: &Common,
        packet: &Packet,
        position: Position,
        extra: Extra,
    ) -> Result<(), Refusal> {
        let offset = match (self.message, position.first) {
            (Message::None, true) => 0,
            (Message::Send { received }, false) => received,
            _ => return Err(Refusal::Invalid),
        };
        let received = offset + self.part_length(qp, packet, position)?;
        valid(received <= LIMITS.message_size)?;
        self.require_receive(env, qp)?;
        self.queue
            .fill_receive(env, &qp.context, offset, &[packet.payload])
            .map_err(Refusal::Receive)?;
        if !position.last {
            self.message = Message::Send { received };
            return Ok(());
        }
        if let Extra::Invalidate(key) = extra {
            env.shared
                .keys
                .invalidate(qp.context.domain(), key)
                .ok_or(Refusal::Access)?;
        }
        self.message = Message::None;
        env.shared.counters.rx_sends += 1;
        Ok(self.queue.finish_receive(
            env,
            &qp.context,
            arrival(CompletionKind::Receive, packet, extra, received),
        )?)
    }

    fn take_write(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        position: Position,
        range: Reth,
        mut extra: Extra,
    ) -> Result<(), Refusal> {
        let (rest, mut length) = match (self.message, position.first) {
            (Message::None, true) => (range, range.length),
            (Message::Write { rest, length }, false) => (rest, length),
            _ => return Err(Refusal::Invalid),
        };
        let part = self.part_length(qp, packet, position)?;
        valid(if position.last {
            part == rest.length
        } else {
            part < rest.length
        })?;
        if extra != Extra::None {
            self.require_receive(env, qp)?;
        }
        if qp.offload.streams_write(length) {
            let whole = Reth {
                address: rest.address.wrapping_sub((length - rest.length).into()),
                length,
                ..rest
            };
            let delivered = self.take_streamed(env, qp, whole, (packet, position), &mut extra)?;
            length = if position.last { delivered } else { length };
        } else if let Some(view) = grant(&qp.context, &env.shared.keys, rest, Access::REMOTE_WRITE)?
        {
            view.write(env.host, packet.payload, qp.context.hint)?;
        }
        if !position.last {
            let address = rest.address.wrapping_add(part.into());
            let rest = Reth {
                address,
                length: rest.length - part,
                ..rest
            };
            self.message = Message::Write { rest, length };
            return Ok(());
        }
        self.message = Message::None;
        env.shared.counters.rx_writes += 1;
        qp.counters.count(|counts| &mut counts.remote_write);
        if extra != Extra::None {
            self.queue.finish_receive(
                env,
                &qp.context,
                arrival(CompletionKind::ReceiveWrite, packet, extra, length),
            )?;
        }
        Ok(())
    }

    /// Gives the unit a packet of the WRITE to `whole`. After the last it gives the length for the
    /// completion, and `extra` is as the sender meant it. A unit that cannot take the packet now
    /// has the peer send it again.
    #[inline(never)]
    fn take_streamed(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        whole: Reth,
        (packet, position): (&Packet, Position),
        extra: &mut Extra,
    ) -> Result<u32, Refusal> {
        let Shared { units, keys, .. } = &mut *env.shared;
        let stream = qp.offload.stream.as_mut().ok_or(Refusal::Fatal)?;
        if stream.is_stalled(units) || position.first && !stream.begin_reception(units, whole)? {
            return Err(Refusal::NotReady);
        }
        let length = stream.reach();
        let view = grant(
            &qp.context,
            keys,
            Reth { length, ..whole },
            Access::REMOTE_WRITE,
        )?;
        let shown = Trailer {
            immediate: match *extra {
                Extra::Immediate(data) => Some(data),
                _ => None,
            },
            is_solicited: packet.headers.solicited,
        };
        let memory = (&mut *env.host as _, view, qp.context.hint);
        if let Some((trailer, receipt)) = stream.receive(units, memory, packet.payload, shown)? {
            *extra = trailer.immediate.map_or(Extra::None, Extra::Immediate);
            self.receipt = Some(receipt);
        }
        Ok(if position.last {
            stream.end_reception(units)
        } else {
            0
        })
    }

    /// Checks that the peer has no more READs and atomics in flight than it may.
    fn check_read_limit(&self, qp: &Common) -> Result<(), Refusal> {
        let waiting = self.replies.iter().filter(|reply| reply.counts_as_read());
        valid(waiting.count() < qp.context.attributes.responder_reads.max(1).into())
    }

    fn take_read(&mut self, env: &mut Env, qp: &Common, range: Reth) -> Result<Answer, Refusal> {
        self.check_read_limit(qp)?;
        grant(&qp.context, &env.shared.keys, range, Access::REMOTE_READ)?;
        env.shared.counters.rx_reads += 1;
        Ok(Answer::Data(range))
    }

    fn atomically(
        &self,
        env: &mut Env,
        qp: &Common,
        range: Reth,
        need: Access,
        operation: Atomic,
    ) -> Result<u64, Refusal> {
        valid(range.length == ATOMIC_BYTES && range.address % u64::from(ATOMIC_BYTES) == 0)?;
        let view = grant(&qp.context, &env.shared.keys, range, need)?;
        let view = view
            .filter(|view| view.is_aligned())
            .ok_or(Refusal::Invalid)?;
        Ok(view.atomic(env.host, operation)?)
    }

    fn take_atomic(
        &mut self,
        env: &mut Env,
        qp: &Common,
        psn: Psn,
        range: Reth,
        operation: Atomic,
    ) -> Result<Answer, Refusal> {
        self.check_read_limit(qp)?;
        let original = self.atomically(env, qp, range, Access::REMOTE_ATOMIC, operation)?;
        let originals = &mut self.originals;
        if originals.len() == LIMITS.reads_in_flight as usize {
            originals.pop_front();
        }
        originals.push_back((psn, original));
        env.shared.counters.rx_atomics += 1;
        Ok(Answer::Original(original))
    }

    fn take_atomic_write(
        &mut self,
        env: &mut Env,
        qp: &Common,
        range: Reth,
        payload: &[u8],
    ) -> Result<Answer, Refusal> {
        let value = u64::from_le_bytes(payload.try_into().map_err(|_| Refusal::Invalid)?);
        self.atomically(env, qp, range, Access::REMOTE_WRITE, Atomic::Swap(value))?;
        env.shared.counters.rx_writes += 1;
        Ok(Answer::Done)
    }

    /// Carries out a FLUSH (§9.6).
    fn take_flush(
        &self,
        env: &mut Env,
        qp: &Common,
        range: Reth,
        placement: Placement,
        level: u8,
    ) -> Result<Answer, Refusal> {
        valid(placement.is_valid() && placement != Placement::NONE)?;
        let range = match level {
            0 => range,
            1 => Reth { length: 0, ..range },
            _ => return Err(Refusal::Invalid),
        };
        if placement.contains(Placement::PERSISTENT) {
            return Err(Refusal::Access);
        }
        let keys = &env.shared.keys;
        grant(&qp.context, keys, range, Access::FLUSH_GLOBAL)?;
        if !keys.allows(qp.context.domain(), range.key, Access::FLUSH_GLOBAL) {
            return Err(Refusal::Access);
        }
        env.shared.translations.flush(env.host)?;
        Ok(Answer::Done)
    }
}
