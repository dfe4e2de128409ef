// SPDX-License-Identifier: MIT

//! Queue pairs (§8) and the transport that runs on them (§9).
//!
//! A [`Qp`] is a [`Requester`] and a [`Responder`], which know nothing of each other. It lends them
//! what they have in [`Common`], hands each its packets, and changes state when one gives an error.

mod attributes;
mod commands;
mod common;
mod congestion;
mod context;
mod counters;
mod error;
mod offload;
mod path;
mod reorder;
mod requester;
mod responder;
mod scheduling;
mod state;
mod table;

pub use table::QpTable;

use scenic_abi::command::qp::{QpFlags, QpState, QpType};

use self::common::Common;
use self::error::QpError;
use self::requester::Requester;
use self::responder::Responder;
use self::scheduling::SchedEntity;
use crate::env::Env;
use crate::eth::{Description, Port};
use crate::link::{Link, TxError};
use crate::queue::Wq;
use crate::roce::{Body, Datagram, Packet, Service};
use crate::schedule::Turn;
use crate::Time;

pub struct Qp {
    common: Common,
    requester: Requester,
    responder: Responder,
}

impl Qp {
    pub fn sched(&mut self) -> &mut SchedEntity {
        &mut self.common.sched
    }

    /// Whether it gets no turns. It still flushes its requests in the error state.
    pub fn is_stalled(&self) -> bool {
        self.common.sched.stalled && !self.has_failed()
    }

    pub fn has_failed(&self) -> bool {
        self.common.context.state == QpState::Err
    }

    /// Whether a multicast packet from this card is its own, and not wanted back.
    pub fn blocks_loopback(&self, packet: &Packet) -> bool {
        let context = &self.common.context;
        context.config.flags.contains(QpFlags::NO_MULTICAST_ECHO)
            && matches!(packet.headers.service, Service::Ud(deth) if deth.source == context.number)
    }

    /// Sends as many packets as it has, or as `quota` allows. Responses go before requests.
    pub fn take_turn(&mut self, env: &mut Env, link: &mut Link, quota: &mut u32) -> Turn {
        if matches!(self.common.context.state, QpState::Sqe | QpState::Err) {
            self.flush(env);
        }
        let qp = &mut self.common;
        let result = match self.responder.send_responses(env, qp, link, quota) {
            Ok(Turn::Idle) => self.requester.send_requests(env, qp, link, quota),
            unfinished => unfinished,
        };
        let turn = self.check(env, result).unwrap_or(Turn::Idle);
        if let (Some(stream), Turn::Idle | Turn::More) = (&self.common.offload.stream, turn) {
            stream.end_turn(&mut env.shared.units, &mut env.shared.schedule);
        }
        self.reschedule(env);
        turn
    }

    /// Sends the ACK or NAK for which it stands in the schedule.
    pub fn send_ack(&mut self, env: &mut Env, link: &mut Link) -> Result<(), TxError> {
        self.responder.send_ack(env, &self.common, link)?;
        self.common.sched.ack_queued = false;
        Ok(())
    }

    /// Looks at its WAIT request again.
    pub fn check_count(&mut self, env: &mut Env) {
        self.requester.check_count(env, &mut self.common);
    }

    /// Takes a packet, and says whether it was one for this QP.
    pub fn receive(&mut self, env: &mut Env, datagram: &Datagram, packet: &Packet) -> bool {
        let qp = &mut self.common;
        if matches!(
            qp.context.state,
            QpState::Reset | QpState::Init | QpState::Err
        ) {
            return false;
        }
        let from_peer = |env: &Env| {
            env.shared
                .gids
                .is_reverse(&qp.context.attributes.address, &datagram.route)
        };
        match (qp.context.kind, packet.headers.service, packet.headers.body) {
            (QpType::Ud, Service::Ud(deth), Body::Request(request))
                if deth.qkey == qp.context.attributes.qkey =>
            {
                let queue = &mut self.responder.queue;
                let result =
                    queue.receive_datagram(env, &qp.context, datagram, packet, deth, request);
                self.check(env, result);
            }
            (QpType::Rc, Service::Rc, Body::Request(request))
            | (QpType::Uc, Service::Uc, Body::Request(request))
                if from_peer(env) =>
            {
                qp.congestion.check_ecn(env, &qp.context, &datagram.route);
                if let Some(probe) = datagram.telemetry() {
                    self.responder.record_probe(probe);
                }
                let result = self.responder.receive_request(env, qp, packet, request);
                self.check(env, result);
            }
            (QpType::Rc, Service::Rc, Body::Response(response)) if from_peer(env) => {
                qp.congestion.check_ecn(env, &qp.context, &datagram.route);
                if let Some(response) = self.requester.check_receipt(qp, packet, response) {
                    let result = self.requester.receive_response(env, qp, packet, response);
                    self.check(env, result.map_err(QpError::Send));
                    let congestion = &mut self.common.congestion;
                    if congestion.flow.is_observed() {
                        congestion.report_response(
                            env,
                            datagram,
                            response,
                            self.requester.unacked(),
                        );
                    }
                }
            }
            (QpType::Rc | QpType::Uc, _, Body::Cnp)
                if env.shared.congestion.is_present && from_peer(env) =>
            {
                if qp.congestion.receive_cnp(env, &qp.context) {
                    qp.wake(env);
                }
            }
            _ => return false,
        }
        self.reschedule(env);
        true
    }

    /// Handles the end of its entry among the timers.
    pub fn timer_expired(&mut self, env: &mut Env) {
        self.common.sched.timer = None;
        let result = self.requester.check_retry_timer(env, &mut self.common);
        self.check(env, result.map_err(QpError::Send));
        self.responder.check_reorder_timer(env);
        if self
            .common
            .congestion
            .flow
            .expire(&mut env.shared.congestion, env.now)
        {
            self.common.wake(env);
        }
        let result = self.requester.check_reorder_timer(env, &mut self.common);
        self.check(env, result.map_err(QpError::Send));
        self.reschedule(env);
    }

    /// Tells the schedule and the driver what follows from the QP's latest change.
    fn reschedule(&mut self, env: &mut Env) {
        if self.common.counters.are_enabled() {
            let result = self
                .common
                .counters
                .publish_counts(env, &self.common.context);
            self.check(env, result.map_err(QpError::from));
        }
        let schedule = &mut env.shared.schedule;
        if let Some(stream) = &mut self.common.offload.stream {
            let unacked = self.requester.unacked();
            stream.release(&mut env.shared.units, schedule, |psn| psn.precedes(unacked));
        }
        if self.responder.has_ack_due() {
            self.common.sched.queue_ack(schedule);
        }
        // A deadline mostly moves later, so its timer is left to run out and is then set anew.
        let (mut deadline, congestion) = (self.requester.deadline(), &self.common.congestion);
        if congestion.flow.is_throttled() || congestion.path.reorders() {
            deadline = Time::earlier(deadline, self.congestion_deadline());
        }
        let sched = &mut self.common.sched;
        if let Some(deadline) = deadline.filter(|&due| sched.timer.is_none_or(|timer| due < timer))
        {
            sched.set_timer(schedule, deadline);
        }
        self.requester.report_drained(env, &self.common.context);
    }

    /// When a wait for a gap ends, or its rate next matters.
    #[inline(never)]
    fn congestion_deadline(&self) -> Option<Time> {
        let gaps = Time::earlier(
            self.requester.reorder_deadline(),
            self.responder.reorder_deadline(),
        );
        Time::earlier(gaps, self.common.congestion.flow.deadline())
    }

    /// The priority of all that an Ethernet QP sends.
    pub fn ethernet_priority(&self) -> usize {
        self.common.context.config.priority.into()
    }

    /// Whether [`Self::deliver`] fails only for want of buffers or of room in the CQ.
    pub fn takes_frames(&self) -> bool {
        self.common.context.state == QpState::Rts && self.responder.queue.ring().is_some()
    }

    pub fn receive_cq(&self) -> u32 {
        self.common.context.config.receive_cq
    }

    pub fn has_payload_ring(&self) -> bool {
        self.responder.queue.has_payload_ring()
    }

    /// Hands the port the next packet, and completes its WQE. [`Turn::More`] says that it did.
    pub fn send_frame(&mut self, env: &mut Env, port: &mut Port) -> Turn {
        if self.has_failed() {
            self.flush(env);
            let rings = [self.requester.queue(), self.responder.queue.ring()];
            return match rings.into_iter().flatten().any(Wq::has_unfinished) {
                true => Turn::Blocked(self.ethernet_priority()),
                false => Turn::Idle,
            };
        }
        let result = self.requester.send_frame(env, &self.common.context, port);
        self.check(env, result.map_err(QpError::from))
            .unwrap_or(Turn::Idle)
    }

    /// Writes a frame to its next buffers, and says whether it had them and room in its CQ.
    pub fn deliver(&mut self, env: &mut Env, frame: &[u8], description: &Description) -> bool {
        let context = &self.common.context;
        if context.state != QpState::Rts {
            return false;
        }
        let result = self
            .responder
            .queue
            .deliver(env, context, frame, description);
        self.check(env, result).unwrap_or(false)
    }
}
