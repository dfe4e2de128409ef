// SPDX-License-Identifier: MIT

//! The QDMA core in BAR 0, as its guide (PG302) and libqdma describe it.
//!
//! A register access only changes state. All DMA happens in the turn of the function that a
//! queue's context names.

mod commands;
mod completions;
mod context;
mod descriptors;
mod errors;
mod globals;
mod interrupts;
mod receive;
mod ring;
mod transmit;

use std::collections::BTreeSet;

use scenic_card::Time;

use self::commands::{Window, COMMAND, DATA};
use self::context::{completion, function_map, software, Context};
use self::descriptors::Descriptors;
use self::errors::{Error, Errors};
use self::globals::Globals;
use self::interrupts::Interrupts;
use self::transmit::Outgoing;
use crate::bitstream::QUEUES;
use crate::env::Env;
use crate::fault_injection::QdmaError;
use crate::violation::Violation;

const DOORBELLS: u32 = 0x1_8000;
const DOORBELLS_END: u32 = 0x2_0000;
const DOORBELL_STRIDE: u32 = 16;

#[derive(Clone, Default)]
struct Queue {
    transmit: Descriptors,
    receive: Descriptors,
    prefetch: Context,
    completion: Context,
    /// Descriptors sent since the last status record, and whether the next one is due.
    unreported: usize,
    report_due: bool,
    /// Whether the completion ring's status record has yet to show its error.
    failure_due: bool,
    timer: Option<Time>,
    stalled: bool,
}

pub struct Qdma {
    globals: Globals,
    errors: Errors,
    window: Window,
    interrupts: Interrupts,
    /// By function.
    maps: Vec<Context>,
    queues: Vec<Queue>,
    /// The queues that may have something to do.
    busy: BTreeSet<usize>,
    next_turn: usize,
    outgoing: Option<Outgoing>,
    /// The shell numbers the frames of all queues together, from 1.
    frame_number: u16,
    halted: bool,
}

impl Qdma {
    pub fn new(functions: usize) -> Self {
        Self {
            globals: Globals::default(),
            errors: Errors::default(),
            window: Window::default(),
            interrupts: Interrupts::new(functions),
            maps: vec![Context::default(); functions],
            queues: vec![Queue::default(); QUEUES],
            busy: BTreeSet::new(),
            next_turn: 0,
            outgoing: None,
            frame_number: 0,
            halted: false,
        }
    }

    pub fn read(&mut self, function: usize, now: Time, offset: u32) -> u32 {
        match offset {
            DATA..=COMMAND => self.window.read(now, offset),
            _ => globals::identity(offset, function, self.maps.len())
                .or_else(|| self.errors.read(offset))
                .unwrap_or(self.globals.read(offset)),
        }
    }

    pub fn write(
        &mut self,
        function: usize,
        now: Time,
        offset: u32,
        value: u32,
    ) -> Result<(), Violation> {
        match offset {
            DATA..=COMMAND => self.window.write(now, offset, value),
            DOORBELLS..DOORBELLS_END => self.ring(function, offset - DOORBELLS, value),
            _ => {
                self.errors.write(offset, value);
                self.globals.write(offset, value);
                Ok(())
            }
        }
    }

    /// Runs the context command if its time has come.
    pub fn finish_command(&mut self, now: Time) -> Option<Result<(), Violation>> {
        self.window.done_at.take_if(|due| *due <= now)?;
        Some(self.run_command())
    }

    pub fn command_deadline(&self) -> Option<Time> {
        self.window.done_at
    }

    /// Sends the function's status records and interrupts, and gives the time of the next timer.
    pub fn report(&mut self, env: &mut Env<'_>) -> Option<Time> {
        let mut deadline = None;
        let mut busy = std::mem::take(&mut self.busy);
        busy.retain(|&number| {
            self.report_transmit(number, env);
            self.moderate(number, env);
            let queue = &self.queues[number];
            let functions = [
                queue.transmit.function(),
                queue.completion.get(completion::FUNCTION),
            ];
            if functions[1] == env.function {
                deadline = Time::earlier(deadline, queue.timer);
            }
            // Only its own function can tell that a queue has nothing left to do.
            let is_foreign = |named: &usize| *named != env.function && *named < self.maps.len();
            functions.iter().any(is_foreign)
                || queue.timer.is_some()
                || self.waiting_ring(number).is_some()
        });
        self.busy = busy;
        if let Some((function, vector)) = self.errors.take_interrupt() {
            self.interrupts.raise(function, vector, env);
        }
        self.interrupts.send(env);
        deadline
    }

    /// Gives `None` if the function has no such queue running.
    pub fn inject(&mut self, error: QdmaError, env: &mut Env<'_>) -> Option<()> {
        let function = env.function;
        let find = |qdma: &Self, doorbell: u16, runs: fn(&Queue) -> bool| {
            let number = qdma.mapped(function, doorbell.into());
            number.filter(|&number| runs(&qdma.queues[number]))
        };
        let sends = |queue: &Queue| queue.transmit.is_running();
        let completes = |queue: &Queue| queue.completion.has(completion::VALID);
        match error {
            QdmaError::Overflow(queue) => self.overflow(find(self, queue, completes)?, env),
            QdmaError::Completion(queue) => {
                self.fail_receive(find(self, queue, completes)?, 0, env)
            }
            QdmaError::Fetch(queue) => {
                let number = find(self, queue, sends)?;
                self.fail_transmit(number, software::DESCRIPTOR_ERROR, Error::FETCH);
            }
            QdmaError::Stall(queue) => {
                let number = find(self, queue, sends)?;
                self.queues[number].stalled = true;
            }
            QdmaError::Length => self.halt(),
            QdmaError::Ram => self.errors.raise(Error::RAM_CORRECTED),
        }
        Some(())
    }

    /// How many of the function's transmit queues, and of its receive queues, can still do DMA.
    pub fn enabled_queues(&self, function: usize) -> (usize, usize) {
        let enabled = |ring: &Descriptors| {
            ring.software.has(software::ENABLED) && ring.function() == function
        };
        let queues = || self.queues.iter();
        (
            queues().filter(|queue| enabled(&queue.transmit)).count(),
            queues().filter(|queue| enabled(&queue.receive)).count(),
        )
    }

    fn ring(&mut self, function: usize, offset: u32, value: u32) -> Result<(), Violation> {
        let doorbell = (offset / DOORBELL_STRIDE) as usize;
        let Some(queue) = self.mapped(function, doorbell) else {
            self.errors.raise(Error::QUEUE_RANGE);
            return Err(Violation::UnmappedDoorbell { function, doorbell });
        };
        match offset % DOORBELL_STRIDE {
            0x4 => self.ring_transmit(queue, value),
            0x8 => self.ring_receive(queue, value),
            0xc => self.ring_completions(queue, value),
            _ => Ok(()),
        }
    }

    /// The absolute number of one of a function's queues.
    fn mapped(&self, function: usize, queue: usize) -> Option<usize> {
        let map = &self.maps[function];
        let number = map.get(function_map::FIRST) + queue;
        (queue < map.get(function_map::COUNT) && number < QUEUES).then_some(number)
    }
}
