// SPDX-License-Identifier: GPL-2.0

//! Checks a CQE (§6.2) against the request that it names. Consumers trust every field.

use kext::rdma::{
    qp::Type,
    wc::{Completion, Extra, Opcode, Origin, Status},
};
use scenic_abi::cqe::{CompletionFlags, CompletionKind, Cqe};

/// The bytes at the start of a datagram's buffer that are for its network header (§9.3).
const NETWORK_HEADER_SIZE: u32 = 40;
const QP_NUMBERS: u32 = 1 << 24;
const VLAN_ID_MASK: u16 = 0xfff;
const VLAN_PRIORITY_SHIFT: u32 = 13;

/// What was posted.
#[derive(Clone, Copy)]
pub(in crate::verbs) struct Expected {
    pub(super) opcode: Opcode,
    /// The bytes of its buffer.
    pub(super) length: u32,
    /// Whether it has an entry if it succeeds, as every receive has.
    pub(super) signaled: bool,
}

impl Expected {
    /// A completion with `status`, and with nothing that came from the card.
    pub(super) fn outcome(&self, status: Status) -> Completion {
        Completion {
            status,
            opcode: self.opcode,
            length: 0,
            extra: Extra::None,
            origin: None,
        }
    }

    /// The completion in `cqe`, if this request can end so on a QP of type `qp`.
    pub(super) fn judge(&self, cqe: &Cqe, qp: Type) -> Option<Completion> {
        let (kind, status) = cqe.decode().ok()?;
        // The card's values are those of the verbs.
        let outcome = self.outcome(u32::from(status.raw()).try_into().ok()?);
        match (outcome.status, self.opcode) {
            (Status::Success, Opcode::Receive) => self.received(cqe, kind, qp),
            (Status::Success, opcode) => {
                let is_possible = self.signaled
                    && sent(kind) == Some(opcode)
                    && cqe.length == self.length
                    && cqe.flags == CompletionFlags::NONE;
                is_possible.then_some(Completion {
                    length: self.length,
                    ..outcome
                })
            }
            _ => Some(outcome),
        }
    }

    fn received(&self, cqe: &Cqe, kind: CompletionKind, qp: Type) -> Option<Completion> {
        let has = |flag| cqe.flags.contains(flag);
        let extra = match (
            has(CompletionFlags::IMMEDIATE),
            has(CompletionFlags::INVALIDATED),
        ) {
            (false, false) => Extra::None,
            (true, false) => Extra::Immediate(cqe.data.to_ne_bytes()),
            (false, true) if qp == Type::Rc => Extra::Invalidate(cqe.data),
            _ => return None,
        };
        let origin = match (qp.is_datagram(), has(CompletionFlags::NETWORK_HEADER)) {
            (false, false) => None,
            (true, true) => Some(origin(cqe)?),
            _ => return None,
        };
        let opcode = match (kind, extra, origin) {
            (CompletionKind::Receive, ..) if cqe.length <= self.length => Opcode::Receive,
            (CompletionKind::ReceiveWrite, Extra::Immediate(_), None) => Opcode::ReceiveWrite,
            _ => return None,
        };
        Some(Completion {
            status: Status::Success,
            opcode,
            // A WRITE may be longer, but NFS reads this far into the buffer whatever the opcode.
            length: cqe.length.min(self.length),
            extra,
            origin,
        })
    }
}

fn sent(kind: CompletionKind) -> Option<Opcode> {
    Some(match kind {
        CompletionKind::Send => Opcode::Send,
        CompletionKind::Write => Opcode::Write,
        CompletionKind::Read => Opcode::Read,
        CompletionKind::CompareSwap => Opcode::CompareSwap,
        CompletionKind::FetchAdd => Opcode::FetchAdd,
        CompletionKind::Invalidate => Opcode::LocalInvalidate,
        CompletionKind::FastRegister => Opcode::Register,
        // The kernel posts none of the others.
        _ => return None,
    })
}

fn origin(cqe: &Cqe) -> Option<Origin> {
    let (tag, is_tagged) = (cqe.vlan_tci, cqe.flags.contains(CompletionFlags::VLAN));
    (cqe.length >= NETWORK_HEADER_SIZE && cqe.source < QP_NUMBERS).then_some(Origin {
        qpn: cqe.source,
        ipv4: cqe.flags.contains(CompletionFlags::IPV4),
        vlan: is_tagged.then_some(tag & VLAN_ID_MASK),
        // CAST: Three bits are left.
        service_level: (tag >> VLAN_PRIORITY_SHIFT) as u8,
    })
}
