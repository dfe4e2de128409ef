// SPDX-License-Identifier: MIT

//! One QP's rate and window, from its limit and from the algorithm or the policy.

use std::collections::VecDeque;

use scenic_abi::command::congestion::Algorithm;
use scenic_abi::command::policy::{PolicyContext, PolicyEvent};

use super::dcqcn::Dcqcn;
use super::hpcc::Hpcc;
use super::pacer::{Pacer, LINE_KBPS};
use super::{micros, CongestionControl};
use crate::eth::SPEED_MBITS;
use crate::roce::telemetry::Hop;
use crate::roce::Psn;
use crate::Time;

/// Below this rate the usual distance between ACKs could outlast a timeout.
const SLOW_KBPS: u32 = 1_000_000;

/// What kind of sender a QP is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Feedback {
    /// It learns nothing of the fabric.
    None,
    Cnps,
    CnpsAndAcks,
}

/// What wants to see every packet acknowledged.
enum AckObserver {
    /// HPCC, and whether the latest ACK had no telemetry.
    Hpcc(Hpcc, bool),
    /// A policy, and its timer.
    Policy(PolicyContext, Option<Time>),
}

/// A request packet that is not acknowledged.
struct Unacked {
    end: Psn,
    bytes: u32,
    sent: Time,
}

#[derive(Default)]
pub struct Flow {
    /// Zero for none.
    pub limit_kbps: u32,
    /// The bytes that may be in flight, or zero for any number.
    pub window: u32,
    has_started: bool,
    /// Whether nothing holds it back or watches it, so that its packets need no accounting.
    is_unlimited: bool,
    pacer: Pacer,
    /// From a CNP until the rate has recovered.
    dcqcn: Option<Box<Dcqcn>>,
    observer: Option<Box<AckObserver>>,
    /// Kept only for a watcher.
    flight: VecDeque<Unacked>,
    flight_bytes: u32,
}

impl Flow {
    /// Forgets all but the limit.
    pub fn restart(&mut self, control: &CongestionControl, now: Time) {
        *self = Self {
            limit_kbps: self.limit_kbps,
            pacer: std::mem::take(&mut self.pacer),
            ..Self::default()
        };
        self.apply(control, now);
    }

    pub fn rate_kbps(&self) -> u32 {
        self.pacer.rate_kbps()
    }

    pub fn is_unlimited(&self) -> bool {
        self.is_unlimited
    }

    /// Whether it may have a deadline. That of a QP that only receives never starts.
    pub fn is_throttled(&self) -> bool {
        self.has_started && !self.is_unlimited
    }

    pub fn is_observed(&self) -> bool {
        !self.is_unlimited && self.observer.is_some()
    }

    pub fn is_slow(&self) -> bool {
        self.rate_kbps() < SLOW_KBPS
    }

    pub fn wants_every_ack(&self) -> bool {
        !self.is_unlimited && (self.observer.is_some() || self.is_slow())
    }

    pub fn wants_telemetry(&self) -> bool {
        self.observer
            .as_deref()
            .is_some_and(|observer| match observer {
                AckObserver::Hpcc(..) => true,
                AckObserver::Policy(context, _) => context.telemetry != 0,
            })
    }

    /// Works out the rate and the window anew.
    pub fn apply(&mut self, control: &CongestionControl, now: Time) {
        let (rate_mbps, window) = match self.observer.as_deref() {
            Some(AckObserver::Hpcc(hpcc, false)) => {
                (hpcc.rate_mbps(&control.tuning), hpcc.window.ceil() as u32)
            }
            Some(AckObserver::Policy(context, _)) => (context.rate_mbps.into(), context.window),
            _ => (f64::MAX, 0),
        };
        let rate_mbps = self
            .dcqcn
            .as_ref()
            .map_or(rate_mbps, |dcqcn| dcqcn.rate.min(rate_mbps));
        let limit = Some(self.limit_kbps).filter(|&limit| limit != 0);
        let rate_kbps = ((rate_mbps * 1000.0).round() as u32).min(limit.unwrap_or(LINE_KBPS));
        self.pacer.set_rate(now, rate_kbps);
        self.window = window;
        self.dcqcn.take_if(|dcqcn| dcqcn.timer.is_none());
        self.is_unlimited = self.has_started
            && self.observer.is_none()
            && self.dcqcn.is_none()
            && self.pacer.is_unlimited();
    }

    /// Takes up the card's algorithm or policy, before the first packet.
    #[inline]
    pub fn start(
        &mut self,
        control: &mut CongestionControl,
        now: Time,
        qp: u32,
        feedback: Feedback,
    ) {
        if std::mem::replace(&mut self.has_started, true) {
            return;
        }
        if control.running_policy().is_some() && feedback != Feedback::None {
            let context = PolicyContext {
                qp,
                link_mbps: SPEED_MBITS,
                rate_mbps: SPEED_MBITS,
                ..PolicyContext::default()
            };
            self.observer = Some(Box::new(AckObserver::Policy(context, None)));
            self.run_policy(control, now, PolicyEvent::Start, |_| {});
        } else if control.algorithm == Algorithm::Hpcc && feedback == Feedback::CnpsAndAcks {
            let hpcc = Hpcc::new(&control.tuning, now);
            self.observer = Some(Box::new(AckObserver::Hpcc(hpcc, false)));
        }
        self.apply(control, now);
    }

    /// Notes that the QP has a request again, after it had none left.
    pub fn resume(&mut self, control: &CongestionControl, now: Time) {
        if let Some(AckObserver::Hpcc(hpcc, _)) = self.observer.as_deref_mut() {
            hpcc.resume(&control.tuning, now);
            self.apply(control, now);
        }
    }

    /// Whether the rate lets a packet leave. If not, [`Self::deadline`] says when.
    pub fn admit(&mut self, now: Time) -> bool {
        self.pacer.admit(now)
    }

    /// Whether the window has room for a request. If not, an ACK will make some.
    pub fn has_room(&self) -> bool {
        self.window == 0 || self.flight_bytes < self.window
    }

    /// Accounts for a frame. If it will be acknowledged, `end` is the PSN after its last.
    #[inline]
    pub fn sent(&mut self, control: &CongestionControl, now: Time, bytes: usize, end: Option<Psn>) {
        if !self.is_unlimited {
            self.account(control, now, bytes, end);
        }
    }

    #[inline(never)]
    fn account(&mut self, control: &CongestionControl, now: Time, bytes: usize, end: Option<Psn>) {
        self.pacer.sent(now, bytes);
        if let (Some(end), Some(_)) = (end, &self.observer) {
            let (bytes, sent) = (bytes as u32, now);
            self.flight.push_back(Unacked { end, bytes, sent });
            self.flight_bytes += bytes;
        }
        if self
            .dcqcn
            .as_mut()
            .is_some_and(|dcqcn| dcqcn.sent(&control.tuning, bytes))
        {
            self.apply(control, now);
        }
    }

    /// Notes that all in flight will be sent again.
    pub fn rewind(&mut self) {
        self.flight.clear();
        self.flight_bytes = 0;
    }

    /// Takes a response that acknowledges the PSNs before `unacked`. An ACK has `hops`, if none.
    pub fn acknowledged(
        &mut self,
        control: &mut CongestionControl,
        now: Time,
        unacked: Psn,
        hops: Option<&[Hop]>,
    ) {
        let (mut bytes, mut latest) = (0, None);
        while let Some(oldest) = self
            .flight
            .front()
            .filter(|oldest| !unacked.precedes(oldest.end))
        {
            (bytes, latest) = (bytes + oldest.bytes, Some(oldest.sent));
            self.flight.pop_front();
        }
        let Some(sent) = latest else { return };
        self.flight_bytes -= bytes;
        if let (Some(AckObserver::Hpcc(hpcc, is_blind)), Some(hops)) =
            (self.observer.as_deref_mut(), hops)
        {
            *is_blind = hops.is_empty();
            hpcc.update(&control.tuning, now, sent, hops);
        }
        self.run_policy(control, now, PolicyEvent::Ack, |context| {
            context.acked_bytes = bytes;
            context.rtt_ns = now.since(sent).as_nanos().try_into().unwrap_or(u32::MAX);
        });
        if let Some(hops) = hops.filter(|hops| !hops.is_empty()) {
            self.run_policy(control, now, PolicyEvent::Telemetry, |context| {
                context.hop_count = hops.len() as u32;
                context.hops =
                    std::array::from_fn(|at| hops.get(at).copied().unwrap_or_default().words());
            });
        }
        self.apply(control, now);
    }

    /// Takes a CNP, and says whether anything has acted on it.
    pub fn on_cnp(&mut self, control: &mut CongestionControl, now: Time) -> bool {
        match self.observer.as_deref() {
            Some(AckObserver::Policy(..)) => {
                self.run_policy(control, now, PolicyEvent::Cnp, |_| {})
            }
            // Its latest requests met the queue that the CNP is about, and telemetry says more.
            Some(AckObserver::Hpcc(hpcc, false))
                if !self.flight.is_empty() || hpcc.is_fresh(&control.tuning, now) =>
            {
                return false
            }
            _ if control.algorithm == Algorithm::None => return false,
            _ => {
                let has_gradient = control.algorithm == Algorithm::Gradient;
                let dcqcn = self
                    .dcqcn
                    .get_or_insert_with(|| Box::new(Dcqcn::new(now, has_gradient)));
                dcqcn.on_cnp(&control.tuning, now);
            }
        }
        self.apply(control, now);
        true
    }

    #[inline]
    pub fn deadline(&self) -> Option<Time> {
        let timer = match self.observer.as_deref() {
            Some(AckObserver::Policy(_, timer)) => *timer,
            _ => self.dcqcn.as_ref().and_then(|dcqcn| dcqcn.timer),
        };
        Time::earlier(timer, self.pacer.deadline())
    }

    /// Runs the timers that are due, and says whether the QP may have more to send.
    pub fn expire(&mut self, control: &mut CongestionControl, now: Time) -> bool {
        let window = self.window;
        if let Some(dcqcn) = &mut self.dcqcn {
            dcqcn.expire(&control.tuning, now);
        }
        if let Some(AckObserver::Policy(_, timer)) = self.observer.as_deref_mut() {
            if timer.take_if(|due| *due <= now).is_some() {
                self.run_policy(control, now, PolicyEvent::Timer, |_| {});
            }
        }
        let is_due = self.pacer.expire(now);
        self.apply(control, now);
        is_due || self.window != window
    }

    /// Runs the policy, if this flow has one, on an event that `describe` gives the details of.
    fn run_policy(
        &mut self,
        control: &mut CongestionControl,
        now: Time,
        event: PolicyEvent,
        describe: impl FnOnce(&mut PolicyContext),
    ) {
        let (Some(AckObserver::Policy(context, timer)), Some(policy)) =
            (self.observer.as_deref_mut(), control.running_policy())
        else {
            return;
        };
        let mut run = PolicyContext {
            event: event.raw(),
            now_ns: now.0,
            ..*context
        };
        describe(&mut run);
        let Some(rate) = policy.run(&mut run) else {
            return;
        };
        control.counters.policy_runs += 1;
        context.rate_mbps = rate.clamp(control.tuning.min_rate_mbps, SPEED_MBITS);
        (context.window, context.telemetry, context.state) = (run.window, run.telemetry, run.state);
        if run.timer_us != 0 {
            *timer = Some(now + micros(run.timer_us));
        }
    }
}
