// SPDX-License-Identifier: MIT

//! The error registers. Each engine has a status and a mask, which feed a global pair.

use crate::field::{bit, bits, Field};

const GLOBAL_STATUS: u32 = 0x248;
const GLOBAL_MASK: u32 = 0x24c;
const INTERRUPT: u32 = 0xb04;

const FUNCTION: Field = bits(11, 0);
const VECTOR: Field = bits(22, 12);
const ARMED: Field = bit(24);

/// The offsets of each leaf's status and mask, and its bit in the global status.
const LEAVES: [(u32, u32, u32); 7] = [
    (0x0f4, 0x0f0, 0),
    (0x0fc, 0x0f8, 1),
    (0x254, 0x258, 2),
    (0x264, 0x268, 3),
    (0xaf0, 0xaf4, 8),
    (0xaf8, 0xafc, 8),
    (0xe00, 0xe04, 16),
];

/// The offset of a leaf's status, and a bit in it.
#[derive(Clone, Copy)]
pub struct Error(u32, u32);

impl Error {
    pub const RAM_CORRECTED: Self = Self(0x0f4, 0);
    pub const FETCH: Self = Self(0x254, 2);
    pub const PAYLOAD_READ: Self = Self(0x254, 20);
    pub const BAD_PRODUCER: Self = Self(0x254, 21);
    pub const QUEUE_RANGE: Self = Self(0x264, 5);
    pub const LENGTH: Self = Self(0xaf0, 1);
    pub const RECEIVE_DESCRIPTOR: Self = Self(0xaf0, 4);
    pub const DESCRIPTOR_COUNT: Self = Self(0xaf0, 9);
    pub const INVALID_QUEUE: Self = Self(0xaf0, 12);
    pub const OVERFLOW: Self = Self(0xaf0, 13);
    pub const BAD_CONSUMER: Self = Self(0xaf0, 14);
    pub const FATAL_LENGTH: Self = Self(0xaf8, 1);
}

#[derive(Clone, Copy, Default)]
struct Pair {
    status: u32,
    mask: u32,
}

#[derive(Default)]
pub struct Errors {
    leaves: [Pair; LEAVES.len()],
    global: Pair,
    interrupt: u32,
}

impl Errors {
    pub fn raise(&mut self, Error(offset, bit): Error) {
        if let Some((status, _)) = self.register(offset) {
            *status |= 1 << bit;
        }
        self.propagate();
    }

    pub fn read(&mut self, offset: u32) -> Option<u32> {
        self.register(offset).map(|(register, _)| *register)
    }

    pub fn write(&mut self, offset: u32, value: u32) {
        match self.register(offset) {
            Some((status, true)) => *status &= !value,
            Some((setting, false)) => *setting = value,
            None => return,
        }
        self.propagate();
    }

    /// The function and vector to interrupt now. The driver must arm it again afterwards.
    pub fn take_interrupt(&mut self) -> Option<(usize, usize)> {
        if ARMED.of(self.interrupt) == 0 || self.global.status & self.global.mask == 0 {
            return None;
        }
        ARMED.set(std::slice::from_mut(&mut self.interrupt), 0);
        let [function, vector] = [FUNCTION, VECTOR].map(|field| field.of(self.interrupt) as usize);
        Some((function, vector))
    }

    /// A global bit cannot be cleared while its cause stands.
    fn propagate(&mut self) {
        for (leaf, (.., bit)) in self.leaves.iter().zip(LEAVES) {
            self.global.status |= u32::from(leaf.status & leaf.mask != 0) << bit;
        }
    }

    /// Also tells whether it is a status, in which writing ones clears.
    fn register(&mut self, offset: u32) -> Option<(&mut u32, bool)> {
        match offset {
            GLOBAL_STATUS => Some((&mut self.global.status, true)),
            GLOBAL_MASK => Some((&mut self.global.mask, false)),
            INTERRUPT => Some((&mut self.interrupt, false)),
            _ => (self.leaves.iter_mut().zip(LEAVES)).find_map(|(leaf, (status, mask, _))| {
                (offset == status)
                    .then_some((&mut leaf.status, true))
                    .or((offset == mask).then_some((&mut leaf.mask, false)))
            }),
        }
    }
}
