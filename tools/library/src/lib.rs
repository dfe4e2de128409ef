// SPDX-License-Identifier: MIT
//! Connections, stream compute units (SCUs) and collectives on the scenic card.
//!
//! A [`Group`](group::Group) runs asynchronous collectives and messages among the ranks of a job,
//! on any RoCEv2 device.
//!
//! A [`Thread`] gives direct use of one SCU. Its data is never copied: each call registers the
//! caller's memory, and the card has let go of it when the call returns, also after a failure.

#![warn(missing_docs)]

mod channel;
mod collective;
mod connection;
mod counters;
mod deadline;
mod dtype;
mod error;
pub mod group;
mod handshake;
mod identity;
mod offer;
mod operator;
mod partition;
mod process;
mod registers;
mod rendezvous;
mod secret;
mod sys;
mod thread;
mod verbs;

pub use collective::MAX_RANKS;
pub use counters::{Counter, Monitor};
pub use deadline::Deadline;
pub use dtype::{DataType, Element};
pub use error::{Error, Result};
pub use operator::{Operation, Operator, WireFormat};
pub use partition::Partitioning;
pub use rendezvous::Role;
pub use secret::Secret;
pub use thread::Thread;
pub use verbs::Exposed;
