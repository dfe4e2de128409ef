// SPDX-License-Identifier: MIT

//! The addresses that the transport answers to: the GID table (§8.2) and multicast groups (§9.5).

use std::collections::HashMap;

use scenic_abi::command::qp::SetGid;
use scenic_abi::command::Status;
use scenic_abi::wqe::AddressVector;

use crate::limits::{require, LIMITS};
use crate::net::{mapped_ipv4, Mac, VLAN_ID_MASK};
use crate::roce::{Gid, Route};
use crate::vlan::Tags;

const MAX_PRIORITY: u8 = 7;
const FLOW_LABEL_BITS: u32 = 20;
/// The bits of a UDP source port that vary. The others are set, which gives the dynamic ports.
const PORT_BITS: u32 = 14;

/// Whether an address vector's fields are within their widths, on a card with so many `gids`.
pub fn is_well_formed(address: &AddressVector, gids: u32) -> bool {
    u32::from(address.source_index) < gids
        && address.priority <= MAX_PRIORITY
        && address.flow_label >> FLOW_LABEL_BITS == 0
}

/// The UDP source port of datagrams between two QPs, as Linux derives it for a connection (§8.2).
pub fn source_port(local_qp: u32, remote_qp: u32) -> u16 {
    let mut product = u64::from(local_qp) * u64::from(remote_qp);
    product ^= product >> FLOW_LABEL_BITS;
    product ^= product >> (2 * FLOW_LABEL_BITS);
    let label = product % (1 << FLOW_LABEL_BITS);
    (label ^ (label >> PORT_BITS)) as u16 | (u16::MAX << PORT_BITS)
}

/// The tags of a GID entry, if they are well formed. An empty place has none after it.
fn tags_of(entry: &SetGid) -> Option<Tags> {
    let places = entry.tag_protocols.into_iter().zip(entry.vlans);
    let mut tags: Vec<[u16; 2]> = places.map(Into::into).collect();
    while tags.last() == Some(&[0; 2]) {
        tags.pop();
    }
    Tags::new(&tags).filter(|_| entry.vlans.iter().all(|&vlan| vlan <= VLAN_ID_MASK))
}

struct Entry {
    index: u32,
    gid: Gid,
    mac: Mac,
    tags: Tags,
}

impl Entry {
    fn receives(&self, route: &Route) -> bool {
        self.gid == route.destination && self.tags.are_same_network(route.tags)
    }
}

/// The GID table. Few entries are ever filled, so a list of those is the quickest to search.
pub struct GidTable {
    size: u32,
    entries: Vec<Entry>,
}

impl GidTable {
    pub fn new(size: u32) -> Self {
        Self {
            size,
            entries: Vec::new(),
        }
    }

    pub fn set(&mut self, index: u32, entry: SetGid) -> Result<(), Status> {
        let tags = tags_of(&entry).ok_or(Status::BadField)?;
        require(entry.reserved == 0)?;
        self.clear(index)?;
        self.entries.push(Entry {
            index,
            gid: entry.gid.into(),
            mac: entry.mac,
            tags,
        });
        Ok(())
    }

    pub fn clear(&mut self, index: u32) -> Result<(), Status> {
        if index >= self.size {
            return Err(Status::BadObject);
        }
        self.entries.retain(|entry| entry.index != index);
        Ok(())
    }

    fn source(&self, address: &AddressVector) -> Option<&Entry> {
        self.entries
            .iter()
            .find(|entry| entry.index == address.source_index.into())
    }

    /// The headers of a packet to `address`, if its source entry is filled and of its family.
    pub fn route(&self, address: &AddressVector) -> Option<Route> {
        self.route_with(address, address.traffic_class, address.source_port)
    }

    /// The same, with these in place of the address vector's own.
    pub fn route_with(
        &self,
        address: &AddressVector,
        traffic_class: u8,
        source_port: u16,
    ) -> Option<Route> {
        let source = self.source(address)?;
        let destination = Gid::from(address.gid);
        if mapped_ipv4(source.gid).is_some() != mapped_ipv4(destination).is_some() {
            return None;
        }
        Some(Route {
            destination_mac: address.mac,
            source_mac: source.mac,
            tags: source.tags.with_priority(address.priority),
            source: source.gid,
            destination,
            traffic_class,
            hop_limit: address.hop_limit,
            flow_label: address.flow_label,
            source_port,
        })
    }

    /// Whether a packet is addressed to an entry. It may have the Ethernet address of another,
    /// since Linux answers ARP for a macvlan's address from its parent too.
    pub fn receives(&self, route: &Route) -> bool {
        let mut entries = self.entries.iter();
        entries.clone().any(|entry| entry.receives(route))
            && entries.any(|entry| entry.mac == route.destination_mac)
    }

    /// Whether a packet came over the network of some entry.
    pub fn is_on_network(&self, route: &Route) -> bool {
        let mut entries = self.entries.iter();
        entries.any(|entry| entry.tags.are_same_network(route.tags))
    }

    /// The tags by which software knows where a packet arrived: its entry's, or else its own.
    pub fn tags_at_arrival(&self, route: &Route) -> Tags {
        let entry = self.entries.iter().find(|entry| entry.receives(route));
        entry.map_or(route.tags, |entry| entry.tags)
    }

    /// Whether a packet came back along the path of `address`.
    pub fn is_reverse(&self, address: &AddressVector, route: &Route) -> bool {
        route.source == Gid::from(address.gid)
            && self.source(address).is_some_and(|own| own.receives(route))
    }
}

/// The QPs of each multicast group.
#[derive(Default)]
pub struct MulticastTable {
    members: HashMap<Gid, Vec<u32>>,
}

impl MulticastTable {
    pub fn attach(&mut self, group: Gid, qp: u32) -> Result<(), Status> {
        require(group.to_canonical().is_multicast())?;
        let members = self.members(group);
        if members.contains(&qp) {
            return Ok(());
        }
        let no_room = match members.len() {
            0 => self.members.len() >= LIMITS.multicast_groups as usize,
            count => count >= LIMITS.multicast_members as usize,
        };
        if no_room {
            return Err(Status::NoResources);
        }
        self.members.entry(group).or_default().push(qp);
        Ok(())
    }

    pub fn detach(&mut self, group: Gid, qp: u32) -> Result<(), Status> {
        require(self.members(group).contains(&qp))?;
        self.detach_where(qp, |candidate| candidate == group);
        Ok(())
    }

    pub fn detach_all(&mut self, qp: u32) {
        self.detach_where(qp, |_| true);
    }

    fn detach_where(&mut self, qp: u32, chosen: impl Fn(Gid) -> bool) {
        self.members.retain(|&group, members| {
            members.retain(|&member| member != qp || !chosen(group));
            !members.is_empty()
        });
    }

    pub fn members(&self, group: Gid) -> &[u32] {
        self.members.get(&group).map_or(&[], Vec::as_slice)
    }
}
