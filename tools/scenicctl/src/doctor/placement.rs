// SPDX-License-Identifier: MIT
//! Whether programs and interrupts run near the card.

use super::Finding;
use crate::card::{Card, Shell};
use crate::cpus::{self, Set};
use crate::host::Host;

pub fn numa(host: &Host, card: &Card) -> Finding {
    let nodes = |which: &str| cpus::read(&host.at("/sys/devices/system/node").at(which));
    let count = nodes("online").map_or(1, |online| online.len());
    if count <= 1 {
        return Finding::ok("the host has one node");
    }
    let Some(node) = card.pci.numa_node() else {
        return Finding::warning(
            format!("the firmware does not say which of {count} nodes the card is on"),
            format!(
                "Update the firmware. Until then, write the slot's node to \
                 /sys/bus/pci/devices/{}/numa_node and bind the driver again.",
                card.pci.address
            ),
        );
    };
    for (file, what) in [("has_memory", "memory"), ("has_cpu", "CPU")] {
        if nodes(file).is_some_and(|nodes| !nodes.contains(&node)) {
            return Finding::warning(
                format!("the card is on node {node}, which has no {what}"),
                "All its traffic crosses between nodes. Move it to a slot of another node.",
            );
        }
    }
    let allowed = host.at("/proc/self/status").line("Cpus_allowed_list:");
    let allowed = allowed.and_then(|list| cpus::parse(&list));
    let (Some(allowed), Some(local)) = (allowed, local_cpus(card)) else {
        return Finding::unreadable("the lists of CPUs");
    };
    let place = format!(
        "the card is on node {node}, with CPUs {}",
        cpus::show(&local)
    );
    let advice = format!("Start programs with 'numactl --cpunodebind={node} --preferred={node}'.");
    if allowed.is_disjoint(&local) {
        let allowed = cpus::show(&allowed);
        Finding::warning(
            format!("{place}, but this process is kept to {allowed}"),
            advice,
        )
    } else if allowed.is_subset(&local) {
        Finding::ok(format!("{place}, and so is this process"))
    } else {
        Finding::note(
            format!("{place}, and this process may run elsewhere"),
            advice,
        )
    }
}

fn local_cpus(card: &Card) -> Option<Set> {
    cpus::read(&card.pci.dir.at("local_cpulist"))
}

pub fn interrupts(host: &Host, card: &Card) -> Finding {
    let irqs = card.pci.dir.at("msi_irqs").children();
    let placed = irqs
        .iter()
        .filter_map(|irq| Some((irq.name(), cpu_of(host, &irq.name())?)));
    let placed = Vec::from_iter(placed);
    let (Some(near), false) = (near_cpus(host, card), placed.is_empty()) else {
        return Finding::unreadable("the affinity of the card's interrupts");
    };
    let used = Set::from_iter(placed.iter().map(|&(_, cpu)| cpu));
    let message = match placed.len() {
        1 => format!("1 vector on CPU {}", cpus::show(&used)),
        count => format!("{count} vectors on CPUs {}", cpus::show(&used)),
    };

    // A driver with a queue on each vector goes on to the other CPUs once every near one has
    // one. The Coyote driver has one queue, so there is nothing to spread.
    let wanted = match card.shell {
        Shell::Coyote => near.len().min(1),
        _ => placed.len().min(near.len()),
    };
    if used.intersection(&near).count() >= wanted {
        return Finding::ok(message);
    }
    let finding = Finding::warning(
        format!(
            "{message}, while CPUs {} near the card have none",
            cpus::show(&(&near - &used))
        ),
        "Spread them. If irqbalance moves them back, ban them from it with --banmod.",
    );
    let moves = placed.iter().zip(near.iter().cycle());
    moves
        .filter(|((_, now), cpu)| now != *cpu)
        .fold(finding, |finding, ((irq, _), cpu)| {
            finding.command(format!("echo {cpu} >/proc/irq/{irq}/smp_affinity_list"))
        })
}

/// The CPUs of the card's node that are there to take interrupts.
fn near_cpus(host: &Host, card: &Card) -> Option<Set> {
    let system = host.at("/sys/devices/system/cpu");
    let online = cpus::read(&system.at("online"))?;
    let isolated = cpus::read(&system.at("isolated")).unwrap_or_default();
    Some(&(&local_cpus(card)? & &online) - &isolated)
}

fn cpu_of(host: &Host, irq: &str) -> Option<u32> {
    let read = |file: &str| cpus::read(&host.at("/proc/irq").at(irq).at(file));
    let allowed = read("smp_affinity_list")?;
    // A move takes effect only at the next interrupt, so the effective CPU can be out of date.
    let effective = read("effective_affinity_list").unwrap_or_default();
    let current = effective.intersection(&allowed).next();
    current.or(allowed.first()).copied()
}
