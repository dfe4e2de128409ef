// SPDX-License-Identifier: MIT
//! A copy of the shell's registers, and what they mean.
//!
//! Only registers that both layouts have are read, and none that a read changes. The vFPGAs are
//! left alone, because one that is isolated need not answer.

use scenic_abi::coyote::xdma::{self, Engine};
use scenic_abi::coyote::{shell, static_layer, vfpga};
use scenic_abi::mmio::{Reader, Value};
use serde::Serialize;

use super::Layout;
use crate::output::bytes;
use crate::pci::Device;
use crate::probe::{Dump, Mapped, Snapshot};
use crate::Result;

/// Each BAR, with the least size that a shell's has.
pub const BARS: [(usize, u64); 3] = [
    (static_layer::BAR as usize, static_layer::BAR_SIZE),
    (xdma::BAR as usize, xdma::BAR_SIZE),
    (shell::BAR as usize, shell::BAR_SIZE),
];

#[derive(Serialize)]
pub struct Xdma {
    /// How many of the six engines have the id that they should.
    pub engines: usize,
    pub running: usize,
}

impl Xdma {
    pub const ENGINES: usize = Engine::COUNT;

    pub fn read(device: &Device, dumps: &mut Vec<Dump>) -> Result<Self> {
        let bar = Mapped::new(device, xdma::BAR)?;
        let (mut engines, mut running) = (0, 0);
        for engine in Engine::all() {
            let (id, control) = (bar.read(engine.id()), bar.read(engine.control()));
            dumps.push(bar.dump(engine.id().offset(), &[id.bits(), control.bits()]));
            if engine.has_id(id) {
                engines += 1;
                running += usize::from(control.run());
            }
        }
        Ok(Self { engines, running })
    }
}

pub struct Registers {
    static_probe: u32,
    shell: Snapshot<shell::Shell>,
}

/// What both layouts agree on.
#[derive(Serialize)]
pub struct Configuration {
    pub static_probe: u32,
    pub shell_probe: u64,
    pub vfpgas: u64,
    pub dma_channels: u64,
    pub wide_commands: bool,
    pub writeback: bool,
    pub host_streams: bool,
    pub card_memory: bool,
    pub partial_reconfiguration: bool,
    pub small_tlb: Tlb,
    pub large_tlb: Tlb,
}

#[derive(Serialize)]
pub struct Tlb {
    pub sets: u64,
    pub ways: u64,
    pub page_bytes: u64,
}

/// What the rest says, if the card has `layout`.
#[derive(Serialize)]
pub struct Interpretation {
    pub layout: Layout,
    pub rdma: bool,
    pub tcp: bool,
    pub qsfp_port: u64,
    pub contradictions: Vec<&'static str>,
}

impl Registers {
    pub fn read(device: &Device, dumps: &mut Vec<Dump>) -> Result<Self> {
        let layer = Mapped::new(device, static_layer::BAR)?;
        let bar = Mapped::new(device, shell::BAR)?;
        let layer = layer.copy(static_layer::ALL, dumps);
        let shell = bar.copy(shell::CONFIGURATION, dumps);
        for counters in [shell::DMA_COUNTERS, shell::NETWORK_COUNTERS] {
            bar.copy(counters, dumps);
        }
        Ok(Self {
            static_probe: layer.read(static_layer::PROBE),
            shell,
        })
    }

    pub fn are_all_ones(&self) -> bool {
        self.shell.values.iter().all(|&word| word == u64::MAX)
    }

    pub fn configuration(&self) -> Configuration {
        let control = self.shell.read(shell::CONTROL);
        let streams = self.shell.read(shell::STREAMS);
        Configuration {
            static_probe: self.static_probe,
            shell_probe: self.shell.read(shell::PROBE),
            dma_channels: self.shell.read(shell::DMA_CHANNELS),
            vfpgas: self.shell.read(shell::VFPGAS),
            wide_commands: control.wide_commands(),
            writeback: control.writeback(),
            host_streams: streams.host(),
            card_memory: streams.card(),
            partial_reconfiguration: self.shell.read(shell::RECONFIGURATION).partial(),
            small_tlb: Tlb {
                sets: 1 << control.small_sets_log2(),
                ways: control.small_ways().into(),
                page_bytes: 1 << control.small_page_shift(),
            },
            large_tlb: Tlb {
                sets: 1 << control.large_sets_log2(),
                ways: control.large_ways().into(),
                page_bytes: 1 << control.large_page_shift(),
            },
        }
    }

    pub fn interpret(&self, layout: Layout) -> Interpretation {
        let copy = &self.shell;
        let (rdma, tcp) = (copy.read(layout.0.rdma()), copy.read(layout.0.tcp()));
        let streams = copy.read(shell::STREAMS);
        let signs = match layout.0 {
            shell::Layout::Fork => vec![
                (streams.counts() != 0, "0x20 counts streams"),
                (copy.read(shell::FORK_UNUSED) != 0, "0x58 is not zero"),
            ],
            shell::Layout::Upstream => vec![
                (streams.first_count() == 0, "0x20 counts no streams"),
                (
                    copy.read(shell::UPSTREAM_PBLOCK) > 1,
                    "0x30 has more than one flag",
                ),
                (
                    rdma.common() != tcp.common(),
                    "0x38 and 0x40 name different ports",
                ),
            ],
        };
        Interpretation {
            layout,
            rdma: rdma.enabled(),
            tcp: tcp.enabled(),
            qsfp_port: rdma.qsfp_port().into(),
            contradictions: signs
                .into_iter()
                .filter_map(|(seen, what)| seen.then_some(what))
                .collect(),
        }
    }
}

impl Configuration {
    /// Why these cannot be a Coyote shell's registers.
    pub fn why_invalid(&self) -> Option<String> {
        let vfpgas = self.vfpgas;
        (!(1..=shell::MAX_VFPGAS).contains(&vfpgas)).then(|| format!("it claims {vfpgas} vFPGAs"))
    }

    /// What the driver needs of a shell, and this one lacks, with the build option for each.
    pub fn lacks(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let needs = [
            (self.host_streams, "host streams", "EN_STRM=1"),
            (self.wide_commands, "the wide command block", "EN_AVX=1"),
            (
                self.small_tlb.page_bytes == 1 << vfpga::PAGE_SHIFT,
                "pages of 4 KiB",
                "TLBS_BITS=12",
            ),
        ];
        needs
            .into_iter()
            .filter_map(|(has, what, option)| (!has).then_some((what, option)))
    }
}

impl std::fmt::Display for Tlb {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            out,
            "{} sets of {} ways, pages of {}",
            self.sets,
            self.ways,
            bytes(self.page_bytes)
        )
    }
}
