// SPDX-License-Identifier: MIT
//! Owners of verbs objects. Each holds its device, so they can be dropped in any order.
//!
//! In a child process they post nothing, poll nothing and destroy nothing.

mod advice;
mod device;
mod events;
mod queue;
mod region;

pub use advice::{lock_limit, CARD_FAILED};
pub use device::{Device, Port, Scu};
pub use queue::{Completion, Cq, Qp, Shape, Transfer, DEPTH};
pub use region::{Exposed, Region, Remote};

use std::ffi::c_int;
use std::fmt::Display;
use std::io;
use std::ptr::NonNull;

use crate::Result;
use advice::{explain, Action};

/// Interprets what a verb returns that gives zero or an error number.
fn check(status: c_int, what: impl Display) -> Result {
    match status {
        0 => Ok(()),
        errno => Err(explain(
            Action::Other,
            what,
            io::Error::from_raw_os_error(errno),
        )),
    }
}

/// The same for one that has just given an object, or null with `errno` set.
fn created<T>(object: *mut T, action: Action, what: impl Display) -> Result<NonNull<T>> {
    NonNull::new(object).ok_or_else(|| explain(action, what, io::Error::last_os_error()))
}
