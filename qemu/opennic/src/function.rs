// SPDX-License-Identifier: MIT

//! A function's range of queues and its RSS (`qdma_subsystem_function.sv` and its registers).

use crate::hash::{hash, Key};
use crate::map::UNDECODED;

const RANGE: u32 = 0x000;
const KEY: u32 = 0x600;
const KEY_END: u32 = KEY + size_of::<Key>() as u32;
const TABLE_SIZE: usize = 128;
/// A queue's number has 11 bits.
const QUEUE_NUMBERS: usize = 2048;

const DEFAULT_KEY: Key = [
    0xd6e3_1417,
    0x376c_c87e,
    0x011b_a7a6,
    0xdc1b_91bb,
    0x7872_e224,
    0xbfd0_404b,
    0x2603_74b8,
    0xd927_0f6f,
    0x18dc_4386,
    0x7c9c_37de,
];

pub struct Function {
    range: u32,
    table: [u16; TABLE_SIZE],
    key: Key,
    last_read: u32,
}

/// The decoder ignores bit 11, so the table is at 0x400 and at 0xc00.
fn table_index(offset: u32) -> Option<usize> {
    (offset & 0x600 == 0x400).then_some(offset as usize / 4 % TABLE_SIZE)
}

impl Function {
    pub fn new() -> Self {
        Self {
            range: 0,
            table: [0; TABLE_SIZE],
            key: DEFAULT_KEY,
            last_read: 0,
        }
    }

    pub fn read(&mut self, offset: u32) -> u32 {
        self.last_read = match (offset, table_index(offset)) {
            // An entry drives only the lower half of the read data.
            (_, Some(index)) => self.last_read & !0xffff | u32::from(self.table[index]),
            (RANGE, _) => self.range,
            (KEY..KEY_END, _) => self.key[(offset - KEY) as usize / 4],
            _ => UNDECODED,
        };
        self.last_read
    }

    pub fn write(&mut self, offset: u32, value: u32) {
        match (offset, table_index(offset)) {
            (_, Some(index)) => self.table[index] = value as u16,
            (RANGE, _) => self.range = value,
            (KEY..KEY_END, _) => self.key[(offset - KEY) as usize / 4] = value,
            _ => {}
        }
    }

    /// Whether it takes the frames that this queue sends.
    pub fn owns(&self, queue: usize) -> bool {
        let count = self.range as u16;
        (self.first()..self.first() + usize::from(count)).contains(&queue)
    }

    /// The queue for a received frame. Nothing checks that it is within the range.
    pub fn steer(&self, frame: &[u8]) -> usize {
        let entry = self.table[hash(&self.key, frame) as usize % TABLE_SIZE];
        (self.first() + usize::from(entry)) % QUEUE_NUMBERS
    }

    fn first(&self) -> usize {
        (self.range >> 16) as usize
    }
}
