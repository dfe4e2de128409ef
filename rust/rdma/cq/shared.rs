// SPDX-License-Identifier: GPL-2.0

//! The part of a completion queue that its handles and its queue pairs hold too.

use super::Members;
use crate::{
    bindings,
    rdma::{
        revocable::RevocablePtr,
        wc::{Completion, Mismatch},
    },
    sync::{new_spinlock_irq, SpinLockIrq},
    work::{new_work, Work},
};
use core::mem::MaybeUninit;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, AtomicFlag, Release},
        Arc,
    },
};

/// Takes a driver's completions, during one [`Operations::poll`](super::Operations::poll).
pub struct Completions<'a> {
    members: &'a mut Members,
    /// The consumer's array. Without one, all completions wait in software.
    slots: Option<&'a mut [MaybeUninit<bindings::ib_wc>]>,
    filled: usize,
}

impl Completions<'_> {
    /// Whether the consumer has all that it asked for. Further completions wait in software.
    #[inline]
    pub fn is_full(&self) -> bool {
        matches!(&self.slots, Some(slots) if self.filled == slots.len())
    }

    /// Ends the request that `completion` names, and the unsignalled ones before it.
    ///
    /// That request must be outstanding, on a queue that completes here, with no signalled one
    /// before it. It must also be able to end so: a send with its own opcode and length, and a
    /// receive with a message that fits its buffer and its queue pair's type.
    #[inline]
    pub fn report(&mut self, completion: &Completion) -> Result<(), Mismatch> {
        let slot = self.slots.as_mut().and_then(|it| it.get_mut(self.filled));
        let Some(slot) = slot else {
            return self.members.finish(completion);
        };
        if let Some(raw) = self.members.finish_and_pop(completion)? {
            slot.write(raw);
            self.filled += 1;
        }
        Ok(())
    }
}

/// Polls the driver's data of a queue.
///
/// # Safety
///
/// The first argument must be a live queue, of the driver that the function was made for.
pub(super) type PollFn = unsafe fn(*mut bindings::ib_cq, &mut Completions<'_>);

/// # Invariants
///
/// While `driver` is set, its function may be called with its queue.
pub(in crate::rdma) struct State {
    pub(in crate::rdma) members: Members,
    driver: Option<(*mut bindings::ib_cq, PollFn)>,
    /// Whether the consumer may be waiting for an event. The device's events do not clear this.
    is_armed: bool,
}

// SAFETY: Any thread may poll a queue.
unsafe impl Send for State {}

impl State {
    fn poll_driver(
        &mut self,
        slots: Option<&mut [MaybeUninit<bindings::ib_wc>]>,
        filled: usize,
    ) -> usize {
        let mut completions = Completions {
            members: &mut self.members,
            slots,
            filled,
        };
        if let Some((raw, poll)) = self.driver.filter(|_| !completions.is_full()) {
            // SAFETY: By the invariants.
            unsafe { poll(raw, &mut completions) };
        }
        completions.filled
    }

    /// Has all completions in the device's ring wait in software.
    pub(in crate::rdma) fn empty_ring(&mut self) {
        self.poll_driver(None, 0);
    }
}

#[pin_data]
pub(in crate::rdma) struct Shared {
    #[pin]
    pub(super) raw: RevocablePtr<bindings::ib_cq>,
    /// Whether the consumer has ever asked for an event.
    has_been_armed: AtomicFlag,
    /// Whether a queue pair has ever been able to complete here. Until then the core may still be
    /// setting the handler up, and RDS frees the queue without waiting for what its handler starts.
    has_been_used: AtomicFlag,
    /// Runs [`Self::notify`], since a consumer may post or arm under a lock that its handler takes.
    pub(super) notifier: Work,
    #[pin]
    state: SpinLockIrq<State>,
}

impl Shared {
    pub(super) fn new(is_user: bool) -> Result<Arc<Self>> {
        let state = State {
            members: Members::default(),
            driver: None,
            is_armed: false,
        };
        let shared = try_pin_init!(Self {
            raw <- RevocablePtr::null(),
            has_been_armed: AtomicFlag::new(is_user),
            has_been_used: AtomicFlag::new(is_user),
            notifier: new_work!()?,
            state <- new_spinlock_irq!(state),
        });
        Arc::pin_init(shared, GFP_KERNEL)
    }

    /// # Safety
    ///
    /// The function must be right for the queue until this is called again with `None`.
    pub(super) unsafe fn set_driver(&self, driver: Option<(*mut bindings::ib_cq, PollFn)>) {
        // INVARIANT: By the safety requirements.
        self.state.lock().driver = driver;
    }

    /// Runs `change`, and then has an event raised if completions wait in software.
    pub(in crate::rdma) fn change<R>(&self, change: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let result = change(&mut state);
        if state.is_armed && state.members.are_waiting() {
            self.notifier.schedule();
        }
        result
    }

    /// Fills `slots`, first with the completions that wait in software. Returns how many it filled.
    pub(super) fn poll(&self, slots: &mut [MaybeUninit<bindings::ib_wc>]) -> usize {
        let mut state = self.state.lock();
        let waiting = core::iter::from_fn(|| state.members.pop());
        let filled = Iterator::zip(slots.iter_mut(), waiting)
            .map(|(slot, raw)| slot.write(raw))
            .count();
        state.poll_driver(Some(slots), filled)
    }

    /// Arms the device with `arm`, and tells whether completions wait there or in software.
    pub(super) fn arm(&self, arm: impl FnOnce() -> bool) -> bool {
        self.has_been_armed.store(true, Release);
        self.change(|state| {
            state.is_armed = true;
            arm() || state.members.are_waiting()
        })
    }

    /// Lets events through, since a queue pair is about to start.
    pub(in crate::rdma) fn set_used(&self) {
        self.has_been_used.store(true, Release);
    }

    pub(super) fn raise_completion_event(&self) {
        if !self.has_been_armed.load(Acquire) || !self.has_been_used.load(Acquire) {
            return;
        }
        self.raw.with(|cq| {
            // SAFETY: The queue is valid, its handler is ready, and calls do not overlap.
            unsafe {
                if let Some(handler) = (*cq).comp_handler {
                    handler(cq, (*cq).cq_context);
                }
            }
        });
    }

    /// Raises the event for completions that wait in software, if the consumer has asked for one.
    pub(super) fn notify(&self) {
        let mut state = self.state.lock();
        if state.is_armed && state.members.are_waiting() {
            state.is_armed = false;
            drop(state);
            self.raise_completion_event();
        }
    }
}
