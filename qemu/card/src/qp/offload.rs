// SPDX-License-Identifier: MIT

//! A QP's use of a stream compute unit (§15.3), which may seal its messages (§15.6).

use scenic_abi::command::compute::{AttachUnits, QpUnit};
use scenic_abi::command::qp::{QpState, QpType};
use scenic_abi::command::Status;
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::reduce::{ReduceElement, Tag};
use scenic_abi::wqe::{Remote, SendOpcode};
use zerocopy::IntoBytes;

use super::congestion::Congestion;
use super::context::Context;
use crate::compute::{Session, Stream};
use crate::env::Env;
use crate::limits::{require, LIMITS};
use crate::queue::SendWqe;
use crate::roce::Gid;

#[derive(Default)]
pub struct Offload {
    /// The units that it is attached to.
    pub units: u32,
    /// Whether it shares them (§15.7).
    is_shared: bool,
    /// From RTR on, its stream through one of them.
    pub stream: Option<Box<Stream>>,
}

impl Offload {
    pub fn attach_units(
        &mut self,
        env: &mut Env,
        context: &Context,
        command: AttachUnits,
    ) -> Result<(), Status> {
        require(context.kind == QpType::Rc && command.units >> LIMITS.compute_units == 0)?;
        if !matches!(context.state, QpState::Reset | QpState::Init) {
            return Err(Status::BadState);
        }
        let units = &mut env.shared.units;
        // Or a hash would decide whether the QP is encrypted.
        require([0, command.units].contains(&units.sealing(command.units)))?;
        let is_shared = command.shared == 1;
        require(command.shared == 0 || is_shared && command.units & !units.shareable() == 0)?;
        units.count_user(self.units, context.config.pd, -1);
        units.count_user(command.units, context.config.pd, 1);
        (self.units, self.is_shared) = (command.units, is_shared);
        Ok(())
    }

    pub fn query_unit(&self) -> QpUnit {
        QpUnit {
            unit: self.stream.as_ref().map_or(0, |stream| stream.unit_bit()),
        }
    }

    /// Chooses the unit, once the peer is known.
    pub fn begin_stream(&mut self, env: &Env, context: &Context, congestion: &Congestion) {
        if self.units == 0 {
            return;
        }
        let address = &context.attributes.address;
        let numbers = [
            context.number,
            context.attributes.remote_qp,
            address.source_port.into(),
        ];
        let hash = libdeflater::crc32(&[&address.gid, numbers.as_bytes()].concat());
        // A CRC is linear, so numbers that rise together would leave some of its low bits alone.
        let hash = hash.wrapping_mul(0x9e37_79b9) >> 16;
        let own = congestion
            .peer_route(env, context)
            .map_or(Gid::UNSPECIFIED, |it| it.source);
        let ends = [
            (own, context.number),
            (address.gid.into(), context.attributes.remote_qp),
        ];
        let stream = Stream::new(&env.shared.units, ends, self.units, hash, self.is_shared);
        self.stream = Some(Box::new(stream));
    }

    pub fn end_stream(&mut self, env: &mut Env) {
        if let Some(stream) = self.stream.take() {
            stream.end(&mut env.shared.units, &mut env.shared.schedule);
        }
    }

    /// Whether a unit works on a WRITE of this length that arrives for `address`.
    #[inline]
    pub fn streams_write(&self, address: u64, length: u32) -> bool {
        self.stream.is_some()
            && (length != 0 || self.is_sealed())
            && (!self.is_shared || Tag::is_in(address))
    }

    /// The address in a region that a streamed WRITE to `address` means.
    pub fn untagged(&self, address: u64) -> u64 {
        match self.is_shared {
            true => Tag::strip(address),
            false => address,
        }
    }

    /// Whether a unit works on this request's payload.
    #[inline]
    pub fn is_streamed(&self, wqe: &SendWqe) -> bool {
        let address = Remote::from(wqe.header.operands).address;
        let compresses = |tag: Tag| tag.element == ReduceElement::CompressedF32;
        self.streams_write(address, wqe.header.length)
            && (!self.is_shared || Tag::of(address).is_some_and(compresses))
            && matches!(
                wqe.opcode,
                Ok(SendOpcode::Write | SendOpcode::WriteImmediate)
            )
    }

    /// The length on the wire of a request, unless the unit refuses it.
    #[inline]
    pub fn wire_length(&self, env: &mut Env, wqe: &SendWqe) -> Result<u32, CompletionStatus> {
        use SendOpcode::*;
        let (Some(stream), length) = (&self.stream, wqe.header.length) else {
            return Ok(wqe.header.length);
        };
        let units = &mut env.shared.units;
        let accepted = match wqe.opcode? {
            _ if self.is_streamed(wqe) => {
                stream.sent_length(units, Remote::from(wqe.header.operands).address, length)
            }
            Write | WriteImmediate | Invalidate | Bind | FastRegister | Wait => Some(length),
            _ => Some(length).filter(|_| !self.is_sealed()),
        };
        accepted.ok_or(CompletionStatus::LocalOperation)
    }

    #[inline]
    pub fn session(&self) -> Option<&Session> {
        self.stream.as_ref()?.session.as_ref()
    }

    pub fn session_mut(&mut self) -> Option<&mut Session> {
        self.stream.as_mut()?.session.as_mut()
    }

    /// Such a QP reads nothing but challenges, and its peer reads nothing else of it.
    #[inline]
    pub fn is_sealed(&self) -> bool {
        self.session().is_some()
    }

    /// Whether `wqe` would be sealed, if only the peer's challenge were known.
    #[inline]
    pub fn lacks_challenge(&self, env: &Env, wqe: &SendWqe) -> bool {
        self.session().is_some_and(|it| !it.has_peer_challenge())
            && self.is_streamed(wqe)
            && self
                .stream
                .as_ref()
                .is_some_and(|it| it.has_key(&env.shared.units))
    }
}
