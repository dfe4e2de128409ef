// SPDX-License-Identifier: GPL-2.0

//! The table of a queue pair's own queue, whose requests complete in order.

use super::{request::SavedBuffers, Refusal, Request, Table};
use crate::rdma::{
    qp::{self, State},
    wc::{Failure, Finished, Mismatch, Outcome},
    wr::{Receive, Sge},
};
use kernel::{
    prelude::*,
    time::{Delta, Instant, Monotonic},
};

/// What becomes of a queue's requests when the device loses it, unless its queue pair has failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rdma) enum OnLoss {
    Flush,
    /// They count as sent, like datagrams that the wire drops. The connection manager tries those
    /// again and times them out, but waits for ever for one that was flushed.
    Drop,
    /// They wait for the queue to be restored. QP1's consumer never replaces a failed receive.
    Keep,
}

/// The room for a queue's requests. It is allocated apart, since the table is under a spinlock.
#[derive(Default)]
pub(in crate::rdma) struct Storage {
    depth: u32,
    /// One more for a drain, and a power of two of them, so that the counters can wrap.
    requests: KVVec<Request>,
    saved: Option<SavedBuffers>,
}

pub(in crate::rdma) struct InOrder {
    storage: Storage,
    on_loss: OnLoss,
    /// The device's index for the first request of a new queue.
    first_index: u32,
    /// What the device's indices are ahead of the three counters below.
    offset: u32,
    /// The oldest request that the consumer has not heard of.
    unreported: u32,
    /// The oldest that has not ended.
    unfinished: u32,
    /// The next to be posted.
    producer: u32,
    /// Whether the queue pair's state allows posting.
    is_open: bool,
    /// Whether it is past INIT. Until then, consumers destroy it without a drain.
    is_started: bool,
    /// Whether the consumer has moved it to the error state.
    has_failed: bool,
    /// Whether requests can only fail from now on. Consumers count on that, and clean up once.
    only_fails: bool,
    is_lost: bool,
    /// Whether only a drain has made it so, which the reset state ends.
    is_lost_to_drain: bool,
    /// When the latest request was posted, if that was in the error state.
    posted_to_flush: Option<Instant<Monotonic>>,
}

impl InOrder {
    /// A table with no room.
    pub(in crate::rdma) fn new(first_index: u32, on_loss: OnLoss) -> Self {
        Self {
            storage: Storage::default(),
            on_loss,
            first_index,
            offset: first_index,
            unreported: 0,
            unfinished: 0,
            producer: 0,
            is_open: false,
            is_started: false,
            has_failed: false,
            only_fails: false,
            is_lost: false,
            is_lost_to_drain: false,
            posted_to_flush: None,
        }
    }

    /// Room for `depth` requests. Where those outlast a loss, it holds `sges` entries for each too.
    pub(in crate::rdma) fn allocate(depth: u32, sges: u32, on_loss: OnLoss) -> Result<Storage> {
        let slots = depth
            .checked_add(1)
            .and_then(u32::checked_next_power_of_two);
        let slots = usize::try_from(slots.ok_or(ENOMEM)?)?;
        let saved = (on_loss == OnLoss::Keep).then(|| SavedBuffers::new(slots, sges));
        Ok(Storage {
            depth,
            requests: KVVec::from_elem(Request::default(), slots, GFP_KERNEL)?,
            saved: saved.transpose()?,
        })
    }

    /// Forgets every request, and gives the former room back, for the caller to free.
    pub(in crate::rdma) fn replace_storage(&mut self, storage: Storage) -> Storage {
        self.clear();
        core::mem::replace(&mut self.storage, storage)
    }

    fn clear(&mut self) {
        (self.unreported, self.unfinished, self.producer) = (0, 0, 0);
        (self.offset, self.only_fails) = (self.first_index, false);
        self.is_lost &= !core::mem::take(&mut self.is_lost_to_drain);
    }

    fn position(&self, counter: u32) -> usize {
        counter as usize & self.storage.requests.len().wrapping_sub(1)
    }

    fn request(&mut self, counter: u32) -> Option<&mut Request> {
        let position = self.position(counter);
        self.storage.requests.get_mut(position)
    }

    /// Follows the queue pair into `state`, in which this queue `is_open` for posting or not.
    pub(in crate::rdma) fn enter_state(&mut self, state: State, is_open: bool) {
        (self.is_open, self.has_failed) = (is_open, state == State::Error);
        self.is_started = state.is_past_init();
        if state == State::Reset {
            self.clear();
        }
        self.finish_if_lost();
    }

    /// Takes no successful completion until the reset state.
    pub(in crate::rdma) fn refuse_successes(&mut self) {
        self.only_fails = true;
    }

    /// Ends the request at the device's `index`, and the unsignalled ones before it.
    pub(in crate::rdma) fn finish(
        &mut self,
        index: u32,
        outcome: Outcome,
        qp: qp::Type,
    ) -> Result<(), Mismatch> {
        // After `admit_drain` the device may still flush what software already has.
        if self.is_lost && self.has_failed && matches!(outcome, Outcome::Failed(Failure::Flushed)) {
            return Ok(());
        }
        let counter = index.wrapping_sub(self.offset);
        let skipped = counter.wrapping_sub(self.unfinished);
        let is_failure = matches!(outcome, Outcome::Failed(_));
        let is_allowed = match is_failure {
            // Only a reset of the device, which keeps these requests, can save such a queue.
            true => self.on_loss != OnLoss::Keep || self.has_failed,
            false => !self.only_fails,
        };
        if skipped >= self.producer.wrapping_sub(self.unfinished) || !is_allowed {
            return Err(Mismatch);
        }
        for earlier in 0..skipped {
            let request = self.request(self.unfinished.wrapping_add(earlier));
            request.filter(|it| !it.signaled).ok_or(Mismatch)?;
        }
        self.request(counter).ok_or(Mismatch)?.finish(outcome, qp)?;
        self.unfinished = counter.wrapping_add(1);
        self.only_fails |= is_failure && qp == qp::Type::Rc;
        Ok(())
    }

    /// Notes that the device has lost the queue, and ends what it no longer will.
    pub(in crate::rdma) fn set_lost(&mut self) {
        (self.is_lost, self.is_lost_to_drain) = (true, false);
        self.finish_if_lost();
    }

    fn finish_if_lost(&mut self) {
        let outcome: fn(&Request) -> Option<Outcome> = match (self.on_loss, self.has_failed) {
            _ if !self.is_lost || !self.is_started => return,
            (OnLoss::Flush, _) | (_, true) => |_| Some(Outcome::Failed(Failure::Flushed)),
            (OnLoss::Drop, false) => Request::success,
            (OnLoss::Keep, false) => return,
        };
        while self.unfinished != self.producer {
            if let Some(request) = self.request(self.unfinished) {
                request.outcome = outcome(request);
            }
            self.unfinished = self.unfinished.wrapping_add(1);
        }
    }

    pub(in crate::rdma) fn has_unreported(&self) -> bool {
        self.unreported != self.unfinished
    }

    /// Takes out the oldest request that has an outcome.
    pub(in crate::rdma) fn pop(&mut self) -> Option<Finished> {
        while self.has_unreported() {
            let finished = self.request(self.unreported).and_then(|it| it.report());
            self.unreported = self.unreported.wrapping_add(1);
            if finished.is_some() {
                return finished;
            }
        }
        None
    }

    /// How long the device has owed a flush. Earlier requests may be unsignalled ones that succeeded.
    pub(in crate::rdma) fn flush_delay(&self) -> Option<Delta> {
        self.posted_to_flush
            .filter(|_| self.unfinished != self.producer)
            .map(|since| since.elapsed())
    }
}

impl Table for InOrder {
    fn producer(&self) -> Option<u32> {
        (!self.is_lost).then(|| self.producer.wrapping_add(self.offset))
    }

    fn next_tag(&self, sges: &[Sge]) -> Result<u32, Refusal> {
        let Storage { depth, saved, .. } = &self.storage;
        if !self.is_open {
            Err(Refusal::Closed)
        } else if self.producer.wrapping_sub(self.unreported) >= *depth {
            Err(Refusal::Full)
        } else if saved.as_ref().is_some_and(|saved| !saved.can_hold(sges)) {
            Err(Refusal::TooManySges)
        } else {
            Ok(0)
        }
    }

    fn push(&mut self, request: Request, sges: &[Sge]) {
        let position = self.position(self.producer);
        if let Some(slot) = self.storage.requests.get_mut(position) {
            *slot = request;
        }
        if let Some(saved) = &mut self.storage.saved {
            saved.save(position, sges);
        }
        self.producer = self.producer.wrapping_add(1);
        self.posted_to_flush = self.has_failed.then(Instant::now);
        self.finish_if_lost();
    }

    fn admit_drain(&mut self) -> bool {
        let taken = self.producer.wrapping_sub(self.unreported) as usize;
        let is_admitted = self.is_open && self.has_failed && taken < self.storage.requests.len();
        if is_admitted && !self.is_lost {
            self.set_lost();
            self.is_lost_to_drain = true;
        }
        is_admitted
    }

    fn restore(&mut self, mut write: impl FnMut(&Receive<'_>) -> Result) -> Result {
        self.set_lost();
        self.offset = self.first_index.wrapping_sub(self.unfinished);
        for earlier in 0..self.producer.wrapping_sub(self.unfinished) {
            let position = self.position(self.unfinished.wrapping_add(earlier));
            write(&Receive {
                index: self.first_index.wrapping_add(earlier),
                tag: 0,
                sges: self.storage.saved.as_ref().ok_or(EINVAL)?.get(position),
            })?;
        }
        self.is_lost = false;
        Ok(())
    }
}
