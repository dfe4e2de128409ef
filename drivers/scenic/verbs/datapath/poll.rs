// SPDX-License-Identifier: GPL-2.0

//! Turns CQEs into work completions (§6.2), and arms CQs (§6.3).

use super::{flush::Alarm, post::OwnQueue, Queues, ReceiveQueue};
use crate::core::{Doorbell, Ring};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{new_spinlock_irq, Arc, SpinLockIrq},
    time::Delta,
};
use kext::rdma::{
    cq::{Arm, Handle},
    wc::{Completion, Completions, Extra, Opcode, Origin, Status},
    wr::Ticket,
};
use scenic_abi::{
    cqe::{CompletionFlags, CompletionKind, Cqe},
    doorbell::Slot,
    ring::FIRST_INDEX,
};

const FLUSH_TIMEOUT: Delta = Delta::from_secs(10);
const VLAN_ID_MASK: u16 = 0xfff;
const VLAN_PRIORITY_SHIFT: u32 = 13;

/// Which of a QP's queues complete on a CQ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sides {
    Send,
    Receive,
    Both,
}

/// A QP, as one of its CQs sees it.
struct Member {
    queues: Arc<Queues>,
    sides: Sides,
}

impl Member {
    /// Takes the request that an entry names out of its ledger, if it is there.
    fn retire(&self, kind: CompletionKind, index: u32) -> Option<Ticket> {
        match (kind.is_receive(), self.sides, &self.queues.receive) {
            (false, Sides::Receive, _) | (true, Sides::Send, _) => None,
            (false, ..) => self.queues.send.ledger.lock().retire_through(index),
            (true, _, ReceiveQueue::Own(queue)) => queue.ledger.lock().retire_through(index),
            (true, _, ReceiveQueue::Shared(queue)) => queue.ledger.lock().retire(index),
        }
    }

    /// The queues that an error flushes to this CQ, which an SRQ is not.
    fn flushable(&self) -> impl Iterator<Item = (&OwnQueue, Opcode)> {
        let send = (self.sides != Sides::Receive).then_some((&*self.queues.send, Opcode::Send));
        let receive = match &self.queues.receive {
            ReceiveQueue::Own(queue) if self.sides != Sides::Send => {
                Some((&**queue, Opcode::Receive))
            }
            _ => None,
        };
        [send, receive].into_iter().flatten()
    }

    /// Completes outstanding requests as flushed, for as long as there is room.
    fn flush(&self, completions: &mut Completions<'_>) {
        for (queue, opcode) in self.flushable() {
            let mut ledger = queue.ledger.lock();
            while let Some(ticket) = (!completions.is_full())
                .then(|| ledger.retire_oldest())
                .flatten()
            {
                let flushed = Completion {
                    status: Status::Flushed,
                    opcode,
                    length: 0,
                    extra: Extra::None,
                    origin: None,
                };
                completions.push(&self.queues.handle, ticket, flushed);
            }
        }
    }
}

struct State {
    consumer: u32,
    next_arms: u32,
    solicited_arms: u32,
    /// Whether the consumer may be waiting for an event. The card's events do not clear this.
    armed: bool,
    /// By QP number.
    members: RBTree<u32, Member>,
}

impl State {
    /// Passes the completion in `cqe` on. `None` if it names nothing that is outstanding.
    fn deliver(&self, cqe: &Cqe, completions: &mut Completions<'_>) -> Option<()> {
        let (kind, status) = cqe.decode().ok()?;
        if kind != CompletionKind::Void {
            let member = self.members.get(&cqe.qp)?;
            // The card's values are those of the verbs.
            let completion = completion(cqe, kind, u32::from(status.raw()).try_into().ok()?)?;
            completions.push(
                &member.queues.handle,
                member.retire(kind, cqe.index)?,
                completion,
            );
        }
        Some(())
    }
}

fn completion(cqe: &Cqe, kind: CompletionKind, status: Status) -> Option<Completion> {
    let opcode = match kind {
        CompletionKind::Send => Opcode::Send,
        CompletionKind::Write => Opcode::Write,
        CompletionKind::Read => Opcode::Read,
        CompletionKind::CompareSwap => Opcode::CompareSwap,
        CompletionKind::FetchAdd => Opcode::FetchAdd,
        CompletionKind::Invalidate => Opcode::LocalInvalidate,
        CompletionKind::FastRegister => Opcode::Register,
        CompletionKind::Receive => Opcode::Receive,
        CompletionKind::ReceiveWrite => Opcode::ReceiveWrite,
        // The kernel posts none of the others.
        _ => return None,
    };
    let extra = if cqe.flags.contains(CompletionFlags::IMMEDIATE) {
        Extra::Immediate(cqe.data.to_ne_bytes())
    } else if cqe.flags.contains(CompletionFlags::INVALIDATED) {
        Extra::Invalidate(cqe.data)
    } else {
        Extra::None
    };
    Some(Completion {
        status,
        opcode,
        length: cqe.length,
        extra,
        origin: cqe
            .flags
            .contains(CompletionFlags::NETWORK_HEADER)
            .then(|| origin(cqe)),
    })
}

fn origin(cqe: &Cqe) -> Origin {
    let tag = if cqe.flags.contains(CompletionFlags::VLAN) {
        cqe.vlan_tci
    } else {
        0
    };
    Origin {
        qpn: cqe.source,
        ipv4: cqe.flags.contains(CompletionFlags::IPV4),
        // A tag for VLAN 0 only carries a priority.
        vlan: Some(tag & VLAN_ID_MASK).filter(|&vlan| vlan != 0),
        // CAST: Three bits are left.
        service_level: (tag >> VLAN_PRIORITY_SHIFT) as u8,
    }
}

/// The data path of a CQ.
#[pin_data]
pub(in crate::verbs) struct Poller {
    ring: Arc<Ring>,
    doorbell: Arc<Doorbell>,
    handle: Handle,
    alarm: Alarm,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Poller {
    pub(in crate::verbs) fn new(
        ring: Arc<Ring>,
        doorbell: Arc<Doorbell>,
        handle: Handle,
        alarm: Alarm,
    ) -> Result<Arc<Self>> {
        let state = State {
            consumer: FIRST_INDEX,
            next_arms: 0,
            solicited_arms: 0,
            armed: false,
            members: RBTree::new(),
        };
        let poller = pin_init!(Self {
            ring,
            doorbell,
            handle,
            alarm,
            state <- new_spinlock_irq!(state),
        });
        Arc::pin_init(poller, GFP_KERNEL)
    }

    pub(in crate::verbs) fn poll(&self, completions: &mut Completions<'_>) {
        // Read first: only a card that was dead before the ring ran empty has nothing more to say.
        let dead = self.alarm.card.is_dead();
        let mut state = self.state.lock();
        let first = state.consumer;
        // The bound keeps a card that writes nothing but nonsense from holding this CPU.
        for _ in 0..self.ring.geometry().depth() {
            let next = (!completions.is_full()).then(|| self.ring.poll::<Cqe>(state.consumer));
            let Some(cqe) = next.flatten() else { break };
            state.consumer = state.consumer.wrapping_add(1);
            if state.deliver(&cqe, completions).is_none() {
                self.alarm
                    .card
                    .report_fault(c"it completed an RDMA request that was not outstanding");
            }
        }
        if state.consumer != first {
            self.doorbell.ring(Slot::Consumer, state.consumer);
        }
        if dead {
            state
                .members
                .values()
                .for_each(|member| member.flush(completions));
        }
    }

    /// Whether a poll would find something.
    fn has_completions(&self, state: &State) -> bool {
        let has_flushes = || {
            let mut queues = state.members.values().flat_map(Member::flushable);
            queues.any(|(queue, _)| !queue.ledger.lock().is_empty())
        };
        self.ring.poll::<Cqe>(state.consumer).is_some()
            || self.alarm.card.is_dead() && has_flushes()
    }

    /// Asks for an event, and tells whether completions are waiting.
    pub(in crate::verbs) fn arm(&self, arm: Arm) -> bool {
        let mut state = self.state.lock();
        let (slot, arms) = match arm {
            Arm::Next => (Slot::ArmNext, &mut state.next_arms),
            Arm::Solicited => (Slot::ArmSolicited, &mut state.solicited_arms),
        };
        *arms = arms.wrapping_add(1);
        self.doorbell.ring(slot, *arms);
        state.armed = true;
        let waiting = self.has_completions(&state);
        if waiting {
            self.alarm.raise_if_dead();
        }
        waiting
    }

    /// Fails the card if it is long overdue with a flush. Consumers wait for that with no deadline.
    pub(super) fn watch_flushes(&self) {
        let state = self.state.lock();
        let overdue = state
            .members
            .values()
            .flat_map(Member::flushable)
            .any(|(queue, _)| queue.ledger.lock().awaits_flush_for() > Some(FLUSH_TIMEOUT));
        let unpolled = self.ring.poll::<Cqe>(state.consumer).is_some();
        drop(state);
        match (overdue, unpolled) {
            (false, _) => {}
            // The flush may be among these, and only its event be missing.
            (true, true) => self.stand_in_for_card(),
            (true, false) => self
                .alarm
                .card
                .report_fault(c"it did not flush a failed QP"),
        }
    }

    /// Raises the event that a dead or stalled card owes the consumer, if any.
    pub(super) fn stand_in_for_card(&self) {
        let mut state = self.state.lock();
        if state.armed && self.has_completions(&state) {
            state.armed = false;
            drop(state);
            self.handle.completion();
        }
    }
}

/// Lets a CQ complete the requests of a QP. Drop it once the card has destroyed the QP.
pub(super) struct Membership {
    cq: Arc<Poller>,
    qp: u32,
}

impl Membership {
    pub(super) fn new(
        cq: &Arc<Poller>,
        qp: u32,
        queues: Arc<Queues>,
        sides: Sides,
    ) -> Result<Self> {
        let node = RBTreeNode::new(qp, Member { queues, sides }, GFP_KERNEL)?;
        let _replaced = cq.state.lock().members.insert(node);
        Ok(Self { cq: cq.clone(), qp })
    }

    /// Voids the QP's entries that have not been polled. Those from an SRQ give their tags back.
    pub(super) fn purge(&self) {
        let (ring, state) = (&self.cq.ring, self.cq.state.lock());
        let Some(member) = state.members.get(&self.qp) else {
            return;
        };
        let indices = (0..ring.geometry().depth()).map(|ahead| state.consumer.wrapping_add(ahead));
        let pending = indices.map_while(|index| Some((index, ring.poll::<Cqe>(index)?)));
        for (index, cqe) in pending.filter(|(_, cqe)| cqe.qp == self.qp) {
            if let Some(kind) = CompletionKind::from_raw(cqe.kind).filter(|kind| kind.is_receive())
            {
                member.retire(kind, cqe.index);
            }
            // The field lies within the entry, so this cannot fail.
            let _ = ring.write(index, Cqe::KIND_OFFSET, &CompletionKind::Void.raw());
        }
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.purge();
        // Freeing the QP's rings sleeps, so the node must outlive the lock.
        let _node = self.cq.state.lock().members.remove_node(&self.qp);
    }
}
