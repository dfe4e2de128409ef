// SPDX-License-Identifier: MIT

//! The rules for a QP's attributes and state transitions (§8.1).

use scenic_abi::command::qp::{QpAttributes, QpMask, QpState, QpType, MULTICAST_QP};
use scenic_abi::registers::Capabilities;

use crate::addresses::is_well_formed;
use crate::roce::{Psn, MAX_PAYLOAD};

const MIN_MTU: u16 = 256;
const MAX_MTU: u16 = MAX_PAYLOAD as u16;
const MAX_TIMER_CODE: u8 = 31;
const MAX_RETRIES: u8 = 7;

pub fn initial_attributes() -> QpAttributes {
    QpAttributes {
        mtu: MAX_MTU,
        ..QpAttributes::default()
    }
}

/// `old`, with the fields that `mask` names taken from `new`.
pub fn merge(mut old: QpAttributes, new: &QpAttributes, mask: QpMask) -> QpAttributes {
    macro_rules! take {
        ($($flag:ident $field:ident),*) => {$(
            if mask.contains(QpMask::$flag) {
                old.$field = new.$field;
            }
        )*};
    }
    take!(
        STATE state, ADDRESS address, REMOTE_QP remote_qp, SEND_PSN send_psn,
        RECEIVE_PSN receive_psn, QKEY qkey, ACCESS access, MTU mtu, TIMEOUT timeout,
        RETRIES retries, RNR_RETRIES rnr_retries, RNR_TIMER rnr_timer,
        REQUESTER_READS requester_reads, RESPONDER_READS responder_reads
    );
    old
}

pub fn are_in_range(attributes: &QpAttributes, caps: &Capabilities) -> bool {
    let is_psn = |value| Psn::new(value).get() == value;
    is_well_formed(&attributes.address, caps.gids)
        && attributes.remote_qp <= MULTICAST_QP
        && is_psn(attributes.send_psn)
        && is_psn(attributes.receive_psn)
        && attributes.access.is_valid()
        && attributes.mtu.is_power_of_two()
        && (MIN_MTU..=MAX_MTU).contains(&attributes.mtu)
        && attributes.timeout.max(attributes.rnr_timer) <= MAX_TIMER_CODE
        && attributes.retries.max(attributes.rnr_retries) <= MAX_RETRIES
        && u32::from(attributes.requester_reads.max(attributes.responder_reads))
            <= caps.reads_in_flight
}

pub fn is_valid_transition(kind: QpType, from: QpState, to: QpState, mask: QpMask) -> bool {
    use QpState::*;
    let frozen = match (from, to) {
        _ if kind == QpType::Ethernet => return to == Err,
        (_, Reset | Err) | (Reset | Init, Init) | (Init, Rtr) => QpMask::NONE,
        (Rtr, Rts) => QpMask::RECEIVE_PSN | QpMask::MTU,
        (Rts | Sqd, Rts | Sqd) | (Sqe, Rts) => QpMask::SEND_PSN | QpMask::RECEIVE_PSN | QpMask::MTU,
        _ => return false,
    };
    !mask.intersects(frozen)
}
