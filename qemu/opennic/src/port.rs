// SPDX-License-Identifier: MIT

//! One port, from its cable to QDMA. The stock plugin joins port `n` to function `n`.

use std::time::Duration;

use scenic_card::{Time, Wire, MAX_FRAME};

use crate::adapter::Adapter;
use crate::bitstream::{MaxFrame, SHORTEST_FRAME};
use crate::cmac::{Cmac, Reception};
use crate::function::Function;

/// A port's cable and the link partner behind it, which no reset changes.
#[derive(Clone, Copy, Debug)]
pub struct Cable {
    pub(crate) plugged: bool,
    /// Whether the partner uses RS-FEC.
    pub peer_fec: bool,
    /// How long the lanes take to align.
    pub align_time: Duration,
    /// How many of the next frames arrive with a bad FCS.
    pub bad_frames: u64,
}

impl Default for Cable {
    fn default() -> Self {
        Self {
            plugged: false,
            peer_fec: true,
            align_time: Duration::from_millis(100),
            bad_frames: 0,
        }
    }
}

pub struct Port {
    pub cable: Cable,
    pub cmac: Cmac,
    pub adapter: Adapter,
    pub function: Function,
}

impl Port {
    pub fn new(max_frame: MaxFrame, cable: Cable) -> Self {
        Self {
            cable,
            cmac: Cmac::new(max_frame, Time::default()),
            adapter: Adapter::new(max_frame),
            function: Function::new(),
        }
    }

    /// Takes a frame from the cable. There is no address filter.
    pub fn receive(&mut self, frame: &[u8], adapter_mended: bool) {
        if self.cmac.is_looped() {
            return;
        }
        // An emulated partner may leave out the padding that a real one sends.
        let mut frame = frame.to_vec();
        frame.resize(frame.len().max(SHORTEST_FRAME), 0);
        self.accept(frame, adapter_mended);
    }

    /// Sends what waits in the adapter, and tells whether there was anything.
    pub fn transmit(&mut self, wire: &mut dyn Wire, adapter_mended: bool) -> bool {
        let mut worked = false;
        while self.cmac.takes_frames() {
            let Some(buffer) = wire.buffer() else { break };
            let Some(frame) = self.adapter.next_outgoing() else {
                break;
            };
            worked = true;
            if !self.cmac.transmit(&frame, &self.cable) {
                continue;
            }
            if self.cmac.is_looped() {
                self.accept(frame, adapter_mended);
            } else if (SHORTEST_FRAME..=MAX_FRAME).contains(&frame.len()) {
                buffer[..frame.len()].copy_from_slice(&frame);
                wire.send(frame.len());
            }
        }
        worked
    }

    fn accept(&mut self, frame: Vec<u8>, adapter_mended: bool) {
        let bad_fcs = self.cable.bad_frames > 0 && self.cmac.is_aligned();
        self.cable.bad_frames -= u64::from(bad_fcs);
        match self.cmac.receive(&frame, bad_fcs) {
            Reception::Good => self.adapter.receive(frame),
            Reception::Errored(length) => self.adapter.receive_errored(length, adapter_mended),
            Reception::Lost => {}
        }
    }
}
