// SPDX-License-Identifier: MIT
//! What a probe prints of a Coyote shell.

use std::fmt::{self, Formatter};

use super::{Configuration, Facts, Interpretation, Xdma};
use crate::output::{paragraph, table};
use crate::pci::Address;

impl Facts {
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let mut facts = Vec::new();
        if let Some(Xdma { engines, running }) = self.xdma {
            facts.push(("XDMA engines", format!("{engines}, of which {running} run")));
        }
        facts.extend(self.shell.iter().flat_map(shell_facts));
        facts
    }

    pub fn write_layouts(&self, out: &mut Formatter) -> fmt::Result {
        if !self.layouts.is_empty() {
            let head = ["LAYOUT", "RDMA", "TCP", "QSFP", "CONTRADICTED BY"].map(String::from);
            let rows = std::iter::once(head).chain(self.layouts.iter().map(layout_row));
            writeln!(out)?;
            table(out, &Vec::from_iter(rows))?;
        }
        Ok(())
    }

    pub fn write_next_step(&self, out: &mut Formatter, address: Address) -> fmt::Result {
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
                "    scenicctl bind {address} --layout {}",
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

fn yes_no(flag: bool) -> String {
    if flag { "yes" } else { "no" }.into()
}
