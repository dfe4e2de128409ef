// SPDX-License-Identifier: MIT
//! What stands between the card and memory: the IOMMU, the limit on pinning, and page sizes.

use super::Finding;
use crate::card::{Card, Shell};
use crate::host::{Host, Node};
use crate::iommu;
use crate::output::bytes;

/// Below this, programs such as MPI run out of memory to register.
const AMPLE_LOCK_LIMIT: u64 = 1 << 30;
const SUGGESTED_HUGE_PAGES: u32 = 64;

pub fn iommu(host: &Host, card: &Card, shell: Shell) -> Finding {
    let group = card.pci.dir.at("iommu_group").resolve();
    let Some(group) = group else {
        return unconfined(host, card, shell, "there is no IOMMU");
    };
    match group.at("type").text().as_deref() {
        Some("DMA-FQ") => Finding::ok("the IOMMU confines the card, and unmaps in batches"),
        // That driver maps its buffers once.
        Some("DMA") if shell == Shell::Coyote => Finding::ok("the IOMMU confines the card"),
        Some("DMA") => Finding::note(
            "the IOMMU confines the card, and is flushed at each unmapping",
            "That is safest, but slows Ethernet and storage. To flush in batches, boot with \
             iommu.strict=0, or for now:",
        )
        .command(format!(
            "echo DMA-FQ >/sys/kernel/iommu_groups/{}/type",
            group.name()
        )),
        Some("identity") => {
            unconfined(host, card, shell, "the IOMMU passes the card's DMA through")
        }
        other => Finding::unknown(
            format!(
                "the IOMMU's domain is of type {}",
                other.unwrap_or("unknown")
            ),
            "See what 'dmesg | grep -i iommu' says of it.",
        ),
    }
}

fn unconfined(host: &Host, card: &Card, shell: Shell, state: &str) -> Finding {
    let message = format!("{state}, so the card can reach all memory");
    let remedy = iommu::remedy(host, &card.pci);
    match shell {
        Shell::Coyote => Finding::warning(
            message,
            format!(
                "The shell checks neither lengths nor rights, so the driver takes the card only \
                 with 'scenicctl bind --allow-unsafe-dma'. To confine it, {remedy}"
            ),
        ),
        _ => Finding::note(message, format!("That is fastest. To confine it, {remedy}")),
    }
}

pub fn lock_limit(host: &Host) -> Finding {
    let limits = host.at("/proc/self/limits").line("Max locked memory");
    let limits = limits.unwrap_or_default();
    let (soft, hard) = match Vec::from_iter(limits.split_whitespace())[..] {
        ["unlimited", ..] => return Finding::ok("unlimited"),
        [soft, hard, ..] => (soft, hard),
        _ => ("", ""),
    };
    let Ok(soft) = soft.parse() else {
        return Finding::unreadable("/proc/self/limits");
    };
    let message = format!(
        "rings and regions may take {} without CAP_IPC_LOCK",
        bytes(soft)
    );
    if soft >= AMPLE_LOCK_LIMIT {
        return Finding::ok(message);
    }
    if hard == "unlimited" {
        return Finding::warning(
            message,
            "Raise the limit in the shell that starts the programs.",
        )
        .command("ulimit -S -l unlimited");
    }
    Finding::warning(
        message,
        "Raise the limit, and log in again. A service needs LimitMEMLOCK=infinity in its unit.",
    )
    .command("printf '%s - memlock unlimited\\n' '*' root >/etc/security/limits.d/rdma.conf")
}

pub fn huge_pages(host: &Host, card: &Card) -> Finding {
    let (pools, place) = match card.pci.numa_node() {
        Some(node) => (
            format!("/sys/devices/system/node/node{node}/hugepages"),
            format!(" on node {node}"),
        ),
        None => ("/sys/kernel/mm/hugepages".into(), String::new()),
    };
    let free = Vec::from_iter(host.at(&pools).children().iter().filter_map(free_pages));
    if !free.is_empty() {
        return Finding::ok(format!("free{place}: {}", free.join(", ")));
    }
    let transparent = host
        .at("/sys/kernel/mm/transparent_hugepage/enabled")
        .text();
    let transparent = transparent.unwrap_or_default();
    if transparent.contains("[always]") {
        return Finding::ok(format!("none is free{place}, but transparent ones are on"));
    }

    let advice = "A region of huge pages registers faster, and takes fewer of the card's \
                  translations. Reserve some; vm.nr_hugepages in /etc/sysctl.d does so at boot.";
    let finding = match transparent.contains("[madvise]") {
        true => Finding::note(
            format!("none is free{place}, and transparent ones go only to programs that ask"),
            advice,
        ),
        false => Finding::warning(
            format!("none is free{place}, and transparent ones are off"),
            advice,
        ),
    };
    let count = format!("{pools}/hugepages-2048kB/nr_hugepages");
    let in_use: u32 = host.at(&count).parse().unwrap_or(0);
    finding.command(format!(
        "echo {} >{count}",
        in_use.saturating_add(SUGGESTED_HUGE_PAGES)
    ))
}

fn free_pages(pool: &Node) -> Option<String> {
    let name = pool.name();
    let kib: u32 = name
        .strip_prefix("hugepages-")?
        .strip_suffix("kB")?
        .parse()
        .ok()?;
    let free: u64 = pool.at("free_hugepages").parse()?;
    (free > 0).then(|| format!("{free} of {}", bytes(u64::from(kib) << 10)))
}
