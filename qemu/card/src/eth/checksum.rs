// SPDX-License-Identifier: MIT

//! The Internet checksum (RFC 1071).

use std::ops::Add;

/// A ones' complement sum of 16-bit words.
///
/// Such a sum commutes with swapping bytes, so it is kept little-endian and with its carries not
/// yet folded in, which lets the compiler vectorise it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum(u64);

impl Sum {
    /// The sum of `bytes`, which start on a word's boundary.
    pub fn of(bytes: &[u8]) -> Self {
        let words = bytes.chunks_exact(size_of::<u32>());
        let mut last = [0; size_of::<u32>()];
        last[..words.remainder().len()].copy_from_slice(words.remainder());
        let value =
            |word: &[u8]| u64::from(u32::from_le_bytes([word[0], word[1], word[2], word[3]]));
        Self(words.map(value).fold(value(&last), u64::wrapping_add))
    }

    /// The same bytes' sum if they start `offset` bytes into what is summed.
    pub fn at(self, offset: usize) -> Self {
        match offset % 2 {
            0 => self,
            _ => Self(self.fold().swap_bytes().into()),
        }
    }

    /// The sum in wire order.
    pub fn bytes(self) -> [u8; 2] {
        self.fold().to_le_bytes()
    }

    /// What a checksum field that was summed as zero must hold, in wire order.
    pub fn checksum(self) -> [u8; 2] {
        (!self.fold()).to_le_bytes()
    }

    /// Whether this is the sum of data that holds its own correct checksum.
    pub fn verifies(self) -> bool {
        self.fold() == u16::MAX
    }

    fn fold(self) -> u16 {
        let mut sum = self.0;
        while sum > u16::MAX.into() {
            sum = (sum >> u16::BITS) + u64::from(sum as u16);
        }
        sum as u16
    }
}

impl Add for Sum {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RFC_1071_EXAMPLE: [u8; 8] = [0x00, 0x01, 0xf2, 0x03, 0xf4, 0xf5, 0xf6, 0xf7];

    #[test]
    fn the_example_of_the_rfc_sums_alike_however_it_is_split() {
        for at in 0..=RFC_1071_EXAMPLE.len() {
            let (head, tail) = RFC_1071_EXAMPLE.split_at(at);
            assert_eq!((Sum::of(head) + Sum::of(tail).at(at)).bytes(), [0xdd, 0xf2]);
        }
    }
}
