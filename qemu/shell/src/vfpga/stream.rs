// SPDX-License-Identifier: MIT

//! Data on its way through FIFOs, in beats. Lengths and addresses travel apart from it, and only
//! their order pairs them with their data (`axis_mux_user_wr.sv`, `axis_mux_host_sink.sv`).

use std::collections::VecDeque;

use crate::bitstream::BEAT;
use crate::fault_injection::WriteEnd;

struct Beat {
    data: [u8; BEAT],
    len: usize,
    is_last: bool,
}

#[derive(Default)]
pub struct Stream(VecDeque<Beat>);

impl Stream {
    pub fn beats(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, packet: &[u8]) {
        let beats = packet.len().div_ceil(BEAT);
        for (number, bytes) in (1..).zip(packet.chunks(BEAT)) {
            let mut data = [0; BEAT];
            data[..bytes.len()].copy_from_slice(bytes);
            self.0.push_back(Beat {
                data,
                len: bytes.len(),
                is_last: number == beats,
            });
        }
    }

    /// Takes what is left of the first packet.
    pub fn pop(&mut self) -> Option<Vec<u8>> {
        let beats = self.first_packet_beats()?;
        let packet = self.bytes(beats);
        self.discard(beats);
        Some(packet)
    }

    pub fn discard(&mut self, beats: usize) {
        self.0.drain(..beats.min(self.0.len()));
    }

    /// What a write of `len` bytes would be given, or `None` if it has to wait for more.
    pub fn peek_write(&self, len: usize, end: WriteEnd) -> Option<Vec<u8>> {
        let beats = match end {
            WriteEnd::Length => len.div_ceil(BEAT),
            WriteEnd::Packet => len.div_ceil(BEAT).min(self.first_packet_beats()?),
        };
        let mut bytes = (beats <= self.0.len()).then(|| self.bytes(beats))?;
        bytes.truncate(len);
        Some(bytes)
    }

    fn first_packet_beats(&self) -> Option<usize> {
        Some(self.0.iter().position(|beat| beat.is_last)? + 1)
    }

    /// Nothing closes the gap that a short beat leaves before the next.
    fn bytes(&self, beats: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(beats * BEAT);
        for (number, beat) in (1..).zip(self.0.range(..beats)) {
            let len = if number == beats { beat.len } else { BEAT };
            bytes.extend_from_slice(&beat.data[..len]);
        }
        bytes
    }
}
