// SPDX-License-Identifier: MIT
//! The counters and the kernel's messages that explain a test's result.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::ethtool;
use crate::host::Host;
use crate::interface::Interface;
use crate::kernel_log::KernelLog;
use crate::pci::{Address, Device};

const LOG_LINES: usize = 100;

/// No interface marks a counter as one of errors, so its name must tell.
const ERROR_WORDS: [&str; 20] = [
    "bad",
    "correct",
    "damage",
    "discard",
    "drop",
    "err",
    "fail",
    "fault",
    "fragment",
    "jabber",
    "lost",
    "miss",
    "no_",
    "overflow",
    "overrun",
    "oversize",
    "recover",
    "timeout",
    "toolong",
    "undersize",
];

/// Those that are not zero.
#[derive(Default, Serialize)]
pub struct Counters {
    pub errors: BTreeMap<String, u64>,
    pub others: BTreeMap<String, u64>,
    /// Why some are missing.
    pub unread: Option<String>,
}

impl Counters {
    pub fn of(interface: &Interface, card: &Device) -> Self {
        let mut counters = Self::default();
        for standard in [false, true] {
            match ethtool::counters(interface, standard) {
                Ok(found) => found
                    .into_iter()
                    .for_each(|(name, count)| counters.add(name, count)),
                Err(error) => counters.unread = Some(error.to_string()),
            }
        }
        for file in interface.dir.at("statistics").children() {
            counters.add(format!("netdev_{}", file.name()), file.parse().unwrap_or(0));
        }
        // A function without advanced error reporting has none of these.
        for kind in ["correctable", "nonfatal", "fatal"] {
            let total = card.dir.at(format!("aer_dev_{kind}")).line("TOTAL_ERR_");
            let count = total.and_then(|total| total.split_once(' ')?.1.parse().ok());
            counters.add(format!("pcie_{kind}_errors"), count.unwrap_or(0));
        }
        counters
    }

    fn add(&mut self, name: String, count: u64) {
        let lower = name.to_lowercase().replace("interrupt", "");
        let group = match ERROR_WORDS.iter().any(|word| lower.contains(word)) {
            true => &mut self.errors,
            false => &mut self.others,
        };
        if count != 0 {
            group.insert(name, count);
        }
    }
}

/// The latest lines that name the card or a module of ours, or `None` if the log cannot be read.
pub fn kernel_log(host: &Host, address: Address) -> Option<Vec<String>> {
    // Intel's IOMMU leaves the domain out.
    let full = address.to_string();
    let short = format!("[{}]", full.split_once(':')?.1);
    let is_relevant = |text: &str| {
        let of_module = text
            .split_once(' ')
            .is_some_and(|(first, _)| first.ends_with(':'));
        text.contains(&full) || text.contains(&short) || of_module && text.starts_with("scenic")
    };
    let records = KernelLog::whole(host)?.records();
    let lines = records
        .filter(|record| is_relevant(&record.text))
        .map(|record| {
            let time = record.microseconds;
            format!(
                "[{:5}.{:06}] {}",
                time / 1_000_000,
                time % 1_000_000,
                record.text
            )
        });
    let mut lines = Vec::from_iter(lines);
    Some(lines.split_off(lines.len().saturating_sub(LOG_LINES)))
}
