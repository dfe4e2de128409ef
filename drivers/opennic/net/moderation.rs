// SPDX-License-Identifier: GPL-2.0

//! Interrupt moderation. Receiving uses QDMA's timers. Sending has no interrupt, as with AMD's
//! driver, so a timer of the host's stands in for one.

use crate::hw::qdma::{DELAYS, THRESHOLDS};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, AtomicFlag, Relaxed},
        Arc,
    },
    time::Delta,
};
use kext::{
    error::EOPNOTSUPP,
    net::{
        dim::Moderator,
        ethtool::queues::{Coalescing, Delay},
        Refusal,
    },
};
use scenic_abi::{
    mmio::Value,
    opennic::{context::Trigger, qdma::Consumer},
};

const DEFAULT_RX: Delay = Delay {
    usecs: 8,
    frames: 64,
};
const DEFAULT_TX_USECS: u32 = 32;
const MAX_TX_USECS: u32 = 1000;

/// The index of the last entry that is no larger than `value`, or else of the first.
fn round_down(table: &[u8], value: u32) -> u8 {
    let entries = table
        .iter()
        .skip(1)
        .filter(|&&entry| u32::from(entry) <= value);
    // CAST: A table has 16 entries.
    entries.count() as u8
}

/// The fields of a completion doorbell that set the delay of its interrupt.
pub(super) struct RxDelay(Atomic<u32>);

impl RxDelay {
    pub(super) fn new() -> Self {
        let this = Self(Atomic::new(0));
        this.set(DEFAULT_RX);
        this
    }

    pub(super) fn doorbell(&self) -> Consumer {
        Consumer::from_bits(self.0.load(Relaxed).into())
    }

    fn set(&self, delay: Delay) {
        let trigger = match delay.usecs {
            0 => Trigger::Every,
            _ => Trigger::TimerOrCount,
        };
        // No count means that only the timer matters.
        let frames = Some(delay.frames)
            .filter(|&frames| frames > 0)
            .unwrap_or(u32::MAX);
        let fields = Consumer::default()
            .with_trigger(trigger.raw())
            .with_timer(round_down(&DELAYS, delay.usecs))
            .with_threshold(round_down(&THRESHOLDS, frames));
        self.0.store(u32::from_bits(fields.bits()), Relaxed);
    }

    fn get(&self) -> Delay {
        let fields = self.doorbell();
        let entry =
            |table: &[u8], index: u8| table.get(usize::from(index)).map_or(0, |&it| it.into());
        let is_delayed = fields.trigger() != Trigger::Every.raw();
        Delay {
            usecs: if is_delayed {
                entry(&DELAYS, fields.timer())
            } else {
                0
            },
            frames: entry(&THRESHOLDS, fields.threshold()),
        }
    }
}

/// Where dynamic moderation leaves its choice for one queue, which the next doorbell applies.
pub(super) struct Adaptive(pub(super) Arc<RxDelay>);

impl Moderator for Adaptive {
    fn moderate(&self, usecs: u16, frames: u16) {
        self.0.set(Delay {
            usecs: usecs.into(),
            frames: frames.into(),
        });
    }
}

/// The user's settings.
pub(super) struct Moderation {
    pub(super) rx: RxDelay,
    is_adaptive: AtomicFlag,
    tx_usecs: Atomic<u32>,
}

impl Moderation {
    pub(super) fn new() -> Self {
        Self {
            rx: RxDelay::new(),
            is_adaptive: AtomicFlag::new(true),
            tx_usecs: Atomic::new(DEFAULT_TX_USECS),
        }
    }

    pub(super) fn is_adaptive(&self) -> bool {
        self.is_adaptive.load(Relaxed)
    }

    /// The time from a doorbell to the look for what it has sent, doubled `doublings` times.
    pub(super) fn tx_delay(&self, doublings: u32) -> Delta {
        let usecs = (self.tx_usecs.load(Relaxed) << doublings).min(MAX_TX_USECS);
        Delta::from_micros(usecs.into())
    }

    pub(super) fn get(&self) -> Coalescing {
        Coalescing {
            rx: self.rx.get(),
            tx: Delay {
                usecs: self.tx_usecs.load(Relaxed),
                frames: 0,
            },
            adaptive_rx: self.is_adaptive(),
        }
    }

    pub(super) fn set(
        &self,
        Coalescing {
            rx,
            tx,
            adaptive_rx,
        }: Coalescing,
    ) -> Result<(), Refusal> {
        let fits = |table: &[u8], value| table.iter().any(|&entry| u32::from(entry) >= value);
        if !fits(&DELAYS, rx.usecs) || !fits(&THRESHOLDS, rx.frames) {
            return Err(Refusal::new(
                EINVAL,
                c"rx-usecs is at most 250, and rx-frames at most 255",
            ));
        }
        if !(1..=MAX_TX_USECS).contains(&tx.usecs) {
            return Err(Refusal::new(EINVAL, c"tx-usecs must be from 1 to 1000"));
        }
        if tx.frames != 0 {
            return Err(Refusal::new(
                EOPNOTSUPP,
                c"sent frames are freed by a timer, and not by their count",
            ));
        }
        self.rx.set(rx);
        self.tx_usecs.store(tx.usecs, Relaxed);
        self.is_adaptive.store(adaptive_rx, Relaxed);
        Ok(())
    }
}
