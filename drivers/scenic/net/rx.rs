// SPDX-License-Identifier: GPL-2.0

//! Receiving (§10.3).

use super::{
    cq_reader::{CqReader, Fault},
    descriptor_ring::DescriptorRing,
    payload_ring::PayloadRing,
    stats::NapiStats,
};
use core::num::NonZeroU64;
use kernel::prelude::*;
use kext::net::{
    napi::{Poll, Verdict},
    rx::Buffers,
    skb::{Coalesced, Received, Tunnel},
    xdp::{Hash, Metadata},
    Features,
};
use scenic_abi::{
    cqe::{CompletionFlags, ExtendedCqe},
    doorbell::Slot,
};

/// The receive queue of a channel.
pub(super) struct RxQueue {
    pub(super) ring: DescriptorRing,
    pub(super) payload: Option<PayloadRing>,
    pub(super) completions: CqReader,
}

impl RxQueue {
    /// Posts buffers until the rings are full, or there is no memory.
    pub(super) fn refill(&mut self, mut buffers: Buffers<'_>) -> Result {
        self.completions.release();
        let size = buffers.size();
        let filled = buffers.refill(|address| {
            // This cannot fail, since every WQE has room for a segment.
            let _ = self
                .ring
                .post([(address, size)], |wqe| wqe.finish_receive(0));
        });
        self.ring.ring_doorbell(Slot::Receive);
        let payload = self.payload.as_mut();
        filled.and(payload.map_or(Ok(()), |ring| ring.refill(&mut buffers)))
    }

    /// Receives frames within the poll's budget, and returns how many.
    pub(super) fn receive(&mut self, poll: &mut Poll<'_>, stats: &NapiStats) -> Result<u32, Fault> {
        let mut frames = 0;
        while frames < poll.budget() {
            let Some((entry, succeeded)) = self.completions.next()? else {
                break;
            };
            poll.take_buffer(if succeeded { entry.cqe.length } else { 0 })
                .map_err(|_| Fault(c"a receive completed that was not posted"))?;
            if entry.cqe.flags.contains(CompletionFlags::MORE) {
                continue;
            }
            if entry.extension.payload_length != 0 {
                poll.take_payload(entry.extension.payload_length)
                    .map_err(|_| Fault(c"a frame has more payload than there were buffers for"))?;
            }
            frames += 1;
            deliver(poll, &entry, stats);
        }
        Ok(frames)
    }
}

fn metadata(ExtendedCqe { cqe, extension }: &ExtendedCqe) -> Metadata {
    let has = |flags| cqe.flags.intersects(flags);
    Metadata {
        timestamp: NonZeroU64::new(extension.timestamp),
        hash: has(CompletionFlags::HASH_L3 | CompletionFlags::HASH_L4).then_some(Hash {
            value: cqe.data,
            ipv6: has(CompletionFlags::IPV6),
            covers_ports: has(CompletionFlags::HASH_L4),
        }),
        vlan_tag: has(CompletionFlags::VLAN).then_some(cqe.vlan_tci),
    }
}

fn deliver(poll: &mut Poll<'_>, entry: &ExtendedCqe, stats: &NapiStats) {
    let Some((size, verdict)) = poll.finish_frame(metadata(entry)) else {
        return stats.errors.increment();
    };
    stats.packets.add(
        entry
            .cqe
            .coalesced()
            .map_or(1, |coalesced| coalesced.segments),
    );
    stats.bytes.add(size);
    match verdict {
        Verdict::Pass(mut packet) => match set_offloads(poll, &mut packet, entry, stats) {
            Ok(()) => poll.receive(packet),
            Err(_) => stats.errors.increment(),
        },
        Verdict::Dropped => stats.xdp_dropped.increment(),
        Verdict::Transmitted => stats.xdp_tx.increment(),
        Verdict::Redirected => stats.xdp_redirected.increment(),
        Verdict::Failed => stats.xdp_failed.increment(),
        Verdict::NoMemory => {
            stats.alloc_failures.increment();
            stats.dropped.increment();
        }
    }
}

/// Tells `packet` what the card has checked, and what it has made it of.
fn set_offloads(
    poll: &Poll<'_>,
    packet: &mut Received<'_>,
    ExtendedCqe { cqe, extension }: &ExtendedCqe,
    stats: &NapiStats,
) -> Result {
    let has = |flag| cqe.flags.contains(flag);
    if let Some(made_of) = cqe.coalesced() {
        packet.set_coalesced(&Coalesced {
            segment_size: made_of.segment_size,
            segments: made_of.segments,
            network_offset: extension.network_start,
            transport_offset: extension.transport_start,
            fixed_id: has(CompletionFlags::FIXED_ID),
            tunnel: has(CompletionFlags::TUNNEL).then_some(Tunnel {
                ipv6: has(CompletionFlags::IPV6),
                fixed_id: has(CompletionFlags::FIXED_TUNNEL_ID),
            }),
        })?;
        stats.coalesced_packets.increment();
        stats.coalesced_frames.add(made_of.segments);
    } else if !poll.features().contains(Features::RX_CHECKSUM) || poll.runs_xdp() {
        // An XDP program may have changed the bytes that the card summed.
        stats.checksum_none.increment();
    } else if extension.payload_length != 0 && has(CompletionFlags::CHECKSUM_OK) {
        // The payload may lie where the stack cannot read it, as it might to adjust a sum.
        packet.set_verified();
        stats.checksum_verified.increment();
    } else {
        packet.set_checksum(u16::from_be_bytes(cqe.checksum));
        stats.checksum_complete.increment();
    }
    Ok(())
}
