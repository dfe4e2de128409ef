// SPDX-License-Identifier: MIT

//! A port with a wire and queues that record what they are given.

use scenic_abi::command::ethernet::{PortFlags, SetChannels, SetPort};
use scenic_abi::command::qp::FIRST_ETHERNET_QP;
use scenic_abi::cqe::{CompletionStatus, Cqe};
use scenic_abi::wqe::{Frame, SendHeader, SendOpcode};
use scenic_card::eth::{Description, Port, Queues};
use scenic_card::{Time, Wire, MAX_FRAME};

use crate::frames::OWN;

pub const CHANNELS: u32 = 8;

#[derive(Debug, PartialEq)]
pub struct Delivered {
    pub qp: u32,
    pub frame: Vec<u8>,
    pub cqe: Cqe,
    pub description: Description,
}

#[derive(Default)]
pub struct Inbox {
    pub frames: Vec<Delivered>,
    pub is_full: bool,
    pub lacks_payload_rings: bool,
}

impl Queues for Inbox {
    fn deliver(&mut self, qp: u32, frame: &[u8], &description: &Description) -> bool {
        if !self.is_full {
            let (qp, frame) = (qp - FIRST_ETHERNET_QP, frame.to_vec());
            self.frames.push(Delivered {
                qp,
                frame,
                cqe: description.cqe,
                description,
            });
        }
        !self.is_full
    }

    fn has_payload_ring(&self, _: u32) -> bool {
        !self.lacks_payload_rings
    }
}

struct Outbox {
    buffer: Box<[u8; MAX_FRAME]>,
    frames: Vec<Vec<u8>>,
}

impl Wire for Outbox {
    fn buffer(&mut self) -> Option<&mut [u8; MAX_FRAME]> {
        Some(&mut self.buffer)
    }

    fn send(&mut self, len: usize) {
        self.frames.push(self.buffer[..len].to_vec());
        self.buffer.fill(0xee);
    }
}

pub struct Bench {
    pub port: Port,
    pub inbox: Inbox,
    pub now: Time,
}

impl Bench {
    /// An enabled port with a carrier and an MTU of 1500, whose channel `n` feeds Ethernet QP `n`.
    pub fn new(flags: PortFlags) -> Self {
        let mut port = Port::new(OWN);
        let settings = SetPort {
            mac: OWN,
            flags: flags | PortFlags::ENABLED,
            mtu: 1500,
            ..Default::default()
        };
        let channels = SetChannels {
            count: CHANNELS,
            qps: std::array::from_fn(|qp| qp as u16),
        };
        port.set_port(&settings).unwrap();
        port.set_channels(&channels, |_| true).unwrap();
        port.set_link(true);
        Self {
            port,
            inbox: Inbox::default(),
            now: Time(0),
        }
    }

    /// What comes out of the port for `packet`.
    pub fn send(
        &mut self,
        packet: &[u8],
        operands: Frame,
    ) -> Result<Vec<Vec<u8>>, CompletionStatus> {
        let header = SendHeader {
            opcode: SendOpcode::Frame.raw(),
            length: packet.len() as u32,
            operands: operands.into(),
            ..Default::default()
        };
        assert!(self.port.can_send(0));
        self.port.send(0, &header, |buffer| {
            buffer.copy_from_slice(packet);
            Ok(())
        })?;
        Ok(self.transmit())
    }

    pub fn transmit(&mut self) -> Vec<Vec<u8>> {
        let mut wire = Outbox {
            buffer: Box::new([0xee; MAX_FRAME]),
            frames: Vec::new(),
        };
        while self.port.transmit(0, &mut wire, &mut self.inbox, self.now) {}
        wire.frames
    }

    /// What reaches the host when `frames` arrive back to back, and no time passes.
    pub fn receive_all(&mut self, frames: &[Vec<u8>]) -> Vec<Delivered> {
        for frame in frames {
            if self.port.admit(frame, self.now) {
                self.port.receive(frame, self.now, &mut self.inbox);
            }
        }
        // A frame that has just grown is kept for one more step.
        for _ in 0..2 {
            self.port.flush_idle_flows(self.now, &mut self.inbox);
        }
        std::mem::take(&mut self.inbox.frames)
    }

    pub fn receive(&mut self, frame: &[u8]) -> Option<Delivered> {
        self.receive_all(&[frame.to_vec()]).pop()
    }
}
