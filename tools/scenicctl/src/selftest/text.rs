// SPDX-License-Identifier: MIT
//! A self-test's report, for the card's owner to read and to send.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use super::evidence::Counters;
use super::report::{Report, Verdict};
use crate::card::Shell;
use crate::output::{or_dash, paragraph, table};

impl fmt::Display for Report {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        table(out, &self.facts().map(|(name, value)| [name.into(), value]))?;
        writeln!(out)?;
        let width = self.tests.iter().map(|test| test.name.len()).max();
        let width = width.unwrap_or(0);
        for test in &self.tests {
            let head = format!("{:10}  {:width$}  ", test.result.label(), test.name);
            paragraph(out, &head, test.detail.as_deref().unwrap_or(""))?;
        }
        writeln!(out)?;
        match &self.counters {
            Some(counters) => write_counters(out, counters)?,
            None => writeln!(out, "The counters were not read.")?,
        }
        writeln!(out)?;
        match &self.kernel_log {
            Some(lines) if lines.is_empty() => writeln!(out, "Kernel log: nothing of this card")?,
            Some(lines) => writeln!(out, "Kernel log:\n  {}", lines.join("\n  "))?,
            None => writeln!(out, "The kernel log cannot be read.")?,
        }
        let count = |verdict| {
            self.tests
                .iter()
                .filter(|test| test.result == verdict)
                .count()
        };
        let [passed, failed, untested] =
            [Verdict::Passed, Verdict::Failed, Verdict::Untested].map(count);
        writeln!(
            out,
            "\nPassed: {passed}. Failed: {failed}. Not tested: {untested}."
        )
    }
}

impl Report {
    fn facts(&self) -> [(&'static str, String); 8] {
        let (id, subsystem) = (or_dash(&self.id), or_dash(&self.subsystem));
        let iommu = match self.iommu.as_deref() {
            None => "none".into(),
            Some("identity") => "passes DMA through".into(),
            Some(domain) => format!("a domain of type {domain}"),
        };
        let carrier = match self.carrier {
            // That shell knows nothing of its link.
            Some(true) if self.shell == Shell::Coyote => "",
            Some(true) => ", with a carrier",
            Some(false) => ", without a carrier; check the cable, and FEC at both ends",
            None => "",
        };
        let (driver, version) = (or_dash(&self.driver), or_dash(&self.driver_version));
        let (link, best) = (or_dash(&self.pcie), or_dash(&self.best_pcie));
        [
            (
                "Software",
                format!("scenicctl {} on Linux {}", self.scenicctl, self.kernel),
            ),
            (
                "Card",
                format!("{}, id {id}, subsystem {subsystem}", self.address),
            ),
            ("PCIe", format!("{link}, of the card's {best}")),
            ("IOMMU", iommu),
            ("Shell", self.shell.name().into()),
            ("Firmware", or_dash(&self.firmware)),
            ("Driver", format!("{driver}, version {version}")),
            ("Interface", or_dash(&self.netdev) + carrier),
        ]
    }
}

impl Verdict {
    fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::Untested => "not tested",
            Self::Failed => "FAILED",
        }
    }
}

fn write_counters(out: &mut Formatter, counters: &Counters) -> fmt::Result {
    let list = |group: &BTreeMap<String, u64>| {
        let pairs = Vec::from_iter(group.iter().map(|(name, count)| format!("{name}={count}")));
        match (pairs.is_empty(), &counters.unread) {
            (false, _) => pairs.join(" "),
            (true, None) => "all are zero".into(),
            (true, Some(_)) => "those that were read are zero".into(),
        }
    };
    paragraph(out, "Error counters: ", &list(&counters.errors))?;
    paragraph(out, "Other counters: ", &list(&counters.others))?;
    match &counters.unread {
        Some(why) => paragraph(out, "Not read:       ", why),
        None => Ok(()),
    }
}
