// SPDX-License-Identifier: GPL-2.0

//! One slot of the receive ring, and what it shows of an SCU that has lost step.
//!
//! The SCU pairs lengths with data by their order alone. Once it has lost some data, a write either
//! takes its missing bytes from the next frame, so that the next slot starts without a header, or
//! it ends early. To show the latter, a free slot is strewn with poison that a whole write covers.
//!
//! No sender can cause either sign, since the SCU makes the header and the poison is secret.

use super::fault::Sign;
use crate::memory::{RX_RING, SLOT_SIZE};
use kernel::prelude::*;
use kext::{
    dma::{self, Buffer},
    net::{napi::Poll, skb::Received},
};

const HEADER_SIZE: usize = size_of::<u32>();
const FILLED: u32 = 1 << 31;
const LENGTH_SHIFT: u32 = 3;
/// The MAC passes no frame of 16 KiB.
const LENGTH: u32 = 0x3fff << LENGTH_SHIFT;
const MIN_FRAME: usize = 14;

/// Data is lost in beats of 64 bytes. The last 64 bytes of any write hold a whole word of poison.
const POISON_STRIDE: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Poison(u64);

impl Poison {
    pub(super) fn new() -> Self {
        // It also stands where the header goes, and must not pass for one.
        Self((dma::poison() & !u64::from(FILLED)).to_le())
    }
}

pub(super) struct Slot<'a> {
    ring: &'a Buffer,
    offset: usize,
    poison: Poison,
}

impl<'a> Slot<'a> {
    pub(super) fn new(ring: &'a Buffer, index: u32, poison: Poison) -> Self {
        Self {
            ring,
            offset: RX_RING + index as usize * SLOT_SIZE,
            poison,
        }
    }

    /// The length of the frame in a slot whose write has finished.
    pub(super) fn length(&self) -> Result<u16, Sign> {
        let header = u32::from_le(self.ring.read(self.offset).unwrap_or(0));
        // CAST: The mask leaves 14 bits.
        let len = ((header & LENGTH) >> LENGTH_SHIFT) as u16;
        if header & !LENGTH != FILLED || len == 0 {
            return Err(Sign::NoHeader);
        }
        let last_word = Self::extent(len).saturating_sub(size_of::<u64>());
        let last_poison = last_word - last_word % POISON_STRIDE;
        if self.ring.read(self.offset + last_poison) == Ok(self.poison.0) {
            return Err(Sign::ShortWrite);
        }
        Ok(len)
    }

    /// Fails with `EINVAL` for a frame that is too short for Ethernet, or too long for the slot.
    pub(super) fn copy<'p>(&self, poll: &mut Poll<'p>, len: u16) -> Result<Received<'p>> {
        if !(MIN_FRAME..=SLOT_SIZE - HEADER_SIZE).contains(&len.into()) {
            return Err(EINVAL);
        }
        poll.copy_frame(self.ring, self.offset + HEADER_SIZE, len)
    }

    /// Puts back the poison that a frame of `len` bytes has covered.
    pub(super) fn free(&self, len: u16) {
        for at in (0..Self::extent(len)).step_by(POISON_STRIDE) {
            // It cannot fail: the slot lies in the ring.
            let _ = self.ring.write(self.offset + at, &self.poison.0);
        }
    }

    /// How much of the slot a frame and its header fill.
    fn extent(len: u16) -> usize {
        SLOT_SIZE.min(HEADER_SIZE + usize::from(len))
    }
}
