// SPDX-License-Identifier: MIT

//! Which QP works next: round-robin queues, and timers.

use std::collections::{BTreeSet, VecDeque};

use scenic_abi::command::dcb::PRIORITIES;

use crate::priority::Arbiter;
use crate::roce::{Headers, Route};
use crate::Time;

/// The packets that one QP sends before the next has its turn.
pub const QUANTUM: u32 = 16;

/// How a QP's turn ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// It has nothing to do until a doorbell, a packet or a timer wakes it.
    Idle,
    /// It used its share, and has more.
    More,
    /// It waits for room on the wire or in a CQ, with this priority.
    Blocked(usize),
}

#[derive(Default)]
pub struct Schedule {
    /// QPs that owe an acknowledgement, which goes ahead of all data.
    pub ack_queue: VecDeque<u32>,
    /// CNPs, and the last acknowledgements of QPs that have been reset or destroyed since.
    pub control_packets: VecDeque<(Route, Headers)>,
    /// QPs that have been woken, or that used their share.
    pub ready: VecDeque<u32>,
    /// QPs that found no room, by priority. They keep their order, and go first once there is some.
    pub blocked: [VecDeque<u32>; PRIORITIES],
    pub arbiter: Arbiter,
    /// QPs that a unit has something for. The engine wakes them.
    pub woken: Vec<u32>,
    /// QPs whose next request waits for a count.
    pub wait_queue: VecDeque<u32>,
    /// When to look at each QP's deadline, which may have moved on since.
    pub timers: BTreeSet<(Time, u32)>,
}

impl Schedule {
    pub fn has_blocked(&self) -> bool {
        self.blocked.iter().any(|queue| !queue.is_empty())
    }

    /// Takes a QP out of the queues.
    pub fn remove(&mut self, qp: u32) {
        for queue in [&mut self.ack_queue, &mut self.ready, &mut self.wait_queue]
            .into_iter()
            .chain(&mut self.blocked)
        {
            queue.retain(|&queued| queued != qp);
        }
    }

    /// Has the QPs that wait find their priorities anew, since those may have changed.
    pub fn requeue_blocked(&mut self) {
        self.arbiter = Arbiter::default();
        for queue in &mut self.blocked {
            self.ready.append(queue);
        }
    }

    /// Removes a timer that has run out, and gives its QP.
    pub fn expired(&mut self, now: Time) -> Option<u32> {
        self.timers.first().filter(|(due, _)| *due <= now)?;
        self.timers.pop_first().map(|(_, qp)| qp)
    }
}
