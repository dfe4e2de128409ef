// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The shell's own registers: its resets, and each port's queues and RSS.

use super::cmac::{self, Cmac};
use crate::mmio::{block, fields, Array, ReadOnly, ReadWrite, Reader, Register, Value, WriteOnly};

/// Its BAR.
pub const BAR: u8 = 2;
/// The size of that BAR.
pub const BAR_SIZE: u64 = 4 << 20;
/// The size of the system registers at the start of the BAR, which no reset affects.
pub const SYSTEM_BLOCK_SIZE: usize = 0x1000;
/// What a register block returns for an offset that it cannot read.
pub const UNDECODED: u32 = 0xdead_beef;
/// The value of [`RECONIC_VERSION`].
pub const RECONIC_ID: u32 = 0x1108_2022;

block! {
    /// The whole BAR.
    pub enum Shell: [u32; 4 << 20]
}

block! {
    /// What the shell keeps for one PCI function. [`Port::function`] places it.
    pub enum Function: [u32; 0x1000]
}

fields! {
    /// When the bitstream was built. Each field is two decimal digits, so print it in hexadecimal.
    pub struct BuildTime: u32 {
        /// The minute.
        minute: u8 = 0..=7,
        /// The hour.
        hour: u8 = 8..=15,
        /// The day of the month.
        day: u8 = 16..=23,
        /// The month. There is no year.
        month: u8 = 24..=31,
    }
}

fields! {
    /// The state of the whole shell.
    pub struct SystemStatus: u32 {
        /// Every part has left its reset.
        ready: bool = 0,
    }
}

fields! {
    /// The QDMA queues of a function. The shell sends no frame from a queue outside every range.
    pub struct QueueRange: u32 {
        /// How many there are.
        count / with_count: u16 = 0..=15,
        /// The first one.
        first / with_first: u16 = 16..=31,
    }
}

/// See [`BuildTime`].
pub const BUILD_TIME: ReadOnly<Shell, BuildTime> = ReadOnly::at(0x00);
/// Any write resets QDMA's engines, both ports and the plug-ins. It reads as [`UNDECODED`].
pub const SYSTEM_RESET: ReadWrite<Shell, u32> = ReadWrite::at(0x04);
/// See [`SystemStatus`].
pub const SYSTEM_STATUS: ReadOnly<Shell, SystemStatus> = ReadOnly::at(0x08);
/// Each bit resets a part. See [`Port::cmac_bit`].
pub const PART_RESET: WriteOnly<Shell, u32> = WriteOnly::at(0x0c);
/// Each bit says that the part has left its reset.
pub const PART_STATUS: ReadOnly<Shell, u32> = ReadOnly::at(0x10);
/// The same for the plug-ins.
pub const PLUGIN_STATUS: ReadOnly<Shell, u32> = ReadOnly::at(0x18);
/// RecoNIC's version. What a read does in OpenNIC depends on its plug-ins.
pub const RECONIC_VERSION: ReadOnly<Shell, u32> = ReadOnly::at(0x10_2000);

/// See [`QueueRange`].
pub const QUEUES: ReadWrite<Function, QueueRange> = ReadWrite::at(0x000);
/// The queue, counted from the range's first, for each value of the hash's lowest 7 bits.
pub const RSS_TABLE: Array<ReadWrite<Function, u32>> = Array::at(0x400, 128);
/// The key of the hash.
pub const RSS_KEY: Array<ReadWrite<Function, u32>> = Array::at(0x600, 10);

/// A network port, and the PCI function that serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Port {
    /// That of function 0, which every bitstream has.
    First = 0,
    /// That of function 1.
    Second = 1,
}

impl Port {
    /// Both of them.
    pub const ALL: [Self; 2] = [Self::First, Self::Second];

    /// The port of the function with this PCI device id.
    pub fn from_device_id(id: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|port| port.device_id() == id)
    }

    /// The PCI device id of its function. Coyote and RecoNIC have the first port's too.
    pub const fn device_id(self) -> u16 {
        match self {
            Self::First => 0x903f,
            Self::Second => 0x913f,
        }
    }

    /// Its number, which is also its function's.
    pub const fn number(self) -> u8 {
        self as u8
    }

    /// The other one.
    pub const fn other(self) -> Self {
        match self {
            Self::First => Self::Second,
            Self::Second => Self::First,
        }
    }

    /// Whether the bitstream has it.
    pub fn exists(self, shell: &impl Reader<Block = Shell>) -> bool {
        shell.read(self.cmac(cmac::VERSION)) == cmac::CORE_VERSION
    }

    /// Its CMAC, in [`PART_RESET`] and [`PART_STATUS`].
    pub const fn cmac_bit(self) -> u32 {
        0x10 << (4 * self as u32)
    }

    /// Its packet adapter, in the same two.
    pub const fn adapter_bit(self) -> u32 {
        self.cmac_bit() << 1
    }

    /// A register of its function.
    #[inline]
    pub const fn function<V: Value, const READ: bool, const WRITE: bool>(
        self,
        register: Register<Function, V, READ, WRITE>,
    ) -> Register<Shell, V, READ, WRITE> {
        register.within(0x1000 + 0x1000 * self as usize)
    }

    /// A register of its CMAC or its packet adapter.
    #[inline]
    pub const fn cmac<V: Value, const READ: bool, const WRITE: bool>(
        self,
        register: Register<Cmac, V, READ, WRITE>,
    ) -> Register<Shell, V, READ, WRITE> {
        register.within(0x8000 + 0x4000 * self as usize)
    }
}
