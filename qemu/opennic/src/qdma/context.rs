// SPDX-License-Identifier: MIT

//! The layouts of QDMA's contexts. The engines keep their state in them, so a read shows it.

use crate::field::Field;

pub const WORDS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Context(pub [u32; WORDS]);

impl Context {
    pub fn get(&self, field: Field) -> usize {
        field.get(&self.0) as usize
    }

    pub fn address(&self, field: Field) -> u64 {
        field.get(&self.0)
    }

    pub fn has(&self, flag: Field) -> bool {
        self.get(flag) != 0
    }

    pub fn set(&mut self, field: Field, value: usize) {
        field.set(&mut self.0, value as u64);
    }
}

/// A descriptor ring, as the driver describes it.
pub mod software {
    use crate::field::{bit, bits, Field};

    pub const PRODUCER: Field = bits(15, 0);
    pub const ARMED: Field = bit(16);
    pub const FUNCTION: Field = bits(24, 17);
    pub const ENABLED: Field = bit(32);
    pub const FETCH_ON_CREDIT: Field = bit(33);
    pub const REPORT_WHEN_IDLE: Field = bit(34);
    pub const REPORT_AT_INTERVALS: Field = bit(35);
    pub const RING_SIZE: Field = bits(47, 44);
    pub const DESCRIPTOR_SIZE: Field = bits(49, 48);
    pub const BYPASS: Field = bit(50);
    pub const WRITEBACK: Field = bit(52);
    pub const INTERRUPT: Field = bit(53);
    pub const ERROR: Field = bits(59, 58);
    pub const INTERRUPT_WAITS: Field = bit(61);
    pub const MEMORY_MAPPED: Field = bit(63);
    pub const BASE: Field = bits(127, 64);
    pub const VECTOR: Field = bits(138, 128);
    pub const AGGREGATE: Field = bit(139);

    pub const DMA_ERROR: usize = 1;
    pub const DESCRIPTOR_ERROR: usize = 2;
}

/// How far the engine has come in a descriptor ring.
pub mod hardware {
    use crate::field::{bit, bits, Field};

    pub const CONSUMER: Field = bits(15, 0);
    pub const PENDING: Field = bit(40);
    pub const RUNNING: Field = bit(41);
}

pub mod prefetch {
    use crate::field::{bit, bits, Field};

    pub const BYPASS: Field = bit(0);
    pub const BUFFER_SIZE: Field = bits(4, 1);
    pub const VALID: Field = bit(45);
}

pub mod completion {
    use crate::field::{bit, bits, Field};

    pub const STATUS: Field = bit(0);
    pub const INTERRUPT: Field = bit(1);
    pub const TRIGGER: Field = bits(4, 2);
    pub const FUNCTION: Field = bits(12, 5);
    pub const THRESHOLD: Field = bits(20, 17);
    pub const TIMER: Field = bits(24, 21);
    /// 0 while the driver has an interrupt to serve, and 1 while the queue awaits a trigger.
    pub const ARMED: Field = bits(26, 25);
    pub const COLOUR: Field = bit(27);
    pub const RING_SIZE: Field = bits(31, 28);
    /// In units of 64 bytes.
    pub const BASE: Field = bits(89, 32);
    pub const ENTRY_SIZE: Field = bits(91, 90);
    pub const PRODUCER: Field = bits(107, 92);
    pub const CONSUMER: Field = bits(123, 108);
    pub const VALID: Field = bit(124);
    pub const ERROR: Field = bits(126, 125);
    pub const FULL_UPDATE: Field = bit(129);
    pub const NO_OVERFLOW_CHECK: Field = bit(130);
    pub const VECTOR: Field = bits(142, 132);
    pub const AGGREGATE: Field = bit(143);

    pub const BAD_CONSUMER: usize = 1;
    pub const DESCRIPTOR_ERROR: usize = 2;
    pub const OVERFLOW: usize = 3;
}

pub mod function_map {
    use crate::field::{bits, Field};

    pub const FIRST: Field = bits(10, 0);
    pub const COUNT: Field = bits(43, 32);
}
