// SPDX-License-Identifier: MIT

//! The host-networking SCU (`vfpga_top.svh`) and its registers
//! (`host_networking_axi_ctrl_parser.sv`).

use std::ops::Range;

use scenic_card::Progress;

use super::interrupts::Interrupts;
use super::receiver::{Receiver, Settings};
use super::transmitter::Transmitter;
use super::Services;
use crate::bitstream::{ScuVersion, CONTEXTS, VIRTUAL_ADDRESS_BITS};
use crate::env::Env;
use crate::network::Network;
use crate::word::{field, Store};

const REGISTERS: usize = 8;

const CONTEXT: usize = 0;
const BASE: usize = 1;
const STRIDE: usize = 2;
const SLOTS: usize = 3;
const PRODUCER: usize = 4;
// Word 5 takes a consumer index, which no logic reads.
const FRAMES_UNANNOUNCED: usize = 6;
const IDLE_CLOCKS: usize = 7;

pub struct HostNetworking {
    registers: [u64; REGISTERS],
    receiver: Box<Receiver>,
    transmitter: Transmitter,
}

impl HostNetworking {
    pub fn new(version: ScuVersion) -> Self {
        Self {
            registers: [0; REGISTERS],
            receiver: Box::new(Receiver::new(version)),
            transmitter: Transmitter::default(),
        }
    }

    pub fn reset(&mut self, interrupts: &mut Interrupts) {
        self.registers = [0; REGISTERS];
        self.receiver.reset(interrupts);
        self.transmitter = Transmitter::default();
    }

    pub fn read(&self, word: usize) -> u64 {
        match word % REGISTERS {
            PRODUCER => field(self.receiver.producer(), 0, u32::BITS),
            _ => 0,
        }
    }

    pub fn write(&mut self, word: usize, store: Store) {
        store.apply(&mut self.registers[word % REGISTERS]);
    }

    pub fn has_ring(&self) -> bool {
        self.settings().base != 0
    }

    pub fn has_room(&self) -> bool {
        self.receiver.has_room()
    }

    pub fn write_in_flight(&self) -> Option<Range<u64>> {
        self.receiver.write_in_flight()
    }

    /// Tells whether it keeps the frame.
    pub fn accept(&mut self, frame: &[u8]) -> bool {
        if self.has_ring() {
            self.receiver.accept(frame);
        }
        self.has_ring()
    }

    pub fn run(
        &mut self,
        services: &mut Services,
        network: &mut Network,
        env: &mut Env,
    ) -> Progress {
        let mut progress = self.receiver.run(&self.settings(), services, env);
        progress.worked |= self.transmitter.run(services, network, env);
        network.blocked &= !self.has_room();
        progress
    }

    fn settings(&self) -> Settings {
        let address_sized = |word: usize| field(self.registers[word], 0, VIRTUAL_ADDRESS_BITS);
        Settings {
            context: self.registers[CONTEXT] as usize % CONTEXTS,
            base: address_sized(BASE),
            stride: address_sized(STRIDE),
            slots: address_sized(SLOTS),
            frames_unannounced: self.registers[FRAMES_UNANNOUNCED] as u32,
            idle_clocks: self.registers[IDLE_CLOCKS] as u32,
        }
    }
}
