// SPDX-License-Identifier: GPL-2.0

//! The host-networking SCU as an Ethernet interface: one queue, no offloads, and a copy each way.
//!
//! The card masters the bus, and has TLB entries, only while the interface is up.

mod ethtool;
mod fault;
mod interrupt;
mod napi;
mod rx;
mod session;
mod slot;
mod stats;
mod tx;

use crate::{
    card::Card,
    memory::{MAX_MTU, TX_SLOTS},
};
use interrupt::Interrupt;
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
};
use kext::net::{
    channel::Builder,
    ethtool::Ops,
    stats::{LinkStats, RxQueueStats, TxQueueStats},
    Config, Driver, Features, Interface, Locked, MacAddress, Registration,
};
use napi::PortNapi;
use session::Session;
use stats::Stats;
use tx::Transmitter;

/// The card's interface. Dropping it unregisters the interface.
pub(crate) struct Ethernet(pub(crate) Registration<Nic>);

impl Ethernet {
    pub(crate) fn register(card: &Arc<Card>) -> Result<Self> {
        let config = Config {
            // The card has none.
            address: MacAddress::default(),
            max_queues: 1,
            max_extra_queues: 0,
            queues: 1,
            max_mtu: MAX_MTU,
            max_segmentation_size: u16::MAX.into(),
            features: Features::NONE,
            stacked_features: Features::NONE,
            absent_counters: 0,
            clock: None,
        };
        let port = Port {
            card: card.clone(),
            interrupt: Interrupt::request(&card.binding)?,
            stats: Stats::default(),
            failed: AtomicFlag::new(false),
        };
        let nic = Arc::new(port, GFP_KERNEL).map(Nic).map_err(Error::from);
        Registration::new(&card.binding, &config, nic).map(Self)
    }
}

/// What the interface shares with its channel.
struct Port {
    card: Arc<Card>,
    interrupt: Interrupt,
    stats: Stats,
    /// The poll has given up on the card.
    failed: AtomicFlag,
}

impl Port {
    /// Nothing that the driver can do empties the SCU's FIFOs, so this lasts.
    fn has_lost_step(&self) -> bool {
        self.stats.rx_lost_step.get() > 0
    }
}

pub(crate) struct Nic(Arc<Port>);

#[vtable]
impl Driver for Nic {
    type Transmitter = Transmitter;
    type Napi = PortNapi;

    const ETHTOOL: Ops<Self> = Ops::BASIC.without_link_detection().with_diagnostics();

    fn open(&self, dev: &Locked<Self>) -> Result {
        let Port { card, failed, .. } = &*self.0;
        if self.0.has_lost_step() {
            dev_err!(
                card.device(),
                "the SCU has lost step: unbind the card, and program it again\n"
            );
            return Err(EIO);
        }
        failed.store(false, Relaxed);
        // Frames are copied, so the channel's page pool stays empty.
        let builder = Builder::new(dev, 0, 1, TX_SLOTS)?;
        let session = Session::start(&self.0, builder.trigger())?;
        card.shell.set_address(dev.address());
        let irq = self.0.interrupt.number;
        let channel = builder.build(Transmitter(session.clone()), PortNapi::new(session), irq)?;
        let mut channels = KVec::new();
        channels.push(channel, GFP_KERNEL)?;
        dev.start_channels(channels, || Ok(()))?;
        card.start_receiving();
        // The shell has no link state, so the carrier says only that the card works.
        dev.set_carrier(true);
        Ok(())
    }

    fn stop(&self, dev: &Locked<Self>) {
        dev.set_carrier(false);
        dev.stop_channels();
    }

    fn work(&self, dev: &Locked<Self>) {
        if self.0.failed.load(Relaxed) {
            self.stop(dev);
        }
    }

    fn set_address(&self, dev: &Locked<Self>, address: MacAddress) -> Result {
        // Otherwise `open` sets it.
        if dev.has_carrier() {
            self.0.card.shell.set_address(address);
        }
        Ok(())
    }

    /// Commands cannot be recalled, and a MAC without a link may hold them for any time. So the
    /// driver goes on waiting.
    fn tx_timeout(&self, _dev: &Interface<Self>, _queue: u32) {
        self.0.stats.tx_timeouts.increment();
    }

    fn link_stats(&self) -> LinkStats {
        self.0.stats.link()
    }

    fn rx_queue_stats(&self, _queue: u32) -> RxQueueStats {
        self.0.stats.rx_queue()
    }

    fn tx_queue_stats(&self, _queue: u32) -> TxQueueStats {
        self.0.stats.tx_queue()
    }
}
