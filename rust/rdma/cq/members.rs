// SPDX-License-Identifier: GPL-2.0

//! The queue pairs that complete on a queue, and which of them have completions that wait in software.

use crate::{
    bindings,
    rdma::{
        qp::Tables,
        wc::{Completion, Finished, Mismatch, Side},
        wq::{FinishedTags, InOrder},
    },
    sync::SpinLockIrq,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Arc,
    time::{Delta, Instant, Monotonic},
};

/// Half of the time for which `ib_drain_qp` waits for the last-WQE event.
const SRQ_DRAIN_TIMEOUT: Delta = Delta::from_secs(30);

/// A queue pair, as one of its completion queues sees it.
pub(in crate::rdma) struct Member {
    /// It is only passed on, to the consumer that owns it.
    qp: *mut bindings::ib_qp,
    tables: Arc<Tables>,
    /// The one that completes here, unless both do.
    only: Option<Side>,
    from_srq: FinishedTags,
    /// Whether its consumer has asked for a state past INIT.
    pub(in crate::rdma) is_started: bool,
    pub(in crate::rdma) has_last_receive_event: bool,
    /// When its consumer moved it to the error state.
    pub(in crate::rdma) failed_at: Option<Instant<Monotonic>>,
    /// Its node for [`Members::waiting`], while it is not in there.
    spare: Option<RBTreeNode<u32, ()>>,
}

// SAFETY: The pointer is never followed.
unsafe impl Send for Member {}

impl Member {
    /// A node for [`Members::insert`].
    pub(in crate::rdma) fn new(
        number: u32,
        qp: *mut bindings::ib_qp,
        tables: Arc<Tables>,
        only: Option<Side>,
    ) -> Result<RBTreeNode<u32, Self>> {
        let member = Self {
            qp,
            tables,
            only,
            from_srq: FinishedTags::default(),
            has_last_receive_event: false,
            is_started: false,
            failed_at: None,
            spare: Some(RBTreeNode::new(number, (), GFP_KERNEL)?),
        };
        RBTreeNode::new(number, member, GFP_KERNEL)
    }

    fn completes(&self, side: Side) -> bool {
        self.only.is_none_or(|only| only == side)
    }

    /// Whether the consumer may have finished its drain, and freed what a receive from an SRQ uses.
    fn may_be_drained(&self) -> bool {
        let is_over =
            |since: Instant<_>| self.has_last_receive_event || since.elapsed() > SRQ_DRAIN_TIMEOUT;
        self.failed_at.is_some_and(is_over)
    }

    /// Ends the request that `completion` names, and takes it out if it is wanted `at_once`.
    fn finish(
        &mut self,
        completion: &Completion,
        at_once: bool,
    ) -> Result<Option<Finished>, Mismatch> {
        let (index, outcome, kind) = (completion.index, completion.outcome, self.tables.kind);
        let table = match (completion.side, &self.tables.srq) {
            (side, _) if !self.is_started || !self.completes(side) => return Err(Mismatch),
            (Side::Send, _) => &self.tables.send,
            (Side::Receive, None) => &self.tables.receive,
            (Side::Receive, Some(_)) if self.may_be_drained() => return Err(Mismatch),
            (Side::Receive, Some(srq)) => {
                let mut table = srq.lock();
                table.finish(index, outcome, kind, &mut self.from_srq)?;
                return Ok(at_once.then(|| table.pop(&mut self.from_srq)).flatten());
            }
        };
        let mut table = table.lock();
        table.finish(index, outcome, kind)?;
        Ok(at_once.then(|| table.pop()).flatten())
    }

    /// Its queues that complete here, other than a shared one, with the receive queue first.
    fn own_tables(&self) -> impl Iterator<Item = &SpinLockIrq<InOrder>> {
        let send = self.completes(Side::Send).then_some(&self.tables.send);
        let receive = self
            .completes(Side::Receive)
            .then_some(&self.tables.receive);
        [receive, send].into_iter().flatten()
    }

    /// Takes out a request that has ended, the oldest of its queue.
    ///
    /// Receives come first. A drain begins with the send queue, and a consumer that heard of a
    /// message after that would post its receive again, behind the drain of the receive queue.
    fn pop(&mut self) -> Option<Finished> {
        let srq = self.tables.srq.as_ref();
        let shared = srq.and_then(|table| table.lock().pop(&mut self.from_srq));
        shared.or_else(|| self.own_tables().find_map(|table| table.lock().pop()))
    }

    fn has_unreported(&self) -> bool {
        !self.from_srq.is_empty() || self.own_tables().any(|it| it.lock().has_unreported())
    }
}

#[derive(Default)]
pub(in crate::rdma) struct Members {
    /// By number.
    all: RBTree<u32, Member>,
    /// Those with requests that have ended and have not been reported.
    waiting: RBTree<u32, ()>,
}

impl Members {
    /// Gives `member` back if its `number` is taken. Freeing it may sleep, so that is the caller's.
    pub(in crate::rdma) fn insert(
        &mut self,
        number: u32,
        member: RBTreeNode<u32, Member>,
    ) -> Option<RBTreeNode<u32, Member>> {
        match self.all.get(&number) {
            Some(_) => Some(member),
            None => self.all.insert(member),
        }
    }

    /// Takes a queue pair out, with its completions. The caller frees it.
    pub(in crate::rdma) fn remove(&mut self, number: u32) -> Option<RBTreeNode<u32, Member>> {
        self.purge(number);
        self.all.remove_node(&number)
    }

    pub(in crate::rdma) fn get_mut(&mut self, number: u32) -> Option<&mut Member> {
        self.all.get_mut(&number)
    }

    pub(in crate::rdma) fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Looks whether a queue pair has completions that wait.
    pub(in crate::rdma) fn update(&mut self, number: u32) {
        let Some(member) = self.all.get_mut(&number) else {
            return;
        };
        match (member.has_unreported(), member.spare.take()) {
            (true, Some(node)) => drop(self.waiting.insert(node)),
            (true, None) => {}
            (false, spare) => member.spare = spare.or_else(|| self.waiting.remove_node(&number)),
        }
    }

    /// Ends the request that `completion` names, and gives the next completion of its queue.
    #[inline]
    pub(in crate::rdma) fn finish_and_pop(
        &mut self,
        completion: &Completion,
    ) -> Result<Option<bindings::ib_wc>, Mismatch> {
        let member = self.all.get_mut(&completion.qp).ok_or(Mismatch)?;
        let finished = member.finish(completion, true)?;
        Ok(finished.map(|finished| finished.to_raw(member.qp)))
    }

    /// Ends the request that `completion` names, and keeps it for later.
    pub(in crate::rdma) fn finish(&mut self, completion: &Completion) -> Result<(), Mismatch> {
        let member = self.all.get_mut(&completion.qp).ok_or(Mismatch)?;
        member.finish(completion, false)?;
        self.update(completion.qp);
        Ok(())
    }

    /// Takes out a completion that waits.
    pub(in crate::rdma) fn pop(&mut self) -> Option<bindings::ib_wc> {
        loop {
            let number = *self.waiting.keys().next()?;
            let member = self.all.get_mut(&number)?;
            let raw = member.pop().map(|finished| finished.to_raw(member.qp));
            self.update(number);
            if raw.is_some() {
                return raw;
            }
        }
    }

    /// Discards the completions of a queue pair that wait. Those from a shared queue free their tags.
    pub(in crate::rdma) fn purge(&mut self, number: u32) {
        let Some(member) = self.all.get_mut(&number) else {
            return;
        };
        while member.pop().is_some() {}
        let spare = member.spare.take();
        member.spare = spare.or_else(|| self.waiting.remove_node(&number));
    }
}
