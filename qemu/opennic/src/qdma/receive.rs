// SPDX-License-Identifier: MIT

//! The card-to-host stream engine, fed by `qdma_subsystem_c2h.sv`.

use super::context::{completion, prefetch, software};
use super::descriptors::Direction;
use super::errors::Error;
use super::globals::{FRAMES_ACCEPTED, FRAMES_DROPPED};
use super::Qdma;
use crate::adapter::Received;
use crate::bitstream::BEAT;
use crate::env::Env;
use crate::violation::Violation;

const MOST_BUFFERS: usize = 31;

enum Placement {
    Written,
    Dropped,
    DescriptorError,
}

impl Qdma {
    pub(super) fn ring_receive(&mut self, queue: usize, value: u32) -> Result<(), Violation> {
        let descriptors = &mut self.queues[queue].receive;
        if !descriptors.is_running() {
            return Ok(());
        }
        let ring = descriptors.ring(Direction::Receive, &self.globals);
        let ring = ring.map_err(|why| Violation::BadContext { queue, why })?;
        descriptors.produce(queue, ring, value as u16, &mut self.errors)
    }

    /// Whether a fatal error has stopped all reception.
    pub fn is_halted(&self) -> bool {
        self.halted
    }

    /// The function whose DMA a frame for this queue takes, if the queue is set up.
    pub fn receiver(&self, queue: usize) -> Option<usize> {
        let descriptors = &self.queues.get(queue)?.receive;
        let function = descriptors.function();
        (descriptors.is_running() && function < self.maps.len()).then_some(function)
    }

    pub fn receive(&mut self, queue: usize, frame: Received, env: &mut Env<'_>) {
        let Received {
            mut bytes,
            announced,
        } = frame;
        // The shell derives the last beat's fill from the length, so only whole beats can differ.
        if announced.div_ceil(BEAT) != bytes.len().div_ceil(BEAT) {
            return self.halt();
        }
        bytes.resize(announced, 0);
        self.globals.count(FRAMES_ACCEPTED);
        self.frame_number = self.frame_number.wrapping_add(1);
        match self.place(queue, &bytes, env) {
            Placement::Written => {
                env.counters.frames_written += 1;
                self.complete(queue, announced as u16, false, env);
            }
            Placement::DescriptorError => self.fail_receive(queue, announced as u16, env),
            Placement::Dropped => {
                env.counters.frames_dropped += 1;
                self.globals.count(FRAMES_DROPPED);
                if env.fault_injection.orphan_completions && self.receiver(queue).is_some() {
                    self.complete(queue, announced as u16, false, env);
                }
            }
        }
    }

    pub(super) fn halt(&mut self) {
        self.halted = true;
        self.errors.raise(Error::LENGTH);
        self.errors.raise(Error::FATAL_LENGTH);
    }

    pub(super) fn fail_receive(&mut self, queue: usize, length: u16, env: &mut Env<'_>) {
        let context = &mut self.queues[queue].receive.software;
        context.set(software::ERROR, software::DESCRIPTOR_ERROR);
        self.complete(queue, length, true, env);
        let kind = completion::DESCRIPTOR_ERROR;
        self.fail_completions(queue, kind, Error::RECEIVE_DESCRIPTOR);
    }

    /// Fills as many buffers as the frame needs, or none.
    fn place(&mut self, number: usize, frame: &[u8], env: &mut Env<'_>) -> Placement {
        if self.receiver(number).is_none() || !env.host.is_bus_master() {
            return Placement::Dropped;
        }
        let queue = &mut self.queues[number];
        let ring = queue.receive.ring(Direction::Receive, &self.globals);
        let (Ok(ring), true) = (ring, queue.prefetch.has(prefetch::VALID)) else {
            return Placement::Dropped;
        };
        let size = (self.globals).buffer_size(queue.prefetch.get(prefetch::BUFFER_SIZE));
        if size == 0 || queue.prefetch.has(prefetch::BYPASS) {
            let why = "asks for empty buffers or for bypass mode";
            env.violations
                .push(Violation::BadContext { queue: number, why });
            return Placement::Dropped;
        }
        let pieces = frame.chunks(size);
        if pieces.len() > MOST_BUFFERS {
            self.errors.raise(Error::DESCRIPTOR_COUNT);
            return Placement::Dropped;
        }
        if pieces.len() > queue.receive.available(ring) {
            return Placement::Dropped;
        }
        for piece in pieces {
            let (mut buffer, descriptor) = ([0; 8], ring.entry(queue.receive.consumer()));
            if env.read(descriptor, &mut buffer).is_err() {
                self.errors.raise(Error::FETCH);
                return Placement::DescriptorError;
            }
            env.write(u64::from_le_bytes(buffer), piece);
            queue.receive.consume(ring);
        }
        Placement::Written
    }
}
