// SPDX-License-Identifier: MIT
//! The queues of one QP.

use std::sync::Arc;

use super::{SharedQueue, WorkQueue};

/// What the posters and the pollers of a QP share.
pub struct QueuePair {
    pub number: u32,
    pub sends: WorkQueue,
    pub receives: Receives,
}

pub enum Receives {
    Own(WorkQueue),
    Shared(Arc<SharedQueue>),
}

impl QueuePair {
    /// Forgets all requests, as the card does in RESET.
    pub fn reset(&self) {
        self.sends.reset();
        if let Receives::Own(queue) = &self.receives {
            queue.reset();
        }
    }
}
