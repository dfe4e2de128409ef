// SPDX-License-Identifier: GPL-2.0

//! The QPs that complete on a CQ, and which of them have completions that wait in software.

use super::{expected::Expected, ledger::Finished, post::OwnQueue, Queues, ReceiveQueue};
use crate::hw::Generation;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::Arc,
    time::Delta,
};
use kext::rdma::{
    wc::{Completion, Completions},
    wr::Ticket,
};
use scenic_abi::cqe::{CompletionKind, Cqe};

/// Which of a QP's queues complete on a CQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sides {
    Send,
    Receive,
    Both,
}

/// A QP, as one of its CQs sees it.
pub(super) struct Member {
    queues: Arc<Queues>,
    sides: Sides,
    from_srq: Finished,
    /// Its node for [`Members::waiting`], while it is not in there.
    spare: Option<RBTreeNode<u32, ()>>,
}

impl Member {
    /// A node for [`Members::insert`].
    pub(super) fn new(qp: u32, queues: Arc<Queues>, sides: Sides) -> Result<RBTreeNode<u32, Self>> {
        let member = Self {
            queues,
            sides,
            from_srq: Finished::default(),
            spare: Some(RBTreeNode::new(qp, (), GFP_KERNEL)?),
        };
        RBTreeNode::new(qp, member, GFP_KERNEL)
    }

    /// Ends the request that `cqe` names, and takes it out if it is wanted `at_once`. `None` if the
    /// entry fits no request.
    fn finish(&mut self, cqe: &Cqe, at_once: bool) -> Option<Option<(Ticket, Completion)>> {
        let judge = |expected: &Expected| expected.judge(cqe, self.queues.kind);
        let is_receive = CompletionKind::from_raw(cqe.kind)?.is_receive();
        let queue = match (is_receive, self.sides, &self.queues.receive) {
            (false, Sides::Receive, _) | (true, Sides::Send, _) => return None,
            (false, ..) => &self.queues.send,
            (true, _, ReceiveQueue::Own(queue)) => queue,
            (true, _, ReceiveQueue::Shared(queue)) => {
                let mut ledger = queue.ledger.lock();
                ledger.finish(cqe.index, &mut self.from_srq, judge)?;
                return Some(at_once.then(|| ledger.report(&mut self.from_srq)).flatten());
            }
        };
        let mut ledger = queue.ledger.lock();
        ledger.finish(cqe.index, judge)?;
        Some(at_once.then(|| ledger.report()).flatten())
    }

    /// Its queues that complete on this CQ, other than an SRQ.
    fn own_queues(&self) -> impl Iterator<Item = &OwnQueue> {
        let send = (self.sides != Sides::Receive).then_some(&*self.queues.send);
        let receive = match &self.queues.receive {
            ReceiveQueue::Own(queue) if self.sides != Sides::Send => Some(&**queue),
            _ => None,
        };
        [send, receive].into_iter().flatten()
    }

    fn report_from_srq(&mut self) -> Option<(Ticket, Completion)> {
        match &self.queues.receive {
            ReceiveQueue::Shared(queue) => queue.ledger.lock().report(&mut self.from_srq),
            ReceiveQueue::Own(_) => None,
        }
    }

    /// Takes out a request that has ended, the oldest of its queue.
    fn report(&mut self) -> Option<(Ticket, Completion)> {
        let own = self
            .own_queues()
            .find_map(|queue| queue.ledger.lock().report());
        own.or_else(|| self.report_from_srq())
    }

    fn has_unreported(&self) -> bool {
        !self.from_srq.is_empty()
            || self
                .own_queues()
                .any(|queue| queue.ledger.lock().has_unreported())
    }

    fn join(&mut self, waiting: &mut RBTree<u32, ()>) {
        if let Some(node) = self.spare.take() {
            waiting.insert(node);
        }
    }

    fn leave(&mut self, qp: u32, waiting: &mut RBTree<u32, ()>) {
        self.spare = self.spare.take().or_else(|| waiting.remove_node(&qp));
    }

    fn finish_if_lost(&mut self, now: Generation, waiting: &mut RBTree<u32, ()>) {
        for queue in self.own_queues() {
            queue.ledger.lock().finish_if_lost(now);
        }
        if self.has_unreported() {
            self.join(waiting);
        }
    }
}

#[derive(Default)]
pub(super) struct Members {
    /// By QP number.
    all: RBTree<u32, Member>,
    /// Those with requests that have ended and have not been reported.
    waiting: RBTree<u32, ()>,
}

impl Members {
    pub(super) fn insert(&mut self, member: RBTreeNode<u32, Member>) {
        self.all.insert(member);
    }

    /// Takes out a QP that has been purged. Freeing its rings sleeps, so that is the caller's.
    pub(super) fn remove(&mut self, qp: u32) -> Option<RBTreeNode<u32, Member>> {
        self.all.remove_node(&qp)
    }

    pub(super) fn are_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn first_waiting(&self) -> Option<u32> {
        self.waiting.keys().next().copied()
    }

    /// Passes the completion in `cqe` on, with none waiting. `None` if it fits no request.
    pub(super) fn deliver(&mut self, cqe: &Cqe, completions: &mut Completions<'_>) -> Option<()> {
        let member = self.all.get_mut(&cqe.qp)?;
        let (ticket, completion) = member.finish(cqe, true)??;
        completions.push(&member.queues.handle, ticket, completion);
        Some(())
    }

    /// Keeps the completion in `cqe` for later. `None` if it fits no request.
    pub(super) fn keep(&mut self, cqe: &Cqe) -> Option<()> {
        let member = self.all.get_mut(&cqe.qp)?;
        member.finish(cqe, false)?;
        member.join(&mut self.waiting);
        Some(())
    }

    /// Passes on the completions that wait, for as long as there is room.
    pub(super) fn deliver_waiting(&mut self, completions: &mut Completions<'_>) {
        while let Some(qp) = self.first_waiting().filter(|_| !completions.is_full()) {
            let Some(member) = self.all.get_mut(&qp) else {
                return;
            };
            if let Some((ticket, completion)) = member.report() {
                completions.push(&member.queues.handle, ticket, completion);
            }
            if !member.has_unreported() {
                member.leave(qp, &mut self.waiting);
            }
        }
    }

    /// Ends the requests of `qp`, if the card had lost it by `now`.
    pub(super) fn finish_if_lost(&mut self, qp: u32, now: Generation) {
        if let Some(member) = self.all.get_mut(&qp) {
            member.finish_if_lost(now, &mut self.waiting);
        }
    }

    /// The same for every QP.
    pub(super) fn finish_all_lost(&mut self, now: Generation) {
        for member in self.all.values_mut() {
            member.finish_if_lost(now, &mut self.waiting);
        }
    }

    /// Discards the completions of `qp` that wait. Those from an SRQ give their tags back.
    pub(super) fn purge(&mut self, qp: u32) {
        if let Some(member) = self.all.get_mut(&qp) {
            while member.report().is_some() {}
            member.leave(qp, &mut self.waiting);
        }
    }

    /// Whether the card has owed a flush for longer than `timeout`.
    pub(super) fn await_flush_beyond(&self, timeout: Delta) -> bool {
        let mut queues = self.all.values().flat_map(Member::own_queues);
        queues.any(|queue| queue.ledger.lock().awaits_flush_for() > Some(timeout))
    }
}
