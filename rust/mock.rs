// SPDX-License-Identifier: GPL-2.0

//! What the KUnit suites use in place of a card and its driver.

use crate::{binding::Binding, bindings, sync::Completion};
use core::ops::Deref;
use kernel::{
    alloc::flags::__GFP_ZERO,
    error::to_result,
    pci,
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc,
    },
    time::Delta,
    types::ScopeGuard,
};

/// The binding of a PCI device that is on no bus. Dropping it unbinds.
///
/// The device counts as disconnected, so the PCI core makes no configuration access for it. Its DMA
/// addresses are physical ones.
pub(crate) struct Device(Arc<Binding>);

impl Device {
    pub(crate) fn new() -> Result<Self> {
        static COUNT: Atomic<u32> = Atomic::new(0);

        let pdev = KBox::<bindings::pci_dev>::new_uninit(GFP_KERNEL | __GFP_ZERO)?;
        let pdev = KBox::into_raw(pdev).cast::<bindings::pci_dev>();
        // SAFETY: The structure is zeroed and ours. From `device_initialize` on it is counted, and
        // `release` frees it. The guard gives up the first reference, and the binding has its own.
        // The device has its mask, and `drop` closes the binding.
        unsafe {
            let dev = &raw mut (*pdev).dev;
            (*pdev).error_state = bindings::pci_channel_io_perm_failure;
            (*pdev).dma_mask = u64::MAX;
            (*dev).dma_mask = &raw mut (*pdev).dma_mask;
            (*dev).coherent_dma_mask = u64::MAX;
            (*dev).release = Some(Self::release);
            bindings::device_initialize(dev);
            let _first = ScopeGuard::new(|| bindings::put_device(dev));
            let (format, number) = (c"kext-mock-%u".as_char_ptr(), COUNT.fetch_add(1, Relaxed));
            to_result(bindings::dev_set_name(dev, format, number))?;
            let binding = Binding::open(&*pdev.cast::<pci::Device>(), false)?;
            to_result(bindings::device_add(dev))?;
            Ok(Self(binding))
        }
    }

    /// Unbinds, and returns what is left.
    pub(crate) fn unbind(self) -> Arc<Binding> {
        self.0.clone()
    }

    /// # Safety
    ///
    /// Only for `release` of a device that [`Device::new`] made.
    unsafe extern "C" fn release(dev: *mut bindings::device) {
        // SAFETY: The device lies in a `pci_dev` from `kmalloc`, and its last reference has gone.
        unsafe { bindings::kfree(kernel::container_of!(dev, bindings::pci_dev, dev).cast()) };
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        self.0.close();
        // SAFETY: The device was added, and the binding has a reference to it.
        unsafe { bindings::device_del(self.0.raw_device()) };
    }
}

impl Deref for Device {
    type Target = Arc<Binding>;

    fn deref(&self) -> &Arc<Binding> {
        &self.0
    }
}

/// The order in which things happened, as decimal digits. Clones share it. Works in any context.
#[derive(Clone)]
pub(crate) struct Events(Arc<EventsInner>);

#[pin_data]
struct EventsInner {
    digits: Atomic<u64>,
    #[pin]
    recorded: Completion,
}

impl Events {
    pub(crate) fn new() -> Result<Self> {
        let inner = pin_init!(EventsInner {
            digits: Atomic::new(0),
            recorded <- Completion::new(),
        });
        Ok(Self(Arc::pin_init(inner, GFP_KERNEL)?))
    }

    /// Appends `digit`, which is from 1 to 9.
    pub(crate) fn record(&self, digit: u64) {
        let mut digits = self.get();
        let append = |digits: u64| digits.wrapping_mul(10).wrapping_add(digit);
        while let Err(now) = self.0.digits.cmpxchg(digits, append(digits), Full) {
            digits = now;
        }
        self.0.recorded.complete();
    }

    /// A value that records `digit` when it is dropped.
    pub(crate) fn on_drop(&self, digit: u64) -> impl Send + Sync + 'static {
        let events = self.clone();
        ScopeGuard::new(move || events.record(digit))
    }

    pub(crate) fn get(&self) -> u64 {
        self.0.digits.load(Relaxed)
    }

    /// Waits for one event that has not been waited for.
    pub(crate) fn wait(&self) -> Result {
        self.0.recorded.wait_timeout(Delta::from_secs(30))
    }
}

/// A delay that no test lasts.
pub(crate) const NEVER: Delta = Delta::from_secs(3600);
