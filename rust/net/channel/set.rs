// SPDX-License-Identifier: GPL-2.0

//! The channels that an interface runs, and how one or all of them are replaced.

use super::{with_bh_disabled, Channel, Inner};
use crate::{
    bindings,
    error::ENETDOWN,
    net::{
        napi, restart, skb::SkBuff, tx, xdp, xsk, Driver, Interface, Locked, OpsLocked, Refusal,
    },
};
use core::{
    mem,
    ptr::{self, NonNull},
};
use kernel::{
    cpu::CpuId,
    error::to_result,
    new_mutex,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Atomic, Relaxed},
        Mutex,
    },
};

/// What the holder of the instance lock changes.
struct Running<T: Driver> {
    channels: KVec<Channel<T>>,
    program: Option<ARef<xdp::Program>>,
    /// For each queue, the AF_XDP socket that is bound to it.
    sockets: KVec<Option<xsk::Pool>>,
}

impl<T: Driver> Running<T> {
    fn socket(&self, index: u32) -> Option<xsk::Pool> {
        *self.sockets.get(index as usize)?
    }

    fn receiver(&self, index: u32) -> Option<&Inner<T>> {
        let channel = self.channels.get(index as usize)?;
        Some(&*channel.0).filter(|channel| channel.receives)
    }

    /// Whether `channel` was built for `dev`, and for the memory that its queue has now.
    fn suits(&self, dev: &Interface<T>, channel: &Inner<T>) -> bool {
        channel.dev.as_raw() == dev.as_raw() && channel.socket == self.socket(channel.index)
    }
}

/// The channels of an interface.
///
/// # Invariants
///
/// - While `running` is unlocked, its channels are attached and enabled.
/// - A channel that runs with a socket is dropped before the request that unbinds it returns.
/// - `slots` has an entry for each transmit queue: null, or the `Inner<T>` attached there. The
///   queue's lock protects it.
#[pin_data]
pub(in crate::net) struct Set<T: Driver> {
    #[pin]
    running: Mutex<Running<T>>,
    slots: KVec<Atomic<*mut c_void>>,
}

impl<T: Driver> Set<T> {
    pub(in crate::net) fn new(queues: u32) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            running <- new_mutex!(Running {
                channels: KVec::new(),
                program: None,
                sockets: KVec::from_elem(None, queues as usize, GFP_KERNEL)?,
            }),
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
    pub(in crate::net) unsafe fn transmit(&self, skb: SkBuff) -> Result<(), SkBuff> {
        let stamps = self.private().timestamps.stamps_sends();
        // SAFETY: Guaranteed by the caller.
        unsafe { self.producer(skb.queue()) }
            .map_or(Ok(()), |mut producer| producer.send(skb, stamps))
    }

    /// Has channel `index` polled. Not for hard interrupt context.
    pub(in crate::net) fn wake_channel(&self, index: u32) -> Result {
        let slot = self
            .private()
            .channels
            .slots
            .get(index as usize)
            .ok_or(EINVAL)?;
        // SAFETY: The device has a queue for each slot, whose lock keeps the channel installed.
        with_bh_disabled(|| unsafe {
            tx::with_lock(bindings::netdev_get_tx_queue(self.as_raw(), index), || {
                let channel = slot.load(Relaxed).cast::<Inner<T>>().as_ref();
                napi::Trigger(channel.ok_or(ENETDOWN)?.napi.clone()).schedule();
                Ok(())
            })
        })
    }

    /// Posts `frames` up to the first that is refused, which is forgotten, and returns how many.
    ///
    /// # Safety
    ///
    /// Bottom halves must be off.
    pub(in crate::net) unsafe fn transmit_frames(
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
        // SAFETY: The device is valid, both locks are held, and the function checks the range.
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
        let (before, after) = (
            (self.queues(), self.transmit_queues()),
            self.check(&channels)?,
        );
        self.replace_channels(channels, || {
            // Growing can fail and shrinking cannot, so this can always be undone.
            self.resize(before.0.max(after.0), before.1.max(after.1))?;
            let switched = switch();
            let (pairs, transmit_queues) = if switched.is_ok() { after } else { before };
            self.resize(pairs, transmit_queues)?;
            switched
        })
    }
}

impl<T: Driver> OpsLocked<T> {
    /// Refuses a set that cannot run here. Gives its numbers of pairs and of transmit queues.
    fn check(&self, channels: &[Channel<T>]) -> Result<(u32, u32)> {
        let running = self.private().channels.running.lock();
        // Each channel has a queue of its own, so the counts fit.
        let pairs = channels.iter().filter(|channel| channel.0.receives).count() as u32;
        let belongs = |(channel, index): (&Channel<T>, u32)| {
            channel.0.index == index
                && channel.0.receives == (index < pairs)
                && running.suits(self, &channel.0)
        };
        if pairs == 0 || !channels.iter().zip(0..).all(belongs) {
            return Err(self.refuse(
                EINVAL,
                fmt!("channels are missing, foreign or out of order"),
            ));
        }
        Ok((pairs, channels.len() as u32))
    }

    /// Like [`Locked::start_channels`], for a set that has as many queues as the interface.
    pub fn restart_channels(
        &self,
        channels: KVec<Channel<T>>,
        switch: impl FnOnce() -> Result,
    ) -> Result {
        if self.check(&channels)? != (self.queues(), self.transmit_queues()) {
            return Err(self.refuse(EINVAL, fmt!("changing the queue count needs the RTNL")));
        }
        self.replace_channels(channels, switch)
    }

    /// Runs `channel` in place of the one that has its index, as [`Locked::start_channels`] does
    /// for all. Both must receive.
    pub fn replace_channel(
        &self,
        mut channel: Channel<T>,
        switch: impl FnOnce() -> Result,
    ) -> Result {
        let (set, index) = (&self.private().channels, channel.0.index);
        let running = &mut *set.running.lock();
        let replaces = running.receiver(index).is_some() && channel.0.receives;
        if !replaces || !running.suits(self, &channel.0) {
            return Err(self.refuse(EINVAL, fmt!("channel {index} is foreign or replaces none")));
        }
        let (current, slot) = (
            &mut running.channels[index as usize],
            &set.slots[index as usize],
        );
        let queue = current.0.ring.queue();
        // SAFETY: The channel is enabled, by the invariant of the set. With its poll stopped,
        // nothing wakes the queue again.
        unsafe {
            bindings::napi_disable_locked(current.0.napi.as_raw());
            with_bh_disabled(|| tx::with_lock(queue, || bindings::netif_tx_stop_queue(queue)));
        }
        let switched = switch();
        if switched.is_ok() {
            mem::swap(current, &mut channel);
            current.0.set_program(running.program.clone());
            // SAFETY: As in `replace_channels`.
            unsafe {
                channel.0.detach(slot);
                current.0.attach(slot);
            }
        }
        drop(channel);
        // SAFETY: The channel is attached and disabled, and the only one left of its queue.
        unsafe {
            current.0.enable();
            bindings::netif_tx_wake_queue(queue);
        }
        switched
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

    /// `channels` must suit this interface, and be in the order of their indices.
    fn replace_channels(
        &self,
        mut channels: KVec<Channel<T>>,
        switch: impl FnOnce() -> Result,
    ) -> Result {
        let set = &self.private().channels;
        let mut running = set.running.lock();
        for channel in &running.channels {
            // SAFETY: The channel is enabled, by the invariant of the set.
            unsafe { bindings::napi_disable_locked(channel.0.napi.as_raw()) };
        }
        // SAFETY: The device is valid. With no poll running, nothing wakes the queues again.
        unsafe { bindings::netif_tx_disable(self.as_raw()) };

        let switched = switch();
        if switched.is_ok() {
            mem::swap(&mut running.channels, &mut channels);
            for (old, slot) in channels.iter().zip(&set.slots) {
                // SAFETY: The lock is held, and the channel was attached there and is disabled.
                unsafe { old.0.detach(slot) };
            }
            for (new, slot) in running.channels.iter().zip(&set.slots) {
                new.0.set_program(running.program.clone());
                // SAFETY: The lock is held and the slot was emptied. The channel is new, since none
                // that ran is ever handed out, and the set detaches it before dropping it.
                unsafe { new.0.attach(slot) };
            }
        }

        // The others are dropped later, since that takes time.
        channels.retain(|channel| channel.0.socket.is_none());
        for channel in &running.channels {
            // SAFETY: The channel is attached, and is either new or was disabled above. No other
            // has its socket any more.
            unsafe { channel.0.enable() };
        }
        if !running.channels.is_empty() {
            // SAFETY: The device is valid.
            unsafe { bindings::netif_tx_wake_all_queues(self.as_raw()) };
        }
        switched
    }

    /// Refuses an MTU that the XDP program or a socket cannot take.
    pub(in crate::net) fn check_mtu(&self, mtu: u32) -> Result<(), Refusal> {
        let running = self.private().channels.running.lock();
        running
            .program
            .iter()
            .try_for_each(|program| program.check_mtu(mtu))?;
        running
            .sockets
            .iter()
            .flatten()
            .try_for_each(|socket| socket.check_mtu(mtu))
    }

    pub(in crate::net) fn runs_channel(&self, index: u32) -> bool {
        self.private()
            .channels
            .running
            .lock()
            .receiver(index)
            .is_some()
    }

    /// Whether channel `index` runs with a memory provider that its queue no longer has.
    pub(in crate::net) fn has_stale_provider(&self, index: u32) -> bool {
        let running = self.private().channels.running.lock();
        let uses_one = |channel: &Inner<T>| channel.with_napi_state(|it| it.queue.has_provider());
        // SAFETY: The device is valid and locked, and has the queue of a channel that receives.
        let has_one = || unsafe { bindings::netif_rxq_has_unreadable_mp(self.as_raw(), index) };
        running.receiver(index).is_some_and(uses_one) && !has_one()
    }

    pub(super) fn socket(&self, index: u32) -> Option<xsk::Pool> {
        self.private().channels.running.lock().socket(index)
    }

    /// Binds an AF_XDP socket to queue `index`, or without a `pool` unbinds it, which cannot fail.
    ///
    /// # Safety
    ///
    /// Only for the request `XDP_SETUP_XSK_POOL`.
    pub(in crate::net) unsafe fn set_socket(
        &self,
        ops: &restart::Ops<T>,
        index: u32,
        pool: Option<NonNull<bindings::xsk_buff_pool>>,
    ) -> Result {
        let running = &self.private().channels.running;
        let record = |pool| {
            running
                .lock()
                .sockets
                .get_mut(index as usize)
                .and_then(|it| mem::replace(it, pool))
        };
        let mut outcome = Ok(());
        if let Some(pool) = pool {
            if index >= self.queues() || self.socket(index).is_some() {
                return Err(self.refuse(EINVAL, fmt!("queue {index} cannot take a socket")));
            }
            // SAFETY: Guaranteed by the caller.
            let pool = unsafe { xsk::Pool::map(self, pool) }?;
            record(Some(pool));
            outcome = to_result(Refusal::log_errno(pool.check_mtu(self.mtu()), self));
            if outcome.is_ok() && self.runs_channel(index) {
                outcome = (ops.restart)(self, index);
            }
            if outcome.is_ok() {
                return outcome;
            }
        }
        let Some(pool) = record(None) else {
            return outcome;
        };
        let is_used = || {
            running
                .lock()
                .receiver(index)
                .is_some_and(|it| it.socket.is_some())
        };
        if is_used() {
            // What counts is whether the socket is free afterwards.
            let _ = (ops.restart)(self, index);
        }
        if is_used() {
            self.stop_channels();
            (ops.recover)(self.driver());
        }
        // SAFETY: The request has not returned, and no channel that ran with the pool is left.
        unsafe { pool.unmap() };
        outcome
    }

    /// Has every channel, present or future, run `program`.
    pub(in crate::net) fn install_program(&self, program: Option<&xdp::Program>) {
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
    use super::{super::Builder, *};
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
