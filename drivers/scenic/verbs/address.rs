// SPDX-License-Identifier: GPL-2.0

//! Address vectors and GID entries (§8.2). An address handle is only a vector that software keeps.

use super::Device;
use crate::hw::Card;
use kernel::prelude::*;
use kext::{
    error::{ENETUNREACH, EOPNOTSUPP},
    log::refuse,
    rdma::{
        ah::{self, Address, Path},
        gid,
    },
};
use scenic_abi::{
    command::qp::{SetGid, MAX_TAGS},
    uverbs::AhResponse,
    wqe::AddressVector,
};

/// A VLAN's priority takes the low three bits of a service level, and other drivers ignore the rest.
const PRIORITY_MASK: u8 = 7;

/// The vector for packets along `path`, from the first of `qps` to the second.
pub(super) fn vector(
    card: &Card,
    path: &Path<'_>,
    (local, remote): (u32, u32),
) -> Result<AddressVector> {
    let address = &path.address;
    let is_ipv4 = |gid: gid::Gid| gid.to_ipv4_mapped().is_some();
    if is_ipv4(address.gid) != is_ipv4(path.source.gid()) {
        return Err(refuse!(
            card.device(),
            EINVAL,
            "dgid and sgid_index differ in their IP version"
        ));
    }
    // Bonds and bridges change without a word to the GID table.
    if !path
        .source
        .interface()?
        .stack
        .is_ok_and(|stack| stack.is_open)
    {
        return Err(refuse!(
            card.device(),
            ENETUNREACH,
            "the interface of sgid_index does not lead to the port now"
        ));
    }
    Ok(AddressVector {
        gid: address.gid.octets(),
        mac: address.mac,
        source_index: path.source.index().try_into()?,
        hop_limit: address.hop_limit,
        traffic_class: address.traffic_class,
        priority: address.service_level & PRIORITY_MASK,
        source_port: address.udp_source_port(local, remote),
        flow_label: address.flow_label,
    })
}

/// The card's entry for a GID. MAC and tags are those of the interface that has the address.
/// One whose frames the card cannot make is refused, and so never enters the port's table.
pub(super) fn gid_entry(entry: &gid::Entry) -> Result<SetGid> {
    let interface = entry.interface()?;
    let refuse = |reason: &str| {
        pr_warn!("{:?} gets no GID: {}\n", entry.gid().to_canonical(), reason);
        EOPNOTSUPP
    };
    let stack = interface.stack.map_err(refuse)?;
    if stack.tags().len() > MAX_TAGS {
        return Err(refuse("it has more than two VLAN tags"));
    }
    let tag = |place| stack.tags().get(place).copied().unwrap_or_default();
    let tags: [gid::Tag; MAX_TAGS] = core::array::from_fn(tag);
    Ok(SetGid {
        gid: entry.gid().octets(),
        mac: interface.mac,
        tag_protocols: tags.map(|tag| tag.protocol),
        vlans: tags.map(|tag| tag.vlan),
        ..Default::default()
    })
}

pub(crate) struct Ah {
    address: Address,
    pub(super) vector: AddressVector,
}

impl ah::Operations<Device> for Ah {
    type Response = AhResponse;

    fn create(device: &Device, path: Path<'_>) -> Result<Self> {
        let mut vector = vector(&device.card, &path, (0, 0))?;
        // A handle serves any QPs, so without a label the card derives each datagram's port.
        if vector.flow_label == 0 {
            vector.source_port = 0;
        }
        Ok(Self {
            address: path.address,
            vector,
        })
    }

    fn response(&self) -> AhResponse {
        AhResponse {
            address: self.vector,
        }
    }

    fn address(&self) -> Address {
        self.address
    }
}
