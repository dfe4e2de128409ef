// SPDX-License-Identifier: MIT

//! The last step of receiving: a frame and its completion go to a channel's QP (§10.3).

use scenic_abi::command::counters::PortCounters;
use scenic_abi::cqe::{Coalesced, CompletionFlags, Cqe, CqeExtension};

use super::headers::Version;
use super::packet::Packet;
use super::segment::{Layout, Segment};
use super::steering::Route;
use crate::Time;

/// What the port knows of a frame that it delivers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Description {
    /// The fields of its completion that do not depend on the QP.
    pub cqe: Cqe,
    /// The same for the extension.
    pub extension: CqeExtension,
    /// The most bytes in its first buffer, if the rest are for the payload ring (§10.5).
    pub split: Option<usize>,
    /// When it, or its first segment, came in.
    pub arrival: Time,
}

/// The receive queues of the Ethernet QPs.
pub trait Queues {
    /// Writes `frame` to the next buffers of `qp`. Gives `false` if it was dropped.
    fn deliver(&mut self, qp: u32, frame: &[u8], description: &Description) -> bool;

    /// Whether `qp` has a payload ring, without which it gets no coalesced frames.
    fn has_payload_ring(&self, qp: u32) -> bool;
}

/// What the card has learnt of a frame, and cannot tell from its bytes as they are delivered.
#[derive(Clone, Copy)]
pub struct RxMetadata {
    pub route: Route,
    pub stripped_tag: Option<u16>,
    pub arrival: Time,
}

impl RxMetadata {
    /// Whether one completion can stand for both frames.
    pub fn is_alike(self, other: Self) -> bool {
        (self.route, self.stripped_tag) == (other.route, other.stripped_tag)
    }
}

/// A frame that was built from several segments.
pub struct Joined<'a> {
    pub frame: &'a [u8],
    pub layout: Layout,
    pub made_of: Coalesced,
    /// For the tunnel's IP header and the segments' own: whether they all had one id.
    pub fixed_ids: [bool; 2],
}

/// A frame that is ready for the host.
pub enum RxFrame<'a> {
    Single(&'a Packet<'a>),
    Coalesced(Joined<'a>),
}

/// What decides where frames go in the host.
pub struct Placement {
    /// Each channel's QP.
    pub channels: Vec<Option<u32>>,
    pub split_threshold: usize,
}

/// The way from a channel to the host.
pub struct RxPath<'a> {
    placement: &'a Placement,
    queues: &'a mut dyn Queues,
    pub counters: &'a mut PortCounters,
}

impl<'a> RxPath<'a> {
    pub fn new(
        placement: &'a Placement,
        queues: &'a mut dyn Queues,
        counters: &'a mut PortCounters,
    ) -> Self {
        Self {
            placement,
            queues,
            counters,
        }
    }

    fn qp(&self, channel: usize) -> Option<u32> {
        *self.placement.channels.get(channel)?
    }

    pub fn takes_coalesced_frames(&self, channel: usize) -> bool {
        self.qp(channel)
            .is_some_and(|qp| self.queues.has_payload_ring(qp))
    }

    pub fn deliver(&mut self, ready: RxFrame, metadata: RxMetadata) {
        let Route { channel, hash } = metadata.route;
        let threshold = self.placement.split_threshold;
        let (frame, mut description) = match ready {
            RxFrame::Single(packet) => (packet.frame, describe(packet, threshold)),
            RxFrame::Coalesced(joined) => (joined.frame, joined.describe(threshold)),
        };
        description.arrival = metadata.arrival;
        let cqe = &mut description.cqe;
        cqe.data = hash.value;
        cqe.vlan_tci = metadata.stripped_tag.unwrap_or(0);
        cqe.flags |= hash
            .kind
            .with(CompletionFlags::VLAN, metadata.stripped_tag.is_some());

        let segments = cqe.coalesced().map(|made_of| u64::from(made_of.segments));
        if !self
            .qp(channel)
            .is_some_and(|qp| self.queues.deliver(qp, frame, &description))
        {
            self.counters.rx_no_buffer += segments.unwrap_or(1);
        } else if let Some(segments) = segments {
            self.counters.rx_coalesced_frames += 1;
            self.counters.rx_coalesced_segments += segments;
        }
    }
}

fn flag_of(version: Version) -> CompletionFlags {
    match version {
        Version::V4 => CompletionFlags::IPV4,
        Version::V6 => CompletionFlags::IPV6,
    }
}

fn describe(packet: &Packet, split_threshold: usize) -> Description {
    let (sum, is_right) = packet.checksum();
    let version = packet.ip.as_ref().map(|ip| flag_of(ip.version));
    let segment = (packet.frame.len() > split_threshold)
        .then(|| Segment::find(packet))
        .flatten()
        .filter(|segment| !segment.payload().is_empty());
    Description {
        cqe: Cqe {
            flags: version
                .unwrap_or_default()
                .with(CompletionFlags::CHECKSUM_OK, is_right),
            checksum: sum.bytes(),
            ..Cqe::default()
        },
        split: segment.map(|segment| segment.layout.payload),
        ..Description::default()
    }
}

impl Joined<'_> {
    fn describe(&self, split_threshold: usize) -> Description {
        let (layout, [fixed_tunnel_id, fixed_id]) = (self.layout, self.fixed_ids);
        let flags = flag_of(layout.outermost().version)
            | CompletionFlags::CHECKSUM_OK
            | CompletionFlags::COALESCED;
        Description {
            cqe: Cqe {
                flags: flags
                    .with(CompletionFlags::TUNNEL, layout.tunnel.is_some())
                    .with(CompletionFlags::FIXED_ID, fixed_id)
                    .with(CompletionFlags::FIXED_TUNNEL_ID, fixed_tunnel_id),
                source: self.made_of.raw(),
                ..Cqe::default()
            },
            // Both lie within the longest headers.
            extension: CqeExtension {
                network_start: layout.ip.start as u16,
                transport_start: layout.transport as u16,
                ..CqeExtension::default()
            },
            split: Some(match self.frame.len() > split_threshold {
                true => layout.payload,
                false => self.frame.len(),
            }),
            ..Description::default()
        }
    }
}
