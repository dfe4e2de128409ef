// SPDX-License-Identifier: MIT

//! Why the responder does not execute a request (§9.4).

use scenic_abi::cqe::CompletionStatus;

use crate::compute::Fault;
use crate::queue::QueueError;
use crate::DmaError;

/// Why a request is not carried out.
#[derive(Clone, Copy, Debug)]
pub enum RequestError {
    NotReady,
    Invalid,
    Access,
    /// The receive that it took fails with this status.
    Receive(CompletionStatus),
    /// One of the QP's queues, or its memory, is out of reach.
    Fatal,
}

impl From<QueueError> for RequestError {
    fn from(_: QueueError) -> Self {
        Self::Fatal
    }
}

impl From<DmaError> for RequestError {
    fn from(_: DmaError) -> Self {
        Self::Fatal
    }
}

impl From<Fault> for RequestError {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused => Self::Invalid,
            Fault::Unreachable => Self::Fatal,
        }
    }
}
