// SPDX-License-Identifier: GPL-2.0

//! Reception, from a ring that the card fills without regard for the host.
//!
//! A slot's header can land before its frame, and an overlong frame runs over the headers after it.
//! So only the card's count of finished writes says which slots hold a frame. It also says when the
//! card has come round again: a copy is used only if the card was still far off after it was made.
//!
//! A frame that has lost its start may have been filled up from the next one, and look whole. So a
//! frame is taken only once the next slot has proved sound, or if the SCU has begun no other.

use super::{
    fault::Fault,
    session::Session,
    slot::{Poison, Slot},
};
use crate::memory::RX_SLOTS;
use kernel::prelude::*;
use kext::net::{napi::Poll, skb::Received};

/// More slots than the card can be writing beyond its count: the shell keeps 8 transfers in flight
/// by default, and an overlong frame covers 4 slots.
const MARGIN: u32 = 64;
/// The most frames that can wait and still be whole.
const MAX_BACKLOG: u32 = RX_SLOTS - MARGIN;
/// NAPI's usual budget.
const BATCH: usize = 64;

type Frame<'a> = Result<(Received<'a>, u16)>;

pub(super) struct Receiver {
    /// The count of finished writes up to which frames have been dealt with.
    pub(super) next: u32,
    /// So many frames from there on are dropped, since poison may have been written over them.
    spoiled: u32,
    poison: Poison,
}

impl Receiver {
    /// The card must not be receiving yet.
    pub(super) fn new(session: &Session) -> Self {
        let receiver = Self {
            next: session.origin.done.writes,
            spoiled: 0,
            poison: Poison::new(),
        };
        (0..RX_SLOTS).for_each(|age| receiver.slot(session, age).free(u16::MAX));
        receiver
    }

    /// The slot of the frame that comes `age` after the next.
    fn slot<'a>(&self, session: &'a Session, age: u32) -> Slot<'a> {
        let index = session.slot(self.next.wrapping_add(age));
        Slot::new(&session.port.card.memory.rx, index, self.poison)
    }

    /// The frames that wait when `writes` have finished.
    fn backlog(&self, writes: u32) -> Result<u32, Fault> {
        let backlog = writes.wrapping_sub(self.next);
        (backlog <= u32::MAX / 2)
            .then_some(backlog)
            .ok_or(Fault::Count)
    }

    fn drop_overrun(&mut self, session: &Session, count: u32) {
        session.port.stats.rx_overrun_frames.add(count);
        self.next = self.next.wrapping_add(count);
        self.spoiled = self.spoiled.saturating_sub(count);
    }

    /// Copies out the next frames and frees their slots. `has_successor` says that one more waits.
    fn take<'a>(
        &self,
        session: &Session,
        poll: &mut Poll<'a>,
        frames: &mut [Frame<'a>],
        has_successor: bool,
    ) -> Result<(), Fault> {
        let mut age = 0;
        for frame in frames {
            let slot = self.slot(session, age);
            let len = slot.length().map_err(Fault::LostStep)?;
            *frame = slot.copy(poll, len).map(|packet| (packet, len));
            slot.free(len);
            age += 1;
        }
        if has_successor {
            self.slot(session, age).length().map_err(Fault::LostStep)?;
        }
        Ok(())
    }

    /// Takes frames up to the count `writes`, and returns how much of the budget that used.
    pub(super) fn receive(
        &mut self,
        session: &Session,
        poll: &mut Poll<'_>,
        writes: u32,
    ) -> Result<u32, Fault> {
        let (card, stats) = (&session.port.card, &session.port.stats);
        let backlog = self.backlog(writes)?;
        // Giving up only what is lost would leave the next frames to be lost too.
        let overrun = match backlog > MAX_BACKLOG {
            true => backlog - RX_SLOTS / 2,
            false => 0,
        };
        self.drop_overrun(session, overrun.max(self.spoiled.min(backlog)));

        let backlog = self.backlog(writes)?;
        let mut count = backlog.min(poll.budget()).min(BATCH as u32);
        if count > 0 && count == backlog && session.unfinished_writes(writes) > 0 {
            count -= 1;
        }
        if count == 0 {
            return Ok(0);
        }

        let mut frames = [const { Err(EINVAL) }; BATCH];
        let frames = &mut frames[..count as usize];
        let taken = self.take(session, poll, frames, count < backlog);
        // The copies and the poison come before the count that vouches for them.
        kext::dma::mb();
        let writes = card.vfpga().completions().map_err(|_| Fault::Dead)?.writes;
        let backlog = self.backlog(writes)?;
        if backlog > MAX_BACKLOG {
            // What the slots held proves nothing, and the card may have been at them before `free`.
            let begun = backlog + session.unfinished_writes(writes);
            if begun > RX_SLOTS {
                self.spoiled = begun.min(RX_SLOTS + count);
            }
            self.drop_overrun(session, count);
            return Ok(count);
        }
        taken?;

        for frame in frames {
            match core::mem::replace(frame, Err(EINVAL)) {
                Ok((packet, len)) => {
                    stats.rx_packets.increment();
                    stats.rx_bytes.add(len);
                    poll.receive(packet);
                }
                Err(error) if error == ENOMEM => stats.rx_alloc_failures.increment(),
                Err(_) => stats.rx_bad_headers.increment(),
            }
        }
        self.next = self.next.wrapping_add(count);
        Ok(count)
    }
}
