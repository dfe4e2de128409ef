// SPDX-License-Identifier: GPL-2.0

//! The ledger of an SRQ, whose requests complete in any order and so are known by tag (§8.5).
//!
//! The card takes entries in order, and before they complete. So while a tag is free, the entry at
//! the producer index is too.

use super::{places, Expected, Ledger, Request};
use crate::hw::Ring;
use kernel::prelude::*;
use kext::rdma::{wc::Completion, wr::Ticket};
use scenic_abi::ring::{Geometry, FIRST_INDEX};

#[derive(Default)]
struct Place {
    request: Option<Request>,
    /// The tag after this one in a list of [`Finished`] requests.
    next: Option<u32>,
}

/// The receives that have ended on one QP and have not been reported: the oldest and newest tags.
#[derive(Default)]
pub(in crate::verbs) struct Finished(Option<(u32, u32)>);

impl Finished {
    pub(in crate::verbs) fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

pub(in crate::verbs) struct Tagged {
    producer: u32,
    places: KVVec<Place>,
    free_tags: KVVec<u32>,
    /// The WQE of each tag, for a reset. The ring's entry may be used again before it completes.
    copies: KVVec<u8>,
}

impl Tagged {
    pub(in crate::verbs) fn new(geometry: Geometry) -> Result<Self> {
        let places = places(geometry)?;
        let mut free_tags = KVVec::with_capacity(places.len(), GFP_KERNEL)?;
        for tag in 0..geometry.depth() {
            free_tags.push(tag, GFP_KERNEL)?;
        }
        Ok(Self {
            producer: FIRST_INDEX,
            places,
            free_tags,
            copies: KVVec::from_elem(0, geometry.size(), GFP_KERNEL)?,
        })
    }

    fn place(&mut self, tag: u32) -> Option<&mut Place> {
        self.places.get_mut(usize::try_from(tag).ok()?)
    }

    /// Ends the request that has `tag` as `judge` says, and appends it to `list`. Changes nothing
    /// unless it is outstanding, and `judge` finds an outcome.
    pub(in crate::verbs) fn finish(
        &mut self,
        tag: u32,
        list: &mut Finished,
        judge: impl FnOnce(&Expected) -> Option<Completion>,
    ) -> Option<()> {
        let request = self.place(tag)?.request.as_mut();
        let request = request.filter(|request| request.outcome.is_none())?;
        request.outcome = Some(judge(&request.expected)?);
        list.0 = Some(match list.0 {
            None => (tag, tag),
            Some((oldest, newest)) => {
                self.place(newest)?.next = Some(tag);
                (oldest, tag)
            }
        });
        Some(())
    }

    /// Takes out the oldest request of `list`, and frees its tag.
    pub(in crate::verbs) fn report(&mut self, list: &mut Finished) -> Option<(Ticket, Completion)> {
        let (tag, newest) = list.0.take()?;
        let place = core::mem::take(self.place(tag)?);
        list.0 = place.next.map(|oldest| (oldest, newest));
        // The tag came out of this list, so there is room.
        self.free_tags.push_within_capacity(tag).ok()?;
        place.request?.into_report()
    }

    /// Writes the outstanding requests to the start of `ring`, for a card that has lost the SRQ.
    pub(in crate::verbs) fn post_again(&mut self, ring: &Ring) -> Result {
        let geometry = ring.geometry();
        self.producer = FIRST_INDEX;
        for (place, wqe) in self
            .places
            .iter()
            .zip(self.copies.chunks(geometry.stride()))
        {
            if matches!(place.request, Some(Request { outcome: None, .. })) {
                ring.buffer()
                    .write_bytes(geometry.offset(self.producer), wqe)?;
                self.producer = self.producer.wrapping_add(1);
            }
        }
        Ok(())
    }
}

impl Ledger for Tagged {
    fn producer(&self) -> u32 {
        self.producer
    }

    fn next_tag(&self) -> Result<u32> {
        self.free_tags.last().copied().ok_or(ENOMEM)
    }

    fn enter(&mut self, ticket: Ticket, expected: Expected, ring: &Ring) {
        let (geometry, Some(tag)) = (ring.geometry(), self.free_tags.pop()) else {
            return;
        };
        if let Some(place) = self.place(tag) {
            place.request = Some(Request::new(ticket, expected));
        }
        if let Some(copy) = self.copies.chunks_mut(geometry.stride()).nth(tag as usize) {
            // An entry lies within its ring, so this cannot fail.
            let _ = ring
                .buffer()
                .read_bytes(geometry.offset(self.producer), copy);
        }
        self.producer = self.producer.wrapping_add(1);
    }
}
