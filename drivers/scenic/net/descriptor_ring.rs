// SPDX-License-Identifier: GPL-2.0

//! Writing the WQEs (§8.3, §8.4) of an Ethernet QP.

use crate::hw::{Card, Doorbell, Ring, RingEntry, Traffic};
use kernel::{dma::DmaAddress, prelude::*, sync::Arc};
use scenic_abi::{
    doorbell::Slot,
    encode::{Encoder, WorkQueue},
    memory::PHYSICAL_KEY,
    ring::FIRST_INDEX,
    wqe::Segment,
};

/// The producer's side of a send or receive queue. Its user sees to it that there is room.
pub(super) struct DescriptorRing {
    queue: WorkQueue,
    memory: Arc<Ring>,
    doorbell: Arc<Doorbell>,
    producer: u32,
    last_doorbell: u32,
}

impl DescriptorRing {
    pub(super) fn new(
        card: &Card,
        queue: Option<WorkQueue>,
        doorbell: &Arc<Doorbell>,
    ) -> Result<Self> {
        let queue = queue.ok_or(EINVAL)?;
        Ok(Self {
            queue,
            memory: Ring::new(card, Traffic::Ethernet, queue.geometry())?,
            doorbell: doorbell.clone(),
            producer: FIRST_INDEX,
            last_doorbell: FIRST_INDEX,
        })
    }

    pub(super) fn memory(&self) -> Arc<Ring> {
        self.memory.clone()
    }

    /// Writes a request for `buffers`, whose header `finish` adds, and returns their total length.
    #[inline]
    pub(super) fn post(
        &mut self,
        buffers: impl IntoIterator<Item = (DmaAddress, u32)>,
        finish: impl FnOnce(Encoder<'_, RingEntry<'_>>),
    ) -> Result<u32> {
        let mut wqe = Encoder::new(&self.queue, self.memory.entry(self.producer));
        for (address, length) in buffers {
            let segment = Segment {
                address,
                length,
                key: PHYSICAL_KEY,
            };
            wqe.segment(segment).map_err(|_| EMSGSIZE)?;
        }
        let length = wqe.length();
        finish(wqe);
        self.producer = self.producer.wrapping_add(1);
        Ok(length)
    }

    /// Tells the card of the requests since the last time, if there are any.
    #[inline]
    pub(super) fn ring_doorbell(&mut self, slot: Slot) {
        if self.last_doorbell != self.producer {
            self.last_doorbell = self.producer;
            self.doorbell.ring(slot, self.producer);
        }
    }
}
