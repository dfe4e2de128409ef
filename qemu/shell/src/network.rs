// SPDX-License-Identifier: MIT

//! The path between the port and the SCU (`network_module.sv`, `network_stack.sv`,
//! `host_networking_prefilter.sv`). Of the shell's own stack it has only the ARP responder.

use std::collections::VecDeque;

use scenic_card::Wire;

use crate::bitstream::Rdma;
use crate::word::halves;

const DEFAULT_IP_ADDRESS: u64 = 0x0b01_d4d1;
const DEFAULT_MAC_ADDRESS: u64 = 0x000a_3502_9de5;
const SHORTEST_FRAME: usize = 60;
const OUTGOING_FRAMES: usize = 4;

const ETHERTYPE_AT: usize = 12;
const IPV4: &[u8] = &[0x08, 0x00];
const ARP: &[u8] = &[0x08, 0x06];
const PROTOCOL_AT: usize = 23;
const UDP: &[u8] = &[17];
const DESTINATION_PORT_AT: usize = 36;
const ROCE_PORT: u16 = 4791;

mod arp {
    use std::ops::Range;

    pub const PREAMBLE: Range<usize> = 12..20;
    pub const OPERATION_AT: usize = 20;
    pub const REQUEST: &[u8] = &[0, 1];
    pub const REPLY: &[u8] = &[0, 2];
    pub const SENDER_MAC: Range<usize> = 22..28;
    pub const SENDER: Range<usize> = 22..32;
    pub const TARGET_IP_AT: usize = 38;
}

#[derive(Default)]
pub struct Counts {
    received: u32,
    sent: u32,
}

impl Counts {
    pub fn word(&self) -> u64 {
        halves(self.received, self.sent)
    }
}

pub struct Network {
    pub ip_address: u64,
    pub mac_address: u64,
    pub frames: Counts,
    pub arp_frames: Counts,
    pub roce_frames: Counts,
    /// Whether frames are arriving that the SCU does not take.
    pub blocked: bool,
    outgoing: VecDeque<Vec<u8>>,
}

impl Network {
    pub fn new() -> Self {
        Self {
            ip_address: DEFAULT_IP_ADDRESS,
            mac_address: DEFAULT_MAC_ADDRESS,
            frames: Counts::default(),
            arp_frames: Counts::default(),
            roce_frames: Counts::default(),
            blocked: false,
            outgoing: VecDeque::new(),
        }
    }

    /// Takes a frame from the port, and tells whether it goes on to the SCU.
    pub fn receive(&mut self, frame: &[u8], rdma: Rdma) -> bool {
        self.frames.received = self.frames.received.wrapping_add(1);
        if holds(frame, ETHERTYPE_AT, ARP) {
            self.arp_frames.received = self.arp_frames.received.wrapping_add(1);
            self.reply_to_arp(frame);
        }
        let port = match rdma {
            Rdma::Off => return true,
            Rdma::On => ROCE_PORT.to_be_bytes(),
            Rdma::Swapped => ROCE_PORT.to_le_bytes(),
        };
        // The offsets are fixed, so a VLAN tag or an IP option gets a frame past the filter.
        let diverted = holds(frame, ETHERTYPE_AT, IPV4)
            && holds(frame, PROTOCOL_AT, UDP)
            && holds(frame, DESTINATION_PORT_AT, &port);
        if diverted && rdma == Rdma::On {
            self.roce_frames.received = self.roce_frames.received.wrapping_add(1);
        }
        !diverted
    }

    pub fn has_room(&self) -> bool {
        self.outgoing.len() < OUTGOING_FRAMES
    }

    pub fn send(&mut self, mut frame: Vec<u8>) {
        self.frames.sent = self.frames.sent.wrapping_add(1);
        frame.resize(frame.len().max(SHORTEST_FRAME), 0);
        self.outgoing.push_back(frame);
    }

    /// Puts what has been sent on the wire, and tells whether any frame went.
    pub fn flush(&mut self, wire: &mut dyn Wire) -> bool {
        let waiting = self.outgoing.len();
        while let Some(frame) = self.outgoing.front() {
            let Some(buffer) = wire.buffer() else { break };
            buffer[..frame.len()].copy_from_slice(frame);
            wire.send(frame.len());
            self.outgoing.pop_front();
        }
        self.outgoing.len() < waiting
    }

    fn reply_to_arp(&mut self, request: &[u8]) {
        let ip = &self.ip_address.to_be_bytes()[4..];
        let mac = &self.mac_address.to_be_bytes()[2..];
        let asks_for_us = holds(request, arp::OPERATION_AT, arp::REQUEST)
            && holds(request, arp::TARGET_IP_AT, ip);
        if asks_for_us && self.has_room() {
            let [to, preamble, asker] =
                [arp::SENDER_MAC, arp::PREAMBLE, arp::SENDER].map(|part| &request[part]);
            self.arp_frames.sent = self.arp_frames.sent.wrapping_add(1);
            self.send([to, mac, preamble, arp::REPLY, mac, ip, asker].concat());
        }
    }
}

fn holds(frame: &[u8], at: usize, bytes: &[u8]) -> bool {
    frame.get(at..).is_some_and(|rest| rest.starts_with(bytes))
}
