// SPDX-License-Identifier: MIT

//! CQEs and EQEs, as the driver reads them. `completions` has the provider's way.

#![no_main]

#[path = "../../../include/tests/entries/reader.rs"]
mod reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    reader::read_completions(bytes);
    reader::read_events(bytes);
});
