// SPDX-License-Identifier: MIT

//! CQEs and EQEs, as the code that driver and provider share reads them.

#![no_main]

#[path = "../../../include/tests/entries/reader.rs"]
mod reader;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    reader::read_completions(bytes);
    reader::read_events(bytes);
});
