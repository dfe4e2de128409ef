// SPDX-License-Identifier: GPL-2.0

//! What becomes of the kernel's QPs in a reset. Only QP1 is restored: the core creates it just once,
//! and every connection needs it.

use super::Shared;
use crate::hw::{Card, Generation};
use kernel::{prelude::*, time::Delta};
use kext::rdma::qp::{State, Type};
use scenic_abi::command::qp::{ModifyQp, QpAttributes, QpMask, QpState};

const FLUSH_TIMEOUT: Delta = Delta::from_secs(10);

/// The transitions that take a datagram QP from RESET to `state`, and what each must set.
fn path_to(state: State) -> &'static [(QpState, QpMask)] {
    const INIT: (QpState, QpMask) = (QpState::Init, QpMask::QKEY);
    const RTR: (QpState, QpMask) = (QpState::Rtr, QpMask::NONE);
    const RTS: (QpState, QpMask) = (QpState::Rts, QpMask::SEND_PSN);
    match state {
        State::Reset => &[],
        State::Init => &[INIT],
        State::Rtr => &[INIT, RTR],
        // Only a failed send leads to SQE, and the way on from there is RTS.
        State::Rts | State::Sqe => &[INIT, RTR, RTS],
        State::Sqd => &[INIT, RTR, RTS, (QpState::Sqd, QpMask::NONE)],
        State::Error => &[INIT, (QpState::Err, QpMask::NONE)],
    }
}

impl Shared {
    pub(in crate::verbs) fn set_lost(&self) {
        self.handle.set_lost();
    }

    pub(in crate::verbs) fn check_flush(&self, card: &Card) {
        if self.handle.is_flush_overdue(FLUSH_TIMEOUT) {
            card.report_fault(c"it did not flush a failed QP");
        }
    }

    /// Its CQs must have been restored.
    pub(in crate::verbs) fn restore(&self, card: &Card, now: Generation) -> Result {
        if self.kind != Type::Gsi || !self.queue.generation().ended_by(now) {
            return Ok(());
        }
        let known = self.attributes.lock();
        self.queue.load(now)?;
        for &(state, mask) in path_to(known.state) {
            let attributes = QpAttributes {
                state: state.raw(),
                qkey: known.qkey,
                send_psn: known.send_psn,
                ..Default::default()
            };
            self.queue.command(&ModifyQp {
                mask: mask | QpMask::STATE,
                attributes,
                ..Default::default()
            })?;
        }
        self.handle.restore(self.receive.as_ref().ok_or(EINVAL)?)?;
        // The card may have died again just before that.
        if card.generation() != now {
            self.set_lost();
        }
        Ok(())
    }
}
