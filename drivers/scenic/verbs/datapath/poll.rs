// SPDX-License-Identifier: GPL-2.0

//! Polls CQs (§6.2), and arms them (§6.3).

use super::{
    members::{Member, Members, Sides},
    Queues,
};
use crate::hw::{Card, Doorbell, Generation, Ring};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, SpinLockIrq, SpinLockIrqGuard},
    time::Delta,
};
use kext::{
    binding::Registered,
    rdma::{
        cq::{Arm, Handle},
        wc::Completions,
    },
    work::{new_work, Work},
};
use scenic_abi::{cqe::Cqe, doorbell::Slot, ring::FIRST_INDEX};

const FLUSH_TIMEOUT: Delta = Delta::from_secs(10);

struct State {
    /// The card's, when the CQ last looked.
    generation: Generation,
    /// Whether to read the ring: the card has the CQ, and has written no nonsense to it.
    in_service: bool,
    consumer: u32,
    next_arms: u32,
    solicited_arms: u32,
    /// Whether the consumer may be waiting for an event. The card's events do not clear this.
    armed: bool,
    members: Members,
}

/// The data path of a CQ.
#[pin_data]
pub(in crate::verbs) struct Poller {
    ring: Arc<Ring>,
    doorbell: Arc<Doorbell>,
    handle: Handle,
    card: Arc<Card>,
    /// Runs [`Self::notify`], since a consumer may post or arm under a lock that its handler takes.
    notifier: Work,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Poller {
    /// It raises events of its own until the second result is dropped.
    pub(in crate::verbs) fn start(
        card: &Arc<Card>,
        generation: Generation,
        ring: Arc<Ring>,
        doorbell: Arc<Doorbell>,
        handle: Handle,
    ) -> Result<(Arc<Self>, Registered)> {
        let state = State {
            generation,
            in_service: true,
            consumer: FIRST_INDEX,
            next_arms: 0,
            solicited_arms: 0,
            armed: false,
            members: Members::default(),
        };
        let poller = try_pin_init!(Self {
            ring,
            doorbell,
            handle,
            card: card.clone(),
            notifier: new_work!()?,
            state <- new_spinlock_irq!(state),
        });
        let poller = Arc::pin_init(poller, GFP_KERNEL)?;
        let this = poller.clone();
        let notifying = poller
            .notifier
            .attach(card.binding(), move || this.notify())?;
        Ok((poller, notifying))
    }

    /// Locks the state. If the card has died, its last entries and then the flushes wait in it.
    fn lock(&self) -> SpinLockIrqGuard<'_, State> {
        let mut state = self.state.lock();
        // Read first: only a card that was dead before the ring ran empty has nothing more to say.
        let now = self.card.generation();
        if now != state.generation {
            self.empty_ring(&mut state);
            (state.generation, state.in_service) = (now, false);
            state.members.finish_all_lost(now);
        }
        state
    }

    fn next_entry(&self, state: &State) -> Option<Cqe> {
        state.in_service.then(|| self.ring.poll(state.consumer))?
    }

    /// Takes entries while `completions` has room. Without that, all go to wait in software.
    fn consume(&self, state: &mut State, mut completions: Option<&mut Completions<'_>>) {
        let first = state.consumer;
        // Each entry ends a request, but posting goes on, so the card could hold this CPU.
        for _ in 0..self.ring.geometry().depth() {
            let is_full = completions.as_ref().is_some_and(|room| room.is_full());
            let Some(cqe) = (!is_full).then(|| self.next_entry(state)).flatten() else {
                break;
            };
            state.consumer = state.consumer.wrapping_add(1);
            let taken = match &mut completions {
                Some(completions) => state.members.deliver(&cqe, completions),
                None => state.members.keep(&cqe),
            };
            if taken.is_none() {
                self.distrust(state);
            }
        }
        if state.consumer != first {
            self.doorbell.ring(Slot::Consumer, state.consumer);
        }
    }

    fn empty_ring(&self, state: &mut State) {
        self.consume(state, None);
    }

    /// Later entries would leave a gap in what the consumer sees, so they are flushed instead.
    #[cold]
    fn distrust(&self, state: &mut State) {
        state.in_service = false;
        let card = &self.card;
        if card.generation() == state.generation {
            card.report_fault(c"it wrote a completion that fits no RDMA request");
        }
    }

    pub(in crate::verbs) fn poll(&self, completions: &mut Completions<'_>) {
        let mut state = self.lock();
        state.members.deliver_waiting(completions);
        self.consume(&mut state, Some(completions));
    }

    /// Asks for an event, and tells whether completions are waiting.
    pub(in crate::verbs) fn arm(&self, arm: Arm) -> bool {
        let mut state = self.lock();
        self.arm_card(&mut state, arm);
        state.armed = true;
        self.notify_soon(&state);
        state.members.are_waiting() || self.next_entry(&state).is_some()
    }

    fn arm_card(&self, state: &mut State, arm: Arm) {
        let (slot, arms) = match arm {
            Arm::Next => (Slot::ArmNext, &mut state.next_arms),
            Arm::Solicited => (Slot::ArmSolicited, &mut state.solicited_arms),
        };
        *arms = arms.wrapping_add(1);
        self.doorbell.ring(slot, *arms);
    }

    fn notify_soon(&self, state: &State) {
        if state.armed && state.members.are_waiting() {
            self.notifier.schedule();
        }
    }

    /// Raises the event for completions that wait in software, if the consumer has asked for one.
    pub(in crate::verbs) fn notify(&self) {
        let mut state = self.lock();
        if state.armed && state.members.are_waiting() {
            state.armed = false;
            drop(state);
            self.handle.completion();
        }
    }

    /// Fails the card if it is long overdue with a flush. Consumers wait for that with no deadline.
    pub(in crate::verbs) fn watch_flushes(&self) {
        let mut state = self.lock();
        if !state.members.await_flush_beyond(FLUSH_TIMEOUT) {
            return;
        }
        // The flush may be in the ring, and only its event be missing.
        self.empty_ring(&mut state);
        self.notify_soon(&state);
        if state.members.await_flush_beyond(FLUSH_TIMEOUT) {
            self.card.report_fault(c"it did not flush a failed QP");
        }
    }

    /// Starts a lost CQ afresh, around `load`, which puts it on the card in `generation`.
    pub(in crate::verbs) fn restore(
        &self,
        generation: Generation,
        load: impl FnOnce() -> Result,
    ) -> Result {
        // Locking takes the last entries, and the ring out of service.
        drop(self.lock());
        self.ring.buffer().clear();
        let mut state = self.lock();
        (state.consumer, state.in_service) = (FIRST_INDEX, state.generation == generation);
        drop(state);

        load()?;
        let mut state = self.lock();
        // The card has forgotten any arm.
        if state.armed {
            self.arm_card(&mut state, Arm::Next);
        }
        self.notify_soon(&state);
        Ok(())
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
        let member = Member::new(qp, queues, sides)?;
        cq.state.lock().members.insert(member);
        Ok(Self { cq: cq.clone(), qp })
    }

    /// Ends the QP's requests, if the card has lost it.
    pub(super) fn finish_if_lost(&self) {
        let state = &mut *self.cq.lock();
        state.members.finish_if_lost(self.qp, state.generation);
        self.cq.notify_soon(state);
    }

    /// Discards the QP's completions that have not been polled. Those of other QPs leave the ring
    /// too, so that no later purge has to look at them again.
    pub(super) fn purge(&self) {
        let state = &mut *self.cq.lock();
        self.cq.empty_ring(state);
        state.members.purge(self.qp);
        self.cq.notify_soon(state);
    }
}

impl Drop for Membership {
    fn drop(&mut self) {
        self.purge();
        let mut state = self.cq.state.lock();
        // The card may have died since the purge.
        state.members.purge(self.qp);
        let member = state.members.remove(self.qp);
        drop(state);
        drop(member);
    }
}
