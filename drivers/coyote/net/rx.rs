// SPDX-License-Identifier: GPL-2.0

//! Reception, from a ring that the card fills without regard for the host.
//!
//! A slot's header can land before its frame, and an overlong frame runs over the headers after it.
//! So only the card's count of finished writes says which slots hold a frame. It also says when the
//! card has come round again: a copy is used only if the card was still far off after it was made.

use super::{fault::Fault, session::Session};
use crate::memory::{RX_RING, RX_SLOTS, SLOT_SIZE};
use kernel::prelude::*;
use kext::net::{napi::Poll, skb::Received};

const HEADER_SIZE: usize = size_of::<u32>();
const FILLED: u32 = 1 << 31;
const MIN_FRAME: usize = 14;

/// More slots than the card can be writing beyond its count: the shell keeps 8 transfers in flight
/// by default, and an overlong frame covers 4 slots.
const MARGIN: u32 = 64;
/// The most frames that can wait and still be whole.
const MAX_BACKLOG: u32 = RX_SLOTS - MARGIN;
/// NAPI's usual budget.
const BATCH: usize = 64;

pub(super) struct Receiver {
    /// The count of finished writes up to which frames have been dealt with.
    pub(super) next: u32,
}

/// Where the slot of frame `number` starts.
fn offset(session: &Session, number: u32) -> usize {
    RX_RING + session.slot(number) as usize * SLOT_SIZE
}

/// Fails with `EINVAL` for a bad header.
fn copy<'a>(session: &Session, poll: &mut Poll<'a>, number: u32) -> Result<(Received<'a>, u16)> {
    let (ring, offset) = (&session.port.card.memory.rx, offset(session, number));
    let header = u32::from_le(ring.read(offset)?);
    let len = u16::try_from((header & !FILLED) >> 3)?;
    if header & FILLED == 0 || !(MIN_FRAME..=SLOT_SIZE - HEADER_SIZE).contains(&len.into()) {
        return Err(EINVAL);
    }
    Ok((poll.copy_frame(ring, offset + HEADER_SIZE, len)?, len))
}

impl Receiver {
    /// The frames that wait when `writes` have finished.
    fn backlog(&self, writes: u32) -> Result<u32, Fault> {
        let backlog = writes.wrapping_sub(self.next);
        (backlog <= u32::MAX / 2)
            .then_some(backlog)
            .ok_or(Fault::Count)
    }

    /// Takes frames up to the count `writes`, and returns how much of the budget that used.
    pub(super) fn receive(
        &mut self,
        session: &Session,
        poll: &mut Poll<'_>,
        writes: u32,
    ) -> Result<u32, Fault> {
        let (card, stats) = (&session.port.card, &session.port.stats);
        let mut backlog = self.backlog(writes)?;
        if backlog > MAX_BACKLOG {
            // Giving up only what is lost would leave the next frames to be lost too.
            let lost = backlog - RX_SLOTS / 2;
            stats.rx_overrun_frames.add(lost);
            self.next = self.next.wrapping_add(lost);
            backlog -= lost;
        }
        let count = backlog.min(poll.budget()).min(BATCH as u32);
        if count == 0 {
            return Ok(0);
        }

        let mut frames = [const { Err(EINVAL) }; BATCH];
        for (age, frame) in (0..count).zip(&mut frames) {
            *frame = copy(session, poll, self.next.wrapping_add(age));
        }
        // The copies come before the count that vouches for them.
        kext::dma::rmb();
        let writes = card.vfpga().completions().map_err(|_| Fault::Dead)?.writes;

        for (_, frame) in (0..count).zip(&mut frames) {
            let frame = core::mem::replace(frame, Err(EINVAL));
            if self.backlog(writes)? > MAX_BACKLOG {
                stats.rx_overrun_frames.add(1);
            } else {
                // A slot that the card then counts without writing is not taken for a frame. The
                // offset is in range.
                let _ = card.memory.rx.write(offset(session, self.next), &0u32);
                match frame {
                    Ok((packet, len)) => {
                        stats.rx_packets.add(1);
                        stats.rx_bytes.add(len.into());
                        poll.receive(packet);
                    }
                    Err(error) if error == ENOMEM => stats.rx_alloc_failures.add(1),
                    Err(_) => stats.rx_bad_headers.add(1),
                }
            }
            self.next = self.next.wrapping_add(1);
        }
        Ok(count)
    }
}
