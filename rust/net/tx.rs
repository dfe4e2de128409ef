// SPDX-License-Identifier: GPL-2.0

//! The host's side of a transmit ring.
//!
//! The stack fills the ring under the queue's lock, and NAPI empties it without that lock. The ring
//! owns each packet and its DMA mappings from the moment that the driver describes it to the
//! hardware until the driver reports it sent.
//!
//! C header: `include/net/netdev_queues.h`
//!
//! # Examples
//!
//! Hardware without scatter-gather, whose descriptor is an address and a length.
//!
//! ```
//! use kext::{
//!     dma::Buffer,
//!     net::tx::{Packet, Transmitter},
//!     pci::Bar,
//! };
//!
//! const ENTRIES: u32 = 256;
//! const DOORBELL: usize = 0x40;
//!
//! struct TxQueue {
//!     descriptors: Buffer,
//!     registers: Bar,
//!     head: u32,
//!     drops: u64,
//!     stops: u64,
//! }
//!
//! impl Transmitter for TxQueue {
//!     fn post(&mut self, packet: &Packet<'_>) -> Result {
//!         let segment = packet.segments().next().ok_or(EINVAL)?;
//!         let descriptor = [segment.address, segment.len.into()];
//!         let offset = (self.head % ENTRIES) as usize * size_of_val(&descriptor);
//!         self.descriptors.write(offset, &descriptor)?;
//!         self.head = self.head.wrapping_add(1);
//!         Ok(())
//!     }
//!
//!     fn ring_doorbell(&mut self) {
//!         self.registers.write32(DOORBELL, self.head);
//!     }
//!
//!     fn dropped(&mut self) {
//!         self.drops += 1;
//!     }
//!
//!     fn stopped(&mut self) {
//!         self.stops += 1;
//!     }
//! }
//! ```

use super::{
    skb::{SkBuff, MAX_BUFFERS},
    xdp, Device,
};
use crate::bindings;
use core::{cell::UnsafeCell, iter};
use kernel::{
    dma::DmaAddress,
    error::to_result,
    prelude::*,
    sync::{
        aref::ARef,
        atomic::{Acquire, Atomic, Relaxed, Release},
    },
};

const DIRECTION: bindings::dma_data_direction = crate::series::DMA_TO_DEVICE;

/// The free slots that wake a stopped queue. XDP sends only while there are as many, so it never
/// has to stop the queue.
const WAKE_THRESHOLD: u32 = 8;

/// What the helpers of `netdev_queues.h` return when they have stopped or woken the queue.
const STATE_CHANGED: c_int = 0;

/// The transmit side of a driver's channel. It runs under the queue's lock, and must not sleep.
pub trait Transmitter: Send + 'static {
    /// Writes `packet` to the next entry of the hardware's ring, without telling the hardware.
    ///
    /// That entry is free. On failure it must stay so, and the packet is dropped.
    fn post(&mut self, packet: &Packet<'_>) -> Result;

    /// Whether `post` copies each packet, which is then not mapped and has no segments.
    fn copies(&self) -> bool {
        false
    }

    /// Whether the hardware takes a frame in one segment only, and does not pad it. A packet that
    /// has fragments or is too short for Ethernet is then given to `post` as a padded copy.
    fn needs_whole_frames(&self) -> bool {
        false
    }

    /// Tells the hardware of everything posted. Called once for a burst.
    fn ring_doorbell(&mut self);

    /// Counts a packet that could not be mapped or posted.
    fn dropped(&mut self);

    /// Counts a stop of the queue for want of room.
    fn stopped(&mut self);
}

/// One piece of a packet, as the device sees it.
#[derive(Clone, Copy)]
pub struct Segment {
    /// Where it starts.
    pub address: DmaAddress,
    /// Its length in bytes.
    pub len: u32,
}

enum Payload {
    Stack(SkBuff),
    Xdp(xdp::Frame),
}

impl Payload {
    fn head(&self) -> (*mut c_void, u32) {
        match self {
            Self::Stack(skb) => skb.head(),
            Self::Xdp(frame) => frame.head(),
        }
    }

    fn fragments(&self) -> &[bindings::skb_frag_t] {
        match self {
            // SAFETY: The buffer is owned, and nobody changes its layout.
            Self::Stack(skb) => unsafe { xdp::fragments(skb.shared_info()) },
            Self::Xdp(frame) => frame.fragments(),
        }
    }

    fn is_whole_frame(&self) -> bool {
        self.fragments().is_empty() && self.head().1 >= bindings::ETH_ZLEN
    }

    /// Copies it into one piece, and pads that with zeroes.
    fn to_whole_frame(&self) -> Result<KVec<u8>> {
        let mut copy = match self {
            Self::Stack(skb) => skb.to_vec(bindings::ETH_ZLEN)?,
            Self::Xdp(frame) => frame.to_vec(bindings::ETH_ZLEN)?,
        };
        copy.resize(copy.len().max(bindings::ETH_ZLEN as usize), 0, GFP_ATOMIC)?;
        Ok(copy)
    }
}

/// A packet that is mapped for the device, unless the transmitter copies it.
///
/// # Invariants
///
/// `addresses` is empty, or the mapping of `copy`, or without one the mappings of the payload's
/// linear part and of its first fragments.
pub struct Packet<'a> {
    payload: &'a Payload,
    copy: Option<&'a [u8]>,
    addresses: &'a [DmaAddress],
}

impl Packet<'_> {
    /// The packet's pieces, in order.
    pub fn segments(&self) -> impl Iterator<Item = Segment> + '_ {
        let fragments = self.payload.fragments().iter().map(|fragment| fragment.len);
        // CAST: A copy is as long as a frame.
        let first = self
            .copy
            .map_or(self.payload.head().1, |copy| copy.len() as u32);
        iter::zip(
            self.addresses,
            Iterator::chain(iter::once(first), fragments),
        )
        .map(|(&address, len)| Segment { address, len })
    }

    /// The socket buffer, which names the offloads that the packet needs. XDP frames have none.
    pub fn skb(&self) -> Option<&SkBuff> {
        match self.payload {
            Payload::Stack(skb) => Some(skb),
            Payload::Xdp(_) => None,
        }
    }

    /// # Safety
    ///
    /// The mappings must be `dev`'s, and must not be used again.
    unsafe fn unmap(self, dev: &Device) {
        let mut segments = self.segments();
        if let Some(Segment { address, len }) = segments.next() {
            // SAFETY: The linear part was mapped by `dma_map_single`, with these arguments.
            unsafe {
                bindings::dma_unmap_single(dev.raw_parent(), address, len as usize, DIRECTION)
            };
        }
        for Segment { address, len } in segments {
            // SAFETY: A fragment was mapped as a page, with these arguments.
            unsafe { bindings::dma_unmap_page(dev.raw_parent(), address, len as usize, DIRECTION) };
        }
    }
}

/// An entry of the ring.
///
/// # Invariants
///
/// With a `payload`, the first `mapped` of `addresses` are its live mappings, or that of its `copy`.
/// Without one there is no `copy`.
#[derive(Default)]
struct Slot {
    payload: Option<Payload>,
    copy: Option<KVec<u8>>,
    mapped: usize,
    addresses: [DmaAddress; MAX_BUFFERS],
}

impl Slot {
    /// Maps as much of `payload` as can be, and fails unless that is all.
    fn map(&mut self, dev: &Device, payload: Payload, as_whole_frame: bool) -> Result<Packet<'_>> {
        let parent = dev.raw_parent();
        let payload = self.payload.insert(payload);
        self.mapped = 0;
        if as_whole_frame && !payload.is_whole_frame() {
            self.copy = Some(payload.to_whole_frame()?);
        }
        let ((data, len), fragments) = match &mut self.copy {
            // CAST: A copy is as long as a frame.
            Some(copy) => ((copy.as_mut_ptr().cast(), copy.len() as u32), &[][..]),
            None => (payload.head(), payload.fragments()),
        };
        // SAFETY: The parent is bound, and the slot owns the memory until it is unmapped.
        let head = iter::once_with(|| unsafe {
            bindings::dma_map_single(parent, data, len as usize, DIRECTION)
        });
        let fragments = fragments.iter().map(|fragment| {
            // SAFETY: As above.
            unsafe { bindings::skb_frag_dma_map(parent, fragment) }
        });
        for (entry, address) in iter::zip(&mut self.addresses, Iterator::chain(head, fragments)) {
            // SAFETY: The parent is valid.
            to_result(unsafe { bindings::dma_mapping_error(parent, address) })?;
            *entry = address;
            self.mapped += 1;
        }
        Ok(Packet {
            payload,
            copy: self.copy.as_deref(),
            addresses: &self.addresses[..self.mapped],
        })
    }

    /// Keeps `payload` without mapping any of it.
    fn hold(&mut self, payload: Payload) -> Packet<'_> {
        self.mapped = 0;
        Packet {
            payload: self.payload.insert(payload),
            copy: None,
            addresses: &[],
        }
    }

    /// Unmaps the packet and gives it up. `dev` is the one that it was mapped for.
    fn take(&mut self, dev: &Device) -> Option<Payload> {
        let payload = self.payload.take()?;
        let copy = self.copy.take();
        let packet = Packet {
            payload: &payload,
            copy: copy.as_deref(),
            addresses: &self.addresses[..self.mapped],
        };
        // SAFETY: The mappings are live, and the slot no longer claims them.
        unsafe { packet.unmap(dev) };
        Some(payload)
    }
}

/// The packets that the hardware has been given.
///
/// # Invariants
///
/// - `head` and `tail` count packets, and `head - tail` is at most the number of slots, a power
///   of two.
/// - The slots from `tail` up to `head` belong to whoever calls [`Ring::reap`], the others to the
///   [`Producer`].
/// - Every socket buffer in the former has been reported to the byte queue limits of `queue`.
pub(super) struct Ring {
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
    pub(super) fn new(dev: &Device, index: u32, size: u32) -> Result<Self> {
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

    pub(super) fn queue(&self) -> *mut bindings::netdev_queue {
        self.queue
    }

    fn size(&self) -> u32 {
        // CAST: It was given as a `u32`.
        self.slots.len() as u32
    }

    fn slot(&self, index: u32) -> *mut Slot {
        self.slots[index as usize & (self.slots.len() - 1)].get()
    }

    /// The free slots. Only an estimate for anyone but the two owners.
    fn free_slots(&self) -> u32 {
        let used = self
            .head
            .load(Relaxed)
            .wrapping_sub(self.tail.load(Acquire));
        self.size().saturating_sub(used)
    }

    fn is_above_wake_threshold(&self) -> bool {
        self.free_slots() >= WAKE_THRESHOLD
    }

    /// How many of the oldest packets a poll with `budget` may free.
    ///
    /// # Safety
    ///
    /// As for [`Ring::reap`].
    pub(super) unsafe fn reapable(&self, budget: c_int) -> u32 {
        let tail = self.tail.load(Relaxed);
        let posted = self.head.load(Acquire).wrapping_sub(tail);
        if budget > 0 {
            return posted;
        }
        // Netpoll runs with interrupts off, where an XDP frame cannot go back to its pool.
        let is_frame = |age: &u32| {
            // SAFETY: The slot lies between `tail` and `head`, so it is the caller's.
            let slot = unsafe { &*self.slot(tail.wrapping_add(*age)) };
            matches!(slot.payload, Some(Payload::Xdp(_)))
        };
        (0..posted).find(is_frame).unwrap_or(posted)
    }

    /// Frees the oldest `count` packets, and returns whether that woke the queue.
    ///
    /// # Safety
    ///
    /// Only the poll of the ring's running channel may call this, with its own `budget`.
    pub(super) unsafe fn reap(&self, count: u32, budget: c_int) -> Result<bool> {
        // SAFETY: Same requirements.
        if count > unsafe { self.reapable(budget) } {
            return Err(EINVAL);
        }
        let tail = self.tail.load(Relaxed);
        let mut bytes = 0u32;
        for age in 0..count {
            // SAFETY: The slot lies between `tail` and `head`, so it is the caller's.
            let slot = unsafe { &mut *self.slot(tail.wrapping_add(age)) };
            if let Some(Payload::Stack(skb)) = slot.take(&self.dev) {
                bytes = bytes.wrapping_add(skb.size());
                // SAFETY: The buffer is owned, and this is a poll with that budget.
                unsafe { bindings::napi_consume_skb(skb.into_raw(), budget) };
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
        Ok(status == STATE_CHANGED)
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
/// This CPU holds the lock of the ring's queue, and the ring's channel is the one installed there.
pub(super) struct Producer<'a, X: ?Sized> {
    ring: &'a Ring,
    transmitter: &'a mut X,
}

impl<'a, X: Transmitter + ?Sized> Producer<'a, X> {
    /// # Safety
    ///
    /// The type invariant must hold for `'a`, and the queue's lock must protect `transmitter`.
    pub(super) unsafe fn new(ring: &'a Ring, transmitter: &'a UnsafeCell<X>) -> Self {
        Self {
            ring,
            // SAFETY: The caller holds the lock that protects it.
            transmitter: unsafe { &mut *transmitter.get() },
        }
    }

    /// Maps and posts a packet, and returns the ring's next head. There must be room.
    fn post(&mut self, payload: Payload) -> Result<u32, Option<Payload>> {
        let Ring { head, dev, .. } = self.ring;
        let head = head.load(Relaxed);
        // SAFETY: As the ring is not full, the slot at `head` is the producer's.
        let slot = unsafe { &mut *self.ring.slot(head) };
        if let Payload::Stack(skb) = &payload {
            // SAFETY: The buffer is owned and not yet mapped. That matters, as a timestamp clones
            // it, which replaces fragments that belong to a process with copies.
            unsafe { bindings::skb_tx_timestamp(skb.as_raw()) };
        }
        let packet = match self.transmitter.copies() {
            true => Ok(slot.hold(payload)),
            false => slot.map(dev, payload, self.transmitter.needs_whole_frames()),
        };
        let posted = packet.and_then(|packet| self.transmitter.post(&packet));
        if posted.is_err() {
            self.transmitter.dropped();
            return Err(slot.take(dev));
        }
        Ok(head.wrapping_add(1))
    }

    /// Stops the queue if the ring is full, and returns whether it did.
    fn stop_if_full(&mut self) -> bool {
        let ring = self.ring;
        if ring.free_slots() > 0 {
            return false;
        }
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

    /// Sends or drops a packet of the stack's, or gives it back if the ring is full.
    pub(super) fn send(&mut self, skb: SkBuff) -> Result<(), SkBuff> {
        // The queue stops as the ring fills, but a wake can cross with that.
        if self.stop_if_full() {
            self.ring_doorbell();
            return Err(skb);
        }
        let bytes = skb.size();
        let Ok(head) = self.post(Payload::Stack(skb)) else {
            self.ring_doorbell();
            return Ok(());
        };
        // SAFETY: The queue is valid and locked, so bottom halves are off.
        let burst_ends = unsafe {
            bindings::__netdev_tx_sent_queue(self.ring.queue, bytes, bindings::netdev_xmit_more())
        };
        self.ring.head.store(head, Release);
        if self.stop_if_full() || burst_ends {
            self.ring_doorbell();
        }
        Ok(())
    }

    /// Posts an XDP frame, or returns it.
    pub(super) fn post_frame(&mut self, frame: xdp::Frame) -> Option<xdp::Frame> {
        if !self.ring.is_above_wake_threshold() {
            self.transmitter.dropped();
            return Some(frame);
        }
        match self.post(Payload::Xdp(frame)) {
            Ok(head) => {
                self.ring.head.store(head, Release);
                None
            }
            Err(Some(Payload::Xdp(frame))) => Some(frame),
            Err(_) => None,
        }
    }

    pub(super) fn ring_doorbell(&mut self) {
        self.transmitter.ring_doorbell();
    }
}

/// Runs `f` under the lock of `queue`.
///
/// # Safety
///
/// `queue` must be valid, and bottom halves must be off.
pub(super) unsafe fn with_lock<R>(queue: *mut bindings::netdev_queue, f: impl FnOnce() -> R) -> R {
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
                        Producer::new(&self.ring, &self.transmitter).send(skb)
                    })
                });
                sent.map_err(|_| EBUSY)
            })
        }

        fn reap(&mut self, count: u32) -> Result<bool> {
            // SAFETY: Nothing else reaps, and bottom halves are off as in a poll.
            with_bh_disabled(|| unsafe { self.ring.reap(count, BUDGET) })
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
        assert_eq!(fixture.ring.free_slots(), SIZE);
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
        assert_eq!(fixture.ring.free_slots(), SIZE);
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
