// SPDX-License-Identifier: MIT

//! The XDMA core in descriptor bypass: engines that only start and stop, and user interrupts.
//!
//! The core is closed, so this follows how Coyote configures it (`cr_pci.tcl`), wires it
//! (`static_top_tmplt.txt`) and uses it (`pci_xdma.c`).

use crate::bitstream::BEAT;
use crate::host::Host;
use crate::violation::Direction;
use crate::word::{bit, field, Store};

const CHANNELS: usize = 3;
const USER_INTERRUPTS: u32 = 16;
const VECTOR_BITS: u32 = 5;

/// Bits 15:12 of an offset choose one of these, and each repeats that number in its identifier.
mod target {
    pub const TO_CARD: u64 = 0;
    pub const TO_HOST: u64 = 1;
    pub const INTERRUPTS: u64 = 2;
    pub const CONFIGURATION: u64 = 3;
}

const IDENTIFIER: u64 = 0x00;
const FAMILY_AND_VERSION: u64 = 0x1fc0_0006;
const IS_STREAM: u64 = 1 << 15;
/// An engine's control bits and the interrupt enables are both written through these three.
const ASSIGN: u64 = 0x04;
const SET: u64 = 0x08;
const CLEAR: u64 = 0x0c;

const RUN_BIT: u32 = 0;
const ALIGNMENTS: u64 = 0x4c;
/// Any address and any length, with 64 address bits.
const BYTE_ALIGNED: u64 = 0x0001_0140;

const REQUESTS: u64 = 0x40;
const PENDING: u64 = 0x48;
const FIRST_VECTORS: u64 = 0x80;
const LAST_VECTORS: u64 = 0x8c;

/// What a pair of engines is wired to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    HostStreams = 0,
    /// Towards the host it carries the writebacks.
    StaticLayer = 2,
}

/// What the shell's statistics have seen of one engine.
#[derive(Clone, Copy, Default)]
pub struct Traffic {
    pub descriptors: u32,
    pub beats: u32,
}

#[derive(Default)]
pub struct Xdma {
    /// By direction and channel.
    control: [[u64; CHANNELS]; 2],
    traffic: [[Traffic; CHANNELS]; 2],
    enabled: u64,
    vectors: [u64; USER_INTERRUPTS as usize / 4],
    lines: u64,
    /// The lines whose message has gone out since they were last low or disabled.
    announced: u64,
}

impl Xdma {
    /// A PCI reset. The statistics are in the fabric, which it does not reach.
    pub fn reset(&mut self) {
        *self = Self {
            traffic: self.traffic,
            ..Self::default()
        };
    }

    pub fn read(&self, offset: u64) -> u64 {
        let (target, channel, register) = decode(offset);
        let identifier = FAMILY_AND_VERSION | (target << 16) | ((channel as u64) << 8);
        match (target, channel) {
            (target::TO_CARD | target::TO_HOST, ..CHANNELS) => match register {
                IDENTIFIER => identifier | IS_STREAM,
                ASSIGN | SET | CLEAR => self.control[target as usize][channel],
                ALIGNMENTS => BYTE_ALIGNED,
                _ => 0,
            },
            (target::INTERRUPTS, 0) => match register {
                IDENTIFIER => identifier,
                ASSIGN | SET | CLEAR => self.enabled,
                REQUESTS => self.lines & self.enabled,
                PENDING => self.lines,
                FIRST_VECTORS..=LAST_VECTORS => self.vectors[vector_word(register)],
                _ => 0,
            },
            (target::CONFIGURATION, 0) if register == IDENTIFIER => identifier,
            _ => 0,
        }
    }

    pub fn write(&mut self, offset: u64, store: Store) {
        let (target, channel, register) = decode(offset);
        let bits = match (target, channel, register) {
            (target::INTERRUPTS, 0, FIRST_VECTORS..=LAST_VECTORS) => {
                return store.apply(&mut self.vectors[vector_word(register)]);
            }
            (target::INTERRUPTS, 0, _) => &mut self.enabled,
            (target::TO_CARD | target::TO_HOST, ..CHANNELS, _) => {
                &mut self.control[target as usize][channel]
            }
            _ => return,
        };
        match register {
            ASSIGN => store.apply(bits),
            SET => *bits |= store.bits,
            CLEAR => *bits &= !store.bits,
            _ => {}
        }
        self.enabled = field(self.enabled, 0, USER_INTERRUPTS);
    }

    pub fn is_running(&self, channel: Channel, direction: Direction) -> bool {
        bit(self.control[direction as usize][channel as usize], RUN_BIT)
    }

    /// One bit for each engine that runs, with those towards the card lowest.
    pub fn running(&self) -> u64 {
        let engines = (0..).zip(self.control.as_flattened());
        engines
            .map(|(number, &control)| field(control, RUN_BIT, 1) << number)
            .sum()
    }

    pub fn count(&mut self, channel: Channel, direction: Direction, len: usize) {
        let traffic = &mut self.traffic[direction as usize][channel as usize];
        traffic.descriptors = traffic.descriptors.wrapping_add(1);
        traffic.beats = traffic.beats.wrapping_add(len.div_ceil(BEAT) as u32);
    }

    /// Towards the card, and towards the host.
    pub fn traffic(&self, channel: Channel) -> [Traffic; 2] {
        self.traffic.map(|engines| engines[channel as usize])
    }

    /// Takes the levels of the user interrupts, and sends a message for each that has risen.
    pub fn sample(&mut self, lines: u64, host: &mut dyn Host) {
        self.lines = lines;
        let requests = lines & self.enabled;
        self.announced &= requests;
        let due = requests & !self.announced;
        if due == 0 || !host.is_bus_master() {
            return;
        }
        for line in (0..USER_INTERRUPTS).filter(|&line| bit(due, line)) {
            let vector = field(self.vectors[line as usize / 4], line % 4 * 8, VECTOR_BITS);
            self.announced |= u64::from(host.interrupt(vector as u16)) << line;
        }
    }
}

fn decode(offset: u64) -> (u64, usize, u64) {
    let channel = field(offset, 8, 4) as usize;
    (field(offset, 12, 4), channel, field(offset, 0, 8))
}

fn vector_word(register: u64) -> usize {
    (register - FIRST_VECTORS) as usize / size_of::<u32>()
}
