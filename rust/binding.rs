// SPDX-License-Identifier: GPL-2.0

//! The time for which a driver is bound to a device, and what is registered during it.
//!
//! A registration that undoes itself in `Drop` is unsound as a safe API: safe code may forget it,
//! and the kernel then calls into an unbound driver or an unloaded module. So the abstractions
//! keep such guards private and hand them to [`Binding::register`]. The driver gets a
//! [`Registered`] in return. Dropping that drops the guard; forgetting it only postpones that
//! until the PCI adapter closes the binding.
//!
//! # Examples
//!
//! Any guard can be tied to the bind. The order of the fields is that of teardown.
//!
//! ```
//! use kernel::{sync::Arc, types::ScopeGuard};
//! use kext::{
//!     binding::{Binding, Registered},
//!     pci::Bar,
//! };
//!
//! const CONTROL: usize = 0;
//!
//! struct Engine {
//!     _running: Registered,
//!     registers: Arc<Bar>,
//! }
//!
//! fn start(binding: &Arc<Binding>, registers: Arc<Bar>) -> Result<Engine> {
//!     let running = binding.register(|_| {
//!         let registers = registers.clone();
//!         registers.write32(CONTROL, 1);
//!         // This runs before the unbind ends, even if the `Engine` is forgotten.
//!         Ok(ScopeGuard::new(move || registers.write32(CONTROL, 0)))
//!     })?;
//!     Ok(Engine { _running: running, registers })
//! }
//! ```

use crate::{bindings, sync::Completion};
use kernel::prelude::*;
use kernel::{
    device::{Bound, Device},
    pci,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{
        aref::ARef,
        atomic::{Atomic, Full, Relaxed},
        new_condvar, new_mutex, Arc, CondVar, Mutex, MutexGuard,
    },
    types::ScopeGuard,
};

/// Set in [`Binding::users`] once the device no longer counts as bound.
const CLOSED: usize = 1;
/// What each running [`Binding::with_bound`] adds to [`Binding::users`].
const USER: usize = 2;

static NEXT_ID: Atomic<u64> = Atomic::new(0);

/// Tells a [`Binding`] from every other, also from earlier ones of the same device.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BindingId(u64);

/// One bind of a PCI device to its driver, from the start of probe to the end of remove.
///
/// # Invariants
///
/// The device is bound, enabled and has its DMA mask set until `close` returns, which
/// is only after every registered guard is dropped and every `with_bound` closure has returned.
#[pin_data]
pub struct Binding {
    pdev: ARef<pci::Device>,
    id: BindingId,
    steering_tags: bool,
    users: Atomic<usize>,
    #[pin]
    last_user_left: Completion,
    #[pin]
    registry: Mutex<Registry>,
    #[pin]
    registry_settled: CondVar,
    #[pin]
    config: Mutex<()>,
}

struct Registry {
    /// By age, oldest first.
    guards: RBTree<u64, KBox<dyn Send>>,
    next_key: u64,
    /// Guards being made or dropped, which happens outside the lock.
    in_transit: usize,
    closing: bool,
}

impl Binding {
    /// Starts a binding.
    ///
    /// # Safety
    ///
    /// `pdev` must be bound, be enabled and have its DMA mask set, and stay so until the caller
    /// has called [`Binding::close`], which it must do before the module is unloaded.
    pub(crate) unsafe fn open(pdev: &pci::Device, steering_tags: bool) -> Result<Arc<Self>> {
        Arc::pin_init(
            pin_init!(Self {
                pdev: pdev.into(),
                id: BindingId(NEXT_ID.fetch_add(1, Relaxed)),
                steering_tags,
                users: Atomic::new(0),
                last_user_left <- Completion::new(),
                registry <- new_mutex!(Registry {
                    guards: RBTree::new(),
                    next_key: 0,
                    in_transit: 0,
                    closing: false,
                }),
                registry_settled <- new_condvar!(),
                config <- new_mutex!(()),
            }),
            GFP_KERNEL,
        )
    }

    /// Drops every guard that is left, newest first, stops DMA and waits for all users.
    pub(crate) fn close(&self) {
        while let Some(guard) = self.take_newest() {
            drop(guard);
        }
        let config = self.lock_config();
        self.quiesce(&config);
        // Under the lock, so that nobody starts DMA again in between.
        let users = self.users.fetch_add(CLOSED, Full);
        drop(config);
        if users != 0 {
            self.last_user_left.wait();
        }
    }

    fn take_newest(&self) -> Option<KBox<dyn Send>> {
        let mut registry = self.registry.lock();
        registry.closing = true;
        while registry.in_transit != 0 {
            self.registry_settled.wait(&mut registry);
        }
        let key = *registry.guards.cursor_back()?.current().0;
        registry.guards.remove(&key)
    }

    pub(crate) fn id(&self) -> BindingId {
        self.id
    }

    /// The device, for logging. It may no longer be bound.
    pub fn device(&self) -> &Device {
        self.pci().as_ref()
    }

    /// The PCI device. It may no longer be bound.
    pub fn pci(&self) -> &pci::Device {
        &self.pdev
    }

    /// The C device, valid for as long as `self`.
    pub(crate) fn raw_device(&self) -> *mut bindings::device {
        raw_device(self.device())
    }

    /// The C PCI device, valid for as long as `self`.
    pub(crate) fn raw_pci(&self) -> *mut bindings::pci_dev {
        // CAST: `pci::Device` is a transparent wrapper of an `Opaque<pci_dev>`.
        core::ptr::from_ref(self.pci()).cast_mut().cast()
    }

    /// Serialises the changes to the device's configuration that take no lock themselves.
    pub(crate) fn lock_config(&self) -> MutexGuard<'_, ()> {
        self.config.lock()
    }

    /// Whether the device's TPH requester is on.
    pub fn has_steering_tags(&self) -> bool {
        self.steering_tags
    }

    /// The NUMA node of the device, or `NUMA_NO_NODE`.
    pub fn numa_node(&self) -> i32 {
        // SAFETY: The device is valid.
        unsafe { bindings::dev_to_node(self.raw_device()) }
    }

    /// Runs `f` while the device is bound, or fails with `ENODEV`. Works in any context.
    pub fn with_bound<R>(&self, f: impl FnOnce(&Device<Bound>) -> R) -> Result<R> {
        let mut users = self.users.load(Relaxed);
        loop {
            if users & CLOSED != 0 {
                return Err(ENODEV);
            }
            match self.users.cmpxchg(users, users + USER, Full) {
                Ok(_) => break,
                Err(now) => users = now,
            }
        }
        // SAFETY: `close` does not return while this user is counted.
        let result = f(unsafe { self.device().as_bound() });
        if self.users.fetch_sub(USER, Full) == CLOSED + USER {
            self.last_user_left.complete();
        }
        Ok(result)
    }

    /// Makes a guard with `register` and keeps it until the returned handle is dropped or the
    /// device is unbound, whichever is first. The device is bound for the guard's whole life,
    /// including its `Drop`. Fails with `ENODEV` once unbinding has begun. May sleep.
    pub fn register<G: Send + 'static>(
        self: &Arc<Self>,
        register: impl FnOnce(&Device<Bound>) -> Result<G>,
    ) -> Result<Registered> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let slot = KBox::<G>::new_uninit(GFP_KERNEL)?;

        let mut registry = self.registry.lock();
        if registry.closing {
            return Err(ENODEV);
        }
        registry.in_transit += 1;
        drop(registry);
        let _transit = ScopeGuard::new(|| self.end_transit());

        // SAFETY: `close` does not return while a guard is in transit.
        let guard = register(unsafe { self.device().as_bound() })?;
        let guard = KBox::<core::mem::MaybeUninit<G>>::write(slot, guard);

        let mut registry = self.registry.lock();
        let key = registry.next_key;
        registry.next_key += 1;
        registry
            .guards
            .insert(node.into_node(key, guard as KBox<dyn Send>));
        Ok(Registered {
            binding: self.clone(),
            key,
        })
    }

    fn release(&self, key: u64) {
        let mut registry = self.registry.lock();
        let Some(guard) = registry.guards.remove(&key) else {
            return;
        };
        registry.in_transit += 1;
        drop(registry);
        drop(guard);
        self.end_transit();
    }

    fn end_transit(&self) {
        self.registry.lock().in_transit -= 1;
        self.registry_settled.notify_all();
    }

    /// Lets the device master the bus.
    ///
    /// Call it only when the device holds no address from before the last [`Binding::stop_dma`],
    /// that is, after a reset: that memory may have been freed.
    pub fn start_dma(&self) -> Result {
        self.set_bus_master(&self.lock_config(), true)
    }

    /// Stops bus mastering and waits for the device's outstanding requests. After that, memory
    /// that it was given may be freed whatever state it is in. May sleep.
    pub fn stop_dma(&self) {
        self.quiesce(&self.lock_config());
    }

    fn quiesce(&self, config: &MutexGuard<'_, ()>) {
        // An error means that the binding is closed, and closing stopped DMA.
        if self.set_bus_master(config, false).is_err() {
            return;
        }
        // SAFETY: The device is valid, and these only read its configuration.
        unsafe {
            if bindings::pci_device_is_present(self.raw_pci()) {
                bindings::pci_wait_for_pending_transaction(self.raw_pci());
            }
        }
    }

    /// `pci_set_master` would also write `is_busmaster`, a bit field whose neighbours a reset
    /// changes under the device lock, and not every caller can take that lock. So the field stays
    /// clear. The PCI core reads it only for bridges, and for drivers without power management.
    fn set_bus_master(&self, _config: &MutexGuard<'_, ()>, on: bool) -> Result {
        assert_linux_series!(
            [(7, 2), (7, 3)],
            "check that drivers/pci still needs no `is_busmaster` of an endpoint with `dev_pm_ops`"
        );
        let register = bindings::PCI_COMMAND.try_into()?;
        let bit = u16::try_from(bindings::PCI_COMMAND_MASTER)?;
        // SAFETY: The device is valid and ours to configure while it is bound.
        self.with_bound(|_| unsafe {
            let mut command = 0;
            bindings::pci_read_config_word(self.raw_pci(), register, &mut command);
            let wanted = if on { command | bit } else { command & !bit };
            // A read that failed gives all ones, which must not be written back.
            if wanted != command && command != u16::MAX {
                bindings::pci_write_config_word(self.raw_pci(), register, wanted);
            }
        })
    }
}

/// The C device behind `dev`.
pub(crate) fn raw_device(dev: &Device) -> *mut bindings::device {
    // CAST: `Device` is a transparent wrapper of an `Opaque<device>`.
    core::ptr::from_ref(dev).cast_mut().cast()
}

/// Keeps a registration alive. Dropping it unregisters, and may sleep. If an unbind has begun to
/// do that, dropping this does not wait for it.
#[must_use = "dropping this unregisters at once"]
pub struct Registered {
    binding: Arc<Binding>,
    key: u64,
}

impl Drop for Registered {
    fn drop(&mut self) {
        self.binding.release(self.key);
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_binding)]
mod tests {
    use super::*;
    use crate::{
        mock::{self, Events},
        work::new_work,
    };
    use kernel::time::{delay::fsleep, Delta};

    #[test]
    fn dropping_a_registration_drops_its_guard_once() -> Result {
        let (device, events) = (mock::Device::new()?, Events::new()?);
        let registered = device.register(|_| Ok(events.on_drop(1)))?;
        assert_eq!(events.get(), 0);
        drop(registered);
        assert_eq!(events.get(), 1);
        device.unbind();
        assert_eq!(events.get(), 1);
        Ok(())
    }

    #[test]
    fn unbind_drops_the_remaining_guards_newest_first() -> Result {
        let (device, events) = (mock::Device::new()?, Events::new()?);
        let register = |digit| device.register(|_| Ok(events.on_drop(digit)));
        let registrations = [register(1)?, register(2)?, register(3)?];
        device.unbind();
        assert_eq!(events.get(), 321);
        drop(registrations);
        assert_eq!(events.get(), 321);
        Ok(())
    }

    #[test]
    fn a_failed_registration_does_not_hold_up_unbind() -> Result {
        let device = mock::Device::new()?;
        assert_eq!(device.register(|_| Err::<(), _>(EIO)).err(), Some(EIO));
        assert_eq!(device.registry.lock().in_transit, 0);
        Ok(())
    }

    #[test]
    fn during_unbind_a_guard_has_the_device_but_cannot_register() -> Result {
        let (device, events) = (mock::Device::new()?, Events::new()?);
        let (binding, seen) = (Arc::clone(&device), events.clone());
        let guard = ScopeGuard::new(move || {
            let _ = binding.with_bound(|_| seen.record(1));
            if binding.register(|_| Ok(seen.on_drop(9))).err() == Some(ENODEV) {
                seen.record(2);
            }
        });
        let _registered = device.register(|_| Ok(guard))?;
        device.unbind();
        assert_eq!(events.get(), 12);
        Ok(())
    }

    #[test]
    fn after_unbind_nothing_reaches_the_device() -> Result {
        let binding = mock::Device::new()?.unbind();
        assert_eq!(binding.with_bound(|_| ()), Err(ENODEV));
        assert_eq!(binding.register(|_| Ok(())).err(), Some(ENODEV));
        assert_eq!(binding.start_dma(), Err(ENODEV));
        Ok(())
    }

    #[test]
    fn unbind_waits_for_a_running_user() -> Result {
        let (device, other, events) = (mock::Device::new()?, mock::Device::new()?, Events::new()?);
        let (binding, seen, work) = (Arc::clone(&device), events.clone(), new_work!()?);
        let _attached = work.attach(&other, move || {
            let _ = binding.with_bound(|_| {
                seen.record(1);
                while binding.users.load(Relaxed) & CLOSED == 0 {
                    fsleep(Delta::from_millis(1));
                }
                // An unbind that did not wait would end meanwhile.
                fsleep(Delta::from_millis(50));
                seen.record(2);
            });
        })?;
        work.schedule();
        let started = events.wait();
        device.unbind();
        assert_eq!((started, events.get()), (Ok(()), 12));
        Ok(())
    }
}
