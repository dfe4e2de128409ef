// SPDX-License-Identifier: GPL-2.0

//! Debug messages that dynamic debug can turn on.
//!
//! C header: [`include/linux/dev_printk.h`](srctree/include/linux/dev_printk.h)

pub use crate::{refuse, refuse_device};

use crate::{binding::raw_device, bindings};
use kernel::{device::Device, fmt::Arguments};

/// Logs a debug message about a device, as C's `dev_dbg` does.
///
/// The `kernel` crate's macro of this name prints nothing unless the kernel was built with Rust's
/// debug assertions. This one obeys dynamic debug, for which a module has a single call site:
///
/// ```text
/// echo 'module scenic +p' >/sys/kernel/debug/dynamic_debug/control
/// ```
///
/// # Examples
///
/// ```
/// use kext::{binding::Binding, dev_dbg};
///
/// fn check_depth(binding: &Binding, depth: u32) -> Result {
///     if !depth.is_power_of_two() {
///         dev_dbg!(binding.device(), "depth {} is not a power of two\n", depth);
///         return Err(EINVAL);
///     }
///     Ok(())
/// }
/// ```
#[macro_export]
macro_rules! dev_dbg {
    ($dev:expr, $($message:tt)*) => {
        $crate::log::debug($dev.as_ref(), ::kernel::prelude::fmt!($($message)*))
    };
}

/// Logs with [`dev_dbg!`](crate::dev_dbg) why a request is refused, and evaluates to its error.
///
/// # Examples
///
/// ```
/// use kext::{binding::Binding, log::refuse};
///
/// fn check_depth(binding: &Binding, depth: u32) -> Result {
///     if depth > 4096 {
///         return Err(refuse!(binding.device(), EINVAL, "depth {} is above 4096", depth));
///     }
///     Ok(())
/// }
/// ```
#[macro_export]
macro_rules! refuse {
    ($dev:expr, $error:expr, $($reason:tt)+) => {{
        $crate::dev_dbg!($dev, "{}\n", ::kernel::prelude::fmt!($($reason)+));
        $error
    }};
}

/// Logs as an error why probe does not take a binding's device, and evaluates to `ENODEV`.
///
/// # Examples
///
/// ```
/// use kext::{binding::Binding, log::refuse_device};
///
/// fn check_revision(binding: &Binding) -> Result {
///     match binding.pci().revision_id() {
///         1 => Ok(()),
///         other => Err(refuse_device!(binding, "revision {other} is not supported")),
///     }
/// }
/// ```
#[macro_export]
macro_rules! refuse_device {
    ($binding:expr, $($cause:tt)+) => {{
        ::kernel::dev_err!($binding.device(), "refused: {}\n", ::kernel::prelude::fmt!($($cause)+));
        ::kernel::error::code::ENODEV
    }};
}

/// Use [`dev_dbg!`](crate::dev_dbg).
#[cold]
pub fn debug(dev: &Device, message: Arguments<'_>) {
    // SAFETY: The device is valid, and the helper's `%pA` takes a pointer to an `Arguments`.
    unsafe { bindings::dev_dbg(raw_device(dev), core::ptr::from_ref(&message).cast()) };
}
