// SPDX-License-Identifier: GPL-2.0

//! The interface's software counters. They outlive the queues, so no total ever goes back.

use crate::hw::Card;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::net::stats::{Counter, LinkStats, RxQueueStats, TxQueueStats};
use scenic_abi::registers::typed::RX_DROP_CNT;

/// What is counted under a transmit queue's lock.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct XmitStats {
    pub(super) packets: Counter,
    pub(super) bytes: Counter,
    pub(super) dropped: Counter,
    pub(super) stops: Counter,
    pub(super) needs_checksum: Counter,
    pub(super) segmented_packets: Counter,
    pub(super) segmented_frames: Counter,
}

/// What is counted in a channel's poll.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct NapiStats {
    pub(super) packets: Counter,
    pub(super) bytes: Counter,
    pub(super) errors: Counter,
    pub(super) dropped: Counter,
    pub(super) alloc_failures: Counter,
    pub(super) checksum_complete: Counter,
    pub(super) checksum_verified: Counter,
    pub(super) checksum_none: Counter,
    pub(super) coalesced_packets: Counter,
    pub(super) coalesced_frames: Counter,
    pub(super) xdp_dropped: Counter,
    pub(super) xdp_tx: Counter,
    pub(super) xdp_redirected: Counter,
    pub(super) xdp_failed: Counter,
    pub(super) send_errors: Counter,
    pub(super) wakes: Counter,
}

/// The counters of one channel, in a cache line for each writer.
#[derive(Default)]
pub(super) struct ChannelStats {
    pub(super) xmit: XmitStats,
    pub(super) napi: NapiStats,
}

pub(super) struct Stats {
    channels: KVec<Arc<ChannelStats>>,
    /// The card's count of dropped frames as last read, and its sum up to the last reset.
    missed: Atomic<u64>,
    missed_before_reset: Atomic<u64>,
}

impl Stats {
    pub(super) fn new(max_channels: u16) -> Result<Self> {
        let mut channels = KVec::with_capacity(max_channels.into(), GFP_KERNEL)?;
        for _ in 0..max_channels {
            channels.push(Arc::new(ChannelStats::default(), GFP_KERNEL)?, GFP_KERNEL)?;
        }
        Ok(Self {
            channels,
            missed: Atomic::new(0),
            missed_before_reset: Atomic::new(0),
        })
    }

    pub(super) fn channel(&self, index: u32) -> Option<&Arc<ChannelStats>> {
        self.channels.get(index as usize)
    }

    /// One counter, summed over every channel there has been.
    pub(super) fn total(&self, counter: impl Fn(&ChannelStats) -> &Counter) -> u64 {
        let values = self.channels.iter().map(|channel| counter(channel).get());
        values.fold(0, u64::wrapping_add)
    }

    pub(super) fn card_was_reset(&self) {
        self.missed_before_reset
            .add(self.missed.xchg(0, Relaxed), Relaxed);
    }

    fn missed(&self, card: &Card) -> u64 {
        let count = card.registers().count(RX_DROP_CNT).unwrap_or(0);
        if count > self.missed.load(Relaxed) && !card.is_dead() {
            self.missed.store(count, Relaxed);
        }
        self.missed_before_reset
            .load(Relaxed)
            .wrapping_add(self.missed.load(Relaxed))
    }

    pub(super) fn link(&self, card: &Card) -> LinkStats {
        LinkStats {
            rx_packets: self.total(|channel| &channel.napi.packets),
            rx_bytes: self.total(|channel| &channel.napi.bytes),
            rx_errors: self.total(|channel| &channel.napi.errors),
            rx_dropped: self.total(|channel| &channel.napi.dropped),
            rx_missed: self.missed(card),
            tx_packets: self.total(|channel| &channel.xmit.packets),
            tx_bytes: self.total(|channel| &channel.xmit.bytes),
            tx_errors: self.total(|channel| &channel.napi.send_errors),
            tx_dropped: self.total(|channel| &channel.xmit.dropped),
        }
    }
}

impl ChannelStats {
    pub(super) fn rx(&self) -> RxQueueStats {
        let napi = &self.napi;
        RxQueueStats {
            packets: napi.packets.get(),
            bytes: napi.bytes.get(),
            alloc_failures: napi.alloc_failures.get(),
            checksum_complete: napi.checksum_complete.get(),
            checksum_verified: napi.checksum_verified.get(),
            checksum_none: napi.checksum_none.get(),
            coalesced_packets: napi.coalesced_packets.get(),
            coalesced_frames: napi.coalesced_frames.get(),
        }
    }

    pub(super) fn tx(&self) -> TxQueueStats {
        let xmit = &self.xmit;
        TxQueueStats {
            packets: xmit.packets.get(),
            bytes: xmit.bytes.get(),
            needs_checksum: xmit.needs_checksum.get(),
            segmented_packets: xmit.segmented_packets.get(),
            segmented_frames: xmit.segmented_frames.get(),
            stops: xmit.stops.get(),
            wakes: self.napi.wakes.get(),
        }
    }
}
