// SPDX-License-Identifier: MIT

//! Queue pairs (§8) and the transport that runs on them (§9).

mod answers;
mod compute;
mod context;
mod counts;
mod datagram;
mod ethernet;
mod execute;
mod failure;
mod path;
mod receive;
mod reorder;
mod replies;
mod requester;
mod responder;
mod sealed;
mod table;
mod traffic;
mod window;

pub use table::Qps;

use scenic_abi::command::qp::{CreateQp, QpAttributes, QpFlags, QpState, QpType};
use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::doorbell::Slot;
use scenic_abi::eqe::EventKind;

use self::counts::Tally;
use self::path::Path;
use self::responder::Responder;
use self::window::Requester;
use crate::compute::Stream;
use crate::congestion::Flow;
use crate::env::Env;
use crate::link::Link;
use crate::memory::Domain;
use crate::queue::{Broken, Completions, Event, ReceiveWqe, WorkRing};
use crate::roce::{Body, Datagram, Packet, Service};
use crate::schedule::{Schedule, Turn, QUANTUM};
use crate::{CacheHint, Time};

pub struct Qp {
    number: u32,
    kind: QpType,
    context: CreateQp,
    pub hint: CacheHint,
    send: Option<WorkRing>,
    receive: Option<WorkRing>,
    /// The PD of its receives, which is its SRQ's if it has one.
    receive_pd: u32,
    state: QpState,
    /// As last set. The state and the PSNs have moved on since.
    attributes: QpAttributes,
    requester: Requester,
    responder: Responder,
    flow: Flow,
    path: Path,
    /// The units that it is attached to, and from RTR on its way through one of them.
    units: u32,
    stream: Option<Box<Stream>>,
    tally: Option<Box<Tally>>,
    /// When it may send another CNP.
    next_cnp: Time,
    /// The receive that is being filled.
    taken: Option<ReceiveWqe>,
    notify_drained: bool,
    /// Whether it waits in the schedule for a turn, for its acknowledgement to be sent, and for a count.
    awaits_turn: bool,
    awaits_acknowledging: bool,
    awaits_count: bool,
    /// The packets that it may send in its next turn.
    quota: u32,
    /// Its entry among the schedule's timers.
    timer: Option<Time>,
    /// Whether a staged fault keeps it from sending.
    pub stalled: bool,
}

impl Qp {
    fn domain(&self) -> Domain {
        let privileged = self.context.flags.contains(QpFlags::PRIVILEGED);
        Domain {
            pd: self.context.pd,
            qp: self.number,
            privileged,
        }
    }

    fn mtu(&self) -> u32 {
        self.attributes.mtu.into()
    }

    fn raise(&self, env: &mut Env, kind: EventKind) {
        let event = Event {
            kind,
            object: self.number,
            cookie: self.context.cookie,
        };
        env.shared.events.raise(env.host, event);
    }

    /// Whether it gets no turns. It still flushes its requests in the error state.
    pub fn is_stalled(&self) -> bool {
        self.stalled && !self.has_failed()
    }

    pub fn has_failed(&self) -> bool {
        self.state == QpState::Err
    }

    /// Whether `word` of BAR0 is the doorbell of its send queue.
    pub fn is_send_doorbell(&self, word: usize) -> bool {
        self.send.is_some() && self.context.doorbell.word(Slot::Send) == word
    }

    pub fn ask_for_turn(&mut self, schedule: &mut Schedule) {
        if !std::mem::replace(&mut self.awaits_turn, true) {
            schedule.ready.push_back(self.number);
        }
    }

    fn wake(&mut self, env: &mut Env) {
        self.ask_for_turn(&mut env.shared.schedule);
    }

    /// Sends as many packets as it has, or as `quota` allows. Answers go before requests.
    pub fn take_turn(&mut self, env: &mut Env, link: &mut Link, quota: &mut u32) -> Turn {
        if matches!(self.state, QpState::Sqe | QpState::Err) {
            self.flush(env);
        }
        let turn = match self.send_replies(env, link, quota) {
            Turn::Idle => self.send_requests(env, link, quota),
            unfinished => unfinished,
        };
        if let (Some(stream), Turn::Idle | Turn::More) = (&self.stream, turn) {
            stream.end_turn(&mut env.shared.units, &mut env.shared.schedule);
        }
        self.settle(env);
        turn
    }

    /// Notes that it has been taken off a queue, and gives the packets that it may send.
    pub fn begin_turn(&mut self) -> u32 {
        self.awaits_turn = false;
        self.quota
    }

    /// Records how its turn ended, with `left` of its quota unused.
    pub fn end_turn(&mut self, schedule: &mut Schedule, turn: Turn, left: u32) {
        let is_blocked = matches!(turn, Turn::Blocked(_));
        let interrupted = is_blocked && left < self.quota;
        self.quota = if is_blocked && left != 0 {
            left
        } else {
            QUANTUM
        };
        match turn {
            _ if self.awaits_turn => return,
            Turn::Idle => return,
            Turn::More => schedule.ready.push_back(self.number),
            // It finishes its turn first, or its share would depend on when the wire fills.
            Turn::Blocked(priority) if interrupted => {
                schedule.blocked[priority].push_front(self.number)
            }
            Turn::Blocked(priority) => schedule.blocked[priority].push_back(self.number),
        }
        self.awaits_turn = true;
    }

    /// Takes a packet, and says whether it was one for this QP.
    pub fn receive(&mut self, env: &mut Env, datagram: &Datagram, packet: &Packet) -> bool {
        if matches!(self.state, QpState::Reset | QpState::Init | QpState::Err) {
            return false;
        }
        let from_peer = |env: &Env| {
            env.shared
                .gids
                .is_reverse(&self.attributes.address, &datagram.route)
        };
        match (self.kind, packet.headers.service, packet.headers.body) {
            (QpType::Ud, Service::Ud(deth), Body::Request(request))
                if deth.qkey == self.attributes.qkey =>
            {
                self.receive_datagram(env, datagram, packet, deth, request);
            }
            (QpType::Rc, Service::Rc, Body::Request(request))
            | (QpType::Uc, Service::Uc, Body::Request(request))
                if from_peer(env) =>
            {
                self.note_mark(env, &datagram.route);
                if let Some(probe) = datagram.telemetry() {
                    self.responder.note_probe(probe);
                }
                self.receive_request(env, packet, request);
            }
            (QpType::Rc, Service::Rc, Body::Response(response)) if from_peer(env) => {
                self.note_mark(env, &datagram.route);
                if let Some(response) = self.check_receipt(packet, response) {
                    self.receive_response(env, packet, response);
                    if self.flow.is_watched() {
                        self.report_response(env, datagram, response);
                    }
                }
            }
            (QpType::Rc | QpType::Uc, _, Body::Notification) if from_peer(env) => {
                self.receive_cnp(env)
            }
            _ => return false,
        }
        self.settle(env);
        true
    }

    /// Handles the end of its entry among the timers.
    pub fn timer_expired(&mut self, env: &mut Env) {
        self.timer = None;
        if self
            .requester
            .deadline
            .is_some_and(|deadline| deadline <= env.now)
        {
            self.deadline_passed(env);
        }
        let control = &mut env.shared.congestion;
        if self.responder.early.expire(control, env.now) {
            self.responder.report_gap();
        }
        if self.flow.expire(control, env.now) {
            self.wake(env);
        }
        if self
            .requester
            .early
            .expire(&mut env.shared.congestion, env.now)
        {
            self.give_up_on_gap(env);
        }
        self.settle(env);
    }

    /// Tells the schedule and the driver what follows from the QP's latest change.
    fn settle(&mut self, env: &mut Env) {
        if self.tally.is_some() {
            self.publish_counts(env);
        }
        let schedule = &mut env.shared.schedule;
        if let Some(stream) = &mut self.stream {
            let unacked = self.requester.unacked;
            stream.release(&mut env.shared.units, schedule, |psn| psn.precedes(unacked));
        }
        if self.responder.owes_verdict() && !std::mem::replace(&mut self.awaits_acknowledging, true)
        {
            schedule.acknowledging.push_back(self.number);
        }
        // A deadline mostly moves later, so its timer is left to run out and is then set anew.
        let mut deadline = self.requester.deadline;
        if self.flow.is_held() || self.path.reorders() {
            deadline = Time::earlier(deadline, self.traffic_deadline());
        }
        if let Some(deadline) = deadline.filter(|&due| self.timer.is_none_or(|timer| due < timer)) {
            self.set_timer(schedule, deadline);
        }
        if self.notify_drained && self.state == QpState::Sqd && self.requester.is_drained() {
            self.notify_drained = false;
            self.raise(env, EventKind::QpDrained);
        }
    }

    #[inline(never)]
    fn set_timer(&mut self, schedule: &mut Schedule, due: Time) {
        if let Some(timer) = self.timer.replace(due) {
            schedule.timers.remove(&(timer, self.number));
        }
        schedule.timers.insert((due, self.number));
    }

    /// Enters `state`, and watches the doorbells that can give work in it.
    fn set_state(&mut self, env: &mut Env, state: QpState) {
        self.state = state;
        let sends = matches!(state, QpState::Rts | QpState::Sqe | QpState::Err);
        let watched = [
            self.send.as_ref().filter(|_| sends),
            self.receive.as_ref().filter(|_| state == QpState::Err),
        ];
        let doorbells = watched.into_iter().flatten().map(WorkRing::doorbell);
        env.shared.watch.set(env.host, self.number, doorbells);
        if sends {
            self.wake(env);
        }
    }

    fn complete(&self, env: &mut Env, cq: u32, entry: Cqe) -> Result<(), Broken> {
        let status = CompletionStatus::from_raw(entry.status);
        if !matches!(
            status,
            Some(CompletionStatus::Success | CompletionStatus::Flushed)
        ) {
            log::debug!(
                "QP {}: request {} fails with {status:?}",
                self.number,
                entry.index
            );
            env.shared.counters.completion_errors += 1;
        }
        Completions::post(
            env,
            cq,
            Cqe {
                qp: self.number,
                ..entry
            },
        )
    }

    /// Finishes the oldest send, with a completion if it is `signaled` or has failed.
    fn finish_send(&mut self, env: &mut Env, entry: Cqe, signaled: bool) {
        let Some(index) = self.send.as_mut().map(WorkRing::finish) else {
            return;
        };
        if signaled || entry.status != CompletionStatus::Success.raw() {
            // A CQ that fails takes its QPs with it.
            let _ = self.complete(env, self.context.send_cq, Cqe { index, ..entry });
        }
    }

    /// The CQs that it uses, once for each of its queues.
    fn cqs(&self) -> impl Iterator<Item = u32> {
        let receives = self.receive.is_some() || self.srq().is_some();
        let send_cq = self.send.is_some().then_some(self.context.send_cq);
        send_cq
            .into_iter()
            .chain(receives.then_some(self.context.receive_cq))
    }

    fn srq(&self) -> Option<u32> {
        self.context
            .flags
            .contains(QpFlags::SRQ)
            .then_some(self.context.srq)
    }
}

/// A completion that says no more than how a request ended.
fn outcome(kind: CompletionKind, status: CompletionStatus) -> Cqe {
    Cqe {
        kind: kind.raw(),
        status: status.raw(),
        ..Cqe::default()
    }
}
