// SPDX-License-Identifier: GPL-2.0

//! What is kept of a request, and which outcomes it can have.

use crate::rdma::{
    qp,
    wc::{Extra, Finished, Message, Mismatch, Opcode, Origin, Outcome},
    wr::{total_length, Sge},
};
use kernel::prelude::*;

/// The bytes at the start of a datagram's buffer that are for its network header.
const GRH_SIZE: u32 = 40;
const VLANS: u16 = 1 << 12;
const SERVICE_LEVELS: u8 = 1 << 4;

#[derive(Clone, Copy, Default)]
pub(in crate::rdma) struct Request {
    wr_id: u64,
    /// `None` for a receive.
    opcode: Option<Opcode>,
    /// The bytes of its buffer.
    length: u32,
    /// Whether it has a completion if it succeeds, as every receive has.
    pub(super) signaled: bool,
    pub(super) outcome: Option<Outcome>,
}

impl Request {
    pub(super) fn send(wr_id: u64, opcode: Opcode, length: u32, signaled: bool) -> Self {
        Self {
            wr_id,
            opcode: Some(opcode),
            length,
            signaled,
            outcome: None,
        }
    }

    pub(super) fn receive(wr_id: u64, sges: &[Sge]) -> Self {
        Self {
            wr_id,
            opcode: None,
            length: total_length(sges),
            signaled: true,
            outcome: None,
        }
    }

    /// The core drains a queue with an empty write or receive.
    pub(super) fn may_be_drain(&self) -> bool {
        self.length == 0 && matches!(self.opcode, None | Some(Opcode::Write))
    }

    /// Its completion if it succeeds. Only a signalled send has one that is known in advance.
    pub(super) fn success(&self) -> Option<Outcome> {
        let opcode = self.opcode.filter(|_| self.signaled)?;
        Some(Outcome::Done(opcode, self.length))
    }

    /// Gives it `outcome`, if it can end so on a queue pair of type `qp`.
    pub(super) fn finish(&mut self, outcome: Outcome, qp: qp::Type) -> Result<(), Mismatch> {
        let checked = match (outcome, self.opcode) {
            (Outcome::Failed(_), _) => Some(outcome),
            (Outcome::Done(opcode, length), Some(posted)) => {
                (self.signaled && opcode == posted && length == self.length).then_some(outcome)
            }
            (Outcome::Received(message), None) => self.check(message, qp).map(Outcome::Received),
            _ => None,
        };
        self.outcome = Some(checked.ok_or(Mismatch)?);
        Ok(())
    }

    fn check(&self, message: Message, qp: qp::Type) -> Option<Message> {
        match message {
            Message::Send {
                length,
                extra,
                origin,
            } => {
                let has_its_origin = match origin {
                    Some(origin) => qp.is_datagram() && length >= GRH_SIZE && is_possible(origin),
                    None => !qp.is_datagram(),
                };
                let may_invalidate = qp == qp::Type::Rc || !matches!(extra, Extra::Invalidate(_));
                (length <= self.length && has_its_origin && may_invalidate).then_some(message)
            }
            // A write may be longer, but NFS reads this far into the buffer whatever the opcode.
            Message::Write { length, immediate } => (!qp.is_datagram()).then_some(Message::Write {
                length: length.min(self.length),
                immediate,
            }),
        }
    }

    /// What its consumer is told, if anything.
    pub(super) fn report(&self) -> Option<Finished> {
        Some(Finished {
            wr_id: self.wr_id,
            opcode: self.opcode,
            outcome: self.outcome?,
        })
    }
}

fn is_possible(origin: Origin) -> bool {
    origin.qpn <= qp::NUMBER_MASK
        && origin.vlan.is_none_or(|vlan| vlan < VLANS)
        && origin.service_level < SERVICE_LEVELS
}

/// The buffer of each receive in a table, for posting it again after a reset of the device.
#[derive(Default)]
pub(super) struct SavedBuffers {
    /// The most entries in one.
    stride: usize,
    sges: KVVec<Sge>,
    counts: KVVec<usize>,
}

impl SavedBuffers {
    pub(super) fn new(requests: usize, sges: u32) -> Result<Self> {
        let stride = usize::try_from(sges)?;
        let all = requests.checked_mul(stride).ok_or(ENOMEM)?;
        Ok(Self {
            stride,
            sges: KVVec::from_elem(Sge::default(), all, GFP_KERNEL)?,
            counts: KVVec::from_elem(0, requests, GFP_KERNEL)?,
        })
    }

    pub(super) fn can_hold(&self, sges: &[Sge]) -> bool {
        sges.len() <= self.stride
    }

    /// `sges` must have passed [`Self::can_hold`].
    pub(super) fn save(&mut self, position: usize, sges: &[Sge]) {
        let start = position * self.stride;
        let room = self.sges.get_mut(start..start + sges.len());
        if let Some((room, count)) = room.zip(self.counts.get_mut(position)) {
            room.copy_from_slice(sges);
            *count = sges.len();
        }
    }

    pub(super) fn get(&self, position: usize) -> &[Sge] {
        let (start, count) = (position * self.stride, self.counts.get(position));
        let saved = count.and_then(|count| self.sges.get(start..start + count));
        saved.unwrap_or(&[])
    }
}
