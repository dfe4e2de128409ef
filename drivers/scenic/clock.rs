// SPDX-License-Identifier: GPL-2.0

//! The card's clock (§18) as a PTP hardware clock. It keeps its time and speed through a reset.

use crate::hw::Card;
use kernel::{prelude::*, sync::Arc};
use kext::ptp;
use scenic_abi::{
    command::clock::{SetClock, StepClock, TuneClock, MAX_RATE, RATE_PER_PPM},
    registers::{typed::CLOCK, Features},
};

// The card's unit of speed is that of the PTP core.
static_assert!(RATE_PER_PPM == 1 << 16);

struct Clock(Arc<Card>);

impl ptp::Clock for Clock {
    const NAME: &'static CStr = c"scenic";
    const MAX_PPB: i32 = MAX_RATE / RATE_PER_PPM * 1000;

    fn time(&self) -> Result<u64> {
        self.0.registers().count(CLOCK).ok_or(ENODEV)
    }

    fn set(&self, time_ns: u64) -> Result {
        Ok(self.0.command(0, &SetClock { time_ns })?)
    }

    fn step(&self, nanoseconds: i64) -> Result {
        // CAST: The card adds modulo 2^64.
        let delta_ns = nanoseconds as u64;
        Ok(self.0.command(0, &StepClock { delta_ns })?)
    }

    fn tune(&self, scaled_ppm: isize) -> Result {
        // The core's check of the limit rounds down.
        let rate = i32::try_from(scaled_ppm)?.clamp(-MAX_RATE, MAX_RATE);
        Ok(self.0.command(0, &TuneClock { rate })?)
    }
}

/// Registers the card's clock, if it has one.
#[inline(never)]
pub(crate) fn probe(card: &Arc<Card>) -> Result<Option<ptp::Registration>> {
    let register = || ptp::Registration::new(card.binding(), Clock(card.clone()));
    card.has(Features::CLOCK).then(register).transpose()
}
