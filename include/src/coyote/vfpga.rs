// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the shell puts around each vFPGA: a TLB, a window onto its SCU and a command block.

use crate::mmio::{block, fields, Array, ReadOnly, ReadWrite, WriteOnly};

/// The block of vFPGA *n* starts at *n* times this in the shell's BAR, so the blocks interleave.
pub const STRIDE: usize = 0x4_0000;
/// Where the SCU's own registers start in the block.
pub const SCU: usize = 0x12_0000;
/// Their size in bytes.
pub const SCU_SIZE: usize = 0x1_0000;
/// The base-2 logarithm of the page size that [`TlbKey`] and [`TlbPage`] are laid out for.
pub const PAGE_SHIFT: u8 = 12;
/// The `stream` of host memory.
pub const HOST_STREAM: u8 = 1;

const TLB: usize = 0x11_0000;
const COMMANDS: usize = 0x100_0000;

block! {
    /// The registers of one vFPGA.
    pub enum Vfpga: [u64; COMMANDS + 0x1000]
}

fields! {
    /// What a TLB entry gives.
    pub struct TlbPage: u64 {
        /// The number of the page, by its DMA address.
        page / with_page: u64 = 0..=31,
        /// The process that inserts it. Only the same one removes it.
        owner / with_owner: u32 = 32..=63,
    }
}

fields! {
    /// What a TLB entry is found by.
    pub struct TlbKey: u64 {
        /// The number of the page, by the card's address.
        page / with_page: u64 = 0..=35,
        /// The context that may use it.
        context / with_context: u8 = 36..=41,
        /// The kind of memory.
        stream / with_stream: u8 = 42..=43,
        /// Inserts the entry. Without this it is removed.
        valid / with_valid: bool = 44,
    }
}

/// The first half of a TLB entry.
pub const TLB_PAGE: WriteOnly<Vfpga, TlbPage> = WriteOnly::at(TLB);
/// The second half. Writing it inserts or removes the entry.
pub const TLB_KEY: WriteOnly<Vfpga, TlbKey> = WriteOnly::at(TLB + 0x08);

fields! {
    /// One half of a command: a read into the SCU, or a write from it.
    pub struct Transfer: u64 {
        /// The kind of memory.
        stream / with_stream: u8 = 8..=9,
        /// The context that it runs in.
        context / with_context: u8 = 10..=15,
        /// It ends a message, and is counted.
        last / with_last: bool = 20,
        /// Queues the command.
        start / with_start: bool = 21,
        /// In bytes.
        length / with_length: u32 = 32..=63,
    }
}

fields! {
    /// Why the vFPGA interrupts.
    pub struct InterruptStatus: u64 {
        /// [`Self::PAGE_FAULT`], or another cause.
        cause: u16 = 16..=31,
        /// The transfer with the fault is a write.
        is_write: bool = 56,
    }
}

impl InterruptStatus {
    /// The cause when the TLB lacks a page.
    pub const PAGE_FAULT: u16 = 3;
}

fields! {
    /// The host's response to an interrupt.
    pub struct InterruptControl: u64 {
        /// Ends the interrupt, which lets the next one in.
        acknowledge / with_acknowledge: bool = 0,
        /// Ends the fault of a read.
        resume_read / with_resume_read: bool = 1,
        /// Ends the fault of a write.
        resume_write / with_resume_write: bool = 2,
        /// The transfer tries again. Without this it is dropped.
        retry / with_retry: bool = 3,
    }
}

fields! {
    /// Whose transfer has a page fault.
    pub struct FaultContext: u64 {
        /// Its context.
        context / with_context: u8 = 0..=5,
    }
}

fields! {
    /// The running counts of a context's transfers that have finished.
    pub struct CompletionCounts: u64 {
        /// Of reads.
        reads: u32 = 0..=31,
        /// Of writes.
        writes: u32 = 32..=63,
    }
}

/// The reading half of a command.
pub const SOURCE_CONTROL: WriteOnly<Vfpga, Transfer> = WriteOnly::at(COMMANDS);
/// The number of commands in the FIFO.
pub const COMMANDS_QUEUED: ReadOnly<Vfpga, u64> = ReadOnly::at(COMMANDS);
/// The card's address to read from.
pub const SOURCE_ADDRESS: WriteOnly<Vfpga, u64> = WriteOnly::at(COMMANDS + 0x08);
/// The writing half of a command.
pub const DESTINATION_CONTROL: WriteOnly<Vfpga, Transfer> = WriteOnly::at(COMMANDS + 0x10);
/// See [`InterruptStatus`].
pub const INTERRUPT_STATUS: ReadOnly<Vfpga, InterruptStatus> = ReadOnly::at(COMMANDS + 0x20);
/// See [`InterruptControl`].
pub const INTERRUPT_CONTROL: WriteOnly<Vfpga, InterruptControl> = WriteOnly::at(COMMANDS + 0x20);
/// It is written back before a fault is ended.
pub const FAULT_CONTEXT: ReadWrite<Vfpga, FaultContext> = ReadWrite::at(COMMANDS + 0x28);
/// The card's address that the TLB lacks.
pub const FAULT_ADDRESS: ReadOnly<Vfpga, u64> = ReadOnly::at(COMMANDS + 0x30);

/// A counter of 32 bits that wraps, and cannot be cleared.
pub type Counter = ReadOnly<Vfpga, u64>;

/// Counts commands.
pub const COMMAND_COUNT: Counter = ReadOnly::at(COMMANDS + 0x40);
/// Counts invalidations of the TLB.
pub const INVALIDATION_COUNT: Counter = ReadOnly::at(COMMANDS + 0x60);
/// Counts page faults.
pub const PAGE_FAULT_COUNT: Counter = ReadOnly::at(COMMANDS + 0x68);
/// Counts the SCU's notifications.
pub const NOTIFICATION_COUNT: Counter = ReadOnly::at(COMMANDS + 0x70);

/// The DMA addresses of the arrays that the completion counts are copied to.
pub const WRITEBACK_BASES: Array<WriteOnly<Vfpga, u64>> = Array::at(COMMANDS + 0x80, 4);
/// The size of each of those arrays, in bytes.
pub const WRITEBACK_SIZE: usize = 0x100;
/// The counts of each context.
pub const COMPLETIONS: Array<ReadOnly<Vfpga, CompletionCounts>> =
    Array::spaced(COMMANDS + 0x800, 64, 32);

/// The registers of the host-networking SCU, which writes received frames to a ring of slots.
pub mod host_network {
    use super::{ReadOnly, Vfpga, WriteOnly, SCU};

    /// The context of the ring's transfers.
    pub const RING_CONTEXT: WriteOnly<Vfpga, u64> = WriteOnly::at(SCU);
    /// The card's address of the ring. Zero stops reception.
    pub const RING_BASE: WriteOnly<Vfpga, u64> = WriteOnly::at(SCU + 0x08);
    /// The size of a slot, in bytes.
    pub const RING_STRIDE: WriteOnly<Vfpga, u64> = WriteOnly::at(SCU + 0x10);
    /// The number of slots.
    pub const RING_SLOTS: WriteOnly<Vfpga, u64> = WriteOnly::at(SCU + 0x18);
    /// The slot of the next frame, in 32 bits.
    pub const RING_INDEX: ReadOnly<Vfpga, u64> = ReadOnly::at(SCU + 0x20);
    /// The SCU interrupts after this many frames.
    pub const NOTIFY_FRAMES: WriteOnly<Vfpga, u64> = WriteOnly::at(SCU + 0x30);
    /// It interrupts for fewer after this many clocks without one.
    pub const NOTIFY_IDLE_CLOCKS: WriteOnly<Vfpga, u64> = WriteOnly::at(SCU + 0x38);
}
