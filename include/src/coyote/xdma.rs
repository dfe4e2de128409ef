// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The XDMA core: its engines, and the routing of interrupts.

use crate::mmio::{block, fields, ReadOnly, ReadWrite, WriteOnly};

/// Its BAR.
pub const BAR: u8 = 2;
/// The least size of that BAR.
pub const BAR_SIZE: u64 = 64 << 10;

block! {
    /// The start of the BAR.
    pub enum Xdma: [u32; 0x3000]
}

fields! {
    /// Which engine this is.
    pub struct EngineId: u32 {
        /// Its number among those of its direction.
        channel: u8 = 8..=11,
        /// The core's id, and the direction.
        target: u16 = 16..=31,
    }
}

fields! {
    /// What an engine does.
    pub struct EngineControl: u32 {
        /// It runs.
        run / with_run: bool = 0,
        /// It reports that it has stopped.
        report_stopped / with_report_stopped: bool = 1,
        /// It reports each completed descriptor.
        report_completed / with_report_completed: bool = 2,
    }
}

/// One of the engines that the shell feeds with descriptors.
#[derive(Clone, Copy)]
pub struct Engine {
    /// 0 is from the host to the card, and 1 the other way.
    direction: u8,
    channel: u8,
}

impl Engine {
    const CHANNELS: u8 = 3;
    /// How many there are.
    pub const COUNT: usize = 2 * Self::CHANNELS as usize;

    /// All of them, in the order of their offsets.
    #[inline]
    pub fn all() -> impl Iterator<Item = Self> {
        (0..2).flat_map(|direction| {
            (0..Self::CHANNELS).map(move |channel| Self { direction, channel })
        })
    }

    #[inline]
    fn base(self) -> usize {
        0x1000 * usize::from(self.direction) + 0x100 * usize::from(self.channel)
    }

    /// Whether `id` is what this engine's register should hold.
    #[inline]
    pub fn has_id(self, id: EngineId) -> bool {
        id.target() == 0x1fc0 + u16::from(self.direction) && id.channel() == self.channel
    }

    /// Its id.
    #[inline]
    pub fn id(self) -> ReadOnly<Xdma, EngineId> {
        ReadOnly::at(self.base())
    }

    /// Starts and stops it.
    #[inline]
    pub fn control(self) -> ReadWrite<Xdma, EngineControl> {
        ReadWrite::at(self.base() + 0x04)
    }

    /// Its status. Reading does not clear it.
    #[inline]
    pub fn status(self) -> ReadOnly<Xdma, u32> {
        ReadOnly::at(self.base() + 0x40)
    }
}

fields! {
    /// A set of user interrupts.
    pub struct Interrupts: u32 {
        /// Bit *n* is that of vFPGA *n*.
        lines / with_lines: u16 = 0..=15,
    }
}

/// Unmasks these interrupts.
pub const INTERRUPT_ENABLE: WriteOnly<Xdma, Interrupts> = WriteOnly::at(0x2008);
/// Masks these interrupts.
pub const INTERRUPT_DISABLE: WriteOnly<Xdma, Interrupts> = WriteOnly::at(0x200c);
/// The interrupts that wait for an acknowledgement.
pub const INTERRUPT_REQUESTS: ReadOnly<Xdma, Interrupts> = ReadOnly::at(0x2040);
/// The MSI-X vectors of the first four user interrupts, a byte each.
pub const INTERRUPT_VECTORS: WriteOnly<Xdma, u32> = WriteOnly::at(0x2080);
