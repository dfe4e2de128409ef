// SPDX-License-Identifier: MIT
//! The data path: posting and polling, with no system call, allocation or read from the card.
//!
//! Each queue has one lock, and a poller does not take that of a QP. The only nesting is a CQ's
//! lock outside an SRQ's.

#![forbid(unsafe_code)]

mod backlog;
mod builder;
mod completion;
mod members;
mod request;
mod shared;
mod work;

use std::sync::Arc;

use scenic_abi::encode::EncodeError;

pub use builder::Builder;
pub use completion::{CompletionQueue, Poller};
pub use request::{Destination, Opcodes, Request};
pub use shared::SharedQueue;
pub use work::{Batch, WorkQueue};

use crate::error::{Errno, EINVAL};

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

impl From<EncodeError> for Errno {
    fn from(_: EncodeError) -> Self {
        EINVAL
    }
}
