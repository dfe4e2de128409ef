// SPDX-License-Identifier: MIT

//! What the fuzz targets share. They run on the benches of the card's own tests.
//!
//! Noise alone would stop at the first check, so a target lays its input over well-formed data.

#[path = "../../../qemu/card/tests/port/bench.rs"]
pub mod bench;
#[path = "../../../qemu/card/tests/port/frames.rs"]
pub mod frames;
#[path = "../../../qemu/card/tests/card/harness/mod.rs"]
pub mod harness;

/// The most steps in one run, which keeps runs short.
const MAX_STEPS: usize = 16;

/// The part of the fuzzer's bytes that has not been used. It goes on with zeros.
pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }

    /// A number below `limit`, which is at most 65,536.
    pub fn below(&mut self, limit: usize) -> usize {
        usize::from(u16::from_le_bytes([self.byte(), self.byte()])) % limit
    }

    fn take(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length.min(self.0.len()));
        self.0 = rest;
        taken
    }

    /// Flips bits in a stretch of `bytes`.
    pub fn damage(&mut self, bytes: &mut [u8]) {
        let (start, length) = (self.below(bytes.len() + 1), self.byte());
        for (byte, flips) in bytes[start..].iter_mut().zip(self.take(length.into())) {
            *byte ^= flips;
        }
    }

    /// Runs `step` until the input is used up.
    pub fn each_step(mut self, mut step: impl FnMut(&mut Self)) {
        for _ in 0..MAX_STEPS {
            if !self.0.is_empty() {
                step(&mut self);
            }
        }
    }
}
