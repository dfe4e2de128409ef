// SPDX-License-Identifier: GPL-2.0

//! An Ethernet driver for the KUnit suites. Its interface stays down, so the stack sends nothing.

use super::{
    ethtool, napi,
    skb::SkBuff,
    stats::{LinkStats, RxQueueStats, TxQueueStats},
    tx, Config, Device, Driver, Features, Locked, MacAddress, Registration,
};
use crate::{bindings, error::ENETDOWN, mock};
use core::ptr::NonNull;
use kernel::prelude::*;

/// The queue pairs that the interface can have. It can have one extra transmit queue too.
pub(super) const MAX_QUEUES: u16 = 2;

pub(super) struct Nic;

#[vtable]
impl Driver for Nic {
    type Transmitter = Transmitter;
    type Napi = Napi;

    const ETHTOOL: ethtool::Ops<Self> = ethtool::Ops::BASIC;

    fn open(&self, _dev: &Locked<Self>) -> Result {
        Err(ENETDOWN)
    }

    fn stop(&self, _dev: &Locked<Self>) {}

    fn link_stats(&self) -> LinkStats {
        LinkStats::default()
    }

    fn rx_queue_stats(&self, _queue: u32) -> RxQueueStats {
        RxQueueStats::default()
    }

    fn tx_queue_stats(&self, _queue: u32) -> TxQueueStats {
        TxQueueStats::default()
    }
}

/// Registers an interface with one queue pair in use.
pub(super) fn register(parent: &mock::Device) -> Result<Registration<Nic>> {
    let config = Config {
        address: MacAddress::default(),
        max_queues: MAX_QUEUES,
        max_extra_queues: 1,
        queues: 1,
        max_mtu: bindings::ETH_DATA_LEN,
        max_segmentation_size: u16::MAX.into(),
        features: Features::NONE,
        stacked_features: Features::NONE,
        absent_counters: 0,
        clock: None,
    };
    Registration::new(parent, &config, Ok::<_, Error>(Nic))
}

/// A linear packet that holds `bytes`.
pub(super) fn packet(dev: &Device, bytes: &[u8]) -> Result<SkBuff> {
    let len = bytes.len().try_into()?;
    // SAFETY: The device is valid. The buffer is new, and has room for `bytes`.
    unsafe {
        let skb = NonNull::new(bindings::netdev_alloc_skb(dev.as_raw(), len)).ok_or(ENOMEM)?;
        bindings::skb_put_data(skb.as_ptr(), bytes.as_ptr().cast(), len);
        Ok(SkBuff::from_raw(skb))
    }
}

/// Counts what it is told.
#[derive(Default)]
pub(super) struct Transmitter {
    /// Whether `post` fails.
    pub(super) refuses: bool,
    /// The bytes in the segments of all that was posted.
    pub(super) bytes: u32,
    pub(super) doorbells: u32,
    pub(super) drops: u32,
    pub(super) stops: u32,
}

impl tx::Transmitter for Transmitter {
    fn post(&mut self, packet: &tx::Packet<'_>) -> Result {
        if self.refuses {
            return Err(EIO);
        }
        self.bytes += packet.segments().map(|segment| segment.len).sum::<u32>();
        Ok(())
    }

    fn ring_doorbell(&mut self) {
        self.doorbells += 1;
    }

    fn dropped(&mut self) {
        self.drops += 1;
    }

    fn stopped(&mut self) {
        self.stops += 1;
    }
}

/// Records its digit at each poll.
pub(super) struct Napi(pub(super) mock::Events, pub(super) u64);

impl napi::Handler for Napi {
    fn poll(&mut self, _poll: &mut napi::Poll<'_>) -> u32 {
        self.0.record(self.1);
        0
    }

    fn rearm(&mut self) {}
}
