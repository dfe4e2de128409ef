// SPDX-License-Identifier: MIT

//! The card as its owner drives it.

use crate::{Host, Time, Wire};

/// What is burnt into one card.
#[derive(Clone, Debug)]
pub struct Config {
    /// The port's permanent Ethernet address.
    pub mac: [u8; 6],
}

/// What a [`Card::step`] achieved.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Whether it did anything. If so there may be more to do at once.
    pub worked: bool,
    /// When the next timer is due. Doorbells and frames can bring work sooner.
    pub deadline: Option<Time>,
}

/// One card.
pub struct Card {
    _config: Config,
}

impl Card {
    /// A card as it is after power-on, with its link down.
    pub fn new(config: Config) -> Self {
        Self { _config: config }
    }

    /// Resets the function (FLR): the card forgets every context and touches no memory again.
    pub fn reset(&mut self, _host: &mut dyn Host) {}

    /// Serves a read of BAR2.
    pub fn read_register(&mut self, _now: Time, _offset: u64, data: &mut [u8]) {
        data.fill(0);
    }

    /// Serves a write to BAR2.
    pub fn write_register(&mut self, _host: &mut dyn Host, _now: Time, _offset: u64, _data: &[u8]) {
    }

    /// Tells the card whether its cable has a live other end.
    pub fn set_link(&mut self, _host: &mut dyn Host, _now: Time, _up: bool) {}

    /// Takes one frame from the wire. Whatever it provokes is sent by the next [`Card::step`].
    pub fn receive(&mut self, _host: &mut dyn Host, _now: Time, _frame: &[u8]) {}

    /// Polls doorbells, runs timers, transmits a bounded burst and raises interrupts.
    pub fn step(&mut self, _host: &mut dyn Host, _wire: &mut dyn Wire, _now: Time) -> Progress {
        Progress::default()
    }
}
