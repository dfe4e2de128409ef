// SPDX-License-Identifier: MIT

//! The Ethernet, IP and UDP envelope of a RoCEv2 packet.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Range;

use super::bytes::{Reader, Writer};
use super::codec::BTH_BYTES;
use super::icrc::{icrc_with, ICRC_BYTES};
use super::telemetry::{Telemetry, HEADER_BYTES};
use super::{soft_roce, Headers};
use crate::net::{
    ipv4_checksum, mapped_ipv4, Mac, ETHERTYPE_IPV4, ETHERTYPE_IPV6, IPV4_HEADER, IPV6_HEADER,
    PROTOCOL_UDP, UDP_HEADER,
};
use crate::vlan::Tags;
use crate::MAX_FRAME;

/// The most payload that a packet carries: the largest RDMA MTU.
pub const MAX_PAYLOAD: usize = 4096;
/// Bytes that precede a datagram's payload in its receive buffer.
pub const GRH_BYTES: usize = IPV6_HEADER;

const ROCE_PORT: u16 = 4791;
const IPV4_NO_OPTIONS: u8 = 0x45;
const IPV4_DONT_FRAGMENT: u16 = 0x4000;
const IPV4_FRAGMENT_MASK: u16 = 0x3fff;
const IPV4_CHECKSUM: Range<usize> = 10..12;
const IPV6_VERSION: u32 = 6;
const IPV6_VERSION_SHIFT: u32 = 28;
const IPV6_CLASS_SHIFT: u32 = 20;
const FLOW_LABEL_MASK: u32 = 0x000f_ffff;

/// A port's RoCE address. An IPv4 address takes the form `::ffff:a.b.c.d`.
pub type Gid = Ipv6Addr;

/// Everything in the headers below the BTH that is not a length or a checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    /// The next hop.
    pub destination_mac: Mac,
    /// The previous hop.
    pub source_mac: Mac,
    /// The VLAN tags.
    pub tags: Tags,
    /// The sender.
    pub source: Gid,
    /// The receiver. The frame is IPv4 if both addresses are.
    pub destination: Gid,
    /// DSCP and ECN.
    pub traffic_class: u8,
    /// The hop limit, or time to live.
    pub hop_limit: u8,
    /// The flow label, which IPv4 does not carry.
    pub flow_label: u32,
    /// The UDP source port, which spreads flows over paths.
    pub source_port: u16,
}

impl Route {
    fn ipv4(&self) -> Option<(Ipv4Addr, Ipv4Addr)> {
        mapped_ipv4(self.source).zip(mapped_ipv4(self.destination))
    }

    /// Whether the destination is a multicast group.
    pub fn is_multicast(&self) -> bool {
        mapped_ipv4(self.destination)
            .map_or(self.destination.is_multicast(), |it| it.is_multicast())
    }

    fn encode_ethernet(&self, ethertype: u16, writer: &mut Writer) {
        writer.array(self.destination_mac);
        writer.array(self.source_mac);
        for [protocol, control] in self.tags.iter() {
            writer.u16(protocol);
            writer.u16(control);
        }
        writer.u16(ethertype);
    }

    fn encode_ipv4(&self, addresses: (Ipv4Addr, Ipv4Addr), udp_bytes: u16, writer: &mut Writer) {
        let start = writer.at;
        writer.array([IPV4_NO_OPTIONS, self.traffic_class]);
        writer.u16(udp_bytes + IPV4_HEADER as u16);
        writer.u32(u32::from(IPV4_DONT_FRAGMENT));
        writer.array([self.hop_limit, PROTOCOL_UDP, 0, 0]);
        writer.array(addresses.0.octets());
        writer.array(addresses.1.octets());
        if let Some(header) = writer.buffer[start..].first_chunk_mut() {
            let checksum = ipv4_checksum(header);
            header[IPV4_CHECKSUM].copy_from_slice(&checksum.to_be_bytes());
        }
    }

    fn encode_ipv6(&self, udp_bytes: u16, writer: &mut Writer) {
        let class = u32::from(self.traffic_class) << IPV6_CLASS_SHIFT;
        writer
            .u32((IPV6_VERSION << IPV6_VERSION_SHIFT) | class | self.flow_label & FLOW_LABEL_MASK);
        writer.u16(udp_bytes);
        writer.array([PROTOCOL_UDP, self.hop_limit]);
        writer.array(self.source.octets());
        writer.array(self.destination.octets());
    }

    /// Fills in what an IPv4 header says, and returns the length of its payload.
    fn decode_ipv4(&mut self, reader: &mut Reader) -> Option<usize> {
        let [version, traffic_class] = reader.array()?;
        let (total, _identification, fragment) = (reader.u16()?, reader.u16()?, reader.u16()?);
        let [hop_limit, protocol, _, _] = reader.array()?;
        self.source = Ipv4Addr::from(reader.u32()?).to_ipv6_mapped();
        self.destination = Ipv4Addr::from(reader.u32()?).to_ipv6_mapped();
        (self.traffic_class, self.hop_limit) = (traffic_class, hop_limit);
        let whole = version == IPV4_NO_OPTIONS && fragment & IPV4_FRAGMENT_MASK == 0;
        usize::from(total)
            .checked_sub(IPV4_HEADER)
            .filter(|_| whole && protocol == PROTOCOL_UDP)
    }

    /// Fills in what an IPv6 header says, and returns the length of its payload.
    fn decode_ipv6(&mut self, reader: &mut Reader) -> Option<usize> {
        let (first, length, [protocol, hop_limit]) =
            (reader.u32()?, reader.u16()?, reader.array()?);
        self.source = Gid::from(reader.array::<16>()?);
        self.destination = Gid::from(reader.array::<16>()?);
        self.traffic_class = (first >> IPV6_CLASS_SHIFT) as u8;
        (self.flow_label, self.hop_limit) = (first & FLOW_LABEL_MASK, hop_limit);
        // An IPv4-mapped address on the wire would pass for the IPv4 host that it names.
        let genuine = first >> IPV6_VERSION_SHIFT == IPV6_VERSION
            && self.source.to_ipv4_mapped().is_none()
            && self.destination.to_ipv4_mapped().is_none();
        (genuine && protocol == PROTOCOL_UDP).then_some(usize::from(length))
    }
}

/// A frame under construction: its headers are written, its payload and ICRC are not.
pub struct FrameBuilder<'a> {
    buffer: &'a mut [u8; MAX_FRAME],
    ipv4: bool,
    ip_start: usize,
    payload: Range<usize>,
}

impl<'a> FrameBuilder<'a> {
    /// Starts a frame with `payload_bytes` of payload, or [`MAX_PAYLOAD`] if that is less.
    pub fn new(
        buffer: &'a mut [u8; MAX_FRAME],
        route: &Route,
        headers: &Headers,
        payload_bytes: usize,
    ) -> Self {
        let payload_bytes = payload_bytes.min(MAX_PAYLOAD);
        let padded = payload_bytes.next_multiple_of(4);
        let addresses = route.ipv4();
        let ipv4 = addresses.is_some();
        let ip_start = route.tags.header_bytes();
        let udp_start = ip_start + if ipv4 { IPV4_HEADER } else { IPV6_HEADER };

        // The transport headers come first, as the lengths in the others depend on them.
        let mut writer = Writer {
            buffer,
            at: udp_start + UDP_HEADER,
        };
        headers.encode(padded - payload_bytes, &mut writer);
        let payload = writer.at..writer.at + payload_bytes;
        let udp_bytes = (writer.at + padded + ICRC_BYTES - udp_start) as u16;

        writer.at = 0;
        route.encode_ethernet(
            if ipv4 { ETHERTYPE_IPV4 } else { ETHERTYPE_IPV6 },
            &mut writer,
        );
        match addresses {
            Some(addresses) => route.encode_ipv4(addresses, udp_bytes, &mut writer),
            None => route.encode_ipv6(udp_bytes, &mut writer),
        }
        writer.u16(route.source_port);
        writer.u16(ROCE_PORT);
        writer.u16(udp_bytes);
        // The ICRC protects the packet, so RoCEv2 goes without a UDP checksum.
        writer.u16(0);
        Self {
            buffer,
            ipv4,
            ip_start,
            payload,
        }
    }

    /// Where the payload goes.
    pub fn payload(&mut self) -> &mut [u8] {
        &mut self.buffer[self.payload.clone()]
    }

    /// Adds padding and ICRC, and returns the frame's length.
    pub fn finish(self) -> usize {
        self.finish_with(|| ())
    }

    /// The same, with calls of `prefetch` while it computes the ICRC.
    pub fn finish_with(self, prefetch: impl Fn()) -> usize {
        let end = self.payload.start + self.payload.len().next_multiple_of(4);
        self.buffer[self.payload.end..][..4].fill(0);
        let icrc = icrc_with(&self.buffer[self.ip_start..end], self.ipv4, prefetch);
        self.buffer[end..][..ICRC_BYTES].copy_from_slice(&icrc);
        end + ICRC_BYTES
    }
}

/// A frame that is addressed to the RoCEv2 port. Nothing above UDP has been checked yet.
pub struct Datagram<'a> {
    /// Where it came from and where it goes.
    pub route: Route,
    /// From the IP header to the end of the frame.
    bytes: &'a [u8],
    ip_header_bytes: usize,
    ip_payload_bytes: usize,
    udp_bytes: usize,
}

/// A packet that passed every check that needs no QP.
pub struct Packet<'a> {
    /// The transport headers.
    pub headers: Headers,
    /// The payload, without padding.
    pub payload: &'a [u8],
}

/// Why a [`Datagram`] holds no [`Packet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    /// The ICRC is wrong.
    Icrc,
    /// A length, the IP checksum, the opcode, the version or the partition is wrong.
    Headers,
}

impl<'a> Datagram<'a> {
    /// Recognises a RoCEv2 frame. Anything else is the Ethernet function's.
    pub fn parse(frame: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(frame);
        let mut route = Route {
            destination_mac: reader.array()?,
            source_mac: reader.array()?,
            tags: Tags::of(frame),
            source: Gid::UNSPECIFIED,
            destination: Gid::UNSPECIFIED,
            traffic_class: 0,
            hop_limit: 0,
            flow_label: 0,
            source_port: 0,
        };
        for _ in route.tags.iter() {
            reader.u32()?;
        }
        let ethertype = reader.u16()?;
        let bytes = reader.0;
        let (ip_header_bytes, ip_payload_bytes) = match ethertype {
            ETHERTYPE_IPV4 => (IPV4_HEADER, route.decode_ipv4(&mut reader)?),
            ETHERTYPE_IPV6 => (IPV6_HEADER, route.decode_ipv6(&mut reader)?),
            _ => return None,
        };
        route.source_port = reader.u16()?;
        let (port, udp_bytes) = (reader.u16()?, usize::from(reader.u16()?));
        let datagram = Self {
            route,
            bytes,
            ip_header_bytes,
            ip_payload_bytes,
            udp_bytes,
        };
        (port == ROCE_PORT).then_some(datagram)
    }

    /// Whether it came over IPv4.
    pub fn is_ipv4(&self) -> bool {
        self.ip_header_bytes == IPV4_HEADER
    }

    /// The IP header as a datagram's receiver sees it: an IPv4 one fills the second half.
    pub fn grh(&self) -> [u8; GRH_BYTES] {
        let mut grh = [0; GRH_BYTES];
        let header = &self.bytes[..self.ip_header_bytes];
        grh[GRH_BYTES - header.len()..].copy_from_slice(header);
        grh
    }

    /// The telemetry that follows the IP packet, if any.
    #[inline]
    pub fn telemetry(&self) -> Option<Telemetry> {
        let trailer = self
            .bytes
            .get(self.ip_header_bytes + self.ip_payload_bytes..)?;
        (trailer.len() >= HEADER_BYTES).then(|| Telemetry::decode(trailer))?
    }

    /// Checks lengths and ICRC, and decodes the transport headers.
    pub fn packet(&self) -> Result<Packet<'a>, Malformed> {
        self.packet_with(|| ())
    }

    /// The same, with calls of `prefetch` while it computes the ICRC.
    pub fn packet_with(&self, prefetch: impl Fn()) -> Result<Packet<'a>, Malformed> {
        let covered = self.covered().ok_or(Malformed::Headers)?;
        let transport = &covered[self.ip_header_bytes + UDP_HEADER..];
        let found = &self.bytes[covered.len()..][..ICRC_BYTES];
        let right = icrc_with(covered, self.is_ipv4(), prefetch);
        if found != right && soft_roce::flush_icrc(transport, right).is_none_or(|its| found != its)
        {
            return Err(Malformed::Icrc);
        }
        let mut reader = Reader(transport);
        let (headers, pad) = Headers::decode(&mut reader).ok_or(Malformed::Headers)?;
        let length = reader.0.len().checked_sub(pad).ok_or(Malformed::Headers)?;
        Ok(Packet {
            headers,
            payload: &reader.0[..length],
        })
    }

    /// The bytes that the ICRC covers, if the envelope is sound and the ICRC follows them.
    fn covered(&self) -> Option<&'a [u8]> {
        let sound = self.udp_bytes == self.ip_payload_bytes
            && self.udp_bytes >= UDP_HEADER + BTH_BYTES + ICRC_BYTES
            && self.udp_bytes % 4 == 0
            && (!self.is_ipv4() || ipv4_checksum(self.bytes.first_chunk()?) == 0);
        let whole = self
            .bytes
            .get(..self.ip_header_bytes + self.udp_bytes)
            .filter(|_| sound)?;
        Some(&whole[..whole.len() - ICRC_BYTES])
    }
}
