// SPDX-License-Identifier: GPL-2.0

//! The C callbacks of a [`Driver`].

use super::Driver;
use crate::{binding::Binding, bindings, tph};
use core::{marker::PhantomData, mem::offset_of, ptr};
use kernel::{
    dma::DmaMask,
    driver::{DriverLayout, RegistrationOps},
    error::{from_result, to_result},
    pci,
    prelude::*,
    sync::{
        atomic::{AtomicFlag, Relaxed},
        Arc,
    },
    types::{Opaque, ScopeGuard},
};

/// Registers `T` with the PCI core. Use it with `kernel::module_driver!`.
pub struct Adapter<T: Driver>(PhantomData<T>);

/// The driver data of a bound device. Fields drop in order: the driver tears down, then the
/// binding drops what the driver left.
struct Instance<T> {
    driver: T,
    open: OpenBinding,
    _tph: Option<tph::Requester>,
    /// Set while the system sleeps or goes down, when a late reset must not start the device.
    asleep: AtomicFlag,
}

/// Closes its binding when dropped.
struct OpenBinding(Arc<Binding>);

impl Drop for OpenBinding {
    fn drop(&mut self) {
        self.0.close();
    }
}

// SAFETY: `pci_driver` is `repr(C)` and embeds its `device_driver` at that offset. `remove` clears
// the driver data, so the driver core never finds any to drop.
unsafe impl<T: Driver> DriverLayout for Adapter<T> {
    type DriverType = kernel::bindings::pci_driver;
    type DriverData<'bound> = ();
    const DEVICE_DRIVER_OFFSET: usize = offset_of!(Self::DriverType, driver);
}

// SAFETY: `pci_unregister_driver` is valid after a successful `__pci_register_driver`.
unsafe impl<T: Driver> RegistrationOps for Adapter<T> {
    unsafe fn register(
        pdrv: &Opaque<Self::DriverType>,
        name: &'static CStr,
        module: &'static ThisModule,
    ) -> Result {
        // SAFETY: The structure is initialised, and nothing else sees it before it is registered.
        let driver = unsafe { &mut *pdrv.get() };
        driver.name = name.as_char_ptr();
        driver.id_table = T::ID_TABLE.as_ptr();
        driver.probe = Some(Self::probe);
        driver.remove = Some(Self::remove);
        driver.shutdown = Some(Self::shutdown);
        driver.err_handler = Self::ERROR_HANDLERS;
        driver.driver.pm = Self::PM_OPS;
        // SAFETY: The caller keeps `pdrv` pinned until `unregister`, and the rest is static.
        to_result(unsafe {
            bindings::__pci_register_driver(pdrv.get(), module.as_ptr(), name.as_char_ptr())
        })
    }

    unsafe fn unregister(pdrv: &Opaque<Self::DriverType>) {
        // SAFETY: The caller registered `pdrv`.
        unsafe { bindings::pci_unregister_driver(pdrv.get()) }
    }
}

impl<T: Driver> Adapter<T> {
    const ERROR_HANDLERS: &'static kernel::bindings::pci_error_handlers =
        &kernel::bindings::pci_error_handlers {
            error_detected: Some(Self::error_detected),
            slot_reset: Some(Self::slot_reset),
            reset_prepare: Some(Self::reset_prepare),
            reset_done: Some(Self::reset_done),
            ..pin_init::zeroed()
        };

    const PM_OPS: &'static kernel::bindings::dev_pm_ops = &kernel::bindings::dev_pm_ops {
        suspend: Some(Self::suspend),
        freeze: Some(Self::suspend),
        poweroff: Some(Self::suspend),
        resume: Some(Self::wake),
        thaw: Some(Self::wake),
        restore: Some(Self::wake),
        ..pin_init::zeroed()
    };

    /// # Safety
    ///
    /// Only the PCI core may call this, as `probe`.
    unsafe extern "C" fn probe(
        pdev: *mut bindings::pci_dev,
        _id: *const kernel::bindings::pci_device_id,
    ) -> c_int {
        from_result(|| {
            // SAFETY: The core passes a valid device, and `pci::Device` wraps it transparently.
            let device = unsafe { &*pdev.cast::<pci::Device>() };
            let dev = crate::binding::raw_device(device.as_ref());
            let mask = DmaMask::try_new(T::DMA_BITS)?;

            // SAFETY: The device is valid.
            if !unsafe { bindings::pci_device_is_present(pdev) } {
                dev_err!(device, "the device does not answer: it reads as all ones\n");
                return Err(ENODEV);
            }
            // SAFETY: The device is ours during probe, and no DMA call is running yet.
            to_result(unsafe { bindings::dma_set_mask_and_coherent(dev, mask.value()) })?;
            // SAFETY: As above. A PCI device has DMA parameters.
            unsafe { kernel::bindings::dma_set_max_seg_size(dev, T::DMA_SEGMENT_SIZE) };
            // SAFETY: As above.
            to_result(unsafe { bindings::pci_enable_device_mem(pdev) })?;
            // SAFETY: The device was just enabled, and this runs after the binding has closed.
            let enabled = ScopeGuard::new(|| unsafe { bindings::pci_disable_device(pdev) });

            // SAFETY: The device is locked here and in `remove`, the two places that drop this.
            let enable_tph = || unsafe { tph::Requester::enable(pdev) };
            let tph = T::STEERING_TAGS.then(enable_tph).flatten();

            // SAFETY: The device is bound, enabled and has its mask. `open` is dropped on the way
            // out of a failed probe, or else by `remove`.
            let open = OpenBinding(unsafe { Binding::open(device, tph.is_some()) }?);
            // An earlier kernel may have left the device running.
            open.0.stop_dma();
            // SAFETY: The device is valid. `slot_reset` restores this state.
            to_result(unsafe { bindings::pci_save_state(pdev) })?;

            let driver = T::probe(&open.0)?;
            let asleep = AtomicFlag::new(false);
            let instance = KBox::new(
                Instance {
                    driver,
                    open,
                    _tph: tph,
                    asleep,
                },
                GFP_KERNEL,
            )?;
            // SAFETY: The driver data belongs to the driver being bound.
            unsafe { bindings::dev_set_drvdata(dev, KBox::into_raw(instance).cast()) };
            enabled.dismiss();
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the PCI core may call this, as `remove`.
    unsafe extern "C" fn remove(pdev: *mut bindings::pci_dev) {
        // SAFETY: `probe` succeeded, so the driver data is its box. The device lock keeps out
        // every other callback.
        unsafe {
            let dev = &raw mut (*pdev).dev;
            let instance = bindings::dev_get_drvdata(dev).cast::<Instance<T>>();
            bindings::dev_set_drvdata(dev, ptr::null_mut());
            drop(KBox::from_raw(instance));
            bindings::pci_disable_device(pdev);
        }
    }

    /// # Safety
    ///
    /// `dev` must be a device of this driver whose device lock is held for `'a`.
    unsafe fn instance<'a>(dev: *mut bindings::device) -> Option<&'a Instance<T>> {
        // SAFETY: The driver data is null or the box that `probe` made, and `remove` needs the
        // device lock to free it.
        unsafe {
            bindings::dev_get_drvdata(dev)
                .cast::<Instance<T>>()
                .as_ref()
        }
    }

    /// # Safety
    ///
    /// `dev` must be a device of this driver whose device lock is held.
    unsafe fn pause(dev: *mut bindings::device, until_woken: bool) {
        // SAFETY: Same requirements.
        if let Some(instance) = unsafe { Self::instance(dev) } {
            if until_woken {
                instance.asleep.store(true, Relaxed);
            }
            instance.driver.pause();
            instance.open.0.stop_dma();
        }
    }

    /// # Safety
    ///
    /// `dev` must be a device of this driver whose device lock is held.
    unsafe fn resume(dev: *mut bindings::device) -> Result {
        // SAFETY: Same requirements.
        match unsafe { Self::instance(dev) } {
            Some(instance) if !instance.asleep.load(Relaxed) => instance.driver.resume(),
            _ => Ok(()),
        }
    }

    /// # Safety
    ///
    /// Only the PCI core may call this, as `shutdown`.
    unsafe extern "C" fn shutdown(pdev: *mut bindings::pci_dev) {
        // SAFETY: The core passes our device, locked.
        unsafe { Self::pause(&raw mut (*pdev).dev, true) }
    }

    /// # Safety
    ///
    /// Only the PCI core may call this, as `reset_prepare`.
    unsafe extern "C" fn reset_prepare(pdev: *mut bindings::pci_dev) {
        // SAFETY: The core passes our device, locked.
        unsafe { Self::pause(&raw mut (*pdev).dev, false) }
    }

    /// # Safety
    ///
    /// Only the PCI core may call this, as `reset_done`.
    unsafe extern "C" fn reset_done(pdev: *mut bindings::pci_dev) {
        // The core takes no result here, and the driver stays paused if this fails.
        // SAFETY: The core passes our device, locked.
        let _ = unsafe { Self::resume(&raw mut (*pdev).dev) };
    }

    /// # Safety
    ///
    /// Only the PCI core may call this, as `error_detected`.
    unsafe extern "C" fn error_detected(
        pdev: *mut bindings::pci_dev,
        state: bindings::pci_channel_state_t,
    ) -> bindings::pci_ers_result_t {
        // SAFETY: The core passes our device, locked.
        unsafe { Self::pause(&raw mut (*pdev).dev, false) };
        if state == bindings::pci_channel_io_perm_failure {
            bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT
        } else {
            bindings::pci_ers_result_PCI_ERS_RESULT_NEED_RESET
        }
    }

    /// # Safety
    ///
    /// Only the PCI core may call this, as `slot_reset`.
    unsafe extern "C" fn slot_reset(pdev: *mut bindings::pci_dev) -> bindings::pci_ers_result_t {
        // SAFETY: The core passes our device, locked.
        let resumed = unsafe {
            bindings::pci_restore_state(pdev);
            Self::resume(&raw mut (*pdev).dev)
        };
        match resumed {
            Ok(()) => bindings::pci_ers_result_PCI_ERS_RESULT_RECOVERED,
            Err(_) => bindings::pci_ers_result_PCI_ERS_RESULT_DISCONNECT,
        }
    }

    /// # Safety
    ///
    /// Only the PM core may call this, to put a device to sleep.
    unsafe extern "C" fn suspend(dev: *mut bindings::device) -> c_int {
        // SAFETY: The core passes our device, locked.
        unsafe { Self::pause(dev, true) };
        0
    }

    /// # Safety
    ///
    /// Only the PM core may call this, to wake a device.
    unsafe extern "C" fn wake(dev: *mut bindings::device) -> c_int {
        // SAFETY: The core passes our device, locked.
        if let Some(instance) = unsafe { Self::instance(dev) } {
            instance.asleep.store(false, Relaxed);
        }
        // SAFETY: As above.
        from_result(|| unsafe { Self::resume(dev) }.map(|()| 0))
    }
}
