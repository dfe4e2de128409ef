// SPDX-License-Identifier: GPL-2.0

//! The shell's own registers, at the start of BAR 4, and what they say it was built with.

use crate::vfpga::Vfpga;
use kernel::{fmt, prelude::*};
use kext::{binding::Binding, log::refuse_device, net::MacAddress, pci::Bar};
use scenic_abi::{
    coyote::shell::{self as regs, Control, Layout, Streams, BAR, BAR_SIZE, MAX_VFPGAS},
    mmio::{Reader, Value, Writer},
};

/// The shell's BAR.
struct Registers(Bar);

impl Reader for Registers {
    type Block = regs::Shell;

    fn read_raw(&self, offset: usize) -> u64 {
        self.0.read64(offset)
    }
}

impl Writer for Registers {
    fn write_raw(&self, offset: usize, bits: u64) {
        self.0.write64(offset, bits);
    }
}

/// The shape of each vFPGA's TLB for small pages.
#[derive(Clone, Copy)]
pub(crate) struct TlbShape {
    pub(crate) sets: usize,
    pub(crate) ways: usize,
    pub(crate) page_shift: u8,
}

/// The registers that the driver's use of the shell rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Build {
    probe: u64,
    vfpgas: u64,
    control: Control,
    streams: Streams,
}

impl Build {
    fn read(bar: &Registers) -> Self {
        Self {
            probe: bar.read(regs::PROBE),
            vfpgas: bar.read(regs::VFPGAS),
            control: bar.read(regs::CONTROL),
            streams: bar.read(regs::STREAMS),
        }
    }
}

pub(crate) struct Shell {
    bar: Registers,
    layout: Layout,
    build: Build,
}

impl Shell {
    /// Maps the shell, and checks by reading alone that the driver can use it.
    pub(crate) fn identify(binding: &Binding, layout: Layout) -> Result<Self> {
        if binding.pci().resource_len(BAR.into())? < BAR_SIZE {
            return Err(refuse_device!(
                binding,
                "not a Coyote shell: BAR 4 is too small"
            ));
        }
        let bar = Registers(Bar::map(binding, BAR.into(), c"scenic_coyote")?);
        let build = Build::read(&bar);
        let Build {
            vfpgas,
            control,
            streams,
            ..
        } = build;

        if vfpgas == u64::MAX {
            return Err(refuse_device!(
                binding,
                "the card is dead: its shell reads as all ones"
            ));
        }
        if !(1..=MAX_VFPGAS).contains(&vfpgas) || control.reserved() != 0 {
            let control = control.bits();
            return Err(refuse_device!(
                binding,
                "not a Coyote shell: vFPGA count {vfpgas:#x}, control configuration {control:#x}"
            ));
        }
        if !streams.host() {
            return Err(refuse_device!(
                binding,
                "the shell was built without host streams (EN_STRM)"
            ));
        }
        // That form cannot be told where to count received frames, and counts them at address 0.
        if !control.wide_commands() {
            return Err(refuse_device!(
                binding,
                "the shell has the narrow command block (EN_AVX=0)"
            ));
        }
        match (layout, streams.counts() != 0) {
            (Layout::Fork, true) => {
                return Err(refuse_device!(
                    binding,
                    "the shell counts its streams, as the upstream layout does"
                ))
            }
            // This way round, a mistake only writes to a reserved register.
            (Layout::Upstream, false) => dev_warn!(
                binding.device(),
                "the shell does not count its streams, which suggests the fork layout\n"
            ),
            _ => {}
        }
        Ok(Self { bar, layout, build })
    }

    /// Whether the card answers, as the shell that was identified.
    pub(crate) fn is_unchanged(&self) -> bool {
        Build::read(&self.bar) == self.build
    }

    pub(crate) fn log_features(&self, binding: &Binding) {
        let dev = binding.device();
        dev_info!(
            dev,
            "Coyote shell: {}, {} vFPGAs\n",
            self,
            self.build.vfpgas
        );
        if self.bar.read(self.layout.tcp()).enabled() {
            dev_warn!(
                dev,
                "the shell's own TCP stack takes all TCP over IPv4 from the host\n"
            );
        }
        if self.bar.read(self.layout.rdma()).enabled() {
            dev_warn!(
                dev,
                "the shell's own RDMA stack may take all RoCE over IPv4 from the host: \
                 Soft-RoCE needs IPv6, a VLAN or EN_RDMA=0\n"
            );
        }
    }

    pub(crate) fn layout(&self) -> Layout {
        self.layout
    }

    pub(crate) fn tlb_shape(&self) -> TlbShape {
        let control = self.build.control;
        TlbShape {
            sets: 1 << control.small_sets_log2(),
            ways: control.small_ways().into(),
            page_shift: control.small_page_shift(),
        }
    }

    pub(crate) fn registers(&self) -> &impl Reader<Block = regs::Shell> {
        &self.bar
    }

    pub(crate) fn vfpga_count(&self) -> usize {
        // CAST: It is at most `MAX_VFPGAS`.
        self.build.vfpgas as usize
    }

    pub(crate) fn vfpga(&self, index: usize) -> Vfpga<'_> {
        Vfpga::new(&self.bar.0, index)
    }

    /// Connects every vFPGA, which an interrupted reconfiguration may have left isolated.
    pub(crate) fn reconnect(&self) {
        let all = (1 << self.build.vfpgas) - 1;
        self.bar.write(self.layout.reconnect(), all);
        // Flushes the write.
        self.bar.read(regs::PROBE);
    }

    /// Gives the shell's own network stack the interface's address. It gets no IP address, or it
    /// would answer ARP for one that the host knows nothing of.
    pub(crate) fn set_address(&self, [a, b, c, d, e, f]: MacAddress) {
        self.bar.write(regs::IP_ADDRESS, 0);
        self.bar.write(
            regs::MAC_ADDRESS,
            u64::from_be_bytes([0, 0, a, b, c, d, e, f]),
        );
    }
}

impl fmt::Display for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_fmt(fmt!("{} probe {:#x}", self.layout.name(), self.build.probe))
    }
}
