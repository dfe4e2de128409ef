// SPDX-License-Identifier: MIT

//! The commands on a QP (§8.1).

use scenic_abi::command::compute::{AttachUnits, QpUnit};
use scenic_abi::command::congestion::{Multipath, QpFlow, ShapeMask, ShapeQp};
use scenic_abi::command::dcb::PRIORITIES;
use scenic_abi::command::qp::{
    CountQp, CreateQp, ModifyQp, QpAttributes, QpFlags, QpMask, QpState, QpType, MIN_BUFFER_SIZE,
};
use scenic_abi::command::split::AttachPayloadRing;
use scenic_abi::command::Status;
use scenic_abi::doorbell::Slot;
use scenic_abi::encode::WorkQueue;
use scenic_abi::eqe::EventKind;
use scenic_abi::memory::RingDescriptor;
use scenic_abi::registers::{Capabilities, Features};
use scenic_abi::ring::Geometry;

use super::attributes::{are_in_range, initial_attributes, is_valid_transition, merge};
use super::common::Common;
use super::context::Context;
use super::requester::Requester;
use super::responder::{ReceiveQueue, Responder};
use super::Qp;
use crate::env::Env;
use crate::limits::require;
use crate::memory::decode_hint;
use crate::queue::{Doorbell, DoorbellAllocator, PushSlot, Wq};
use crate::roce::{Gid, Psn};
use crate::CacheHint;

const QP_EVENTS: [EventKind; 6] = [
    EventKind::QpFatal,
    EventKind::QpRequestError,
    EventKind::QpAccessError,
    EventKind::QpEstablished,
    EventKind::QpDrained,
    EventKind::QpLastWqe,
];

fn load_ring(
    env: &mut Env,
    descriptor: &RingDescriptor,
    kind: QpType,
    doorbell: Doorbell,
    layout: impl FnOnce(Geometry) -> Option<WorkQueue>,
) -> Result<Option<Wq>, Status> {
    if descriptor.is_absent() {
        return Ok(None);
    }
    let depth = if kind == QpType::Ethernet {
        env.shared.caps.ethernet_depth
    } else {
        env.shared.caps.work_depth
    };
    Wq::load(
        env.host,
        &env.shared.translations,
        descriptor,
        depth,
        doorbell,
        layout,
    )
    .map(Some)
}

/// Checks what a context says by itself, without its rings and the objects that it names.
fn check_context(context: &CreateQp, kind: QpType, caps: &Capabilities) -> Result<(), Status> {
    let (flags, is_ethernet) = (context.flags, kind == QpType::Ethernet);
    let (uses_srq, receives) = (
        flags.contains(QpFlags::SRQ),
        !context.receive_ring.is_absent(),
    );
    require(flags.is_valid() && context.reserved.iter().all(|&byte| byte == 0))?;
    require(kind != QpType::Uc || caps.features.contains(Features::UC))?;
    require(!flags.contains(QpFlags::NO_MULTICAST_ECHO) || caps.multicast_groups != 0)?;
    require(!(uses_srq && receives))?;
    require(!is_ethernet || flags.contains(QpFlags::PRIVILEGED) && !uses_srq)?;
    require(
        match is_ethernet && caps.features.contains(Features::TRAFFIC_CLASSES) {
            true => usize::from(context.priority) < PRIORITIES,
            false => context.priority == 0,
        },
    )?;
    require(match is_ethernet && receives {
        true => context.buffer_size >= MIN_BUFFER_SIZE,
        false => context.buffer_size == 0,
    })
}

impl Qp {
    pub(super) fn create(
        env: &mut Env,
        number: u32,
        kind: QpType,
        context: CreateQp,
    ) -> Result<Self, Status> {
        check_context(&context, kind, &env.shared.caps)?;
        let receive_pd = match context.flags.contains(QpFlags::SRQ) {
            true => {
                env.shared
                    .srqs
                    .table
                    .get(context.srq)
                    .ok_or(Status::BadField)?
                    .context
                    .pd
            }
            false => context.pd,
        };
        let doorbell = |slot| Doorbell::new(context.doorbell, slot);
        let send_layout = |geometry| WorkQueue::send(kind, geometry);
        let hint = decode_hint(context.hint, env.shared.caps.features)?;
        let mut send = load_ring(
            env,
            &context.send_ring,
            kind,
            doorbell(Slot::Send),
            send_layout,
        )?;
        let receive = load_ring(
            env,
            &context.receive_ring,
            kind,
            doorbell(Slot::Receive),
            WorkQueue::receive,
        )?;
        if let (Some(ring), QpType::Rc | QpType::Uc) = (&mut send, kind) {
            ring.push = PushSlot::of(context.doorbell);
        }
        let mut qp = Self {
            common: Common::new(Context {
                number,
                kind,
                config: context,
                hint,
                state: QpState::Reset,
                attributes: initial_attributes(),
            }),
            requester: Requester::new(send),
            responder: Responder::new(ReceiveQueue::new(receive, receive_pd)),
        };

        require(
            qp.cqs()
                .all(|cq| env.shared.completions.table.get(cq).is_some()),
        )?;
        env.shared.records.claim(env.host, context.doorbell)?;

        qp.restart_rings(env);
        qp.adjust_use_counts(env, 1);
        if kind == QpType::Ethernet {
            qp.set_state(env, QpState::Rts);
        }
        Ok(qp)
    }

    pub fn attach_payload_ring(
        &mut self,
        env: &mut Env,
        command: &AttachPayloadRing,
    ) -> Result<(), Status> {
        let context = &self.common.context;
        if context.kind != QpType::Ethernet {
            return Err(Status::BadState);
        }
        self.responder
            .queue
            .attach_payload_ring(env, context, command)
    }

    fn adjust_use_counts(&self, env: &mut Env, change: i32) {
        for number in self.cqs() {
            if let Some(cq) = env.shared.completions.table.get_mut(number) {
                cq.users = cq.users.saturating_add_signed(change);
            }
        }
        if let Some(srq) = self
            .common
            .context
            .srq()
            .and_then(|number| env.shared.srqs.table.get_mut(number))
        {
            srq.users = srq.users.saturating_add_signed(change);
        }
    }

    fn restart_rings(&mut self, env: &Env) {
        DoorbellAllocator::clear(env.host, self.common.context.config.doorbell);
        self.requester.restart_queue(env);
        self.responder.queue.restart(env);
    }

    pub(super) fn destroy(mut self, env: &mut Env) {
        self.enter_reset(env);
        self.adjust_use_counts(env, -1);
        env.shared
            .units
            .count_user(self.common.offload.units, self.common.context.config.pd, -1);
        env.shared.groups.detach_all(self.common.context.number);
        env.shared
            .records
            .release(self.common.context.config.doorbell);
        env.shared
            .events
            .remove(self.common.context.number, &QP_EVENTS);
    }

    /// Enters RESET, but for the rings.
    fn enter_reset(&mut self, env: &mut Env) {
        if self.common.context.srq().is_some() {
            self.responder
                .queue
                .flush_current(env, &self.common.context);
        }
        // Software may let go of a QP as soon as it sees a receive, while its peer still waits.
        let pending_ack = self.responder.ack_packet(env, &self.common);
        env.shared.schedule.control_packets.extend(pending_ack);
        self.common.sched.unschedule(&mut env.shared.schedule);
        self.common.offload.end_stream(env);
        self.set_state(env, QpState::Reset);
        env.shared.keys.unbind_windows(self.common.context.number);
        self.requester.reset();
        self.responder.reset();
        self.common
            .congestion
            .flow
            .restart(&env.shared.congestion, env.now);
        self.common.context.attributes = initial_attributes();
    }

    pub fn query(&self) -> QpAttributes {
        QpAttributes {
            state: self.common.context.state.raw(),
            send_psn: self.requester.next_psn().get(),
            receive_psn: self.responder.expected.get(),
            draining: (self.common.context.state == QpState::Sqd && !self.requester.is_drained())
                .into(),
            ..self.common.context.attributes
        }
    }

    pub fn modify(&mut self, env: &mut Env, command: &ModifyQp) -> Result<(), Status> {
        let mask = command.mask;
        let attributes = merge(self.query(), &command.attributes, mask);
        require(
            mask.is_valid() && command.reserved == 0 && are_in_range(&attributes, &env.shared.caps),
        )?;
        let state = QpState::from_raw(attributes.state).ok_or(Status::BadField)?;
        let drains = state == QpState::Sqd || mask.contains(QpMask::NOTIFY_DRAINED);
        require(!drains || env.shared.has(Features::SQD))?;
        if !is_valid_transition(
            self.common.context.kind,
            self.common.context.state,
            state,
            mask,
        ) {
            return Err(Status::BadState);
        }
        match state {
            QpState::Reset => {
                self.enter_reset(env);
                self.restart_rings(env);
            }
            QpState::Err => self.enter_error(env),
            _ => self.apply(env, state, attributes, mask),
        }
        self.check_queues(env);
        self.reschedule(env);
        Ok(())
    }

    fn apply(&mut self, env: &mut Env, state: QpState, attributes: QpAttributes, mask: QpMask) {
        if self.common.context.state == QpState::Sqe {
            self.flush(env);
            if self.common.context.state == QpState::Err {
                return;
            }
        }
        if mask.contains(QpMask::SEND_PSN) {
            self.requester.set_psn(Psn::new(attributes.send_psn));
        }
        if mask.contains(QpMask::RECEIVE_PSN) {
            self.responder.expected = Psn::new(attributes.receive_psn);
        }
        if (self.common.context.state, state) == (QpState::Rts, QpState::Sqd) {
            self.requester.notify_drained = mask.contains(QpMask::NOTIFY_DRAINED);
        }
        self.common.context.attributes = attributes;
        if state == QpState::Rtr {
            let qp = &mut self.common;
            qp.offload.begin_stream(env, &qp.context, &qp.congestion);
        }
        self.set_state(env, state);
    }

    pub fn attach(&self, env: &mut Env, group: Gid) -> Result<(), Status> {
        require(self.common.context.kind == QpType::Ud)?;
        env.shared.groups.attach(group, self.common.context.number)
    }

    pub fn shape(&mut self, env: &mut Env, command: ShapeQp) -> Result<(), Status> {
        self.require_rdma()?;
        require(command.mask.is_valid() && command.reserved == 0)?;
        if command.mask.contains(ShapeMask::MULTIPATH) {
            let mode = Multipath::from_raw(command.multipath).ok_or(Status::BadField)?;
            require(mode == Multipath::Off || self.common.context.kind == QpType::Rc)?;
            self.common.congestion.path.mode = mode;
            if mode == Multipath::Off {
                // The peer sends them again.
                self.requester.clear_reorder_buffer();
                self.responder.clear_reorder_buffer();
            }
        }
        if command.mask.contains(ShapeMask::RATE_LIMIT) {
            self.common.congestion.flow.limit_kbps = command.rate_limit_kbps;
            self.common
                .congestion
                .flow
                .apply(&env.shared.congestion, env.now);
        }
        self.reschedule(env);
        Ok(())
    }

    fn require_rdma(&self) -> Result<(), Status> {
        (self.common.context.kind != QpType::Ethernet)
            .then_some(())
            .ok_or(Status::BadObject)
    }

    pub fn restart_flow(&mut self, env: &mut Env) {
        self.common
            .congestion
            .flow
            .restart(&env.shared.congestion, env.now);
        if matches!(self.common.context.state, QpState::Rts | QpState::Sqd) {
            self.common.wake(env);
        }
        self.reschedule(env);
    }

    pub fn query_flow(&self, env: &Env) -> Result<QpFlow, Status> {
        self.require_rdma()?;
        Ok(self.common.congestion.query_flow(env, &self.common.context))
    }

    pub fn set_hint(&mut self, hint: CacheHint) {
        self.common.context.hint = hint;
    }

    pub fn attach_units(&mut self, env: &mut Env, command: AttachUnits) -> Result<(), Status> {
        let qp = &mut self.common;
        qp.offload.attach_units(env, &qp.context, command)
    }

    pub fn query_unit(&self) -> QpUnit {
        self.common.offload.query_unit()
    }

    pub fn set_counters(&mut self, env: &mut Env, command: CountQp) -> Result<(), Status> {
        let qp = &mut self.common;
        qp.counters.set_counters(env, &qp.context, command)
    }
}
