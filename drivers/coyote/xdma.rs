// SPDX-License-Identifier: GPL-2.0

//! The XDMA core in BAR 2. The shell feeds it descriptors, so the host only starts its engines and
//! routes its interrupts.

use kernel::prelude::*;
use kext::{binding::Binding, log::refuse_device, pci::Bar};
use scenic_abi::{
    coyote::xdma::{self as regs, Engine, EngineControl, Interrupts, BAR, BAR_SIZE},
    mmio::{Reader, Value, Writer},
};

const ALL_LINES: u16 = u16::MAX;
const FIRST_VFPGA: u16 = 1 << 0;

pub(crate) struct Xdma(Bar);

impl Reader for Xdma {
    type Block = regs::Xdma;

    fn read_raw(&self, offset: usize) -> u64 {
        self.0.read32(offset).into()
    }
}

impl Writer for Xdma {
    fn write_raw(&self, offset: usize, bits: u64) {
        self.0.write32(offset, u32::from_bits(bits));
    }
}

fn is_all_ones(value: impl Value) -> bool {
    value.bits() == u64::from(u32::MAX)
}

impl Xdma {
    /// Maps the core, and checks by reading alone that it has the shell's six engines.
    pub(crate) fn identify(binding: &Binding) -> Result<Self> {
        if binding.pci().resource_len(BAR.into())? < BAR_SIZE {
            return Err(refuse_device!(
                binding,
                "not a Coyote shell: BAR 2 is too small for XDMA"
            ));
        }
        let xdma = Self(Bar::map(binding, BAR.into(), c"scenic_coyote")?);
        for engine in Engine::all() {
            let id = xdma.read(engine.id());
            if is_all_ones(id) {
                return Err(refuse_device!(
                    binding,
                    "the card is dead: XDMA reads as all ones"
                ));
            }
            if !engine.has_id(id) {
                let (offset, id) = (engine.id().offset(), id.bits());
                return Err(refuse_device!(
                    binding,
                    "not a Coyote shell: no XDMA engine at {offset:#x}, whose id is {id:#010x}"
                ));
            }
        }
        Ok(xdma)
    }

    /// Starts the engines, and lets vFPGA 0 alone interrupt, on vector 0.
    pub(crate) fn start(&self) {
        self.write(
            regs::INTERRUPT_DISABLE,
            Interrupts::default().with_lines(ALL_LINES),
        );
        self.write(regs::INTERRUPT_VECTORS, 0);
        self.write(
            regs::INTERRUPT_ENABLE,
            Interrupts::default().with_lines(FIRST_VFPGA),
        );
        let run = EngineControl::default()
            .with_run(true)
            .with_report_stopped(true)
            .with_report_completed(true);
        self.control_engines(run);
    }

    pub(crate) fn stop(&self) {
        self.write(
            regs::INTERRUPT_DISABLE,
            Interrupts::default().with_lines(ALL_LINES),
        );
        self.control_engines(EngineControl::default());
    }

    fn control_engines(&self, control: EngineControl) {
        for engine in Engine::all() {
            self.write(engine.control(), control);
            // Flushes the write.
            self.read(engine.status());
        }
    }

    /// Whether vFPGA 0 waits for an acknowledgement. Its own registers do not tell.
    pub(crate) fn is_interrupting(&self) -> bool {
        let requests = self.read(regs::INTERRUPT_REQUESTS);
        !is_all_ones(requests) && requests.lines() & FIRST_VFPGA != 0
    }
}
