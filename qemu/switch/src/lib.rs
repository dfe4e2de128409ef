// SPDX-License-Identifier: MIT

//! A network of Ethernet switches with finite buffers, PFC, ECN marking, telemetry and ECMP.
//!
//! A [`Topology`] comes from a file's text, and a [`Network`] runs it. Like the card, it does no
//! I/O and reads no clock, so it serves live guests and virtual time alike.
//! `Documentation/fabric.rst` describes the file and the behaviour.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod event_queue;
pub mod file;
mod frame;
mod line;
mod network;
mod port;
mod request;
mod switch;
mod topology;

pub use event_queue::EventQueue;
pub use network::Network;
pub use port::Counters;
pub use request::{Action, Request};
pub use topology::{HostEntry, LinkEntry, PortId, SwitchEntry, Topology};
