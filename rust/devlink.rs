// SPDX-License-Identifier: GPL-2.0

//! A devlink instance with device information, run-time parameters, flashing and one health
//! reporter.
//!
//! C header: [`include/net/devlink.h`](srctree/include/net/devlink.h)
//!
//! # Examples
//!
//! ```
//! use kernel::sync::{
//!     atomic::{Atomic, Relaxed},
//!     Arc,
//! };
//! use kext::{
//!     binding::Binding,
//!     devlink::{self, Info, Kind, Parameter, Report, Value},
//!     netlink::ExtAck,
//! };
//!
//! struct Card {
//!     rate: Atomic<u32>,
//! }
//!
//! impl devlink::Operations for Card {
//!     type Key = ();
//!
//!     const REPORTER: &'static CStr = c"card";
//!     const GRACE_PERIOD_MS: u64 = 500;
//!
//!     fn info(&self, info: &mut Info) -> Result {
//!         info.running_version(c"fw", fmt!("{}.{}", 1, 0))
//!     }
//!
//!     fn parameters(&self) -> impl Iterator<Item = ((), Parameter)> {
//!         [((), Parameter { name: c"rate", kind: Kind::U32 })].into_iter()
//!     }
//!
//!     fn parameter(&self, (): ()) -> Value<'_> {
//!         Value::U32(self.rate.load(Relaxed))
//!     }
//!
//!     fn set_parameter(&self, (): (), value: Value<'_>, extack: &mut ExtAck) -> Result {
//!         let Value::U32(rate @ 1..=100) = value else {
//!             return Err(extack.refuse(ERANGE, fmt!("the rate goes from 1 to 100")));
//!         };
//!         self.rate.store(rate, Relaxed);
//!         Ok(())
//!     }
//!
//!     fn flash(&self, _: Option<&CStr>, _image: &[u8], extack: &mut ExtAck) -> Result {
//!         Err(extack.refuse(EOPNOTSUPP, fmt!("the card has no flash")))
//!     }
//!
//!     fn diagnose(&self, report: &mut Report) -> Result {
//!         report.number(c"rate", self.rate.load(Relaxed).into());
//!         Ok(())
//!     }
//!
//!     fn recover(&self) -> Result {
//!         self.rate.store(100, Relaxed);
//!         Ok(())
//!     }
//! }
//!
//! fn report_an_error(binding: &Arc<Binding>) -> Result {
//!     let card = Card { rate: Atomic::new(100) };
//!     let (_registered, reporter) = devlink::register(binding, card)?;
//!     reporter.report(c"a command has timed out")
//! }
//! ```

mod callbacks;
mod message;
mod parameter;

pub use message::{Info, Report};
pub use parameter::{Kind, Parameter, Value};

use crate::{
    binding::{Binding, Registered},
    bindings,
    netlink::ExtAck,
};
use callbacks::Callbacks;
use core::ptr::{self, NonNull};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};

/// What a driver shows through devlink. The methods may sleep, and run under the instance's lock.
pub trait Operations: Send + Sync + 'static {
    /// What the driver knows a parameter by.
    type Key: Copy + Send + Sync;

    /// The name of the health reporter.
    const REPORTER: &'static CStr;

    /// An error this soon after a recovery is left for the administrator, so resets cannot loop.
    const GRACE_PERIOD_MS: u64;

    /// Answers `devlink dev info`.
    fn info(&self, info: &mut Info) -> Result;

    /// The device's parameters, each with its key. They are asked for once, without the lock.
    fn parameters(&self) -> impl Iterator<Item = (Self::Key, Parameter)>;

    /// The value of a parameter.
    fn parameter(&self, key: Self::Key) -> Value<'_>;

    /// Sets a parameter to `value`, which is of its kind and otherwise unchecked.
    fn set_parameter(&self, key: Self::Key, value: Value<'_>, extack: &mut ExtAck) -> Result;

    /// Answers `devlink dev flash`, with the file that the firmware loader has found. A `component`
    /// is one that [`Info::running_component`] has named.
    fn flash(&self, component: Option<&CStr>, image: &[u8], extack: &mut ExtAck) -> Result;

    /// Describes the device as it is now: for `devlink health diagnose`, and as the dump that is
    /// kept of an error.
    fn diagnose(&self, report: &mut Report) -> Result;

    /// Brings the device back after an error.
    fn recover(&self) -> Result;
}

/// The C health reporter, for as long as it exists.
struct ReporterSlot(Option<NonNull<bindings::devlink_health_reporter>>);

// SAFETY: A reporter is tied to no thread.
unsafe impl Send for ReporterSlot {}

/// The health reporter of an instance. It does nothing once the instance is gone.
///
/// Its methods sleep, and must not be called from [`Operations`].
#[derive(Clone)]
pub struct Reporter(Arc<Mutex<ReporterSlot>>);

impl Reporter {
    /// Records an error. Unless the administrator has said otherwise, this keeps a dump and calls
    /// [`Operations::recover`], whose result it returns.
    pub fn report(&self, what: &CStr) -> Result {
        let slot = self.0.lock();
        let reporter = slot.0.ok_or(ENODEV)?.as_ptr();
        // SAFETY: The reporter is not destroyed while its slot is locked.
        to_result(unsafe {
            bindings::devlink_health_report(reporter, what.as_char_ptr(), ptr::null_mut())
        })
    }

    /// Records that the device works again.
    pub fn set_healthy(&self) {
        let healthy = bindings::devlink_health_reporter_state_DEVLINK_HEALTH_REPORTER_STATE_HEALTHY;
        let slot = self.0.lock();
        if let Some(reporter) = slot.0 {
            // SAFETY: The reporter is not destroyed while its slot is locked.
            unsafe { bindings::devlink_health_reporter_state_update(reporter.as_ptr(), healthy) }
        }
    }
}

/// Registers a devlink instance for the device, served by `driver`.
pub fn register<T: Operations>(
    binding: &Arc<Binding>,
    driver: T,
) -> Result<(Registered, Reporter)> {
    let reporter = Reporter(Arc::pin_init(new_mutex!(ReporterSlot(None)), GFP_KERNEL)?);
    let registered = binding.register(|_| {
        let mut instance = Instance::allocate(binding, driver, reporter.clone())?;
        instance.add_parameters()?;
        instance.add_reporter()?;
        // SAFETY: The instance is valid and complete, and `drop` unregisters it.
        unsafe { bindings::devlink_register(instance.raw.as_ptr()) };
        instance.registered = true;
        Ok(instance)
    })?;
    Ok((registered, reporter))
}

/// What the private area of an instance points to.
struct Private<T: Operations> {
    driver: T,
    parameters: KVec<(T::Key, Parameter)>,
}

/// # Invariants
///
/// `raw` is an allocated instance whose private area holds a pointer to `private`. `parameters`,
/// `reporter` and `registered` tell exactly what has been added to it.
struct Instance<T: Operations> {
    raw: NonNull<bindings::devlink>,
    private: Pin<KBox<Private<T>>>,
    parameters: KVec<bindings::devlink_param>,
    reporter: Reporter,
    registered: bool,
}

// SAFETY: `T` and its keys are `Send`, and any thread may unregister and free an instance.
unsafe impl<T: Operations> Send for Instance<T> {}

impl<T: Operations> Instance<T> {
    fn allocate(binding: &Binding, driver: T, reporter: Reporter) -> Result<Self> {
        let mut parameters = KVec::new();
        for parameter in driver.parameters() {
            parameters.push(parameter, GFP_KERNEL)?;
        }
        let private = KBox::pin(Private { driver, parameters }, GFP_KERNEL)?;
        // SAFETY: The operations and the namespace are static, and the device is valid.
        let raw = unsafe {
            bindings::devlink_alloc_ns(
                Callbacks::<T>::OPS,
                size_of::<*const Private<T>>(),
                (&raw mut kernel::bindings::init_net).cast(),
                binding.raw_device(),
            )
        };
        let raw = NonNull::new(raw).ok_or(ENOMEM)?;
        // SAFETY: The private area has room for a pointer, and is aligned for one.
        unsafe {
            bindings::devlink_priv(raw.as_ptr())
                .cast::<*const Private<T>>()
                .write(&*private)
        };
        Ok(Self {
            raw,
            private,
            parameters: KVec::new(),
            reporter,
            registered: false,
        })
    }

    fn add_parameters(&mut self) -> Result {
        let mut all = KVec::new();
        for (index, (_, parameter)) in (0..).zip(&self.private.parameters) {
            all.push(Callbacks::<T>::raw_parameter(index, parameter), GFP_KERNEL)?;
        }
        // SAFETY: The instance is valid, and the array stays in place until `drop` removes it.
        to_result(unsafe {
            bindings::devlink_params_register(self.raw.as_ptr(), all.as_ptr(), all.len())
        })?;
        self.parameters = all;
        Ok(())
    }

    fn add_reporter(&mut self) -> Result {
        let raw = self.raw.as_ptr();
        // SAFETY: The instance is valid and outlives the reporter; the operations are static.
        let reporter = from_err_ptr(unsafe {
            bindings::devlink_health_reporter_create(raw, Callbacks::<T>::REPORTER_OPS, raw.cast())
        })?;
        self.reporter.0.lock().0 = NonNull::new(reporter);
        Ok(())
    }
}

impl<T: Operations> Drop for Instance<T> {
    fn drop(&mut self) {
        let raw = self.raw.as_ptr();
        let reporter = self.reporter.0.lock().0.take();
        // SAFETY: By the invariants each step undoes one that was done. Callbacks run only under
        // the instance's lock while it is registered, or in a report, so none outlasts this.
        unsafe {
            if self.registered {
                bindings::devlink_unregister(raw);
            }
            if let Some(reporter) = reporter {
                bindings::devlink_health_reporter_destroy(reporter.as_ptr());
            }
            bindings::devlink_params_unregister(
                raw,
                self.parameters.as_ptr(),
                self.parameters.len(),
            );
            bindings::devlink_free(raw);
        }
    }
}
