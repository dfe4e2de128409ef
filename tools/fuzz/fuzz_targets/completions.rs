// SPDX-License-Identifier: MIT

//! The provider's poll loop, against a card that writes any CQE at any time.
//!
//! The provider is a C library that only libibverbs can start, so this compiles the source of its
//! data path instead of linking it.

#![no_main]
// The verbs are left out, and with them the users of much of this.
#![allow(dead_code, unused_imports)]

#[path = "../../provider/src/error.rs"]
mod error;
#[path = "../../provider/src/lock.rs"]
mod lock;
#[path = "../../provider/src/memory/mod.rs"]
mod memory;
#[path = "../../provider/src/mock/mod.rs"]
mod mock;
#[path = "../../provider/src/queue/mod.rs"]
mod queue;
#[path = "../../provider/src/table.rs"]
mod table;
#[path = "../../provider/src/visits.rs"]
mod visits;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    mock::reference::check(bytes);
});
