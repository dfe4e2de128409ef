// SPDX-License-Identifier: MIT
//! A QP's send or receive queue (§8.3, §8.4).

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use scenic_abi::doorbell::Slot;
use scenic_abi::ring::{distance, FIRST_INDEX};

use crate::error::{ensure, Result, ENOMEM};
use crate::lock::{Guard, SpinLock};
use crate::memory::{Doorbell, DvRing, PushSlot, WqeEncoder, WqeRing};
use crate::table::Table;

pub struct WorkQueue {
    ring: SpinLock<WqeRing>,
    doorbell: Doorbell,
    pub push: Option<PushSlot>,
    /// The `wr_id` of each entry. It never passes through the card.
    ids: Table<AtomicU64>,
    /// Written under the ring's lock.
    producer: AtomicU32,
    /// Written under the CQ's lock.
    consumer: AtomicU32,
}

impl WorkQueue {
    pub fn new(ring: WqeRing, doorbell: Doorbell) -> Self {
        let depth = ring.shape().geometry().depth();
        Self {
            ring: SpinLock::new(ring),
            doorbell,
            push: None,
            ids: Table::new(depth),
            producer: AtomicU32::new(FIRST_INDEX),
            consumer: AtomicU32::new(FIRST_INDEX),
        }
    }

    pub fn expose(&self, slot: Slot) -> DvRing {
        let batch = self.batch();
        batch.ring.expose(self.doorbell.address(slot), batch.next)
    }

    /// Locks the queue for posting.
    #[inline]
    pub fn batch(&self) -> Batch<'_> {
        let ring = self.ring.lock();
        let first = self.producer.load(Relaxed);
        Batch {
            queue: self,
            ring,
            first,
            next: first,
        }
    }

    /// Posts one send of a connected QP, which `encode` fits into one block. This is a batch of
    /// one, in fewer instructions.
    #[inline(always)]
    pub fn post_small(&self, wr_id: u64, encode: impl FnOnce(WqeEncoder<'_>) -> Result) -> Result {
        let mut batch = self.batch();
        let (index, outstanding) = (batch.next, batch.check_room()?);
        let mut block = batch.ring.first_block(index);
        encode(block.encoder())?;
        if let Some(slot) = self.push.as_ref().filter(|_| outstanding == 0) {
            slot.push(block.read(), index);
        }
        batch.push(wr_id);
        batch.commit(Slot::Send);
        Ok(())
    }

    /// Retires request `index` and the unsignalled ones before it, and gives its `wr_id`, unless
    /// it is not outstanding.
    #[inline]
    pub(super) fn retire_through(&self, index: u32) -> Option<u64> {
        let oldest = self.consumer.load(Relaxed);
        if distance(oldest, index) >= distance(oldest, self.producer.load(Acquire)) {
            return None;
        }
        let id = self.ids[index].load(Relaxed);
        self.consumer.store(index.wrapping_add(1), Release);
        Some(id)
    }

    pub(super) fn retire_oldest(&self) -> Option<u64> {
        self.retire_through(self.consumer.load(Relaxed))
    }

    pub(super) fn reset(&self) {
        let _ring = self.ring.lock();
        self.producer.store(FIRST_INDEX, Release);
        self.consumer.store(FIRST_INDEX, Release);
    }
}

/// Requests that the card has not yet heard of. Dropping the batch discards them.
pub struct Batch<'a> {
    queue: &'a WorkQueue,
    ring: Guard<'a, WqeRing>,
    first: u32,
    next: u32,
}

impl Batch<'_> {
    /// Fails if the queue is full, and else gives the number of its requests.
    #[inline]
    fn check_room(&self) -> Result<u32> {
        let outstanding = distance(self.queue.consumer.load(Acquire), self.next);
        ensure(outstanding <= self.queue.ids.last_index(), ENOMEM).map(|()| outstanding)
    }

    /// Starts the next entry, or starts it afresh.
    #[inline]
    pub fn encoder(&mut self) -> Result<WqeEncoder<'_>> {
        self.check_room()?;
        Ok(self.ring.encoder(self.next))
    }

    /// Adds the entry that [`Self::encoder`] has finished to the batch.
    #[inline]
    pub fn push(&mut self, wr_id: u64) {
        self.queue.ids[self.next].store(wr_id, Relaxed);
        self.next = self.next.wrapping_add(1);
    }

    /// Hands a batch of sends to the card. An idle queue's first is pushed, to spare it the fetch.
    #[inline(always)]
    pub fn commit_sends(mut self) {
        if self.queue.consumer.load(Relaxed) == self.first && self.next != self.first {
            if let Some(slot) = &self.queue.push {
                slot.push(self.ring.first_block(self.first).read(), self.first);
            }
        }
        self.commit(Slot::Send);
    }

    /// Hands the batch to the card. Doorbells are levels (§5), so an empty batch does no harm.
    #[inline]
    pub fn commit(self, slot: Slot) {
        self.queue.producer.store(self.next, Release);
        self.queue.doorbell.ring(slot, self.next);
    }
}
