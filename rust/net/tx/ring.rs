// SPDX-License-Identifier: GPL-2.0

//! The ring of packets that the hardware has been given, and its two ends.

use super::{Packet, Payload, Segment, Slot, Transmitter};
use crate::{
    bindings,
    net::{skb::SkBuff, xdp, Device},
};
use core::cell::UnsafeCell;
use kernel::{
    dma::DmaAddress,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Relaxed, Release},
    },
};

/// The free slots that wake a stopped queue. XDP sends only while there are as many, so it never
/// has to stop the queue.
const WAKE_THRESHOLD: u32 = 8;

/// What the helpers of `netdev_queues.h` return when they have stopped or woken the queue.
const STATE_CHANGED: c_int = 0;

/// The packets that the hardware has been given.
///
/// # Invariants
///
/// - `head` and `tail` count packets, and `head - tail` is at most the number of slots, a power
///   of two.
/// - The slots from `tail` up to `head` belong to whoever calls [`Ring::reap`], the others to the
///   [`Producer`].
/// - Every socket buffer in the former has been reported to the byte queue limits of `queue`.
pub(in crate::net) struct Ring {
    slots: KVVec<UnsafeCell<Slot>>,
    head: Atomic<u32>,
    tail: Atomic<u32>,
    queue: *mut bindings::netdev_queue,
    dev: ARef<Device>,
}

// SAFETY: The packets may be freed on any CPU, and `dev` keeps `queue` alive.
unsafe impl Send for Ring {}

// SAFETY: Each slot has one owner at a time, by the type invariant.
unsafe impl Sync for Ring {}

impl Ring {
    /// Makes a ring of `size` packets, a power of two, for queue `index`.
    pub(in crate::net) fn new(dev: &Device, index: u32, size: u32) -> Result<Self> {
        if !size.is_power_of_two() || size < 2 * WAKE_THRESHOLD {
            return Err(dev.refuse(EINVAL, fmt!("transmit ring size {size} is not allowed")));
        }
        if index >= dev.max_transmit_queues() {
            return Err(dev.refuse(EINVAL, fmt!("channel index {index} has no transmit queue")));
        }
        let mut slots = KVVec::with_capacity(size as usize, GFP_KERNEL)?;
        for _ in 0..size {
            slots.push(UnsafeCell::default(), GFP_KERNEL)?;
        }
        Ok(Self {
            slots,
            head: Atomic::new(0),
            tail: Atomic::new(0),
            // SAFETY: The device is valid and has this queue.
            queue: unsafe { bindings::netdev_get_tx_queue(dev.as_raw(), index) },
            dev: dev.into(),
        })
    }

    pub(in crate::net) fn queue(&self) -> *mut bindings::netdev_queue {
        self.queue
    }

    fn size(&self) -> u32 {
        // CAST: It was given as a `u32`.
        self.slots.len() as u32
    }

    #[inline]
    fn slot(&self, index: u32) -> *mut Slot {
        self.slots[index as usize & (self.slots.len() - 1)].get()
    }

    /// How many of the oldest packets a poll with `budget` may free.
    ///
    /// # Safety
    ///
    /// As for [`Ring::reap`].
    pub(in crate::net) unsafe fn reapable(&self, budget: c_int) -> u32 {
        let tail = self.tail.load(Relaxed);
        let posted = self.head.load(Acquire).wrapping_sub(tail);
        if budget > 0 {
            return posted;
        }
        // Netpoll runs with interrupts off, where only a plain socket buffer can be given back.
        let must_wait = |age: &u32| {
            // SAFETY: The slot lies between `tail` and `head`, so it is the caller's.
            let slot = unsafe { &*self.slot(tail.wrapping_add(*age)) };
            slot.is_stamped || !matches!(slot.payload, Some(Payload::Stack(_)))
        };
        (0..posted).find(must_wait).unwrap_or(posted)
    }

    /// Tells the sender of the packet that has `age` older ones when it left, if it has asked.
    ///
    /// # Safety
    ///
    /// As for [`Ring::reap`].
    pub(in crate::net) unsafe fn stamp(&self, age: u32, nanoseconds: u64, budget: c_int) {
        // SAFETY: Same requirements.
        if age >= unsafe { self.reapable(budget) } {
            return;
        }
        // SAFETY: The slot lies between `tail` and `head`, so it is the caller's.
        let slot = unsafe { &mut *self.slot(self.tail.load(Relaxed).wrapping_add(age)) };
        if let (Some(Payload::Stack(skb)), true) = (&slot.payload, slot.is_stamped) {
            let mut stamps = bindings::skb_shared_hwtstamps::default();
            stamps.__bindgen_anon_1.hwtstamp = nanoseconds as i64;
            // SAFETY: The buffer is owned, the hardware has finished with it, and interrupts are
            // on.
            unsafe { bindings::skb_tstamp_tx(skb.as_raw(), &mut stamps) };
        }
    }

    /// Frees the oldest `count` packets. Returns whether that woke the queue, and how many of them
    /// were an AF_XDP socket's.
    ///
    /// # Safety
    ///
    /// Only the poll of the ring's running channel may call this, with its own `budget`.
    pub(in crate::net) unsafe fn reap(&self, count: u32, budget: c_int) -> Result<(bool, u32)> {
        // SAFETY: Same requirements.
        if count > unsafe { self.reapable(budget) } {
            return Err(EINVAL);
        }
        let tail = self.tail.load(Relaxed);
        let (mut bytes, mut of_socket) = (0u32, 0);
        for age in 0..count {
            // SAFETY: The slot lies between `tail` and `head`, so it is the caller's.
            let slot = unsafe { &mut *self.slot(tail.wrapping_add(age)) };
            match slot.take(&self.dev) {
                Some(Payload::Stack(skb)) => {
                    bytes = bytes.wrapping_add(skb.size());
                    // SAFETY: The buffer is owned, and this is a poll with that budget.
                    unsafe { bindings::napi_consume_skb(skb.into_raw(), budget) };
                }
                Some(Payload::Socket(_)) => of_socket += 1,
                _ => {}
            }
        }
        self.tail.store(tail.wrapping_add(count), Release);
        // XDP frames count as packets, or a stopped queue whose ring they have filled would never
        // wake. They have no bytes, and so get no barrier. They need none: a queue stops only
        // behind a socket buffer, and the call that reports that buffer has one.
        // SAFETY: The queue is valid, these bytes were reported as sent, and the helper only reads
        // the indices, atomically.
        let status = unsafe {
            bindings::netif_txq_completed_wake(
                self.queue,
                count,
                bytes,
                self.size(),
                self.head.as_ptr(),
                self.tail.as_ptr(),
                WAKE_THRESHOLD,
            )
        };
        Ok((status == STATE_CHANGED, of_socket))
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        for slot in &mut self.slots {
            slot.get_mut().take(&self.dev);
        }
    }
}

/// The right to fill a ring.
///
/// # Invariants
///
/// - This CPU holds the lock of the ring's queue, and the ring's channel is the one installed there.
/// - `head` is the ring's, and `tail` is what the ring's was when it was last acquired.
pub(in crate::net) struct Producer<'a, X: ?Sized> {
    ring: &'a Ring,
    head: u32,
    tail: u32,
    transmitter: &'a mut X,
}

impl<'a, X: Transmitter + ?Sized> Producer<'a, X> {
    /// # Safety
    ///
    /// The type invariant must hold for `'a`, and the queue's lock must protect `transmitter`.
    pub(in crate::net) unsafe fn new(ring: &'a Ring, transmitter: &'a UnsafeCell<X>) -> Self {
        Self {
            ring,
            head: ring.head.load(Relaxed),
            tail: ring.tail.load(Acquire),
            // SAFETY: The caller holds the lock that protects it.
            transmitter: unsafe { &mut *transmitter.get() },
        }
    }

    /// Whether `count` slots are free. The tail is read again only if they were not before.
    #[inline]
    fn has_room(&mut self, count: u32) -> bool {
        let fits = |tail| self.head.wrapping_sub(tail) <= self.ring.size() - count;
        fits(self.tail) || {
            self.tail = self.ring.tail.load(Acquire);
            fits(self.tail)
        }
    }

    /// Gives the packet that was just posted to the poll.
    #[inline]
    fn advance(&mut self) {
        self.head = self.head.wrapping_add(1);
        self.ring.head.store(self.head, Release);
    }

    /// Maps and posts a packet. There must be room. A socket's frame has an `address` already.
    #[inline(always)]
    fn post(
        &mut self,
        payload: Payload,
        address: Option<DmaAddress>,
        is_stamped: bool,
    ) -> Result<(), Option<Payload>> {
        let dev = &self.ring.dev;
        // SAFETY: As the ring is not full, the slot at `head` is the producer's.
        let slot = unsafe { &mut *self.ring.slot(self.head) };
        slot.is_stamped = is_stamped;
        if let Payload::Stack(skb) = &payload {
            // SAFETY: The buffer is owned and not yet mapped. That matters, as a timestamp clones
            // it, which replaces fragments that belong to a process with copies.
            unsafe { bindings::skb_tx_timestamp(skb.as_raw()) };
        }
        let packet = match address.is_some() || self.transmitter.copies() {
            true => Ok(slot.hold(payload, address)),
            false => slot.map(dev, payload, self.transmitter.needs_whole_frames()),
        };
        let is_alone = self.head == self.tail;
        let posted =
            packet.and_then(|packet| self.transmitter.post(&Packet { is_alone, ..packet }));
        if posted.is_err() {
            self.transmitter.dropped();
            return Err(slot.take(dev));
        }
        Ok(())
    }

    /// Stops the queue if the ring is full, and returns whether it did.
    #[inline]
    fn stop_if_full(&mut self) -> bool {
        if self.has_room(1) {
            return false;
        }
        let ring = self.ring;
        // SAFETY: The queue is valid, and the helper only reads the indices, atomically.
        let status = unsafe {
            bindings::netif_txq_try_stop(
                ring.queue,
                ring.size(),
                ring.head.as_ptr(),
                ring.tail.as_ptr(),
                WAKE_THRESHOLD,
            )
        };
        let stopped = status == STATE_CHANGED;
        if stopped {
            self.transmitter.stopped();
        }
        stopped
    }

    /// Sends or drops a packet of the stack's, or gives it back if the ring is full. `stamps`
    /// says whether hardware time stamps are on.
    pub(in crate::net) fn send(&mut self, skb: SkBuff, stamps: bool) -> Result<(), SkBuff> {
        // The queue stops as the ring fills, but a wake can cross with that.
        if self.stop_if_full() {
            self.ring_doorbell();
            return Err(skb);
        }
        let bytes = skb.size();
        let is_stamped = stamps && skb.claim_timestamp();
        if self.post(Payload::Stack(skb), None, is_stamped).is_err() {
            self.ring_doorbell();
            return Ok(());
        }
        // SAFETY: The queue is valid and locked, so bottom halves are off.
        let burst_ends = unsafe {
            bindings::__netdev_tx_sent_queue(self.ring.queue, bytes, bindings::netdev_xmit_more())
        };
        self.advance();
        if self.stop_if_full() || burst_ends {
            self.ring_doorbell();
        }
        Ok(())
    }

    /// Whether there is room beyond what is kept for the stack.
    pub(in crate::net) fn has_spare_room(&mut self) -> bool {
        self.has_room(WAKE_THRESHOLD)
    }

    /// Posts a frame of an AF_XDP socket, and says whether the ring took it.
    pub(in crate::net) fn post_mapped(&mut self, frame: Segment) -> bool {
        self.has_spare_room()
            && self
                .post(Payload::Socket(frame.len), Some(frame.address), false)
                .map(|()| self.advance())
                .is_ok()
    }

    /// Posts an XDP frame, or returns it.
    pub(in crate::net) fn post_frame(&mut self, frame: xdp::Frame) -> Option<xdp::Frame> {
        if !self.has_spare_room() {
            self.transmitter.dropped();
            return Some(frame);
        }
        match self.post(Payload::Xdp(frame), None, false) {
            Ok(()) => {
                self.advance();
                None
            }
            Err(Some(Payload::Xdp(frame))) => Some(frame),
            Err(_) => None,
        }
    }

    pub(in crate::net) fn ring_doorbell(&mut self) {
        self.transmitter.ring_doorbell();
    }
}

/// Runs `f` under the lock of `queue`.
///
/// # Safety
///
/// `queue` must be valid, and bottom halves must be off.
pub(in crate::net) unsafe fn with_lock<R>(
    queue: *mut bindings::netdev_queue,
    f: impl FnOnce() -> R,
) -> R {
    let cpu = kernel::cpu::CpuId::current().as_u32() as c_int;
    // SAFETY: Guaranteed by the caller.
    unsafe { bindings::__netif_tx_lock(queue, cpu) };
    let result = f();
    // SAFETY: The lock was taken above.
    unsafe { bindings::__netif_tx_unlock(queue) };
    result
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_net_tx)]
mod tests {
    use super::*;
    use crate::{
        mock,
        net::{channel::with_bh_disabled, mock as net_mock},
    };

    const SIZE: u32 = 2 * WAKE_THRESHOLD;
    const FRAME: [u8; 60] = [0; 60];
    const BUDGET: c_int = 64;

    /// The ring of an interface's first queue. The fields are in the order of teardown.
    struct Fixture {
        ring: Ring,
        transmitter: UnsafeCell<net_mock::Transmitter>,
        dev: crate::net::Registration<net_mock::Nic>,
        _parent: mock::Device,
    }

    impl Fixture {
        fn new() -> Result<Self> {
            let parent = mock::Device::new()?;
            let dev = net_mock::register(&parent)?;
            Ok(Self {
                ring: Ring::new(&dev, 0, SIZE)?,
                transmitter: UnsafeCell::default(),
                dev,
                _parent: parent,
            })
        }

        /// Sends `count` packets. Fails with `EBUSY` if the ring gives one back.
        fn send(&mut self, count: u32) -> Result {
            (0..count).try_for_each(|_| {
                let skb = net_mock::packet(&self.dev, &FRAME)?;
                // SAFETY: The queue is locked with bottom halves off, and has no other ring.
                let sent = with_bh_disabled(|| unsafe {
                    with_lock(self.ring.queue, || {
                        Producer::new(&self.ring, &self.transmitter).send(skb, false)
                    })
                });
                sent.map_err(|_| EBUSY)
            })
        }

        fn reap(&mut self, count: u32) -> Result<bool> {
            // SAFETY: Nothing else reaps, and bottom halves are off as in a poll.
            with_bh_disabled(|| unsafe { self.ring.reap(count, BUDGET) }).map(|(woke, _)| woke)
        }

        fn is_empty(&self) -> bool {
            self.ring.head.load(Relaxed) == self.ring.tail.load(Relaxed)
        }

        fn counts(&mut self) -> &mut net_mock::Transmitter {
            self.transmitter.get_mut()
        }
    }

    #[test]
    fn a_full_ring_stops_the_queue_until_the_threshold() -> Result {
        let mut fixture = Fixture::new()?;
        fixture.send(SIZE - 1)?;
        assert_eq!(fixture.counts().stops, 0);
        let doorbells = fixture.counts().doorbells;
        fixture.send(1)?;
        assert_eq!(fixture.counts().stops, 1);
        assert_eq!(fixture.counts().doorbells, doorbells + 1);
        assert_eq!(fixture.send(1), Err(EBUSY));
        assert_eq!(fixture.reap(WAKE_THRESHOLD - 1), Ok(false));
        assert_eq!(fixture.reap(1), Ok(true));
        assert_eq!(fixture.reap(1), Ok(false));
        Ok(())
    }

    #[test]
    fn the_indices_wrap() -> Result {
        let mut fixture = Fixture::new()?;
        fixture.ring.head.store(u32::MAX - 3, Relaxed);
        fixture.ring.tail.store(u32::MAX - 3, Relaxed);
        fixture.send(SIZE)?;
        assert_eq!(fixture.counts().stops, 1);
        assert_eq!(fixture.counts().bytes as usize, SIZE as usize * FRAME.len());
        assert_eq!(fixture.reap(SIZE), Ok(true));
        assert!(fixture.is_empty());
        Ok(())
    }

    #[test]
    fn no_packet_is_freed_twice() -> Result {
        let mut fixture = Fixture::new()?;
        fixture.send(3)?;
        assert_eq!(fixture.reap(4), Err(EINVAL));
        assert_eq!(fixture.reap(3), Ok(false));
        assert_eq!(fixture.reap(1), Err(EINVAL));
        Ok(())
    }

    #[test]
    fn a_packet_that_the_driver_refuses_takes_no_slot() -> Result {
        let mut fixture = Fixture::new()?;
        fixture.counts().refuses = true;
        fixture.send(1)?;
        assert_eq!(fixture.counts().drops, 1);
        assert!(fixture.is_empty());
        Ok(())
    }

    #[test]
    fn a_short_frame_is_padded_for_hardware_that_does_not() -> Result {
        let fixture = Fixture::new()?;
        let payload = Payload::Stack(net_mock::packet(&fixture.dev, b"short")?);
        let mut slot = Slot::default();
        let packet = slot.map(&fixture.dev, payload, true)?;
        let mapped: u32 = packet.segments().map(|segment| segment.len).sum();
        let mut expected = FRAME;
        expected[..5].copy_from_slice(b"short");
        let is_padded = packet.copy == Some(&expected[..]);
        assert!(slot.take(&fixture.dev).is_some() && slot.copy.is_none());
        assert!(is_padded && mapped == bindings::ETH_ZLEN);
        Ok(())
    }

    #[test]
    fn a_ring_needs_a_queue_and_a_usable_size() -> Result {
        let fixture = Fixture::new()?;
        let beyond = fixture.dev.max_transmit_queues();
        for (index, size) in [(0, 0), (0, SIZE / 2), (0, SIZE + 1), (beyond, SIZE)] {
            assert_eq!(Ring::new(&fixture.dev, index, size).err(), Some(EINVAL));
        }
        Ok(())
    }
}
