// SPDX-License-Identifier: GPL-2.0

//! A pointer to an object of the RDMA core that may exist before the object, and outlive it.

use crate::{
    bindings,
    sync::{new_spinlock_irq, SpinLockIrq},
};
use kernel::{
    prelude::*,
    sync::atomic::{Acquire, Atomic, Release},
};

/// A consumer's handler of asynchronous events.
pub(super) type EventHandler = Option<unsafe extern "C" fn(*mut bindings::ib_event, *mut c_void)>;

/// A pointer to a `C`, which is null until it is published and after it has been revoked.
///
/// # Invariants
///
/// `raw` is null or points to a valid `C`. It is revoked only with `in_use` held.
#[pin_data]
pub(super) struct RevocablePtr<C> {
    raw: Atomic<*mut C>,
    #[pin]
    in_use: SpinLockIrq<()>,
}

// SAFETY: The core's objects may be reported on from any thread.
unsafe impl<C> Send for RevocablePtr<C> {}
// SAFETY: The pointer is followed only with `in_use` held, or by those that revoking waits for.
unsafe impl<C> Sync for RevocablePtr<C> {}

/// Lockdep wants one address for a class's name, and each copy of a generic function has its own.
#[inline(never)]
fn new_lock() -> impl PinInit<SpinLockIrq<()>> {
    new_spinlock_irq!((), "rdma::RevocablePtr::in_use")
}

impl<C> RevocablePtr<C> {
    pub(super) fn null() -> impl PinInit<Self> {
        pin_init!(Self {
            raw: Atomic::new(core::ptr::null_mut()),
            in_use <- new_lock(),
        })
    }

    /// # Safety
    ///
    /// `raw` must stay valid until [`Self::revoke`] has returned.
    pub(super) unsafe fn publish(&self, raw: *mut C) {
        // INVARIANT: By the safety requirements.
        self.raw.store(raw, Release);
    }

    /// Calls `report` with the object, if there is one. Calls do not overlap.
    pub(super) fn with(&self, report: impl FnOnce(*mut C)) {
        let _in_use = self.in_use.lock();
        if let Some(raw) = self.address() {
            report(raw);
        }
    }

    /// The object's address, which nothing keeps valid.
    pub(super) fn address(&self) -> Option<*mut C> {
        Some(self.raw.load(Acquire)).filter(|raw| !raw.is_null())
    }

    /// Waits for a report in progress, and prevents any further one.
    pub(super) fn revoke(&self) {
        let _in_use = self.in_use.lock();
        self.raw.store(core::ptr::null_mut(), Release);
    }
}

/// Passes an event to a consumer's handler, if there is one.
///
/// # Safety
///
/// `handler`, `context` and `device` must be those of the valid object that `element` names. For a
/// queue pair, the caller must be able to sleep.
pub(super) unsafe fn deliver(
    handler: EventHandler,
    context: *mut c_void,
    device: *mut bindings::ib_device,
    element: bindings::ib_event__bindgen_ty_1,
    event: bindings::ib_event_type,
) {
    let mut event = bindings::ib_event {
        device,
        element,
        event,
    };
    if let Some(handler) = handler {
        // SAFETY: By the safety requirements.
        unsafe { handler(&mut event, context) };
    }
}
