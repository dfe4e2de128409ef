// SPDX-License-Identifier: GPL-2.0

//! What a queue pair of the kernel has beyond a process's: the tables of its requests, and its place
//! in its completion queues.

use super::{Capacity, State, Type};
use crate::{
    bindings,
    rdma::{
        cq::{self, Member},
        wc::Side,
        wq::{self, InOrder, OnLoss, Table, Tagged},
        wr::ReceiveQueue,
    },
    sync::{new_spinlock_irq, SpinLockIrq},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc, SetOnce,
    },
    time::{Delta, Instant},
};

/// The tables of a queue pair, which its completion queues hold too.
#[pin_data]
pub(in crate::rdma) struct Tables {
    pub(in crate::rdma) kind: Type,
    #[pin]
    pub(in crate::rdma) send: SpinLockIrq<InOrder>,
    /// It has no room if there is a shared queue.
    #[pin]
    pub(in crate::rdma) receive: SpinLockIrq<InOrder>,
    pub(in crate::rdma) srq: Option<Arc<SpinLockIrq<Tagged>>>,
}

/// What becomes of the sends and of the receives when the device loses a queue pair.
fn on_loss(kind: Type) -> (OnLoss, OnLoss) {
    match kind {
        Type::Gsi => (OnLoss::Drop, OnLoss::Keep),
        _ => (OnLoss::Flush, OnLoss::Flush),
    }
}

impl Tables {
    /// Tables with no room.
    pub(in crate::rdma) fn new(
        kind: Type,
        first_index: u32,
        srq: Option<Arc<SpinLockIrq<Tagged>>>,
    ) -> Result<Arc<Self>> {
        let (sends, receives) = on_loss(kind);
        let tables = pin_init!(Self {
            kind,
            send <- new_spinlock_irq!(InOrder::new(first_index, sends)),
            receive <- new_spinlock_irq!(InOrder::new(first_index, receives)),
            srq,
        });
        Arc::pin_init(tables, GFP_KERNEL)
    }

    /// Forgets every request, and makes room for `capacity`.
    pub(in crate::rdma) fn allocate(&self, capacity: Capacity) -> Result {
        let (sends, receives) = on_loss(self.kind);
        let depth = self.srq.as_ref().map_or(capacity.receives, |_| 0);
        let send = InOrder::allocate(capacity.sends, 0, sends)?;
        let receive = InOrder::allocate(depth, capacity.receive_sges, receives)?;
        for (table, storage) in [(&self.send, send), (&self.receive, receive)] {
            let _freed_without_the_lock = table.lock().replace_storage(storage);
        }
        Ok(())
    }

    /// Frees their room. A handle may keep the rest until it is dropped, in any context.
    fn free(&self) {
        for table in [&self.send, &self.receive] {
            let _freed_without_the_lock = table.lock().replace_storage(Default::default());
        }
    }

    pub(in crate::rdma) fn enter_state(&self, state: State) {
        let may_send = !matches!(state, State::Reset | State::Init | State::Rtr);
        self.send.lock().enter_state(state, may_send);
        let may_receive = state != State::Reset && self.srq.is_none();
        self.receive.lock().enter_state(state, may_receive);
    }
}

pub(super) struct KernelQp {
    pub(super) tables: Arc<Tables>,
    /// Each different completion queue, with the side that completes on it unless both do.
    cqs: [Option<(Arc<cq::Shared>, Option<Side>)>; 2],
    /// The number under which it joined them. That may be another's once it has left.
    number: SetOnce<u32>,
    has_ever_started: AtomicFlag,
}

impl KernelQp {
    pub(super) fn new(
        tables: Arc<Tables>,
        send_cq: &Arc<cq::Shared>,
        receive_cq: &Arc<cq::Shared>,
    ) -> Self {
        let cqs = match Arc::ptr_eq(send_cq, receive_cq) {
            true => [Some((send_cq.clone(), None)), None],
            false => [
                Some((send_cq.clone(), Some(Side::Send))),
                Some((receive_cq.clone(), Some(Side::Receive))),
            ],
        };
        Self {
            tables,
            cqs,
            number: SetOnce::new(),
            has_ever_started: AtomicFlag::new(false),
        }
    }

    /// Runs `change` on each completion queue, with the queue pair's number.
    fn for_each_cq(&self, change: impl Fn(&mut cq::State, u32)) {
        if let Some(&number) = self.number.as_ref() {
            for (cq, _) in self.cqs.iter().flatten() {
                cq.change(|state| change(state, number));
            }
        }
    }

    /// Lets its completion queues complete its requests, until the result is dropped. Fails with
    /// `EEXIST` if they know another queue pair by that `number`.
    pub(super) fn join_cqs(
        &self,
        qp: *mut bindings::ib_qp,
        number: u32,
        capacity: Capacity,
    ) -> Result<Memberships> {
        let mut joined = Memberships {
            cqs: [None, None],
            tables: self.tables.clone(),
            number,
        };
        self.tables.allocate(capacity)?;
        for ((cq, only), place) in self.cqs.iter().flatten().zip(&mut joined.cqs) {
            let member = Member::new(number, qp, self.tables.clone(), *only)?;
            if cq
                .change(|state| state.members.insert(number, member))
                .is_some()
            {
                return Err(EEXIST);
            }
            *place = Some(cq.clone());
        }
        self.number.populate(number);
        Ok(joined)
    }

    /// Lets requests complete or not. A first message may arrive before the driver has confirmed its move.
    pub(super) fn set_started(&self, is_started: bool) {
        if is_started {
            self.has_ever_started.store(true, Relaxed);
            self.cqs.iter().flatten().for_each(|(cq, _)| cq.set_used());
        }
        self.for_each_cq(|cq, number| {
            if let Some(member) = cq.members.get_mut(number) {
                member.is_started = is_started;
            }
        });
    }

    /// Whether any of its requests can have completed.
    pub(super) fn has_ever_started(&self) -> bool {
        self.has_ever_started.load(Relaxed)
    }

    /// Follows the queue pair into `state`, which the driver has confirmed.
    pub(super) fn enter_state(&self, state: State) {
        let has_failed = state == State::Error;
        if state == State::Reset {
            self.for_each_cq(|cq, number| {
                cq.empty_ring();
                cq.members.purge(number);
            });
        }
        self.tables.enter_state(state);
        self.for_each_cq(|cq, number| {
            if has_failed {
                cq.empty_ring();
            }
            if let Some(member) = cq.members.get_mut(number) {
                member.is_started = state.is_past_init();
                member.failed_at =
                    has_failed.then(|| member.failed_at.unwrap_or_else(Instant::now));
            }
            cq.members.update(number);
        });
        if has_failed {
            self.tables.send.lock().refuse_successes();
            self.tables.receive.lock().refuse_successes();
        }
    }

    /// Takes the completions from the shared queue that the device has written before this event.
    pub(super) fn reach_last_receive(&self) {
        self.for_each_cq(|cq, number| {
            cq.empty_ring();
            if let Some(member) = cq.members.get_mut(number) {
                member.has_last_receive_event = true;
            }
        });
    }

    /// Tells the completion queues of requests that have ended in software.
    pub(super) fn announce(&self) {
        self.for_each_cq(|cq, number| cq.members.update(number));
    }

    pub(super) fn set_lost(&self) {
        self.for_each_cq(|cq, _| cq.empty_ring());
        self.tables.send.lock().set_lost();
        self.tables.receive.lock().set_lost();
        self.announce();
    }

    pub(super) fn restore(&self, receives: &impl ReceiveQueue) -> Result {
        // The requests of any other have been flushed, and none may succeed after that.
        if self.tables.kind != Type::Gsi {
            return Err(EINVAL);
        }
        self.set_lost();
        wq::restore(&self.tables.receive, receives)?;
        // No send outlasts a loss, so this only numbers the queue anew.
        self.tables.send.lock().restore(|_| Err(EINVAL))
    }

    pub(super) fn is_flush_overdue(&self, timeout: Delta) -> bool {
        let is_overdue = || {
            let tables = [&self.tables.send, &self.tables.receive];
            tables
                .iter()
                .any(|it| it.lock().flush_delay() > Some(timeout))
        };
        // The flush may be in the ring, and only its event be missing.
        is_overdue() && {
            self.for_each_cq(|cq, _| cq.empty_ring());
            is_overdue()
        }
    }
}

/// Keeps a queue pair in its completion queues. Dropping it discards the completions that have not
/// been polled. Those of other queue pairs leave the ring too, so that nobody looks at them again.
pub(super) struct Memberships {
    cqs: [Option<Arc<cq::Shared>>; 2],
    tables: Arc<Tables>,
    number: u32,
}

impl Drop for Memberships {
    fn drop(&mut self) {
        for cq in self.cqs.iter().flatten() {
            let _freed_without_the_lock = cq.change(|state| {
                state.empty_ring();
                state.members.remove(self.number)
            });
        }
        self.tables.free();
    }
}
