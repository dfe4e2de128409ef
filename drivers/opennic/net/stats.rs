// SPDX-License-Identifier: GPL-2.0

//! The interface's software counters. They outlive the channels, so no total ever goes back.

use crate::hw::MAX_QUEUES;
use kext::net::stats::{Counter, LinkStats, RxQueueStats, TxQueueStats};

/// What is counted under a transmit queue's lock.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct XmitStats {
    pub(super) packets: Counter,
    pub(super) bytes: Counter,
    pub(super) dropped: Counter,
    pub(super) stops: Counter,
}

/// What is counted in a channel's poll.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct NapiStats {
    pub(super) packets: Counter,
    pub(super) bytes: Counter,
    pub(super) dropped: Counter,
    pub(super) alloc_failures: Counter,
    pub(super) overflows: Counter,
    pub(super) bad_completions: Counter,
    pub(super) xdp_dropped: Counter,
    pub(super) xdp_tx: Counter,
    pub(super) xdp_redirected: Counter,
    pub(super) xdp_failed: Counter,
    pub(super) wakes: Counter,
}

#[derive(Default)]
pub(super) struct QueueStats {
    pub(super) xmit: XmitStats,
    pub(super) napi: NapiStats,
}

#[derive(Default)]
pub(super) struct Stats {
    queues: [QueueStats; MAX_QUEUES as usize],
    /// This and those below are counted under the lock of the port's state.
    pub(super) tx_timeouts: Counter,
    pub(super) qdma_errors: Counter,
    pub(super) recoveries: Counter,
    /// Copies of the port's counters, for callers that cannot take that lock.
    pub(super) rx_errors: Counter,
    pub(super) rx_missed: Counter,
}

impl Stats {
    pub(super) fn queue(&self, index: impl Into<u32>) -> &QueueStats {
        &self.queues[index.into() as usize % self.queues.len()]
    }

    /// One counter, summed over all queues.
    pub(super) fn total(&self, counter: impl Fn(&QueueStats) -> &Counter) -> u64 {
        let values = self.queues.iter().map(|queue| counter(queue).get());
        values.fold(0, u64::wrapping_add)
    }

    pub(super) fn link(&self) -> LinkStats {
        let bad_completions = self.total(|queue| &queue.napi.bad_completions);
        LinkStats {
            rx_packets: self.total(|queue| &queue.napi.packets),
            rx_bytes: self.total(|queue| &queue.napi.bytes),
            rx_errors: self.rx_errors.get().wrapping_add(bad_completions),
            rx_dropped: self.total(|queue| &queue.napi.dropped),
            rx_missed: self.rx_missed.get(),
            tx_packets: self.total(|queue| &queue.xmit.packets),
            tx_bytes: self.total(|queue| &queue.xmit.bytes),
            tx_errors: self.tx_timeouts.get(),
            tx_dropped: self.total(|queue| &queue.xmit.dropped),
        }
    }
}

impl QueueStats {
    pub(super) fn rx(&self) -> RxQueueStats {
        RxQueueStats {
            packets: self.napi.packets.get(),
            bytes: self.napi.bytes.get(),
            alloc_failures: self.napi.alloc_failures.get(),
            checksum_none: self.napi.packets.get(),
            ..Default::default()
        }
    }

    pub(super) fn tx(&self) -> TxQueueStats {
        TxQueueStats {
            packets: self.xmit.packets.get(),
            bytes: self.xmit.bytes.get(),
            stops: self.xmit.stops.get(),
            wakes: self.napi.wakes.get(),
            ..Default::default()
        }
    }
}
