// SPDX-License-Identifier: MIT
//! Waiting for the card without an interrupt.

use std::cell::Cell;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// A short wait ends with no system call.
const SPIN: Duration = Duration::from_micros(50);
/// After that each sleep is this part of the wait so far, which bounds what it adds.
const NAP_DIVISOR: u32 = 4;
const LONGEST_NAP: Duration = Duration::from_millis(2);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub const PEER_LEFT: &str = "the peer left";

/// How long one call may wait in all, and what else ends the wait.
pub struct Patience<'a> {
    deadline: Option<Instant>,
    is_interrupted: &'a dyn Fn() -> bool,
    /// When that was last asked. A call may consist of many short waits.
    asked: Cell<Instant>,
}

impl<'a> Patience<'a> {
    /// Waits for `timeout` from now, or for ever. `is_interrupted` is asked every 50 ms.
    pub fn new(timeout: Option<Duration>, is_interrupted: &'a dyn Fn() -> bool) -> Self {
        Self {
            deadline: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            is_interrupted,
            asked: Cell::new(Instant::now()),
        }
    }

    fn should_stop(&self, now: Instant) -> bool {
        let is_due = now >= self.asked.get() + CHECK_INTERVAL;
        if is_due {
            self.asked.set(now);
        }
        is_due && (self.is_interrupted)()
    }

    /// Calls `poll` until it gives a value. Now and then `has_left` tells if the peer is gone.
    pub fn wait<T>(
        &self,
        what: &str,
        has_left: impl Fn() -> bool,
        poll: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        self.watch(what, || has_left().then_some(PEER_LEFT), poll)
    }

    /// The same, where `obstacle` tells what has happened that makes the wait futile.
    pub(crate) fn watch<T>(
        &self,
        what: &str,
        obstacle: impl Fn() -> Option<&'static str>,
        mut poll: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let (start, mut next_check) = (Instant::now(), CHECK_INTERVAL);
        loop {
            let now = Instant::now();
            let waited = now - start;
            // These come first, since the peer may finish its part and then leave.
            let is_late = self.deadline.is_some_and(|deadline| now >= deadline);
            let is_due = waited >= next_check;
            let obstacle = (is_due || is_late).then(&obstacle).flatten();
            if let Some(value) = poll()? {
                return Ok(value);
            } else if let Some(obstacle) = obstacle {
                return Err(Error::Connection(format!("{obstacle} before {what}")));
            } else if is_late {
                return Err(Error::Timeout(what.into()));
            } else if self.should_stop(now) {
                return Err(Error::Interrupted);
            }
            if is_due {
                next_check = waited + CHECK_INTERVAL;
            }
            if waited > SPIN {
                sleep(LONGEST_NAP.min(waited / NAP_DIVISOR));
            }
        }
    }
}
