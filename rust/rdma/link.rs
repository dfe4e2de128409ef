// SPDX-License-Identifier: GPL-2.0

//! A pointer to an object of the RDMA core that may outlive the object.

use crate::bindings;
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, SpinLockIrq,
    },
};

/// Names a queue, and is never given to another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct QueueId(u64);

impl QueueId {
    pub(super) fn new() -> Self {
        static NEXT: Atomic<u64> = Atomic::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// A consumer's handler of asynchronous events.
pub(super) type EventHandler = Option<unsafe extern "C" fn(*mut bindings::ib_event, *mut c_void)>;

/// A revocable pointer to a `C`, with facts `T` that stay true after it is revoked.
///
/// # Invariants
///
/// `raw` is null or points to a valid `C`. It changes only to null, with `in_use` held.
#[pin_data]
pub(super) struct Link<C, T> {
    raw: Atomic<*mut C>,
    #[pin]
    in_use: SpinLockIrq<()>,
    pub(super) facts: T,
}

// SAFETY: The core's objects may be reported on from any thread.
unsafe impl<C, T: Send> Send for Link<C, T> {}
// SAFETY: The pointer is followed only with `in_use` held.
unsafe impl<C, T: Sync> Sync for Link<C, T> {}

impl<C, T> Link<C, T> {
    /// Calls `report` with the object unless it has been revoked. Calls do not overlap.
    pub(super) fn with(&self, report: impl FnOnce(*mut C)) {
        let _in_use = self.in_use.lock();
        if let Some(raw) = self.address() {
            report(raw);
        }
    }

    /// The object's address, which nothing keeps valid.
    pub(super) fn address(&self) -> Option<*mut C> {
        Some(self.raw.load(Relaxed)).filter(|raw| !raw.is_null())
    }
}

/// Revokes a [`Link`] when dropped.
pub(super) struct Anchor<C, T>(pub(super) Arc<Link<C, T>>);

impl<C, T> Anchor<C, T> {
    /// # Safety
    ///
    /// `raw` must stay valid until the anchor is dropped.
    pub(super) unsafe fn new(raw: *mut C, facts: T) -> Result<Self> {
        // INVARIANT: By the safety requirements, and since dropping the anchor revokes the link.
        let link = pin_init!(Link {
            raw: Atomic::new(raw),
            in_use <- new_spinlock_irq!((), "rdma::Link::in_use"),
            facts,
        });
        Arc::pin_init(link, GFP_KERNEL).map(Self)
    }

    /// Waits for a report in progress, and prevents any further one.
    pub(super) fn revoke(&self) {
        let _in_use = self.0.in_use.lock();
        self.0.raw.store(core::ptr::null_mut(), Relaxed);
    }
}

impl<C, T> Drop for Anchor<C, T> {
    fn drop(&mut self) {
        self.revoke();
    }
}

/// The Rust side of a queue: its anchor, which is dropped first, and the driver's data.
#[pin_data]
pub(super) struct Anchored<C, F, T> {
    pub(super) anchor: Anchor<C, F>,
    #[pin]
    pub(super) driver: T,
}

impl<C, F, T> Anchored<C, F, T> {
    pub(super) fn new(
        anchor: Anchor<C, F>,
        driver: impl PinInit<T, Error>,
    ) -> impl PinInit<Self, Error> {
        try_pin_init!(Self { anchor, driver <- driver })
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
