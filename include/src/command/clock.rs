// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands on the card's clock (§18).

/// The rate that makes the clock gain one part in a million.
pub const RATE_PER_PPM: i32 = 1 << 16;
/// The largest [`TuneClock::rate`], either way.
pub const MAX_RATE: i32 = 1000 * RATE_PER_PPM;

layout! {
    /// Sets the clock.
    pub struct SetClock: 8 {
        /// Its new value, in nanoseconds.
        pub time_ns: u64,
    }
}

layout! {
    /// Moves the clock, and loses none of the time that the command takes.
    pub struct StepClock: 8 {
        /// What to add, modulo 2^64.
        pub delta_ns: u64,
    }
}

layout! {
    /// Changes the clock's speed.
    pub struct TuneClock: 4 {
        /// How much faster than its oscillator it runs, in units of 1 / [`RATE_PER_PPM`] ppm.
        pub rate: i32,
    }
}
