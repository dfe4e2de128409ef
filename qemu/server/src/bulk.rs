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
pub const SLEEP: Duration = Duration::from_micros(1300);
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
    is_bulk: bool,
}

impl BulkDetector {
    /// Takes the number of segments sent so far, and says whether the last window had a stream.
    pub fn update(&mut self, now: Time, segments: u64) -> bool {
        let elapsed = now.since(self.since);
        if elapsed >= WINDOW {
            // A reset restarts a card's count.
            let sent = u128::from(segments.saturating_sub(self.segments));
            *self = Self {
                since: now,
                segments,
                is_bulk: sent * SEGMENT_INTERVAL.as_nanos() >= elapsed.as_nanos(),
            };
        }
        self.is_bulk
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
            assert_eq!(detector.update(Time(millis * 1_000_000), segments), is_bulk);
        }
    }
}
