// SPDX-License-Identifier: MIT

//! The completion engine, which also moderates a queue's status record and interrupt.

use super::context::completion::*;
use super::context::Context;
use super::errors::Error;
use super::globals::Globals;
use super::ring::Ring;
use super::Qdma;
use crate::env::Env;
use crate::field::{bit, bits, Field};
use crate::violation::Violation;

/// Where the doorbell has the settings that a full update takes.
const UPDATES: [(Field, Field); 5] = [
    (bits(19, 16), THRESHOLD),
    (bits(23, 20), TIMER),
    (bits(26, 24), TRIGGER),
    (bit(27), STATUS),
    (bit(28), INTERRUPT),
];

/// The other triggers are off, and the user logic's, which the shell never pulls.
const EVERY: usize = 1;
const COUNT: usize = 2;
const TIME: usize = 4;
const TIME_OR_COUNT: usize = 5;

fn ring(context: &Context, globals: &Globals) -> Result<Ring, &'static str> {
    if context.has(AGGREGATE) {
        return Err("asks for an interrupt ring, which is not modelled");
    }
    if context.has(ENTRY_SIZE) {
        return Err("has completions of more than the shell's 8 bytes");
    }
    let size = globals.ring_size(context.get(RING_SIZE));
    Ring::new(context.address(BASE) << 6, 8, size)
}

fn unread(context: &Context, ring: Ring) -> usize {
    ring.distance(context.get(CONSUMER), context.get(PRODUCER))
}

impl Qdma {
    /// Any consumer index tells QDMA that the last interrupt has been served.
    pub(super) fn ring_completions(&mut self, queue: usize, value: u32) -> Result<(), Violation> {
        let context = &mut self.queues[queue].completion;
        if !context.has(VALID) {
            self.errors.raise(Error::INVALID_QUEUE);
            return Ok(());
        }
        let ring = ring(context, &self.globals);
        let ring = ring.map_err(|why| Violation::BadContext { queue, why })?;
        context.set(ARMED, 1);
        let index = value as u16;
        let read = ring.distance(context.get(CONSUMER), index.into());
        let overtakes = read > unread(context, ring) && !context.has(NO_OVERFLOW_CHECK);
        if usize::from(index) >= ring.entries || overtakes {
            self.fail_completions(queue, BAD_CONSUMER, Error::BAD_CONSUMER);
            return Err(Violation::BadConsumer { queue, index });
        }
        context.set(CONSUMER, index.into());
        if context.has(FULL_UPDATE) {
            for (from, to) in UPDATES {
                context.set(to, from.of(value) as usize);
            }
        }
        self.busy.insert(queue);
        Ok(())
    }

    /// Writes the entry for the latest frame. The shell supplies all but the colour and the error.
    pub(super) fn complete(&mut self, queue: usize, length: u16, error: bool, env: &mut Env<'_>) {
        let context = &mut self.queues[queue].completion;
        let (Ok(ring), true) = (ring(context, &self.globals), context.has(VALID)) else {
            return;
        };
        if context.get(FUNCTION) != env.function {
            let why = "has its completions in another function than its buffers";
            return env.violations.push(Violation::BadContext { queue, why });
        }
        if unread(context, ring) == ring.entries - 1 && !context.has(NO_OVERFLOW_CHECK) {
            return self.overflow(queue, env);
        }
        let entry = ((context.get(COLOUR) as u64) << 1)
            | (u64::from(error) << 2)
            | ((queue as u64) << 16)
            | (u64::from(env.fault_injection.length.tell(length)) << 32)
            | (u64::from(self.frame_number) << 48);
        let producer = context.get(PRODUCER);
        env.write(ring.entry(producer), &entry.to_le_bytes());
        context.set(PRODUCER, ring.next(producer));
        if ring.next(producer) == 0 {
            context.set(COLOUR, context.get(COLOUR) ^ 1);
        }
        self.busy.insert(queue);
    }

    pub(super) fn overflow(&mut self, queue: usize, env: &mut Env<'_>) {
        env.counters.overflows += 1;
        self.fail_completions(queue, OVERFLOW, Error::OVERFLOW);
    }

    pub(super) fn fail_completions(&mut self, number: usize, kind: usize, error: Error) {
        self.errors.raise(error);
        let queue = &mut self.queues[number];
        if queue.completion.has(VALID) {
            queue.completion.set(VALID, 0);
            queue.completion.set(ERROR, kind);
            queue.failure_due = true;
            self.busy.insert(number);
        }
    }

    /// Writes the status record and interrupts if a trigger says so, or else runs the timer.
    pub(super) fn moderate(&mut self, number: usize, env: &mut Env<'_>) {
        let queue = &mut self.queues[number];
        let context = &mut queue.completion;
        if context.get(FUNCTION) != env.function {
            return;
        }
        let (failed, timer) = (std::mem::take(&mut queue.failure_due), queue.timer.take());
        let Ok(ring) = ring(context, &self.globals) else {
            return;
        };
        let (unread, armed) = (unread(context, ring), context.has(ARMED));
        if !failed {
            if !context.has(VALID) || !armed || unread == 0 {
                return;
            }
            let trigger = context.get(TRIGGER);
            let many = unread > self.globals.threshold(context.get(THRESHOLD));
            let due = timer.unwrap_or(env.now + self.globals.timer(context.get(TIMER)));
            match trigger {
                EVERY => {}
                COUNT | TIME_OR_COUNT if many => {}
                TIME | TIME_OR_COUNT if due <= env.now => {}
                TIME | TIME_OR_COUNT => return queue.timer = Some(due),
                _ => return,
            }
        }
        context.set(ARMED, 0);
        if context.has(STATUS) {
            let fields = [(PRODUCER, 0), (CONSUMER, 16), (COLOUR, 32), (ERROR, 35)];
            let record = fields.map(|(field, shift)| (context.get(field) as u64) << shift);
            env.write(ring.status(), &record.iter().sum::<u64>().to_le_bytes());
        }
        if context.has(INTERRUPT) && armed {
            let vector = context.get(VECTOR);
            self.interrupts.raise(env.function, vector, env);
        }
    }
}
