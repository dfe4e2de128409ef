// SPDX-License-Identifier: MIT

//! The host-to-card stream engine. A frame is one descriptor, and all queues share one stream.

use super::context::software;
use super::descriptors::Direction;
use super::errors::Error;
use super::ring::Ring;
use super::Qdma;
use crate::env::Env;
use crate::violation::Violation;

/// A frame that QDMA offers to the shell.
pub struct Outgoing {
    pub queue: usize,
    pub bytes: Vec<u8>,
    /// The half of the descriptor's metadata that the shell takes for the length.
    pub metadata: u16,
    /// Whether its queue has been disabled or made anew since, so that nothing completes.
    pub(super) abandoned: bool,
}

impl Qdma {
    pub(super) fn ring_transmit(&mut self, number: usize, value: u32) -> Result<(), Violation> {
        let queue = &mut self.queues[number];
        if !queue.transmit.is_running() {
            return Ok(());
        }
        let ring = queue.transmit.ring(Direction::Transmit, &self.globals);
        let ring = ring.map_err(|why| Violation::BadContext { queue: number, why })?;
        let armed = software::ARMED.of(value) as usize;
        queue.transmit.software.set(software::ARMED, armed);
        self.busy.insert(number);
        let result = (queue.transmit).produce(number, ring, value as u16, &mut self.errors);
        queue.report_due |= result.is_err();
        result
    }

    /// The frame at the head of the stream. It blocks all others until the shell takes it.
    pub fn outgoing(&self) -> Option<&Outgoing> {
        self.outgoing.as_ref()
    }

    /// Hands that frame over, which completes its descriptor.
    pub fn take_outgoing(&mut self) -> Option<Outgoing> {
        let frame = self.outgoing.take()?;
        let queue = &mut self.queues[frame.queue];
        let ring = queue.transmit.ring(Direction::Transmit, &self.globals);
        if let (Ok(ring), false) = (ring, frame.abandoned) {
            queue.transmit.consume(ring);
            queue.unreported += 1;
            let asks = |flag| queue.transmit.software.has(flag);
            let is_idle = queue.transmit.available(ring) == 0;
            let interval_is_over = queue.unreported >= self.globals.writeback_interval();
            queue.report_due |= asks(software::REPORT_WHEN_IDLE) && is_idle
                || asks(software::REPORT_AT_INTERVALS) && interval_is_over;
            self.busy.insert(frame.queue);
        }
        Some(frame)
    }

    /// Fetches the next frame from this function's queues in turn, and tells whether one had any.
    pub fn fetch(&mut self, env: &mut Env<'_>) -> bool {
        let stalled = env.fault_injection.transmit_stalled;
        if self.outgoing.is_some() || stalled || !env.host.is_bus_master() {
            return false;
        }
        let in_turn = self.busy.range(self.next_turn..);
        let mut in_turn = in_turn.chain(self.busy.range(..self.next_turn));
        let next = in_turn.find_map(|&number| {
            let ring = self.waiting_ring(number)?;
            (self.queues[number].transmit.function() == env.function).then_some((number, ring))
        });
        let Some((number, ring)) = next else {
            return false;
        };
        self.next_turn = number + 1;
        let address = ring.entry(self.queues[number].transmit.consumer());
        let mut descriptor = [0; 16];
        if env.read(address, &mut descriptor).is_err() {
            self.fail_transmit(number, software::DESCRIPTOR_ERROR, Error::FETCH);
            return true;
        }
        let descriptor = u128::from_le_bytes(descriptor);
        let mut bytes = vec![0; usize::from((descriptor >> 32) as u16)];
        if env.read((descriptor >> 64) as u64, &mut bytes).is_err() {
            self.fail_transmit(number, software::DMA_ERROR, Error::PAYLOAD_READ);
            return true;
        }
        self.outgoing = Some(Outgoing {
            queue: number,
            bytes,
            metadata: descriptor as u16,
            abandoned: false,
        });
        true
    }

    /// The ring of a queue that has descriptors to fetch.
    pub(super) fn waiting_ring(&self, number: usize) -> Option<Ring> {
        let queue = &self.queues[number];
        let ring = queue.transmit.ring(Direction::Transmit, &self.globals);
        let runs = queue.transmit.is_running() && !queue.stalled;
        ring.ok()
            .filter(|&ring| runs && queue.transmit.available(ring) > 0)
    }

    pub(super) fn fail_transmit(&mut self, number: usize, kind: usize, error: Error) {
        let queue = &mut self.queues[number];
        queue.transmit.software.set(software::ERROR, kind);
        queue.report_due = true;
        self.errors.raise(error);
        self.busy.insert(number);
    }

    /// Writes the status record if it is due, and interrupts for it once the queue is armed.
    pub(super) fn report_transmit(&mut self, number: usize, env: &mut Env<'_>) {
        let queue = &mut self.queues[number];
        let ring = queue.transmit.ring(Direction::Transmit, &self.globals);
        let (Ok(ring), true) = (ring, queue.transmit.function() == env.function) else {
            return;
        };
        let consumer = queue.transmit.consumer() as u16;
        let context = &mut queue.transmit.software;
        if std::mem::take(&mut queue.report_due) {
            queue.unreported = 0;
            if context.has(software::WRITEBACK) {
                let record = u64::from(context.has(software::ERROR))
                    | (u64::from(env.fault_injection.consumer_index.tell(consumer)) << 16)
                    | ((context.get(software::PRODUCER) as u64) << 32);
                env.write(ring.status(), &record.to_le_bytes());
            }
            context.set(software::INTERRUPT_WAITS, context.get(software::INTERRUPT));
        }
        if context.has(software::INTERRUPT_WAITS) && context.has(software::ARMED) {
            context.set(software::INTERRUPT_WAITS, 0);
            context.set(software::ARMED, 0);
            let vector = context.get(software::VECTOR);
            self.interrupts.raise(env.function, vector, env);
        }
    }
}
