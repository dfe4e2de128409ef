// SPDX-License-Identifier: MIT

//! The port's settings, and which frames they let in (§10.1).

use scenic_abi::command::ethernet::{Fec, PortFlags, SetAddressFilter, SetPort, SetVlanFilter};
use scenic_abi::command::Status;

use super::headers::{is_group, BROADCAST};
use super::packet::Packet;
use super::{require, MTU};
use crate::net::{Mac, VLAN_ID_MASK};
use crate::vlan::Tags;

const SMALLEST_MTU: u32 = 68;
const DEFAULT_MTU: usize = 1500;

pub struct Filter {
    pub flags: PortFlags,
    pub own_address: Mac,
    pub mtu: usize,
    addresses: Vec<Mac>,
    vlans: SetVlanFilter,
}

impl Filter {
    pub fn new(own_address: Mac) -> Self {
        Self {
            flags: PortFlags::NONE,
            own_address,
            mtu: DEFAULT_MTU,
            addresses: Vec::new(),
            vlans: SetVlanFilter::default(),
        }
    }

    pub fn set_port(&mut self, port: &SetPort) -> Result<(), Status> {
        // The model's wire has no bit errors, so every kind of FEC does the same on it.
        let is_valid = port.flags.is_valid()
            && (SMALLEST_MTU..=MTU).contains(&port.mtu)
            && Fec::from_raw(port.fec).is_some()
            && port.reserved == [0; 3];
        require(is_valid, Status::BadField)?;
        (self.flags, self.own_address, self.mtu) = (port.flags, port.mac, port.mtu as usize);
        Ok(())
    }

    pub fn set_addresses(&mut self, filter: &SetAddressFilter) -> Result<(), Status> {
        let addresses = filter.addresses.get(..filter.count as usize);
        self.addresses = addresses.ok_or(Status::BadField)?.to_vec();
        Ok(())
    }

    pub fn set_vlans(&mut self, filter: &SetVlanFilter) {
        self.vlans = *filter;
    }

    pub fn fits(&self, frame: &[u8]) -> bool {
        frame.len() <= Tags::of(frame).header_bytes() + self.mtu
    }

    pub fn accepts(&self, packet: &Packet) -> bool {
        self.accepts_address(&packet.destination)
            && packet
                .vlan_tci
                .is_none_or(|tci| self.accepts_vlan(tci & VLAN_ID_MASK))
    }

    fn accepts_address(&self, address: &Mac) -> bool {
        [self.own_address, BROADCAST].contains(address)
            || self.flags.contains(PortFlags::PROMISCUOUS)
            || (self.flags.contains(PortFlags::ALL_MULTICAST) && is_group(address))
            || self.addresses.contains(address)
    }

    fn accepts_vlan(&self, vlan: u16) -> bool {
        let (byte, bit) = (u32::from(vlan) / u8::BITS, u32::from(vlan) % u8::BITS);
        vlan == 0
            || !self.flags.contains(PortFlags::FILTER_VLANS)
            || self.vlans.vlans[byte as usize] & (1 << bit) != 0
    }
}
