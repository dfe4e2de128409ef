// SPDX-License-Identifier: MIT

//! The CMAC's counters. A tick makes the counts since the previous one readable.

use std::collections::BTreeMap;

use scenic_card::Time;

use crate::bitstream::FCS;

const CYCLES: u32 = 0x2b8;
pub const RX_UNDERSIZE: u32 = 0x698;
pub const RX_OVERSIZE: u32 = 0x6a8;
pub const RX_TOO_LONG: u32 = 0x6b0;
pub const RX_BAD_FCS: u32 = 0x6c0;
pub const RX_PACKET_BAD_FCS: u32 = 0x6c8;
pub const RX_TRUNCATED: u32 = 0x710;
pub const FEC_CORRECTED: u32 = 0x1008;
pub const FEC_UNCORRECTED: u32 = 0x1010;

const STRIDE: u32 = 8;
const WIDTH_MASK: u64 = (1 << 48) - 1;
const CLOCK_HZ: u128 = 322_265_625;
/// The longest frame of each size class. One class for longer frames and one for runts follow.
const SIZE_CLASSES: [usize; 12] = [
    64, 127, 255, 511, 1023, 1518, 1522, 1548, 2047, 4095, 8191, 9215,
];

/// Where one direction's two rows of counters start.
#[derive(Clone, Copy)]
pub struct Direction {
    /// Frames, good frames, bytes, good bytes, and the size classes.
    totals: u32,
    /// Unicast, multicast, broadcast and tagged frames.
    kinds: u32,
}

pub const TX: Direction = Direction {
    totals: 0x500,
    kinds: 0x5d0,
};
pub const RX: Direction = Direction {
    totals: 0x608,
    kinds: 0x6d8,
};

/// Both maps go by a counter's offset.
#[derive(Default)]
pub struct Statistics {
    running: BTreeMap<u32, u64>,
    snapshot: BTreeMap<u32, u64>,
    last_tick: Time,
}

impl Statistics {
    pub fn new(now: Time) -> Self {
        Self {
            last_tick: now,
            ..Self::default()
        }
    }

    pub fn add(&mut self, counter: u32, amount: u64) {
        let count = self.running.entry(counter).or_default();
        *count = count.saturating_add(amount).min(WIDTH_MASK);
    }

    pub fn count(&mut self, direction: Direction, frame: &[u8], good: bool) {
        let length = frame.len() + FCS;
        let class = match length {
            ..64 => SIZE_CLASSES.len() + 1,
            _ => SIZE_CLASSES.partition_point(|&longest| longest < length),
        };
        let total = |index: u32| direction.totals + index * STRIDE;
        self.add(total(0), 1);
        self.add(total(2), length as u64);
        self.add(total(4 + class as u32), 1);
        if !good {
            return;
        }
        self.add(total(1), 1);
        self.add(total(3), length as u64);
        let kind = match frame {
            [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, ..] => 2,
            [first, ..] if first & 1 != 0 => 1,
            _ => 0,
        };
        self.add(direction.kinds + kind * STRIDE, 1);
        if frame.get(12..14) == Some(&[0x81, 0x00]) {
            self.add(direction.kinds + 3 * STRIDE, 1);
        }
    }

    pub fn tick(&mut self, now: Time) {
        let cycles = now.since(self.last_tick).as_nanos() * CLOCK_HZ / 1_000_000_000;
        self.add(CYCLES, cycles as u64);
        self.snapshot = std::mem::take(&mut self.running);
        self.last_tick = now;
    }

    /// Any offset that is no counter reads as 0.
    pub fn read(&self, offset: u32) -> u32 {
        let count = self.snapshot.get(&(offset - offset % STRIDE));
        count.map_or(0, |count| (count >> (offset % STRIDE * 8)) as u32)
    }
}
