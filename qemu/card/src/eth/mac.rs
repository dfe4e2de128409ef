// SPDX-License-Identifier: MIT

//! What all frames pass, RoCE or not: the carrier, padding, pauses and the counters (§3.4, §10.1).

use scenic_abi::command::counters::{PortCounters, PriorityCounters, HISTOGRAM_BOUNDS};
use scenic_abi::command::dcb::{SetDcb, PRIORITIES};

use super::headers::{is_group, ADDRESSES_SIZE, BROADCAST};
use super::packet::word;
use super::pauses::PauseTimers;
use super::pfc::{pause_time, Pfc, ETHERTYPE_MAC_CONTROL, FRAME_BYTES};
use super::SPEED_MBITS;
use crate::net::{Mac, ETHERNET_HEADER};
use crate::priority::{self, Set};
use crate::{Time, Wire, MAX_FRAME};

const SHORTEST_FRAME: usize = 60;
const FCS: usize = 4;

const OPCODE_PAUSE: u16 = 1;
const PAUSE_TIME: usize = ETHERNET_HEADER + 2;

/// The media access controller.
pub struct MacController {
    pub link: bool,
    pub is_enabled: bool,
    pub obeys_pause: bool,
    pub dcb: SetDcb,
    pub counters: PortCounters,
    /// Each priority's frames and bytes.
    traffic: [PriorityCounters; PRIORITIES],
    paused_until: Time,
    pauses: PauseTimers,
}

impl Default for MacController {
    fn default() -> Self {
        Self {
            link: false,
            is_enabled: false,
            obeys_pause: false,
            dcb: SetDcb::INITIAL,
            counters: PortCounters::default(),
            traffic: Default::default(),
            paused_until: Time::default(),
            pauses: PauseTimers::default(),
        }
    }
}

impl MacController {
    /// Whether frames cross the wire.
    pub fn is_up(&self) -> bool {
        self.link && self.is_enabled
    }

    /// Counts a frame from the wire, and gives whether it goes any further.
    pub fn admit(&mut self, frame: &[u8], now: Time) -> bool {
        if !self.is_up() {
            return false;
        }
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

        if word(frame, ADDRESSES_SIZE) == Some(ETHERTYPE_MAC_CONTROL) && self.pause(frame, now) {
            return false;
        }
        let traffic = &mut self.traffic[priority::classify_frame(&self.dcb, frame, None)];
        traffic.rx_frames += 1;
        traffic.rx_bytes += frame.len() as u64;
        true
    }

    /// Takes a MAC control frame if it is a PAUSE or a PFC frame, and says whether it was.
    #[cold]
    fn pause(&mut self, frame: &[u8], now: Time) -> bool {
        if let Some(quanta) = pause_quanta(frame) {
            self.counters.rx_pause += 1;
            self.paused_until = now + pause_time(quanta, SPEED_MBITS);
            return true;
        }
        let pfc = Pfc::decode(frame);
        pfc.map(|pfc| self.pauses.receive(&self.dcb, pfc, now))
            .is_some()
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
    fn paused_until(&self, now: Time) -> Option<Time> {
        Some(self.paused_until).filter(|&until| self.obeys_pause && now < until)
    }

    /// Ends the pauses that are over, and gives when the next one is.
    #[inline]
    pub fn advance(&mut self, now: Time) -> Option<Time> {
        let next = (self.pauses.held != 0).then(|| self.pauses.advance(&self.dcb, now));
        Time::earlier(next.flatten(), self.paused_until(now))
    }

    /// The priorities that the peer holds back.
    pub fn paused(&self, now: Time) -> Set {
        self.paused_until(now)
            .map_or(self.pauses.held, |_| Set::MAX)
    }

    pub fn priority_counters(&self, priority: usize) -> Option<PriorityCounters> {
        let mut counters = *self.traffic.get(priority)?;
        self.pauses.report(priority, &mut counters);
        Some(counters)
    }

    /// `wire`, as it is behind this controller.
    pub fn sender<'a>(&'a mut self, wire: &'a mut dyn Wire, mtu: usize, now: Time) -> MacTx<'a> {
        MacTx {
            controller: self,
            wire,
            mtu,
            now,
        }
    }
}

/// The way out for all frames.
pub struct MacTx<'a> {
    controller: &'a mut MacController,
    wire: &'a mut dyn Wire,
    mtu: usize,
    now: Time,
}

impl MacTx<'_> {
    pub fn dcb(&self) -> &SetDcb {
        &self.controller.dcb
    }

    pub fn is_paused(&self, priority: usize) -> bool {
        priority::contains(self.controller.paused(self.now), priority)
    }

    /// Whether the transport may send or loop back a frame with this much after its Ethernet header.
    /// A frame that it may not is counted.
    pub fn passes(&mut self, payload_bytes: usize) -> bool {
        let counters = &mut self.controller.counters;
        if !self.controller.is_enabled {
            counters.tx_no_link += 1;
        } else if payload_bytes > self.mtu {
            counters.tx_oversize += 1;
        } else {
            return true;
        }
        false
    }

    /// As [`Wire::buffer`], for a frame of this priority.
    pub fn buffer(&mut self, priority: usize) -> Option<&mut [u8; MAX_FRAME]> {
        match self.is_paused(priority) {
            true => None,
            false => self.wire.buffer(),
        }
    }

    /// As [`Wire::send`].
    pub fn send(&mut self, priority: usize, len: usize) {
        if let Some(len) = self.emit(len) {
            self.controller.traffic[priority].tx_frames += 1;
            self.controller.traffic[priority].tx_bytes += len as u64;
        }
    }

    /// Sends a PFC frame, which no pause holds back, and says whether the wire had room.
    pub fn send_pfc(&mut self, pfc: Pfc, source: Mac) -> bool {
        let Some(buffer) = self.wire.buffer() else {
            return false;
        };
        buffer[..FRAME_BYTES].copy_from_slice(&pfc.encode(source));
        self.emit(FRAME_BYTES);
        true
    }

    /// Gives the length of the frame as it left.
    fn emit(&mut self, len: usize) -> Option<usize> {
        let Some(buffer) = self.wire.buffer().filter(|_| self.controller.is_up()) else {
            self.controller.counters.tx_no_link += 1;
            return None;
        };
        let frame = pad(buffer, len);
        self.controller.count_sent(frame);
        let len = frame.len();
        self.wire.send(len);
        Some(len)
    }
}

/// The frame of `len` bytes in `buffer`, filled up with zeros if it is too short for the wire.
pub fn pad(buffer: &mut [u8; MAX_FRAME], len: usize) -> &[u8] {
    let frame = &mut buffer[..len.max(SHORTEST_FRAME)];
    frame[len..].fill(0);
    frame
}

fn pause_quanta(frame: &[u8]) -> Option<u16> {
    let is_pause = word(frame, ETHERNET_HEADER)? == OPCODE_PAUSE;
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
    let is_outgrown = |&&bound: &&u16| usize::from(bound) < frame.len() + FCS;
    *sizes[HISTOGRAM_BOUNDS.iter().take_while(is_outgrown).count()] += 1;
}
