// SPDX-License-Identifier: GPL-2.0

//! The Ethernet interface (§10).
//!
//! Every setting is kept in [`State`] as well as on the card, changes there only once the card has
//! accepted it, and is replayed from there after a reset.

mod channel;
mod cq_reader;
mod dcb;
mod descriptor_ring;
mod ethtool;
mod interface;
mod moderation;
mod napi;
mod payload_ring;
mod port;
mod priority_queues;
mod rx;
mod split;
mod stats;
mod steering;
mod tx;

use crate::hw::{Card, Listener, Subscription};
use channel::Channels;
use kernel::{
    prelude::*,
    sync::{aref::ARef, new_mutex, Arc, Mutex},
};
use kext::{
    irq,
    net::{Config, Device, Features, Locked, Registration},
    ptp,
};
use port::Port;
use priority_queues::{Classifier, MAX_PRIORITY_QUEUES};
use scenic_abi::{
    command::{dcb::SetDcb, ethernet::MAX_CHANNELS},
    registers::{self, typed::LINK, Link},
};
pub(crate) use split::Split;
use stats::Stats;
use steering::Steering;

/// The card's interface. Dropping it unregisters the interface.
pub(crate) struct Ethernet {
    // First, since the listener holds a reference that unregistering waits for.
    _link: Subscription,
    interface: Registration<Nic>,
    split: Arc<Split>,
}

/// Registers the card's interface.
#[inline(never)]
pub(crate) fn probe(card: &Arc<Card>, clock: Option<&ptp::Registration>) -> Result<Ethernet> {
    let config = config(card, clock)?;
    let state = State {
        port: Port::new(config.address, config.features)?,
        steering: Steering::new(card.caps(), config.queues.into())?,
        channels: Channels::new(card.caps()),
        dcb: SetDcb::INITIAL,
    };
    state.replay(card)?;
    let split = Split::new(card)?;
    split.replay()?;
    let classifier = Classifier::new()?;
    let shared_classifier = classifier.clone();
    let shared_split = split.clone();
    let nic = try_pin_init!(Nic {
        card: card.clone(),
        stats: Stats::new(config.max_queues + config.max_extra_queues)?,
        classifier,
        split: shared_split,
        state <- new_mutex!(state),
    });
    let interface = Registration::new(card.binding(), &config, nic)?;
    let listener = CardListener {
        dev: (&*interface).into(),
        card: card.clone(),
        classifier: shared_classifier,
    };
    let link = card.listen(Arc::new(listener, GFP_KERNEL)?)?;
    // The interface may have been opened before anything listened.
    interface.schedule_work();
    Ok(Ethernet {
        _link: link,
        interface,
        split,
    })
}

fn config(card: &Card, clock: Option<&ptp::Registration>) -> Result<Config> {
    let caps = card.caps();
    let priority_queues = match card.has(registers::Features::TRAFFIC_CLASSES) {
        true => MAX_PRIORITY_QUEUES,
        false => 0,
    };
    // Without a hash, frames reach only the first channel.
    let channels = match caps.rss_contexts {
        0 => caps.channels.min(1),
        _ => caps.channels,
    };
    // Half of the QPs stay free for the set that replaces a running one.
    let max_queues = channels
        .min((caps.ethernet_qps / 2).saturating_sub(priority_queues.into()))
        .min(MAX_CHANNELS as u32);
    if max_queues == 0 || caps.ethernet_depth < channel::MIN_RING {
        dev_err!(card.device(), "the card has too few Ethernet resources\n");
        return Err(ENODEV);
    }
    let vectors = u32::try_from(card.vectors().len())?;
    let segments = card.has(registers::Features::SEGMENTATION);
    let only_if = |is_offered, features| if is_offered { features } else { Features::NONE };
    let stacked_features = Features::SCATTER_GATHER
        | Features::TX_CHECKSUM
        | Features::RX_CHECKSUM
        | only_if(
            segments,
            Features::TSO4 | Features::TSO6 | Features::TUNNEL_TSO,
        )
        | only_if(
            card.has(registers::Features::UDP_SEGMENTATION),
            Features::UDP_SEGMENTATION,
        )
        | only_if(caps.rss_contexts != 0, Features::RX_HASH);
    Ok(Config {
        address: card.identity().mac,
        max_queues: max_queues.try_into()?,
        max_extra_queues: priority_queues,
        queues: max_queues.min(vectors).min(irq::online_cpus()).try_into()?,
        max_mtu: caps.ethernet_mtu,
        // This also bounds the packets that the stack segments itself.
        max_segmentation_size: if segments {
            caps.segmentation_size
        } else {
            u16::MAX.into()
        },
        features: stacked_features
            | only_if(
                card.has(registers::Features::COALESCING),
                Features::HARDWARE_GRO,
            )
            | only_if(caps.flow_rules != 0, Features::NTUPLE)
            | Features::VLAN_INSERT
            | Features::VLAN_STRIP
            | Features::VLAN_FILTER,
        stacked_features,
        absent_counters: ethtool::absent_counters(card),
        clock: clock.and_then(ptp::Registration::index),
    })
}

impl Ethernet {
    /// The interface. A counted reference to it must be gone before `self` is dropped.
    pub(crate) fn netdev(&self) -> &Device {
        &self.interface
    }

    pub(crate) fn split(&self) -> Arc<Split> {
        self.split.clone()
    }

    /// Takes the interface out of service for a reset, and frees its queues.
    pub(crate) fn pause(&self) {
        self.interface.with_rtnl(|dev| {
            dev.set_present(false);
            dev.driver().down(dev);
        });
    }

    /// Gives a freshly reset card the interface's settings, and puts it back in service.
    pub(crate) fn resume(&self) -> Result {
        self.interface.with_rtnl(|dev| {
            let nic = dev.driver();
            nic.stats.card_was_reset();
            nic.state.lock().replay(&nic.card)?;
            nic.split.replay()?;
            if dev.is_running() {
                nic.up(dev)?;
            }
            dev.set_present(true);
            Ok(())
        })
    }
}

struct CardListener {
    dev: ARef<Device>,
    card: Arc<Card>,
    classifier: Arc<Classifier>,
}

impl Listener for CardListener {
    fn link_changed(&self) {
        self.dev.schedule_work();
    }

    fn watch(&self) {
        self.classifier.defer_tx_watchdog(&self.card, &self.dev);
    }

    fn died(&self) {
        self.dev.schedule_work();
    }
}

/// The driver's data of an interface.
#[pin_data]
struct Nic {
    card: Arc<Card>,
    stats: Stats,
    classifier: Arc<Classifier>,
    split: Arc<Split>,
    #[pin]
    state: Mutex<State>,
}

/// Everything that a user can set.
struct State {
    port: Port,
    steering: Steering,
    channels: Channels,
    dcb: SetDcb,
}

impl State {
    /// Loads a card that has just been reset with all but the queues.
    fn replay(&self, card: &Card) -> Result {
        if card.has(registers::Features::PRIORITY_PAUSE) {
            card.command(0, &self.dcb)?;
        }
        self.port.replay(card)?;
        self.steering.replay(card)
    }
}

impl Nic {
    fn up(&self, dev: &Locked<Self>) -> Result {
        let State { port, channels, .. } = &mut *self.state.lock();
        channels.start(dev, dev.queues(), channels.rings())?;
        port.enable(&self.card)
            .inspect_err(|_| channels.stop(dev))?;
        self.update_carrier(dev);
        Ok(())
    }

    fn down(&self, dev: &Locked<Self>) {
        dev.set_carrier(false);
        let State { port, channels, .. } = &mut *self.state.lock();
        port.disable(&self.card);
        channels.stop(dev);
    }

    fn update_carrier(&self, dev: &Locked<Self>) {
        let link = self.card.registers().read(LINK);
        let up = link.is_some_and(|link| link.contains(Link::UP)) && !self.card.is_dead();
        dev.set_carrier(up && dev.is_running());
    }
}
