// SPDX-License-Identifier: MIT

//! What the parts of the shell reach beyond themselves.

use scenic_card::{DmaError, Time};

use crate::fault_injection::FaultInjection;
use crate::host::Host;
use crate::violation::{Direction, Violation};
use crate::xdma::{Channel, Xdma};

/// What the model counts for tests. No register shows these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ModelCounters {
    /// Commands posted, lost ones included.
    pub commands: u64,
    /// The highest fill of a command FIFO.
    pub most_waiting: usize,
    /// Commands that found their FIFO full.
    pub commands_lost: u64,
    /// Frames that have wholly landed in the ring.
    pub frames_written: u64,
    /// Frames for the host that found no ring, or no room in the SCU's FIFO.
    pub frames_discarded: u64,
    /// Frames written to a slot whose header still said "filled".
    pub overwritten: u64,
    /// Translations that found no TLB entry.
    pub page_faults: u64,
    /// Valid TLB entries that were pushed out.
    pub evictions: u64,
}

pub struct Env<'a> {
    pub host: &'a mut dyn Host,
    pub now: Time,
    pub xdma: &'a mut Xdma,
    pub fault_injection: &'a mut FaultInjection,
    pub counters: &'a mut ModelCounters,
    pub violations: &'a mut Vec<Violation>,
}

impl Env<'_> {
    pub fn report(&mut self, violation: Violation) {
        self.violations.push(violation);
    }

    /// Transfers wait while this is false.
    pub fn can_move(&self, channel: Channel, direction: Direction) -> bool {
        self.host.is_bus_master() && self.xdma.is_running(channel, direction)
    }

    /// The shell has no way to learn that a transfer failed, so it goes on as if none did.
    pub fn read(&mut self, channel: Channel, address: u64, data: &mut [u8]) {
        let result = self.host.read(address, data);
        self.account(channel, Direction::Read, address, data.len(), result);
    }

    pub fn write(&mut self, channel: Channel, address: u64, data: &[u8]) {
        let result = self.host.write(address, data);
        self.account(channel, Direction::Write, address, data.len(), result);
    }

    fn account(
        &mut self,
        channel: Channel,
        direction: Direction,
        address: u64,
        len: usize,
        result: Result<(), DmaError>,
    ) {
        self.xdma.count(channel, direction, len);
        if result.is_err() {
            self.report(Violation::UnmappedMemory { direction, address });
        }
    }
}
