// SPDX-License-Identifier: GPL-2.0

//! Which frames the card splits (§10.5), and how long it waits to join segments (§10.6).

use crate::hw::Card;
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use kext::{
    net::{ethtool::queues::HeaderSplit, rx::PAGE_CAPACITY},
    netlink::ExtAck,
};
use scenic_abi::{
    command::split::{SetReceive, MAX_COALESCING_US},
    registers::Features,
};

/// A frame that fits one buffer is cheapest there.
pub(super) const LONGEST_UNSPLIT: u32 = PAGE_CAPACITY;

#[derive(Clone, Copy)]
pub(super) struct Settings {
    pub(super) split: HeaderSplit,
    pub(super) runs_xdp: bool,
    gro_timeout_us: u32,
}

impl Settings {
    const DEFAULT: Self = Self {
        split: HeaderSplit {
            enabled: None,
            threshold: LONGEST_UNSPLIT,
        },
        runs_xdp: false,
        gro_timeout_us: 32,
    };

    /// Most XDP programs see only a frame's first buffer.
    pub(super) fn splits(&self) -> bool {
        self.split.enabled.unwrap_or(!self.runs_xdp)
    }

    fn command(&self) -> SetReceive {
        SetReceive {
            split_threshold: match self.splits() {
                true => self.split.threshold,
                false => SetReceive::NEVER,
            },
            coalescing_us: self.gro_timeout_us,
        }
    }
}

/// The settings, which ethtool and devlink share.
#[pin_data]
pub(crate) struct Split {
    card: Arc<Card>,
    #[pin]
    settings: Mutex<Settings>,
}

impl Split {
    pub(super) fn new(card: &Arc<Card>) -> Result<Arc<Self>> {
        let this = pin_init!(Self {
            card: card.clone(),
            settings <- new_mutex!(Settings::DEFAULT),
        });
        Arc::pin_init(this, GFP_KERNEL)
    }

    fn load(&self, settings: &Settings) -> Result {
        if self.card.has(Features::HEADER_SPLIT) {
            self.card.command(0, &settings.command())?;
        }
        Ok(())
    }

    pub(super) fn replay(&self) -> Result {
        self.load(&self.settings.lock())
    }

    pub(super) fn settings(&self) -> Settings {
        *self.settings.lock()
    }

    /// Makes `change` to the settings, if the card accepts the result.
    pub(super) fn update(&self, change: impl FnOnce(&mut Settings)) -> Result {
        let mut settings = self.settings.lock();
        let mut new = *settings;
        change(&mut new);
        self.load(&new)?;
        *settings = new;
        Ok(())
    }

    /// Notes that no XDP program runs any more. A dead card is told later.
    pub(super) fn remove_xdp(&self) {
        let mut settings = self.settings.lock();
        settings.runs_xdp = false;
        // A failure only leaves frames whole.
        let _ = self.load(&settings);
    }

    pub(crate) fn gro_timeout_us(&self) -> u32 {
        self.settings().gro_timeout_us
    }

    pub(crate) fn set_gro_timeout_us(&self, timeout: u32, extack: &mut ExtAck) -> Result {
        if timeout > MAX_COALESCING_US {
            return Err(extack.refuse(ERANGE, fmt!("the timeout goes up to {MAX_COALESCING_US}")));
        }
        self.update(|settings| settings.gro_timeout_us = timeout)
    }
}
