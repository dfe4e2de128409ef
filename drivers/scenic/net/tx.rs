// SPDX-License-Identifier: GPL-2.0

//! Sending (§10.2).

use super::{descriptor_ring::DescriptorRing, stats::ChannelStats};
use crate::hw::Card;
use kernel::{prelude::*, sync::Arc};
use kext::net::{
    skb::{Segmentation, SkBuff},
    tx::{Packet, Transmitter},
    Features,
};
use scenic_abi::{
    doorbell::Slot,
    wqe::{Frame, Offloads, SendFlags, SendOpcode},
};

/// The most bytes of headers that the card repeats in each segment.
const MAX_HEADERS: u32 = 256;
const IPV4_HEADER: u32 = 20;
const IPV6_HEADER: u32 = 40;
const TCP_CHECKSUM_OFFSET: u16 = 16;
const UDP_CHECKSUM_OFFSET: u16 = 6;

/// Takes out of `features` what the card cannot do for `skb`.
#[inline]
pub(super) fn check_features(skb: &SkBuff, features: Features) -> Features {
    let is_too_far = |offset: u32| offset > u16::MAX.into();
    // The size is cheaper to read, and rules out nearly every packet.
    if is_too_far(skb.size()) && skb.checksum().is_some_and(|sum| is_too_far(sum.start)) {
        return features.without(Features::CHECKSUMS | Features::SEGMENTATION);
    }
    if skb
        .segmentation()
        .is_some_and(|segmentation| !can_segment(&segmentation))
    {
        return features.without(Features::SEGMENTATION);
    }
    features
}

fn can_segment(packet: &Segmentation) -> bool {
    // Options and extension headers can hold a route, which the card's pseudo-header ignores.
    let plain_header = if packet.ipv6 {
        IPV6_HEADER
    } else {
        IPV4_HEADER
    };
    // The stack prepares only TCP for a tunnel's headers to be repeated as they are.
    packet.header_len <= MAX_HEADERS
        && !(packet.udp && packet.encapsulated)
        && packet.transport_offset.checked_sub(packet.network_offset) == Some(plain_header)
}

fn operands(skb: &SkBuff, segmentation: Option<&Segmentation>) -> Result<Frame> {
    let mut frame = Frame::default();
    if let Some(checksum) = skb.checksum() {
        frame.offloads |= Offloads::CHECKSUM;
        frame.checksum_start = checksum.start.try_into()?;
        frame.checksum_offset = checksum.offset;
    }
    if let Some(segmentation) = segmentation {
        // A forwarded packet can come without a partial checksum, which the card does not need.
        frame.offloads |=
            (Offloads::SEGMENT | Offloads::CHECKSUM).with(Offloads::UDP, segmentation.udp);
        frame.checksum_start = segmentation.transport_offset.try_into()?;
        frame.checksum_offset = match segmentation.udp {
            true => UDP_CHECKSUM_OFFSET,
            false => TCP_CHECKSUM_OFFSET,
        };
        frame.network_start = segmentation.network_offset.try_into()?;
        frame.header_length = segmentation.header_len.try_into()?;
        frame.segment_size = segmentation.segment_size;
    }
    if let Some(tag) = skb.vlan_tag() {
        frame.offloads |= Offloads::VLAN;
        frame.vlan_tci = tag;
    }
    Ok(frame)
}

/// What has been posted since the last doorbell.
#[derive(Default)]
pub(super) struct Burst {
    /// Whether it began on an empty ring.
    was_idle: bool,
    frames: u64,
    bytes: u64,
}

/// The send queue of a channel.
pub(super) struct TxQueue {
    pub(super) ring: DescriptorRing,
    pub(super) card: Arc<Card>,
    pub(super) burst: Burst,
    pub(super) stats: Arc<ChannelStats>,
}

impl TxQueue {
    /// Counts a packet as the frames that it becomes.
    fn count(&mut self, size: u32, frame: &Frame, segmentation: Option<&Segmentation>) {
        let (stats, burst) = (&self.stats.xmit, &mut self.burst);
        burst.bytes += u64::from(size);
        if frame.offloads.contains(Offloads::CHECKSUM) {
            stats.needs_checksum.increment();
        }
        let Some(&Segmentation {
            segments,
            header_len,
            ..
        }) = segmentation
        else {
            burst.frames += 1;
            return;
        };
        burst.frames += u64::from(segments);
        burst.bytes += u64::from(segments.saturating_sub(1)) * u64::from(header_len);
        stats.segmented_packets.increment();
        stats.segmented_frames.add(segments);
    }
}

impl Transmitter for TxQueue {
    fn post(&mut self, packet: &Packet<'_>) -> Result {
        let segmentation = packet.skb().and_then(SkBuff::segmentation);
        let mut frame = match packet.skb() {
            Some(skb) => operands(skb, segmentation.as_ref())?,
            None => Frame::default(),
        };
        frame.offloads = frame
            .offloads
            .with(Offloads::TIMESTAMP, packet.is_stamped());
        let buffers = packet
            .segments()
            .map(|segment| (segment.address, segment.len));
        let size = self.ring.post(buffers, |wqe| {
            wqe.finish_send(SendOpcode::Frame, SendFlags::SIGNALED, 0, frame.into());
        })?;
        self.burst.was_idle |= packet.is_alone();
        self.count(size, &frame, segmentation.as_ref());
        Ok(())
    }

    fn ring_doorbell(&mut self) {
        self.ring.ring_doorbell(Slot::Send);
        let burst = core::mem::take(&mut self.burst);
        if burst.was_idle {
            self.card.wake();
        }
        // Counting comes last, so that no frame waits for it.
        self.stats.xmit.packets.add(burst.frames);
        self.stats.xmit.bytes.add(burst.bytes);
    }

    fn dropped(&mut self) {
        self.stats.xmit.dropped.increment();
    }

    fn stopped(&mut self) {
        self.stats.xmit.stops.increment();
    }
}
