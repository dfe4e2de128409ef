// SPDX-License-Identifier: MIT
//! A probe's result, for the card's owner and for a report.

use std::fmt::{self, Formatter};

use super::{Configuration, Dump, Interpretation, Probe, Problem, Xdma};
use crate::output::{bytes, or_dash, paragraph, table};

const DUMP_LINE_BYTES: usize = 32;

impl fmt::Display for Probe {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        table(
            out,
            &self
                .facts()
                .into_iter()
                .map(|(name, value)| [name.into(), value])
                .collect::<Vec<_>>(),
        )?;
        if !self.layouts.is_empty() {
            let head = ["LAYOUT", "RDMA", "TCP", "QSFP", "CONTRADICTED BY"].map(String::from);
            let rows = std::iter::once(head).chain(self.layouts.iter().map(layout_row));
            writeln!(out)?;
            table(out, &Vec::from_iter(rows))?;
        }
        if !self.registers.is_empty() {
            writeln!(out)?;
            self.registers
                .iter()
                .try_for_each(|dump| write_dump(out, dump))?;
        }
        writeln!(out)?;
        match &self.problem {
            Some(Problem { message, advice }) => {
                paragraph(out, "Problem: ", message)?;
                paragraph(out, "         ", advice)
            }
            None => self.write_next_step(out),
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
        ];
        if let Some(Xdma { engines, running }) = self.xdma {
            facts.push(("XDMA engines", format!("{engines}, of which {running} run")));
        }
        facts.extend(self.shell.iter().flat_map(shell_facts));
        facts
    }

    fn write_next_step(&self, out: &mut Formatter) -> fmt::Result {
        paragraph(
            out,
            "",
            "This looks like a Coyote shell. No register names its layout, so confirm that in the \
             bitstream's source: in hw/hdl/shell/shell_slave.sv, RDMA_CNFG_REG is 6 for 'fork' and \
             7 for 'upstream'. Nor does any show that vFPGA 0 holds the host-networking SCU, which the \
             driver needs. Then:",
        )?;
        for interpretation in self
            .layouts
            .iter()
            .filter(|interpretation| interpretation.contradictions.is_empty())
        {
            writeln!(
                out,
                "    scenicctl bind {} --layout {}",
                self.address,
                interpretation.layout.name()
            )?;
        }
        Ok(())
    }
}

fn shell_facts(shell: &Configuration) -> [(&'static str, String); 9] {
    let probes = format!(
        "static layer {:#x}, shell {:#x}",
        shell.static_probe, shell.shell_probe
    );
    let form = if shell.wide_commands {
        "wide"
    } else {
        "narrow"
    };
    let streams = format!(
        "host {}, card {}",
        yes_no(shell.host_streams),
        yes_no(shell.card_memory)
    );
    let swappable = yes_no(shell.partial_reconfiguration);
    [
        ("Probe values", probes),
        ("vFPGAs", shell.vfpgas.to_string()),
        ("Reconfigurable", swappable),
        ("DMA channels", shell.dma_channels.to_string()),
        ("Streams", streams),
        ("Command block", form.into()),
        ("Writeback", yes_no(shell.writeback)),
        ("Small TLB", shell.small_tlb.to_string()),
        ("Large TLB", shell.large_tlb.to_string()),
    ]
}

fn layout_row(interpretation: &Interpretation) -> [String; 5] {
    [
        interpretation.layout.name().into(),
        yes_no(interpretation.rdma),
        yes_no(interpretation.tcp),
        interpretation.qsfp_port.to_string(),
        match interpretation.contradictions.is_empty() {
            true => "nothing".into(),
            false => interpretation.contradictions.join("; "),
        },
    ]
}

fn write_dump(out: &mut Formatter, dump: &Dump) -> fmt::Result {
    let lines = dump.values.chunks(8 * DUMP_LINE_BYTES / dump.bits);
    for (values, offset) in lines.zip((dump.offset..).step_by(DUMP_LINE_BYTES)) {
        writeln!(out, "BAR {} {offset:#06x}: {}", dump.bar, values.join(" "))?;
    }
    Ok(())
}

fn yes_no(flag: bool) -> String {
    if flag { "yes" } else { "no" }.into()
}
