// SPDX-License-Identifier: MIT

//! The FIFOs and counters between a port and QDMA (`packet_adapter_*`,
//! `axi_stream_packet_buffer.sv`).

use std::collections::VecDeque;

use crate::bitstream::{MaxFrame, BEAT, SHORTEST_FRAME};
use crate::map::UNDECODED;
use crate::violation::Violation;

/// The RTL holds few frames but drains them at line rate. The model gets them in bursts.
const RECEIVE_FRAMES: usize = 256;

/// In the order of the registers, which have 64 bits of frames and 64 of bytes for each.
#[derive(Clone, Copy)]
enum Counter {
    Sent = 0,
    Received = 2,
    Dropped = 3,
    Errored = 4,
}

/// A frame on its way to QDMA, and the length that travels beside it.
pub struct Received {
    pub bytes: Vec<u8>,
    pub announced: usize,
}

pub struct Adapter {
    /// In beats.
    transmit_depth: usize,
    outgoing: VecDeque<Vec<u8>>,
    /// The FIFO passes on only whole frames, so one that cannot fit stays for ever.
    wedged: bool,
    incoming: VecDeque<Vec<u8>>,
    lengths: VecDeque<usize>,
    /// The receive counters sample a length one clock early, and so get that of the frame before.
    previous_length: usize,
    sampled_length: usize,
    counters: [[u64; 2]; 5],
}

impl Adapter {
    pub fn new(max_frame: MaxFrame) -> Self {
        let beats = (max_frame.bytes() * 3).div_ceil(2 * BEAT);
        Self {
            transmit_depth: beats.next_power_of_two(),
            outgoing: VecDeque::new(),
            wedged: false,
            incoming: VecDeque::new(),
            lengths: VecDeque::new(),
            previous_length: 0,
            sampled_length: 0,
            counters: [[0; 2]; 5],
        }
    }

    pub fn read(&self, offset: u32) -> u32 {
        match self.counters.as_flattened().get(offset as usize / 8) {
            Some(count) => (count >> (offset % 8 * 8)) as u32,
            None => UNDECODED,
        }
    }

    pub fn can_send(&self) -> bool {
        let beats = self.outgoing.iter().map(|frame| frame.len().div_ceil(BEAT));
        !self.wedged && beats.sum::<usize>() < self.transmit_depth
    }

    /// Takes a frame from QDMA. The metadata alone says how much of the last beat is valid.
    pub fn send(&mut self, mut frame: Vec<u8>, metadata: u16) -> Result<(), Violation> {
        let length = frame.len();
        let beats = length.div_ceil(BEAT).max(1);
        if beats > self.transmit_depth {
            self.wedged = true;
            return Err(Violation::Giant { length });
        }
        let tail = (usize::from(metadata) + BEAT - 1) % BEAT + 1;
        frame.resize((beats - 1) * BEAT + tail, 0);
        self.outgoing.push_back(frame);
        self.count(Counter::Sent, metadata.into());
        if length != metadata.into() {
            return Err(Violation::WrongMetadata { length, metadata });
        }
        if length < SHORTEST_FRAME {
            return Err(Violation::Runt { length });
        }
        Ok(())
    }

    pub fn next_outgoing(&mut self) -> Option<Vec<u8>> {
        self.outgoing.pop_front()
    }

    pub fn receive(&mut self, frame: Vec<u8>) {
        let length = frame.len();
        if self.lengths.len() < RECEIVE_FRAMES {
            self.lengths.push_back(length);
            self.incoming.push_back(frame);
            self.sampled_length = self.previous_length;
            self.count(Counter::Received, self.sampled_length);
        } else {
            self.count(Counter::Dropped, self.sampled_length);
        }
        self.previous_length = length;
    }

    /// Discards a frame that the CMAC has marked in its last beat. That is too late to keep its
    /// length out of the FIFO of lengths, so each later frame gets that of an earlier one.
    pub fn receive_errored(&mut self, length: usize, mended: bool) {
        // One place stays free, so that frames still come to show the damage.
        if !mended && self.lengths.len() < RECEIVE_FRAMES - 1 {
            self.lengths.push_back(length);
        }
        self.count(Counter::Dropped, self.sampled_length);
        self.count(Counter::Errored, self.sampled_length);
        self.previous_length = length;
    }

    pub fn peek_incoming(&self) -> Option<&[u8]> {
        self.incoming.front().map(Vec::as_slice)
    }

    pub fn next_incoming(&mut self) -> Option<Received> {
        Some(Received {
            bytes: self.incoming.pop_front()?,
            announced: self.lengths.pop_front()?,
        })
    }

    /// By how many frames the lengths are out of step.
    pub fn stale_lengths(&self) -> usize {
        self.lengths.len() - self.incoming.len()
    }

    fn count(&mut self, counter: Counter, length: usize) {
        let [frames, bytes] = &mut self.counters[counter as usize];
        *frames += 1;
        *bytes += length as u64;
    }
}
