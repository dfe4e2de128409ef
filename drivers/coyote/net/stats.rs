// SPDX-License-Identifier: GPL-2.0

//! The interface's software counters.

use kext::net::stats::{Counter, LinkStats, RxQueueStats, TxQueueStats};

#[derive(Default)]
pub(super) struct Stats {
    pub(super) rx_packets: Counter,
    pub(super) rx_bytes: Counter,
    /// Headers that announce a frame too short for Ethernet, or too long for a slot.
    pub(super) rx_bad_headers: Counter,
    /// One once the SCU has been found to have lost step.
    pub(super) rx_lost_step: Counter,
    /// Frames that the card has overwritten, or may have.
    pub(super) rx_overrun_frames: Counter,
    pub(super) rx_alloc_failures: Counter,
    pub(super) tx_packets: Counter,
    pub(super) tx_bytes: Counter,
    pub(super) tx_dropped: Counter,
    pub(super) tx_stops: Counter,
    pub(super) tx_wakes: Counter,
    pub(super) tx_timeouts: Counter,
}

impl Stats {
    pub(super) fn link(&self) -> LinkStats {
        LinkStats {
            rx_packets: self.rx_packets.get(),
            rx_bytes: self.rx_bytes.get(),
            rx_errors: self.rx_bad_headers.get() + self.rx_lost_step.get(),
            rx_dropped: self.rx_alloc_failures.get(),
            rx_missed: self.rx_overrun_frames.get(),
            tx_packets: self.tx_packets.get(),
            tx_bytes: self.tx_bytes.get(),
            tx_dropped: self.tx_dropped.get(),
            ..Default::default()
        }
    }

    pub(super) fn rx_queue(&self) -> RxQueueStats {
        let packets = self.rx_packets.get();
        RxQueueStats {
            packets,
            bytes: self.rx_bytes.get(),
            alloc_failures: self.rx_alloc_failures.get(),
            checksum_none: packets,
            ..Default::default()
        }
    }

    pub(super) fn tx_queue(&self) -> TxQueueStats {
        TxQueueStats {
            packets: self.tx_packets.get(),
            bytes: self.tx_bytes.get(),
            stops: self.tx_stops.get(),
            wakes: self.tx_wakes.get(),
            ..Default::default()
        }
    }
}
