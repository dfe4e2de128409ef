// SPDX-License-Identifier: MIT

//! The core of the card model.
//!
//! A [`Card`] sees register accesses, DMA and frames, and trusts none of them. It does no I/O and
//! reads no clock: its owner passes in a [`Host`], a [`Wire`] and the [`Time`]. Section numbers
//! (§) refer to the card's specification in `Documentation/card/`.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod addresses;
mod buffers;
mod card;
mod clock;
mod command;
mod compute;
mod congestion;
mod engine;
mod env;
pub mod eth;
mod host;
mod ingress;
mod limits;
mod link;
mod memory;
pub mod net;
mod priority;
mod progress;
mod qp;
mod queue;
pub mod roce;
mod schedule;
mod table;
mod time;
pub mod vlan;
mod wire;

pub use card::{Card, Config};
pub use host::{Atomic, CacheHint, DmaError, Entry, Host, Tag, PREFETCH_BYTES};
pub use limits::{Profile, LIMITS};
pub use progress::Progress;
pub use time::Time;
pub use wire::{Wire, MAX_FRAME};
