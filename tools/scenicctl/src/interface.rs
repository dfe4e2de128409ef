// SPDX-License-Identifier: MIT
//! A card's network interface, which is read through sysfs and changed with `ip`.

use crate::card::Card;
use crate::host::{Host, Node};
use crate::mac::Mac;
use crate::Result;

pub const IFF_UP: u64 = 1;

pub struct Interface<'a> {
    pub host: &'a Host,
    pub dir: Node,
    pub name: String,
}

impl<'a> Interface<'a> {
    pub fn of(host: &'a Host, card: &Card) -> Result<Self> {
        let address = card.pci.address;
        let dir = card.netdev().ok_or_else(|| {
            format!("{address} has no network interface in this network namespace")
        })?;
        let name = dir.name();
        Ok(Self { host, dir, name })
    }

    /// Waits for udev first, which gives a new interface another name and address.
    pub fn settled(host: &'a Host, card: &Card) -> Result<Self> {
        if host.at("/run/udev/control").exists() {
            // Events of other devices may outlast the timeout, and they do not matter here.
            let _ = host.run("udevadm", &["settle", "--timeout=30"]);
        }
        Self::of(host, card)
    }

    pub fn is_up(&self) -> bool {
        let flags = self.dir.at("flags").hex();
        flags.is_some_and(|flags| flags & IFF_UP != 0)
    }

    pub fn has_carrier(&self) -> bool {
        self.dir.at("carrier").parse() == Some(1)
    }

    pub fn mac(&self) -> Option<Mac> {
        self.dir.at("address").parse()
    }

    pub fn set_mac(&self, mac: Mac) -> Result {
        self.set(&["address", &mac.to_string()])
    }

    pub fn set_up(&self, up: bool) -> Result {
        self.set(&[if up { "up" } else { "down" }])
    }

    fn set(&self, setting: &[&str]) -> Result {
        let words = [&["link", "set", "dev", &self.name], setting].concat();
        self.host.run("ip", &words).map(drop)
    }
}
