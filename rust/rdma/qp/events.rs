// SPDX-License-Identifier: GPL-2.0

//! The events of a queue pair, whose consumer is promised a context in which it can sleep.

use super::{handle::Shared, State};
use crate::{
    bindings,
    rdma::revocable,
    work::{new_work, Attachment, Work},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full},
        Arc,
    },
};

c_enum! {
    /// What can happen to a queue pair.
    pub enum Event {
        /// The first packet arrived while it was only ready to receive.
        Established = ib_event_type_IB_EVENT_COMM_EST,
        /// Its send queue has drained.
        Drained = ib_event_type_IB_EVENT_SQ_DRAINED,
        /// The peer made an invalid request.
        InvalidRequest = ib_event_type_IB_EVENT_QP_REQ_ERR,
        /// The peer asked for an access that is not allowed.
        AccessViolation = ib_event_type_IB_EVENT_QP_ACCESS_ERR,
        /// It failed, and no completion can say so.
        Fatal = ib_event_type_IB_EVENT_QP_FATAL,
        /// It has failed, and takes nothing more from its shared receive queue.
        LastReceiveReached = ib_event_type_IB_EVENT_QP_LAST_WQE_REACHED,
    }
}

/// In the order of a queue pair's life, which is that of delivery among those that wait together.
const EVENTS: [Event; 6] = [
    Event::Established,
    Event::Drained,
    Event::InvalidRequest,
    Event::AccessViolation,
    Event::Fatal,
    Event::LastReceiveReached,
];

/// The events that wait for the consumer. They are counted, so reporting one allocates nothing.
pub(super) struct Pending {
    counts: [Atomic<u32>; EVENTS.len()],
    work: Work,
}

impl Pending {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            counts: EVENTS.map(|_| Atomic::new(0)),
            work: new_work!()?,
        })
    }

    pub(super) fn add(&self, event: Event) {
        if let Some((count, _)) = self
            .counts
            .iter()
            .zip(EVENTS)
            .find(|(_, kind)| *kind == event)
        {
            count.fetch_add(1, Full);
            self.work.schedule();
        }
    }

    fn take(&self) -> impl Iterator<Item = Event> {
        // From the last, so that an event that is taken never leaves an earlier one behind.
        let mut taken = EVENTS.map(|event| (event, 0));
        for ((_, taken), count) in taken.iter_mut().zip(&self.counts).rev() {
            *taken = count.xchg(0, Full);
        }
        taken
            .into_iter()
            .flat_map(|(event, count)| (0..count).map(move |_| event))
    }
}

/// Delivers the events of a queue pair. Dropping the result ends that, and waits for the consumer.
///
/// # Safety
///
/// The result must be dropped before the queue pair is freed.
pub(super) unsafe fn deliver(qp: &Arc<Shared>) -> Result<Attachment> {
    let shared = qp.clone();
    let task = move || {
        let Some(qp) = shared.raw.address() else {
            return;
        };
        for event in shared.events.take() {
            if let (Event::LastReceiveReached, Some(kernel)) = (event, &shared.kernel) {
                kernel.reach_last_receive();
            }
            // In any other state, the NVMe and iSER targets may have freed what they need for it.
            let state = (event == Event::Established && shared.kernel.is_some())
                .then(|| shared.state.lock());
            if state.as_deref().is_some_and(|&state| state != State::Rtr) {
                continue;
            }
            let element = bindings::ib_event__bindgen_ty_1 { qp };
            // SAFETY: The queue pair is valid while this task is attached, and these are its fields.
            unsafe {
                revocable::deliver(
                    (*qp).event_handler,
                    (*qp).qp_context,
                    (*qp).device,
                    element,
                    event as u32,
                )
            };
        }
    };
    // SAFETY: The caller drops it with the queue pair, which unregistering the device waits for.
    unsafe { qp.events.work.attach_unbound(task) }
}
