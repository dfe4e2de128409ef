// SPDX-License-Identifier: MIT

//! Cuts transfers into pages, and holds them at a TLB miss (`tlb_fsm.sv`).

use std::collections::VecDeque;
use std::ops::Range;

use super::interrupts::{Cause, Interrupts, Invalidation};
use super::tlb::{Tlb, LARGE_PAGES, SMALL_PAGES};
use crate::bitstream::{BEAT, VIRTUAL_ADDRESS_BITS};
use crate::env::Env;
use crate::violation::{Direction, Violation};
use crate::word::field;
use crate::xdma::Channel;

/// The depth of the queues through which the host's answers and invalidations arrive.
const QUEUED_ORDERS: usize = 4;

/// Bytes at a virtual address, on their way to or from an SCU.
pub struct Transfer {
    pub direction: Direction,
    pub context: usize,
    address: u64,
    len: usize,
    done: usize,
    faulted: bool,
}

impl Transfer {
    pub fn new(direction: Direction, context: usize, address: u64, len: usize) -> Self {
        Self {
            direction,
            context,
            address,
            len,
            done: 0,
            faulted: false,
        }
    }

    pub fn size(&self) -> usize {
        self.len
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.len as u64)
    }
}

/// What a transfer does next.
pub enum Step {
    /// Move these of its bytes, which lie at this DMA address.
    Move(u64, Range<usize>),
    Wait,
    Done,
    /// The host has refused to mend its page fault.
    Dropped,
}

pub struct Mmu {
    pub small: Tlb,
    pub large: Tlb,
    /// By direction, whether to try again. One that comes with no fault is kept for the next.
    answers: [VecDeque<bool>; 2],
    invalidations: VecDeque<Invalidation>,
    locked: bool,
}

impl Mmu {
    pub fn new() -> Self {
        Self {
            small: Tlb::new(SMALL_PAGES),
            large: Tlb::new(LARGE_PAGES),
            answers: Default::default(),
            invalidations: VecDeque::new(),
            locked: false,
        }
    }

    pub fn reset(&mut self) {
        self.answers = Default::default();
        self.invalidations.clear();
        self.locked = false;
    }

    pub fn resolve_fault(&mut self, direction: Direction, retry: bool) {
        let answers = &mut self.answers[direction as usize];
        if answers.len() < QUEUED_ORDERS {
            answers.push_back(retry);
        }
    }

    pub fn toggle_lock(&mut self) {
        self.locked = !self.locked;
    }

    pub fn invalidate(&mut self, invalidation: Invalidation) {
        if self.invalidations.len() < QUEUED_ORDERS {
            self.invalidations.push_back(invalidation);
        }
    }

    /// Ends the oldest invalidation, unless DMA is in flight to its addresses.
    pub fn finish_invalidation(&mut self, in_flight: Option<Range<u64>>) -> Option<Invalidation> {
        let fenced = &self.invalidations.front()?.addresses;
        if in_flight.is_some_and(|busy| busy.start < fenced.end && fenced.start < busy.end) {
            return None;
        }
        self.invalidations.pop_front()
    }

    pub fn advance(
        &mut self,
        transfer: &mut Transfer,
        interrupts: &mut Interrupts,
        env: &mut Env,
    ) -> Step {
        let Transfer {
            direction,
            context,
            len,
            done,
            ..
        } = *transfer;
        if transfer.faulted {
            match self.answers[direction as usize].pop_front() {
                None => return Step::Wait,
                Some(false) => return Step::Dropped,
                Some(true) => transfer.faulted = false,
            }
        }
        if done == len {
            return Step::Done;
        }
        if self.locked {
            return Step::Wait;
        }

        let address = transfer.address.wrapping_add(done as u64);
        let address = field(address, 0, VIRTUAL_ADDRESS_BITS);
        let large = self.large.translate(address, context);
        let Some(page) = large.or_else(|| self.small.translate(address, context)) else {
            transfer.faulted = true;
            env.counters.page_faults += 1;
            env.report(Violation::TlbMiss {
                direction,
                address,
                context,
            });
            let len = (len - done) as u32;
            interrupts.raise(Cause::Fault {
                direction,
                address,
                context,
                len,
            });
            return self.advance(transfer, interrupts, env);
        };
        if !env.can_move(Channel::HostStreams, direction) {
            return Step::Wait;
        }
        transfer.done = len.min(done + page.room);
        // Streams are handed out in whole beats, and nothing shifts the bytes that are left over.
        if transfer.done < len && page.room % BEAT != 0 {
            env.report(Violation::SplitBeat { address });
        }
        Step::Move(page.address, done..transfer.done)
    }
}
