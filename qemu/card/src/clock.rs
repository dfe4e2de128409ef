// SPDX-License-Identifier: MIT

//! The clock that stamps frames and completions (§18).

use scenic_abi::command::clock::{MAX_RATE, RATE_PER_PPM};
use scenic_abi::command::Status;

use crate::limits::require;
use crate::Time;

/// A nanosecond in the clock's own units, in which one at any rate is a whole number.
const NANOSECOND: i128 = RATE_PER_PPM as i128 * 1_000_000;

#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// When it was last changed, and its value then.
    since: Time,
    value: i128,
    rate: i32,
    /// The error of the oscillator, in the units of `rate`.
    drift: i32,
}

impl Clock {
    fn exact(&self, now: Time) -> i128 {
        let speed = NANOSECOND + i128::from(self.rate) + i128::from(self.drift);
        self.value + (i128::from(now.0) - i128::from(self.since.0)) * speed
    }

    /// Its value in nanoseconds, modulo 2^64.
    pub fn at(&self, now: Time) -> u64 {
        self.exact(now).div_euclid(NANOSECOND) as u64
    }

    pub fn set(&mut self, now: Time, time_ns: u64) {
        (self.since, self.value) = (now, i128::from(time_ns) * NANOSECOND);
    }

    pub fn step(&mut self, now: Time, delta_ns: u64) {
        self.set(now, self.at(now).wrapping_add(delta_ns));
    }

    pub fn tune(&mut self, now: Time, rate: i32) -> Result<(), Status> {
        require((-MAX_RATE..=MAX_RATE).contains(&rate))?;
        (self.value, self.since, self.rate) = (self.exact(now), now, rate);
        Ok(())
    }

    pub fn set_drift(&mut self, now: Time, ppm: i16) {
        (self.value, self.since) = (self.exact(now), now);
        self.drift = i32::from(ppm) * RATE_PER_PPM;
    }
}
