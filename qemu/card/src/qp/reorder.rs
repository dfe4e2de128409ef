// SPDX-License-Identifier: MIT

//! Packets that came before their turn, and the wait for those that they overtook (§13.3).

use std::collections::VecDeque;
use std::sync::Arc;

use crate::congestion::{micros, CongestionControl};
use crate::roce::{Headers, Packet, Psn};
use crate::Time;

/// The most that one QP keeps each way, and that the card keeps.
const PER_QP: usize = 512;
const PER_CARD: usize = 16_384;

pub struct HeldPacket {
    /// The PSN that must be next for it to be taken.
    pub due_psn: Psn,
    headers: Headers,
    payload: Vec<u8>,
    _counted: Arc<()>,
}

impl HeldPacket {
    pub fn packet(&self) -> Packet<'_> {
        Packet {
            headers: self.headers,
            payload: &self.payload,
        }
    }
}

#[derive(Default)]
pub struct ReorderBuffer {
    /// In the order of their turns.
    pub packets: VecDeque<HeldPacket>,
    /// When the gap before the first has stood too long.
    pub deadline: Option<Time>,
}

impl ReorderBuffer {
    /// Keeps a packet, and says whether there was room.
    pub fn insert(
        &mut self,
        control: &mut CongestionControl,
        due_psn: Psn,
        packet: &Packet,
    ) -> bool {
        let place = self
            .packets
            .partition_point(|held| held.due_psn.precedes(due_psn));
        let mut same_psn = self
            .packets
            .range(place..)
            .take_while(|held| held.due_psn == due_psn);
        if same_psn.any(|held| held.headers == packet.headers) {
            return true;
        }
        if self.packets.len() >= PER_QP || Arc::strong_count(&control.held_packets) > PER_CARD {
            control.counters.reorder_overflows += 1;
            return false;
        }
        control.counters.rx_reordered += 1;
        let held = HeldPacket {
            due_psn,
            headers: packet.headers,
            payload: packet.payload.to_vec(),
            _counted: control.held_packets.clone(),
        };
        self.packets.insert(place, held);
        true
    }

    /// Starts the wait for a gap, if there is one and it is not being waited for.
    pub fn start_timer(&mut self, control: &CongestionControl, now: Time) {
        let end = || now + micros(control.tuning.reorder_timeout_us);
        self.deadline = (!self.packets.is_empty()).then(|| self.deadline.unwrap_or_else(end));
    }

    /// Says whether the wait has just run out.
    pub fn expire(&mut self, control: &mut CongestionControl, now: Time) -> bool {
        let is_over = self.deadline.take_if(|due| *due <= now).is_some();
        control.counters.reorder_timeouts += u64::from(is_over);
        is_over
    }
}
