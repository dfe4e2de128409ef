// SPDX-License-Identifier: MIT

//! The commands on a QP's context and state (§8.1).

use scenic_abi::command::dcb::PRIORITIES;
use scenic_abi::command::qp::{
    CreateQp, ModifyQp, QpAttributes, QpFlags, QpMask, QpState, QpType, MULTICAST_QP,
};
use scenic_abi::command::Status;
use scenic_abi::doorbell::Slot;
use scenic_abi::encode::WorkQueue;
use scenic_abi::eqe::EventKind;
use scenic_abi::memory::RingDescriptor;
use scenic_abi::ring::Geometry;

use super::path::Path;
use super::responder::Responder;
use super::window::Requester;
use super::Qp;
use crate::addresses::is_well_formed;
use crate::congestion::Flow;
use crate::env::Env;
use crate::limits::{require, LIMITS};
use crate::memory::decode_hint;
use crate::queue::{Doorbell, PushSlot, Records, WorkRing};
use crate::roce::{Gid, Psn, MAX_PAYLOAD};
use crate::schedule::QUANTUM;
use crate::Time;

const MIN_MTU: u16 = 256;
const MAX_MTU: u16 = MAX_PAYLOAD as u16;
const MAX_TIMER_CODE: u8 = 31;
const MAX_RETRIES: u8 = 7;

const QP_EVENTS: [EventKind; 6] = [
    EventKind::QpFatal,
    EventKind::QpRequestError,
    EventKind::QpAccessError,
    EventKind::QpEstablished,
    EventKind::QpDrained,
    EventKind::QpLastWqe,
];

fn initial_attributes() -> QpAttributes {
    QpAttributes {
        mtu: MAX_MTU,
        ..QpAttributes::default()
    }
}

fn load_ring(
    env: &mut Env,
    descriptor: &RingDescriptor,
    kind: QpType,
    doorbell: Doorbell,
    layout: impl FnOnce(Geometry) -> Option<WorkQueue>,
) -> Result<Option<WorkRing>, Status> {
    if descriptor.is_absent() {
        return Ok(None);
    }
    let depth = if kind == QpType::Ethernet {
        LIMITS.ethernet_depth
    } else {
        LIMITS.work_depth
    };
    WorkRing::load(
        env.host,
        &env.shared.translations,
        descriptor,
        depth,
        doorbell,
        layout,
    )
    .map(Some)
}

/// `old`, with the fields that `mask` names taken from `new`.
fn merge(mut old: QpAttributes, new: &QpAttributes, mask: QpMask) -> QpAttributes {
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

fn are_in_range(attributes: &QpAttributes) -> bool {
    let is_psn = |value| Psn::new(value).get() == value;
    is_well_formed(&attributes.address)
        && attributes.remote_qp <= MULTICAST_QP
        && is_psn(attributes.send_psn)
        && is_psn(attributes.receive_psn)
        && attributes.access.is_valid()
        && attributes.mtu.is_power_of_two()
        && (MIN_MTU..=MAX_MTU).contains(&attributes.mtu)
        && attributes.timeout.max(attributes.rnr_timer) <= MAX_TIMER_CODE
        && attributes.retries.max(attributes.rnr_retries) <= MAX_RETRIES
        && u32::from(attributes.requester_reads.max(attributes.responder_reads))
            <= LIMITS.reads_in_flight
}

impl Qp {
    pub(super) fn create(
        env: &mut Env,
        number: u32,
        kind: QpType,
        context: CreateQp,
    ) -> Result<Self, Status> {
        let uses_srq = context.flags.contains(QpFlags::SRQ);
        require(context.flags.is_valid() && context.reserved.iter().all(|&byte| byte == 0))?;
        let priorities = if kind == QpType::Ethernet {
            PRIORITIES
        } else {
            1
        };
        require(usize::from(context.priority) < priorities)?;
        require(!uses_srq || context.receive_ring.is_absent())?;
        require(
            kind != QpType::Ethernet || context.flags.contains(QpFlags::PRIVILEGED) && !uses_srq,
        )?;
        let receive_pd = match uses_srq {
            true => {
                env.shared
                    .srqs
                    .get(context.srq)
                    .ok_or(Status::BadField)?
                    .context
                    .pd
            }
            false => context.pd,
        };
        let doorbell = |slot| Doorbell::new(context.doorbell, slot);
        let send_layout = |geometry| WorkQueue::send(kind, geometry);
        let mut qp = Self {
            number,
            kind,
            context,
            hint: decode_hint(context.hint)?,
            send: load_ring(
                env,
                &context.send_ring,
                kind,
                doorbell(Slot::Send),
                send_layout,
            )?,
            receive: load_ring(
                env,
                &context.receive_ring,
                kind,
                doorbell(Slot::Receive),
                WorkQueue::receive,
            )?,
            receive_pd,
            state: QpState::Reset,
            attributes: initial_attributes(),
            requester: Requester::default(),
            responder: Responder::default(),
            flow: Flow::default(),
            path: Path::default(),
            units: 0,
            stream: None,
            tally: None,
            next_cnp: Time::default(),
            taken: None,
            notify_drained: false,
            awaits_turn: false,
            awaits_acknowledging: false,
            awaits_count: false,
            quota: QUANTUM,
            timer: None,
            stalled: false,
        };
        require(
            qp.cqs()
                .all(|cq| env.shared.completions.table.get(cq).is_some()),
        )?;
        env.shared.records.claim(env.host, context.doorbell)?;
        if let (Some(ring), QpType::Rc | QpType::Uc) = (&mut qp.send, kind) {
            ring.push = PushSlot::of(context.doorbell);
        }
        qp.restart_rings(env);
        qp.count_as_user(env, 1);
        if kind == QpType::Ethernet {
            qp.set_state(env, QpState::Rts);
        }
        Ok(qp)
    }

    fn count_as_user(&self, env: &mut Env, change: i32) {
        for number in self.cqs() {
            if let Some(cq) = env.shared.completions.table.get_mut(number) {
                cq.users = cq.users.saturating_add_signed(change);
            }
        }
        if let Some(srq) = self
            .srq()
            .and_then(|number| env.shared.srqs.get_mut(number))
        {
            srq.users = srq.users.saturating_add_signed(change);
        }
    }

    fn restart_rings(&mut self, env: &Env) {
        Records::clear(env.host, self.context.doorbell);
        for ring in [&mut self.send, &mut self.receive].into_iter().flatten() {
            ring.restart(env.host);
        }
    }

    pub(super) fn destroy(mut self, env: &mut Env) {
        self.forget_work(env);
        self.count_as_user(env, -1);
        env.shared.units.count_user(self.units, self.context.pd, -1);
        env.shared.groups.detach_all(self.number);
        env.shared.records.release(self.context.doorbell);
        env.shared.events.forget(self.number, &QP_EVENTS);
    }

    /// Enters RESET, but for the rings.
    fn forget_work(&mut self, env: &mut Env) {
        if self.srq().is_some() {
            self.flush_taken(env);
        }
        // Software may let go of a QP as soon as it sees a receive, while its peer still waits.
        let verdict = self.verdict_packet(env);
        env.shared.schedule.notices.extend(verdict);
        self.unschedule(env);
        self.end_stream(env);
        self.set_state(env, QpState::Reset);
        env.shared.keys.untie(self.number);
        (self.requester, self.responder) = Default::default();
        self.flow.restart(&env.shared.congestion, env.now);
        (self.attributes, self.taken, self.notify_drained) = (initial_attributes(), None, false);
    }

    pub fn query(&self) -> QpAttributes {
        QpAttributes {
            state: self.state.raw(),
            send_psn: self.requester.next_psn().get(),
            receive_psn: self.responder.expected.get(),
            draining: (self.state == QpState::Sqd && !self.requester.is_drained()).into(),
            ..self.attributes
        }
    }

    fn may_move(&self, to: QpState, mask: QpMask) -> bool {
        use QpState::*;
        let frozen = match (self.state, to) {
            _ if self.kind == QpType::Ethernet => return to == Err,
            (_, Reset | Err) | (Reset | Init, Init) | (Init, Rtr) => QpMask::NONE,
            (Rtr, Rts) => QpMask::RECEIVE_PSN | QpMask::MTU,
            (Rts | Sqd, Rts | Sqd) | (Sqe, Rts) => {
                QpMask::SEND_PSN | QpMask::RECEIVE_PSN | QpMask::MTU
            }
            _ => return false,
        };
        !mask.intersects(frozen)
    }

    pub fn modify(&mut self, env: &mut Env, command: &ModifyQp) -> Result<(), Status> {
        let mask = command.mask;
        let attributes = merge(self.query(), &command.attributes, mask);
        require(mask.is_valid() && command.reserved == 0 && are_in_range(&attributes))?;
        let state = QpState::from_raw(attributes.state).ok_or(Status::BadField)?;
        if !self.may_move(state, mask) {
            return Err(Status::BadState);
        }
        match state {
            QpState::Reset => {
                self.forget_work(env);
                self.restart_rings(env);
            }
            QpState::Err => self.enter_error(env),
            _ => self.apply(env, state, attributes, mask),
        }
        self.check_queues(env);
        self.settle(env);
        Ok(())
    }

    fn apply(&mut self, env: &mut Env, state: QpState, attributes: QpAttributes, mask: QpMask) {
        if self.state == QpState::Sqe {
            self.flush(env);
            if self.state == QpState::Err {
                return;
            }
        }
        if mask.contains(QpMask::SEND_PSN) {
            self.requester = Requester::starting_at(Psn::new(attributes.send_psn));
        }
        if mask.contains(QpMask::RECEIVE_PSN) {
            self.responder.expected = Psn::new(attributes.receive_psn);
        }
        if (self.state, state) == (QpState::Rts, QpState::Sqd) {
            self.notify_drained = mask.contains(QpMask::NOTIFY_DRAINED);
        }
        self.attributes = attributes;
        if state == QpState::Rtr {
            self.begin_stream(env);
        }
        self.set_state(env, state);
    }

    pub fn attach(&self, env: &mut Env, group: Gid) -> Result<(), Status> {
        require(self.kind == QpType::Ud)?;
        env.shared.groups.attach(group, self.number)
    }
}
