// SPDX-License-Identifier: MIT

//! The errors that take a QP out of its state (§9.4).

use scenic_abi::cqe::CompletionStatus;
use scenic_abi::eqe::EventKind;

use crate::queue::QueueError;

/// An error that the requester or the responder has met. The QP makes the state change.
#[derive(Clone, Copy, Debug)]
pub enum QpError {
    /// The oldest send is to complete with this status.
    Send(CompletionStatus),
    /// A receive has completed in error.
    Receive,
    /// No completion can report it, so this asynchronous event does.
    Async(EventKind),
}

impl From<QueueError> for QpError {
    fn from(_: QueueError) -> Self {
        Self::Async(EventKind::QpFatal)
    }
}
