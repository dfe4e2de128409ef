// SPDX-License-Identifier: GPL-2.0

//! The accounts of outstanding requests.

use kernel::{
    prelude::*,
    time::{Delta, Instant, Monotonic},
};
use kext::rdma::wr::Ticket;
use scenic_abi::ring::{Cursor, Geometry, FIRST_INDEX};

/// The requests that have been posted to a ring and have not completed.
pub(in crate::verbs) trait Ledger: Unpin {
    /// The index of the next request, which is also the doorbell's value.
    fn producer(&self) -> u32;

    /// The tag of the next request; `ENOMEM` if there is no room for it.
    fn next_tag(&self) -> Result<u32>;

    /// Enters the request that was given [`Ledger::next_tag`].
    fn enter(&mut self, ticket: Ticket);
}

fn empty_slots(geometry: Geometry) -> Result<KVVec<Option<Ticket>>> {
    let mut slots = KVVec::with_capacity(geometry.depth().try_into()?, GFP_KERNEL)?;
    for _ in 0..geometry.depth() {
        slots.push(None, GFP_KERNEL)?;
    }
    Ok(slots)
}

/// The ledger of a QP's own queue, whose requests complete in order (§8.1).
pub(in crate::verbs) struct InOrder {
    geometry: Geometry,
    cursor: Cursor,
    tickets: KVVec<Option<Ticket>>,
    /// Whether the QP's state allows posting.
    pub(super) open: bool,
    /// Whether the QP is known to be in the error state.
    pub(super) failed: bool,
    /// When the latest request was posted, if that was in the error state.
    posted_to_flush: Option<Instant<Monotonic>>,
}

impl InOrder {
    pub(super) fn new(geometry: Geometry) -> Result<Self> {
        Ok(Self {
            geometry,
            cursor: Cursor::EMPTY,
            tickets: empty_slots(geometry)?,
            open: false,
            failed: false,
            posted_to_flush: None,
        })
    }

    fn slot(&mut self, index: u32) -> Option<&mut Option<Ticket>> {
        self.tickets.get_mut(self.geometry.position(index))
    }

    /// Retires request `index`, if it is outstanding, and the unsignalled ones before it.
    pub(super) fn retire_through(&mut self, index: u32) -> Option<Ticket> {
        self.cursor
            .retire_through(index)
            .then(|| self.slot(index)?.take())?
    }

    pub(super) fn retire_oldest(&mut self) -> Option<Ticket> {
        self.retire_through(self.cursor.consumer())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.cursor.outstanding() == 0
    }

    /// How long the card has owed a flush. Earlier requests may be unsignalled ones that succeeded.
    pub(super) fn awaits_flush_for(&self) -> Option<Delta> {
        self.posted_to_flush
            .filter(|_| !self.is_empty())
            .map(|since| since.elapsed())
    }

    /// Forgets every request, as the card does in RESET.
    pub(super) fn forget(&mut self) {
        self.cursor = Cursor::EMPTY;
    }
}

impl Ledger for InOrder {
    fn producer(&self) -> u32 {
        self.cursor.producer()
    }

    fn next_tag(&self) -> Result<u32> {
        if !self.open {
            Err(EINVAL)
        } else if self.cursor.is_full(self.geometry) {
            Err(ENOMEM)
        } else {
            Ok(0)
        }
    }

    fn enter(&mut self, ticket: Ticket) {
        if let Some(slot) = self.slot(self.cursor.producer()) {
            *slot = Some(ticket);
        }
        self.cursor.post();
        self.posted_to_flush = self.failed.then(Instant::now);
    }
}

/// The ledger of an SRQ, whose requests complete in any order and so are known by tag (§8.5).
///
/// The card takes entries in order, and before they complete. So while a tag is free, the entry at
/// the producer index is too.
pub(in crate::verbs) struct Tagged {
    producer: u32,
    tickets: KVVec<Option<Ticket>>,
    free_tags: KVVec<u32>,
}

impl Tagged {
    pub(super) fn new(geometry: Geometry) -> Result<Self> {
        let tickets = empty_slots(geometry)?;
        let mut free_tags = KVVec::with_capacity(tickets.len(), GFP_KERNEL)?;
        for tag in 0..geometry.depth() {
            free_tags.push(tag, GFP_KERNEL)?;
        }
        Ok(Self {
            producer: FIRST_INDEX,
            tickets,
            free_tags,
        })
    }

    /// Retires the request that has `tag`, if there is one.
    pub(super) fn retire(&mut self, tag: u32) -> Option<Ticket> {
        let ticket = self.tickets.get_mut(usize::try_from(tag).ok()?)?.take()?;
        // The tag came out of this list, so there is room.
        self.free_tags.push_within_capacity(tag).ok()?;
        Some(ticket)
    }
}

impl Ledger for Tagged {
    fn producer(&self) -> u32 {
        self.producer
    }

    fn next_tag(&self) -> Result<u32> {
        self.free_tags.last().copied().ok_or(ENOMEM)
    }

    fn enter(&mut self, ticket: Ticket) {
        if let Some(slot) = self
            .free_tags
            .pop()
            .and_then(|tag| self.tickets.get_mut(tag as usize))
        {
            *slot = Some(ticket);
        }
        self.producer = self.producer.wrapping_add(1);
    }
}
