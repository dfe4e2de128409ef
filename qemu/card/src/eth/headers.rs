// SPDX-License-Identifier: MIT

//! Where the fields of Ethernet, IP, TCP and UDP headers are, and how to keep them consistent.

use super::checksum::Sum;
use crate::net::{Mac, IPV4_HEADER, IPV6_HEADER};

/// Bytes in a frame's two addresses, after which comes its type or its tag.
pub const ADDRESSES_SIZE: usize = 2 * size_of::<Mac>();
/// Bytes in the two ports that start a TCP or UDP header.
pub const PORTS_SIZE: usize = 4;
pub const BROADCAST: Mac = [u8::MAX; 6];

pub fn is_group(address: &Mac) -> bool {
    address[0] & 1 != 0
}

pub mod ipv4 {
    pub const TRAFFIC_CLASS: usize = 1;
    pub const LENGTH: usize = 2;
    pub const ID: usize = 4;
    pub const FRAGMENT: usize = 6;
    pub const PROTOCOL: usize = 9;
    pub const CHECKSUM: usize = 10;
    pub const SOURCE: usize = 12;
    /// The more-fragments flag and the offset.
    pub const FRAGMENT_MASK: u16 = 0x3fff;

    pub fn header_length(header: &[u8]) -> usize {
        usize::from(header[0] & 0x0f) * size_of::<u32>()
    }
}

pub mod ipv6 {
    pub const LENGTH: usize = 4;
    pub const NEXT_HEADER: usize = 6;
    pub const SOURCE: usize = 8;
    /// Where the traffic class is in the header's first word.
    pub const TRAFFIC_CLASS_SHIFT: u32 = 4;
}

pub mod udp {
    pub const CHECKSUM: usize = 6;
}

pub mod tcp {
    pub const PROTOCOL: u8 = 6;
    /// Bytes in a header without options.
    pub const HEADER: usize = 20;
    pub const SEQUENCE: usize = 4;
    pub const DATA_OFFSET: usize = 12;
    pub const FLAGS: usize = 13;
    pub const CHECKSUM: usize = 16;

    pub const FIN: u8 = 0x01;
    pub const PSH: u8 = 0x08;
    pub const ACK: u8 = 0x10;
    pub const ECE: u8 = 0x40;
    pub const CWR: u8 = 0x80;

    pub fn header_length(header: &[u8]) -> usize {
        usize::from(header[DATA_OFFSET] >> 4) * size_of::<u32>()
    }
}

/// A version of IP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    V4,
    V6,
}

impl Version {
    pub fn of(header: &[u8]) -> Option<Self> {
        match header.first()? >> 4 {
            4 => Some(Self::V4),
            6 => Some(Self::V6),
            _ => None,
        }
    }

    /// Bytes in a header without options.
    pub fn header_size(self) -> usize {
        match self {
            Self::V4 => IPV4_HEADER,
            Self::V6 => IPV6_HEADER,
        }
    }

    /// The source and the destination of a header.
    pub fn addresses(self, header: &[u8]) -> (&[u8], &[u8]) {
        let both = match self {
            Self::V4 => &header[ipv4::SOURCE..IPV4_HEADER],
            Self::V6 => &header[ipv6::SOURCE..IPV6_HEADER],
        };
        both.split_at(both.len() / 2)
    }

    /// The sum of the pseudo-header for `length` bytes of `protocol`.
    pub fn pseudo_header(self, header: &[u8], protocol: u8, length: usize) -> Sum {
        let (source, destination) = self.addresses(header);
        let rest = Sum::of(&[0, protocol]) + Sum::of(&(length as u32).to_be_bytes());
        Sum::of(source) + Sum::of(destination) + rest
    }
}

/// Where the headers of a TCP packet are in its frame. Whoever makes one has checked that the
/// frame holds them, and that each is at least as long as its kind must be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TcpLayout {
    pub version: Version,
    pub network: usize,
    pub transport: usize,
    pub payload: usize,
}

impl TcpLayout {
    pub fn flags(self) -> usize {
        self.transport + tcp::FLAGS
    }

    /// Moves the headers on by `bytes` of payload and `packets` IPv4 ids.
    pub fn advance(self, frame: &mut [u8], bytes: usize, packets: u16) {
        update(frame, self.transport + tcp::SEQUENCE, |sequence| {
            let sequence = u32::from_be_bytes(sequence);
            sequence.wrapping_add(bytes as u32).to_be_bytes()
        });
        if self.version == Version::V4 {
            update(frame, self.network + ipv4::ID, |id| {
                u16::from_be_bytes(id).wrapping_add(packets).to_be_bytes()
            });
        }
    }

    /// Zeroes the lengths and checksums, which [`Self::fill_checksums`] derives from the rest.
    pub fn clear_checksums(self, frame: &mut [u8]) {
        let in_ip: &[usize] = match self.version {
            Version::V4 => &[ipv4::LENGTH, ipv4::CHECKSUM],
            Version::V6 => &[ipv6::LENGTH],
        };
        for field in in_ip {
            put(frame, self.network + field, [0; 2]);
        }
        put(frame, self.transport + tcp::CHECKSUM, [0; 2]);
    }

    /// Fills in the IP header's length and checksum, for the packet that fills `frame`.
    pub fn fill_ip_checksum(self, frame: &mut [u8]) {
        self.clear_checksums(frame);
        let packet = &mut frame[self.network..];
        match self.version {
            Version::V4 => {
                put(packet, ipv4::LENGTH, (packet.len() as u16).to_be_bytes());
                let header = Sum::of(&packet[..self.transport - self.network]);
                put(packet, ipv4::CHECKSUM, header.checksum());
            }
            Version::V6 => {
                let length = (packet.len() - IPV6_HEADER) as u16;
                put(packet, ipv6::LENGTH, length.to_be_bytes());
            }
        }
    }

    /// Fills in the lengths and all checksums of the packet that fills `frame`.
    pub fn fill_checksums(self, frame: &mut [u8]) {
        self.fill_ip_checksum(frame);
        let (ip, segment) = frame[self.network..].split_at_mut(self.transport - self.network);
        let sum = self.version.pseudo_header(ip, tcp::PROTOCOL, segment.len()) + Sum::of(segment);
        put(segment, tcp::CHECKSUM, sum.checksum());
    }
}

pub fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..offset + N].copy_from_slice(&value);
}

fn update<const N: usize>(
    bytes: &mut [u8],
    offset: usize,
    change: impl FnOnce([u8; N]) -> [u8; N],
) {
    let old = std::array::from_fn(|index| bytes[offset + index]);
    put(bytes, offset, change(old));
}
