// SPDX-License-Identifier: MIT
//! Waiting for the card without an interrupt.

use std::cell::Cell;
use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::{Error, Result};

/// A short wait ends with no system call.
const SPIN: Duration = Duration::from_micros(50);
/// After that each sleep is this part of the wait so far, which bounds what it adds.
const SLEEP_DIVISOR: u32 = 4;
const MAX_SLEEP: Duration = Duration::from_millis(2);
const CHECK_INTERVAL: Duration = Duration::from_millis(50);

pub const PEER_LEFT: &str = "the peer left";

/// When one call stops waiting, and what else ends the wait.
pub struct Deadline<'a> {
    expiry: Option<Instant>,
    is_interrupted: &'a dyn Fn() -> bool,
    /// When that was last asked. A call may consist of many short waits.
    last_checked: Cell<Instant>,
}

impl<'a> Deadline<'a> {
    /// Waits for `timeout` from now, or for ever. `is_interrupted` is asked every 50 ms.
    pub fn new(timeout: Option<Duration>, is_interrupted: &'a dyn Fn() -> bool) -> Self {
        Self {
            expiry: timeout.and_then(|timeout| Instant::now().checked_add(timeout)),
            is_interrupted,
            last_checked: Cell::new(Instant::now()),
        }
    }

    fn should_stop(&self, now: Instant) -> bool {
        let is_due = now >= self.last_checked.get() + CHECK_INTERVAL;
        if is_due {
            self.last_checked.set(now);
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
        self.wait_unless(what, || has_left().then_some(PEER_LEFT), poll)
    }

    /// For what can be slept on: `sleep` takes the longest time that it may block for.
    pub(crate) fn block<T>(
        &self,
        what: &str,
        mut sleep: impl FnMut(Duration) -> Option<T>,
    ) -> Result<T> {
        loop {
            let left = self
                .expiry
                .map(|expiry| expiry.saturating_duration_since(Instant::now()));
            if let Some(value) = sleep(left.map_or(CHECK_INTERVAL, |it| it.min(CHECK_INTERVAL))) {
                return Ok(value);
            } else if left == Some(Duration::ZERO) {
                return Err(Error::Timeout(what.into()));
            } else if self.should_stop(Instant::now()) {
                return Err(Error::Interrupted);
            }
        }
    }

    /// Like [`Self::wait`], where `failure` tells what has happened that makes the wait futile.
    pub(crate) fn wait_unless<T>(
        &self,
        what: &str,
        failure: impl Fn() -> Option<&'static str>,
        mut poll: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let (start, mut next_check) = (Instant::now(), CHECK_INTERVAL);
        loop {
            let now = Instant::now();
            let waited = now - start;
            // These come first, since the peer may finish its part and then leave.
            let is_late = self.expiry.is_some_and(|expiry| now >= expiry);
            let is_due = waited >= next_check;
            let failure = (is_due || is_late).then(&failure).flatten();
            if let Some(value) = poll()? {
                return Ok(value);
            } else if let Some(failure) = failure {
                return Err(Error::Connection(format!("{failure} before {what}")));
            } else if is_late {
                return Err(Error::Timeout(what.into()));
            } else if self.should_stop(now) {
                return Err(Error::Interrupted);
            }
            if is_due {
                next_check = waited + CHECK_INTERVAL;
            }
            if waited > SPIN {
                sleep(MAX_SLEEP.min(waited / SLEEP_DIVISOR));
            }
        }
    }
}
