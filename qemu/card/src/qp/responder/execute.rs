// SPDX-License-Identifier: MIT

//! What a request that is next in sequence does at the responder (§9.3, §9.4).

use scenic_abi::cqe::CompletionKind;
use scenic_abi::memory::Access;
use scenic_abi::wqe::Placement;

use super::access::{check_access, check_bypass, check_offered, require_valid};
use super::error::RequestError;
use super::receive_queue::receive_cqe;
use super::resource::ResponseContent;
use super::{Message, Responder};
use crate::compute::Trailer;
use crate::env::{Env, Shared};
use crate::limits::LIMITS;
use crate::qp::common::Common;
use crate::roce::{ImmOrIeth, Packet, Position, Psn, Request, Reth, ATOMIC_BYTES};
use crate::Atomic;

impl Responder {
    /// Carries out one packet, and gives its response if it needs more than an ACK.
    pub(super) fn execute(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        request: Request,
    ) -> Result<Option<ResponseContent>, RequestError> {
        check_offered(env, request)?;
        check_bypass(env, qp, request)?;
        let payload = packet.payload;
        let idle = matches!(self.message, Message::None);
        let content = match request {
            Request::Send(position, extra) => {
                return self
                    .execute_send(env, qp, packet, position, extra)
                    .map(|()| None)
            }
            Request::Write(position, range, extra) => {
                return self
                    .execute_write(env, qp, packet, position, range, extra)
                    .map(|()| None)
            }
            _ if !idle => return Err(RequestError::Invalid),
            Request::AtomicWrite(range) => self.execute_atomic_write(env, qp, range, payload)?,
            _ if !payload.is_empty() => return Err(RequestError::Invalid),
            Request::Read(range) if qp.offload.is_sealed() => ResponseContent::Read(range),
            Request::Read(range) => self.execute_read(env, qp, range)?,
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
                self.execute_atomic(env, qp, packet.headers.psn, range, operation)?
            }
            Request::Flush {
                range,
                placement,
                level,
            } => self.execute_flush(env, qp, range, Placement(placement), level)?,
            Request::Reserved(_) => return Err(RequestError::Invalid),
        };
        Ok(Some(content))
    }

    /// Checks that a packet of a SEND or a WRITE is as long as its position demands.
    fn part_length(
        &self,
        qp: &Common,
        packet: &Packet,
        position: Position,
    ) -> Result<u32, RequestError> {
        let length = packet.payload.len() as u32;
        let shortest = if position.last {
            u32::from(!position.first)
        } else {
            qp.context.mtu()
        };
        require_valid((shortest..=qp.context.mtu()).contains(&length)).map(|()| length)
    }

    fn require_receive(&mut self, env: &mut Env, qp: &Common) -> Result<(), RequestError> {
        self.queue
            .take_receive(env, &qp.context)?
            .then_some(())
            .ok_or(RequestError::NotReady)
    }

    fn execute_send(
        &mut self,
        env: &mut Env,
        qp: &Common,
        packet: &Packet,
        position: Position,
        extra: ImmOrIeth,
    ) -> Result<(), RequestError> {
        let offset = match (self.message, position.first) {
            (Message::None, true) => 0,
            (Message::Send { received }, false) => received,
            _ => return Err(RequestError::Invalid),
        };
        let received = offset + self.part_length(qp, packet, position)?;
        require_valid(received <= LIMITS.message_size)?;
        self.require_receive(env, qp)?;
        self.queue
            .fill_receive(env, &qp.context, offset, &[packet.payload])
            .map_err(RequestError::Receive)?;
        if !position.last {
            self.message = Message::Send { received };
            return Ok(());
        }
        if let ImmOrIeth::Invalidate(key) = extra {
            env.shared
                .keys
                .invalidate(qp.context.domain(), key)
                .ok_or(RequestError::Access)?;
        }
        self.message = Message::None;
        env.shared.counters.rx_sends += 1;
        Ok(self.queue.finish_receive(
            env,
            &qp.context,
            receive_cqe(CompletionKind::Receive, packet, extra, received),
        )?)
    }

    fn execute_write(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        packet: &Packet,
        position: Position,
        range: Reth,
        mut extra: ImmOrIeth,
    ) -> Result<(), RequestError> {
        let (rest, mut length) = match (self.message, position.first) {
            (Message::None, true) => (range, range.length),
            (Message::Write { rest, length }, false) => (rest, length),
            _ => return Err(RequestError::Invalid),
        };
        let part = self.part_length(qp, packet, position)?;
        require_valid(if position.last {
            part == rest.length
        } else {
            part < rest.length
        })?;
        if extra != ImmOrIeth::None {
            self.require_receive(env, qp)?;
        }
        let address = rest.address.wrapping_sub((length - rest.length).into());
        if qp.offload.streams_write(address, length) {
            let whole = Reth {
                address,
                length,
                ..rest
            };
            let delivered =
                self.execute_streamed(env, qp, whole, (packet, position), &mut extra)?;
            length = if position.last { delivered } else { length };
        } else if let Some(view) =
            check_access(&qp.context, &env.shared.keys, rest, Access::REMOTE_WRITE)?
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
        if extra != ImmOrIeth::None {
            self.queue.finish_receive(
                env,
                &qp.context,
                receive_cqe(CompletionKind::ReceiveWrite, packet, extra, length),
            )?;
        }
        Ok(())
    }

    /// Gives the unit a packet of the WRITE to `whole`. After the last it gives the length for the
    /// completion, and `extra` is as the sender meant it. A unit that cannot take the packet now
    /// has the peer send it again.
    #[inline(never)]
    fn execute_streamed(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        whole: Reth,
        (packet, position): (&Packet, Position),
        extra: &mut ImmOrIeth,
    ) -> Result<u32, RequestError> {
        let Shared { units, keys, .. } = &mut *env.shared;
        let address = qp.offload.untagged(whole.address);
        let stream = qp.offload.stream.as_mut().ok_or(RequestError::Fatal)?;
        if stream.is_stalled(units) || position.first && !stream.begin_reception(units, whole)? {
            return Err(RequestError::NotReady);
        }
        let length = stream.max_length();
        let view = check_access(
            &qp.context,
            keys,
            Reth {
                address,
                length,
                ..whole
            },
            Access::REMOTE_WRITE,
        )?;
        let shown = Trailer {
            immediate: match *extra {
                ImmOrIeth::Immediate(data) => Some(data),
                _ => None,
            },
            is_solicited: packet.headers.solicited,
        };
        let memory = (&mut *env.host as _, view, qp.context.hint);
        if let Some((trailer, receipt)) = stream.receive(units, memory, packet.payload, shown)? {
            *extra = trailer
                .immediate
                .map_or(ImmOrIeth::None, ImmOrIeth::Immediate);
            self.receipt = Some(receipt);
        }
        Ok(if position.last {
            stream.end_reception(units)
        } else {
            0
        })
    }

    /// Checks that the peer has no more READs and atomics in flight than it may.
    fn check_read_limit(&self, qp: &Common) -> Result<(), RequestError> {
        let waiting = self
            .resources
            .iter()
            .filter(|resource| resource.counts_as_read());
        require_valid(waiting.count() < qp.context.attributes.responder_reads.max(1).into())
    }

    fn execute_read(
        &mut self,
        env: &mut Env,
        qp: &Common,
        range: Reth,
    ) -> Result<ResponseContent, RequestError> {
        self.check_read_limit(qp)?;
        check_access(&qp.context, &env.shared.keys, range, Access::REMOTE_READ)?;
        env.shared.counters.rx_reads += 1;
        Ok(ResponseContent::Read(range))
    }

    fn atomic_access(
        &self,
        env: &mut Env,
        qp: &Common,
        range: Reth,
        need: Access,
        operation: Atomic,
    ) -> Result<u64, RequestError> {
        require_valid(
            range.length == ATOMIC_BYTES && range.address % u64::from(ATOMIC_BYTES) == 0,
        )?;
        let view = check_access(&qp.context, &env.shared.keys, range, need)?;
        let view = view
            .filter(|view| view.is_aligned())
            .ok_or(RequestError::Invalid)?;
        Ok(view.atomic(env.host, operation)?)
    }

    fn execute_atomic(
        &mut self,
        env: &mut Env,
        qp: &Common,
        psn: Psn,
        range: Reth,
        operation: Atomic,
    ) -> Result<ResponseContent, RequestError> {
        self.check_read_limit(qp)?;
        let original = self.atomic_access(env, qp, range, Access::REMOTE_ATOMIC, operation)?;
        let atomic_results = &mut self.atomic_results;
        if atomic_results.len() == LIMITS.reads_in_flight as usize {
            atomic_results.pop_front();
        }
        atomic_results.push_back((psn, original));
        env.shared.counters.rx_atomics += 1;
        Ok(ResponseContent::Atomic(original))
    }

    fn execute_atomic_write(
        &mut self,
        env: &mut Env,
        qp: &Common,
        range: Reth,
        payload: &[u8],
    ) -> Result<ResponseContent, RequestError> {
        let value = u64::from_le_bytes(payload.try_into().map_err(|_| RequestError::Invalid)?);
        self.atomic_access(env, qp, range, Access::REMOTE_WRITE, Atomic::Swap(value))?;
        env.shared.counters.rx_writes += 1;
        Ok(ResponseContent::Empty)
    }

    /// Carries out a FLUSH (§9.6).
    fn execute_flush(
        &self,
        env: &mut Env,
        qp: &Common,
        range: Reth,
        placement: Placement,
        level: u8,
    ) -> Result<ResponseContent, RequestError> {
        require_valid(placement.is_valid() && placement != Placement::NONE)?;
        let range = match level {
            0 => range,
            1 => Reth { length: 0, ..range },
            _ => return Err(RequestError::Invalid),
        };
        if placement.contains(Placement::PERSISTENT) {
            return Err(RequestError::Access);
        }
        let keys = &env.shared.keys;
        check_access(&qp.context, keys, range, Access::FLUSH_GLOBAL)?;
        if !keys.allows(qp.context.domain(), range.key, Access::FLUSH_GLOBAL) {
            return Err(RequestError::Access);
        }
        env.shared.translations.flush(env.host)?;
        Ok(ResponseContent::Empty)
    }
}
