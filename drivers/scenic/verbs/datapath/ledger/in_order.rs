// SPDX-License-Identifier: GPL-2.0

//! The ledger of a QP's own queue, whose requests complete in order (§8.1).

use super::{places, Expected, Ledger, Request};
use crate::hw::{Generation, Ring};
use kernel::{
    prelude::*,
    time::{Delta, Instant, Monotonic},
};
use kext::rdma::{
    qp::State,
    wc::{Completion, Status},
    wr::Ticket,
};
use scenic_abi::ring::{distance, Geometry, FIRST_INDEX};

/// What becomes of a queue's requests when the card loses it, unless its QP has failed anyway.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::verbs) enum OnLoss {
    Flush,
    /// They count as sent, like datagrams that the wire drops. The connection manager tries those
    /// again and times them out, but waits for ever for one that was flushed.
    Drop,
    /// They wait for the queue to be restored. QP1's consumer does not replace flushed receives.
    Keep,
}

pub(in crate::verbs) struct InOrder {
    geometry: Geometry,
    requests: KVVec<Option<Request>>,
    /// The index at which the card starts the ring.
    first: u32,
    /// That of the oldest request that the consumer has not heard of.
    unreported: u32,
    /// That of the oldest one that has not ended.
    unfinished: u32,
    producer: u32,
    /// The one in which the card has the queue, or is about to.
    generation: Generation,
    on_loss: OnLoss,
    /// Whether the QP's state allows posting.
    open: bool,
    /// Whether the QP is known to be in the error state.
    failed: bool,
    /// Whether the QP is being restored, and not yet in its former state.
    restoring: bool,
    /// When the latest request was posted, if that was in the error state.
    posted_to_flush: Option<Instant<Monotonic>>,
}

impl InOrder {
    pub(in crate::verbs) fn new(
        geometry: Geometry,
        generation: Generation,
        on_loss: OnLoss,
    ) -> Result<Self> {
        Ok(Self {
            geometry,
            requests: places(geometry)?,
            first: FIRST_INDEX,
            unreported: FIRST_INDEX,
            unfinished: FIRST_INDEX,
            producer: FIRST_INDEX,
            generation,
            on_loss,
            open: false,
            failed: false,
            restoring: false,
            posted_to_flush: None,
        })
    }

    fn place(&mut self, index: u32) -> Option<&mut Option<Request>> {
        self.requests.get_mut(self.geometry.position(index))
    }

    fn request(&mut self, index: u32) -> Option<&mut Request> {
        self.place(index)?.as_mut()
    }

    /// Follows the QP into `state`, in which this queue is `open` for posting or not.
    pub(in crate::verbs) fn follow(&mut self, state: State, open: bool) {
        (self.open, self.failed) = (open, state == State::Error);
        if state == State::Reset {
            (self.unreported, self.unfinished, self.producer) =
                (self.first, self.first, self.first);
        }
    }

    /// Ends request `index` as `judge` says, and the unsignalled ones before it. Changes nothing
    /// unless it is the next that can have an entry, and `judge` finds one.
    pub(in crate::verbs) fn finish(
        &mut self,
        index: u32,
        judge: impl FnOnce(&Expected) -> Option<Completion>,
    ) -> Option<()> {
        let skipped = distance(self.unfinished, index);
        if skipped >= distance(self.unfinished, self.producer) {
            return None;
        }
        for earlier in 0..skipped {
            let request = self.request(self.unfinished.wrapping_add(earlier))?;
            if request.expected.signaled {
                return None;
            }
        }
        // Only a reset, which keeps these requests, saves a queue whose consumer never replaces one.
        let may_fail = self.failed || self.on_loss != OnLoss::Keep;
        let request = self.request(index)?;
        let outcome = judge(&request.expected)?;
        if !may_fail && outcome.status != Status::Success {
            return None;
        }
        request.outcome = Some(outcome);
        self.unfinished = index.wrapping_add(1);
        Some(())
    }

    /// Ends what the card no longer will, if it had lost the queue by `now`. The CQ's ring must
    /// have been emptied since `now` was read.
    pub(in crate::verbs) fn finish_if_lost(&mut self, now: Generation) {
        let status = match self.on_loss {
            _ if !self.generation.ended_by(now) => return,
            _ if self.failed => Status::Flushed,
            OnLoss::Flush => Status::Flushed,
            OnLoss::Drop => Status::Success,
            OnLoss::Keep => return,
        };
        while self.unfinished != self.producer {
            if let Some(request) = self.request(self.unfinished) {
                let is_reported = request.expected.signaled || status != Status::Success;
                request.outcome = is_reported.then(|| request.expected.outcome(status));
            }
            self.unfinished = self.unfinished.wrapping_add(1);
        }
    }

    pub(in crate::verbs) fn has_unreported(&self) -> bool {
        self.unreported != self.unfinished
    }

    /// Takes out the oldest request that has an outcome.
    pub(in crate::verbs) fn report(&mut self) -> Option<(Ticket, Completion)> {
        while self.has_unreported() {
            let request = self.place(self.unreported).and_then(Option::take);
            self.unreported = self.unreported.wrapping_add(1);
            if let Some(report) = request.and_then(Request::into_report) {
                return Some(report);
            }
        }
        None
    }

    /// How long the card has owed a flush. Earlier requests may be unsignalled ones that succeeded.
    pub(in crate::verbs) fn awaits_flush_for(&self) -> Option<Delta> {
        self.posted_to_flush
            .filter(|_| self.unfinished != self.producer)
            .map(|since| since.elapsed())
    }

    /// Moves a lost queue to `generation`, and gives the index at which the card is to go on.
    pub(in crate::verbs) fn begin_restoring(&mut self, generation: Generation) -> u32 {
        self.finish_if_lost(generation);
        (self.generation, self.restoring, self.first) = (generation, true, self.unfinished);
        self.first
    }

    pub(in crate::verbs) fn end_restoring(&mut self) {
        self.restoring = false;
    }
}

impl Ledger for InOrder {
    fn producer(&self) -> u32 {
        self.producer
    }

    fn may_ring(&self) -> bool {
        !self.restoring
    }

    fn next_tag(&self) -> Result<u32> {
        if !self.open {
            Err(EINVAL)
        } else if distance(self.unreported, self.producer) >= self.geometry.depth() {
            Err(ENOMEM)
        } else {
            Ok(0)
        }
    }

    fn enter(&mut self, ticket: Ticket, expected: Expected, _: &Ring) {
        if let Some(place) = self.place(self.producer) {
            *place = Some(Request::new(ticket, expected));
        }
        self.producer = self.producer.wrapping_add(1);
        self.posted_to_flush = self.failed.then(Instant::now);
    }
}
