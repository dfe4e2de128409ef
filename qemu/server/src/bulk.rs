// SPDX-License-Identifier: MIT
//! Tells a stream of TCP from other traffic, so that it can be served in batches.
//!
//! An emulated processor pays more for each interrupt than for the packet that it brings. A model
//! that answers each packet at once therefore slows a stream down, unlike one that sleeps between
//! batches.

use std::time::Duration;

use scenic_card::Time;

/// The sleep after a batch. TCP gives a queue only a millisecond's worth of each stream, so one of
/// 2.5 ms would cut a lone stream to a fifth of its speed.
const SLEEP: Duration = Duration::from_micros(1300);
/// Each further stream keeps the sender busy for longer, up to this many of them.
const SLEEP_PER_STREAM: Duration = Duration::from_micros(300);
const MOST_FURTHER_STREAMS: u32 = 7;
/// A guest with so many packets to take is behind. They can fill half of its default ring.
pub const BACKLOG: u32 = 128;
/// The sleep after each step while one is, since the model can send faster than it can receive.
pub const BACKLOG_SLEEP: Duration = Duration::from_micros(500);
/// The least time over which traffic is judged.
const WINDOW: Duration = Duration::from_millis(10);
/// A stream sends a segment at least this often, which is 480 Mbit/s at an MTU of 1,500.
const SEGMENT_INTERVAL: Duration = Duration::from_micros(25);

#[derive(Default)]
pub struct BulkDetector {
    /// When the present window began, and the count of segments then.
    since: Time,
    segments: u64,
    /// A bit for each flow in the present window.
    flows: u64,
    /// The sleep that suits the last window, if that had a stream.
    sleep: Option<Duration>,
}

impl BulkDetector {
    /// Takes the number of segments sent so far, and the flows of the latest ones. If the last
    /// window had a stream, says how long to sleep after a batch.
    pub fn update(&mut self, now: Time, segments: u64, flows: u64) -> Option<Duration> {
        self.flows |= flows;
        let elapsed = now.since(self.since);
        if elapsed >= WINDOW {
            // A reset restarts a card's count.
            let sent = u128::from(segments.saturating_sub(self.segments));
            let is_bulk = sent * SEGMENT_INTERVAL.as_nanos() >= elapsed.as_nanos();
            let further_streams = self.flows.count_ones().saturating_sub(1);
            let sleep = SLEEP + SLEEP_PER_STREAM * further_streams.min(MOST_FURTHER_STREAMS);
            *self = Self {
                since: now,
                segments,
                flows: 0,
                sleep: is_bulk.then_some(sleep),
            };
        }
        self.sleep
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_window_at_a_high_rate_is_a_stream() {
        let mut detector = BulkDetector::default();
        for (millis, segments, is_bulk) in [
            (9, 400, false),
            (10, 400, true),
            (19, 400, true),
            (20, 799, false),
            (1000, 10_000, false),
            (1010, 0, false),
        ] {
            let now = Time(millis * 1_000_000);
            assert_eq!(detector.update(now, segments, 1).is_some(), is_bulk);
        }
    }

    #[test]
    fn the_sleep_follows_the_streams_of_the_last_window() {
        let mut detector = BulkDetector::default();
        for (millis, flows, micros) in [
            (5, 0b011, None),
            (10, 0b110, Some(1900)),
            (15, u64::MAX, Some(1900)),
            (20, 0, Some(3400)),
            (30, 0b100, Some(1300)),
        ] {
            let sleep = detector.update(Time(millis * 1_000_000), millis * 100, flows);
            assert_eq!(sleep, micros.map(Duration::from_micros));
        }
    }
}
