// SPDX-License-Identifier: MIT

//! Facts of Ethernet, IP and UDP that both data paths need.

use std::net::{Ipv4Addr, Ipv6Addr};

/// An Ethernet address.
pub type Mac = [u8; 6];

/// Bytes in an Ethernet header without a tag.
pub const ETHERNET_HEADER: usize = 14;
/// Bytes in an 802.1Q tag.
pub const VLAN_TAG: usize = 4;
/// Bytes in an IPv4 header without options.
pub const IPV4_HEADER: usize = 20;
/// Bytes in an IPv6 header.
pub const IPV6_HEADER: usize = 40;
/// Bytes in a UDP header.
pub const UDP_HEADER: usize = 8;

/// The EtherType of IPv4.
pub const ETHERTYPE_IPV4: u16 = 0x0800;
/// The EtherType of an 802.1Q tag.
pub const ETHERTYPE_VLAN: u16 = 0x8100;
/// The EtherType of an 802.1ad tag.
pub const ETHERTYPE_SERVICE_VLAN: u16 = 0x88a8;
/// The EtherType of IPv6.
pub const ETHERTYPE_IPV6: u16 = 0x86dd;
/// The VLAN's number within a tag.
pub const VLAN_ID_MASK: u16 = 0x0fff;
/// The IP protocol number of UDP.
pub const PROTOCOL_UDP: u8 = 17;

/// As [`Ipv6Addr::to_ipv4_mapped`], which compares byte by byte and is too slow for every packet.
#[inline]
pub fn mapped_ipv4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    let bits = address.to_bits();
    (bits >> Ipv4Addr::BITS == 0xffff).then(|| Ipv4Addr::from_bits(bits as u32))
}

/// The checksum of an IPv4 header: zero if the header already holds the right one.
pub fn ipv4_checksum(header: &[u8; IPV4_HEADER]) -> u16 {
    let words = header.chunks_exact(2);
    let sum: u32 = words
        .map(|word| u32::from(u16::from_be_bytes([word[0], word[1]])))
        .sum();
    let folded = (sum & 0xffff) + (sum >> 16);
    !((folded + (folded >> 16)) as u16)
}
