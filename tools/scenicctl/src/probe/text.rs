// SPDX-License-Identifier: MIT
//! A probe's result, for the card's owner and for a report.

use std::fmt::{self, Formatter};

use super::{Dump, Probe, Problem};
use crate::card::Shell;
use crate::output::{bytes, or_dash, paragraph, table};

const DUMP_LINE_BYTES: usize = 32;

impl fmt::Display for Probe {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let (reading, address) = (&self.reading, self.address);
        let facts = self.facts().into_iter();
        table(
            out,
            &Vec::from_iter(facts.map(|(name, value)| [name.into(), value])),
        )?;
        reading.coyote.write_layouts(out)?;
        if !reading.registers.is_empty() {
            writeln!(out)?;
            reading
                .registers
                .iter()
                .try_for_each(|dump| write_dump(out, dump))?;
        }
        writeln!(out)?;
        match &reading.problem {
            Some(Problem { message, advice }) => {
                paragraph(out, "Problem: ", message)?;
                paragraph(out, "         ", advice)
            }
            None if reading.design == Shell::Coyote => reading.coyote.write_next_step(out, address),
            None => {
                writeln!(out, "This is an OpenNIC shell. Test it, and then bind it:")?;
                writeln!(out, "    scenicctl selftest {address}")?;
                writeln!(out, "    scenicctl bind {address}")
            }
        }
    }
}

impl Probe {
    fn facts(&self) -> Vec<(&'static str, String)> {
        let bars = self.bars.iter().enumerate().filter(|(_, &size)| size != 0);
        let bars = Vec::from_iter(bars.map(|(index, &size)| format!("{index}: {}", bytes(size))));
        let (id, subsystem) = (or_dash(&self.id), or_dash(&self.subsystem));
        let mut facts = vec![
            (
                "Software",
                format!("scenicctl {} on Linux {}", self.scenicctl, self.kernel),
            ),
            (
                "Card",
                format!("{}, id {id}, subsystem {subsystem}", self.address),
            ),
            ("PCIe", or_dash(&self.pcie)),
            ("BARs", bars.join(", ")),
            ("MSI-X vectors", or_dash(&self.msix_vectors)),
            ("Design", self.reading.design.name().into()),
        ];
        facts.extend(self.reading.coyote.rows());
        facts.extend(self.reading.opennic.iter().flat_map(|facts| facts.rows()));
        facts
    }
}

fn write_dump(out: &mut Formatter, dump: &Dump) -> fmt::Result {
    let lines = dump.values.chunks(8 * DUMP_LINE_BYTES / dump.bits);
    for (values, offset) in lines.zip((dump.offset..).step_by(DUMP_LINE_BYTES)) {
        writeln!(out, "BAR {} {offset:#06x}: {}", dump.bar, values.join(" "))?;
    }
    Ok(())
}
