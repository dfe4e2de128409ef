// SPDX-License-Identifier: GPL-2.0

//! Address vectors and GID entries (§8.2). An address handle is only a vector that software keeps.

use super::Device;
use kernel::prelude::*;
use kext::rdma::{
    ah::{self, Address, Path},
    gid,
};
use scenic_abi::{command::qp::SetGid, uverbs::AhResponse, wqe::AddressVector};

/// Other drivers ignore the bits above these, and UCX sets them.
const FLOW_LABEL_MASK: u32 = (1 << 20) - 1;
/// A service level has four bits, and a VLAN's priority takes the low three.
const MAX_SERVICE_LEVEL: u8 = 15;
const PRIORITY_MASK: u8 = 7;

/// The vector for packets along `path`, from the first of `qps` to the second.
pub(super) fn vector(path: &Path<'_>, (local, remote): (u32, u32)) -> Result<AddressVector> {
    let address = &path.address;
    let is_ipv4 = |gid: gid::Gid| gid.to_ipv4_mapped().is_some();
    if is_ipv4(address.gid) != is_ipv4(path.source.gid())
        || address.service_level > MAX_SERVICE_LEVEL
    {
        return Err(EINVAL);
    }
    Ok(AddressVector {
        gid: address.gid.octets(),
        mac: address.mac,
        source_index: path.source.index().try_into()?,
        hop_limit: address.hop_limit,
        traffic_class: address.traffic_class,
        priority: address.service_level & PRIORITY_MASK,
        source_port: address.udp_source_port(local, remote),
        flow_label: address.flow_label & FLOW_LABEL_MASK,
    })
}

/// The card's entry for a GID. MAC and VLAN are those of the interface that has the address.
pub(super) fn gid_entry(entry: &gid::Entry) -> Result<SetGid> {
    let interface = entry.interface()?;
    Ok(SetGid {
        gid: entry.gid().octets(),
        mac: interface.mac,
        vlan: interface.vlan.unwrap_or(0),
        tagged: interface.vlan.is_some().into(),
        ..Default::default()
    })
}

pub(crate) struct Ah {
    address: Address,
    pub(super) vector: AddressVector,
}

impl ah::Operations<Device> for Ah {
    type Response = AhResponse;

    fn create(_: &Device, path: Path<'_>) -> Result<Self> {
        Ok(Self {
            address: path.address,
            // A handle serves any QPs, so only its flow label can vary the port.
            vector: vector(&path, (0, 0))?,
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
