// SPDX-License-Identifier: GPL-2.0

//! Translates a QP's attributes between the verbs and the card (§8.1).

use crate::{
    hw::Card,
    verbs::{address, keys::card_access},
};
use kernel::prelude::*;
use kext::rdma::{
    mr::Right,
    qp::{Attributes, Changes, State},
};
use scenic_abi::command::qp::{ModifyQp, QpAttributes, QpMask, QpState};

const STATES: [(State, QpState); 7] = [
    (State::Reset, QpState::Reset),
    (State::Init, QpState::Init),
    (State::Rtr, QpState::Rtr),
    (State::Rts, QpState::Rts),
    (State::Sqd, QpState::Sqd),
    (State::Sqe, QpState::Sqe),
    (State::Error, QpState::Err),
];

/// The command that makes `changes` to QP `number`, whose attributes then are `new`.
pub(super) fn command(
    card: &Card,
    number: u32,
    changes: &Changes<'_>,
    new: &Attributes,
) -> Result<ModifyQp> {
    let (_, state) = STATES
        .iter()
        .find(|(state, _)| *state == new.state)
        .ok_or(EINVAL)?;
    let address = changes
        .path
        .map(|path| address::vector(card, &path, (number, new.remote_qpn)));
    let attributes = QpAttributes {
        address: address.transpose()?.unwrap_or_default(),
        remote_qp: new.remote_qpn,
        send_psn: new.send_psn,
        receive_psn: new.receive_psn,
        qkey: new.qkey,
        // The connection manager grants both kinds of FLUSH if a device has either. No key does.
        access: card_access(card, new.access & !Right::FlushPersistent)?,
        mtu: new.mtu.bytes().try_into()?,
        state: state.raw(),
        timeout: new.timeout,
        retries: new.retries,
        rnr_retries: new.rnr_retries,
        rnr_timer: new.rnr_timer,
        requester_reads: new.initiator_depth,
        responder_reads: new.responder_depth,
        ..Default::default()
    };
    Ok(ModifyQp {
        mask: mask(changes),
        attributes,
        ..Default::default()
    })
}

fn mask(changes: &Changes<'_>) -> QpMask {
    QpMask::NONE
        .with(QpMask::STATE, changes.state.is_some())
        .with(QpMask::ADDRESS, changes.path.is_some())
        .with(QpMask::REMOTE_QP, changes.remote_qpn.is_some())
        .with(QpMask::SEND_PSN, changes.send_psn.is_some())
        .with(QpMask::RECEIVE_PSN, changes.receive_psn.is_some())
        .with(QpMask::QKEY, changes.qkey.is_some())
        .with(QpMask::ACCESS, changes.access.is_some())
        .with(QpMask::MTU, changes.mtu.is_some())
        .with(QpMask::TIMEOUT, changes.timeout.is_some())
        .with(QpMask::RETRIES, changes.retries.is_some())
        .with(QpMask::RNR_RETRIES, changes.rnr_retries.is_some())
        .with(QpMask::RNR_TIMER, changes.rnr_timer.is_some())
        .with(QpMask::REQUESTER_READS, changes.initiator_depth.is_some())
        .with(QpMask::RESPONDER_READS, changes.responder_depth.is_some())
        .with(QpMask::NOTIFY_DRAINED, changes.notify_drained)
}

/// Takes over the attributes that the card changes by itself.
pub(super) fn refresh(known: &mut Attributes, card: &QpAttributes) -> Result {
    let (state, _) = STATES
        .iter()
        .find(|(_, state)| state.raw() == card.state)
        .ok_or(EIO)?;
    known.state = *state;
    known.draining = card.draining != 0;
    known.send_psn = card.send_psn;
    known.receive_psn = card.receive_psn;
    Ok(())
}
