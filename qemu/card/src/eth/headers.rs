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
    pub const FLOW_LABEL_MASK: u32 = 0xf_ffff;
    /// The hop-by-hop and the destination options. Neither changes the pseudo-header.
    pub const OPTIONS: [u8; 2] = [0, 60];

    /// The bytes in such a header with this length field.
    pub fn options_size(length: u8) -> usize {
        (usize::from(length) + 1) * size_of::<u64>()
    }
}

pub mod udp {
    pub const LENGTH: usize = 4;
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

    /// Moves the sequence number on by `bytes`.
    pub fn advance(header: &mut [u8], bytes: usize) {
        let sequence = u32::from_be_bytes(super::get(header, SEQUENCE)).wrapping_add(bytes as u32);
        super::put(header, SEQUENCE, sequence.to_be_bytes());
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

    /// The version that a tunnel with this IP protocol carries.
    pub fn carried_as(protocol: u8) -> Option<Self> {
        match protocol {
            4 => Some(Self::V4),
            41 => Some(Self::V6),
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

/// An IP header in a frame. Whoever makes one has checked that the frame holds it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IpHeader {
    pub version: Version,
    pub start: usize,
}

impl IpHeader {
    fn sum_v4(self, frame: &[u8]) -> Sum {
        let header = &frame[self.start..];
        Sum::of(&header[..ipv4::header_length(header)])
    }

    pub fn is_intact(self, frame: &[u8]) -> bool {
        self.version == Version::V6 || self.sum_v4(frame).verifies()
    }

    /// Only IPv4 has one.
    pub fn id(self, frame: &[u8]) -> Option<u16> {
        (self.version == Version::V4).then(|| u16::from_be_bytes(get(frame, self.start + ipv4::ID)))
    }

    pub fn set_id(self, frame: &mut [u8], id: u16) {
        if self.version == Version::V4 {
            put(frame, self.start + ipv4::ID, id.to_be_bytes());
        }
    }

    /// Zeroes the length and the checksum, which [`Self::fill_length`] derives from the rest.
    pub fn clear_length(self, frame: &mut [u8]) {
        let fields: &[usize] = match self.version {
            Version::V4 => &[ipv4::LENGTH, ipv4::CHECKSUM],
            Version::V6 => &[ipv6::LENGTH],
        };
        for field in fields {
            put(frame, self.start + field, [0; 2]);
        }
    }

    /// Fills in the length and the checksum, for the packet that ends with `frame`.
    pub fn fill_length(self, frame: &mut [u8]) {
        self.clear_length(frame);
        let (start, length) = (self.start, frame.len() - self.start);
        match self.version {
            Version::V4 => {
                put(frame, start + ipv4::LENGTH, (length as u16).to_be_bytes());
                put(frame, start + ipv4::CHECKSUM, self.sum_v4(frame).checksum());
            }
            Version::V6 => {
                let payload = (length - IPV6_HEADER) as u16;
                put(frame, start + ipv6::LENGTH, payload.to_be_bytes());
            }
        }
    }
}

fn get<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|index| bytes[offset + index])
}

pub fn put<const N: usize>(bytes: &mut [u8], offset: usize, value: [u8; N]) {
    bytes[offset..offset + N].copy_from_slice(&value);
}
