// SPDX-License-Identifier: MIT

//! A QP's part in congestion control: marks, CNPs, pacing and paths (§12.2, §13).

use scenic_abi::command::congestion::{Multipath, QpFlow, ShapeMask, ShapeQp};
use scenic_abi::command::qp::{QpState, QpType};
use scenic_abi::command::Status;
use scenic_abi::wqe::AddressVector;

use super::reorder::Reorder;
use super::Qp;
use crate::congestion::{micros, Feedback};
use crate::env::Env;
use crate::limits::require;
use crate::priority::{self, DSCP_SHIFT};
use crate::roce::telemetry::{Kind, Telemetry};
use crate::roce::{Body, Datagram, Headers, Psn, Response, Route, Service};
use crate::Time;

const ECN_MASK: u8 = 3;
const ECT_0: u8 = 2;
const CONGESTION_EXPERIENCED: u8 = 3;
/// No CNP is queued behind this many, as when their priority is paused.
const MAX_NOTICES: usize = 256;

impl Qp {
    pub fn shape(&mut self, env: &mut Env, command: ShapeQp) -> Result<(), Status> {
        self.require_rdma()?;
        require(command.mask.is_valid() && command.reserved == 0)?;
        if command.mask.contains(ShapeMask::MULTIPATH) {
            let mode = Multipath::from_raw(command.multipath).ok_or(Status::BadField)?;
            require(mode == Multipath::Off || self.kind == QpType::Rc)?;
            self.path.mode = mode;
            if mode == Multipath::Off {
                // The peer sends them again.
                self.requester.early = Reorder::default();
                self.responder.early = Reorder::default();
            }
        }
        if command.mask.contains(ShapeMask::RATE_LIMIT) {
            self.flow.limit_kbps = command.rate_limit_kbps;
            self.flow.apply(&env.shared.congestion, env.now);
        }
        self.settle(env);
        Ok(())
    }

    pub fn query_flow(&self, env: &Env) -> Result<QpFlow, Status> {
        self.require_rdma()?;
        let dcb = &env.shared.buffers.dcb;
        let classify =
            |route: Route| priority::classify(dcb, route.tags.outer(), Some(route.traffic_class));
        Ok(QpFlow {
            rate_kbps: self.flow.rate_kbps(),
            rate_limit_kbps: self.flow.limit_kbps,
            window: self.flow.window,
            source_port: self.path.port(self.attributes.address.source_port),
            multipath: self.path.mode.raw(),
            priority: self.peer_route(env).map_or(0, classify) as u8,
        })
    }

    fn require_rdma(&self) -> Result<(), Status> {
        (self.kind != QpType::Ethernet)
            .then_some(())
            .ok_or(Status::BadObject)
    }

    pub fn restart_flow(&mut self, env: &mut Env) {
        self.flow.restart(&env.shared.congestion, env.now);
        if matches!(self.state, QpState::Rts | QpState::Sqd) {
            self.wake(env);
        }
        self.settle(env);
    }

    fn start_flow(&mut self, env: &mut Env) {
        let feedback = match self.kind {
            QpType::Rc => Feedback::CnpsAndAcks,
            QpType::Uc => Feedback::Cnps,
            _ => Feedback::None,
        };
        self.flow
            .start(&mut env.shared.congestion, env.now, self.number, feedback);
    }

    /// Whether its rate lets a packet leave. If not, a timer wakes it.
    #[inline]
    pub(super) fn admit(&mut self, env: &mut Env) -> bool {
        self.flow.is_free() || {
            self.start_flow(env);
            self.flow.admit(env.now)
        }
    }

    /// When a wait for a gap ends, or its rate next matters.
    #[inline(never)]
    pub(super) fn traffic_deadline(&self) -> Option<Time> {
        let gaps = Time::earlier(self.requester.early.deadline, self.responder.early.deadline);
        Time::earlier(gaps, self.flow.deadline())
    }

    /// Tells HPCC or the policy what a response has acknowledged, and what telemetry it brought.
    pub(super) fn report_response(
        &mut self,
        env: &mut Env,
        datagram: &Datagram,
        response: Response,
    ) {
        let control = &mut env.shared.congestion;
        let echo = datagram
            .telemetry()
            .filter(|found| found.kind == Kind::Echo);
        control.counters.rx_telemetry += u64::from(echo.is_some());
        let hops = echo.as_ref().map_or(&[][..], Telemetry::hops);
        let hops = matches!(response, Response::Acknowledge(_)).then_some(hops);
        self.flow
            .acknowledged(control, env.now, self.requester.unacked, hops);
    }

    #[inline]
    fn route_with(&self, env: &Env, traffic_class: u8) -> Option<Route> {
        let address = &self.attributes.address;
        env.shared
            .gids
            .route_with(address, traffic_class, self.path.port(address.source_port))
    }

    /// The way to the peer of a connected QP.
    #[inline]
    pub(super) fn peer_route(&self, env: &Env) -> Option<Route> {
        self.route_with(env, self.attributes.address.traffic_class)
    }

    /// The same for a packet that is paced, which switches may mark if a CNP would have an effect.
    #[inline]
    pub(super) fn data_route(&self, env: &Env) -> Option<Route> {
        let class = self.attributes.address.traffic_class;
        let reacts = env.shared.congestion.is_active() || self.path.mode == Multipath::Adaptive;
        self.route_with(
            env,
            if reacts {
                class & !ECN_MASK | ECT_0
            } else {
                class
            },
        )
    }

    /// Answers a packet from its peer with a CNP, if it came marked and one is due.
    #[inline]
    pub(super) fn note_mark(&mut self, env: &mut Env, arrived: &Route) {
        let is_marked = arrived.traffic_class & ECN_MASK == CONGESTION_EXPERIENCED;
        if is_marked && env.shared.congestion.is_present {
            self.notify_peer(env);
        }
    }

    fn notify_peer(&mut self, env: &mut Env) {
        let control = &mut env.shared.congestion;
        control.counters.rx_ecn_marked += 1;
        let address = AddressVector {
            traffic_class: (control.tuning.cnp_dscp as u8) << DSCP_SHIFT,
            priority: control.tuning.cnp_priority as u8,
            ..self.attributes.address
        };
        let notices = &mut env.shared.schedule.notices;
        let is_due = self.next_cnp <= env.now && notices.len() < MAX_NOTICES;
        let Some(route) = env.shared.gids.route(&address).filter(|_| is_due) else {
            return;
        };
        let headers = Headers {
            service: Service::Rc,
            destination: self.attributes.remote_qp,
            psn: Psn::default(),
            solicited: false,
            ack_request: false,
            body: Body::Notification,
        };
        notices.push_back((route, headers));
        control.counters.tx_cnps += 1;
        self.next_cnp = env.now + micros(control.tuning.cnp_interval_us);
    }

    pub(super) fn receive_cnp(&mut self, env: &mut Env) {
        self.start_flow(env);
        self.reroute(env, false);
        let (control, window) = (&mut env.shared.congestion, self.flow.window);
        match self.flow.notified(control, env.now) {
            true => control.counters.rx_cnps_handled += 1,
            false => control.counters.rx_cnps_ignored += 1,
        }
        if self.flow.window != window {
            self.wake(env);
        }
    }

    /// Lets an adaptive QP leave a path that is congested, or that `is_dead`.
    pub(super) fn reroute(&mut self, env: &mut Env, is_dead: bool) {
        let control = &mut env.shared.congestion;
        let hold = micros(control.tuning.reroute_interval_us);
        let address = &self.attributes.address;
        let identity = (self.number, address.gid, address.source_port);
        control.counters.reroutes +=
            u64::from(self.path.reconsider(env.now, hold, is_dead, identity));
    }
}
