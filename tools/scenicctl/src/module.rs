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

    /// Whether it has a card. Unloading would take that away, since a card holds no reference.
    pub fn is_in_use(&self) -> bool {
        let cards = Card::all(self.host);
        cards.iter().any(|card| card.module() == Some(self.name))
    }

    pub fn load(&self, parameters: &[&str]) -> Result {
        let words = [&[self.name], parameters].concat();
        self.host.run("modprobe", &words).map(drop)
    }

    pub fn unload_if_idle(&self) -> Result {
        if self.is_loaded() && !self.is_in_use() {
            self.host.run("rmmod", &[self.name])?;
        }
        Ok(())
    }

    fn dir(&self) -> Node {
        self.host.module(self.name)
    }
}
