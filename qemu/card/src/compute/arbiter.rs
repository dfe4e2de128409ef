// SPDX-License-Identifier: MIT

//! Which of a unit's QPs sends next (§15.4).
//!
//! Only the QP that holds the unit competes for the wire, for an allowance of bytes. So each unit
//! gets the same share, however many QPs it has and however long their packets are.

use std::collections::VecDeque;

use crate::schedule::Schedule;

const ALLOWANCE: i32 = 64 << 10;

#[derive(Default)]
pub struct Arbiter {
    holder: Option<u32>,
    waiting: VecDeque<u32>,
    /// What is left of the holder's turn. An excess is taken from the next.
    allowance: i32,
    /// Whether the holder waits for the unit to have credits.
    is_starved: bool,
}

impl Arbiter {
    /// Whether `qp` holds the unit. If it does not, it is woken when it does.
    pub fn admit(&mut self, qp: u32) -> bool {
        if self.holder.is_none() {
            self.begin_turn(qp);
        } else if self.holder != Some(qp) && !self.waiting.contains(&qp) {
            self.waiting.push_back(qp);
        }
        self.holder == Some(qp)
    }

    fn begin_turn(&mut self, qp: u32) {
        (self.holder, self.allowance) = (Some(qp), self.allowance.min(0) + ALLOWANCE);
    }

    pub fn may_send(&self, qp: u32) -> bool {
        self.holder == Some(qp) && self.allowance > 0
    }

    /// Frames that bypass the unit count too, or they would prolong the holder's turn without end.
    pub fn charge(&mut self, qp: u32, frame_bytes: usize) {
        if self.may_send(qp) {
            self.allowance -= frame_bytes as i32;
        }
    }

    /// Has the holder keep the unit until [`Self::credits_returned`].
    pub fn wait_for_credits(&mut self) {
        self.is_starved = true;
    }

    pub fn credits_returned(&mut self, schedule: &mut Schedule) {
        if std::mem::take(&mut self.is_starved) {
            schedule.woken.extend(self.holder);
        }
    }

    /// Passes the unit on, if `qp` holds it and does not wait for it.
    pub fn end_turn(&mut self, schedule: &mut Schedule, qp: u32) {
        if self.holder != Some(qp) || self.is_starved {
            return;
        }
        self.holder = None;
        if let Some(next) = self.waiting.pop_front() {
            self.begin_turn(next);
            schedule.woken.push(next);
        }
    }

    pub fn remove(&mut self, schedule: &mut Schedule, qp: u32) {
        self.waiting.retain(|&waiting| waiting != qp);
        self.is_starved &= self.holder != Some(qp);
        self.end_turn(schedule, qp);
    }
}
