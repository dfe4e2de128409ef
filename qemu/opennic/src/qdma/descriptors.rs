// SPDX-License-Identifier: MIT

//! A descriptor ring of either direction: its contexts, its doorbell and the fetch.

use super::context::{hardware, software, Context};
use super::errors::{Error, Errors};
use super::globals::Globals;
use super::ring::Ring;
use crate::violation::Violation;

const ALIGNMENT: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Transmit,
    Receive,
}

#[derive(Clone, Default)]
pub struct Descriptors {
    pub software: Context,
    pub hardware: Context,
    pub credit: Context,
}

impl Descriptors {
    pub fn is_running(&self) -> bool {
        self.software.has(software::ENABLED) && !self.software.has(software::ERROR)
    }

    pub fn function(&self) -> usize {
        self.software.get(software::FUNCTION)
    }

    pub fn consumer(&self) -> usize {
        self.hardware.get(hardware::CONSUMER)
    }

    pub fn available(&self, ring: Ring) -> usize {
        ring.distance(self.consumer(), self.software.get(software::PRODUCER))
    }

    pub fn consume(&mut self, ring: Ring) {
        let next = ring.next(self.consumer());
        self.hardware.set(hardware::CONSUMER, next);
    }

    /// The hardware context, with the flags that follow from the indices.
    pub fn progress(&self) -> Context {
        let mut context = self.hardware;
        let waiting = self.consumer() != self.software.get(software::PRODUCER);
        context.set(hardware::RUNNING, self.is_running().into());
        context.set(hardware::PENDING, (self.is_running() && waiting).into());
        context
    }

    /// The ring, or why the shell's build of QDMA cannot serve it.
    pub fn ring(&self, direction: Direction, globals: &Globals) -> Result<Ring, &'static str> {
        let context = &self.software;
        let base = context.address(software::BASE);
        let entry_size = 8 << context.get(software::DESCRIPTOR_SIZE);
        // Only the receive engine gives credits. The shell ties off the ports for them and bypass.
        let (right_size, gets_credits) = match direction {
            Direction::Transmit => (16, false),
            Direction::Receive => (8, true),
        };
        if context.has(software::MEMORY_MAPPED) || context.has(software::BYPASS) {
            Err("asks for memory-mapped or bypass mode")
        } else if context.has(software::AGGREGATE) {
            Err("asks for an interrupt ring, which is not modelled")
        } else if entry_size != right_size {
            Err("has the wrong descriptor size")
        } else if context.has(software::FETCH_ON_CREDIT) != gets_credits {
            Err("must fetch on credit if it receives, and only then")
        } else if base % ALIGNMENT != 0 {
            Err("has a ring that is not aligned to 4 KiB")
        } else {
            let size = globals.ring_size(context.get(software::RING_SIZE));
            Ring::new(base, entry_size, size)
        }
    }

    /// Takes a producer index. One that is outside the ring or overtakes the consumer is an error.
    pub fn produce(
        &mut self,
        queue: usize,
        ring: Ring,
        index: u16,
        errors: &mut Errors,
    ) -> Result<(), Violation> {
        let waiting = ring.distance(self.consumer(), index.into());
        if usize::from(index) >= ring.entries || waiting < self.available(ring) {
            self.software
                .set(software::ERROR, software::DESCRIPTOR_ERROR);
            errors.raise(Error::BAD_PRODUCER);
            return Err(Violation::BadProducer { queue, index });
        }
        self.software.set(software::PRODUCER, index.into());
        Ok(())
    }
}
