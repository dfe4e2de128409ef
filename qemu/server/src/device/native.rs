// SPDX-License-Identifier: MIT
//! The native card's core on a bus, with ways to make it misbehave.

use scenic_abi::registers::{Features, DOORBELL_BAR, PUSH_BAR, REGISTER_BAR};
use scenic_card::{Card, Config, Progress, Time, Wire};

use super::fault_injection::FaultInjection;
use crate::pci::{Bus, Falsification, SlowDevices};

pub struct Native {
    pub card: Card,
    pub fault_injection: FaultInjection,
    mac: [u8; 6],
}

impl Native {
    pub fn new(mac: [u8; 6]) -> Self {
        Self {
            card: Card::new(Config { mac }),
            fault_injection: FaultInjection::default(),
            mac,
        }
    }

    pub fn read(&mut self, bus: &mut Bus, bar: u32, offset: u64, data: &mut [u8]) -> Option<()> {
        match bar {
            DOORBELL_BAR => {
                bus.activity.doorbell_reads += 1;
                bus.doorbells.as_ref()?.read(offset, data)?;
            }
            REGISTER_BAR => {
                bus.activity.register_reads += 1;
                self.card.read_register(offset, data);
                self.fault_injection.falsify(offset, data);
            }
            // QEMU serves the MSI-X table itself, and passes on only reads of the pending bits.
            _ => data.fill(0),
        }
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
        match bar {
            DOORBELL_BAR => {
                bus.activity.doorbell_writes += 1;
                bus.activity.send_doorbells += u64::from(self.card.is_send_doorbell(offset));
                bus.doorbells.as_ref()?.write(offset, data)?;
            }
            PUSH_BAR => bus.push_window.as_ref()?.write(offset, data)?,
            REGISTER_BAR if self.fault_injection.allows_write(offset, data) => {
                self.card.write_register(bus, now, offset, data);
            }
            _ => {}
        }
        Some(())
    }

    pub fn reset(&mut self, bus: &mut Bus) {
        self.fault_injection.reset();
        (bus.completions_to_garble, bus.events_to_garble) = (0, 0);
        bus.falsification = Falsification::default();
        bus.slow_devices = SlowDevices::default();
        self.card.reset();
    }

    /// Swaps the card for a new one that has no optional parts but these.
    pub fn limit_features(&mut self, bus: &mut Bus, link: bool, features: Features) {
        self.reset(bus);
        self.card = Card::new(Config { mac: self.mac });
        self.card.set_link(bus, link);
        self.card.limit_features(features);
    }

    /// Whether the card can have work, which it cannot do without DMA.
    pub fn is_running(&self, bus: &Bus) -> bool {
        !self.fault_injection.stalled && bus.config.is_bus_master()
    }

    pub fn receive(&mut self, bus: &mut Bus, now: Time, frame: &[u8]) {
        if self.is_running(bus) {
            self.card.receive(bus, now, frame);
        }
    }

    pub fn step(&mut self, bus: &mut Bus, wire: &mut dyn Wire, now: Time) -> Progress {
        if !self.is_running(bus) {
            return Progress::default();
        }
        self.card.step(bus, wire, now)
    }
}
