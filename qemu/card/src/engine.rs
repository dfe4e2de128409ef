// SPDX-License-Identifier: MIT

//! One step of the card: timers, doorbells, and QPs to the wire in turn.

use scenic_abi::command::dcb::PRIORITIES;

use crate::buffers::WaitReason;
use crate::env::Env;
use crate::eth::Port;
use crate::ingress::Ingress;
use crate::link::{Link, Loopback, TxError};
use crate::priority::{self, Arbiter, Set};
use crate::qp::QpTable;
use crate::schedule::{Turn, QUANTUM};
use crate::{Progress, Time, Wire};

/// The packets after which a step starts no further turn.
const BURST: u32 = 64;
/// The counts that one step reads, for requests that wait.
const COUNT_READS: usize = 64;

/// One step of the card.
pub struct Step<'a> {
    pub card: Ingress<'a>,
    pub port: &'a mut Port,
    pub wire: &'a mut dyn Wire,
    pub loopback: &'a mut Loopback,
    pub progress: Progress,
}

impl Step<'_> {
    pub fn run(mut self) -> Progress {
        if let Some(due) = self
            .port
            .flush_idle_flows(self.card.env.now, &mut self.card)
        {
            self.progress.worked |= due <= self.card.env.now;
            self.progress.wake_at(due);
        }
        let unpause = self.port.advance(self.card.env.now);
        let renewal = self.serve_buffers();
        let saw_all_doorbells = self.poll_doorbells();
        self.run_timers();
        self.check_counts();
        self.wake_for_units();
        let schedule = &self.card.env.shared.schedule;
        if !(schedule.ack_queue.is_empty() && schedule.control_packets.is_empty()) {
            self.send_control_packets();
        }
        self.run_turns();

        let env = &mut self.card.env;
        let shared = &mut *env.shared;
        shared
            .completions
            .service(env.host, env.now, &mut shared.events, &mut self.progress);
        self.card.qps.propagate_errors(env);
        env.shared
            .events
            .service(env.host, env.now, &mut self.progress);
        let schedule = &env.shared.schedule;
        self.progress.worked |= !(schedule.ready.is_empty() && schedule.woken.is_empty());
        let timer = schedule.timers.first().map(|&(due, _)| due);
        if let Some(due) = Time::earlier(timer, Time::earlier(unpause, renewal)) {
            self.progress.wake_at(due);
        }
        env.shared.monitor.is_busy = self.progress.worked;
        self.progress.worked |= !saw_all_doorbells;
        self.progress
    }

    /// Empties the receive buffers as far as the host allows, and pauses or releases the peer.
    fn serve_buffers(&mut self) -> Option<Time> {
        if self.card.env.shared.buffers.is_idle() {
            return None;
        }
        for buffer in 0..PRIORITIES {
            for cause in [WaitReason::Ring, WaitReason::Stall] {
                let released =
                    (0..BURST).take_while(|_| self.card.release(self.port, buffer, cause));
                self.progress.worked |= released.count() != 0;
            }
        }
        let Env { shared, now, .. } = &mut self.card.env;
        shared.buffers.signal(*now, |pfc| {
            let is_sent = self.port.send_pfc(self.wire, pfc, *now);
            self.progress.worked |= is_sent;
            is_sent
        })
    }

    fn poll_doorbells(&mut self) -> bool {
        let Ingress { qps, env } = &mut self.card;
        let schedule = &mut env.shared.schedule;
        env.shared.monitor.poll(env.host, |number| {
            if let Some(qp) = qps.get_mut(number) {
                qp.sched().enqueue(schedule);
            }
        })
    }

    fn run_timers(&mut self) {
        let Ingress { qps, env } = &mut self.card;
        while let Some(number) = env.shared.schedule.expired(env.now) {
            if let Some(qp) = qps.get_mut(number) {
                qp.timer_expired(env);
            }
        }
    }

    fn check_counts(&mut self) {
        let Ingress { qps, env } = &mut self.card;
        for _ in 0..env.shared.schedule.wait_queue.len().min(COUNT_READS) {
            let number = env.shared.schedule.wait_queue.pop_front();
            if let Some(qp) = number.and_then(|number| qps.get_mut(number)) {
                qp.check_count(env);
            }
        }
    }

    #[inline]
    fn wake_for_units(&mut self) {
        let Ingress { qps, env } = &mut self.card;
        while let Some(number) = env.shared.schedule.woken.pop() {
            if let Some(qp) = qps.get_mut(number) {
                qp.sched().enqueue(&mut env.shared.schedule);
            }
        }
    }

    /// Sends ACKs, NAKs and CNPs as far as the wire has room, passing over those that are paused.
    fn send_control_packets(&mut self) {
        let (mut paused_control, mut paused_acks, mut sent) = (0, 0, 0);
        while sent < BURST {
            let Ingress { qps, env } = &mut self.card;
            let mut link = Link {
                mac: self.port.mac(self.wire, env.now),
                loopback: self.loopback,
                open: Set::MAX,
            };
            let schedule = &env.shared.schedule;
            let control_packet = schedule.control_packets.get(paused_control).copied();
            let (outcome, paused) = if let Some((route, headers)) = control_packet {
                let outcome = link.send_headers(env, &route, &headers, None);
                let remove = |()| _ = env.shared.schedule.control_packets.remove(paused_control);
                (outcome.map(remove), &mut paused_control)
            } else if let Some(&number) = schedule.ack_queue.get(paused_acks) {
                let qp = qps.get_mut(number);
                let outcome = qp.map_or(Ok(()), |qp| qp.send_ack(env, &mut link));
                let remove = |()| _ = env.shared.schedule.ack_queue.remove(paused_acks);
                (outcome.map(remove), &mut paused_acks)
            } else {
                break;
            };
            match outcome {
                Ok(()) => sent += 1,
                Err(TxError::Blocked(priority)) if link.mac.is_paused(priority) => *paused += 1,
                Err(_) => break,
            }
            self.drain_loopback();
        }
        self.progress.worked |= sent != 0;
    }

    fn drain_loopback(&mut self) {
        for frame in self.loopback.drain() {
            self.card.receive(frame, true);
        }
    }

    fn run_turns(&mut self) {
        // Where priorities matter, a QP that wakes only finds its own, and waits for the arbiter.
        let arbitrated = Arbiter::is_needed(&self.card.env.shared.buffers.dcb);
        let (mut spent, mut stalled_turns) = (0, [0; PRIORITIES]);
        // Until something has to wait for the wire, there is nothing to choose from.
        let mut is_contended = arbitrated || self.card.env.shared.schedule.has_blocked();
        while spent < BURST {
            if arbitrated {
                spent += self.classify_ready();
            }
            is_contended |= self.port.sending() != 0;
            if let Some(priority) = is_contended
                .then(|| self.arbitrate(&stalled_turns))
                .flatten()
            {
                spent += self.serve(priority, &mut stalled_turns[priority]);
                continue;
            }
            let ready = &mut self.card.env.shared.schedule.ready;
            let Some(number) = (!arbitrated).then(|| ready.pop_front()).flatten() else {
                break;
            };
            let (used, turn) = self.run_turn(number, Set::MAX);
            spent += used;
            is_contended |= matches!(turn, Turn::Blocked(_));
        }
        self.progress.worked |= spent != 0;
    }

    /// Lets the QPs that are ready do all that needs no wire.
    fn classify_ready(&mut self) -> u32 {
        let mut spent = 0;
        for _ in 0..self.card.env.shared.schedule.ready.len() {
            let ready = &mut self.card.env.shared.schedule.ready;
            match (spent < BURST).then(|| ready.pop_front()).flatten() {
                Some(number) => spent += self.run_turn(number, 0).0,
                None => break,
            }
        }
        spent
    }

    /// The priority that sends next. One whose QPs have all had a fruitless turn does not.
    fn arbitrate(&mut self, stalled_turns: &[usize; PRIORITIES]) -> Option<usize> {
        let Env { shared, now, .. } = &self.card.env;
        let blocked = &shared.schedule.blocked;
        let sending = self.port.sending();
        let waiting =
            priority::set_of(|priority| blocked[priority].len() > stalled_turns[priority]);
        let mut able = (waiting | sending) & !self.port.paused(*now);
        if able != 0 && self.wire.buffer().is_none() {
            able = 0;
        }
        if self.port.is_looped_back() {
            able |= sending;
        }
        if able == 0 {
            return None;
        }
        shared.schedule.arbiter.choose(&shared.buffers.dcb, able)
    }

    /// Gives a priority its turn: the packet that the port holds, or else its first QP.
    fn serve(&mut self, priority: usize, stalled_turns: &mut usize) -> u32 {
        let before = self.port.bytes_sent();
        let mut spent = 0;
        if !self.port.can_send(priority) {
            spent = self.drain_port(priority, QUANTUM).max(1);
        } else if let Some(number) = self.card.env.shared.schedule.blocked[priority].pop_front() {
            let outcome = self.run_turn(number, 1 << priority);
            *stalled_turns += usize::from(outcome == (0, Turn::Blocked(priority)));
            spent = outcome.0;
        }
        let (shared, bytes) = (&mut *self.card.env.shared, self.port.bytes_sent() - before);
        shared
            .schedule
            .arbiter
            .charge(&shared.buffers.dcb, priority, bytes);
        spent
    }

    /// Gives one QP its turn, in which the priorities `open` may send, and says how much of its
    /// quantum it used.
    fn run_turn(&mut self, number: u32, open: Set) -> (u32, Turn) {
        let Ingress { qps, env } = &mut self.card;
        let Some(qp) = qps.get_mut(number) else {
            return (0, Turn::Idle);
        };
        let granted = qp.sched().begin_turn();
        if qp.is_stalled() {
            return (0, Turn::Idle);
        }
        let mut quota = granted;
        let turn = if QpTable::is_ethernet(number) {
            let priority = qp.ethernet_priority();
            self.ethernet_turn(number, priority, open, &mut quota)
        } else {
            self.progress.served_rdma = true;
            let mut link = Link {
                mac: self.port.mac(self.wire, env.now),
                loopback: self.loopback,
                open,
            };
            qp.take_turn(env, &mut link, &mut quota)
        };
        if let Some(qp) = self.card.qps.get_mut(number) {
            qp.sched()
                .end_turn(&mut self.card.env.shared.schedule, turn, quota);
        }
        self.wake_for_units();
        self.card.propagate_errors();
        self.drain_loopback();
        (granted - quota, turn)
    }

    fn ethernet_turn(&mut self, number: u32, priority: usize, open: Set, quota: &mut u32) -> Turn {
        // Taking a packet now would put it ahead of the QPs that wait with this priority.
        let is_contended = !self.card.env.shared.schedule.blocked[priority].is_empty();
        let is_open = priority::contains(open, priority);
        while *quota > 0 {
            let turn = match self.card.qps.get_mut(number) {
                Some(qp) if !is_open && is_contended && !qp.has_failed() => Turn::Blocked(priority),
                Some(qp) => qp.send_frame(&mut self.card.env, self.port),
                None => Turn::Idle,
            };
            match turn {
                Turn::More if is_open => *quota -= self.drain_port(priority, *quota).max(1),
                Turn::More => *quota -= 1,
                ended => return ended,
            }
        }
        Turn::More
    }

    /// Sends up to `limit` frames of the Ethernet packet that the port holds, and counts them.
    fn drain_port(&mut self, priority: usize, limit: u32) -> u32 {
        let now = self.card.env.now;
        (0..limit)
            .take_while(|_| self.port.transmit(priority, self.wire, &mut self.card, now))
            .count() as u32
    }
}
