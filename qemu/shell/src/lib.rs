// SPDX-License-Identifier: MIT

//! A model of the Coyote shell on an Alveo U55C, with a host-networking SCU in vFPGA 0.
//!
//! It follows the shell's RTL, defects included, and shares nothing with the driver that it tests.
//! Each module names the RTL that it stands for; `Documentation/coyote-model.rst` has the versions
//! and what is assumed. Where the hardware would fail in silence, a [`Shell`] also reports a
//! [`Violation`]. It does no I/O and reads no clock.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod bar;
mod bitstream;
mod env;
mod fault_injection;
mod host;
mod map;
mod network;
mod registers;
mod shell;
mod static_layer;
mod vfpga;
mod violation;
mod word;
mod xdma;

pub use bar::Bar;
pub use bitstream::{Bitstream, Form, Layout, Rdma, ScuVersion};
pub use env::ModelCounters;
pub use fault_injection::{Design, FaultInjection, WriteEnd};
pub use host::Host;
pub use shell::{Shell, Status};
pub use violation::{Direction, Violation};
