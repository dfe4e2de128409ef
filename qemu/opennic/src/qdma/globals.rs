// SPDX-License-Identifier: MIT

//! QDMA's identity, and the tables and settings that all functions share.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::bitstream::QUEUES;

const RING_SIZES: u32 = 0x204;
const DESCRIPTOR_CONFIG: u32 = 0x250;
const TIMERS: u32 = 0xa00;
const THRESHOLDS: u32 = 0xa40;
const BUFFER_SIZES: u32 = 0xab0;
const TIMER_TICK: u32 = 0xb0c;
/// Scratch, prefetch, coalescing and throttling. They hold their values, and have no effect.
const TUNING: [u32; 8] = [0x244, 0xa80, 0xa84, 0xb00, 0xb08, 0xb50, 0xe20, 0xe24];
const TABLE_BYTES: u32 = 16 * 4;
const CLOCK_NANOSECONDS: u64 = 4;

pub const FRAMES_ACCEPTED: u32 = 0xa88;
pub const FRAMES_DROPPED: u32 = 0xb10;

/// The registers that never change, as `function` of `functions` reads them.
pub fn identity(offset: u32, function: usize, functions: usize) -> Option<u32> {
    let each_function = |bars: u32| (0..functions).map(|number| bars << (6 * number)).sum();
    Some(match offset {
        0x000 => 0x1fd3_0000,
        // The BARs that lead to QDMA, and those that lead to the shell.
        0x104 => each_function(1 << 0),
        0x10c => each_function(1 << 2),
        // Stream engines in both directions, and no memory-mapped ones.
        0x118 => 0x0003_0000,
        0x120 => QUEUES as u32,
        0x12c => function as u32,
        // The soft QDMA 4.0 of Vivado 2020.2.
        0x134 => 0x0110_0000,
        // A completion has its colour in bit 1 and its error in bit 2.
        0xbc4 => 0x0002_0001,
        // The depths of the prefetch cache and of the coalescing buffer.
        0xbe0 | 0xbe4 => 16,
        _ => return None,
    })
}

/// By offset.
#[derive(Default)]
pub struct Globals(BTreeMap<u32, u32>);

impl Globals {
    pub fn read(&self, offset: u32) -> u32 {
        self.0.get(&offset).copied().unwrap_or(0)
    }

    pub fn write(&mut self, offset: u32, value: u32) {
        let tables = [RING_SIZES, TIMERS, THRESHOLDS, BUFFER_SIZES];
        let holds = |table: &u32| (*table..table + TABLE_BYTES).contains(&offset);
        if tables.iter().any(holds)
            || TUNING.contains(&offset)
            || matches!(offset, DESCRIPTOR_CONFIG | TIMER_TICK)
        {
            self.0.insert(offset, value);
        }
    }

    pub fn count(&mut self, counter: u32) {
        self.0.insert(counter, self.read(counter).wrapping_add(1));
    }

    pub fn ring_size(&self, index: usize) -> u32 {
        self.entry(RING_SIZES, index)
    }

    pub fn buffer_size(&self, index: usize) -> usize {
        (self.entry(BUFFER_SIZES, index) & 0xffff) as usize
    }

    pub fn threshold(&self, index: usize) -> usize {
        (self.entry(THRESHOLDS, index) & 0xffff) as usize
    }

    pub fn timer(&self, index: usize) -> Duration {
        let ticks = u64::from(self.entry(TIMERS, index) & 0xffff);
        Duration::from_nanos(ticks * u64::from(self.read(TIMER_TICK)) * CLOCK_NANOSECONDS)
    }

    /// The descriptors between two status records of a busy transmit queue.
    pub fn writeback_interval(&self) -> usize {
        4 << (self.read(DESCRIPTOR_CONFIG) & 7)
    }

    fn entry(&self, table: u32, index: usize) -> u32 {
        self.read(table + 4 * index as u32)
    }
}
