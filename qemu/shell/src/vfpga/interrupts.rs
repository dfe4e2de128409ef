// SPDX-License-Identifier: MIT

//! A vFPGA's one interrupt line, and the causes that queue for it (`cnfg_slave_avx.sv`).

use std::collections::VecDeque;

use std::ops::Range;

use crate::bitstream::{LENGTH_BITS, VIRTUAL_ADDRESS_BITS};
use crate::violation::Direction;
use crate::word::{field, halves, Store};

/// How many causes of one kind can wait. An SCU does not look for room, so its next is lost.
const QUEUE_DEPTH: usize = 16;
const CODE_SHIFT: u32 = 16;
const CODE_BITS: u32 = 16;
/// The MMU has room for an invalidation, and for the answer to a fault.
const READY: u64 = 0b11 << 32;
const FAULT_IN_HOST_STREAM: u64 = 1 << 48;
const FAULT_IN_A_WRITE: u64 = 1 << 56;

/// A fence, which the host puts after it has removed entries. It removes none itself.
pub struct Invalidation {
    pub owner: u32,
    pub addresses: Range<u64>,
    /// Whether it ends in an interrupt.
    pub is_last: bool,
}

#[derive(Clone, Copy)]
pub enum Cause {
    Invalidated {
        owner: u32,
    },
    Fault {
        direction: Direction,
        address: u64,
        context: usize,
        len: u32,
    },
    Notification {
        context: usize,
        value: u32,
    },
}

impl Cause {
    /// Lower ones go first.
    fn rank(self) -> usize {
        match self {
            Self::Invalidated { .. } => 0,
            Self::Fault { direction, .. } => 1 + direction as usize,
            Self::Notification { .. } => 3,
        }
    }
}

/// The details outlast the acknowledgement, and each cause replaces only its own.
#[derive(Default)]
pub struct Interrupts {
    queues: [VecDeque<Cause>; 4],
    pending: bool,
    /// What the host has stored. The cause's code shares the first word, so a store can wipe it.
    written: [u64; 4],
    fault_flags: u64,
    context: u32,
    owner: u32,
    address: u64,
    len: u32,
    value: u32,
    /// Of invalidations, faults and notifications.
    counts: [u32; 3],
}

impl Interrupts {
    pub fn raise(&mut self, cause: Cause) {
        let queue = &mut self.queues[cause.rank()];
        if queue.len() < QUEUE_DEPTH {
            queue.push_back(cause);
        }
    }

    pub fn is_pending(&self) -> bool {
        self.pending
    }

    pub fn acknowledge(&mut self) {
        self.pending = false;
    }

    /// Brings the next cause forward, unless one is still pending.
    pub fn latch(&mut self) {
        if self.pending {
            return;
        }
        let Some(cause) = self.queues.iter_mut().find_map(VecDeque::pop_front) else {
            return;
        };
        let (code, counter) = match cause {
            Cause::Invalidated { owner } => {
                self.owner = owner;
                (2, 0)
            }
            Cause::Fault {
                direction,
                address,
                context,
                len,
            } => {
                (self.address, self.context, self.len) = (address, context as u32, len);
                self.fault_flags = match direction {
                    Direction::Read => FAULT_IN_HOST_STREAM,
                    Direction::Write => FAULT_IN_HOST_STREAM | FAULT_IN_A_WRITE,
                };
                (3, 1)
            }
            Cause::Notification { context, value } => {
                (self.context, self.value) = (context as u32, value);
                (4, 2)
            }
        };
        self.written[0] = code << CODE_SHIFT;
        self.counts[counter] = self.counts[counter].wrapping_add(1);
        self.pending = true;
    }

    pub fn read(&self, word: usize) -> u64 {
        let code = field(self.written[0], CODE_SHIFT, CODE_BITS);
        let words = [
            (code << CODE_SHIFT) | READY | self.fault_flags,
            halves(self.context, self.owner),
            self.address,
            halves(self.len, self.value),
        ];
        words[word]
    }

    pub fn write(&mut self, word: usize, store: Store) {
        store.apply(&mut self.written[word]);
    }

    /// The invalidation that the host has described in these registers.
    pub fn invalidation(&self, is_last: bool) -> Invalidation {
        let start = field(self.written[2], 0, VIRTUAL_ADDRESS_BITS);
        Invalidation {
            owner: (self.written[1] >> u32::BITS) as u32,
            addresses: start..start + field(self.written[3], 0, LENGTH_BITS),
            is_last,
        }
    }

    pub fn count(&self, word: usize) -> u64 {
        self.counts.get(word).map_or(0, |&count| count.into())
    }
}
