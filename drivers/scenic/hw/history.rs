// SPDX-License-Identifier: GPL-2.0

//! The latest commands, for debugging.

use super::CommandError;
use kernel::{
    fmt,
    seq_file::{seq_print, SeqFile},
    time::Delta,
};
use scenic_abi::command::Opcode;

const KEPT: usize = 64;

#[derive(Clone, Copy)]
pub(super) struct Record {
    pub(super) opcode: Opcode,
    pub(super) object: u32,
    pub(super) outcome: Result<(), CommandError>,
    pub(super) duration: Delta,
}

/// Prints how a command has ended.
pub(super) struct StatusName(pub(super) Result<(), CommandError>);

impl fmt::Debug for StatusName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Ok(()) => out.write_str("Success"),
            Err(CommandError::Refused(status)) => status.fmt(out),
            Err(CommandError::Dead) => out.write_str("none"),
        }
    }
}

/// It outlasts resets, so it shows what led up to one.
pub(super) struct History {
    /// Command `n` since probe is at `n % KEPT`.
    records: [Option<Record>; KEPT],
    count: usize,
}

impl History {
    pub(super) fn new() -> impl pin_init::Init<Self> {
        pin_init::init!(Self {
            records <- pin_init::init_array_from_fn(|_| None),
            count: 0,
        })
    }

    pub(super) fn add(&mut self, record: Record) {
        self.records[self.count % KEPT] = Some(record);
        self.count = self.count.wrapping_add(1);
    }

    /// Prints a line for each command, the oldest first.
    pub(super) fn show(&self, out: &SeqFile) {
        for number in self.count.saturating_sub(KEPT)..self.count {
            let Some(record) = self.records[number % KEPT] else {
                continue;
            };
            let (opcode, object) = (record.opcode, record.object);
            seq_print!(out, "{} {:?} object={}", number, opcode, object);
            seq_print!(out, " status={:?}", StatusName(record.outcome));
            seq_print!(out, " us={}\n", record.duration.as_micros_ceil());
        }
    }
}
