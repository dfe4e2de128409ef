// SPDX-License-Identifier: MIT
//! The data path: posting and polling, with no system call, allocation or read from the card.
//!
//! Each queue has one lock, and a poll does not take that of a QP. The only nesting is a CQ's
//! lock outside an SRQ's.

#![forbid(unsafe_code)]

mod backlog;
mod builder;
mod completion;
mod pair;
mod qp_table;
mod request;
mod shared;
mod work;

use scenic_abi::encode::EncodeError;

pub use builder::Builder;
pub use completion::{CompletionQueue, CqGuard};
pub use pair::{QueuePair, Receives};
pub use request::{Destination, Opcodes, Request};
pub use shared::SharedQueue;
pub use work::{Batch, WorkQueue};

use crate::error::{Errno, EINVAL};

impl From<EncodeError> for Errno {
    fn from(_: EncodeError) -> Self {
        EINVAL
    }
}
