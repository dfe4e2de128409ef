// SPDX-License-Identifier: GPL-2.0

//! Transmission: each frame is copied to a slot, and a command has the card read it.
//!
//! The channel's ring has as many entries as there are slots, and frees one only when the card has
//! counted its read. That is what keeps the command FIFO from overflowing.

use super::{napi::FOLLOW_UP, session::Session};
use crate::memory::{SLOT_SIZE, TX_BASE, TX_SLOTS};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Relaxed, Release},
        Arc,
    },
};
use kext::net::tx::{self, Packet};

/// Nothing says that the card pads a short frame.
const PADDING: [u8; 60] = [0; 60];

pub(crate) struct Transmitter(pub(super) Arc<Session>);

impl tx::Transmitter for Transmitter {
    fn copies(&self) -> bool {
        true
    }

    fn post(&mut self, packet: &Packet<'_>) -> Result {
        let Session { port, posted, .. } = &*self.0;
        let skb = packet.skb().ok_or(EINVAL)?;
        let len = usize::try_from(skb.size())?;
        if len > SLOT_SIZE {
            return Err(EMSGSIZE);
        }
        let number = posted.load(Relaxed);
        let offset = usize::try_from(number % TX_SLOTS)? * SLOT_SIZE;
        let slots = &port.card.memory.tx;
        skb.copy_to(slots, offset)?;
        if let Some(padding) = PADDING.get(len..) {
            slots.write_bytes(offset + len, padding)?;
        }
        let address = TX_BASE + u64::try_from(offset)?;
        let padded = len.max(PADDING.len()).try_into()?;

        // First, so that the poll never sees the card ahead of it.
        posted.store(number.wrapping_add(1), Release);
        port.card.vfpga().post_read(address, padded);
        port.stats.tx_packets.increment();
        port.stats.tx_bytes.add(skb.size());
        Ok(())
    }

    fn ring_doorbell(&mut self) {
        self.0.follow_up.start(FOLLOW_UP);
    }

    fn dropped(&mut self) {
        self.0.port.stats.tx_dropped.increment();
    }

    fn stopped(&mut self) {
        self.0.port.stats.tx_stops.increment();
        self.0.trigger.schedule();
    }
}
