// SPDX-License-Identifier: GPL-2.0

//! Linux 7.2.

use crate::bindings;
use kernel::{
    devres::Devres,
    pci,
    prelude::*,
    sync::lock::{spinlock::SpinLockBackend, Backend, Lock},
};

pub(crate) use bindings::{
    dma_data_direction_DMA_FROM_DEVICE as DMA_FROM_DEVICE,
    dma_data_direction_DMA_TO_DEVICE as DMA_TO_DEVICE,
    hrtimer_restart_HRTIMER_NORESTART as HRTIMER_NORESTART, irqreturn_IRQ_HANDLED as IRQ_HANDLED,
};

/// The type of most fields of `ib_device_attr`.
pub(crate) type DeviceLimit = c_int;

pub(crate) type DevresBar = Devres<pci::Bar<'static>>;

/// Only `#[vtable]` of later series names it.
#[cfg(kext_kunit)]
pub(crate) type LocalModule = ();

macro_rules! error_codes {
    ($($code:ident)*) => {$(
        #[doc = concat!("The error `", stringify!($code), "`.")]
        // SAFETY: An `Error` is nothing but a negated errno. It has no public `const` constructor.
        pub const $code: Error = unsafe { core::mem::transmute(-(bindings::$code as c_int)) };
    )*};
}

error_codes!(EBADMSG ECONNABORTED ENETDOWN ENETUNREACH ENOLINK EOPNOTSUPP EPROTO);

/// # Safety
///
/// `slot` must be valid for writes, and stay in place once it is initialised.
pub(crate) unsafe fn raw_try_init<T>(slot: *mut T, init: impl PinInit<T, Error>) -> Result {
    // SAFETY: Same requirements.
    unsafe { init.__pinned_init(slot) }
}

/// Defines the constant `$name` as a table of PCI IDs, by which the module is also loaded.
#[macro_export]
macro_rules! pci_device_table {
    ($name:ident, $ids:tt) => {
        ::kernel::pci_device_table!($name, MODULE_PCI_TABLE, (), $ids);
    };
}

/// The value of a parameter that `module!` has declared.
#[macro_export]
macro_rules! parameter {
    ($parameter:expr) => {
        *$parameter.value()
    };
}

#[inline]
pub(crate) fn dma_rmb() {
    // SAFETY: A barrier has no requirements.
    unsafe { bindings::dma_rmb() }
}

#[inline]
pub(crate) fn dma_mb() {
    // SAFETY: A barrier has no requirements.
    unsafe { bindings::dma_mb() }
}

/// A spinlock that keeps interrupts off while it is held. Guards may be dropped in any order.
pub type SpinLockIrq<T> = Lock<T, SpinLockIrqBackend>;

/// The backend of [`SpinLockIrq`].
pub struct SpinLockIrqBackend;

// SAFETY: It is `SpinLockBackend`, whose lock is merely taken with interrupts off.
unsafe impl Backend for SpinLockIrqBackend {
    type State = <SpinLockBackend as Backend>::State;
    type GuardState = ();

    unsafe fn init(
        lock: *mut Self::State,
        name: *const c_char,
        key: *mut kernel::bindings::lock_class_key,
    ) {
        // SAFETY: Same requirements.
        unsafe { SpinLockBackend::init(lock, name, key) }
    }

    unsafe fn lock(lock: *mut Self::State) {
        // SAFETY: Same requirements. `unlock` ends the hold.
        unsafe {
            bindings::hold_interrupts();
            SpinLockBackend::lock(lock)
        }
    }

    unsafe fn try_lock(lock: *mut Self::State) -> Option<()> {
        // SAFETY: Same requirements. The hold ends here, or else in `unlock`.
        unsafe {
            bindings::hold_interrupts();
            let taken = SpinLockBackend::try_lock(lock);
            if taken.is_none() {
                bindings::release_interrupts();
            }
            taken
        }
    }

    unsafe fn unlock(lock: *mut Self::State, state: &()) {
        // SAFETY: Same requirements, so this CPU has the hold that came with the lock.
        unsafe {
            SpinLockBackend::unlock(lock, state);
            bindings::release_interrupts();
        }
    }

    unsafe fn assert_is_held(lock: *mut Self::State) {
        // SAFETY: Same requirements.
        unsafe { SpinLockBackend::assert_is_held(lock) }
    }
}
