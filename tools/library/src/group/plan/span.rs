// SPDX-License-Identifier: MIT
//! Ranges of a plan's buffers.

use std::ops::Range;

/// Bytes in one of a plan's buffers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub buffer: usize,
    pub addresses: Range<usize>,
}

impl Span {
    pub fn len(&self) -> usize {
        self.addresses.len()
    }

    /// Splits off its first `length` bytes.
    pub fn take(&mut self, length: usize) -> Self {
        let start = self.addresses.start;
        self.addresses.start += length;
        Self {
            buffer: self.buffer,
            addresses: start..start + length,
        }
    }

    /// Share `index` of `shares` nearly equal ones, of whole values of `width` bytes.
    pub fn share(&self, width: usize, index: usize, shares: usize) -> Self {
        let start = |index| self.addresses.start + self.len() / width * index / shares * width;
        Self {
            buffer: self.buffer,
            addresses: start(index)..start(index + 1),
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let (one, other) = (&self.addresses, &other.addresses);
        one.start.max(other.start) < one.end.min(other.end)
    }

    /// # Safety
    ///
    /// The span must not be empty, its plan must exist, and nothing may change the bytes meanwhile.
    pub unsafe fn bytes<'a>(&self) -> &'a [u8] {
        // SAFETY: By this function's contract, and that of `Buffer`.
        unsafe { std::slice::from_raw_parts(self.addresses.start as *const u8, self.len()) }
    }

    /// # Safety
    ///
    /// The same, and it must be an output that nothing else reads meanwhile.
    pub unsafe fn bytes_mut<'a>(&self) -> &'a mut [u8] {
        // SAFETY: By this function's contract, and that of `Buffer`.
        unsafe { std::slice::from_raw_parts_mut(self.addresses.start as *mut u8, self.len()) }
    }
}
