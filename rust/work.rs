// SPDX-License-Identifier: GPL-2.0

//! Work items that can be delayed and cancelled, and that cannot outlive the driver.
//!
//! C header: [`include/linux/workqueue.h`](srctree/include/linux/workqueue.h)
//!
//! # Examples
//!
//! A task that checks the device every second.
//!
//! ```
//! use kernel::{sync::Arc, time::Delta};
//! use kext::{
//!     binding::{Binding, Registered},
//!     pci::Bar,
//!     work::new_work,
//! };
//!
//! fn start_monitor(binding: &Arc<Binding>, registers: Bar) -> Result<Registered> {
//!     let work = new_work!()?;
//!     let again = work.clone();
//!     let attached = work.attach(binding, move || {
//!         if registers.read32(0) != u32::MAX {
//!             again.schedule_after(Delta::from_secs(1));
//!         }
//!     })?;
//!     work.schedule();
//!     Ok(attached)
//! }
//! ```

pub use crate::new_work;

use crate::{
    binding::{Binding, Registered},
    sync::to_jiffies,
};
use core::cell::UnsafeCell;
use kernel::{
    bindings,
    prelude::*,
    sync::{
        atomic::{Acquire, AtomicFlag, Release},
        Arc, LockClassKey,
    },
    time::Delta,
    types::Opaque,
};

/// Makes a [`Work`] with lock classes of its own.
#[macro_export]
macro_rules! new_work {
    () => {
        $crate::work::Work::new(
            ::kernel::optional_name!(),
            ::kernel::static_lock_class!(),
            ::kernel::static_lock_class!(),
        )
    };
}

/// A trigger for a task that runs in process context, never twice at once.
///
/// The trigger is made first, so that it can be stored in the data that the task will use. It
/// does nothing except while a task is attached.
#[derive(Clone)]
pub struct Work(Arc<Inner>);

/// # Invariants
///
/// `work` is disabled, and so neither pending nor running, unless an [`Attachment`] exists.
/// `task` changes only while `work` is disabled, by the one thread that set `attached`.
#[repr(C)]
#[pin_data]
struct Inner {
    #[pin]
    work: Opaque<bindings::delayed_work>,
    attached: AtomicFlag,
    task: UnsafeCell<Option<KBox<dyn Fn() + Send>>>,
}

// SAFETY: A C work item is tied to no thread, and the task is `Send`.
unsafe impl Send for Inner {}
// SAFETY: The workqueue functions synchronise themselves. By the invariants, and since a work item
// never runs twice at once, one thread at a time reaches `task`.
unsafe impl Sync for Inner {}

impl Inner {
    /// # Safety
    ///
    /// Only a workqueue may call this, for the work item of an `Inner`.
    unsafe extern "C" fn run(work: *mut bindings::work_struct) {
        const_assert!(core::mem::offset_of!(bindings::delayed_work, work) == 0);
        // SAFETY: `work` is the first field of the first field of an `Inner`, which its
        // `Attachment` keeps alive, with `task` unchanged, until this has returned.
        if let Some(task) = unsafe { &*(*work.cast::<Self>()).task.get() } {
            task();
        }
    }
}

/// Keeps a task attached. Dropping it cancels the task and waits for it.
pub(crate) struct Attachment(Arc<Inner>);

impl Drop for Attachment {
    fn drop(&mut self) {
        // SAFETY: `work` is initialised. Once it is disabled, `task` is ours to change.
        let task = unsafe {
            bindings::disable_delayed_work_sync(self.0.work.get());
            (*self.0.task.get()).take()
        };
        self.0.attached.store(false, Release);
        drop(task);
    }
}

impl Work {
    /// Use [`new_work!`].
    pub fn new(
        name: &'static CStr,
        work_key: Pin<&'static LockClassKey>,
        timer_key: Pin<&'static LockClassKey>,
    ) -> Result<Self> {
        let name = name.as_char_ptr();
        let init = move |slot: *mut bindings::delayed_work| {
            // SAFETY: `slot` is pinned and valid for writes; the name and the keys are static.
            // INVARIANT: The item starts disabled.
            unsafe {
                slot.write_bytes(0, 1);
                let work = &raw mut (*slot).work;
                bindings::init_work_with_key(
                    work,
                    Some(Inner::run),
                    false,
                    name,
                    work_key.as_ptr(),
                );
                bindings::timer_init_key(
                    &raw mut (*slot).timer,
                    Some(bindings::delayed_work_timer_fn),
                    bindings::TIMER_IRQSAFE,
                    name,
                    timer_key.as_ptr(),
                );
                bindings::disable_delayed_work(slot);
            }
        };
        let inner = pin_init!(Inner {
            work <- Opaque::ffi_init(init),
            attached: AtomicFlag::new(false),
            task: UnsafeCell::new(None),
        });
        Ok(Self(Arc::pin_init(inner, GFP_KERNEL)?))
    }

    /// Makes the trigger run `task`. Dropping the result cancels the task and waits for it.
    /// Fails with `EBUSY` if a task is attached.
    pub fn attach(
        &self,
        binding: &Arc<Binding>,
        task: impl Fn() + Send + 'static,
    ) -> Result<Registered> {
        // SAFETY: The binding drops its guards before the unbind ends.
        binding.register(|_| unsafe { self.attach_unbound(task) })
    }

    /// Like [`Work::attach`], for a task that uses memory which its owner is about to free. Dropping
    /// a [`Registered`] would not wait for the task while an unbind is doing so.
    ///
    /// # Safety
    ///
    /// The result must be dropped before the module is unloaded.
    pub(crate) unsafe fn attach_unbound(
        &self,
        task: impl Fn() + Send + 'static,
    ) -> Result<Attachment> {
        let task: KBox<dyn Fn() + Send> = KBox::new(task, GFP_KERNEL)?;
        if self.0.attached.xchg(true, Acquire) {
            return Err(EBUSY);
        }
        // SAFETY: This thread set `attached`, and `work` is still disabled.
        unsafe {
            *self.0.task.get() = Some(task);
            bindings::enable_delayed_work(self.0.work.get());
        }
        Ok(Attachment(self.0.clone()))
    }

    /// Runs the task soon, even if it was due later. Works in any context.
    pub fn schedule(&self) {
        // SAFETY: `work` is initialised, and is queued only while an `Attachment` keeps it alive.
        unsafe { bindings::mod_delayed_work_on(ANY_CPU, queue(), self.0.work.get(), 0) };
    }

    /// Runs the task after `delay`, unless it is already due. Works in any context.
    pub fn schedule_after(&self, delay: Delta) {
        let delay = to_jiffies(delay);
        // SAFETY: As in `schedule`.
        unsafe { bindings::queue_delayed_work_on(ANY_CPU, queue(), self.0.work.get(), delay) };
    }
}

// CAST: It is `NR_CPUS`, far below `c_int::MAX`.
const ANY_CPU: c_int = bindings::wq_misc_consts_WORK_CPU_UNBOUND as c_int;

fn queue() -> *mut bindings::workqueue_struct {
    // SAFETY: The pointer is set once, early in boot.
    unsafe { bindings::system_dfl_wq }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_work)]
mod tests {
    use super::*;
    use crate::mock::{self, Events, NEVER};

    fn attach(
        work: &Work,
        binding: &Arc<Binding>,
        events: &Events,
        digit: u64,
    ) -> Result<Registered> {
        let events = events.clone();
        work.attach(binding, move || events.record(digit))
    }

    /// Whether scheduling `work` queues it. It is not left queued.
    fn can_be_queued(work: &Work) -> bool {
        work.schedule_after(NEVER);
        // SAFETY: The item is initialised.
        unsafe { bindings::cancel_delayed_work(work.0.work.get()) }
    }

    #[test]
    fn scheduling_brings_a_delayed_task_forward() -> Result {
        let (device, events, work) = (mock::Device::new()?, Events::new()?, new_work!()?);
        let _attached = attach(&work, &device, &events, 1)?;
        work.schedule_after(NEVER);
        work.schedule();
        events.wait()?;
        assert_eq!(events.get(), 1);
        Ok(())
    }

    #[test]
    fn only_an_attached_task_is_queued() -> Result {
        let (device, events, work) = (mock::Device::new()?, Events::new()?, new_work!()?);
        assert!(!can_be_queued(&work));
        let attached = attach(&work, &device, &events, 1)?;
        assert!(can_be_queued(&work));
        drop(attached);
        assert!(!can_be_queued(&work));
        Ok(())
    }

    #[test]
    fn one_task_is_attached_at_a_time() -> Result {
        let (device, events, work) = (mock::Device::new()?, Events::new()?, new_work!()?);
        let first = attach(&work, &device, &events, 1)?;
        assert_eq!(attach(&work, &device, &events, 2).err(), Some(EBUSY));
        drop(first);
        let _third = attach(&work, &device, &events, 3)?;
        work.schedule();
        events.wait()?;
        assert_eq!(events.get(), 3);
        Ok(())
    }

    #[test]
    fn unbind_cancels_the_task() -> Result {
        let (device, events, work) = (mock::Device::new()?, Events::new()?, new_work!()?);
        let _attached = attach(&work, &device, &events, 1)?;
        work.schedule_after(NEVER);
        device.unbind();
        assert!(!can_be_queued(&work));
        assert_eq!(events.get(), 0);
        Ok(())
    }
}
