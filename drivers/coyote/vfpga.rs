// SPDX-License-Identifier: GPL-2.0

//! What the shell puts around each vFPGA: a TLB, a command block and a window onto its SCU.

use kernel::prelude::*;
use kext::pci::Bar;
use scenic_abi::{
    coyote::vfpga::{
        self as regs, CompletionCounts, FaultContext, InterruptControl, InterruptStatus, TlbKey,
        TlbPage, Transfer, HOST_STREAM, PAGE_SHIFT,
    },
    mmio::{ReadOnly, Reader, Value, Writer},
};

/// The context that the driver's transfers run in. Coyote's own software hands them out from 0, so
/// the last is the least likely to have TLB entries left.
pub(crate) const CONTEXT: u8 = 63;
/// Removing a TLB entry takes the owner that inserted it. No process has this id.
const OWNER: u32 = 0x5ce1_c000;
/// Removal disregards the context, so another context's scratch entry needs an owner of its own.
const SCRATCH_OWNER: u32 = OWNER + 1;

const COMPLETIONS: ReadOnly<regs::Vfpga, CompletionCounts> =
    regs::COMPLETIONS.get::<{ CONTEXT as usize }>();

/// The running counts of the context's transfers that have finished.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Completions {
    pub(crate) reads: u32,
    pub(crate) writes: u32,
}

/// A transfer that waits because the TLB lacks its page.
#[derive(Clone, Copy)]
pub(crate) struct PageFault {
    pub(crate) address: u64,
    pub(crate) context: u8,
    pub(crate) write: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct Vfpga<'a> {
    bar: &'a Bar,
    base: usize,
}

impl Reader for Vfpga<'_> {
    type Block = regs::Vfpga;

    fn read_raw(&self, offset: usize) -> u64 {
        self.bar.read64(self.base + offset)
    }
}

impl Writer for Vfpga<'_> {
    fn write_raw(&self, offset: usize, bits: u64) {
        self.bar.write64(self.base + offset, bits);
    }
}

impl<'a> Vfpga<'a> {
    pub(crate) fn new(bar: &'a Bar, index: usize) -> Self {
        Self {
            bar,
            base: regs::STRIDE * index,
        }
    }

    /// Reads an SCU whose registers only its user knows.
    pub(crate) fn read_scu(self, offset: usize) -> u64 {
        self.read_raw(regs::SCU + offset)
    }

    pub(crate) fn write_scu(self, offset: usize, value: u64) {
        self.write_raw(regs::SCU + offset, value);
    }

    /// Maps the page at the card's `address` to the one at `dma`.
    pub(crate) fn map(self, address: u64, dma: u64) {
        // Insertion does not look for an entry that is already there.
        self.unmap(address);
        self.insert(OWNER, CONTEXT, address, dma);
    }

    pub(crate) fn unmap(self, address: u64) {
        self.remove(OWNER, address);
    }

    /// Maps the page that `fault` lacks, in whichever context, to the one at `dma`.
    pub(crate) fn map_scratch(self, fault: PageFault, dma: u64) {
        self.insert(SCRATCH_OWNER, fault.context, fault.address, dma);
    }

    pub(crate) fn unmap_scratch(self, address: u64) {
        self.remove(SCRATCH_OWNER, address);
    }

    fn insert(self, owner: u32, context: u8, address: u64, dma: u64) {
        let key = TlbKey::default()
            .with_page(address >> PAGE_SHIFT)
            .with_context(context)
            .with_stream(HOST_STREAM)
            .with_valid(true);
        self.write_tlb(owner, dma >> PAGE_SHIFT, key);
    }

    fn remove(self, owner: u32, address: u64) {
        self.write_tlb(owner, 0, TlbKey::default().with_page(address >> PAGE_SHIFT));
    }

    fn write_tlb(self, owner: u32, page: u64, key: TlbKey) {
        let page = TlbPage::default().with_page(page).with_owner(owner);
        self.write(regs::TLB_PAGE, page);
        self.write(regs::TLB_KEY, key);
    }

    /// Points the four arrays of completion counts, 1 KiB in all, at `dma`. They cannot be turned
    /// off.
    pub(crate) fn set_writeback(self, dma: u64) {
        let arrays = (dma..).step_by(regs::WRITEBACK_SIZE);
        for (base, array) in regs::WRITEBACK_BASES.iter().zip(arrays) {
            self.write(base, array);
        }
    }

    /// Empties the second half of the command, which every later one would repeat.
    pub(crate) fn clear_destination(self) {
        self.write(regs::DESTINATION_CONTROL, Transfer::default());
    }

    /// Has `len` bytes at the card's `address` read into the SCU. The FIFO must have room: a full
    /// one drops the command.
    pub(crate) fn post_read(self, address: u64, len: u32) {
        let control = Transfer::default()
            .with_stream(HOST_STREAM)
            .with_context(CONTEXT)
            .with_length(len)
            .with_last(true)
            .with_start(true);
        self.write(regs::SOURCE_ADDRESS, address);
        self.write(regs::SOURCE_CONTROL, control);
    }

    pub(crate) fn has_commands_waiting(self) -> bool {
        self.read(regs::COMMANDS_QUEUED) != 0
    }

    /// Fails with `ENODEV` if the card does not answer.
    ///
    /// The copies that the card writes back would spare this read, but they pass through a short
    /// queue that drops what does not fit. Nor can a read's answer overtake the data it counts.
    pub(crate) fn completions(self) -> Result<Completions> {
        let counts = self.read(COMPLETIONS);
        // Both counts can be about to wrap, but the FIFO's level is never all ones.
        if counts.bits() == u64::MAX && self.read(regs::COMMANDS_QUEUED) == u64::MAX {
            return Err(ENODEV);
        }
        Ok(Completions {
            reads: counts.reads(),
            writes: counts.writes(),
        })
    }

    /// The cause of the pending interrupt, if that is a page fault.
    pub(crate) fn page_fault(self) -> Option<PageFault> {
        let status = self.read(regs::INTERRUPT_STATUS);
        (status.cause() == InterruptStatus::PAGE_FAULT).then(|| PageFault {
            address: self.read(regs::FAULT_ADDRESS),
            context: self.read(regs::FAULT_CONTEXT).context(),
            write: status.is_write(),
        })
    }

    /// Lets the transfer try again, or drops it. A write must not be dropped: its data would stay
    /// behind, and go to the next write in place of that one's own.
    pub(crate) fn resolve(self, fault: PageFault, retry: bool) {
        let context = FaultContext::default().with_context(fault.context);
        let control = InterruptControl::default()
            .with_resume_read(!fault.write)
            .with_resume_write(fault.write)
            .with_retry(retry);
        self.write(regs::FAULT_CONTEXT, context);
        self.write(regs::INTERRUPT_CONTROL, control);
    }

    /// Ends the pending interrupt, which lets the next one in.
    pub(crate) fn acknowledge(self) {
        let control = InterruptControl::default().with_acknowledge(true);
        self.write(regs::INTERRUPT_CONTROL, control);
    }
}
