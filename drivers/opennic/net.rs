// SPDX-License-Identifier: GPL-2.0

//! A port as an Ethernet interface. The shell has no offloads and no address filter.

mod channel;
mod diagnostics;
mod ethtool;
mod interface;
mod moderation;
mod monitor;
mod port;
mod rx;
mod selftest;
mod stats;
mod tx;
mod vectors;

use crate::hw::{build::Build, datapath, Card};
use interface::Nic;
use kernel::{prelude::*, sync::Arc};
use kext::{
    binding::Registered,
    net::{Config, Features, MacAddress, Registration},
};
use port::Port;

const ETHERNET_HEADER: u16 = 14;

/// The interface of a port. Teardown is the order of the fields.
pub(crate) struct Ethernet {
    pub(crate) interface: Registration<Nic>,
    _monitor: Registered,
}

impl Ethernet {
    pub(crate) fn register(card: &Arc<Card>) -> Result<Self> {
        datapath::clear_stale_queues(card)?;
        let port = Port::new(card, Build::measure(card)?)?;
        let config = Config {
            // The card has none that this driver can read.
            address: MacAddress::default(),
            max_queues: port.vectors.queues().into(),
            max_extra_queues: 0,
            queues: port.default_queues().into(),
            max_mtu: (port.build.longest_frame - ETHERNET_HEADER).into(),
            max_segmentation_size: u16::MAX.into(),
            features: Features::NONE,
            stacked_features: Features::NONE,
            absent_counters: 0,
            clock: None,
        };
        dev_info!(
            card.device(),
            "OpenNIC port {}: {}, {} queues, MTU up to {}\n",
            card.port.number(),
            **card,
            config.max_queues,
            config.max_mtu
        );
        if port.build.keeps_bad_lengths {
            dev_info!(
                card.device(),
                "this bitstream needs a restart after each frame with a bad FCS or above its MTU\n"
            );
        }
        let monitor = monitor::attach(&port)?;
        Ok(Self {
            interface: Registration::new(&card.binding, &config, Ok::<_, Error>(Nic(port)))?,
            _monitor: monitor,
        })
    }
}
