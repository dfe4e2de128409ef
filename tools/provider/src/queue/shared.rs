// SPDX-License-Identifier: MIT
//! Shared receive queues (§8.5).
//!
//! The card takes requests in order but completes them in any, so a completion names its request
//! by a tag. There are as many tags as entries: whoever gets one also has room in the ring.

use scenic_abi::doorbell::Slot;
use scenic_abi::ring::FIRST_INDEX;

use crate::error::{Result, ENOMEM};
use crate::lock::{Guard, SpinLock};
use crate::memory::{Doorbell, WqeEncoder, WqeRing};

pub struct SharedQueue(SpinLock<State>);

struct State {
    ring: WqeRing,
    doorbell: Doorbell,
    producer: u32,
    /// The `wr_id` of each tag that is in use.
    ids: Box<[Option<u64>]>,
    /// Has the capacity for all tags.
    free_tags: Vec<u32>,
}

impl SharedQueue {
    pub fn new(ring: WqeRing, doorbell: Doorbell) -> Self {
        let tags = 0..ring.shape().geometry().depth();
        Self(SpinLock::new(State {
            ring,
            doorbell,
            producer: FIRST_INDEX,
            ids: tags.clone().map(|_| None).collect(),
            free_tags: tags.rev().collect(),
        }))
    }

    /// Locks the queue for posting.
    #[inline]
    pub fn batch(&self) -> SharedBatch<'_> {
        SharedBatch(self.0.lock())
    }

    /// Gives the `wr_id` of the request with this tag, unless there is none.
    #[inline(never)]
    pub(super) fn retire(&self, tag: u32) -> Option<u64> {
        let mut state = self.0.lock();
        let id = state.ids.get_mut(tag as usize)?.take()?;
        state.free_tags.push(tag);
        Some(id)
    }
}

/// Requests that the card hears of when this is dropped.
pub struct SharedBatch<'a>(Guard<'a, State>);

impl SharedBatch<'_> {
    #[inline]
    pub fn push(
        &mut self,
        wr_id: u64,
        payload: impl FnOnce(&mut WqeEncoder<'_>) -> Result,
    ) -> Result {
        let state = &mut *self.0;
        let tag = *state.free_tags.last().ok_or(ENOMEM)?;
        let mut encoder = state.ring.encoder(state.producer);
        payload(&mut encoder)?;
        encoder.finish_receive(tag);
        state.free_tags.pop();
        state.ids[tag as usize] = Some(wr_id);
        state.producer = state.producer.wrapping_add(1);
        Ok(())
    }
}

impl Drop for SharedBatch<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.doorbell.ring(Slot::Receive, self.0.producer);
    }
}
