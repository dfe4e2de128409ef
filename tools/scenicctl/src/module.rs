// SPDX-License-Identifier: MIT
//! One of our kernel modules.

use crate::card::Card;
use crate::host::{Host, Node};
use crate::Result;

pub struct Module<'a> {
    pub host: &'a Host,
    pub name: &'static str,
}

impl Module<'_> {
    pub fn is_loaded(&self) -> bool {
        self.dir().exists()
    }

    pub fn version(&self) -> Option<String> {
        self.dir().at("version").text()
    }

    pub fn load(&self) -> Result {
        self.host.run("modprobe", &[self.name]).map(drop)
    }

    /// A card holds no reference to its module, so `rmmod` itself would take it away.
    pub fn unload_if_idle(&self) -> Result {
        let cards = Card::all(self.host);
        if self.is_loaded() && cards.iter().all(|card| card.module() != Some(self.name)) {
            self.host.run("rmmod", &[self.name])?;
        }
        Ok(())
    }

    fn dir(&self) -> Node {
        self.host.module(self.name)
    }
}
