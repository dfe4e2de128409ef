// SPDX-License-Identifier: MIT

//! A model of AMD's OpenNIC shell with its stock plugin, on QDMA 4.0 and the 100G CMAC.
//!
//! It follows the shell's RTL, defects included, and shares nothing with the driver that it tests.
//! QDMA and the CMAC are closed, so `Documentation/opennic-model.rst` says what is assumed of them.
//! Where the hardware would fail in silence, a [`Shell`] also reports a [`Violation`]. It does no
//! I/O and reads no clock.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod adapter;
mod bar;
mod bitstream;
mod cmac;
mod env;
mod fault_injection;
mod field;
mod function;
mod hash;
mod host;
mod map;
mod port;
mod qdma;
mod shell;
mod system;
mod violation;

pub use bar::Bar;
pub use bitstream::{Bitstream, MaxFrame, VECTORS};
pub use env::ModelCounters;
pub use fault_injection::{Design, FaultInjection, Lie, QdmaError};
pub use host::Host;
pub use port::Cable;
pub use shell::{Shell, Status};
pub use violation::Violation;
