// SPDX-License-Identifier: MIT
//! The network interface, and the addresses that RDMA has from it.

use std::net::Ipv6Addr;

use super::finding::{quote, Finding};
use crate::card::{Card, Shell};
use crate::host::Node;
use crate::interface::IFF_UP;

/// What the kernel's `iboe_get_mtu` keeps for RoCE's headers.
const ROCE_OVERHEAD: u32 = 96;
const RDMA_MTUS: [u32; 5] = [4096, 2048, 1024, 512, 256];
/// Fits the largest RDMA MTU.
const SUGGESTED_MTU: u32 = 4200;
const GIDS_SHOWN: usize = 4;

pub fn not_in_namespace(what: &str) -> Finding {
    Finding::unknown(
        format!("the card has no {what} in this network namespace"),
        "If it was moved to another, run this under 'ip netns exec'. Otherwise see dmesg.",
    )
}

pub fn link(netdev: &Node) -> Finding {
    let name = netdev.name();
    let Some(flags) = netdev.at("flags").hex() else {
        return Finding::unreadable("the interface's flags");
    };
    if flags & IFF_UP == 0 {
        return Finding::error(format!("{name} is down"), "Bring it up.")
            .command(format!("ip link set dev {} up", quote(&name)));
    }
    match netdev.at("carrier").parse() {
        Some(1) => Finding::ok(format!("{name} is up")),
        _ => Finding::error(
            format!("{name} has no carrier"),
            "Check the cable, and that the port at its other end is up, with the same speed and FEC.",
        ),
    }
}

pub fn mtu(card: &Card, netdev: &Node) -> Finding {
    let name = netdev.name();
    let Some(mtu) = netdev.at("mtu").parse::<u32>() else {
        return Finding::unreadable("the interface's MTU");
    };
    let message = format!("{name} has MTU {mtu}");
    if card.shell != Shell::Native {
        return Finding::ok(message);
    }
    let advice = "Raise it here, on the switches and on every peer.";
    let fitting = RDMA_MTUS
        .into_iter()
        .find(|size| size + ROCE_OVERHEAD <= mtu);
    let finding = match fitting {
        Some(4096) => return Finding::ok(format!("{message}, so RDMA has its largest, 4096")),
        Some(size) => Finding::warning(
            format!("{message}, so RDMA has {size} and not 4096"),
            advice,
        ),
        None => Finding::error(format!("{message}, which is too small for RDMA"), advice),
    };
    finding.command(format!(
        "ip link set dev {} mtu {SUGGESTED_MTU}",
        quote(&name)
    ))
}

pub fn gids(card: &Card, rdma: &Node) -> Finding {
    let entries = rdma.at("ports/1/gids").children();
    let gids = entries
        .iter()
        .filter_map(|entry| Some((entry.name(), entry.parse::<Ipv6Addr>()?)));
    let (local, routable): (Vec<_>, Vec<_>) = gids
        .filter(|(_, gid)| !is_empty(gid))
        .partition(|(_, gid)| gid.is_unicast_link_local());

    let netdev = card
        .netdev()
        .map_or("DEVICE".into(), |netdev| quote(&netdev.name()));
    let advice = format!(
        "Each IP address of an interface that is up gives one: \
         'ip address add ADDRESS/PREFIX dev {netdev}'."
    );
    let name = rdma.name();
    match (local.is_empty(), routable.len()) {
        (true, 0) => Finding::error(format!("{name} has no GID"), advice),
        (false, 0) => Finding::warning(format!("{name} has only link-local GIDs"), advice),
        (_, count) => {
            let shown = routable.iter().take(GIDS_SHOWN);
            let shown =
                shown.map(|(index, gid)| format!("{} at index {index}", gid.to_canonical()));
            let mut shown = Vec::from_iter(shown);
            if count > GIDS_SHOWN {
                shown.push(format!("and {} more", count - GIDS_SHOWN));
            }
            Finding::ok(format!("{name} has {}", shown.join(", ")))
        }
    }
}

/// As libibverbs has it, an entry with a prefix alone is empty too.
fn is_empty(gid: &Ipv6Addr) -> bool {
    gid.is_unspecified() || *gid == Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 0)
}
