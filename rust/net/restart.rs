// SPDX-License-Identifier: GPL-2.0

//! Replacing one channel while the others run.
//!
//! The stack asks for that when a queue's memory changes: when an AF_XDP socket, a dma-buf or an
//! io_uring area is bound to it or unbound. [`Builder`](super::channel::Builder) picks the memory.
//!
//! C header: `include/net/netdev_queues.h`
//!
//! # Examples
//!
//! ```
//! use kext::net::{channel::Builder, Channel, Driver, OpsLocked};
//!
//! /// For `Restart::prepare`.
//! fn prepare<T: Driver>(
//!     dev: &OpsLocked<T>,
//!     index: u32,
//!     create_queues: impl FnOnce(Builder) -> Result<Channel<T>>,
//! ) -> Result<Channel<T>> {
//!     create_queues(Builder::new(dev, index, 256, 256)?)
//! }
//!
//! /// For `Restart::switch`.
//! fn switch<T: Driver>(
//!     dev: &OpsLocked<T>,
//!     channel: Channel<T>,
//!     steer_to_new_queues: impl FnOnce() -> Result,
//! ) -> Result {
//!     dev.replace_channel(channel, steer_to_new_queues)
//! }
//! ```

use super::{Driver, OpsLocked};
use crate::{bindings, error::ENETDOWN};
use kernel::prelude::*;

/// A driver that can replace one channel. It names [`Ops::ALL`] in [`Driver::RESTART`].
pub trait Restart: Driver {
    /// A channel that is ready to run, with what the driver keeps of it.
    type Prepared: Send;

    /// Builds a successor for channel `index`, which runs. It may be dropped unused.
    fn prepare(&self, dev: &OpsLocked<Self>, index: u32) -> Result<Self::Prepared>;

    /// Puts it in that channel's place, through [`OpsLocked::replace_channel`].
    fn switch(&self, dev: &OpsLocked<Self>, prepared: Self::Prepared) -> Result;

    /// All channels have been stopped, since one could not be replaced and its memory had to go.
    /// Sees to it that they are started again later.
    fn recover(&self);
}

/// The operations of [`Restart`] for driver `T`.
pub struct Ops<T: Driver> {
    pub(super) table: &'static bindings::netdev_queue_mgmt_ops,
    pub(super) restart: fn(&OpsLocked<T>, u32) -> Result,
    pub(super) recover: fn(&T),
}

/// What the stack holds for a queue. All zeros are `None`.
type Held<T> = Option<KBox<<T as Restart>::Prepared>>;

/// The stack calls these with the instance lock, and with zeroed room for a `Held` that only they
/// have touched since.
impl<T: Restart> Ops<T> {
    /// All of them.
    pub const ALL: Self = Self {
        table: &bindings::netdev_queue_mgmt_ops {
            ndo_queue_mem_size: size_of::<Held<T>>(),
            ndo_queue_mem_alloc: Some(Self::alloc),
            ndo_queue_mem_free: Some(Self::free),
            ndo_queue_start: Some(Self::start),
            ndo_queue_stop: Some(Self::stop),
            ..pin_init::zeroed()
        },
        restart: |dev, index| dev.driver().switch(dev, dev.driver().prepare(dev, index)?),
        recover: T::recover,
    };

    /// Runs a step of a replacement. The stack takes a memory provider away even if that fails, so
    /// the hardware must then be stopped. `ENETDOWN` tells the stack that it is.
    fn step(dev: &OpsLocked<T>, index: u32, f: impl FnOnce() -> Result) -> c_int {
        match f() {
            Ok(()) => 0,
            Err(_) if dev.has_stale_provider(index) => {
                dev.stop_channels();
                dev.driver().recover();
                ENETDOWN.to_errno()
            }
            Err(error) => error.to_errno(),
        }
    }

    /// # Safety
    ///
    /// Only for `ndo_queue_mem_alloc`.
    unsafe extern "C" fn alloc(
        dev: *mut bindings::net_device,
        _config: *mut bindings::netdev_queue_config,
        held: *mut c_void,
        index: c_int,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, held) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *held.cast::<Held<T>>()) };
        Self::step(dev, index as u32, || {
            if !dev.runs_channel(index as u32) {
                return Err(dev.refuse(ENETDOWN, fmt!("queue {index} does not run")));
            }
            *held = Some(KBox::new(
                dev.driver().prepare(dev, index as u32)?,
                GFP_KERNEL,
            )?);
            Ok(())
        })
    }

    /// # Safety
    ///
    /// Only for `ndo_queue_mem_free`.
    unsafe extern "C" fn free(_dev: *mut bindings::net_device, held: *mut c_void) {
        // SAFETY: By the contract.
        unsafe { *held.cast::<Held<T>>() = None };
    }

    /// The old channel runs on until its successor starts, and so also if that fails.
    extern "C" fn stop(
        _dev: *mut bindings::net_device,
        _held: *mut c_void,
        _index: c_int,
    ) -> c_int {
        0
    }

    /// # Safety
    ///
    /// Only for `ndo_queue_start`.
    unsafe extern "C" fn start(
        dev: *mut bindings::net_device,
        _config: *mut bindings::netdev_queue_config,
        held: *mut c_void,
        index: c_int,
    ) -> c_int {
        // SAFETY: By the contract.
        let (dev, held) = unsafe { (OpsLocked::<T>::from_raw(dev), &mut *held.cast::<Held<T>>()) };
        let switch = |prepared| dev.driver().switch(dev, KBox::into_inner(prepared));
        Self::step(dev, index as u32, || held.take().map_or(Ok(()), switch))
    }
}
