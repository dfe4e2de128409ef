// SPDX-License-Identifier: MIT

//! Tests of the card's core, in virtual time.

mod codec;
mod commands;
mod compute;
mod congestion;
mod core_profile;
mod counting;
mod dcqcn;
mod ethernet;
mod events;
mod flush;
mod garbage;
mod harness;
mod keys;
mod multipath;
mod ordering;
mod pfc;
mod policy;
mod port;
mod priorities;
mod recovery;
mod refusals;
mod reliable;
mod shortcuts;
mod split;
mod states;
mod tags;
mod timestamps;
mod unreliable;
