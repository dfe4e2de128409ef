// SPDX-License-Identifier: MIT
//! `scenicctl list`: one line for each card.

use std::fmt;

use serde::Serialize;

use crate::card::{Card, Shell};
use crate::coyote::Layout;
use crate::devlink::Devlink;
use crate::host::{Host, Node};
use crate::identity::Identity;
use crate::output::{or_dash, table};
use crate::pci::{Address, Id, Link};

#[derive(Serialize)]
pub struct List {
    cards: Vec<Entry>,
}

#[derive(Serialize)]
struct Entry {
    address: Address,
    id: Option<Id>,
    shell: Shell,
    driver: Option<String>,
    layout: Option<Layout>,
    firmware: Option<String>,
    pcie: Option<Link>,
    numa_node: Option<u32>,
    netdev: Option<String>,
    state: Option<String>,
    mac: Option<String>,
    mtu: Option<u32>,
    rdma: Option<String>,
}

impl List {
    pub fn of(host: &Host, cards: &[Card]) -> Self {
        let cards = cards.iter().map(|card| Entry::of(host, card)).collect();
        Self { cards }
    }
}

impl Entry {
    fn of(host: &Host, card: &Card) -> Self {
        let (pci, netdev) = (&card.pci, card.netdev());
        let of_netdev = |name| netdev.as_ref()?.at(name).text();
        let has_devlink = card.shell == Shell::Native && card.is_ours();
        let devlink = has_devlink.then(|| Devlink::of(host, pci.address));
        let rdma = card.rdma().or_else(|| card.soft_roce(host));
        Self {
            address: pci.address,
            id: pci.id(),
            shell: Identity::of(card).shell,
            driver: pci.driver(),
            layout: Layout::bound_to(pci),
            firmware: devlink.and_then(|devlink| devlink.firmware()),
            pcie: pci.link(),
            numa_node: pci.numa_node(),
            netdev: netdev.as_ref().map(Node::name),
            state: of_netdev("operstate"),
            mac: of_netdev("address"),
            mtu: of_netdev("mtu").and_then(|mtu| mtu.parse().ok()),
            rdma: rdma.as_ref().map(Node::name),
        }
    }

    fn row(&self) -> [String; 9] {
        [
            self.address.to_string(),
            self.shell.name().into(),
            or_dash(&self.driver),
            or_dash(&self.firmware),
            or_dash(&self.pcie),
            or_dash(&self.numa_node),
            or_dash(&self.netdev),
            or_dash(&self.state),
            or_dash(&self.rdma),
        ]
    }
}

impl fmt::Display for List {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.cards.is_empty() {
            return writeln!(out, "No card was found.");
        }
        let head = [
            "ADDRESS", "SHELL", "DRIVER", "FIRMWARE", "PCIE", "NODE", "NETDEV", "STATE", "RDMA",
        ];
        let mut rows = vec![head.map(String::from)];
        rows.extend(self.cards.iter().map(Entry::row));
        table(out, &rows)
    }
}
