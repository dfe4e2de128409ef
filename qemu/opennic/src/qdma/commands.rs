// SPDX-License-Identifier: MIT

//! The window through which a driver reaches the contexts. All functions share it.

use std::time::Duration;

use scenic_card::Time;

use super::context::{completion, prefetch, software, Context, WORDS};
use super::Qdma;
use crate::field::{bits, Field};
use crate::violation::Violation;

pub const DATA: u32 = 0x804;
const MASKS: u32 = 0x824;
pub const COMMAND: u32 = 0x844;

const BUSY: u32 = 1;
const SELECTOR: Field = bits(4, 1);
const OPERATION: Field = bits(6, 5);
const QUEUE: Field = bits(17, 7);

const CLEAR: u32 = 0;
const WRITE: u32 = 1;
const READ: u32 = 2;

const RECEIVE_SOFTWARE: u32 = 0;
const TRANSMIT_SOFTWARE: u32 = 1;
const RECEIVE_HARDWARE: u32 = 2;
const TRANSMIT_HARDWARE: u32 = 3;
const RECEIVE_CREDIT: u32 = 4;
const TRANSMIT_CREDIT: u32 = 5;
const COMPLETION: u32 = 6;
const PREFETCH: u32 = 7;
const FUNCTION_MAP: u32 = 12;

/// A command is busy for one poll or for this long, so a driver that does not wait is found out.
const COMMAND_TIME: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Window {
    data: Context,
    masks: [u32; WORDS],
    command: u32,
    pub done_at: Option<Time>,
}

impl Window {
    pub fn read(&mut self, now: Time, offset: u32) -> u32 {
        match offset {
            ..MASKS => self.data.0[(offset - DATA) as usize / 4],
            MASKS..COMMAND => self.masks[(offset - MASKS) as usize / 4],
            _ if self.done_at.is_none() => self.command,
            _ => {
                self.done_at = Some(now);
                self.command | BUSY
            }
        }
    }

    pub fn write(&mut self, now: Time, offset: u32, value: u32) -> Result<(), Violation> {
        if self.done_at.is_some() {
            let offset = offset.into();
            return Err(Violation::CommandBusy { offset });
        }
        match offset {
            ..MASKS => self.data.0[(offset - DATA) as usize / 4] = value,
            MASKS..COMMAND => self.masks[(offset - MASKS) as usize / 4] = value,
            _ => (self.command, self.done_at) = (value & !BUSY, Some(now + COMMAND_TIME)),
        }
        Ok(())
    }

    /// Invalidating clears only the flag `valid`, where the context has one.
    fn apply(&mut self, context: &mut Context, valid: Option<Field>) {
        match OPERATION.of(self.command) {
            CLEAR => *context = Context::default(),
            WRITE => {
                for ((word, data), mask) in context.0.iter_mut().zip(self.data.0).zip(self.masks) {
                    *word = *word & !mask | data & mask;
                }
            }
            READ => self.data = *context,
            _ => valid.into_iter().for_each(|flag| context.set(flag, 0)),
        }
    }
}

impl Qdma {
    pub(super) fn run_command(&mut self) -> Result<(), Violation> {
        let window = &mut self.window;
        let [selector, operation, number] =
            [SELECTOR, OPERATION, QUEUE].map(|field| field.of(window.command));
        let number = number as usize;
        if selector == FUNCTION_MAP {
            let map = self.maps.get_mut(number);
            window.apply(map.unwrap_or(&mut Context::default()), None);
            return Ok(());
        }
        let queue = self.queues.get_mut(number);
        let queue = queue.ok_or(Violation::NoQueue { queue: number })?;
        let (context, valid) = match (selector, operation) {
            (RECEIVE_HARDWARE, READ) => (&mut queue.receive.progress(), None),
            (TRANSMIT_HARDWARE, READ) => (&mut queue.transmit.progress(), None),
            (RECEIVE_SOFTWARE, _) => (&mut queue.receive.software, Some(software::ENABLED)),
            (TRANSMIT_SOFTWARE, _) => (&mut queue.transmit.software, Some(software::ENABLED)),
            (RECEIVE_HARDWARE, _) => (&mut queue.receive.hardware, None),
            (TRANSMIT_HARDWARE, _) => (&mut queue.transmit.hardware, None),
            (RECEIVE_CREDIT, _) => (&mut queue.receive.credit, None),
            (TRANSMIT_CREDIT, _) => (&mut queue.transmit.credit, None),
            (COMPLETION, _) => (&mut queue.completion, Some(completion::VALID)),
            (PREFETCH, _) => (&mut queue.prefetch, Some(prefetch::VALID)),
            // Interrupt rings, PASIDs and host profiles are not modelled.
            _ => (&mut Context::default(), None),
        };
        window.apply(context, valid);
        match (selector, operation) {
            (_, READ) => {}
            (TRANSMIT_SOFTWARE, _) => {
                (queue.report_due, queue.unreported) = (false, 0);
                queue.stalled &= !matches!(operation, CLEAR | WRITE);
                if let Some(frame) = &mut self.outgoing {
                    frame.abandoned |= frame.queue == number;
                }
            }
            (COMPLETION, _) => (queue.failure_due, queue.timer) = (false, None),
            _ => {}
        }
        let functions = [
            queue.transmit.function(),
            queue.receive.function(),
            queue.completion.get(completion::FUNCTION),
        ];
        if operation == WRITE && functions.iter().any(|&named| named >= self.maps.len()) {
            let why = "names a function that is not built";
            return Err(Violation::BadContext { queue: number, why });
        }
        Ok(())
    }
}
