// SPDX-License-Identifier: MIT
//! The key of an SCU that runs `aes`. Its registers read as zero, so this follows the writes.

use std::sync::{Mutex, PoisonError};

const WORDS: usize = 4;
pub const BITS_REGISTER: u32 = 4;

#[derive(Default)]
pub struct Key(Mutex<[Option<u64>; WORDS]>);

impl Key {
    pub fn note_write(&self, register: u32, value: u64) {
        let mut words = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(word) = words.get_mut(register as usize) {
            *word = Some(value);
        }
    }

    /// Its first `bits`, once all of them have been written.
    pub fn get(&self, bits: u64) -> Option<Vec<u8>> {
        let words = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let words = words.iter().take(bits as usize / 64);
        let bytes: Option<Vec<_>> = words.map(|word| word.map(u64::to_le_bytes)).collect();
        Some(bytes?.concat())
    }
}
