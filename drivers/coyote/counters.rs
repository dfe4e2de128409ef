// SPDX-License-Identifier: GPL-2.0

//! The shell's counters. They have 32 bits and cannot be cleared, so they are summed here from the
//! time of binding. A shell that was built without `EN_STATS` leaves most of them at zero.

use crate::shell::Shell;
use kernel::{
    prelude::*,
    sync::{new_mutex, Mutex},
    time::Delta,
};
use scenic_abi::{
    coyote::{shell as regs, vfpga},
    mmio::Reader,
};

/// The fastest count clocks at 250 MHz, and wrap in 17 s.
pub(crate) const SAMPLE_INTERVAL: Delta = Delta::from_secs(5);

#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// The low half of a shell register.
    Low(regs::Counters),
    High(regs::Counters),
    /// A register in the command block of vFPGA 0.
    Vfpga(vfpga::Counter),
}
use Source::{High, Low, Vfpga};

pub(crate) const COUNTERS: [(&CStr, Source); 24] = [
    (c"shell_rx_frames", Low(regs::FRAMES)),
    (c"shell_tx_frames", High(regs::FRAMES)),
    (c"shell_rx_arp", Low(regs::ARP_PACKETS)),
    (c"shell_tx_arp", High(regs::ARP_PACKETS)),
    (c"shell_rx_icmp", Low(regs::ICMP_PACKETS)),
    (c"shell_tx_icmp", High(regs::ICMP_PACKETS)),
    (c"shell_rx_tcp", Low(regs::TCP_PACKETS)),
    (c"shell_tx_tcp", High(regs::TCP_PACKETS)),
    (c"shell_rx_roce", Low(regs::ROCE_PACKETS)),
    (c"shell_tx_roce", High(regs::ROCE_PACKETS)),
    (c"shell_rx_ib", Low(regs::IB_PACKETS)),
    (c"shell_tx_ib", High(regs::IB_PACKETS)),
    (c"shell_psn_drops", Low(regs::IB_ERRORS)),
    (c"shell_retransmissions", High(regs::IB_ERRORS)),
    (c"dma_read_requests", Low(regs::DMA_REQUESTS)),
    (c"dma_write_requests", High(regs::DMA_REQUESTS)),
    (c"dma_read_completions", Low(regs::DMA_COMPLETIONS)),
    (c"dma_write_completions", High(regs::DMA_COMPLETIONS)),
    (c"dma_read_beats", Low(regs::DMA_BEATS)),
    (c"dma_write_beats", High(regs::DMA_BEATS)),
    (c"vfpga_commands", Vfpga(vfpga::COMMAND_COUNT)),
    (c"vfpga_invalidations", Vfpga(vfpga::INVALIDATION_COUNT)),
    (c"vfpga_page_faults", Vfpga(vfpga::PAGE_FAULT_COUNT)),
    (c"vfpga_notifications", Vfpga(vfpga::NOTIFICATION_COUNT)),
];

type Reading = [u32; COUNTERS.len()];

/// Reads every counter, unless the card does not answer.
fn read(shell: &Shell) -> Option<Reading> {
    let reading = COUNTERS.map(|(_, source)| match source {
        Low(pair) => shell.registers().read(pair).low(),
        High(pair) => shell.registers().read(pair).high(),
        // CAST: The counter has 32 bits.
        Vfpga(counter) => shell.vfpga(0).read(counter) as u32,
    });
    shell.is_unchanged().then_some(reading)
}

struct Sums {
    totals: [u64; COUNTERS.len()],
    /// Absent while the card may be starting over from zero.
    last: Option<Reading>,
    paused: bool,
}

impl Sums {
    fn update(&mut self, shell: &Shell) {
        let now = if self.paused { None } else { read(shell) };
        if let (Some(last), Some(now)) = (self.last, now) {
            for ((total, last), now) in self.totals.iter_mut().zip(last).zip(now) {
                *total = total.wrapping_add(now.wrapping_sub(last).into());
            }
        }
        self.last = now;
    }
}

pub(crate) struct Counters(Pin<KBox<Mutex<Sums>>>);

impl Counters {
    pub(crate) fn new() -> Result<Self> {
        let sums = Sums {
            totals: [0; COUNTERS.len()],
            last: None,
            paused: false,
        };
        KBox::pin_init(new_mutex!(sums), GFP_KERNEL).map(Self)
    }

    /// The totals up to now, in the order of [`COUNTERS`].
    pub(crate) fn sample(&self, shell: &Shell) -> [u64; COUNTERS.len()] {
        let mut sums = self.0.lock();
        sums.update(shell);
        sums.totals
    }

    /// Keeps away from a card that is being reset, or comes back to it.
    pub(crate) fn set_paused(&self, shell: &Shell, paused: bool) {
        let mut sums = self.0.lock();
        sums.paused = paused;
        sums.update(shell);
    }
}
