// SPDX-License-Identifier: MIT
//! The native card's core on a bus, with ways to make it misbehave.

use scenic_abi::command::qp::{FIRST_ETHERNET_QP, GSI_QP};
use scenic_abi::registers::{Features, DOORBELL_BAR, PUSH_BAR, REGISTER_BAR};
use scenic_card::{Card, Config, Profile, Progress, Time, Wire};

use super::fault_injection::FaultInjection;
use super::late_writes::LateWrites;
use crate::engine::Polling;
use crate::pci::{Bus, Falsification, SlowDevices};

pub struct Native {
    pub card: Card,
    pub fault_injection: FaultInjection,
    pub late_writes: LateWrites,
}

impl Native {
    pub fn new(mac: [u8; 6], profile: Profile) -> Self {
        Self {
            card: Card::with_profile(Config { mac }, profile),
            fault_injection: FaultInjection::default(),
            late_writes: LateWrites::default(),
        }
    }

    pub fn read(
        &mut self,
        bus: &mut Bus,
        now: Time,
        bar: u32,
        offset: u64,
        data: &mut [u8],
    ) -> Option<()> {
        match bar {
            DOORBELL_BAR => {
                bus.activity.doorbell_reads += 1;
                bus.doorbells.as_ref()?.read(offset, data)?;
            }
            REGISTER_BAR => {
                bus.activity.register_reads += 1;
                self.card.read_register(now, offset, data);
                self.fault_injection.falsify(offset, data);
                if let Some(write) = self.late_writes.read(offset, data) {
                    self.write_register(bus, now, write.offset, &write.data);
                }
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
                let is_send = self.card.watched_doorbells().any(|(at, _)| at == offset);
                bus.activity.send_doorbells += u64::from(is_send);
                bus.doorbells.as_ref()?.write(offset, data)?;
            }
            PUSH_BAR => bus.push_window.as_ref()?.write(offset, data)?,
            REGISTER_BAR if !self.late_writes.hold(offset, data) => {
                self.write_register(bus, now, offset, data);
            }
            _ => {}
        }
        Some(())
    }

    fn write_register(&mut self, bus: &mut Bus, now: Time, offset: u64, data: &[u8]) {
        if self.fault_injection.allows_write(offset, data) {
            self.card.write_register(bus, now, offset, data);
        }
    }

    pub fn reset(&mut self, bus: &mut Bus) {
        self.late_writes.discard();
        self.fault_injection.reset();
        (bus.completions_to_garble, bus.events_to_garble) = (0, 0);
        bus.falsification = Falsification::default();
        bus.slow_devices = SlowDevices::default();
        self.card.reset();
    }

    /// Resets the card, which then has only these of its optional parts.
    pub fn limit_features(&mut self, bus: &mut Bus, features: Features) {
        self.card.limit_features(features);
        self.reset(bus);
    }

    /// Whether the card can have work, which it cannot do without DMA.
    pub fn is_running(&self, bus: &Bus) -> bool {
        !self.fault_injection.stalled && bus.config.is_bus_master()
    }

    /// What the card may have to do without any sign that wakes the engine.
    pub fn polling(&self, bus: &Bus) -> Polling {
        // QP1 is always there, and is seldom used before another QP exists.
        let is_rdma = |(_, qp)| qp != GSI_QP && qp < FIRST_ETHERNET_QP;
        if !self.is_running(bus) {
            Polling::None
        } else if self.card.watched_doorbells().any(is_rdma) {
            Polling::Rdma
        } else if self.card.asks_for_wake() {
            Polling::BusyEthernet
        } else {
            Polling::Ethernet
        }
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
