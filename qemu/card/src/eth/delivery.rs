// SPDX-License-Identifier: MIT

//! The last step of receiving: a frame and its completion go to a channel's QP (§10.3).

use scenic_abi::command::counters::PortCounters;
use scenic_abi::cqe::{Coalesced, CompletionFlags, Cqe};

use super::headers::Version;
use super::packet::Packet;
use super::steering::Route;

/// The receive queues of the Ethernet QPs.
pub trait Queues {
    /// Writes `frame` to the next buffers of `qp`, the last of which completes with what
    /// `description` says of the frame. Gives `false` if the frame was dropped.
    fn deliver(&mut self, qp: u32, frame: &[u8], description: Cqe) -> bool;
}

/// What the card has learnt of a frame, and cannot tell from its bytes as they are delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RxMetadata {
    pub route: Route,
    pub stripped_tag: Option<u16>,
}

/// A frame that is ready for the host.
pub enum RxFrame<'a> {
    Single(&'a Packet<'a>),
    Coalesced(&'a [u8], Version, Coalesced),
}

/// The way from a channel to the host.
pub struct RxPath<'a> {
    /// Each channel's QP.
    channels: &'a [Option<u32>],
    queues: &'a mut dyn Queues,
    pub counters: &'a mut PortCounters,
}

impl<'a> RxPath<'a> {
    pub fn new(
        channels: &'a [Option<u32>],
        queues: &'a mut dyn Queues,
        counters: &'a mut PortCounters,
    ) -> Self {
        Self {
            channels,
            queues,
            counters,
        }
    }

    pub fn deliver(&mut self, ready: RxFrame, metadata: RxMetadata) {
        let Route { channel, hash } = metadata.route;
        let (frame, mut cqe) = describe(&ready);
        cqe.data = hash.value;
        cqe.vlan_tci = metadata.stripped_tag.unwrap_or(0);
        cqe.flags |= hash
            .kind
            .with(CompletionFlags::VLAN, metadata.stripped_tag.is_some());

        let qp = self.channels.get(channel).copied().flatten();
        let is_delivered = qp.is_some_and(|qp| self.queues.deliver(qp, frame, cqe));
        let segments = cqe.coalesced().map(|made_of| u64::from(made_of.segments));
        if !is_delivered {
            self.counters.rx_no_buffer += segments.unwrap_or(1);
        } else if let Some(segments) = segments {
            self.counters.rx_coalesced_frames += 1;
            self.counters.rx_coalesced_segments += segments;
        }
    }
}

/// The frame's bytes, and what its completion says of them.
fn describe<'a>(ready: &RxFrame<'a>) -> (&'a [u8], Cqe) {
    let flag = |version| match version {
        Version::V4 => CompletionFlags::IPV4,
        Version::V6 => CompletionFlags::IPV6,
    };
    let mut cqe = Cqe::default();
    let frame = match *ready {
        RxFrame::Single(packet) => {
            let (sum, is_right) = packet.checksum();
            let version = packet
                .ip
                .as_ref()
                .map(|ip| flag(ip.version))
                .unwrap_or_default();
            cqe.flags = version.with(CompletionFlags::CHECKSUM_OK, is_right);
            cqe.checksum = sum.bytes();
            packet.frame
        }
        RxFrame::Coalesced(frame, version, made_of) => {
            cqe.flags = flag(version) | CompletionFlags::CHECKSUM_OK | CompletionFlags::COALESCED;
            cqe.source = made_of.raw();
            frame
        }
    };
    (frame, cqe)
}
