// SPDX-License-Identifier: MIT

//! A frame, with what the switches have read from its headers.

use scenic_card::net::{
    ipv4_checksum, ETHERTYPE_IPV4, ETHERTYPE_IPV6, IPV4_HEADER, IPV6_HEADER, PROTOCOL_UDP,
};
use scenic_card::roce::telemetry::{add_hop, Hop, HOP_BYTES};
use scenic_card::vlan::{Tags, PRIORITY_SHIFT};
use scenic_card::MAX_FRAME;
use serde::Deserialize;

/// The bytes that a frame takes on a cable beside its own: preamble, FCS and gap.
const OVERHEAD: usize = 8 + 4 + 12;
const ADDRESSES: usize = 12;
const PROTOCOL_TCP: u8 = 6;
const PORTS: usize = 4;
/// A traffic class's top three bits are its DSCP over 8.
const CLASS_SHIFT: u32 = 5;
const ECN_MASK: u8 = 3;
const IPV4_FRAGMENT_MASK: u16 = 0x3fff;

/// The field that gives a frame's priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Trust {
    /// The DSCP of an IP packet, over 8, and the tag of any other frame.
    #[default]
    Dscp,
    /// The outermost tag.
    Pcp,
}

/// Where a frame's IP packet lies.
#[derive(Clone, Copy)]
struct Ip {
    version_4: bool,
    start: u16,
    end: u32,
    class: u8,
}

#[derive(Clone)]
pub struct Frame {
    pub bytes: Vec<u8>,
    /// The host that it goes to.
    pub destination: u16,
    /// Equal in the frames of one flow.
    pub flow: u64,
    pcp: u8,
    ip: Option<Ip>,
}

/// Scrambles a word, so that each of its bits changes half of the result's.
pub fn mix(word: u64) -> u64 {
    fastrand::Rng::with_seed(word).u64(..)
}

fn hash(seed: u64, bytes: &[u8]) -> u64 {
    let word = |chunk: &[u8]| {
        chunk
            .iter()
            .fold(0, |word, &byte| (word << 8) | u64::from(byte))
    };
    bytes
        .chunks(8)
        .fold(seed, |hash, chunk| mix(hash ^ word(chunk)))
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

impl Frame {
    pub fn new(bytes: Vec<u8>) -> Self {
        let mut frame = Self {
            bytes,
            destination: 0,
            flow: 0,
            pcp: 0,
            ip: None,
        };
        if frame.read_headers().is_none() {
            frame.flow = hash(0, frame.bytes.get(..ADDRESSES).unwrap_or_default());
        }
        frame
    }

    /// Gives `None` if the frame holds no IP header.
    fn read_headers(&mut self) -> Option<()> {
        let tags = Tags::of(&self.bytes);
        self.pcp = (tags.outer().unwrap_or(0) >> PRIORITY_SHIFT) as u8;
        let start = tags.header_bytes();
        let ethertype = word(&self.bytes, start - size_of::<u16>())?;
        let packet = &self.bytes[start..];
        let (class, length, addresses, protocol, transport) = match ethertype {
            ETHERTYPE_IPV4 => {
                let header = packet.get(..IPV4_HEADER)?;
                // Only the first fragment has the ports, and all must take one path.
                let whole = word(header, 6)? & IPV4_FRAGMENT_MASK == 0;
                let transport = whole.then_some(usize::from(header[0] & 0x0f) * 4);
                let length = usize::from(word(header, 2)?);
                (header[1], length, &header[12..], header[9], transport)
            }
            ETHERTYPE_IPV6 => {
                let header = packet.get(..IPV6_HEADER)?;
                let class = (word(header, 0)? >> 4) as u8;
                let length = IPV6_HEADER + usize::from(word(header, 4)?);
                (class, length, &header[8..], header[6], Some(IPV6_HEADER))
            }
            _ => return None,
        };
        let ports = transport
            .filter(|_| [PROTOCOL_TCP, PROTOCOL_UDP].contains(&protocol))
            .and_then(|at| packet.get(at..at + PORTS));
        self.flow = hash(hash(protocol.into(), addresses), ports.unwrap_or_default());
        self.ip = Some(Ip {
            version_4: ethertype == ETHERTYPE_IPV4,
            start: start as u16,
            end: (start + length) as u32,
            class,
        });
        Some(())
    }

    pub fn priority(&self, trust: Trust) -> usize {
        usize::from(match (trust, self.ip) {
            (Trust::Dscp, Some(ip)) => ip.class >> CLASS_SHIFT,
            _ => self.pcp,
        })
    }

    /// The bytes that it takes in a buffer.
    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// The bytes that it takes on a cable.
    pub fn wire_size(&self) -> u64 {
        (self.bytes.len() + OVERHEAD) as u64
    }

    /// Marks it "congestion experienced", if it is ECN-capable and has no mark yet.
    pub fn mark(&mut self) -> bool {
        let is_markable = |ip: &&mut Ip| ![0, ECN_MASK].contains(&(ip.class & ECN_MASK));
        let Some(ip) = self.ip.as_mut().filter(is_markable) else {
            return false;
        };
        ip.class |= ECN_MASK;
        let header = &mut self.bytes[ip.start.into()..];
        if !ip.version_4 {
            header[1] |= ECN_MASK << 4;
        } else if let Some(header) = header.first_chunk_mut() {
            // The checksum moves by the change, so that it covers options, and a bad one stays bad.
            let before = ipv4_checksum(header);
            header[1] |= ECN_MASK;
            let old = u16::from_be_bytes([header[10], header[11]]);
            let sum = [!old, before, !ipv4_checksum(header)]
                .into_iter()
                .fold(0, add_ones);
            header[10..12].copy_from_slice(&(!sum).to_be_bytes());
        }
        true
    }

    /// Appends `hop`, if the frame asks for telemetry and has room.
    pub fn add_hop(&mut self, hop: Hop) -> bool {
        let has_room = self.bytes.len() + HOP_BYTES <= MAX_FRAME;
        let end = self.ip.map(|ip| ip.end as usize).filter(|_| has_room);
        end.is_some_and(|end| add_hop(&mut self.bytes, end, hop))
    }
}

/// Adds in one's complement.
fn add_ones(a: u16, b: u16) -> u16 {
    let (sum, carry) = a.overflowing_add(b);
    sum + u16::from(carry)
}
