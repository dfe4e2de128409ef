// SPDX-License-Identifier: GPL-2.0

//! All the memory that the card ever learns of, and where it sees it.
//!
//! The TLB has no access rights, so nothing but these buffers goes into it. The card's addresses:
//!
//! ```text
//! 0          a page of lead-in | receive ring | guard
//! 0x80_0000  transmit slots
//! ```
//!
//! Zeroing the ring's base is what stops reception, and the frames that the SCU holds at that
//! moment are written as if the ring began at 0. With the lead-in mapped, they land in the buffer.

use crate::{
    shell::TlbShape,
    vfpga::{PageFault, Vfpga},
};
use kernel::{
    page::PAGE_SIZE,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{binding::Binding, dma::Buffer};
use scenic_abi::coyote::vfpga::PAGE_SHIFT;

/// The width of a TLB entry's address.
pub(crate) const DMA_BITS: u32 = 44;

pub(crate) const MAX_MTU: u32 = 4096;
/// Holds a slot's header and the largest frame with two VLAN tags and its FCS. The shell splits a
/// transfer at a page's end only if it starts at a multiple of 64.
pub(crate) const SLOT_SIZE: usize = 65 * 64;

/// The reference driver's number. Nothing resets the card's index, and it wraps only on meeting the
/// last slot, so a ring must not be shorter than the one before it.
pub(crate) const RX_SLOTS: u32 = 512;
pub(crate) const RX_RING: usize = PAGE_SIZE;
/// The SCU writes a frame whole, whatever the slot's size. The MAC passes at most 16 KiB.
const RX_GUARD: usize = 64 << 10;
const RX_SIZE: usize = RX_RING + RX_SLOTS as usize * SLOT_SIZE + RX_GUARD;

/// Also the most commands in flight: half of what the FIFO holds.
pub(crate) const TX_SLOTS: u32 = 16;
/// Keeps bit 21 of every address clear. The command block looks for its start bit on the bus
/// whichever bytes are being written.
pub(crate) const TX_BASE: u64 = 0x80_0000;
const TX_SIZE: usize = TX_SLOTS as usize * SLOT_SIZE;

static_assert!(PAGE_SIZE == 1 << PAGE_SHIFT);

pub(crate) struct Memory {
    pub(crate) rx: Buffer,
    pub(crate) tx: Buffer,
    /// Takes the completion counts that the card insists on writing. Nothing reads it.
    writeback: Buffer,
    /// Takes the writes that are meant for none of these buffers. Nothing reads it either.
    scratch: Buffer,
    /// The card's address at which that page was last mapped.
    scratch_address: Atomic<u64>,
}

impl Memory {
    /// Whether such a TLB holds all pages at once.
    pub(crate) fn fits(tlb: TlbShape) -> bool {
        let ways = |size: usize| size.div_ceil(PAGE_SIZE).div_ceil(tlb.sets);
        tlb.page_shift == PAGE_SHIFT && ways(RX_SIZE) + ways(TX_SIZE) <= tlb.ways
    }

    pub(crate) fn new(binding: &Arc<Binding>) -> Result<Self> {
        Ok(Self {
            rx: Buffer::new(binding, RX_SIZE)?,
            tx: Buffer::new(binding, TX_SIZE)?,
            writeback: Buffer::new(binding, PAGE_SIZE)?,
            scratch: Buffer::new(binding, PAGE_SIZE)?,
            scratch_address: Atomic::new(0),
        })
    }

    pub(crate) fn writeback_address(&self) -> Result<u64> {
        self.writeback.address(0)
    }

    /// Each page's address for the card, and its DMA address.
    fn pages(&self) -> impl Iterator<Item = (u64, u64)> + '_ {
        [(0, &self.rx), (TX_BASE, &self.tx)]
            .into_iter()
            .flat_map(|(base, buffer)| (base..).step_by(PAGE_SIZE).zip(buffer.addresses()))
    }

    pub(crate) fn map(&self, vfpga: Vfpga<'_>) {
        self.pages()
            .for_each(|(address, dma)| vfpga.map(address, dma));
    }

    pub(crate) fn unmap(&self, vfpga: Vfpga<'_>) {
        self.pages().for_each(|(address, _)| vfpga.unmap(address));
        vfpga.unmap_scratch(self.scratch_address.load(Relaxed));
    }

    /// Maps the page of `address` again, and returns whether it is one of these.
    pub(crate) fn remap(&self, vfpga: Vfpga<'_>, address: u64) -> bool {
        self.pages()
            .find(|(page, _)| page >> PAGE_SHIFT == address >> PAGE_SHIFT)
            .map(|(page, dma)| vfpga.map(page, dma))
            .is_some()
    }

    /// Maps the scratch page for a write that has faulted. Writes are translated in order, so the
    /// one before it needs its entry no longer.
    pub(crate) fn divert(&self, vfpga: Vfpga<'_>, fault: PageFault) {
        vfpga.unmap_scratch(self.scratch_address.xchg(fault.address, Relaxed));
        for dma in self.scratch.addresses() {
            vfpga.map_scratch(fault, dma);
        }
    }
}
