// SPDX-License-Identifier: MIT

//! What all frames pass, RoCE or not: the carrier, padding, PAUSE and the counters (§3.4, §10.1).

use std::time::Duration;

use scenic_abi::command::counters::{PortCounters, HISTOGRAM_BOUNDS};

use super::headers::{is_group, ADDRESSES_SIZE, BROADCAST};
use super::packet::word;
use super::SPEED_MBITS;
use crate::net::{Mac, ETHERNET_HEADER};
use crate::{Time, Wire, MAX_FRAME};

const SHORTEST_FRAME: usize = 60;
const FCS: usize = 4;

const ETHERTYPE_MAC_CONTROL: u16 = 0x8808;
const OPCODE_PAUSE: u16 = 1;
const PAUSE_TIME: usize = ETHERNET_HEADER + 2;
const BITS_PER_PAUSE_QUANTUM: u64 = 512;

/// The media access controller.
#[derive(Default)]
pub struct Controller {
    pub link: bool,
    pub obeys_pause: bool,
    pub counters: PortCounters,
    paused_until: Time,
}

impl Controller {
    /// Counts a frame from the wire, and gives whether it goes any further.
    pub fn admit(&mut self, frame: &[u8], now: Time) -> bool {
        let c = &mut self.counters;
        if frame.len() < ETHERNET_HEADER {
            c.rx_undersize += 1;
            return false;
        }
        let totals = [
            &mut c.rx_frames,
            &mut c.rx_bytes,
            &mut c.rx_multicast,
            &mut c.rx_broadcast,
        ];
        let sizes = [
            &mut c.rx_64,
            &mut c.rx_127,
            &mut c.rx_255,
            &mut c.rx_511,
            &mut c.rx_1023,
            &mut c.rx_1518,
            &mut c.rx_jumbo,
        ];
        count(frame, totals, sizes);

        let Some(quanta) = pause_quanta(frame) else {
            return true;
        };
        c.rx_pause += 1;
        let nanos = u64::from(quanta) * BITS_PER_PAUSE_QUANTUM * 1000 / u64::from(SPEED_MBITS);
        self.paused_until = now + Duration::from_nanos(nanos);
        false
    }

    fn count_sent(&mut self, frame: &[u8]) {
        let c = &mut self.counters;
        let totals = [
            &mut c.tx_frames,
            &mut c.tx_bytes,
            &mut c.tx_multicast,
            &mut c.tx_broadcast,
        ];
        let sizes = [
            &mut c.tx_64,
            &mut c.tx_127,
            &mut c.tx_255,
            &mut c.tx_511,
            &mut c.tx_1023,
            &mut c.tx_1518,
            &mut c.tx_jumbo,
        ];
        count(frame, totals, sizes);
    }

    /// When the port may send again, if a PAUSE frame holds it back.
    pub fn paused_until(&self, now: Time) -> Option<Time> {
        Some(self.paused_until).filter(|&until| self.obeys_pause && now < until)
    }

    /// `wire`, as it is behind this controller.
    pub fn sender<'a>(&'a mut self, wire: &'a mut dyn Wire, now: Time) -> Sender<'a> {
        Sender {
            controller: self,
            wire,
            now,
        }
    }
}

/// The way out for all frames.
pub struct Sender<'a> {
    controller: &'a mut Controller,
    wire: &'a mut dyn Wire,
    now: Time,
}

impl Wire for Sender<'_> {
    fn buffer(&mut self) -> Option<&mut [u8; MAX_FRAME]> {
        match self.controller.paused_until(self.now) {
            Some(_) => None,
            None => self.wire.buffer(),
        }
    }

    fn send(&mut self, len: usize) {
        let Some(buffer) = self.wire.buffer().filter(|_| self.controller.link) else {
            self.controller.counters.tx_no_link += 1;
            return;
        };
        let frame = pad(buffer, len);
        self.controller.count_sent(frame);
        let len = frame.len();
        self.wire.send(len);
    }
}

/// The frame of `len` bytes in `buffer`, filled up with zeros if it is too short for the wire.
pub fn pad(buffer: &mut [u8; MAX_FRAME], len: usize) -> &[u8] {
    let frame = &mut buffer[..len.max(SHORTEST_FRAME)];
    frame[len..].fill(0);
    frame
}

fn pause_quanta(frame: &[u8]) -> Option<u16> {
    let is_pause = word(frame, ADDRESSES_SIZE)? == ETHERTYPE_MAC_CONTROL
        && word(frame, ETHERNET_HEADER)? == OPCODE_PAUSE;
    word(frame, PAUSE_TIME).filter(|_| is_pause)
}

fn count(
    frame: &[u8],
    [frames, bytes, multicast, broadcast]: [&mut u64; 4],
    sizes: [&mut u64; HISTOGRAM_BOUNDS.len() + 1],
) {
    *frames += 1;
    *bytes += frame.len() as u64;
    match frame.first_chunk::<{ size_of::<Mac>() }>() {
        Some(&BROADCAST) => *broadcast += 1,
        Some(address) if is_group(address) => *multicast += 1,
        _ => {}
    }
    *sizes[HISTOGRAM_BOUNDS.partition_point(|&bound| usize::from(bound) < frame.len() + FCS)] += 1;
}
