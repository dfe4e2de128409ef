// SPDX-License-Identifier: GPL-2.0

//! Sending.

use super::port::{Fault, Port};
use crate::hw::queue::Queue;
use kernel::{
    prelude::*,
    sync::Arc,
    time::{Delta, Instant, Monotonic},
};
use kext::net::{
    napi::Poll,
    tx::{Packet, Transmitter},
};
use scenic_abi::opennic::ring::TxDescriptor;

const TIMEOUT: Delta = Delta::from_secs(5);
const VLAN_TAG: u16 = 4;
/// Enough for the longest delay from the shortest.
const MAX_DOUBLINGS: u32 = 10;

fn look_again(port: &Port, queue: &Queue, doublings: u32) {
    if let Ok(vector) = port.vectors.queue(queue.index) {
        vector.tx_timer.start(port.moderation.tx_delay(doublings));
    }
}

/// Fills the ring.
pub(crate) struct Sender {
    port: Arc<Port>,
    queue: Arc<Queue>,
    producer: u32,
}

impl Sender {
    pub(super) fn new(port: &Arc<Port>, queue: &Arc<Queue>) -> Self {
        Self {
            port: port.clone(),
            queue: queue.clone(),
            producer: 0,
        }
    }
}

impl Transmitter for Sender {
    fn post(&mut self, packet: &Packet<'_>) -> Result {
        let segment = packet.segments().next().ok_or(EINVAL)?;
        let length = u16::try_from(segment.len)?;
        // XDP ignores the MTU, and a frame that does not fit the shell's FIFO would stop the port.
        // A VLAN tag fits, and the peer may take it.
        if length > self.port.build.longest_frame + 2 * VLAN_TAG {
            return Err(EMSGSIZE);
        }
        let ring = &self.queue.tx;
        ring.write(self.producer, &TxDescriptor::new(segment.address, length))?;
        self.producer = ring.advance(self.producer, 1);
        let stats = &self.port.stats.queue(self.queue.index).xmit;
        stats.packets.increment();
        stats.bytes.add(length);
        Ok(())
    }

    fn needs_whole_frames(&self) -> bool {
        true
    }

    fn ring_doorbell(&mut self) {
        self.queue.ring_tx(self.producer);
        look_again(&self.port, &self.queue, 0);
    }

    fn dropped(&mut self) {
        self.port
            .stats
            .queue(self.queue.index)
            .xmit
            .dropped
            .increment();
    }

    fn stopped(&mut self) {
        self.port
            .stats
            .queue(self.queue.index)
            .xmit
            .stops
            .increment();
    }
}

/// Empties the ring.
#[derive(Default)]
pub(super) struct Reaper {
    consumer: u32,
    /// The looks in a row that have found nothing new.
    idle_looks: u32,
    /// When the first of them was.
    idle_since: Option<Instant<Monotonic>>,
}

impl Reaper {
    pub(super) fn reap(
        &mut self,
        port: &Port,
        queue: &Queue,
        poll: &mut Poll<'_>,
    ) -> Result<(), Fault> {
        let ring = &queue.tx;
        let reported = ring.status().map_err(|_| Fault::TxIndex)?.consumer().into();
        if reported >= ring.positions() {
            return Err(Fault::TxIndex);
        }
        let mut count = ring.distance(self.consumer, reported);
        if poll.budget() == 0 {
            count = count.min(poll.reapable());
        }
        if count > 0 {
            let woke = poll.reap_sent(count).map_err(|_| Fault::TxIndex)?;
            port.stats.queue(queue.index).napi.wakes.add(woke);
            self.consumer = ring.advance(self.consumer, count);
            (self.idle_looks, self.idle_since) = (0, None);
        }
        if poll.reapable() > 0 {
            // The stack's watchdog sees only a queue that is stopped, and TCP never fills one.
            if self.idle_since.get_or_insert_with(Instant::now).elapsed() > TIMEOUT {
                return Err(Fault::TxTimeout);
            }
            look_again(port, queue, self.idle_looks);
            self.idle_looks = (self.idle_looks + 1).min(MAX_DOUBLINGS);
        }
        Ok(())
    }
}
