// SPDX-License-Identifier: MIT

//! Joins consecutive TCP segments (§10.6).
//!
//! A segment joins only if segmentation would give it back bit for bit, so that a host may
//! forward what it receives.

use std::time::Duration;

use scenic_abi::command::ethernet::MAX_COALESCED_SIZE;
use scenic_abi::cqe::Coalesced;

use super::delivery::{Joined, RxFrame, RxMetadata, RxPath};
use super::headers::{put, tcp, IpHeader};
use super::packet::Packet;
use super::segment::{Layout, Segment};
use crate::net::PROTOCOL_UDP;
use crate::Time;

/// How many connections can be under way at once.
const FLOWS: usize = 512;
/// How many frames' memory is kept for the next ones.
const SPARE_FRAMES: usize = 8;

fn is_pushed(segment: &Segment) -> bool {
    segment.flags() & tcp::PSH != 0
}

fn is_plain_data(segment: &Segment) -> bool {
    segment.flags() & !(tcp::PSH | tcp::ECE | tcp::CWR) == tcp::ACK && !segment.payload().is_empty()
}

/// A frame that is being built: the first segment, and the payload of the others.
struct Flow {
    frame: Vec<u8>,
    layout: Layout,
    metadata: RxMetadata,
    made_of: Coalesced,
    /// For the tunnel's IP header and the segment's own: whether all segments have had one id.
    fixed_ids: [bool; 2],
    grown_at: Time,
    /// Whether it has grown since [`Coalescer::flush_idle`] last looked.
    is_growing: bool,
}

impl Flow {
    fn as_segment(&self) -> Segment<'_> {
        Segment {
            frame: &self.frame,
            layout: self.layout,
        }
    }

    fn room(&self) -> usize {
        let packet = self.frame.len() - self.layout.outermost().start;
        (MAX_COALESCED_SIZE as usize - packet).min(self.made_of.segment_size.into())
    }

    /// If `next` continues it, gives what [`Self::fixed_ids`] then is.
    fn continuation(&self, next: &Segment, metadata: RxMetadata) -> Option<[bool; 2]> {
        let (own, segments) = (self.as_segment(), self.made_of.segments);
        let is_next = self.layout == next.layout
            && self.metadata.is_alike(metadata)
            && (1..=self.room()).contains(&next.payload().len())
            && own.headers_after(own.payload().len()) == next.headers_after(0);
        // The second segment decides whether an id counts up or stays.
        let is_fixed = |ip: Option<IpHeader>, was_fixed: bool| {
            let ids = ip.and_then(|ip| ip.id(next.frame).zip(ip.id(own.frame)));
            match ids.map(|(later, first)| later.wrapping_sub(first)) {
                None => Some(false),
                Some(0) => (was_fixed || segments == 1).then_some(true),
                Some(step) => (!was_fixed && step == segments).then_some(false),
            }
        };
        is_next.then_some(())?;
        Some([
            is_fixed(self.layout.tunnel, self.fixed_ids[0])?,
            is_fixed(Some(self.layout.ip), self.fixed_ids[1])?,
        ])
    }

    /// Gives whether yet another segment could follow.
    fn append(&mut self, next: &Segment, now: Time) -> bool {
        self.frame.extend(next.payload());
        self.frame[self.layout.flags()] = next.flags();
        self.made_of.segments += 1;
        (self.grown_at, self.is_growing) = (now, true);
        !is_pushed(next) && next.payload().len() == self.made_of.segment_size.into()
    }
}

#[derive(Default)]
pub struct Coalescer {
    pub timeout: Duration,
    /// Oldest first.
    flows: Vec<Flow>,
    spare_frames: Vec<Vec<u8>>,
}

impl Coalescer {
    /// Delivers `packet`, now or as part of a longer frame, and in order within its connection.
    pub fn receive(&mut self, packet: &Packet, metadata: RxMetadata, delivery: &mut RxPath) {
        let is_held = match Segment::find(packet) {
            Some(segment) => self.hold(&segment, metadata, delivery),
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
        if !is_held {
            delivery.deliver(RxFrame::Single(packet), metadata);
        }
    }

    /// Gives whether `segment` has become part of a frame.
    fn hold(&mut self, segment: &Segment, metadata: RxMetadata, delivery: &mut RxPath) -> bool {
        let is_intact = segment.is_intact();
        let is_same = |flow: &Flow| flow.as_segment().connection() == segment.connection();
        if let Some(index) = self.flows.iter().rposition(is_same) {
            let flow = &mut self.flows[index];
            let joined = flow.continuation(segment, metadata).filter(|_| is_intact);
            flow.fixed_ids = joined.unwrap_or(flow.fixed_ids);
            if joined.is_none() || !flow.append(segment, metadata.arrival) {
                self.finish(index, delivery);
            }
            if joined.is_some() {
                return true;
            }
        }
        let starts_flow = is_intact
            && is_plain_data(segment)
            && !is_pushed(segment)
            && delivery.takes_coalesced_frames(metadata.route.channel);
        if starts_flow {
            self.start(segment, metadata, delivery);
        }
        starts_flow
    }

    /// Finishes the frames that have waited out the timeout, and have not grown since the last
    /// call. Gives when the next one may be due.
    pub fn flush_idle(&mut self, now: Time, delivery: &mut RxPath) -> Option<Time> {
        let timeout = self.timeout;
        let is_due = |flow: &Flow| !flow.is_growing && flow.grown_at + timeout <= now;
        while let Some(index) = self.flows.iter().position(is_due) {
            self.finish(index, delivery);
        }
        for flow in &mut self.flows {
            flow.is_growing = false;
        }
        self.flows.iter().map(|flow| flow.grown_at + timeout).min()
    }

    pub fn flush(&mut self, delivery: &mut RxPath) {
        while !self.flows.is_empty() {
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
            fixed_ids: [false; 2],
            grown_at: metadata.arrival,
            is_growing: true,
        });
    }

    fn finish(&mut self, index: usize, delivery: &mut RxPath) {
        let mut flow = self.flows.remove(index);
        let (frame, layout) = (&mut flow.frame, flow.layout);
        if flow.made_of.segments > 1 {
            layout.ip_headers().for_each(|ip| ip.fill_length(frame));
            let partial = layout.pseudo_header(frame).bytes();
            put(frame, layout.checksum(), partial);
            let joined = Joined {
                frame,
                layout,
                made_of: flow.made_of,
                fixed_ids: flow.fixed_ids,
            };
            delivery.deliver(RxFrame::Coalesced(joined), flow.metadata);
        } else if let Some(packet) = Packet::parse(frame) {
            delivery.deliver(RxFrame::Single(&packet), flow.metadata);
        }
        self.spare_frames.push(flow.frame);
        self.spare_frames.truncate(SPARE_FRAMES);
    }
}
