// SPDX-License-Identifier: MIT
//! The record of what a card's driver did wrong.

use std::fmt::{self, Display};

use log::{Level, Record};

/// One mistake can repeat with every frame, and the first ones tell the cause.
const MOST_SHOWN: u64 = 10;

#[derive(Default)]
pub struct Violations {
    /// Since the model's start, excused ones included.
    pub count: u64,
    /// Whether a test provokes violations on purpose.
    pub excused: bool,
    last: Option<String>,
    shown: u64,
}

impl Violations {
    pub fn record(&mut self, card: usize, violation: impl Display) {
        self.count += 1;
        self.last = Some(violation.to_string());
        if self.excused || self.shown == MOST_SHOWN {
            return log::debug!("card {card}: also {violation}");
        }
        self.shown += 1;
        // `scripts/vm` fails on this line, so no log level may hide it.
        log::logger().log(
            &Record::builder()
                .level(Level::Error)
                .args(format_args!("card {card}: violation: {violation}"))
                .build(),
        );
    }
}

impl Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let last = self.last.as_deref().unwrap_or("none");
        write!(f, "count={} last={last}", self.count)
    }
}
