// SPDX-License-Identifier: MIT

//! The shell's own registers at the start of BAR 4 (`shell_slave.sv`), in both layouts.

use crate::bitstream::{Bitstream, Form, Layout, Rdma, PROBE, VFPGAS};
use crate::network::Network;
use crate::vfpga::{LARGE_PAGES, SMALL_PAGES};
use crate::word::{bit, field, halves, Store};
use crate::xdma::{Channel, Xdma};

const WINDOW: u64 = 0x400;
const DMA_CHANNELS: u64 = 1;
const STREAMS_PER_VFPGA: u64 = 2;
const CARD_STREAMS_PER_VFPGA: u64 = 1;

/// Those that are missing read as 0 in this build, and ignore writes.
enum Register {
    Probe,
    Channels,
    Vfpgas,
    Control,
    Memory,
    ShellPblock,
    Rdma,
    Isolate,
    Reconnect,
    IpAddress,
    MacAddress,
    RdmaMemory,
    Descriptors,
    Beats,
    Frames,
    ArpFrames,
    RoceFrames,
    ReceiveBlocked,
}

fn decode(offset: u64, layout: Layout) -> Option<Register> {
    use Layout::{Fork, Upstream};
    Some(match (offset % WINDOW, layout) {
        (0x00, _) => Register::Probe,
        (0x08, _) => Register::Channels,
        (0x10, _) => Register::Vfpgas,
        (0x18, _) => Register::Control,
        (0x20, _) => Register::Memory,
        (0x30, Upstream) => Register::ShellPblock,
        (0x30, Fork) | (0x38, Upstream) => Register::Rdma,
        (0x40, Fork) | (0x48, Upstream) => Register::Isolate,
        (0x48, Fork) | (0x50, Upstream) => Register::Reconnect,
        (0x100, _) => Register::IpAddress,
        (0x108, _) => Register::MacAddress,
        (0x118, _) => Register::RdmaMemory,
        // Those asked for and those done, which here is the same.
        (0x200 | 0x208, _) => Register::Descriptors,
        (0x210, _) => Register::Beats,
        (0x300, _) => Register::Frames,
        (0x308, _) => Register::ArpFrames,
        (0x320, _) => Register::RoceFrames,
        (0x340, _) => Register::ReceiveBlocked,
        _ => return None,
    })
}

pub struct Registers {
    pub bitstream: Bitstream,
    isolated: u64,
    rdma_memory: u64,
}

impl Registers {
    pub fn new(bitstream: Bitstream) -> Self {
        Self {
            bitstream,
            isolated: 0,
            rdma_memory: 0,
        }
    }

    /// One bit for each vFPGA whose SCU is cut off.
    pub fn isolated(&self) -> u64 {
        field(self.isolated, 0, VFPGAS as u32)
    }

    pub fn set_isolated(&mut self, vfpgas: u64) {
        self.isolated = vfpgas;
    }

    pub fn is_isolated(&self, vfpga: usize) -> bool {
        bit(self.isolated, vfpga as u32)
    }

    pub fn read(&self, offset: u64, network: &Network, xdma: &Xdma) -> u64 {
        let Some(register) = decode(offset, self.bitstream.layout) else {
            return 0;
        };
        let [reads, writes] = xdma.traffic(Channel::HostStreams);
        match register {
            Register::Probe => PROBE.into(),
            Register::Channels => DMA_CHANNELS,
            Register::Vfpgas => VFPGAS as u64,
            Register::Control => self.control(),
            Register::Memory => self.memory(),
            Register::ShellPblock => 1,
            Register::Rdma => (self.bitstream.rdma != Rdma::Off).into(),
            Register::RdmaMemory => self.rdma_memory,
            Register::Descriptors => halves(reads.descriptors, writes.descriptors),
            Register::Beats => halves(reads.beats, writes.beats),
            Register::Frames => network.frames.word(),
            Register::ArpFrames => network.arp_frames.word(),
            Register::RoceFrames => network.roce_frames.word(),
            Register::ReceiveBlocked => network.blocked.into(),
            Register::Isolate | Register::Reconnect => 0,
            Register::IpAddress | Register::MacAddress => 0,
        }
    }

    pub fn write(&mut self, offset: u64, store: Store, network: &mut Network) {
        match decode(offset, self.bitstream.layout) {
            Some(Register::Isolate) => self.isolated |= store.bits,
            Some(Register::Reconnect) => self.isolated &= !store.bits,
            Some(Register::IpAddress) => store.apply(&mut network.ip_address),
            Some(Register::MacAddress) => store.apply(&mut network.mac_address),
            Some(Register::RdmaMemory) => store.apply(&mut self.rdma_memory),
            _ => {}
        }
    }

    fn control(&self) -> u64 {
        const BYPASS: u32 = 1 << 1;
        const WRITEBACK: u32 = 1 << 3;
        let wide = u32::from(self.bitstream.form == Form::Wide);
        let (small, large) = (SMALL_PAGES, LARGE_PAGES);
        let small = (small.set_bits << 4) | (small.ways << 8) | (small.page_bits << 20);
        let large = (large.set_bits << 12) | (large.ways << 16) | (large.page_bits << 26);
        (wide | BYPASS | WRITEBACK | small | large).into()
    }

    fn memory(&self) -> u64 {
        const HOST_STREAMS: u64 = 1;
        match self.bitstream.layout {
            Layout::Fork => HOST_STREAMS,
            Layout::Upstream => {
                HOST_STREAMS | (STREAMS_PER_VFPGA << 2) | (CARD_STREAMS_PER_VFPGA << 8)
            }
        }
    }
}
