// SPDX-License-Identifier: GPL-2.0

//! High-resolution timers that can be started from any context, and cannot outlive the driver.
//!
//! C header: [`include/linux/hrtimer.h`](srctree/include/linux/hrtimer.h)
//!
//! # Examples
//!
//! Polling a channel whose hardware may not interrupt.
//!
//! ```
//! use kernel::{sync::Arc, time::Delta};
//! use kext::{binding::Binding, net::napi::Trigger, timer::Timer};
//!
//! fn poll_soon(binding: &Arc<Binding>, napi: Trigger) -> Result<Timer> {
//!     let timer = Timer::new(binding, move || napi.schedule())?;
//!     timer.start(Delta::from_micros(20));
//!     Ok(timer)
//! }
//! ```

use crate::binding::{Binding, Registered};
use kernel::{
    bindings,
    prelude::*,
    revocable::Revocable,
    sync::{
        atomic::{AtomicFlag, Full},
        Arc,
    },
    time::Delta,
    types::{Opaque, ScopeGuard},
};

const MODE: bindings::hrtimer_mode = bindings::hrtimer_mode_HRTIMER_MODE_REL;

/// Runs a task in hard interrupt context after a delay. Dropping it cancels that, and may sleep.
pub struct Timer {
    inner: Arc<Revocable<Inner>>,
    _registered: Registered,
}

/// # Invariants
///
/// `timer` is set up to call [`Inner::expired`].
#[repr(C)]
#[pin_data(PinnedDrop)]
struct Inner {
    #[pin]
    timer: Opaque<bindings::hrtimer>,
    due: AtomicFlag,
    task: KBox<dyn Fn() + Send + Sync>,
}

// SAFETY: A C timer is tied to no thread, and the task is `Send`.
unsafe impl Send for Inner {}
// SAFETY: The timer functions synchronise themselves, and the task is `Sync`.
unsafe impl Sync for Inner {}

impl Inner {
    /// # Safety
    ///
    /// Only the timer core may call this, for the timer of an `Inner`.
    unsafe extern "C" fn expired(timer: *mut bindings::hrtimer) -> bindings::hrtimer_restart {
        // SAFETY: `timer` is the first field of an `Inner`, whose drop waits for this call.
        let this = unsafe { &*timer.cast::<Self>() };
        // Fully ordered, so the task sees what was done before a start that found the timer due.
        this.due.xchg(false, Full);
        (this.task)();
        crate::series::HRTIMER_NORESTART
    }
}

#[pinned_drop]
impl PinnedDrop for Inner {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The timer is set up. It has been revoked, so nothing starts it again.
        unsafe { bindings::hrtimer_cancel(self.timer.get()) };
    }
}

impl Timer {
    /// Makes a timer for `task`, which must not sleep. It does nothing once the device is unbound.
    pub fn new(binding: &Arc<Binding>, task: impl Fn() + Send + Sync + 'static) -> Result<Self> {
        let task: KBox<dyn Fn() + Send + Sync> = KBox::new(task, GFP_KERNEL)?;
        let set_up = |slot| {
            // CAST: The clock's number is 1.
            let clock = bindings::CLOCK_MONOTONIC as bindings::clockid_t;
            // SAFETY: `slot` is pinned and valid for writes.
            unsafe { bindings::hrtimer_setup(slot, Some(Inner::expired), clock, MODE) }
        };
        let inner = pin_init!(Inner {
            timer <- Opaque::ffi_init(set_up),
            due: AtomicFlag::new(false),
            task,
        });
        let inner = Arc::pin_init(Revocable::new(inner), GFP_KERNEL)?;
        let registered = binding.register(|_| {
            let inner = inner.clone();
            Ok(ScopeGuard::new(move || {
                inner.revoke();
            }))
        })?;
        Ok(Self {
            inner,
            _registered: registered,
        })
    }

    /// Runs the task after `delay`, unless it is already due. Works in any context.
    pub fn start(&self, delay: Delta) {
        // The timer core takes a negative delay for an overflow, and would never run the task.
        let delay = delay.as_nanos().max(0);
        self.inner.try_access_with(|inner| {
            if !inner.due.xchg(true, Full) {
                // SAFETY: The timer is set up, and is cancelled only after this access has ended.
                unsafe { bindings::hrtimer_start_range_ns(inner.timer.get(), delay, 0, MODE) };
            }
        });
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_timer)]
mod tests {
    use super::*;
    use crate::mock::{self, Events, NEVER};

    /// A timer whose task records 1 when it runs, and 2 when it is dropped.
    fn timer(binding: &Arc<Binding>, events: &Events) -> Result<Timer> {
        let (events, dropped) = (events.clone(), events.on_drop(2));
        Timer::new(binding, move || {
            let _owned = &dropped;
            events.record(1);
        })
    }

    #[test]
    fn runs_once_for_each_start_even_with_a_negative_delay() -> Result {
        let (device, events) = (mock::Device::new()?, Events::new()?);
        let timer = timer(&device, &events)?;
        for micros in [100, -100] {
            timer.start(Delta::from_micros(micros));
            events.wait()?;
        }
        drop(timer);
        assert_eq!(events.get(), 112);
        Ok(())
    }

    #[test]
    fn unbind_cancels_and_drops_the_task() -> Result {
        let (device, events) = (mock::Device::new()?, Events::new()?);
        let timer = timer(&device, &events)?;
        timer.start(NEVER);
        device.unbind();
        assert_eq!(events.get(), 2);
        timer.start(Delta::ZERO);
        drop(timer);
        assert_eq!(events.get(), 2);
        Ok(())
    }
}
