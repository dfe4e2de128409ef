// SPDX-License-Identifier: GPL-2.0

//! The port and its filters (§10.1).

use crate::hw::Card;
use kernel::prelude::*;
use kext::dev_dbg;
use kext::net::{AddressList, Features, RxMode};
use scenic_abi::{
    command::ethernet::{Fec, PortFlags, SetAddressFilter, SetPort, SetVlanFilter},
    Mac,
};

const DEFAULT_MTU: u32 = 1500;

/// What [`SetPort`] is made from.
#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) mac: Mac,
    pub(super) mtu: u32,
    pub(super) fec: Fec,
    pub(super) features: Features,
    pub(super) runs_xdp: bool,
    pub(super) obey_pause: bool,
    pub(super) loopback: bool,
    enabled: bool,
    promiscuous: bool,
    all_multicast: bool,
}

impl Settings {
    fn command(&self) -> SetPort {
        let has = |feature| self.features.contains(feature);
        let flags = PortFlags::NONE
            .with(PortFlags::PROMISCUOUS, self.promiscuous)
            .with(PortFlags::ALL_MULTICAST, self.all_multicast)
            .with(
                PortFlags::FILTER_VLANS,
                has(Features::VLAN_FILTER) && !self.promiscuous,
            )
            .with(PortFlags::STRIP_VLAN, has(Features::VLAN_STRIP))
            // An XDP program must see frames as they were on the wire.
            .with(
                PortFlags::COALESCE,
                has(Features::HARDWARE_GRO) && !self.runs_xdp,
            )
            .with(PortFlags::LOOPBACK, self.loopback)
            .with(PortFlags::OBEY_PAUSE, self.obey_pause)
            .with(PortFlags::ENABLED, self.enabled);
        SetPort {
            mac: self.mac,
            flags,
            mtu: self.mtu,
            fec: self.fec.raw(),
            ..Default::default()
        }
    }
}

pub(super) struct Port {
    settings: Settings,
    /// The filters are large, and every move of them would take room on the stack.
    addresses: KBox<SetAddressFilter>,
    vlans: KBox<SetVlanFilter>,
}

impl Port {
    pub(super) fn new(mac: Mac, features: Features) -> Result<Self> {
        Ok(Self {
            settings: Settings {
                mac,
                mtu: DEFAULT_MTU,
                fec: Fec::Auto,
                features,
                runs_xdp: false,
                obey_pause: true,
                loopback: false,
                enabled: false,
                promiscuous: false,
                all_multicast: false,
            },
            addresses: KBox::new(SetAddressFilter::default(), GFP_KERNEL)?,
            vlans: KBox::new(SetVlanFilter::default(), GFP_KERNEL)?,
        })
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(super) fn replay(&self, card: &Card) -> Result {
        card.command(0, &self.settings.command())?;
        card.command(0, &*self.addresses)?;
        Ok(card.command(0, &*self.vlans)?)
    }

    /// Makes `change` to the settings, if the card accepts the result.
    pub(super) fn update(&mut self, card: &Card, change: impl FnOnce(&mut Settings)) -> Result {
        let mut settings = self.settings;
        change(&mut settings);
        if settings.command() != self.settings.command() {
            card.command(0, &settings.command())?;
        }
        self.settings = settings;
        Ok(())
    }

    /// Lets frames cross the port, RDMA's too.
    pub(super) fn enable(&mut self, card: &Card) -> Result {
        self.update(card, |settings| settings.enabled = true)
    }

    /// Stops all frames. This cannot fail: a card that refuses is given up.
    pub(super) fn disable(&mut self, card: &Card) {
        if core::mem::take(&mut self.settings.enabled) {
            card.destroy(0, &self.settings.command());
        }
    }

    /// Notes that no XDP program runs any more. A dead card is told later.
    pub(super) fn remove_xdp(&mut self, card: &Card) {
        // A failure only leaves coalescing off.
        let _ = self.update(card, |settings| settings.runs_xdp = false);
        self.settings.runs_xdp = false;
    }

    /// Programs the address filter, and accepts everything of a kind that does not fit in it.
    pub(super) fn set_rx_mode(&mut self, card: &Card, mode: &RxMode<'_>) -> Result {
        let mut filter = SetAddressFilter::default();
        let unicast_fits = add_addresses(&mut filter, mode.unicast);
        let multicast_fits = add_addresses(&mut filter, mode.multicast);
        if filter != *self.addresses {
            card.command(0, &filter)?;
            *self.addresses = filter;
        }
        self.update(card, |settings| {
            settings.promiscuous = mode.promiscuous || !unicast_fits;
            settings.all_multicast = mode.all_multicast || !multicast_fits;
        })
    }

    pub(super) fn set_vlan(&mut self, card: &Card, id: u16, member: bool) -> Result {
        let mut filter = *self.vlans;
        let Some(byte) = filter.vlans.get_mut(usize::from(id / 8)) else {
            dev_dbg!(card.device(), "VLAN id {id} is out of range\n");
            return Err(EINVAL);
        };
        let bit = 1 << (id % 8);
        *byte = if member { *byte | bit } else { *byte & !bit };
        // The stack forgets a VLAN whatever the answer, and a dead card is given the filter later.
        if !member {
            *self.vlans = filter;
        }
        if member || !card.is_dead() {
            card.command(0, &filter)?;
        }
        *self.vlans = filter;
        Ok(())
    }
}

/// Adds as much of `list` as fits, and tells whether that was all of it.
fn add_addresses(filter: &mut SetAddressFilter, list: &AddressList) -> bool {
    list.iter().all(|address| {
        let Some(entry) = filter.addresses.get_mut(filter.count as usize) else {
            return false;
        };
        *entry = address;
        filter.count += 1;
        true
    })
}
