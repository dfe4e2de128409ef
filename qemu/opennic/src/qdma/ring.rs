// SPDX-License-Identifier: MIT

//! Where a ring's entries lie. A ring of size N has N - 1 of them, and then its status record.

#[derive(Clone, Copy)]
pub struct Ring {
    base: u64,
    entry_size: u64,
    pub entries: usize,
}

impl Ring {
    /// One entry always stays free, so a smaller ring could hold nothing.
    const SMALLEST: u32 = 3;

    pub fn new(base: u64, entry_size: u64, size: u32) -> Result<Self, &'static str> {
        let size = size & 0xffff;
        if size < Self::SMALLEST {
            return Err("names a ring size below 3");
        }
        Ok(Self {
            base,
            entry_size,
            entries: size as usize - 1,
        })
    }

    pub fn entry(self, index: usize) -> u64 {
        self.base.wrapping_add(index as u64 * self.entry_size)
    }

    pub fn status(self) -> u64 {
        self.entry(self.entries)
    }

    pub fn next(self, index: usize) -> usize {
        (index + 1) % self.entries
    }

    pub fn distance(self, from: usize, to: usize) -> usize {
        (to + self.entries - from % self.entries) % self.entries
    }
}
