// SPDX-License-Identifier: GPL-2.0

//! The lock for registers that a card's functions share.

use crate::bindings;
use kernel::sync::{Mutex, MutexGuard};

/// The right to use registers that other functions reach too, until it is dropped.
///
/// One lock serves all devices of the module, since in a virtual machine nothing tells which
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
    /// Takes the lock. May sleep.
    pub fn lock() -> Self {
        // SAFETY: The mutex is static and initialised, and both bindings lay it out as C does.
        let mutex = unsafe { Mutex::from_raw(bindings::module_mutex().cast()) };
        Self {
            _guard: mutex.lock(),
        }
    }
}
