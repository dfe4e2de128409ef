// SPDX-License-Identifier: GPL-2.0

//! Linux 7.3.

use crate::bindings::{dma_data_direction, irqreturn};
use kernel::{
    bindings::hrtimer_restart,
    sync::barrier::{self, Full, Read},
};

pub use kernel::{error::code::*, sync::SpinLockIrq};

pub(crate) use kernel::pci::DevresBar;
#[cfg(not(kext_net_only))]
pub(crate) use pin_init::raw_try_init;

/// The type of most fields of `ib_device_attr`.
pub(crate) type DeviceLimit = u32;

pub(crate) const DMA_TO_DEVICE: dma_data_direction = dma_data_direction::DMA_TO_DEVICE;
pub(crate) const DMA_FROM_DEVICE: dma_data_direction = dma_data_direction::DMA_FROM_DEVICE;
pub(crate) const HRTIMER_NORESTART: hrtimer_restart = hrtimer_restart::HRTIMER_NORESTART;
pub(crate) const IRQ_HANDLED: irqreturn = irqreturn::IRQ_HANDLED;

/// Defines the constant `$name` as a table of PCI IDs, by which the module is also loaded.
#[macro_export]
macro_rules! pci_device_table {
    ($name:ident, $ids:tt) => {
        ::kernel::pci_device_table!($name, (), $ids);
    };
}

/// The value of a parameter that `module!` has declared.
#[macro_export]
macro_rules! parameter {
    ($parameter:expr) => {
        $parameter.value()
    };
}

#[inline]
pub(crate) fn dma_rmb() {
    barrier::dma_mb(Read);
}

#[inline]
pub(crate) fn dma_mb() {
    barrier::dma_mb(Full);
}

/// The owner of every `#[vtable]` in the KUnit suites, which `module!` would define.
#[cfg(kext_kunit)]
pub(crate) struct LocalModule;

#[cfg(kext_kunit)]
impl kernel::ModuleMetadata for LocalModule {
    const NAME: &'static core::ffi::CStr = c"kext_kunit";
    const THIS_MODULE: kernel::ThisModule = {
        // SAFETY: Null stands for built-in code, and no suite leaves anything registered.
        unsafe { kernel::ThisModule::from_ptr(core::ptr::null_mut()) }
    };
}
