// SPDX-License-Identifier: MIT
//! `scenicctl doctor`: checks a host and its cards. It changes nothing.

mod driver;
mod finding;
mod hints;
mod memory;
mod network;
mod pcie;
mod placement;
mod provider;
mod saved;

use std::fmt;

use serde::Serialize;

use self::finding::{Finding, Level};
use self::provider::Provider;
use crate::card::{Card, Shell};
use crate::devlink::Devlink;
use crate::host::Host;
use crate::identity::Identity;
use crate::output::paragraph;
use crate::pci::Address;
use crate::Status;

#[derive(Serialize)]
pub struct Report {
    /// The worst level among the findings.
    level: Level,
    findings: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    /// None for the host as a whole.
    card: Option<Address>,
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

type Findings = Vec<(&'static str, Finding)>;

impl Report {
    pub fn of(host: &Host, cards: &[Card]) -> Self {
        let provider = Provider::find(host);
        let of_cards = cards.iter().map(|card| {
            let findings = check_card(host, card, provider.as_ref().ok());
            (Some(card.pci.address), findings)
        });
        let of_cards = Vec::from_iter(of_cards);

        let mut report = Self {
            level: Level::Ok,
            findings: Vec::new(),
        };
        report.add(None, check_host(host, cards, provider));
        for (card, findings) in of_cards {
            report.add(card, findings);
        }
        report
    }

    pub fn status(&self) -> Status {
        match self.level {
            Level::Ok | Level::Note | Level::Unknown => Status::Good,
            Level::Warning => Status::Warnings,
            Level::Error => Status::Errors,
        }
    }

    fn add(&mut self, card: Option<Address>, findings: Findings) {
        for (check, finding) in findings {
            self.level = self.level.max(finding.level);
            self.findings.push(Entry {
                card,
                check,
                finding,
            });
        }
    }

    fn count(&self, level: Level) -> usize {
        let levels = self.findings.iter().map(|entry| entry.finding.level);
        levels.filter(|&found| found == level).count()
    }
}

fn check_host(host: &Host, cards: &[Card], provider: Result<Provider, Finding>) -> Findings {
    let mut findings = Findings::new();
    if cards.is_empty() {
        findings.push(("cards", driver::no_card()));
    }
    findings.extend(saved::orphans(host).map(|finding| ("saved-binding", finding)));
    let has_native = cards.iter().any(|card| card.shell == Shell::Native);
    if has_native {
        let provider = provider.map_or_else(|missing| missing, |provider| provider.version());
        findings.push(("provider", provider));
    }
    if has_native || cards.iter().any(|card| card.soft_roce(host).is_some()) {
        findings.push(("locked-memory", memory::lock_limit(host)));
    }
    findings
}

fn check_card(host: &Host, card: &Card, provider: Option<&Provider>) -> Findings {
    if let Some(unresponsive) = driver::unresponsive(card) {
        return vec![("health", unresponsive)];
    }
    let identity = Identity::of(card);
    let mut findings = vec![
        ("driver", driver::check(host, card, &identity)),
        ("pcie-speed", pcie::speed(&card.pci)),
        ("pcie-width", pcie::width(&card.pci)),
        ("pcie-payload", pcie::payload(&card.pci)),
    ];
    findings.extend(pcie::path(&card.pci).map(|finding| ("pcie-path", finding)));
    findings.push(("numa", placement::numa(host, card)));
    findings.extend(saved::check(host, card, &identity).map(|finding| ("saved-binding", finding)));
    // The Coyote driver needs the IOMMU before it binds.
    if card.is_ours() || identity.candidate == Shell::Coyote {
        findings.push(("iommu", memory::iommu(host, card, identity.candidate)));
    }
    if !card.is_ours() {
        return findings;
    }

    findings.push(("irq-affinity", placement::interrupts(host, card)));
    match card.netdev() {
        Some(netdev) => findings.extend([
            ("link", network::link(&netdev)),
            ("mtu", network::mtu(card, &netdev)),
        ]),
        None => findings.push(("link", network::not_in_namespace("network interface"))),
    }
    if card.shell == Shell::Native {
        findings.extend(check_native(host, card, provider));
    } else if let Some(device) = card.soft_roce(host) {
        findings.extend([
            ("soft-roce", provider::soft_roce(host, card, &device)),
            ("gids", network::gids(card, &device)),
        ]);
    }
    findings
}

fn check_native(host: &Host, card: &Card, provider: Option<&Provider>) -> Findings {
    let devlink = Devlink::of(host, card.pci.address);
    let diagnosis = devlink.diagnosis();
    let mut findings = vec![
        ("health", driver::health(&devlink, &diagnosis)),
        (
            "cache-hints",
            hints::check(host, card, &devlink, &diagnosis),
        ),
        ("huge-pages", memory::huge_pages(host, card)),
    ];
    match card.rdma() {
        Some(rdma) => findings.extend([
            ("verbs", provider::verbs(host, card, provider)),
            ("gids", network::gids(card, &rdma)),
        ]),
        None => findings.push(("verbs", network::not_in_namespace("RDMA device"))),
    }
    findings
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for group in self.findings.chunk_by(|one, next| one.card == next.card) {
            match group[0].card {
                Some(address) => writeln!(out, "Card {address}")?,
                None => writeln!(out, "Host")?,
            }
            for Entry { check, finding, .. } in group {
                let head = format!("  {:8} {check:14} ", finding.level.name());
                let indent = " ".repeat(head.len());
                paragraph(out, &head, &finding.message)?;
                if let Some(advice) = &finding.advice {
                    paragraph(out, &indent, advice)?;
                }
                for command in &finding.commands {
                    writeln!(out, "{indent}    {command}")?;
                }
            }
            writeln!(out)?;
        }
        let [errors, warnings, unknown] =
            [Level::Error, Level::Warning, Level::Unknown].map(|level| self.count(level));
        writeln!(
            out,
            "Errors: {errors}. Warnings: {warnings}. Not checked: {unknown}."
        )
    }
}
