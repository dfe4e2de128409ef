// SPDX-License-Identifier: MIT

//! Why the responder does not execute a request (§9.4).

use scenic_abi::cqe::CompletionStatus;

use crate::compute::Fault;
use crate::queue::Broken;
use crate::DmaError;

/// Why a request is not carried out.
#[derive(Clone, Copy, Debug)]
pub enum Refusal {
    NotReady,
    Invalid,
    Access,
    /// The receive that it took fails with this status.
    Receive(CompletionStatus),
    /// One of the QP's queues, or its memory, is out of reach.
    Fatal,
}

impl From<Broken> for Refusal {
    fn from(_: Broken) -> Self {
        Self::Fatal
    }
}

impl From<DmaError> for Refusal {
    fn from(_: DmaError) -> Self {
        Self::Fatal
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Refused => Self::Invalid,
            Fault::Unreachable => Self::Fatal,
        }
    }
}
