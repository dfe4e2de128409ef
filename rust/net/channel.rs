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

use super::{
    napi::{self, Handler},
    page_pool::{Page, Pool},
    skb::SkBuff,
    tx, xdp, Device, Driver, Interface, Locked,
};
use crate::{bindings, error::ENETDOWN};
use core::{cell::UnsafeCell, mem, ptr};
use kernel::{
    cpu::CpuId,
    error::to_result,
    new_mutex, new_spinlock,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Arc, Mutex, SpinLock,
    },
};

/// The kernel's parts of a channel, before the driver has added its own.
pub struct Builder {
    pool: Pool,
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
        dev: &Locked<T>,
        index: u32,
        rx_buffers: u32,
        tx_packets: u32,
    ) -> Result<Self> {
        let dev: &Device = dev;
        // A pool points to its interface until that is unregistered, so a later one would dangle.
        // SAFETY: The device is valid, and the RTNL is held.
        let state = unsafe { (*dev.as_raw()).reg_state };
        if u32::from(state) != bindings::netdev_reg_state_NETREG_REGISTERED {
            return Err(dev.refuse(ENODEV, fmt!("a channel needs a registered interface")));
        }
        let receives = rx_buffers > 0;
        if receives && index >= dev.max_queues() {
            return Err(dev.refuse(EINVAL, fmt!("channel index {index} has no receive queue")));
        }
        // A poll always has a pool. An extra queue's stays empty, and borrows a number. Its size is
        // not zero, which stands for a large default.
        let (queue, pages) = if receives {
            (index, rx_buffers)
        } else {
            (0, 1)
        };
        Ok(Self {
            ring: tx::Ring::new(dev, index, tx_packets)?,
            pool: Pool::new(dev, queue, pages)?,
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

    /// Allocates a buffer to fill the receive ring with.
    pub fn alloc_page(&mut self) -> Result<Page> {
        // SAFETY: The pool is not linked to a NAPI instance yet.
        unsafe { self.pool.alloc(bindings::NET_GFP_PREFILL) }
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
            state <- new_spinlock!(NapiState { handler, program: None, pool: self.pool }),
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
    pool: Pool,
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

        let mut poll = napi::Poll {
            dev: &this.dev,
            napi: &this.napi,
            budget,
            pool: &mut state.pool,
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

    /// Gives `f` what the poll uses. `f` must neither sleep nor allocate from the pool.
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
    /// The RTNL must be held, and `napi` must be null or stay added until it is replaced here.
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
    /// The RTNL must be held, `slot` must be the queue's and empty, and the channel must be new. It
    /// must be detached before it is dropped.
    unsafe fn attach(&self, slot: &Atomic<*mut c_void>) {
        let (dev, napi) = (self.dev.as_raw(), self.napi.as_raw());
        self.napi
            .channel
            .store(ptr::from_ref(self).cast_mut().cast(), Relaxed);
        let pool = self.with_napi_state(|state| state.pool.as_raw());
        // SAFETY: The instance is pinned and has never been added, the device has a configuration
        // for each of its queues, and from here on only the poll allocates from the pool.
        unsafe {
            bindings::netif_napi_add_config(dev, napi, Some(Self::poll), self.index as c_int);
            bindings::netif_napi_set_irq(napi, self.irq as c_int);
            bindings::page_pool_enable_direct_recycling(pool, napi);
            self.set_queue_napi(napi);
            self.install(slot, self);
        }
    }

    /// # Safety
    ///
    /// The RTNL must be held, and the channel must be attached to `slot` and disabled.
    unsafe fn detach(&self, slot: &Atomic<*mut c_void>) {
        let pool = self.with_napi_state(|state| state.pool.as_raw());
        // SAFETY: Guaranteed by the caller. Every way to the instance is cut before it is deleted,
        // so the grace period that follows covers them all.
        unsafe {
            self.install(slot, ptr::null());
            bindings::page_pool_disable_direct_recycling(pool);
            self.set_queue_napi(ptr::null_mut());
            self.napi.delete();
        }
    }

    /// # Safety
    ///
    /// The channel must be attached and disabled.
    unsafe fn enable(&self) {
        // SAFETY: Guaranteed by the caller.
        unsafe { bindings::napi_enable(self.napi.as_raw()) };
        // An interrupt that came while it was disabled is lost.
        with_bh_disabled(|| napi::Trigger(self.napi.clone()).schedule());
    }
}

/// What the RTNL's holder changes.
struct Running<T: Driver> {
    channels: KVec<Channel<T>>,
    program: Option<ARef<xdp::Program>>,
}

/// The channels of an interface.
///
/// # Invariants
///
/// - While `running` is unlocked, its channels are attached and enabled.
/// - `slots` has an entry for each transmit queue: null, or the `Inner<T>` attached there. The
///   queue's lock protects it.
#[pin_data]
pub(super) struct Set<T: Driver> {
    #[pin]
    running: Mutex<Running<T>>,
    slots: KVec<Atomic<*mut c_void>>,
}

impl<T: Driver> Set<T> {
    pub(super) fn new(queues: u32) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            running <- new_mutex!(Running { channels: KVec::new(), program: None }),
            slots: {
                let mut slots = KVec::with_capacity(queues as usize, GFP_KERNEL)?;
                for _ in 0..queues {
                    slots.push(Atomic::new(ptr::null_mut()), GFP_KERNEL)?;
                }
                slots
            },
        })
    }
}

impl<T: Driver> Unpin for Running<T> {}

impl<T: Driver> Interface<T> {
    /// The right to fill the ring of transmit queue `index`, if it has one.
    ///
    /// # Safety
    ///
    /// The queue's lock must be held for as long as the result lives.
    unsafe fn producer(&self, index: usize) -> Option<tx::Producer<'_, T::Transmitter>> {
        let channel = self.private().channels.slots.get(index)?.load(Relaxed);
        // SAFETY: The lock keeps the channel installed, and protects its transmitter.
        unsafe {
            let channel = channel.cast::<Inner<T>>().as_ref()?;
            Some(tx::Producer::new(&channel.ring, &channel.transmitter))
        }
    }

    /// Sends or drops `skb`, or gives it back if its ring is full.
    ///
    /// # Safety
    ///
    /// The lock of the queue that `skb` names must be held.
    pub(super) unsafe fn transmit(&self, skb: SkBuff) -> Result<(), SkBuff> {
        // SAFETY: Guaranteed by the caller.
        unsafe { self.producer(skb.queue()) }.map_or(Ok(()), |mut producer| producer.send(skb))
    }

    /// Posts `frames` up to the first that is refused, which is forgotten, and returns how many.
    ///
    /// # Safety
    ///
    /// Bottom halves must be off.
    pub(super) unsafe fn transmit_frames(
        &self,
        frames: impl Iterator<Item = xdp::Frame>,
        flush: bool,
    ) -> Result<c_int> {
        let index = CpuId::current()
            .as_u32()
            .checked_rem(self.queues())
            .ok_or(ENETDOWN)?;
        // SAFETY: The device has this queue.
        let queue = unsafe { bindings::netdev_get_tx_queue(self.as_raw(), index) };
        let send = || {
            // Its ring is full, or its hardware is being switched to another channel.
            // SAFETY: The queue is valid.
            if unsafe { bindings::netif_tx_queue_stopped(queue) } {
                return Ok(0);
            }
            // SAFETY: This runs under the queue's lock.
            let mut producer = unsafe { self.producer(index as usize) }.ok_or(ENETDOWN)?;
            let sent = frames
                .map(|frame| producer.post_frame(frame).map(xdp::Frame::into_raw))
                .take_while(Option::is_none)
                .count();
            if flush {
                producer.ring_doorbell();
            }
            Ok(sent as c_int)
        };
        // SAFETY: The queue is valid, and bottom halves are off.
        unsafe { tx::with_lock(queue, send) }
    }
}

impl<T: Driver> Locked<T> {
    fn resize(&self, pairs: u32, transmit_queues: u32) -> Result {
        let before = self.queues();
        // SAFETY: The device is valid, the RTNL is held, and the function checks the range.
        to_result(unsafe {
            bindings::netif_set_real_num_queues(self.as_raw(), transmit_queues, pairs)
        })?;
        self.set_default_xps(before);
        Ok(())
    }

    /// Sets the numbers of queue pairs and extra queues of an interface that has no channels.
    pub fn set_queues(&self, pairs: u32, extra: u32) -> Result {
        let running = self.private().channels.running.lock();
        if !running.channels.is_empty() {
            return Err(self.refuse(EBUSY, fmt!("the queue count is fixed while channels run")));
        }
        self.resize(pairs, pairs.checked_add(extra).ok_or(EINVAL)?)
    }

    /// Runs `channels`, which are in the order of their indices, in place of those that run now.
    /// Those that receive come first.
    ///
    /// `switch` points the hardware at the new set, while neither set runs. If it or anything else
    /// fails, the old set carries on.
    pub fn start_channels(
        &self,
        channels: KVec<Channel<T>>,
        switch: impl FnOnce() -> Result,
    ) -> Result {
        // Each channel has a queue of its own, so the counts fit.
        let pairs = channels.iter().filter(|channel| channel.0.receives).count() as u32;
        let belongs = |(channel, index): (&Channel<T>, u32)| {
            channel.0.index == index
                && channel.0.receives == (index < pairs)
                && channel.0.dev.as_raw() == self.as_raw()
        };
        if pairs == 0 || !channels.iter().zip(0..).all(belongs) {
            return Err(self.refuse(
                EINVAL,
                fmt!("channels are missing, foreign or out of order"),
            ));
        }
        let before = (self.queues(), self.transmit_queues());
        let after = (pairs, channels.len() as u32);
        self.replace_channels(channels, || {
            // Growing can fail and shrinking cannot, so this can always be undone.
            self.resize(before.0.max(after.0), before.1.max(after.1))?;
            let switched = switch();
            let (pairs, transmit_queues) = if switched.is_ok() { after } else { before };
            self.resize(pairs, transmit_queues)?;
            switched
        })
    }

    /// Stops the channels and drops them.
    pub fn stop_channels(&self) {
        self.stop_channels_with(|| ());
    }

    /// Like [`Self::stop_channels`], with a call to `halt` after their last use of the hardware and
    /// before their buffers are freed.
    pub fn stop_channels_with(&self, halt: impl FnOnce()) {
        // Nothing here can fail.
        let _ = self.replace_channels(KVec::new(), || {
            halt();
            Ok(())
        });
    }

    /// `channels` must be this interface's, in the order of their indices.
    fn replace_channels(
        &self,
        mut channels: KVec<Channel<T>>,
        switch: impl FnOnce() -> Result,
    ) -> Result {
        let set = &self.private().channels;
        let mut running = set.running.lock();
        for channel in &running.channels {
            // SAFETY: The channel is enabled, by the invariant of the set.
            unsafe { bindings::napi_disable(channel.0.napi.as_raw()) };
        }
        // SAFETY: The device is valid. With no poll running, nothing wakes the queues again.
        unsafe { bindings::netif_tx_disable(self.as_raw()) };

        let switched = switch();
        if switched.is_ok() {
            mem::swap(&mut running.channels, &mut channels);
            for (old, slot) in channels.iter().zip(&set.slots) {
                // SAFETY: The RTNL is held, and the channel was attached there and is disabled.
                unsafe { old.0.detach(slot) };
            }
            for (new, slot) in running.channels.iter().zip(&set.slots) {
                new.0.set_program(running.program.clone());
                // SAFETY: The RTNL is held and the slot was emptied. The channel is new, since none
                // that ran is ever handed out, and the set detaches it before dropping it.
                unsafe { new.0.attach(slot) };
            }
        }

        for channel in &running.channels {
            // SAFETY: The channel is attached, and is either new or was disabled above.
            unsafe { channel.0.enable() };
        }
        if !running.channels.is_empty() {
            // SAFETY: The device is valid.
            unsafe { bindings::netif_tx_wake_all_queues(self.as_raw()) };
        }
        switched
    }

    pub(super) fn program(&self) -> Option<ARef<xdp::Program>> {
        self.private().channels.running.lock().program.clone()
    }

    /// Has every channel, present or future, run `program`.
    pub(super) fn install_program(&self, program: Option<&xdp::Program>) {
        let mut running = self.private().channels.running.lock();
        running.program = program.map(ARef::from);
        for channel in &running.channels {
            channel.0.set_program(running.program.clone());
        }
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_net_channel)]
mod tests {
    use super::*;
    use crate::{
        mock::{self, Events},
        net::{
            mock::{self as net_mock, Nic},
            Registration,
        },
    };

    const RING: u32 = 16;

    /// Builds a channel for each index and number of receive buffers. The last is returned with its
    /// trigger, and records `digit` in `events` at each poll.
    fn build(
        dev: &Locked<Nic>,
        shapes: &[(u32, u32)],
        events: &Events,
        digit: u64,
    ) -> Result<(KVec<Channel<Nic>>, napi::Trigger)> {
        let (mut channels, mut trigger) = (KVec::new(), None);
        for (count, &(index, rx_buffers)) in (1..).zip(shapes) {
            let builder = Builder::new(dev, index, rx_buffers, RING)?;
            trigger = Some(builder.trigger());
            let events = if count == shapes.len() {
                events.clone()
            } else {
                Events::new()?
            };
            let channel = builder.build(Default::default(), net_mock::Napi(events, digit), 0)?;
            channels.push(channel, GFP_KERNEL)?;
        }
        Ok((channels, trigger.ok_or(EINVAL)?))
    }

    /// Runs `f` under the RTNL, and then stops the channels. A failed assertion ends its thread, so
    /// `f` must make none.
    fn with_interface<R>(f: impl FnOnce(&Locked<Nic>) -> Result<R>) -> Result<R> {
        let parent = mock::Device::new()?;
        let dev: Registration<Nic> = net_mock::register(&parent)?;
        dev.with_rtnl(|dev| {
            let result = f(dev);
            dev.stop_channels();
            result
        })
    }

    #[test]
    fn a_trigger_polls_only_a_running_channel() -> Result {
        let events = Events::new()?;
        let (before, stopped) = with_interface(|dev| {
            let (channels, trigger) = build(dev, &[(0, RING)], &events, 1)?;
            with_bh_disabled(|| trigger.schedule());
            let before = events.get();
            dev.start_channels(channels, || Ok(()))?;
            events.wait()?;
            with_bh_disabled(|| trigger.schedule());
            events.wait()?;
            dev.stop_channels();
            let stopped = events.get();
            with_bh_disabled(|| trigger.schedule());
            Ok((before, stopped))
        })?;
        assert_eq!(before, 0);
        assert_eq!(events.get(), stopped);
        Ok(())
    }

    #[test]
    fn a_failed_swap_leaves_the_old_set_running() -> Result {
        let (old, new) = (Events::new()?, Events::new()?);
        let (swapped, queues, polls) = with_interface(|dev| {
            let (channels, _) = build(dev, &[(0, RING)], &old, 1)?;
            dev.start_channels(channels, || Ok(()))?;
            let (channels, _) = build(dev, &[(0, RING), (1, RING)], &new, 2)?;
            let mut polls = 0;
            let swapped = dev.start_channels(channels, || {
                polls = old.get();
                Err(EIO)
            });
            Ok((swapped, dev.queues(), polls))
        })?;
        assert_eq!((swapped, queues), (Err(EIO), 1));
        assert!(old.get() != polls);
        assert_eq!(new.get(), 0);
        Ok(())
    }

    #[test]
    fn an_extra_queue_is_not_a_receive_queue() -> Result {
        let counts = with_interface(|dev| {
            let (channels, _) = build(dev, &[(0, RING), (1, RING), (2, 0)], &Events::new()?, 1)?;
            dev.start_channels(channels, || Ok(()))?;
            Ok((dev.queues(), dev.transmit_queues(), dev.set_queues(1, 0)))
        })?;
        assert_eq!(counts, (2, 3, Err(EBUSY)));
        Ok(())
    }

    #[test]
    fn a_malformed_set_never_runs() -> Result {
        let events = Events::new()?;
        let beyond = u32::from(net_mock::MAX_QUEUES);
        let sets: [&[(u32, u32)]; 5] = [
            &[(0, 0)],
            &[(1, RING)],
            &[(0, RING), (0, RING)],
            &[(0, 0), (1, RING)],
            &[(0, RING), (1, RING), (beyond, RING)],
        ];
        for shapes in sets {
            let started = with_interface(|dev| {
                dev.start_channels(build(dev, shapes, &events, 1)?.0, || Ok(()))
            });
            assert_eq!((started, events.get()), (Err(EINVAL), 0));
        }
        Ok(())
    }
}
