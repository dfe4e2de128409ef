// SPDX-License-Identifier: MIT

//! Runs of bits in registers and contexts.

/// At most 64 bits, numbered through a row of 32-bit words as QDMA's guide does.
#[derive(Clone, Copy)]
pub struct Field {
    low: usize,
    width: usize,
}

pub const fn bits(high: usize, low: usize) -> Field {
    let width = high - low + 1;
    Field { low, width }
}

pub const fn bit(number: usize) -> Field {
    bits(number, number)
}

impl Field {
    pub fn of(self, register: u32) -> u32 {
        self.get(&[register]) as u32
    }

    pub fn get(self, words: &[u32]) -> u64 {
        let spanned = &words[self.low / 32..=(self.low + self.width - 1) / 32];
        let joined = spanned.iter().rev();
        let joined = joined.fold(0, |high: u128, &word| (high << 32) | u128::from(word));
        (joined >> (self.low % 32)) as u64 & self.mask()
    }

    pub fn set(self, words: &mut [u32], value: u64) {
        let mask = u128::from(self.mask()) << (self.low % 32);
        let value = (u128::from(value) << (self.low % 32)) & mask;
        for (word, shift) in words[self.low / 32..].iter_mut().zip([0, 32, 64]) {
            *word = *word & !((mask >> shift) as u32) | (value >> shift) as u32;
        }
    }

    fn mask(self) -> u64 {
        u64::MAX >> (64 - self.width)
    }
}
