// SPDX-License-Identifier: MIT
//! A copy of what the user has written to an SCU's first registers. Those of a key read as
//! zero, and the library's own calls overwrite those of `reduce`.

use std::sync::{Mutex, PoisonError};

const KEY_WORDS: usize = 4;
/// The lengths that a key of `aes` can have, in bytes.
pub const KEY_LENGTHS: [usize; 2] = [16, 32];
pub const KEY_BITS: u32 = 4;
pub const OPERATION: u32 = 0;
pub const ELEMENT: u32 = 1;

#[derive(Default)]
pub struct ShadowRegisters(Mutex<[Option<u64>; KEY_WORDS]>);

impl ShadowRegisters {
    pub fn record(&self, register: u32, value: u64) {
        let mut words = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(word) = words.get_mut(register as usize) {
            *word = Some(value);
        }
    }

    pub fn get(&self, register: u32) -> Option<u64> {
        let words = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        *words.get(register as usize)?
    }

    /// The first `bits` of the key of `aes`, once all of them have been written.
    pub fn key(&self, bits: u64) -> Option<Vec<u8>> {
        let words = (0..bits as u32 / u64::BITS).map(|word| self.get(word).map(u64::to_le_bytes));
        Some(words.collect::<Option<Vec<_>>>()?.concat())
    }
}
