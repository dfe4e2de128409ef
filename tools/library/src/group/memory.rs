// SPDX-License-Identifier: MIT
//! How the card reaches a request's bytes: in place through a cached registration, or else by way
//! of the group's own buffers. Neither takes a command once a request repeats.

mod cache;
mod staging;
mod watch;

pub use cache::{Cache, Registration};
pub use staging::{Pool, Slot, Staging};
