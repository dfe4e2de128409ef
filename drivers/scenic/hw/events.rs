// SPDX-License-Identifier: GPL-2.0

//! Delivery of events (§6.1) to the owners of queues.

use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::sync::{new_id_table, IdTable};
use scenic_abi::{
    command::qp::{FIRST_ETHERNET_QP, FIRST_RDMA_QP},
    eqe::{Eqe, EventKind},
    registers::Capabilities,
};

/// The owner of a queue.
pub(crate) trait EventHandler: Send + Sync {
    /// The card has raised `kind` for the queue. Runs with interrupts off, one call at a
    /// time for each queue, and never after the queue has been dropped.
    fn event(&self, kind: EventKind);
}

/// A queue, by kind and number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Cq(u32),
    Qp(u32),
    Srq(u32),
}

impl Target {
    /// The queue that an event is about, if any.
    pub(super) fn of(kind: EventKind, object: u32) -> Option<Self> {
        match kind {
            EventKind::Completion | EventKind::CqError => Some(Self::Cq(object)),
            EventKind::QpFatal
            | EventKind::QpRequestError
            | EventKind::QpAccessError
            | EventKind::QpEstablished
            | EventKind::QpDrained
            | EventKind::QpLastWqe => Some(Self::Qp(object)),
            EventKind::SrqLimit | EventKind::SrqError => Some(Self::Srq(object)),
            EventKind::LinkChange => None,
        }
    }
}

struct EventEntry {
    cookie: u32,
    owner: Arc<dyn EventHandler>,
    delivered: Atomic<u32>,
}

/// The owner of every queue.
pub(super) struct EventTable {
    cqs: IdTable<EventEntry>,
    rdma_qps: IdTable<EventEntry>,
    ethernet_qps: IdTable<EventEntry>,
    srqs: IdTable<EventEntry>,
    next_cookie: Atomic<u32>,
}

impl EventTable {
    pub(super) fn new(caps: &Capabilities) -> Result<Arc<Self>> {
        let event_table = Self {
            cqs: new_id_table!(caps.cqs)?,
            rdma_qps: new_id_table!(caps.qps.saturating_add(FIRST_RDMA_QP))?,
            ethernet_qps: new_id_table!(caps.ethernet_qps)?,
            srqs: new_id_table!(caps.srqs)?,
            next_cookie: Atomic::new(0),
        };
        Ok(Arc::new(event_table, GFP_KERNEL)?)
    }

    fn slot(&self, target: Target) -> (&IdTable<EventEntry>, u32) {
        match target {
            Target::Cq(number) => (&self.cqs, number),
            Target::Srq(number) => (&self.srqs, number),
            Target::Qp(number) => match number.checked_sub(FIRST_ETHERNET_QP) {
                Some(index) => (&self.ethernet_qps, index),
                None => (&self.rdma_qps, number),
            },
        }
    }

    /// Sends the events of `target` to `owner`, and gives the cookie for its context.
    pub(super) fn add(&self, target: Target, owner: Arc<dyn EventHandler>) -> Result<u32> {
        let cookie = self.next_cookie.fetch_add(1, Relaxed);
        let (table, id) = self.slot(target);
        let delivered = Atomic::new(0);
        table.insert(
            id,
            EventEntry {
                cookie,
                owner,
                delivered,
            },
        )?;
        Ok(cookie)
    }

    /// Ends the events of `target`, and waits for one that is being delivered.
    pub(super) fn remove(&self, target: Target) {
        let (table, id) = self.slot(target);
        table.remove(id);
    }

    /// Every queue, with the number of events that it has had.
    pub(super) fn all(&self, caps: &Capabilities) -> impl Iterator<Item = (Target, u32)> + '_ {
        let rdma_qps = 0..caps.qps.saturating_add(FIRST_RDMA_QP);
        let ethernet_qps = FIRST_ETHERNET_QP..FIRST_ETHERNET_QP.saturating_add(caps.ethernet_qps);
        let kinds = [
            (0..caps.cqs, Target::Cq as fn(u32) -> Target),
            (0..caps.srqs, Target::Srq),
            (rdma_qps, Target::Qp),
            (ethernet_qps, Target::Qp),
        ];
        let possible = kinds
            .into_iter()
            .flat_map(|(numbers, kind)| numbers.map(kind));
        possible.filter_map(|target| {
            let (table, id) = self.slot(target);
            table.with(id, |route| (target, route.delivered.load(Relaxed)))
        })
    }

    /// Delivers `eqe`, unless it is left over from a queue that has gone.
    pub(super) fn deliver(&self, target: Target, kind: EventKind, eqe: &Eqe) {
        let (table, id) = self.slot(target);
        table.with(id, |route| {
            if route.cookie == eqe.cookie {
                route.delivered.add(1, Relaxed);
                route.owner.event(kind);
            }
        });
    }
}
