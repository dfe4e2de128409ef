// SPDX-License-Identifier: GPL-2.0

//! Restores QP1 after a reset. The core creates it only once, and every connection needs it.

use super::Shared;
use crate::hw::Generation;
use kernel::prelude::*;
use kext::rdma::qp::State;
use scenic_abi::command::qp::{ModifyQp, QpAttributes, QpMask, QpState};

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
    pub(in crate::verbs) fn restore(&self, now: Generation) -> Result {
        if !self.queue.generation().ended_by(now) {
            return Ok(());
        }
        let (kernel, known) = (self.kernel.as_ref().ok_or(EINVAL)?, self.attributes.lock());
        kernel.restore(now, |first_indices| {
            self.queue.load(now, first_indices)?;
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
            Ok(())
        })
    }
}
