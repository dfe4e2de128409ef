// SPDX-License-Identifier: MIT
//! The part of a probe that reads a Coyote shell: first the DMA core, and only then the shell.

mod text;

use serde::Serialize;

use super::registers::{Configuration, Interpretation, Registers, Xdma, BARS};
use super::{Layout, ID};
use crate::card::Shell;
use crate::output::bytes;
use crate::pci::Device;
use crate::probe::{Problem, Reading, ANOTHER_DESIGN, REBOOT};
use crate::Result;

#[derive(Default, Serialize)]
pub struct Facts {
    xdma: Option<Xdma>,
    shell: Option<Configuration>,
    layouts: Vec<Interpretation>,
}

fn problem(message: impl Into<String>, advice: impl Into<String>) -> Option<Problem> {
    Some(Problem::new(message, advice))
}

/// Why a function with these BARs cannot be the shell's.
pub fn why_not_bars(pci: &Device) -> Option<String> {
    if pci.id() != Some(ID) {
        return Some("Coyote has no second function".into());
    }
    let sizes = pci.bar_sizes();
    BARS.into_iter()
        .find_map(|(index, least)| match sizes.get(index) {
            None | Some(0) => Some(format!("there is no BAR {index}")),
            Some(&size) => (size < least).then(|| {
                let (size, least) = (bytes(size), bytes(least));
                format!("BAR {index} has {size}, and the shell's at least {least}")
            }),
        })
}

/// Reads a function that has the shell's BARs, and gives the reason why the driver cannot have it.
pub fn read(pci: &Device, reading: &mut Reading) -> Result<Option<Problem>> {
    let (facts, dumps) = (&mut reading.coyote, &mut reading.registers);
    let engines = facts.xdma.insert(Xdma::read(pci, dumps)?).engines;
    if engines != Xdma::ENGINES {
        return Ok(problem(
            format!(
                "BAR 2 has {engines} of the shell's {} XDMA engines",
                Xdma::ENGINES
            ),
            format!(
                "{ANOTHER_DESIGN} A card that was programmed after boot also needs the reboot."
            ),
        ));
    }
    let registers = Registers::read(pci, dumps)?;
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
            ANOTHER_DESIGN,
        ));
    }
    let (lacks, options): (Vec<_>, Vec<_>) = shell.lacks().unzip();
    reading.design = Shell::Coyote;
    facts.shell = Some(shell);
    facts.layouts = Layout::ALL.map(|layout| registers.interpret(layout)).into();
    Ok(if !lacks.is_empty() {
        problem(
            format!("the shell lacks {}", lacks.join(" and ")),
            format!("Build the bitstream with {}.", options.join(" and ")),
        )
    } else if facts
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
