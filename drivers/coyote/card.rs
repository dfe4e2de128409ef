// SPDX-License-Identifier: GPL-2.0

//! A card that has been identified: starting its DMA, stopping it, and its interrupts.

use crate::{
    counters::Counters,
    memory::{Memory, RX_RING, RX_SLOTS, SLOT_SIZE},
    shell::Shell,
    vfpga::{Completions, PageFault, Vfpga, CONTEXT},
    xdma::Xdma,
};
use kernel::{
    device::Device,
    io::poll::read_poll_timeout,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
    time::Delta,
};
use kext::{
    binding::Binding,
    dma::{self, DeviceOwned},
    log::refuse_device,
};
use scenic_abi::{
    coyote::{shell::Layout, vfpga::host_network as scu, DEVICE_ID, VENDOR_ID},
    mmio::{Reader, Writer},
};

/// The reference driver's number. The SCU waits for its count to equal it, so a lower one can be
/// missed.
const FRAMES_PER_INTERRUPT: u64 = 32;
/// 10 µs at the usual 250 MHz.
const IDLE_CLOCKS: u64 = 2500;

/// More than the notifications and faults that can be queued.
const MAX_INTERRUPTS: usize = 64;
const QUIESCE_INTERVAL: Delta = Delta::from_millis(1);
const QUIESCE_TIMEOUT: Delta = Delta::from_secs(1);

kext::allow_unsafe_dma!(UNSAFE_DMA);

/// How far the card has come. None of it can be reset.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Position {
    pub(crate) done: Completions,
    /// The slot of the next frame. It moves on before the frame is written.
    pub(crate) slot: u32,
}

pub(crate) struct Card {
    pub(crate) binding: Arc<Binding>,
    pub(crate) shell: Shell,
    xdma: Xdma,
    pub(crate) memory: Arc<DeviceOwned<Memory>>,
    /// The card was stopped with transfers unfinished, which it may go on with at any later start.
    has_stuck_transfers: AtomicFlag,
    pub(crate) counters: Counters,
}

/// The TLBs may hold entries of an earlier driver, which can be neither listed nor cleared. They
/// point to memory that has other uses by now, and only an IOMMU keeps the card from writing there.
fn check_iommu(binding: &Binding) -> Result {
    if dma::is_translated(binding)? {
        return Ok(());
    }
    if !UNSAFE_DMA.is_given() {
        return Err(refuse_device!(
            binding,
            "no translating IOMMU, so stale TLB entries could corrupt memory: \
             turn the IOMMU on, or set allow_unsafe_dma=1"
        ));
    }
    dev_warn!(
        binding.device(),
        "allow_unsafe_dma is set: nothing confines the card's DMA\n"
    );
    Ok(())
}

impl Card {
    /// Writes nothing to a card before it has been recognised.
    pub(crate) fn probe(binding: &Arc<Binding>, layout: Layout) -> Result<Arc<Self>> {
        let (vendor, device) = (
            binding.pci().vendor_id().as_raw(),
            binding.pci().device_id(),
        );
        if (vendor, device) != (VENDOR_ID, DEVICE_ID) {
            return Err(refuse_device!(
                binding,
                "not a Coyote shell on XDMA: its id is {vendor:04x}:{device:04x}, not 10ee:903f"
            ));
        }
        let xdma = Xdma::identify(binding)?;
        let shell = Shell::identify(binding, layout)?;
        let tlb = shell.tlb_shape();
        if !Memory::fits(tlb) {
            return Err(refuse_device!(
                binding,
                "the rings do not fit a TLB of {} sets and {} ways with pages of 2^{} bytes",
                tlb.sets,
                tlb.ways,
                tlb.page_shift
            ));
        }
        check_iommu(binding)?;

        shell.reconnect();
        let index = shell.vfpga(0).read(scu::RING_INDEX);
        if index >= RX_SLOTS.into() {
            return Err(refuse_device!(
                binding,
                "vFPGA 0 has ring index {index:#x}: it is another SCU, or needs its bitstream reloaded"
            ));
        }

        let memory = Arc::new(DeviceOwned::new(binding, Memory::new(binding)?), GFP_KERNEL)?;
        let card = Self {
            binding: binding.clone(),
            counters: Counters::new()?,
            shell,
            xdma,
            memory,
            has_stuck_transfers: AtomicFlag::new(false),
        };
        Ok(Arc::new(card, GFP_KERNEL)?)
    }

    pub(crate) fn device(&self) -> &Device {
        self.binding.device()
    }

    /// The vFPGA of the host-networking SCU.
    pub(crate) fn vfpga(&self) -> Vfpga<'_> {
        self.shell.vfpga(0)
    }

    pub(crate) fn next_slot(&self) -> u32 {
        // CAST: The register has 32 bits.
        self.vfpga().read(scu::RING_INDEX) as u32
    }

    /// Makes the card ready for transfers, all but reception, and returns where it stands.
    ///
    /// It takes nothing for granted, since the shell keeps its state across drivers and resets.
    pub(crate) fn start(&self) -> Result<Position> {
        if !self.shell.is_unchanged() {
            dev_err!(
                self.device(),
                "the card is dead, or has another bitstream\n"
            );
            return Err(ENODEV);
        }
        self.shell.reconnect();
        let vfpga = self.vfpga();
        vfpga.write(scu::RING_BASE, 0);
        vfpga.write(scu::RING_CONTEXT, CONTEXT.into());
        vfpga.write(scu::RING_STRIDE, SLOT_SIZE.try_into()?);
        vfpga.write(scu::RING_SLOTS, RX_SLOTS.into());
        vfpga.write(scu::NOTIFY_FRAMES, FRAMES_PER_INTERRUPT);
        vfpga.write(scu::NOTIFY_IDLE_CLOCKS, IDLE_CLOCKS);
        vfpga.clear_destination();

        // Every address that the card holds is replaced before it may master the bus.
        let writeback = self.memory.writeback_address()?;
        for index in 0..self.shell.vfpga_count() {
            self.shell.vfpga(index).set_writeback(writeback);
        }
        self.memory.map(vfpga);
        self.binding.start_dma()?;
        self.xdma.start();

        self.quiesce(|position| position.slot < RX_SLOTS)
            .inspect_err(|_| self.halt())
    }

    pub(crate) fn start_receiving(&self) {
        // CAST: One page.
        self.vfpga().write(scu::RING_BASE, RX_RING as u64);
    }

    /// Ends reception, waits until the card is at a position that is `finished`, and stops its DMA.
    pub(crate) fn stop(&self, finished: impl Fn(Position) -> bool) {
        self.vfpga().write(scu::RING_BASE, 0);
        // A failure has been logged, and changes nothing of what follows.
        let _ = self.quiesce(finished);
        self.halt();
    }

    fn halt(&self) {
        self.xdma.stop();
        self.binding.stop_dma();
        self.memory.unmap(self.vfpga());
    }

    /// Waits until the card has no commands and stands still, at a position that is `expected`.
    fn quiesce(&self, expected: impl Fn(Position) -> bool) -> Result<Position> {
        let mut before = None;
        let poll = || {
            // Stray transfers need not show in the position, and more may follow.
            let no_strays = self.serve_interrupts().is_ok();
            let idle = no_strays && !self.vfpga().has_commands_waiting();
            let now = Position {
                done: self.vfpga().completions()?,
                slot: self.next_slot(),
            };
            let still = before.replace(now) == Some(now);
            Ok((idle && still && expected(now)).then_some(now))
        };
        let outcome = read_poll_timeout(poll, Option::is_some, QUIESCE_INTERVAL, QUIESCE_TIMEOUT);
        let stuck = outcome == Err(ETIMEDOUT);
        self.has_stuck_transfers.store(stuck, Relaxed);
        if stuck {
            dev_err!(self.device(), "the card does not finish its transfers\n");
        }
        outcome?.ok_or(EIO)
    }

    /// Acknowledges what is pending, and puts back pages that the TLB has evicted. A transfer
    /// outside the driver's memory is the error: a read is dropped, and a write goes to the scratch
    /// page. One caller at a time.
    pub(crate) fn serve_interrupts(&self) -> Result<(), PageFault> {
        let vfpga = self.vfpga();
        let mut outcome = Ok(());
        for _ in (0..MAX_INTERRUPTS).take_while(|_| self.xdma.is_interrupting()) {
            if let Some(fault) = vfpga.page_fault() {
                let ours = fault.context == CONTEXT && self.memory.remap(vfpga, fault.address);
                if !ours && fault.write {
                    self.memory.divert(vfpga, fault);
                }
                vfpga.resolve(fault, ours || fault.write);
                if !ours {
                    outcome = Err(fault);
                }
            }
            vfpga.acknowledge();
        }
        outcome
    }
}

impl Drop for Card {
    fn drop(&mut self) {
        // Transfers that have passed the TLB hold DMA addresses, and nothing recalls them.
        if self.has_stuck_transfers.load(Relaxed) {
            dev_warn!(
                self.device(),
                "leaking the buffers of unfinished transfers\n"
            );
            core::mem::forget(self.memory.clone());
        }
    }
}
