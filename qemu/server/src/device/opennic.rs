// SPDX-License-Identifier: MIT
//! One PCI function of an OpenNIC card. A card with two ports has two, which share the shell.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use scenic_card::{DmaError, Time};
use scenic_opennic::{Bar, Bitstream, MaxFrame, Shell, Status};

use super::violations::Violations;
use crate::pci::Bus;

pub struct Card {
    shell: Shell,
    pub violations: Violations,
}

pub struct OpenNic {
    /// Only threads that hold the engine's lock come here, so none ever waits.
    card: Arc<Mutex<Card>>,
    pub function: usize,
    /// The numbers of function 0's device, and of this one.
    pub first_function: usize,
    number: usize,
}

impl OpenNic {
    pub fn new(number: usize, bitstream: Bitstream) -> Self {
        let card = Card {
            shell: Shell::new(bitstream),
            violations: Violations::default(),
        };
        Self {
            card: Arc::new(Mutex::new(card)),
            function: 0,
            first_function: number,
            number,
        }
    }

    /// The bitstream must have two ports.
    pub fn second_function(&self, number: usize) -> Self {
        Self {
            card: self.card.clone(),
            function: 1,
            first_function: self.number,
            number,
        }
    }

    pub fn card(&self) -> MutexGuard<'_, Card> {
        self.card.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `action` on the shell and this function's number, and records the violations.
    pub fn with<T>(&self, action: impl FnOnce(&mut Shell, usize) -> T) -> T {
        let card = &mut *self.card();
        let result = action(&mut card.shell, self.function);
        for violation in card.shell.take_violations() {
            card.violations.record(self.number, violation);
        }
        result
    }

    pub fn status(&self) -> Status {
        self.card().shell.status(self.function)
    }

    /// The number of ports stays, since the guest has seen the functions.
    pub fn reload(&self, max_frame: MaxFrame) {
        let bitstream = Bitstream {
            max_frame,
            ..self.status().bitstream
        };
        self.with(|shell, _| shell.reload(bitstream));
    }

    pub fn read(
        &self,
        bus: &mut Bus,
        now: Time,
        index: u32,
        offset: u64,
        data: &mut [u8],
    ) -> Option<()> {
        let bar = Bar::with_index(index)?;
        bus.activity.register_reads += 1;
        self.with(|shell, function| shell.read(function, now, bar, offset, data));
        self.trace(index, "read", offset, data);
        Some(())
    }

    pub fn write(&self, now: Time, index: u32, offset: u64, data: &[u8]) -> Option<()> {
        let bar = Bar::with_index(index)?;
        self.trace(index, "write", offset, data);
        self.with(|shell, function| shell.write(function, now, bar, offset, data));
        Some(())
    }

    fn trace(&self, bar: u32, access: &str, offset: u64, data: &[u8]) {
        let value = |high: u64, byte: &u8| (high << 8) | u64::from(*byte);
        log::debug!(
            "card {}: BAR {bar} {access} {offset:#07x} {:#010x}",
            self.number,
            data.iter().rev().fold(0, value)
        );
    }
}

impl scenic_opennic::Host for Bus {
    fn is_bus_master(&self) -> bool {
        self.config.is_bus_master()
    }

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        scenic_card::Host::read(self, address, data)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), DmaError> {
        scenic_card::Host::write(self, address, data, None)
    }

    /// QEMU gives a vector its file when the guest first unmasks it.
    fn interrupt(&mut self, vector: u16) -> bool {
        scenic_card::Host::interrupt(self, vector);
        matches!(self.vectors.get(usize::from(vector)), Some(Some(_)))
    }
}
