// SPDX-License-Identifier: MIT
//! Completion queues (§6.2).

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::Arc;

use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::doorbell::Slot;
use scenic_abi::ring::FIRST_INDEX;
use scenic_abi::uverbs::UserRing;

use super::members::{Member, Members};
use super::{QueuePair, Receives};
use crate::error::{Result, EIO};
use crate::lock::{Guard, SpinLock};
use crate::memory::{CompletionRing, Doorbell, Status};

/// A checked entry, and the request that it ends.
pub struct Completion {
    pub wr_id: u64,
    pub cqe: Cqe,
}

pub struct CompletionQueue {
    state: SpinLock<State>,
    doorbell: Doorbell,
    arms: AtomicU32,
}

struct State {
    ring: CompletionRing,
    consumer: u32,
    members: Members,
    status: Status,
}

impl CompletionQueue {
    pub fn new(ring: CompletionRing, doorbell: Doorbell, status: Status) -> Self {
        let state = State {
            ring,
            consumer: FIRST_INDEX,
            members: Members::new(),
            status,
        };
        Self {
            state: SpinLock::new(state),
            doorbell,
            arms: AtomicU32::new(0),
        }
    }

    /// Locks the queue for polling.
    #[inline]
    pub fn poller(&self) -> Poller<'_> {
        let state = self.state.lock();
        Poller {
            reported: state.consumer,
            state,
            doorbell: &self.doorbell,
        }
    }

    /// Asks for an event. This takes no lock, since it may come in the middle of a poll.
    pub fn arm(&self, solicited_only: bool) {
        let slot = if solicited_only {
            Slot::ArmSolicited
        } else {
            Slot::ArmNext
        };
        self.doorbell.ring(
            slot,
            self.arms.fetch_add(1, Ordering::Relaxed).wrapping_add(1),
        );
    }

    /// Starts to take a new QP's completions.
    pub fn attach(&self, qp: &Arc<QueuePair>, sends: bool, receives: bool) {
        let state = &mut self.poller().state;
        // Another thread may have destroyed the number's last owner, and not yet detached it.
        if state.members.get(qp.number).is_some() {
            state.purge(qp.number);
        }
        state.members.insert(Member {
            qp: qp.clone(),
            sends,
            receives,
        });
    }

    /// Discards the completions of a QP that has been reset.
    pub fn purge(&self, qp: &QueuePair) {
        self.poller().state.purge(qp.number);
    }

    /// Forgets a QP that has been destroyed.
    pub fn detach(&self, qp: &Arc<QueuePair>) {
        let state = &mut self.poller().state;
        if state
            .members
            .get(qp.number)
            .is_some_and(|member| Arc::ptr_eq(&member.qp, qp))
        {
            state.purge(qp.number);
            state.members.remove(qp.number);
        }
    }

    /// Moves to a ring for `entries` completions. `switch` makes the card leave the old one.
    pub fn resize(&self, entries: u32, switch: impl FnOnce(UserRing) -> Result) -> Result {
        let heap = self.state.lock().ring.heap().clone();
        let mut ring = CompletionRing::new(&heap, entries)?;
        let mut state = self.state.lock();
        switch(ring.describe())?;
        let mut index = state.consumer;
        while let Some(cqe) = state.ring.get(index) {
            ring.set(index, cqe);
            index = index.wrapping_add(1);
        }
        state.ring = ring;
        Ok(())
    }
}

impl State {
    /// Removes a QP's entries. The others move up, so that the room is free at once.
    fn purge(&mut self, number: u32) {
        let indices = (0..self.ring.depth()).map(|step| self.consumer.wrapping_add(step));
        let (gone, kept): (Vec<_>, Vec<_>) = indices
            .map_while(|index| self.ring.get(index))
            .partition(|cqe| cqe.qp == number);
        for cqe in &gone {
            // On an SRQ, this frees the request's tag.
            self.retire(cqe);
            self.consumer = self.consumer.wrapping_add(1);
        }
        let mut index = self.consumer;
        for cqe in kept {
            self.ring.set(index, cqe);
            index = index.wrapping_add(1);
        }
    }

    /// Gives the `wr_id` of the request that `cqe` ends, unless it is nonsense.
    #[inline]
    fn retire(&self, cqe: &Cqe) -> Option<u64> {
        let (kind, _) = cqe.decode().ok()?;
        let qp = &self.members.get(cqe.qp)?.qp;
        match &qp.receives {
            _ if !kind.is_receive() => qp.sends.retire_through(cqe.index),
            Receives::Own(queue) => queue.retire_through(cqe.index),
            Receives::Shared(queue) => queue.retire(cqe.index),
        }
    }

    /// Completes a request that a dead card never will. Those on an SRQ belong to no QP, and stay.
    #[cold]
    fn flush_one(&self) -> Option<Completion> {
        // What the card wrote just before it died comes first.
        if self.ring.get(self.consumer).is_some() {
            return None;
        }
        self.members.iter().find_map(
            |Member {
                 qp,
                 sends,
                 receives,
             }| {
                let send = || {
                    Some((
                        CompletionKind::Send,
                        sends.then(|| qp.sends.retire_oldest())??,
                    ))
                };
                let (kind, wr_id) = send().or_else(|| match &qp.receives {
                    Receives::Own(queue) if *receives => {
                        Some((CompletionKind::Receive, queue.retire_oldest()?))
                    }
                    _ => None,
                })?;
                let status = CompletionStatus::Flushed.raw();
                Some(Completion {
                    wr_id,
                    cqe: Cqe {
                        qp: qp.number,
                        kind: kind.raw(),
                        status,
                        ..Cqe::default()
                    },
                })
            },
        )
    }
}

/// A locked CQ. When this is dropped, the card hears of the room that has been made.
pub struct Poller<'a> {
    state: Guard<'a, State>,
    doorbell: &'a Doorbell,
    reported: u32,
}

impl Poller<'_> {
    /// Takes the next completion, if there is one.
    ///
    /// An entry that makes no sense is dropped with an error. A caller that cannot report one now
    /// says so with `may_fail`, and the entry waits for the next poll.
    #[inline]
    pub fn next(&mut self, may_fail: bool) -> Result<Option<Completion>> {
        let state = &mut *self.state;
        let Some(cqe) = state.ring.get(state.consumer) else {
            return Ok(if state.status.is_alive() {
                None
            } else {
                state.flush_one()
            });
        };
        let wr_id = state.retire(&cqe);
        if wr_id.is_none() && !may_fail {
            return Ok(None);
        }
        state.consumer = state.consumer.wrapping_add(1);
        Ok(Some(Completion {
            wr_id: wr_id.ok_or(EIO)?,
            cqe,
        }))
    }
}

impl Drop for Poller<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.state.consumer != self.reported {
            self.doorbell.ring(Slot::Consumer, self.state.consumer);
        }
    }
}
