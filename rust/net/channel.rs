// SPDX-License-Identifier: GPL-2.0

//! Channels, and swapping one set of them for another.
//!
//! Everything that can fail for want of memory happens while a channel is built, when it is not yet
//! part of the interface. A set that runs is only disturbed once its successor is complete.
//!
//! # Examples
//!
//! Resizing the rings of an interface that is up. After a failure the old channels still run.
//!
//! ```
//! use kext::net::{channel::Builder, Channel, Driver, Locked};
//!
//! fn resize<T: Driver>(
//!     dev: &Locked<T>,
//!     entries: u32,
//!     create_queues: impl Fn(Builder) -> Result<Channel<T>>,
//!     steer_to_new_queues: impl FnOnce() -> Result,
//! ) -> Result {
//!     let mut channels = KVec::new();
//!     for index in 0..dev.queues() {
//!         let builder = Builder::new(dev, index, entries, entries)?;
//!         channels.push(create_queues(builder)?, GFP_KERNEL)?;
//!     }
//!     dev.start_channels(channels, steer_to_new_queues)
//! }
//! ```

mod set;

use super::{
    napi::{self, Handler},
    rx, tx, xdp, xsk, Device, Driver, Interface, OpsLocked,
};
use crate::bindings;
use core::{cell::UnsafeCell, mem, ptr};
use kernel::{
    new_spinlock,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc, SpinLock,
    },
};
pub(super) use set::Set;

/// The kernel's parts of a channel, before the driver has added its own.
pub struct Builder {
    queue: rx::Queue,
    socket: Option<xsk::Pool>,
    ring: tx::Ring,
    napi: Arc<napi::Instance>,
    index: u32,
    receives: bool,
    dev: ARef<Device>,
}

impl Builder {
    /// Starts channel `index` of `dev`, with rings of these sizes. The second is a power of two.
    /// Without receive buffers it is an extra transmit queue.
    pub fn new<T: Driver>(
        dev: &OpsLocked<T>,
        index: u32,
        rx_buffers: u32,
        tx_packets: u32,
    ) -> Result<Self> {
        let socket = dev.socket(index).filter(|_| rx_buffers > 0);
        let dev: &Device = dev;
        // A pool points to its interface until that is unregistered, so a later one would dangle.
        // SAFETY: The device is valid, and its lock is held.
        let state = unsafe { (*dev.as_raw()).reg_state };
        if u32::from(state) != bindings::netdev_reg_state_NETREG_REGISTERED {
            return Err(dev.refuse(ENODEV, fmt!("a channel needs a registered interface")));
        }
        let receives = rx_buffers > 0;
        if receives && index >= dev.max_queues() {
            return Err(dev.refuse(EINVAL, fmt!("channel index {index} has no receive queue")));
        }
        // A poll always has a receive queue. An extra queue's stays empty, and borrows a number.
        let number = if receives { index } else { 0 };
        Ok(Self {
            ring: tx::Ring::new(dev, index, tx_packets)?,
            // SAFETY: The device is registered and locked, and has this queue.
            queue: unsafe {
                rx::Queue::new(dev, number, rx_buffers, socket.map(xsk::Socket::new))
            }?,
            socket,
            napi: napi::Instance::new()?,
            index,
            receives,
            dev: dev.into(),
        })
    }

    /// What the channel's interrupt handler calls.
    pub fn trigger(&self) -> napi::Trigger {
        napi::Trigger(self.napi.clone())
    }

    /// Gives the channel `pages` pages for payload, in at most as many buffers. Says whether it has
    /// them, which a channel with an AF_XDP socket never does.
    pub fn add_payload<T: Driver>(&mut self, dev: &OpsLocked<T>, pages: u32) -> Result<bool> {
        if dev.as_raw() != self.dev.as_raw() || !self.receives {
            return Err(dev.refuse(EINVAL, fmt!("only a receiving channel can have payload")));
        }
        // SAFETY: The device is locked and has this queue. It stays registered while we hold it.
        unsafe { self.queue.add_payload(dev, self.index, pages) }
    }

    /// The buffers of the receive rings, for filling those.
    pub fn buffers(&mut self) -> rx::Buffers<'_> {
        // SAFETY: The pools are not linked to a NAPI instance yet.
        unsafe { rx::Buffers::new(&mut self.queue, bindings::NET_GFP_PREFILL) }
    }

    /// Completes the channel. `irq` is only reported to user space.
    ///
    /// The driver's parts are always dropped before the buffers that the hardware was given, so
    /// the hardware must be stopped by the time that they are.
    pub fn build<T: Driver>(
        self,
        transmitter: T::Transmitter,
        handler: T::Napi,
        irq: u32,
    ) -> Result<Channel<T>> {
        let slot = KBox::new_uninit(GFP_KERNEL)?;
        let init = pin_init!(Inner {
            transmitter: UnsafeCell::new(transmitter),
            state <- new_spinlock!(NapiState { handler, program: None, queue: self.queue }),
            socket: self.socket,
            ring: self.ring,
            napi: self.napi,
            index: self.index,
            receives: self.receives,
            irq,
            dev: self.dev,
        });
        Ok(Channel(slot.write_pin_init(init)?))
    }
}

/// A transmit queue, a receive queue, and the NAPI instance that serves both.
pub struct Channel<T: Driver>(Pin<KBox<Inner<T>>>);

/// What only the poll uses.
struct NapiState<P> {
    handler: P,
    program: Option<ARef<xdp::Program>>,
    queue: rx::Queue,
}

/// The order of the fields is that of teardown.
#[pin_data(PinnedDrop)]
struct Inner<T: Driver> {
    /// Protected by the transmit queue's lock.
    transmitter: UnsafeCell<T::Transmitter>,
    /// NAPI alone does not give exclusion: once a poll has completed, the next may start on another
    /// CPU while the first still rearms. Taken with bottom halves off, and all but uncontended.
    #[pin]
    state: SpinLock<NapiState<T::Napi>>,
    /// The one that the receive queue was built for.
    socket: Option<xsk::Pool>,
    ring: tx::Ring,
    napi: Arc<napi::Instance>,
    index: u32,
    /// Whether the device has a receive queue of this index, and the channel serves it.
    receives: bool,
    irq: u32,
    dev: ARef<Device>,
}

#[pinned_drop]
impl<T: Driver> PinnedDrop for Inner<T> {
    fn drop(self: Pin<&mut Self>) {
        self.napi.wait_for_readers();
    }
}

/// Runs `f` with bottom halves off.
pub(super) fn with_bh_disabled<R>(f: impl FnOnce() -> R) -> R {
    // SAFETY: Balanced below.
    unsafe { bindings::local_bh_disable() };
    let result = f();
    // SAFETY: Balances the call above.
    unsafe { bindings::local_bh_enable() };
    result
}

impl<T: Driver> Inner<T> {
    /// # Safety
    ///
    /// Only for the poll of an instance that [`Inner::attach`] added.
    unsafe extern "C" fn poll(napi: *mut bindings::napi_struct, budget: c_int) -> c_int {
        // SAFETY: `napi` starts an `Instance`, which points to its channel while it is enabled.
        let this = unsafe {
            &*(*napi.cast::<napi::Instance>())
                .channel
                .load(Relaxed)
                .cast::<Self>()
        };
        // Netpoll may have interrupted the lock's holder.
        let state = match budget {
            0 => this.state.try_lock(),
            _ => Some(this.state.lock()),
        };
        let Some(mut state) = state else { return 0 };
        // SAFETY: Nothing is moved out of the lock.
        let state = unsafe { state.as_mut().get_unchecked_mut() };

        // SAFETY: A set takes only the channels of its own interface.
        let dev = unsafe { Interface::<T>::from_raw(this.dev.as_raw()) };
        let mut poll = napi::Poll {
            dev: &this.dev,
            napi: &this.napi,
            budget,
            queue: &mut state.queue,
            features: this.dev.features(),
            stamps_frames: dev.private().timestamps.stamps_receives(),
            program: state.program.as_deref(),
            ring: &this.ring,
            transmitter: &this.transmitter,
            needs_doorbell: false,
            needs_redirect_flush: false,
        };
        let done = state.handler.poll(&mut poll).min(poll.budget()) as c_int;
        poll.flush();
        // SAFETY: This is the instance's poll, and it has not used up its budget.
        if done < budget && unsafe { bindings::napi_complete_done(napi, done) } {
            state.handler.rearm();
        }
        done
    }

    /// Gives `f` what the poll uses. `f` must neither sleep nor allocate from the pools.
    fn with_napi_state<R>(&self, f: impl FnOnce(&mut NapiState<T::Napi>) -> R) -> R {
        // SAFETY: Nothing that is pinned is moved out of the lock: the driver's handler never is.
        with_bh_disabled(|| f(unsafe { self.state.lock().as_mut().get_unchecked_mut() }))
    }

    fn set_program(&self, program: Option<ARef<xdp::Program>>) {
        drop(self.with_napi_state(|state| mem::replace(&mut state.program, program)));
    }

    /// Names `napi` to user space as the instance that serves the channel's queues.
    ///
    /// # Safety
    ///
    /// The instance lock must be held, and `napi` must be null or stay added until it is replaced
    /// here.
    unsafe fn set_queue_napi(&self, napi: *mut bindings::napi_struct) {
        let rx = bindings::netdev_queue_type_NETDEV_QUEUE_TYPE_RX;
        let tx = bindings::netdev_queue_type_NETDEV_QUEUE_TYPE_TX;
        for kind in [self.receives.then_some(rx), Some(tx)]
            .into_iter()
            .flatten()
        {
            // SAFETY: The device has this queue; the rest is up to the caller.
            unsafe { bindings::netif_queue_set_napi(self.dev.as_raw(), self.index, kind, napi) };
        }
    }

    /// Makes `channel`, or nothing, the one that this channel's transmit queue feeds.
    ///
    /// # Safety
    ///
    /// `slot` must be the queue's, and no channel of this queue may be enabled.
    unsafe fn install(&self, slot: &Atomic<*mut c_void>, channel: *const Self) {
        let queue = self.ring.queue();
        // SAFETY: The queue is valid. The limits restart along with the ring, and the ring that
        // goes will never report a completion again.
        with_bh_disabled(|| unsafe {
            tx::with_lock(queue, || {
                slot.store(channel.cast_mut().cast(), Relaxed);
                bindings::netdev_tx_reset_queue(queue);
            })
        });
    }

    /// Makes the channel part of its interface, still disabled.
    ///
    /// # Safety
    ///
    /// The instance lock must be held, `slot` must be the queue's and empty, and the channel must
    /// be new. It must be detached before it is dropped.
    unsafe fn attach(&self, slot: &Atomic<*mut c_void>) {
        let (dev, napi) = (self.dev.as_raw(), self.napi.as_raw());
        self.napi
            .channel
            .store(ptr::from_ref(self).cast_mut().cast(), Relaxed);
        let pools = self.with_napi_state(|state| state.queue.pools());
        // SAFETY: The instance is pinned and has never been added, the device has a configuration
        // for each of its queues, and from here on only the poll allocates from the pools.
        unsafe {
            bindings::netif_napi_add_config_locked(
                dev,
                napi,
                Some(Self::poll),
                self.index as c_int,
            );
            bindings::netif_napi_set_irq_locked(napi, self.irq as c_int);
            for pool in pools.into_iter().flatten() {
                bindings::page_pool_enable_direct_recycling(pool, napi);
            }
            self.set_queue_napi(napi);
            self.install(slot, self);
        }
    }

    /// # Safety
    ///
    /// The instance lock must be held, and the channel must be attached to `slot` and disabled.
    unsafe fn detach(&self, slot: &Atomic<*mut c_void>) {
        let pools = self.with_napi_state(|state| state.queue.pools());
        // SAFETY: Guaranteed by the caller. Every way to the instance is cut before it is deleted,
        // so the grace period that follows covers them all.
        unsafe {
            self.install(slot, ptr::null());
            for pool in pools.into_iter().flatten() {
                bindings::page_pool_disable_direct_recycling(pool);
            }
            self.set_queue_napi(ptr::null_mut());
            self.napi.delete();
        }
    }

    /// # Safety
    ///
    /// The channel must be attached and disabled, and the instance lock held. Its socket must stay
    /// bound until it is dropped, and any other channel that has run with that must have gone.
    unsafe fn enable(&self) {
        self.with_napi_state(|state| {
            if let Some((socket, info)) = state.queue.socket() {
                // SAFETY: Guaranteed by the caller, and the queue keeps both together.
                unsafe { socket.activate(info) };
            }
        });
        // SAFETY: Guaranteed by the caller.
        unsafe { bindings::napi_enable_locked(self.napi.as_raw()) };
        // An interrupt that came while it was disabled is lost.
        with_bh_disabled(|| napi::Trigger(self.napi.clone()).schedule());
    }
}
