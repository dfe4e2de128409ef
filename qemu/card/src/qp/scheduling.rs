// SPDX-License-Identifier: MIT

//! A QP's places in the card's [`Schedule`].

use crate::schedule::{Schedule, Turn, QUANTUM};
use crate::Time;

pub struct SchedEntity {
    number: u32,
    /// Whether it is queued for a turn, for its acknowledgement to be sent, and for a count.
    is_queued: bool,
    pub ack_queued: bool,
    pub wait_queued: bool,
    /// The packets that it may send in its next turn.
    quota: u32,
    /// Its entry among the schedule's timers.
    pub timer: Option<Time>,
    /// Whether an injected fault keeps it from sending.
    pub stalled: bool,
}

impl SchedEntity {
    pub fn new(number: u32) -> Self {
        Self {
            number,
            is_queued: false,
            ack_queued: false,
            wait_queued: false,
            quota: QUANTUM,
            timer: None,
            stalled: false,
        }
    }

    pub fn enqueue(&mut self, schedule: &mut Schedule) {
        if !std::mem::replace(&mut self.is_queued, true) {
            schedule.ready.push_back(self.number);
        }
    }

    /// Notes that it has been taken off a queue, and gives the packets that it may send.
    pub fn begin_turn(&mut self) -> u32 {
        self.is_queued = false;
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
            _ if self.is_queued => return,
            Turn::Idle => return,
            Turn::More => schedule.ready.push_back(self.number),
            // It finishes its turn first, or its share would depend on when the wire fills.
            Turn::Blocked(priority) if interrupted => {
                schedule.blocked[priority].push_front(self.number)
            }
            Turn::Blocked(priority) => schedule.blocked[priority].push_back(self.number),
        }
        self.is_queued = true;
    }

    #[inline(never)]
    pub fn set_timer(&mut self, schedule: &mut Schedule, due: Time) {
        if let Some(timer) = self.timer.replace(due) {
            schedule.timers.remove(&(timer, self.number));
        }
        schedule.timers.insert((due, self.number));
    }

    /// Has the schedule look at the prefetched WAIT again.
    pub fn queue_wait(&mut self, schedule: &mut Schedule) {
        if !std::mem::replace(&mut self.wait_queued, true) {
            schedule.wait_queue.push_back(self.number);
        }
    }

    pub fn unschedule(&mut self, schedule: &mut Schedule) {
        if self.is_queued || self.ack_queued || self.wait_queued {
            schedule.remove(self.number);
        }
        if let Some(timer) = self.timer.take() {
            schedule.timers.remove(&(timer, self.number));
        }
        (self.is_queued, self.ack_queued, self.wait_queued) = (false, false, false);
    }

    /// Queues it to send its ACK or NAK.
    #[inline]
    pub fn queue_ack(&mut self, schedule: &mut Schedule) {
        if !std::mem::replace(&mut self.ack_queued, true) {
            schedule.ack_queue.push_back(self.number);
        }
    }
}
