// SPDX-License-Identifier: MIT
//! The log, on standard error.

use std::io::Write;
use std::time::Instant;

use log::{Level, LevelFilter, Log, Metadata, Record};

struct Logger {
    start: Instant,
}

impl Log for Logger {
    fn enabled(&self, metadata: &Metadata) -> bool {
        // The protocol library's chatter is of use only when debugging.
        metadata.target().starts_with("scenic")
            || metadata.level() <= Level::Warn
            || log::max_level() >= Level::Debug
    }

    fn log(&self, record: &Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        let line = format!(
            "scenic-model [{:11.6}] {}: {}\n",
            self.start.elapsed().as_secs_f64(),
            record.level().as_str().to_lowercase(),
            record.args()
        );
        // A closed log is no reason to take the card from under its guest.
        let _ = std::io::stderr().write_all(line.as_bytes());
    }

    fn flush(&self) {}
}

/// Starts logging messages of `level` and worse.
pub fn start(level: LevelFilter) {
    let logger = Logger {
        start: Instant::now(),
    };
    if log::set_boxed_logger(Box::new(logger)).is_ok() {
        log::set_max_level(level);
    }
}
