// SPDX-License-Identifier: GPL-2.0

//! The locks for registers that a card's functions share.

use crate::bindings;
use kernel::sync::{Mutex, MutexGuard};

/// The right to use registers that other functions reach too, until it is dropped.
///
/// Each lock serves all devices of the module, since in a virtual machine nothing tells which
/// functions are of one card.
///
/// # Examples
///
/// ```
/// use kext::pci::{Bar, SharedRegisters};
///
/// const INDEX: usize = 0x10;
/// const DATA: usize = 0x14;
///
/// fn read_indirect(registers: &Bar, index: u32) -> u32 {
///     let _shared = SharedRegisters::lock();
///     registers.write32(INDEX, index);
///     registers.read32(DATA)
/// }
/// ```
#[must_use = "dropping this unlocks at once"]
pub struct SharedRegisters {
    _guard: MutexGuard<'static, ()>,
}

impl SharedRegisters {
    /// Keeps other functions from a sequence of accesses that must not be interleaved. May sleep.
    pub fn lock() -> Self {
        Self::take(false)
    }

    /// Takes a second lock, which may nest inside the first. It is for registers that must not be
    /// accessed at all at times, such as during a reset. May sleep.
    pub fn lock_access() -> Self {
        Self::take(true)
    }

    fn take(is_inner: bool) -> Self {
        // SAFETY: The mutex is static and initialised, and both bindings lay it out as C does.
        let mutex = unsafe { Mutex::from_raw(bindings::module_mutex(is_inner).cast()) };
        Self {
            _guard: mutex.lock(),
        }
    }
}
