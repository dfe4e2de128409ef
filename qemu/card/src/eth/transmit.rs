// SPDX-License-Identifier: MIT

//! Turns a packet that software sends into frames: checksum, segmentation and tag (§10.2).

use scenic_abi::command::qp::MAX_TAGS;
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::wqe::{Frame, Offloads};

use super::checksum::Sum;
use super::headers::{ipv4, put, tcp, udp, IpHeader, Version, ADDRESSES_SIZE};
use super::segment::LONGEST_HEADERS;
use super::{require, MTU, SEGMENTATION_SIZE};
use crate::net::{ETHERNET_HEADER, ETHERTYPE_VLAN, PROTOCOL_UDP, UDP_HEADER, VLAN_TAG};
use crate::MAX_FRAME;

const LINK_HEADERS: usize = ETHERNET_HEADER + MAX_TAGS * VLAN_TAG;
const LONGEST_FRAME: usize = LINK_HEADERS + MTU as usize;
const LONGEST_PACKET: usize = LINK_HEADERS + SEGMENTATION_SIZE as usize;

const _: () = assert!(LONGEST_FRAME + VLAN_TAG <= MAX_FRAME);

/// How far the cutting of a packet has come.
struct Segmentation {
    ip: IpHeader,
    transport: usize,
    payload: usize,
    is_udp: bool,
    segment_size: usize,
    fixed_id: bool,
    /// How many segments have been built.
    done: usize,
}

struct TxPacket {
    len: usize,
    vlan_tci: Option<u16>,
    segmentation: Option<Segmentation>,
}

/// Holds one packet, from when it is fetched until its last frame has left.
#[derive(Default)]
pub struct Transmitter {
    /// As long as the longest packet so far.
    packet: Vec<u8>,
    job: Option<TxPacket>,
    /// The QP that waits to learn when the packet leaves.
    pub stamped_for: Option<u32>,
}

impl Transmitter {
    pub fn is_idle(&self) -> bool {
        self.job.is_none()
    }

    /// The packet that it holds, and the tag that goes in.
    pub fn packet(&self) -> Option<(&[u8], Option<u16>)> {
        let job = self.job.as_ref()?;
        Some((&self.packet[..job.len], job.vlan_tci))
    }

    /// The transport ports of that packet, if it is to be segmented.
    pub fn ports(&self) -> Option<u32> {
        let transport = self.job.as_ref()?.segmentation.as_ref()?.transport;
        Some(u32::from_be_bytes(*self.packet[transport..].first_chunk()?))
    }

    /// Takes a packet of `len` bytes, which `gather` fetches. Gives the number of segments that
    /// will be made of it, if it asks for segmentation.
    pub fn load(
        &mut self,
        len: usize,
        operands: &Frame,
        gather: impl FnOnce(&mut [u8]) -> Result<(), CompletionStatus>,
    ) -> Result<Option<usize>, CompletionStatus> {
        let offloads = operands.offloads;
        require(offloads.is_valid(), CompletionStatus::LocalOperation)?;
        let segments = offloads.contains(Offloads::SEGMENT);
        let longest = if segments {
            LONGEST_PACKET
        } else {
            LONGEST_FRAME
        };
        require(
            (ETHERNET_HEADER..=longest).contains(&len),
            CompletionStatus::LocalLength,
        )?;
        self.packet.resize(len.max(self.packet.len()), 0);
        let packet = &mut self.packet[..len];
        gather(packet)?;

        let malformed = CompletionStatus::LocalOperation;
        let mut segmentation = None;
        if segments {
            segmentation = Some(Segmentation::plan(packet, operands).ok_or(malformed)?);
        } else if offloads.contains(Offloads::CHECKSUM) {
            complete_checksum(packet, operands).ok_or(malformed)?;
        }
        let count = segmentation.as_ref().map(|plan| plan.count(len));
        self.job = Some(TxPacket {
            len,
            vlan_tci: offloads
                .contains(Offloads::VLAN)
                .then_some(operands.vlan_tci),
            segmentation,
        });
        Ok(count)
    }

    /// Builds the next frame in `buffer` and gives its length, or `None` if there is none.
    pub fn next_frame(&mut self, buffer: &mut [u8; MAX_FRAME]) -> Option<usize> {
        let job = self.job.as_mut()?;
        let packet = &self.packet[..job.len];
        let tag_size = job.vlan_tci.map_or(0, |_| VLAN_TAG);
        // Leaving room in front means that a tag moves only the addresses.
        let untagged = &mut buffer[tag_size..];
        let (len, is_last) = match &mut job.segmentation {
            Some(segmentation) => segmentation.next(packet, untagged),
            None => {
                untagged[..packet.len()].copy_from_slice(packet);
                (packet.len(), true)
            }
        };
        if let Some(tci) = job.vlan_tci {
            buffer.copy_within(VLAN_TAG..VLAN_TAG + ADDRESSES_SIZE, 0);
            put(buffer, ADDRESSES_SIZE, ETHERTYPE_VLAN.to_be_bytes());
            put(buffer, ETHERNET_HEADER, tci.to_be_bytes());
        }
        if is_last {
            self.job = None;
        }
        Some(tag_size + len)
    }
}

/// To UDP, zero means that there is no checksum. All ones is the same number.
fn nonzero(checksum: [u8; 2]) -> [u8; 2] {
    match checksum {
        [0, 0] => [u8::MAX; 2],
        checksum => checksum,
    }
}

/// Sums from the start to the end, the field included: software has left the pseudo-header there.
fn complete_checksum(packet: &mut [u8], operands: &Frame) -> Option<()> {
    let summed = packet.get_mut(operands.checksum_start.into()..)?;
    let checksum = nonzero(Sum::of(summed).checksum());
    *summed
        .get_mut(operands.checksum_offset.into()..)?
        .first_chunk_mut()? = checksum;
    Some(())
}

impl Segmentation {
    /// Gives `None` if the operands do not fit the packet.
    fn plan(packet: &[u8], operands: &Frame) -> Option<Self> {
        let network = usize::from(operands.network_start);
        let transport = usize::from(operands.checksum_start);
        let payload = usize::from(operands.header_length);
        let segment_size = usize::from(operands.segment_size);
        let ip_header = packet.get(network..transport)?;
        let version = Version::of(ip_header)?;
        let is_udp = operands.offloads.contains(Offloads::UDP);
        let (checksum, header_sizes) = match is_udp {
            true => (udp::CHECKSUM, UDP_HEADER..=UDP_HEADER),
            false => (tcp::CHECKSUM, tcp::HEADER..=LONGEST_HEADERS),
        };
        let is_sound = operands.offloads.contains(Offloads::CHECKSUM)
            && usize::from(operands.checksum_offset) == checksum
            && network >= ETHERNET_HEADER
            && ip_header.len() >= version.header_size()
            && (version == Version::V6 || ipv4::header_length(ip_header) == ip_header.len())
            && header_sizes.contains(&packet.get(transport..payload)?.len())
            && segment_size > 0
            && payload <= LONGEST_HEADERS
            && packet.len().min(payload + segment_size) <= LONGEST_FRAME;
        is_sound.then_some(Self {
            ip: IpHeader {
                version,
                start: network,
            },
            transport,
            payload,
            is_udp,
            segment_size,
            fixed_id: operands.offloads.contains(Offloads::FIXED_ID),
            done: 0,
        })
    }

    fn count(&self, packet_len: usize) -> usize {
        let payload = packet_len - self.payload;
        payload.div_ceil(self.segment_size).max(1)
    }

    /// Builds the next segment, and gives its length and whether it is the last.
    fn next(&mut self, packet: &[u8], buffer: &mut [u8]) -> (usize, bool) {
        let (headers, payload) = packet.split_at(self.payload);
        let offset = self.done * self.segment_size;
        let part = offset..payload.len().min(offset + self.segment_size);
        let is_last = part.end == payload.len();

        let frame = &mut buffer[..headers.len() + part.len()];
        frame[..headers.len()].copy_from_slice(headers);
        frame[headers.len()..].copy_from_slice(&payload[part]);
        if let Some(first) = self.ip.id(frame).filter(|_| !self.fixed_id) {
            self.ip.set_id(frame, first.wrapping_add(self.done as u16));
        }
        self.ip.fill_length(frame);
        let (ip, segment) = frame[self.ip.start..].split_at_mut(self.transport - self.ip.start);
        let checksum = |protocol, segment: &[u8]| {
            let pseudo_header = self.ip.version.pseudo_header(ip, protocol, segment.len());
            (pseudo_header + Sum::of(segment)).checksum()
        };
        if self.is_udp {
            put(segment, udp::LENGTH, (segment.len() as u16).to_be_bytes());
            put(segment, udp::CHECKSUM, [0; 2]);
            put(
                segment,
                udp::CHECKSUM,
                nonzero(checksum(PROTOCOL_UDP, segment)),
            );
        } else {
            tcp::advance(segment, offset);
            if self.done > 0 {
                segment[tcp::FLAGS] &= !tcp::CWR;
            }
            if !is_last {
                segment[tcp::FLAGS] &= !(tcp::FIN | tcp::PSH);
            }
            put(segment, tcp::CHECKSUM, [0; 2]);
            put(segment, tcp::CHECKSUM, checksum(tcp::PROTOCOL, segment));
        }
        self.done += 1;
        (frame.len(), is_last)
    }
}
