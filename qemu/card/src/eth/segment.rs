// SPDX-License-Identifier: MIT

//! Received TCP segments, which the port splits (§10.5) and joins (§10.6).

use std::ops::Range;

use super::checksum::Sum;
use super::headers::{self, ipv6, tcp, IpHeader, Version, PORTS_SIZE};
use super::packet::{Ip, Packet};

/// The most bytes of headers that a segment may have.
pub const LONGEST_HEADERS: usize = 256;

/// Where a segment's headers are in its frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The IP header of the tunnel that it came through, if any.
    pub tunnel: Option<IpHeader>,
    pub ip: IpHeader,
    pub transport: usize,
    pub payload: usize,
}

impl Layout {
    pub fn outermost(self) -> IpHeader {
        self.tunnel.unwrap_or(self.ip)
    }

    pub fn ip_headers(self) -> impl Iterator<Item = IpHeader> {
        self.tunnel.into_iter().chain([self.ip])
    }

    pub fn flags(self) -> usize {
        self.transport + tcp::FLAGS
    }

    pub fn checksum(self) -> usize {
        self.transport + tcp::CHECKSUM
    }

    /// The sum of the pseudo-header of the segment that fills `frame`.
    pub fn pseudo_header(self, frame: &[u8]) -> Sum {
        let (header, length) = (&frame[self.ip.start..], frame.len() - self.transport);
        self.ip.version.pseudo_header(header, tcp::PROTOCOL, length)
    }
}

/// A whole TCP packet without IPv4 options, bare or in one IP tunnel.
pub struct Segment<'a> {
    /// Without padding.
    pub frame: &'a [u8],
    pub layout: Layout,
}

/// The protocol and the place of what `ip` carries, after any IPv6 options.
fn contents(frame: &[u8], ip: &Ip) -> Option<(u8, Range<usize>)> {
    let (mut protocol, mut range) = (ip.protocol, ip.payload.clone());
    if ip.is_fragment || range.start - ip.start != ip.version.header_size() {
        return None;
    }
    while ip.version == Version::V6 && ipv6::OPTIONS.contains(&protocol) {
        let [next, length] = *frame.get(range.clone())?.first_chunk()?;
        (protocol, range.start) = (next, range.start + ipv6::options_size(length));
    }
    Some((protocol, range))
}

impl<'a> Segment<'a> {
    pub fn find(packet: &Packet<'a>) -> Option<Self> {
        let outer = packet.ip.as_ref()?;
        let frame = &packet.frame[..outer.payload.end];
        let (mut protocol, mut range) = contents(frame, outer)?;
        let (mut tunnel, mut ip) = (None, outer.header());
        if let Some(version) = Version::carried_as(protocol) {
            let inner = Ip::parse(version, frame, range.start)?;
            (protocol, range) = contents(frame, &inner)?;
            (tunnel, ip) = (Some(ip), inner.header());
        }
        let bytes = frame.get(range.clone())?;
        if protocol != tcp::PROTOCOL || bytes.len() < tcp::HEADER || range.end != frame.len() {
            return None;
        }
        let header_len = tcp::header_length(bytes);
        let layout = Layout {
            tunnel,
            ip,
            transport: range.start,
            payload: range.start + header_len,
        };
        ((tcp::HEADER..=bytes.len()).contains(&header_len) && layout.payload <= LONGEST_HEADERS)
            .then_some(Self { frame, layout })
    }

    pub fn payload(&self) -> &'a [u8] {
        &self.frame[self.layout.payload..]
    }

    pub fn flags(&self) -> u8 {
        self.frame[self.layout.flags()]
    }

    /// Whether all of its checksums are right.
    pub fn is_intact(&self) -> bool {
        let (frame, layout) = (self.frame, self.layout);
        layout.ip_headers().all(|ip| ip.is_intact(frame))
            && (layout.pseudo_header(frame) + Sum::of(&frame[layout.transport..])).verifies()
    }

    /// Its ports and addresses.
    pub fn connection(&self) -> (&'a [u8], (&'a [u8], &'a [u8])) {
        let Layout { ip, transport, .. } = self.layout;
        (
            &self.frame[transport..transport + PORTS_SIZE],
            ip.version.addresses(&self.frame[ip.start..]),
        )
    }

    /// Its headers as they would be `bytes` further on in the stream, less all that may differ.
    pub fn headers_after(&self, bytes: usize) -> [u8; LONGEST_HEADERS] {
        let (mut headers, layout) = ([0; LONGEST_HEADERS], self.layout);
        headers[..layout.payload].copy_from_slice(&self.frame[..layout.payload]);
        for ip in layout.ip_headers() {
            ip.clear_length(&mut headers);
            ip.set_id(&mut headers, 0);
        }
        tcp::advance(&mut headers[layout.transport..], bytes);
        headers::put(&mut headers, layout.checksum(), [0; 2]);
        headers[layout.flags()] &= !tcp::PSH;
        headers
    }
}
