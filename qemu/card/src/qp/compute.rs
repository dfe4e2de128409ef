// SPDX-License-Identifier: MIT

//! A QP's use of a stream compute unit (§15.3).

use scenic_abi::command::compute::{AttachUnits, QpUnit};
use scenic_abi::command::qp::{QpState, QpType};
use scenic_abi::command::Status;
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::memory::Access;
use scenic_abi::wqe::{Remote, SendFlags, SendOpcode};
use zerocopy::IntoBytes;

use super::responder::Refusal;
use super::Qp;
use crate::compute::{Fault, Outgoing, Stream, Trailer};
use crate::env::{Env, Shared};
use crate::limits::{require, LIMITS};
use crate::link::Link;
use crate::queue::SendWqe;
use crate::roce::{Extra, Gid, Packet, Position, Reth};
use crate::schedule::Turn;

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused => Self::Invalid,
            Fault::Unreachable => Self::Fatal,
        }
    }
}

impl Qp {
    pub fn attach_units(&mut self, env: &mut Env, command: AttachUnits) -> Result<(), Status> {
        require(self.kind == QpType::Rc && command.units >> LIMITS.compute_units == 0)?;
        if !matches!(self.state, QpState::Reset | QpState::Init) {
            return Err(Status::BadState);
        }
        let units = &mut env.shared.units;
        // Or a hash would decide whether the QP is encrypted.
        require([0, command.units].contains(&units.sealing(command.units)))?;
        units.count_user(self.units, self.context.pd, -1);
        units.count_user(command.units, self.context.pd, 1);
        self.units = command.units;
        Ok(())
    }

    pub fn query_unit(&self) -> QpUnit {
        QpUnit {
            unit: self.stream.as_ref().map_or(0, |stream| stream.unit_bit()),
        }
    }

    /// Chooses the unit, once the peer is known.
    pub(super) fn begin_stream(&mut self, env: &Env) {
        if self.units == 0 {
            return;
        }
        let address = &self.attributes.address;
        let numbers = [
            self.number,
            self.attributes.remote_qp,
            address.source_port.into(),
        ];
        let hash = libdeflater::crc32(&[&address.gid, numbers.as_bytes()].concat());
        // A CRC is linear, so numbers that rise together would leave some of its low bits alone.
        let hash = hash.wrapping_mul(0x9e37_79b9) >> 16;
        let own = self
            .peer_route(env)
            .map_or(Gid::UNSPECIFIED, |it| it.source);
        let ends = [
            (own, self.number),
            (address.gid.into(), self.attributes.remote_qp),
        ];
        let stream = Stream::new(&env.shared.units, ends, self.units, hash);
        self.stream = Some(Box::new(stream));
    }

    pub(super) fn end_stream(&mut self, env: &mut Env) {
        if let Some(stream) = self.stream.take() {
            stream.end(&mut env.shared.units, &mut env.shared.schedule);
        }
    }

    /// Whether a unit works on a WRITE of this length.
    #[inline]
    pub(super) fn streams_write(&self, length: u32) -> bool {
        self.stream.is_some() && (length != 0 || self.is_sealed())
    }

    /// Whether a unit works on this request's payload.
    #[inline]
    pub(super) fn is_streamed(&self, wqe: &SendWqe) -> bool {
        self.streams_write(wqe.header.length)
            && matches!(
                wqe.opcode,
                Ok(SendOpcode::Write | SendOpcode::WriteImmediate)
            )
    }

    /// The length on the wire of a request, unless the unit refuses it.
    #[inline]
    pub(super) fn wire_length(
        &self,
        env: &mut Env,
        wqe: &SendWqe,
    ) -> Result<u32, CompletionStatus> {
        use SendOpcode::*;
        let (Some(stream), length) = (&self.stream, wqe.header.length) else {
            return Ok(wqe.header.length);
        };
        let units = &mut env.shared.units;
        let accepted = match wqe.opcode? {
            _ if self.is_streamed(wqe) => stream.sent_length(units, length),
            Write | WriteImmediate | Invalidate | Bind | FastRegister | Wait => Some(length),
            _ => Some(length).filter(|_| !self.is_sealed()),
        };
        accepted.ok_or(CompletionStatus::LocalOperation)
    }

    /// Hands the request that has just begun to the unit, if that works on it.
    #[inline(never)]
    pub(super) fn begin_streamed(&mut self, env: &mut Env) {
        let newest = self.requester.window.back();
        let is_streamed = newest.is_some_and(|work| self.is_streamed(&work.wqe));
        let work = self.requester.window.back_mut().filter(|_| is_streamed);
        let Some((stream, work)) = self.stream.as_mut().zip(work) else {
            return;
        };
        let has_immediate = work.wqe.opcode == Ok(SendOpcode::WriteImmediate);
        let header = &mut work.wqe.header;
        let Remote { address, key, .. } = header.operands.into();
        let message = Outgoing {
            range: Reth {
                address,
                key,
                length: work.length,
            },
            length: header.length,
            trailer: Trailer {
                immediate: has_immediate.then_some(header.data.to_le_bytes()),
                is_solicited: has_immediate && header.flags.contains(SendFlags::SOLICITED),
            },
        };
        if stream.session.is_some() {
            // The immediate data travels in the trailer, and not in the clear.
            header.data = 0;
        }
        stream.begin_sending(&mut env.shared.units, message, work.end);
    }

    /// Has the unit make the next packet's payload, unless it has. That is `length` bytes of the
    /// request at `position` in the window.
    #[inline(never)]
    pub(super) fn produce(
        &mut self,
        env: &mut Env,
        position: usize,
        length: u32,
    ) -> Result<(), Turn> {
        let (psn, domain) = (self.requester.next, self.domain());
        let Some(stream) = self.stream.as_mut().filter(|it| it.payload(psn).is_none()) else {
            return Ok(());
        };
        let (Shared { units, keys, .. }, host) = (&mut *env.shared, &mut *env.host);
        stream.admit(units, length)?;
        let wqe = &mut self.requester.window[position].wqe;
        let gather = |offset, data: &mut [u8]| wqe.gather(host, keys, domain, offset, data);
        if let Err(status) = stream.produce(units, (psn, length), gather) {
            wqe.opcode = Err(status);
        }
        Ok(())
    }

    /// How a turn ends that has used its quota of packets. The holder of a unit has its turn measured
    /// in bytes, so it keeps its place.
    pub(super) fn turn_after_quota(&self, env: &mut Env, link: &Link) -> Turn {
        let stream = self.stream.as_ref();
        let goes_on = stream.is_some_and(|stream| stream.has_allowance(&mut env.shared.units));
        match goes_on.then(|| self.peer_route(env)).flatten() {
            Some(route) => Turn::Blocked(link.priority(&route)),
            None => Turn::More,
        }
    }

    /// Gives the unit a packet of the WRITE to `whole`. After the last it gives the length for the
    /// completion, and `extra` is as the sender meant it. A unit that cannot take the packet now
    /// has the peer send it again.
    #[inline(never)]
    pub(super) fn take_streamed(
        &mut self,
        env: &mut Env,
        whole: Reth,
        (packet, position): (&Packet, Position),
        extra: &mut Extra,
    ) -> Result<u32, Refusal> {
        let Shared { units, keys, .. } = &mut *env.shared;
        let stream = self.stream.as_mut().ok_or(Refusal::Fatal)?;
        if stream.is_stalled(units) || position.first && !stream.begin_reception(units, whole)? {
            return Err(Refusal::NotReady);
        }
        let length = stream.reach();
        let view = self.grant(keys, Reth { length, ..whole }, Access::REMOTE_WRITE)?;
        let stream = self.stream.as_mut().ok_or(Refusal::Fatal)?;
        let shown = Trailer {
            immediate: match *extra {
                Extra::Immediate(data) => Some(data),
                _ => None,
            },
            is_solicited: packet.headers.solicited,
        };
        let memory = (&mut *env.host as _, view, self.hint);
        if let Some((trailer, receipt)) = stream.receive(units, memory, packet.payload, shown)? {
            *extra = trailer.immediate.map_or(Extra::None, Extra::Immediate);
            self.responder.receipt = Some(receipt);
        }
        Ok(if position.last {
            stream.end_reception(units)
        } else {
            0
        })
    }
}
