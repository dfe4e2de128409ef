// SPDX-License-Identifier: MIT
//! Completion queues (§6.2).
//!
//! To close the gaps that a departed QP leaves in the ring would take a pass over all entries for
//! each QP. So the unpolled entries are copied to a [`Backlog`], once, and removed from that. The
//! ring keeps one slot for each that is left, which makes the card's account of room and of events
//! exact. The first of those slots holds an entry for [`BACKLOG_MARKER`].

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::Arc;

use scenic_abi::cqe::Cqe;
use scenic_abi::doorbell::Slot;
use scenic_abi::ring::{distance, FIRST_INDEX};
use scenic_abi::uverbs::UserRing;

use super::backlog::Backlog;
use super::qp_table::{AttachedQp, QpTable, Source};
use super::{QueuePair, WorkQueue};
use crate::error::{ensure, Result, EIO};
use crate::lock::{Guard, SpinLock};
use crate::memory::{CqeRing, Doorbell, DvRing, Liveness};

/// The number of no QP. It sends a poll to the backlog by the check that every entry passes anyway.
const BACKLOG_MARKER: u32 = u32::MAX;

pub struct CompletionQueue {
    state: SpinLock<State>,
    doorbell: Doorbell,
    arms: AtomicU32,
    liveness: Liveness,
}

struct State {
    ring: CqeRing,
    consumer: u32,
    qps: QpTable,
    liveness: Liveness,
    /// Stands for as many entries of the ring, from `consumer` on.
    backlog: Backlog,
    /// Whether the application may read the ring itself, and so must find the entries there.
    is_exposed: bool,
}

impl CompletionQueue {
    pub fn new(ring: CqeRing, doorbell: Doorbell, liveness: Liveness) -> Self {
        let state = State {
            ring,
            consumer: FIRST_INDEX,
            qps: QpTable::new(),
            liveness: liveness.clone(),
            backlog: Backlog::default(),
            is_exposed: false,
        };
        Self {
            state: SpinLock::new(state),
            doorbell,
            arms: AtomicU32::new(0),
            liveness,
        }
    }

    pub fn expose(&self) -> DvRing {
        let (mut state, doorbell) = (self.state.lock(), self.doorbell.address(Slot::Consumer));
        state.is_exposed = true;
        state.restore();
        state.ring.expose(doorbell, state.consumer)
    }

    /// Locks the queue for polling.
    #[inline]
    pub fn lock(&self) -> CqGuard<'_> {
        let state = self.state.lock();
        CqGuard {
            reported: state.consumer,
            state,
            doorbell: &self.doorbell,
        }
    }

    /// Asks for an event. This takes no lock, since it may come in the middle of a poll.
    ///
    /// The driver raises one last event when the card dies. After that none would ever come.
    pub fn arm(&self, solicited_only: bool) -> Result {
        let slot = if solicited_only {
            Slot::ArmSolicited
        } else {
            Slot::ArmNext
        };
        self.doorbell.ring(
            slot,
            self.arms.fetch_add(1, Ordering::Relaxed).wrapping_add(1),
        );
        ensure(self.liveness.is_alive(), EIO)
    }

    /// Starts to take a new QP's completions.
    pub fn attach(&self, qp: &Arc<QueuePair>, sends: bool, receives: bool) {
        let state = &mut self.lock().state;
        // Another thread may have destroyed the number's last owner, and not yet detached it.
        if state.qps.get(qp.number).is_some() {
            state.purge(qp.number);
        }
        state.qps.insert(AttachedQp {
            qp: qp.clone(),
            sends,
            receives,
        });
    }

    /// Discards the completions of a QP that has been reset.
    pub fn purge(&self, qp: &QueuePair) {
        self.lock().state.purge(qp.number);
    }

    /// Forgets a QP that has been destroyed.
    pub fn detach(&self, qp: &Arc<QueuePair>) {
        let state = &mut self.lock().state;
        if state
            .qps
            .get(qp.number)
            .is_some_and(|attached| Arc::ptr_eq(&attached.qp, qp))
        {
            state.purge(qp.number);
            state.qps.remove(qp.number);
        }
    }

    /// Moves to a ring for `entries` completions. `switch` makes the card leave the old one.
    pub fn resize(&self, entries: u32, switch: impl FnOnce(UserRing) -> Result) -> Result {
        let allocate = self.state.lock().ring.sibling();
        let mut ring = allocate(entries)?;
        let mut state = self.state.lock();
        switch(ring.describe())?;
        let mut index = state.consumer;
        while let Some(entry) = state.ring.copy(index) {
            ring.set(index, entry);
            index = index.wrapping_add(1);
        }
        state.ring = ring;
        Ok(())
    }
}

impl State {
    /// Takes entries from the ring, up to index `end`. Stops with an error at one that is invalid.
    #[inline(always)]
    fn take_written(&mut self, end: u32, emit: &mut impl FnMut(u64, &Cqe, u64)) -> Result {
        let Self {
            ring,
            consumer,
            qps,
            ..
        } = self;
        while let Some(first) = ring.get(*consumer).filter(|_| *consumer != end) {
            match qps.source_of(first).ok_or(EIO)? {
                Source::Own(queue) => take_run(ring, first, consumer, end, queue, emit)?,
                Source::Shared(queue) => {
                    emit(
                        queue.retire(first.index).ok_or(EIO)?,
                        first,
                        ring.timestamp(*consumer),
                    );
                    *consumer = consumer.wrapping_add(1);
                }
            }
        }
        Ok(())
    }

    /// Takes entries from the backlog, as [`Self::take_written`] does from the ring.
    fn take_backlog(&mut self, end: u32, emit: &mut impl FnMut(u64, &Cqe, u64)) -> Result {
        while let Some((cqe, timestamp)) = self.backlog.front().filter(|_| self.consumer != end) {
            let wr_id = match self.qps.source_of(&cqe).ok_or(EIO)? {
                Source::Own(queue) => queue.retire_through(cqe.index),
                Source::Shared(queue) => queue.retire(cqe.index),
            };
            emit(wr_id.ok_or(EIO)?, &cqe, timestamp);
            self.skip();
        }
        Ok(())
    }

    /// Ends a poll for the entries from `start` to `end` that has met the marker, a bad entry or a dead
    /// card.
    #[cold]
    #[inline(never)]
    fn take_slow_path(
        &mut self,
        (start, end): (u32, u32),
        is_alive: bool,
        mut emit: impl FnMut(u64, &Cqe, u64),
    ) -> Result<u32> {
        let outcome = self
            .take_backlog(end, &mut emit)
            .and_then(|()| self.take_written(end, &mut emit));
        let count = distance(start, self.consumer);
        let taken = match outcome {
            Err(errno) if count == 0 => {
                self.skip();
                Err(errno)
            }
            Ok(()) if !is_alive => Ok(count + self.qps.flush(distance(self.consumer, end), emit)),
            _ => Ok(count),
        };
        self.mark_backlog();
        taken
    }

    /// Moves past the oldest entry.
    fn skip(&mut self) {
        self.backlog.pop();
        self.consumer = self.consumer.wrapping_add(1);
    }

    /// Removes a QP's entries. Their room is free at once.
    fn purge(&mut self, number: u32) {
        while self.backlog.len() < self.ring.depth() {
            match self
                .ring
                .copy(self.consumer.wrapping_add(self.backlog.len()))
            {
                Some(entry) => self.backlog.push(entry),
                None => break,
            }
        }
        self.backlog.remove(number, |cqe| {
            // An SRQ outlives the QP, and needs its tag back.
            if let Some(Source::Shared(queue)) = self.qps.source_of(&cqe) {
                queue.retire(cqe.index);
            }
            self.consumer = self.consumer.wrapping_add(1);
        });
        // This bounds the backlog's memory, and the entries that have left it pay for the pass.
        if self.is_exposed || self.backlog.is_sparse() {
            self.restore();
        }
        self.mark_backlog();
    }

    /// Makes the next poll look at the backlog, if there is one.
    fn mark_backlog(&mut self) {
        if !self.backlog.is_empty() {
            let marker = Cqe {
                qp: BACKLOG_MARKER,
                ..Cqe::default()
            };
            self.ring.set(self.consumer, (marker, 0));
        }
    }

    /// Moves the backlog back to the ring.
    fn restore(&mut self) {
        let (mut backlog, mut index) = (std::mem::take(&mut self.backlog), self.consumer);
        while let Some(entry) = backlog.pop() {
            self.ring.set(index, entry);
            index = index.wrapping_add(1);
        }
    }
}

/// Takes `first` and the entries after it that have its QP, kind and status, which need no new look-up.
#[inline(always)]
fn take_run(
    ring: &CqeRing,
    first: &Cqe,
    consumer: &mut u32,
    end: u32,
    queue: &WorkQueue,
    emit: &mut impl FnMut(u64, &Cqe, u64),
) -> Result {
    let key_of = |cqe: &Cqe| (cqe.qp, u16::from_ne_bytes([cqe.kind, cqe.status]));
    let (key, mut cqe, mut index) = (key_of(first), first, *consumer);
    let outcome = loop {
        let Some(wr_id) = queue.retire_through(cqe.index) else {
            break Err(EIO);
        };
        emit(wr_id, cqe, ring.timestamp(index));
        index = index.wrapping_add(1);
        if index == end {
            break Ok(());
        }
        match ring.get(index) {
            Some(next) if key_of(next) == key => cqe = next,
            _ => break Ok(()),
        }
    };
    *consumer = index;
    outcome
}

/// A locked CQ. When this is dropped, the card hears of the room that has been made.
pub struct CqGuard<'a> {
    state: Guard<'a, State>,
    doorbell: &'a Doorbell,
    reported: u32,
}

impl CqGuard<'_> {
    /// Takes up to `room` completions, and gives their number. `emit` gets each with its
    /// `wr_id` and its time stamp.
    ///
    /// An entry that is invalid is dropped with an error, once it is the first.
    #[inline(always)]
    pub fn take(&mut self, room: u32, mut emit: impl FnMut(u64, &Cqe, u64)) -> Result<u32> {
        let state = &mut *self.state;
        // Read first, so that no flush overtakes the last entries of a dying card.
        let is_alive = state.liveness.is_alive();
        let start = state.consumer;
        let end = start.wrapping_add(room);
        match state.take_written(end, &mut emit) {
            Ok(()) if is_alive => Ok(distance(start, state.consumer)),
            _ => state.take_slow_path((start, end), is_alive, emit),
        }
    }
}

impl Drop for CqGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.state.consumer != self.reported {
            self.doorbell.ring(Slot::Consumer, self.state.consumer);
        }
    }
}

#[cfg(test)]
mod tests;
