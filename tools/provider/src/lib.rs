// SPDX-License-Identifier: MIT
//! The libibverbs provider of the scenic card.
//!
//! There are three layers. [`verbs`] holds the functions that libibverbs calls, and turns its
//! pointers into references. [`queue`] is the data path, in safe Rust. [`memory`] wraps what the
//! process shares with the card.

#[cfg(not(target_arch = "x86_64"))]
compile_error!("the barriers in `memory` order accesses against DMA on x86-64 only");

mod error;
mod lock;
mod memory;
#[cfg(test)]
mod mock;
mod queue;
mod sys;
mod table;
mod verbs;
mod version;
mod visits;
