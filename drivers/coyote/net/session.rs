// SPDX-License-Identifier: GPL-2.0

//! The time for which the card runs, and the timers that have its channel polled.

use super::Port;
use crate::{card::Position, memory::RX_SLOTS};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{net::napi::Trigger, timer::Timer};

/// A card that has been started. Dropping it stops the card.
pub(super) struct Session {
    pub(super) port: Arc<Port>,
    /// Where the card stood at the start.
    pub(super) origin: Position,
    /// What the count of finished reads will be once all that was posted has been sent.
    pub(super) posted: Atomic<u32>,
    pub(super) trigger: Trigger,
    /// For transfers in flight, since none interrupts when it finishes.
    pub(super) follow_up: Timer,
    /// For a card that has died, and for an interrupt that was lost.
    pub(super) heartbeat: Timer,
}

impl Session {
    pub(super) fn start(port: &Arc<Port>, trigger: Trigger) -> Result<Arc<Self>> {
        let binding = &port.card.binding;
        let timer = || {
            let trigger = trigger.clone();
            Timer::new(binding, move || trigger.schedule())
        };
        let (follow_up, heartbeat) = (timer()?, timer()?);
        port.interrupt.route.set(trigger.clone());
        let origin = port.card.start()?;
        let session = Self {
            port: port.clone(),
            origin,
            posted: Atomic::new(origin.done.reads),
            trigger,
            follow_up,
            heartbeat,
        };
        Ok(Arc::new(session, GFP_KERNEL)?)
    }

    /// The slot of the frame that comes after `writes` have finished.
    pub(super) fn slot(&self, writes: u32) -> u32 {
        const_assert!(RX_SLOTS.is_power_of_two());
        let since_start = writes.wrapping_sub(self.origin.done.writes);
        self.origin.slot.wrapping_add(since_start) % RX_SLOTS
    }

    /// How many slots the SCU has given out by now, beyond those of the first `writes` frames.
    pub(super) fn unfinished_writes(&self, writes: u32) -> u32 {
        self.port.card.next_slot().wrapping_sub(self.slot(writes)) % RX_SLOTS
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let posted = self.posted.load(Relaxed);
        // After most failures the counts mean nothing, and standing still has to do. But an SCU
        // that has lost step leaves a write that waits for data, and holds a DMA address.
        let failed = self.port.failed.load(Relaxed) && !self.port.has_lost_step();
        self.port.card.stop(|Position { done, slot }| {
            failed || (done.reads == posted && slot == self.slot(done.writes))
        });
    }
}
