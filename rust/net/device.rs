// SPDX-License-Identifier: GPL-2.0

//! Four views of a `struct net_device`, each allowing more than the last.
//!
//! C header: `include/linux/netdevice.h`

use super::{registration::Private, Driver, Features};
use crate::bindings;
use core::{marker::PhantomData, ops::Deref, ptr::NonNull};
use kernel::{
    device, fmt,
    prelude::*,
    sync::{
        aref::AlwaysRefCounted,
        atomic::{atomic_load, Relaxed},
    },
    types::{NotThreadSafe, Opaque},
};

/// An Ethernet address.
pub type MacAddress = [u8; bindings::ETH_ALEN as usize];

/// An Ethernet interface.
///
/// A counted reference holds up the interface's unregistration, so its holder must let go first.
///
/// # Invariants
///
/// The `struct net_device` was set up by a [`Registration`](super::Registration), and its parent is
/// bound.
#[repr(transparent)]
pub struct Device(Opaque<bindings::net_device>);

// SAFETY: A `struct net_device` may be released on any thread.
unsafe impl Send for Device {}

// SAFETY: The methods call functions that do their own locking, or make single reads.
unsafe impl Sync for Device {}

// SAFETY: The device is not freed before the count that `dev_hold` raises has dropped.
unsafe impl AlwaysRefCounted for Device {
    fn inc_ref(&self) {
        // SAFETY: The reference keeps the device alive.
        unsafe { bindings::dev_hold(self.as_raw()) };
    }

    unsafe fn dec_ref(this: NonNull<Self>) {
        // SAFETY: The caller gives up a count that it owns.
        unsafe { bindings::dev_put(this.cast().as_ptr()) };
    }
}

impl Device {
    /// The C structure.
    pub(crate) fn as_raw(&self) -> *mut bindings::net_device {
        self.0.get()
    }

    /// The device that does this interface's DMA.
    pub(super) fn raw_parent(&self) -> *mut bindings::device {
        // SAFETY: The device is valid, and its parent never changes.
        unsafe { (*self.as_raw()).dev.parent }
    }

    /// The device that this interface belongs to.
    pub fn parent(&self) -> &device::Device {
        // SAFETY: By the type invariant the parent outlives `self`.
        unsafe { device::Device::from_raw(self.raw_parent().cast()) }
    }

    /// The interface's present name, for messages.
    pub fn name(&self) -> impl fmt::Display {
        // SAFETY: The device is valid. A rename may race with the read, which at worst mixes the
        // two names.
        Name(unsafe { (&raw const (*self.as_raw()).name).read_volatile() })
    }

    /// Returns `error`, after a debug message with `reason`, which names the field at fault.
    ///
    /// It is for a refusal that has no [`Refusal`](super::Refusal) to carry a sentence to the user.
    #[cold]
    pub fn refuse(&self, error: Error, reason: fmt::Arguments<'_>) -> Error {
        crate::dev_dbg!(self.parent(), "{}: {}\n", self.name(), reason);
        error
    }

    /// The MTU.
    pub fn mtu(&self) -> u32 {
        // SAFETY: The device is valid, and the field is written with `WRITE_ONCE`.
        unsafe { atomic_load(&raw mut (*self.as_raw()).mtu, Relaxed) }
    }

    /// The features that are switched on.
    #[inline]
    pub fn features(&self) -> Features {
        // SAFETY: The device is valid, and the field is an aligned word.
        Features(unsafe { atomic_load(&raw mut (*self.as_raw()).features, Relaxed) })
    }

    /// The interface's present address.
    pub fn address(&self) -> MacAddress {
        // SAFETY: `dev_addr` points to at least `ETH_ALEN` bytes for the device's life. A change
        // may race with the read, which at worst mixes the two addresses.
        unsafe {
            (*self.as_raw())
                .dev_addr
                .cast::<MacAddress>()
                .read_volatile()
        }
    }

    /// Whether the interface is administratively up.
    pub fn is_running(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netif_running(self.as_raw()) }
    }

    /// Whether the link is up.
    pub fn has_carrier(&self) -> bool {
        // SAFETY: The device is valid.
        unsafe { bindings::netif_carrier_ok(self.as_raw()) }
    }

    /// How often the link has gone down.
    pub fn carrier_losses(&self) -> u32 {
        // SAFETY: The device is valid, and so is its count, which is an `atomic_t`.
        unsafe {
            bindings::atomic_read((&raw const (*self.as_raw()).carrier_down_count).cast()) as u32
        }
    }

    /// Tells the stack whether the link is up.
    pub fn set_carrier(&self, up: bool) {
        if up {
            // SAFETY: The device is valid.
            unsafe { bindings::netif_carrier_on(self.as_raw()) };
        } else {
            // SAFETY: The device is valid.
            unsafe { bindings::netif_carrier_off(self.as_raw()) };
        }
    }

    /// Has [`Driver::work`] called soon. Not for hard interrupt context.
    pub fn schedule_work(&self) {
        const ONLY_EVENT: c_ulong = 1;
        // SAFETY: The device is valid; the call does nothing once it is being unregistered.
        unsafe { bindings::netdev_work_sched(self.as_raw(), ONLY_EVENT) };
    }

    /// Gives transmit queue `queue` the watchdog's whole time again, as sending a packet would.
    pub fn restart_watchdog(&self, queue: u32) {
        if queue < self.max_transmit_queues() {
            // SAFETY: The device is valid and has this queue, and the store needs no lock.
            unsafe {
                bindings::txq_trans_cond_update(bindings::netdev_get_tx_queue(self.as_raw(), queue))
            };
        }
    }

    /// The number of queue pairs that the interface was allocated with.
    pub(super) fn max_queues(&self) -> u32 {
        // SAFETY: The device is valid, and the field never changes.
        unsafe { (*self.as_raw()).num_rx_queues }
    }

    /// The number of transmit queues that it was allocated with, counting those of the pairs.
    pub(super) fn max_transmit_queues(&self) -> u32 {
        // SAFETY: The device is valid, and the field never changes.
        unsafe { (*self.as_raw()).num_tx_queues }
    }

    /// The number of queue pairs in use.
    pub fn queues(&self) -> u32 {
        // SAFETY: The device is valid, and the field is an aligned word.
        unsafe { atomic_load(&raw mut (*self.as_raw()).real_num_rx_queues, Relaxed) }
    }

    /// The number of transmit queues in use: those of the pairs, and then the extra ones.
    pub fn transmit_queues(&self) -> u32 {
        // SAFETY: The device is valid, and the field is an aligned word.
        unsafe { atomic_load(&raw mut (*self.as_raw()).real_num_tx_queues, Relaxed) }
    }

    /// Sends each CPU's traffic to the queue that the same CPU is likeliest to serve (XPS), for
    /// the queues from `first` on.
    pub(super) fn set_default_xps(&self, first: u32) {
        // SAFETY: The parent is valid.
        let node = unsafe { bindings::dev_to_node(self.raw_parent()) };
        for queue in first..self.queues() {
            // SAFETY: The device is valid and has this queue, whose number fits in 16 bits. A
            // failure only leaves the queue to be chosen by hash.
            unsafe {
                let cpu = bindings::cpumask_of(bindings::cpumask_local_spread(queue, node));
                bindings::netif_set_xps_queue(self.as_raw(), cpu, queue as u16);
            }
        }
    }
}

struct Name([c_char; bindings::IFNAMSIZ as usize]);

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = CStr::from_bytes_until_nul(&self.0).unwrap_or_default();
        fmt::Display::fmt(name, f)
    }
}

/// An interface that `T` drives.
///
/// # Invariants
///
/// The device's private area holds a pointer to a live `Private<T>`.
#[repr(transparent)]
pub struct Interface<T: Driver>(Device, PhantomData<T>);

impl<T: Driver> Interface<T> {
    /// # Safety
    ///
    /// `dev` must belong to a `Registration<T>` for `'a`.
    pub(super) unsafe fn from_raw<'a>(dev: *mut bindings::net_device) -> &'a Self {
        // SAFETY: The type is transparent, and the caller guarantees the invariants.
        unsafe { &*dev.cast() }
    }

    /// Where `dev` keeps the pointer to its `Private<T>`.
    pub(super) fn private_slot(dev: *mut bindings::net_device) -> *mut *const Private<T> {
        dev.wrapping_byte_add(core::mem::offset_of!(bindings::net_device, priv_))
            .cast()
    }

    pub(super) fn private(&self) -> &Private<T> {
        // SAFETY: By the type invariant.
        unsafe { &**Self::private_slot(self.as_raw()) }
    }

    /// The driver's data.
    pub fn driver(&self) -> &T {
        &self.private().driver
    }
}

impl<T: Driver> Deref for Interface<T> {
    type Target = Device;

    fn deref(&self) -> &Device {
        &self.0
    }
}

/// An interface, with proof that this thread holds its instance lock.
///
/// # Invariants
///
/// The thread that has a reference to it holds that lock.
#[repr(transparent)]
pub struct OpsLocked<T: Driver>(Interface<T>, NotThreadSafe);

impl<T: Driver> OpsLocked<T> {
    /// # Safety
    ///
    /// For `'a`, `dev` must belong to a `Registration<T>` and this thread must hold its lock.
    pub(super) unsafe fn from_raw<'a>(dev: *mut bindings::net_device) -> &'a Self {
        // SAFETY: The type is transparent, and the caller guarantees the invariants.
        unsafe { &*dev.cast() }
    }
}

impl<T: Driver> Deref for OpsLocked<T> {
    type Target = Interface<T>;

    fn deref(&self) -> &Interface<T> {
        &self.0
    }
}

/// An interface, with proof that this thread holds the RTNL and its instance lock.
///
/// # Invariants
///
/// The thread that has a reference to it holds both.
#[repr(transparent)]
pub struct Locked<T: Driver>(OpsLocked<T>);

impl<T: Driver> Locked<T> {
    /// # Safety
    ///
    /// For `'a`, `dev` must belong to a `Registration<T>` and this thread must hold both locks.
    pub(super) unsafe fn from_raw<'a>(dev: *mut bindings::net_device) -> &'a Self {
        // SAFETY: The type is transparent, and the caller guarantees the invariants.
        unsafe { &*dev.cast() }
    }

    /// Takes the instance lock, and runs `f` under it.
    ///
    /// # Safety
    ///
    /// `dev` must belong to a `Registration<T>`, and this thread must hold the RTNL alone.
    pub(super) unsafe fn with_lock<R>(
        dev: *mut bindings::net_device,
        f: impl FnOnce(&Self) -> R,
    ) -> R {
        // SAFETY: Guaranteed by the caller, and the lock is held while `f` runs.
        unsafe {
            bindings::netdev_lock(dev);
            let result = f(Self::from_raw(dev));
            bindings::netdev_unlock(dev);
            result
        }
    }

    /// Keeps the stack and user space away from hardware that is being reset, or lets them back.
    pub fn set_present(&self, present: bool) {
        if present {
            let dev = self.as_raw();
            // SAFETY: The device is valid, and both locks are held.
            unsafe {
                bindings::netif_device_attach(dev);
                // The stack drops changes to the address filters of an absent device. Setting the
                // flags to what they are has it ask for them again, and cannot fail.
                let flags = bindings::netif_get_flags(dev);
                bindings::netif_change_flags(dev, flags, core::ptr::null_mut());
            }
        } else {
            // SAFETY: The device is valid.
            unsafe { bindings::netif_device_detach(self.as_raw()) };
        }
    }
}

impl<T: Driver> Deref for Locked<T> {
    type Target = OpsLocked<T>;

    fn deref(&self) -> &OpsLocked<T> {
        &self.0
    }
}
