// SPDX-License-Identifier: MIT
//! The Coyote shell on a bus, and the record of what its driver did wrong.

use scenic_card::{DmaError, Progress, Time, Wire};
use scenic_shell::{Bar, Bitstream, Shell};

use super::violations::Violations;
use crate::pci::Bus;

pub struct Coyote {
    pub shell: Shell,
    pub violations: Violations,
    number: usize,
}

impl Coyote {
    pub fn new(number: usize, bitstream: Bitstream) -> Self {
        Self {
            shell: Shell::new(bitstream),
            violations: Violations::default(),
            number,
        }
    }

    pub fn reload(&mut self, bitstream: Bitstream) {
        self.shell = Shell::new(bitstream);
    }

    pub fn read(&mut self, bus: &mut Bus, bar: u32, offset: u64, data: &mut [u8]) -> Option<()> {
        bus.activity.register_reads += 1;
        self.shell.read(Bar::with_index(bar)?, offset, data);
        self.record_violations();
        Some(())
    }

    pub fn write(
        &mut self,
        bus: &mut Bus,
        now: Time,
        bar: u32,
        offset: u64,
        data: &[u8],
    ) -> Option<()> {
        self.shell
            .write(bus, now, Bar::with_index(bar)?, offset, data);
        self.record_violations();
        Some(())
    }

    pub fn receive_burst(&mut self, bus: &mut Bus, now: Time, frame: &[u8], count: u16) {
        self.shell.receive_burst(bus, now, frame, count);
        self.record_violations();
    }

    pub fn step(&mut self, bus: &mut Bus, wire: &mut dyn Wire, now: Time) -> Progress {
        let progress = self.shell.step(bus, wire, now);
        self.record_violations();
        progress
    }

    fn record_violations(&mut self) {
        for violation in self.shell.take_violations() {
            self.violations.record(self.number, violation);
        }
    }
}

impl scenic_shell::Host for Bus {
    fn is_bus_master(&self) -> bool {
        self.config.is_bus_master()
    }

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        scenic_card::Host::read(self, address, data)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), DmaError> {
        scenic_card::Host::write(self, address, data, None)
    }

    fn peek(&self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        self.memory.read(address, data).map_err(|_| DmaError)
    }

    /// QEMU gives a vector its file when the guest first unmasks it.
    fn interrupt(&mut self, vector: u16) -> bool {
        scenic_card::Host::interrupt(self, vector);
        matches!(self.vectors.get(usize::from(vector)), Some(Some(_)))
    }
}
