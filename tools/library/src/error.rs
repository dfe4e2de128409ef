// SPDX-License-Identifier: MIT
//! What can go wrong.

use std::fmt::{self, Display};
use std::io;

/// Why a call failed.
#[derive(Debug)]
pub enum Error {
    /// An argument is wrong, or the call does not fit the thread's state. Nothing has changed.
    Invalid(String),
    /// The call or this end's operator cannot take values of that type. Nothing has changed.
    Type(String),
    /// What was being done, and the system's reason.
    System(String, io::Error),
    /// A peer has left or disagrees, or a request or the card has failed. The connection is closed.
    Connection(String),
    /// What was being waited for when time ran out.
    Timeout(String),
    /// The caller's [`Deadline`](crate::Deadline) has asked to stop.
    Interrupted,
}

/// The result of a call.
pub type Result<T = ()> = std::result::Result<T, Error>;

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Invalid(why) | Self::Type(why) | Self::Connection(why) => out.write_str(why),
            Self::System(what, why) => write!(out, "cannot {what}: {why}"),
            Self::Timeout(what) => write!(out, "timed out waiting for {what}"),
            Self::Interrupted => out.write_str("interrupted"),
        }
    }
}

impl std::error::Error for Error {}

/// Makes an [`Error::System`] out of a failure to do `what`.
pub fn failed(what: impl Display) -> impl FnOnce(io::Error) -> Error {
    move |why| Error::System(what.to_string(), why)
}

/// Returns an [`Error::Invalid`] with this text unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($text:tt)+) => {
        if !$condition {
            return Err($crate::Error::Invalid(format!($($text)+)));
        }
    };
}

pub(crate) use ensure;
