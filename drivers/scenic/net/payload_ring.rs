// SPDX-License-Identifier: GPL-2.0

//! Posting the buffers for payload (§10.5).

use crate::hw::{Card, Doorbell, Ring, Traffic};
use kernel::{prelude::*, sync::Arc};
use kext::net::rx::Buffers;
use scenic_abi::{
    command::split::{payload_ring, PayloadBuffer},
    doorbell::Slot,
    memory::PEER_PAGE,
    ring::FIRST_INDEX,
};

pub(super) struct PayloadRing {
    memory: Arc<Ring>,
    doorbell: Arc<Doorbell>,
    producer: u32,
}

impl PayloadRing {
    pub(super) fn new(card: &Card, entries: u32, doorbell: &Arc<Doorbell>) -> Result<Self> {
        Ok(Self {
            memory: Ring::new(
                card,
                Traffic::Ethernet,
                payload_ring(entries).ok_or(EINVAL)?,
            )?,
            doorbell: doorbell.clone(),
            producer: FIRST_INDEX,
        })
    }

    pub(super) fn memory(&self) -> Arc<Ring> {
        self.memory.clone()
    }

    #[inline]
    pub(super) fn refill(&mut self, buffers: &mut Buffers<'_>) -> Result {
        let before = self.producer;
        let filled = buffers.refill_payload(|buffer| {
            let mark = if buffer.is_provided { PEER_PAGE } else { 0 };
            let entry = PayloadBuffer::new(buffer.address | mark, buffer.order);
            // This cannot fail, since the entry lies within the ring.
            let _ = self
                .memory
                .buffer()
                .write(self.memory.geometry().offset(self.producer), &entry);
            self.producer = self.producer.wrapping_add(1);
        });
        if self.producer != before {
            self.doorbell.ring(Slot::Payload, self.producer);
        }
        filled
    }
}
