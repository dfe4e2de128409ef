// SPDX-License-Identifier: MIT

//! The result of a step.

use crate::Time;

/// What a [`Card::step`](crate::Card::step) achieved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Whether it did anything. If so there may be more to do at once.
    pub worked: bool,
    /// Whether an RDMA QP had a turn. Its owner may be polling, and ring again within microseconds.
    pub served_rdma: bool,
    /// When the next timer is due. Doorbells and frames can bring work sooner.
    pub deadline: Option<Time>,
}

impl Progress {
    pub(crate) fn wake_at(&mut self, due: Time) {
        self.deadline = Some(self.deadline.map_or(due, |deadline| deadline.min(due)));
    }
}
