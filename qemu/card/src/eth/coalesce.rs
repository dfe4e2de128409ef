// SPDX-License-Identifier: MIT

//! Joins consecutive TCP segments (§10.3).
//!
//! A segment joins only if segmentation would give it back bit for bit, so that a host may
//! forward what it receives.

use scenic_abi::command::ethernet::MAX_COALESCED_SIZE;
use scenic_abi::cqe::Coalesced;

use super::delivery::{RxFrame, RxMetadata, RxPath};
use super::headers::{tcp, TcpLayout, PORTS_SIZE};
use super::packet::Packet;
use crate::net::PROTOCOL_UDP;

/// How many connections can be under way at once.
const FLOWS: usize = 8;
/// Two tags, IPv6, and TCP with all the options that it can hold.
const LONGEST_HEADERS: usize = 128;

/// A TCP packet with no IP options.
struct Segment<'a> {
    /// Without padding.
    frame: &'a [u8],
    layout: TcpLayout,
}

impl<'a> Segment<'a> {
    fn find(packet: &Packet<'a>) -> Option<Self> {
        let ip = packet.ip.as_ref()?;
        let frame = &packet.frame[..ip.payload.end];
        let is_plain_tcp = ip.protocol == tcp::PROTOCOL
            && ip.ports.is_some()
            && ip.payload.start - ip.start == ip.version.header_size();
        let header_len = is_plain_tcp.then(|| tcp::header_length(&frame[ip.payload.start..]))?;
        let layout = TcpLayout {
            version: ip.version,
            network: ip.start,
            transport: ip.payload.start,
            payload: ip.payload.start + header_len,
        };
        (tcp::HEADER..=ip.payload.len())
            .contains(&header_len)
            .then_some(Self { frame, layout })
    }

    fn payload(&self) -> &'a [u8] {
        &self.frame[self.layout.payload..]
    }

    fn flags(&self) -> u8 {
        self.frame[self.layout.flags()]
    }

    fn is_plain_data(&self) -> bool {
        self.flags() & !(tcp::PSH | tcp::ECE) == tcp::ACK && !self.payload().is_empty()
    }

    fn is_pushed(&self) -> bool {
        self.flags() & tcp::PSH != 0
    }

    /// Its addresses and ports.
    fn connection(&self) -> ((&'a [u8], &'a [u8]), &'a [u8]) {
        let TcpLayout {
            version,
            network,
            transport,
            ..
        } = self.layout;
        let ports = &self.frame[transport..transport + PORTS_SIZE];
        (version.addresses(&self.frame[network..]), ports)
    }

    /// Its headers as they would be further on in the stream, less all that may differ.
    fn headers_after(&self, bytes: usize, packets: u16) -> [u8; LONGEST_HEADERS] {
        let mut headers = [0; LONGEST_HEADERS];
        headers[..self.layout.payload].copy_from_slice(&self.frame[..self.layout.payload]);
        self.layout.advance(&mut headers, bytes, packets);
        self.layout.clear_checksums(&mut headers);
        headers[self.layout.flags()] &= !tcp::PSH;
        headers
    }
}

/// A frame that is being built: the first segment, and the payload of the others.
struct Flow {
    frame: Vec<u8>,
    layout: TcpLayout,
    metadata: RxMetadata,
    made_of: Coalesced,
    /// Whether it has grown since [`Coalescer::flush_idle`] last looked.
    is_growing: bool,
}

impl Flow {
    fn as_segment(&self) -> Segment {
        Segment {
            frame: &self.frame,
            layout: self.layout,
        }
    }

    fn is_continued_by(&self, next: &Segment, metadata: RxMetadata) -> bool {
        let as_segment = self.as_segment();
        (self.layout, self.metadata) == (next.layout, metadata)
            && (1..=self.made_of.segment_size.into()).contains(&next.payload().len())
            && as_segment.headers_after(as_segment.payload().len(), self.made_of.segments)
                == next.headers_after(0, 0)
    }

    /// Gives whether yet another segment could follow.
    fn append(&mut self, next: &Segment) -> bool {
        self.frame.extend(next.payload());
        self.frame[self.layout.flags()] = next.flags();
        self.made_of.segments += 1;
        self.is_growing = true;
        let size = usize::from(self.made_of.segment_size);
        !next.is_pushed()
            && next.payload().len() == size
            && self.frame.len() + size <= MAX_COALESCED_SIZE as usize
    }
}

#[derive(Default)]
pub struct Coalescer {
    /// Oldest first.
    flows: Vec<Flow>,
    spare_frames: Vec<Vec<u8>>,
}

impl Coalescer {
    /// Delivers `packet`, now or as part of a longer frame, and in order within its connection.
    pub fn receive(&mut self, packet: &Packet, metadata: RxMetadata, delivery: &mut RxPath) {
        let is_throttled = match Segment::find(packet) {
            Some(segment) => self.hold(&segment, packet.checksum().1, metadata, delivery),
            None => {
                // Behind options, or in fragments, there may be a segment of any connection.
                if packet
                    .ip
                    .as_ref()
                    .is_some_and(|ip| ip.protocol != PROTOCOL_UDP)
                {
                    self.flush(delivery);
                }
                false
            }
        };
        if !is_throttled {
            delivery.deliver(RxFrame::Single(packet), metadata);
        }
    }

    /// Gives whether `segment` has become part of a frame.
    fn hold(
        &mut self,
        segment: &Segment,
        is_intact: bool,
        metadata: RxMetadata,
        delivery: &mut RxPath,
    ) -> bool {
        let is_same = |flow: &Flow| flow.as_segment().connection() == segment.connection();
        if let Some(index) = self.flows.iter().position(is_same) {
            let flow = &mut self.flows[index];
            let joins = is_intact && flow.is_continued_by(segment, metadata);
            if !joins || !flow.append(segment) {
                self.finish(index, delivery);
            }
            if joins {
                return true;
            }
        }
        let starts_flow = is_intact && segment.is_plain_data() && !segment.is_pushed();
        if starts_flow {
            self.start(segment, metadata, delivery);
        }
        starts_flow
    }

    pub fn is_empty(&self) -> bool {
        self.flows.is_empty()
    }

    /// Finishes the frames that have not grown since the last call.
    pub fn flush_idle(&mut self, delivery: &mut RxPath) {
        while let Some(index) = self.flows.iter().position(|flow| !flow.is_growing) {
            self.finish(index, delivery);
        }
        for flow in &mut self.flows {
            flow.is_growing = false;
        }
    }

    pub fn flush(&mut self, delivery: &mut RxPath) {
        while !self.is_empty() {
            self.finish(0, delivery);
        }
    }

    fn start(&mut self, segment: &Segment, metadata: RxMetadata, delivery: &mut RxPath) {
        if self.flows.len() == FLOWS {
            self.finish(0, delivery);
        }
        let mut frame = self.spare_frames.pop().unwrap_or_default();
        segment.frame.clone_into(&mut frame);
        self.flows.push(Flow {
            frame,
            layout: segment.layout,
            metadata,
            made_of: Coalesced {
                // No frame is as long as 64 KiB.
                segment_size: segment.payload().len() as u16,
                segments: 1,
            },
            is_growing: true,
        });
    }

    fn finish(&mut self, index: usize, delivery: &mut RxPath) {
        let mut flow = self.flows.remove(index);
        if flow.made_of.segments > 1 {
            flow.layout.fill_ip_checksum(&mut flow.frame);
            let joined = RxFrame::Coalesced(&flow.frame, flow.layout.version, flow.made_of);
            delivery.deliver(joined, flow.metadata);
        } else if let Some(packet) = Packet::parse(&flow.frame) {
            delivery.deliver(RxFrame::Single(&packet), flow.metadata);
        }
        self.spare_frames.push(flow.frame);
    }
}
