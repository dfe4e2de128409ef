// SPDX-License-Identifier: MIT

//! The pauses that the peer asks for, and their watchdog (§11.3, §11.4).

use std::time::Duration;

use scenic_abi::command::counters::PriorityCounters;
use scenic_abi::command::dcb::{SetDcb, PRIORITIES};

use super::pfc::{pause_time, Pfc};
use super::SPEED_MBITS;
use crate::priority::{self, Set};
use crate::Time;

/// The longest pause may lapse for this fraction of the watchdog's time, and still be one storm.
const LAPSES_PER_WATCHDOG: u32 = 8;

pub fn watchdog(dcb: &SetDcb) -> Option<Duration> {
    (dcb.watchdog_ms != 0).then(|| Duration::from_millis(dcb.watchdog_ms.into()))
}

#[derive(Default)]
struct Pause {
    since: Time,
    until: Time,
    /// Until when a further frame goes on with this pause, and does not start another.
    renewable: Option<Time>,
    is_storm: bool,
    /// How long the priority has been held, up to `counted`.
    total: Duration,
    counted: Time,
    frames: u64,
    storms: u64,
}

impl Pause {
    /// When it runs out, or the watchdog ends it.
    fn end(&self, dcb: &SetDcb) -> Time {
        watchdog(dcb).map_or(self.until, |limit| self.until.min(self.since + limit))
    }
}

#[derive(Default)]
pub struct PauseTimers {
    /// The priorities that are held back, as of the last call.
    pub held: Set,
    pauses: [Pause; PRIORITIES],
}

impl PauseTimers {
    pub fn receive(&mut self, dcb: &SetDcb, Pfc(times): Pfc, now: Time) {
        self.advance(dcb, now);
        for (priority, (pause, time)) in self.pauses.iter_mut().zip(times).enumerate() {
            let Some(quanta) = time else { continue };
            pause.frames += 1;
            if !priority::contains(dcb.lossless, priority) {
                continue;
            }
            if pause.renewable.is_none_or(|end| end < now) {
                (pause.since, pause.is_storm) = (now, false);
            }
            (pause.until, pause.counted) = (now + pause_time(quanta, SPEED_MBITS), now);
            let lapse = watchdog(dcb).filter(|_| quanta == u16::MAX);
            let lapse = lapse.unwrap_or_default() / LAPSES_PER_WATCHDOG;
            pause.renewable = (quanta != 0).then(|| pause.until + lapse);
            self.held |= Set::from(!pause.is_storm || watchdog(dcb).is_none()) << priority;
        }
        self.advance(dcb, now);
    }

    /// Releases the priorities whose pause is over, and gives when the next one is.
    pub fn advance(&mut self, dcb: &SetDcb, now: Time) -> Option<Time> {
        let ends = priority::members(self.held).filter_map(|priority| {
            let pause = &mut self.pauses[priority];
            let end = pause.end(dcb);
            pause.total += now.min(end).since(pause.counted);
            pause.counted = now;
            if now < end && priority::contains(dcb.lossless, priority) {
                return Some(end);
            }
            self.held &= !(1 << priority);
            pause.is_storm = end <= now && end < pause.until && pause.renewable.is_some();
            pause.storms += u64::from(pause.is_storm);
            None
        });
        ends.min()
    }

    pub fn report(&self, priority: usize, counters: &mut PriorityCounters) {
        let pause = &self.pauses[priority];
        (counters.rx_pauses, counters.rx_storms) = (pause.frames, pause.storms);
        counters.rx_pause_us = pause.total.as_micros() as u64;
    }
}
