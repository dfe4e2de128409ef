// SPDX-License-Identifier: GPL-2.0

//! What a driver can tell of a queue pair from outside its callbacks.

use super::{events::Pending, kernel_qp::KernelQp, Event, State};
use crate::{
    bindings,
    rdma::{revocable::RevocablePtr, wr::ReceiveQueue},
};
use kernel::{
    new_mutex,
    prelude::*,
    sync::{Arc, Mutex},
    time::Delta,
};

/// The part of a queue pair that its handles hold too.
#[pin_data]
pub(super) struct Shared {
    #[pin]
    pub(super) raw: RevocablePtr<bindings::ib_qp>,
    pub(super) events: Pending,
    pub(super) kernel: Option<KernelQp>,
    /// The one that the consumer has last moved it to. The lock is held during a move.
    #[pin]
    pub(super) state: Mutex<State>,
}

impl Shared {
    pub(super) fn new(kernel: Option<KernelQp>) -> Result<Arc<Self>> {
        let shared = try_pin_init!(Self {
            raw <- RevocablePtr::null(),
            events: Pending::new()?,
            kernel,
            state <- new_mutex!(State::Reset),
        });
        Arc::pin_init(shared, GFP_KERNEL)
    }

    /// Ends a post. The requests of a queue that `is_lost` have completed in software.
    #[inline]
    pub(super) fn announce_if(&self, is_lost: bool) {
        if let Some(kernel) = self.kernel.as_ref().filter(|_| is_lost) {
            kernel.announce();
        }
    }
}

/// Reports to the consumer of a queue pair, from its creation until it is destroyed.
///
/// Its methods work in any context. All but [`Self::event`] may poll the driver's completion queues,
/// so the caller must hold no lock that those take, and must not be serving a post or a poll.
#[derive(Clone)]
pub struct Handle(pub(super) Arc<Shared>);

impl Handle {
    /// Has a work item report `event`. A consumer in the kernel gets none before its first move.
    pub fn event(&self, event: Event) {
        if self.0.raw.address().is_some() {
            self.0.events.add(event);
        }
    }

    /// Says that the device has lost a queue pair of the kernel, and writes nothing more for it.
    ///
    /// The completions that the device has written are reported first. All other requests are then
    /// flushed, and later ones too, without reaching the driver.
    ///
    /// The core makes QP1 only once, so that waits for [`Self::restore`] instead. Its receives stay
    /// outstanding, and its sends count as lost on the wire.
    pub fn set_lost(&self) {
        if let Some(kernel) = &self.0.kernel {
            kernel.set_lost();
        }
    }

    /// Says that the device has a lost QP1 again, in its former state and with empty queues.
    /// Its outstanding receives are posted to `receives` anew.
    pub fn restore(&self, receives: &impl ReceiveQueue) -> Result {
        self.0.kernel.as_ref().ok_or(EINVAL)?.restore(receives)
    }

    /// Whether a request that was posted in the error state has waited for longer than `timeout`.
    /// Consumers wait for that flush with no deadline.
    pub fn is_flush_overdue(&self, timeout: Delta) -> bool {
        matches!(&self.0.kernel, Some(kernel) if kernel.is_flush_overdue(timeout))
    }
}
