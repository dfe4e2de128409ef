// SPDX-License-Identifier: MIT

//! A software driver for tests and simulations.
//!
//! Like the kernel's, a [`Driver`] reaches its card only by registers, doorbells and host memory.
//! It gets these from a [`Device`], so it drives any implementation of the card. Section numbers
//! (§) refer to the card's specification in `Documentation/card/`.
//!
//! A command that the card refuses gives its status. A card that breaks the specification, or a
//! request that does not fit its queue, causes a panic.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod device;
mod driver;
mod pattern;
mod queue;
mod request;

pub use device::Device;
pub use driver::Driver;
pub use pattern::{pattern, PATTERN_PERIOD};
pub use queue::{Cq, Eq, Qp, Queue, Ring, Wqe};
pub use request::Request;
