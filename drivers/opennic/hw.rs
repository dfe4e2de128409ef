// SPDX-License-Identifier: GPL-2.0

//! The card, without the network stack.
//!
//! A received frame passes the port's [MAC](mac), is given a queue by the shell's
//! [steering](steering), and is written to that [queue](queue) by [QDMA](qdma), which both ports
//! share. [`datapath`] starts and stops these in the right order.

pub(crate) mod build;
mod card;
pub(crate) mod counters;
pub(crate) mod datapath;
pub(crate) mod errors;
pub(crate) mod loopback;
pub(crate) mod mac;
pub(crate) mod qdma;
pub(crate) mod queue;
pub(crate) mod steering;
mod wait;

pub(crate) use card::{Card, DISCARD_QUEUE, MAX_QUEUES};
