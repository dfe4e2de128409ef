// SPDX-License-Identifier: MIT

//! Finds the headers in a frame, which may hold anything.

use std::ops::Range;

use super::checksum::Sum;
use super::headers::{ipv4, ipv6, tcp, udp, IpHeader, Version, ADDRESSES_SIZE, PORTS_SIZE};
use crate::net::{
    Mac, ETHERNET_HEADER, ETHERTYPE_IPV4, ETHERTYPE_IPV6, ETHERTYPE_VLAN, IPV4_HEADER, IPV6_HEADER,
    PROTOCOL_UDP, UDP_HEADER, VLAN_TAG,
};

/// The big-endian 16-bit word at `offset`.
pub fn word(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// A frame and what it was found to carry.
#[derive(Clone)]
pub struct Packet<'a> {
    pub frame: &'a [u8],
    pub destination: Mac,
    pub source: Mac,
    pub vlan_tci: Option<u16>,
    /// The type after any 802.1Q tag.
    pub ether_type: u16,
    /// `None` unless there is a whole IP packet.
    pub ip: Option<Ip<'a>>,
}

/// An IP packet. Positions count from the start of its frame.
#[derive(Clone)]
pub struct Ip<'a> {
    pub version: Version,
    pub start: usize,
    pub source: &'a [u8],
    pub destination: &'a [u8],
    pub traffic_class: u8,
    pub flow_label: u32,
    pub protocol: u8,
    pub is_fragment: bool,
    /// What follows the IP header and its options, without the frame's padding.
    pub payload: Range<usize>,
    /// Both ports, if this is a whole TCP or UDP packet.
    pub ports: Option<[u8; PORTS_SIZE]>,
}

impl<'a> Packet<'a> {
    /// Gives `None` for a frame that ends within its Ethernet header.
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let (destination, rest) = frame.split_first_chunk()?;
        let source = rest.first_chunk()?;
        let (vlan_tci, start) = match word(frame, ADDRESSES_SIZE)? {
            ETHERTYPE_VLAN => (
                Some(word(frame, ETHERNET_HEADER)?),
                ETHERNET_HEADER + VLAN_TAG,
            ),
            _ => (None, ETHERNET_HEADER),
        };
        let ether_type = word(frame, start - size_of::<u16>())?;
        let ip = match ether_type {
            ETHERTYPE_IPV4 => Ip::parse_v4(frame, start),
            ETHERTYPE_IPV6 => Ip::parse_v6(frame, start),
            _ => None,
        };
        Some(Self {
            frame,
            destination: *destination,
            source: *source,
            vlan_tci,
            ether_type,
            ip,
        })
    }

    /// The sum of all that follows the first 14 bytes, and whether the frame holds a TCP or UDP
    /// packet whose checksums are right. The payload is summed only once.
    pub fn checksum(&self) -> (Sum, bool) {
        let frame = self.frame;
        let Some(ip) = self.ip.as_ref().filter(|ip| ip.ports.is_some()) else {
            return (Sum::of(&frame[ETHERNET_HEADER..]), false);
        };
        let Range { start, end } = ip.payload;
        let payload = Sum::of(&frame[start..end]);
        let total =
            Sum::of(&frame[ETHERNET_HEADER..start]) + payload + Sum::of(&frame[end..]).at(end);

        let header = &frame[ip.start..start];
        let pseudo_header = ip.version.pseudo_header(header, ip.protocol, end - start);
        let is_absent =
            ip.protocol == PROTOCOL_UDP && word(frame, start + udp::CHECKSUM) == Some(0);
        let header_is_right = ip.version == Version::V6 || Sum::of(header).verifies();
        (
            total,
            header_is_right && !is_absent && (pseudo_header + payload).verifies(),
        )
    }
}

impl<'a> Ip<'a> {
    pub fn parse(version: Version, frame: &'a [u8], start: usize) -> Option<Self> {
        match version {
            Version::V4 => Self::parse_v4(frame, start),
            Version::V6 => Self::parse_v6(frame, start),
        }
    }

    pub fn header(&self) -> IpHeader {
        IpHeader {
            version: self.version,
            start: self.start,
        }
    }

    fn parse_v4(frame: &'a [u8], start: usize) -> Option<Self> {
        let header = frame.get(start..start + IPV4_HEADER)?;
        let header_len = ipv4::header_length(header);
        let payload = start + header_len..start + usize::from(word(header, ipv4::LENGTH)?);
        if Version::of(header)? != Version::V4 || header_len < IPV4_HEADER {
            return None;
        }
        let is_fragment = word(header, ipv4::FRAGMENT)? & ipv4::FRAGMENT_MASK != 0;
        let protocol = header[ipv4::PROTOCOL];
        let (source, destination) = Version::V4.addresses(header);
        Some(Self {
            version: Version::V4,
            start,
            source,
            destination,
            traffic_class: header[ipv4::TRAFFIC_CLASS],
            flow_label: 0,
            protocol,
            is_fragment,
            ports: ports(protocol, frame.get(payload.clone())?).filter(|_| !is_fragment),
            payload,
        })
    }

    fn parse_v6(frame: &'a [u8], start: usize) -> Option<Self> {
        let header = frame.get(start..start + IPV6_HEADER)?;
        if Version::of(header)? != Version::V6 {
            return None;
        }
        let after = start + IPV6_HEADER;
        let payload = after..after + usize::from(word(header, ipv6::LENGTH)?);
        let protocol = header[ipv6::NEXT_HEADER];
        let (source, destination) = Version::V6.addresses(header);
        Some(Self {
            version: Version::V6,
            start,
            source,
            destination,
            traffic_class: (word(header, 0)? >> ipv6::TRAFFIC_CLASS_SHIFT) as u8,
            flow_label: u32::from_be_bytes(*header.first_chunk()?) & ipv6::FLOW_LABEL_MASK,
            protocol,
            is_fragment: false,
            ports: ports(protocol, frame.get(payload.clone())?),
            payload,
        })
    }
}

fn ports(protocol: u8, payload: &[u8]) -> Option<[u8; PORTS_SIZE]> {
    let header = match protocol {
        tcp::PROTOCOL => tcp::HEADER,
        PROTOCOL_UDP => UDP_HEADER,
        _ => return None,
    };
    payload.get(..header)?.first_chunk().copied()
}
