// SPDX-License-Identifier: MIT

//! What the parts of the shell reach beyond themselves.

use scenic_card::{DmaError, Time};

use crate::fault_injection::FaultInjection;
use crate::host::Host;
use crate::violation::Violation;

/// What the model counts for tests, over all functions. Resets do not clear these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModelCounters {
    /// Context commands.
    pub commands: u64,
    /// Resets of the QDMA subsystem.
    pub qdma_resets: u64,
    /// Frames written to host memory.
    pub frames_written: u64,
    /// Frames that QDMA dropped for want of a queue or of descriptors.
    pub frames_dropped: u64,
    /// Completion rings that overflowed.
    pub overflows: u64,
}

/// The surroundings of one function's turn.
pub struct Env<'a> {
    pub function: usize,
    pub host: &'a mut dyn Host,
    pub now: Time,
    pub fault_injection: &'a mut FaultInjection,
    pub counters: &'a mut ModelCounters,
    pub violations: &'a mut Vec<Violation>,
}

impl Env<'_> {
    pub fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        let violation = Violation::UnmappedRead { address };
        let result = self.host.read(address, data);
        result.inspect_err(|_| self.violations.push(violation))
    }

    /// Writes are posted, so the card never learns that one failed.
    pub fn write(&mut self, address: u64, data: &[u8]) {
        if self.host.is_bus_master() && self.host.write(address, data).is_err() {
            self.violations.push(Violation::UnmappedWrite { address });
        }
    }
}
