// SPDX-License-Identifier: MIT
//! `scenicctl probe`: reads an unbound card, and writes neither a register nor its configuration.
//!
//! The card may hold any design, so each step is taken only if the one before has found what a
//! Coyote shell has: first the BARs' sizes, then the DMA core, then the shell.

mod text;

use serde::Serialize;

use super::registers::{Configuration, Dump, Interpretation, Registers, Xdma, BARS};
use super::Layout;
use crate::card::{Card, Shell};
use crate::host::Host;
use crate::output::bytes;
use crate::pci::{Address, Device, Id, Link, BUS};
use crate::{Result, Status, VERSION};

const NOT_COYOTE: &str = "This is another design, such as OpenNIC. Program a Coyote bitstream, \
                          and reboot warm.";
const REBOOT: &str = "Program the card again, and reboot warm.";

#[derive(Serialize)]
pub struct Probe {
    scenicctl: &'static str,
    kernel: String,
    address: Address,
    id: Option<Id>,
    subsystem: Option<Id>,
    pcie: Option<Link>,
    /// The size of each BAR, or zero.
    bars: Vec<u64>,
    msix_vectors: Option<u16>,
    xdma: Option<Xdma>,
    shell: Option<Configuration>,
    layouts: Vec<Interpretation>,
    registers: Vec<Dump>,
    /// Why the driver cannot have the card.
    problem: Option<Problem>,
}

#[derive(Serialize)]
struct Problem {
    message: String,
    advice: String,
}

fn problem(message: impl Into<String>, advice: impl Into<String>) -> Option<Problem> {
    Some(Problem {
        message: message.into(),
        advice: advice.into(),
    })
}

impl Probe {
    pub fn of(host: &Host, card: &Card) -> Result<Self> {
        let (pci, address) = (&card.pci, card.pci.address);
        match (card.shell, pci.driver()) {
            (Shell::Native, _) => Err(format!(
                "{address} has the native interface, which needs no probe; see 'scenicctl doctor'"
            )),
            (_, Some(driver)) => Err(format!("{driver} has {address}; unbind it first")),
            (_, None) => Ok(()),
        }?;
        let mut probe = Self {
            scenicctl: VERSION,
            kernel: host.kernel_release(),
            address,
            id: pci.id(),
            subsystem: pci.subsystem(),
            pcie: pci.link(),
            bars: pci.bar_sizes(),
            msix_vectors: pci.config().msix_vectors(),
            xdma: None,
            shell: None,
            layouts: Vec::new(),
            registers: Vec::new(),
            problem: None,
        };
        probe.problem = match probe.why_not_read(pci) {
            None => probe.read(pci)?,
            found => found,
        };
        Ok(probe)
    }

    pub fn status(&self) -> Status {
        match self.problem {
            None => Status::Good,
            Some(_) => Status::Errors,
        }
    }

    fn why_not_read(&self, pci: &Device) -> Option<Problem> {
        let (config, dir) = (pci.config(), format!("{BUS}/devices/{}", pci.address));
        if config.is_all_ones() {
            return problem("the card does not answer: it reads as all ones", REBOOT);
        }
        for (index, least) in BARS {
            let size = self.bars.get(index).copied().unwrap_or(0);
            if size == 0 {
                return problem(
                    format!("there is no BAR {index}"),
                    format!("{NOT_COYOTE} If dmesg says that the BAR found no room, boot with pci=realloc."),
                );
            } else if size < least {
                let (size, least) = (bytes(size), bytes(least));
                return problem(
                    format!("BAR {index} has {size}, and the shell's at least {least}"),
                    NOT_COYOTE,
                );
            }
        }
        // Its bridge may be asleep too.
        if pci.dir.at("power/runtime_status").text().as_deref() == Some("suspended") {
            return problem(
                "the card is suspended",
                format!("Wake it with 'echo on >{dir}/power/control'."),
            );
        }
        if !config.decodes_memory() {
            return problem(
                "the card's BARs are switched off, and switching them on takes a write",
                format!("Do so with 'echo 1 >{dir}/enable'."),
            );
        }
        None
    }

    fn read(&mut self, pci: &Device) -> Result<Option<Problem>> {
        let engines = self
            .xdma
            .insert(Xdma::read(pci, &mut self.registers)?)
            .engines;
        if engines != Xdma::ENGINES {
            return Ok(problem(
                format!(
                    "BAR 2 has {engines} of the shell's {} XDMA engines",
                    Xdma::ENGINES
                ),
                format!(
                    "{NOT_COYOTE} A card that was programmed after boot also needs the reboot."
                ),
            ));
        }
        let registers = Registers::read(pci, &mut self.registers)?;
        if registers.are_all_ones() {
            return Ok(problem(
                "the DMA core answers, but the shell reads as all ones",
                REBOOT,
            ));
        }
        let shell = registers.configuration();
        if let Some(why) = shell.why_invalid() {
            return Ok(problem(
                format!("BAR 4 holds no Coyote shell: {why}"),
                NOT_COYOTE,
            ));
        }
        let (lacks, options): (Vec<_>, Vec<_>) = shell.lacks().unzip();
        self.shell = Some(shell);
        self.layouts = Layout::ALL.map(|layout| registers.interpret(layout)).into();
        Ok(if !lacks.is_empty() {
            problem(
                format!("the shell lacks {}", lacks.join(" and ")),
                format!("Build the bitstream with {}.", options.join(" and ")),
            )
        } else if self
            .layouts
            .iter()
            .all(|interpretation| !interpretation.contradictions.is_empty())
        {
            problem(
                "the registers contradict both layouts",
                "Report this output, with the commit that the bitstream was built from.",
            )
        } else {
            None
        })
    }
}
