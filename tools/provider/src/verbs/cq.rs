// SPDX-License-Identifier: MIT
//! The provider's state of a completion queue.

pub mod control;

use super::object::{GuardSlot, Object};
use crate::queue::{CompletionQueue, CqGuard};
use crate::sys;

pub struct Cq {
    pub queue: CompletionQueue,
    /// Between `ibv_start_poll` and `ibv_end_poll`. It borrows `queue`.
    pub poll: GuardSlot<Poll<'static>>,
}

impl Object for Cq {
    type Base = sys::ibv_cq_ex;
}

/// An extended poll, and the completion that it stands at.
pub struct Poll<'a> {
    pub guard: CqGuard<'a>,
    pub current: Completion,
}

#[derive(Clone, Copy)]
pub struct Completion {
    pub wc: sys::ibv_wc,
    pub timestamp: u64,
}
