// SPDX-License-Identifier: GPL-2.0

//! The table of a shared receive queue, whose requests complete in any order and so are known by tag.
//!
//! A device takes entries from its ring in order, and before they complete. So while a tag is free,
//! the ring's entry at the producer index is too.

use super::{request::SavedBuffers, Refusal, Request, Table};
use crate::rdma::{
    qp,
    wc::{Finished, Mismatch, Outcome},
    wr::{Receive, Sge},
};
use kernel::prelude::*;

#[derive(Clone, Default)]
struct Slot {
    request: Option<Request>,
    /// The tag after this one in a list of [`FinishedTags`].
    next: Option<u32>,
}

/// The receives that have ended on one queue pair and have not been reported, as the oldest and the
/// newest tag of a list.
#[derive(Default)]
pub(in crate::rdma) struct FinishedTags(Option<(u32, u32)>);

impl FinishedTags {
    pub(in crate::rdma) fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

/// The default has no room.
#[derive(Default)]
pub(in crate::rdma) struct Tagged {
    first_index: u32,
    producer: u32,
    is_lost: bool,
    slots: KVVec<Slot>,
    free_tags: KVVec<u32>,
    saved: SavedBuffers,
}

impl Tagged {
    /// A table for `depth` requests, with `sges` entries in the buffer of each.
    pub(in crate::rdma) fn new(first_index: u32, depth: u32, sges: u32) -> Result<Self> {
        let count = usize::try_from(depth)?;
        let mut free_tags = KVVec::with_capacity(count, GFP_KERNEL)?;
        for tag in 0..depth {
            free_tags.push(tag, GFP_KERNEL)?;
        }
        Ok(Self {
            first_index,
            producer: first_index,
            is_lost: false,
            slots: KVVec::from_elem(Slot::default(), count, GFP_KERNEL)?,
            free_tags,
            saved: SavedBuffers::new(count, sges)?,
        })
    }

    /// Takes the place of `self`, which is given back for the caller to free.
    pub(in crate::rdma) fn replace(&mut self, new: Self) -> Self {
        let is_lost = self.is_lost;
        core::mem::replace(self, Self { is_lost, ..new })
    }

    /// Leaves it with no room, which is given back for the caller to free.
    pub(in crate::rdma) fn clear(&mut self) -> Self {
        let first_index = self.first_index;
        self.replace(Self {
            first_index,
            producer: first_index,
            ..Self::default()
        })
    }

    fn slot(&mut self, tag: u32) -> Option<&mut Slot> {
        self.slots.get_mut(tag as usize)
    }

    /// Ends the request that has `tag`, and appends it to `list`.
    pub(in crate::rdma) fn finish(
        &mut self,
        tag: u32,
        outcome: Outcome,
        qp: qp::Type,
        list: &mut FinishedTags,
    ) -> Result<(), Mismatch> {
        let request = self.slot(tag).and_then(|slot| slot.request.as_mut());
        let outstanding = request.filter(|request| request.outcome.is_none());
        outstanding.ok_or(Mismatch)?.finish(outcome, qp)?;
        let (oldest, newest) = list.0.unzip();
        if let Some(slot) = newest.and_then(|newest| self.slot(newest)) {
            slot.next = Some(tag);
        }
        list.0 = Some((oldest.unwrap_or(tag), tag));
        Ok(())
    }

    /// Takes out the oldest request of `list`, and frees its tag.
    pub(in crate::rdma) fn pop(&mut self, list: &mut FinishedTags) -> Option<Finished> {
        let (tag, newest) = list.0.take()?;
        let slot = core::mem::take(self.slot(tag)?);
        list.0 = slot.next.map(|oldest| (oldest, newest));
        // The tag came out of this vector, so there is room.
        self.free_tags.push_within_capacity(tag).ok()?;
        slot.request?.report()
    }

    /// Keeps requests from the device until [`Table::restore`].
    pub(in crate::rdma) fn set_lost(&mut self) {
        self.is_lost = true;
    }
}

impl Table for Tagged {
    fn producer(&self) -> Option<u32> {
        (!self.is_lost).then_some(self.producer)
    }

    fn next_tag(&self, sges: &[Sge]) -> Result<u32, Refusal> {
        let tag = self.free_tags.last().ok_or(Refusal::Full)?;
        match self.saved.can_hold(sges) {
            true => Ok(*tag),
            false => Err(Refusal::TooManySges),
        }
    }

    fn push(&mut self, request: Request, sges: &[Sge]) {
        let Some(tag) = self.free_tags.pop() else {
            return;
        };
        if let Some(slot) = self.slot(tag) {
            slot.request = Some(request);
        }
        self.saved.save(tag as usize, sges);
        self.producer = self.producer.wrapping_add(1);
    }

    fn restore(&mut self, mut write: impl FnMut(&Receive<'_>) -> Result) -> Result {
        (self.producer, self.is_lost) = (self.first_index, true);
        for (slot, tag) in self.slots.iter().zip(0..) {
            if slot.request.is_some_and(|it| it.outcome.is_none()) {
                let (index, sges) = (self.producer, self.saved.get(tag as usize));
                write(&Receive { index, tag, sges })?;
                self.producer = index.wrapping_add(1);
            }
        }
        self.is_lost = false;
        Ok(())
    }
}
