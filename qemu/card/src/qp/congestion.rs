// SPDX-License-Identifier: MIT

//! A QP's part in congestion control: marks, CNPs, pacing and paths (§12.2, §13).

use scenic_abi::command::congestion::{Multipath, QpFlow};
use scenic_abi::command::qp::QpType;
use scenic_abi::wqe::AddressVector;

use super::context::Context;
use super::path::Path;
use crate::congestion::{micros, Feedback, Flow};
use crate::env::Env;
use crate::priority::{self, DSCP_SHIFT};
use crate::roce::telemetry::{Kind, Telemetry};
use crate::roce::{Body, Datagram, Headers, Psn, Response, Route, Service};
use crate::Time;

const ECN_MASK: u8 = 3;
const ECT_0: u8 = 2;
const CONGESTION_EXPERIENCED: u8 = 3;
/// No CNP is queued behind this many, as when their priority is paused.
const MAX_CONTROL_PACKETS: usize = 256;

#[derive(Default)]
pub struct Congestion {
    pub flow: Flow,
    pub path: Path,
    /// When it may send another CNP.
    next_cnp: Time,
}

impl Congestion {
    fn start_flow(&mut self, env: &mut Env, context: &Context) {
        let feedback = match context.kind {
            QpType::Rc => Feedback::CnpsAndAcks,
            QpType::Uc => Feedback::Cnps,
            _ => Feedback::None,
        };
        self.flow.start(
            &mut env.shared.congestion,
            env.now,
            context.number,
            feedback,
        );
    }

    /// Whether its rate lets a packet leave. If not, a timer wakes it.
    #[inline]
    pub fn admit(&mut self, env: &mut Env, context: &Context) -> bool {
        self.flow.is_unlimited() || {
            self.start_flow(env, context);
            self.flow.admit(env.now)
        }
    }

    /// Tells HPCC or the policy what a response has acknowledged, and what telemetry it brought.
    pub fn report_response(
        &mut self,
        env: &mut Env,
        datagram: &Datagram,
        response: Response,
        unacked: Psn,
    ) {
        let control = &mut env.shared.congestion;
        let echo = datagram
            .telemetry()
            .filter(|found| found.kind == Kind::Echo);
        control.counters.rx_telemetry += u64::from(echo.is_some());
        let hops = echo.as_ref().map_or(&[][..], Telemetry::hops);
        let hops = matches!(response, Response::Acknowledge(_)).then_some(hops);
        self.flow.acknowledged(control, env.now, unacked, hops);
    }

    #[inline]
    fn route_with(&self, env: &Env, context: &Context, traffic_class: u8) -> Option<Route> {
        let address = &context.attributes.address;
        env.shared
            .gids
            .route_with(address, traffic_class, self.path.port(address.source_port))
    }

    /// The way to the peer of a connected QP.
    #[inline]
    pub fn peer_route(&self, env: &Env, context: &Context) -> Option<Route> {
        self.route_with(env, context, context.attributes.address.traffic_class)
    }

    /// The same for a packet that is paced, which switches may mark if a CNP would have an effect.
    #[inline]
    pub fn data_route(&self, env: &Env, context: &Context) -> Option<Route> {
        let class = context.attributes.address.traffic_class;
        let reacts = env.shared.congestion.is_active() || self.path.mode == Multipath::Adaptive;
        self.route_with(
            env,
            context,
            if reacts {
                class & !ECN_MASK | ECT_0
            } else {
                class
            },
        )
    }

    /// Responds to a packet from its peer with a CNP, if it came marked and one is due.
    #[inline]
    pub fn check_ecn(&mut self, env: &mut Env, context: &Context, arrived: &Route) {
        let is_marked = arrived.traffic_class & ECN_MASK == CONGESTION_EXPERIENCED;
        if is_marked && env.shared.congestion.is_present {
            self.queue_cnp(env, context);
        }
    }

    fn queue_cnp(&mut self, env: &mut Env, context: &Context) {
        let control = &mut env.shared.congestion;
        control.counters.rx_ecn_marked += 1;
        let address = AddressVector {
            traffic_class: (control.tuning.cnp_dscp as u8) << DSCP_SHIFT,
            priority: control.tuning.cnp_priority as u8,
            ..context.attributes.address
        };
        let control_packets = &mut env.shared.schedule.control_packets;
        let is_due = self.next_cnp <= env.now && control_packets.len() < MAX_CONTROL_PACKETS;
        let Some(route) = env.shared.gids.route(&address).filter(|_| is_due) else {
            return;
        };
        let headers = Headers {
            service: Service::Rc,
            destination: context.attributes.remote_qp,
            psn: Psn::default(),
            solicited: false,
            ack_request: false,
            body: Body::Cnp,
        };
        control_packets.push_back((route, headers));
        control.counters.tx_cnps += 1;
        self.next_cnp = env.now + micros(control.tuning.cnp_interval_us);
    }

    /// Reacts to a CNP, and says whether that has changed the window.
    pub fn receive_cnp(&mut self, env: &mut Env, context: &Context) -> bool {
        self.start_flow(env, context);
        self.reroute(env, context, false);
        let (control, window) = (&mut env.shared.congestion, self.flow.window);
        match self.flow.on_cnp(control, env.now) {
            true => control.counters.rx_cnps_handled += 1,
            false => control.counters.rx_cnps_ignored += 1,
        }
        self.flow.window != window
    }

    /// Lets an adaptive QP leave a path that is congested, or that `is_dead`.
    pub fn reroute(&mut self, env: &mut Env, context: &Context, is_dead: bool) {
        let control = &mut env.shared.congestion;
        let hold = micros(control.tuning.reroute_interval_us);
        let address = &context.attributes.address;
        let identity = (context.number, address.gid, address.source_port);
        control.counters.reroutes += u64::from(self.path.reroute(env.now, hold, is_dead, identity));
    }

    pub fn query_flow(&self, env: &Env, context: &Context) -> QpFlow {
        let dcb = &env.shared.buffers.dcb;
        let classify =
            |route: Route| priority::classify(dcb, route.tags.outer(), Some(route.traffic_class));
        QpFlow {
            rate_kbps: self.flow.rate_kbps(),
            rate_limit_kbps: self.flow.limit_kbps,
            window: self.flow.window,
            source_port: self.path.port(context.attributes.address.source_port),
            multipath: self.path.mode.raw(),
            priority: self.peer_route(env, context).map_or(0, classify) as u8,
        }
    }
}
