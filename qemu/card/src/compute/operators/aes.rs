// SPDX-License-Identifier: MIT

//! Holds the key with which its QPs seal their WRITEs (§15.6).

use crate::compute::operator::{Key, Operator, Secret};

const KEY_WORDS: u32 = 4;
const KEY_BITS: u32 = 4;
const ENTROPY: u32 = 5;

#[derive(Default)]
struct Aes {
    key: [Option<u64>; KEY_WORDS as usize],
    has_long_key: bool,
    entropy: u64,
}

pub fn new() -> Box<dyn Operator> {
    Box::<Aes>::default()
}

impl Aes {
    /// The key's first bytes, once all of them have been written.
    fn bytes<const N: usize>(&self) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        for (part, word) in bytes.chunks_mut(size_of::<u64>()).zip(self.key) {
            part.copy_from_slice(&word?.to_le_bytes());
        }
        Some(bytes)
    }
}

impl Operator for Aes {
    fn read(&self, register: u32) -> Option<u64> {
        match register {
            ..KEY_WORDS => Some(0),
            KEY_BITS => Some(128 << u32::from(self.has_long_key)),
            ENTROPY => Some(self.entropy),
            _ => None,
        }
    }

    fn write(&mut self, register: u32, value: u64) -> Option<()> {
        match (register, value) {
            (..KEY_WORDS, _) => self.key[register as usize] = Some(value),
            (KEY_BITS, 128) => self.has_long_key = false,
            (KEY_BITS, 256) if self.key.iter().all(Option::is_some) => self.has_long_key = true,
            (ENTROPY, _) => self.entropy = value,
            _ => return None,
        }
        Some(())
    }

    fn seals(&self) -> bool {
        true
    }

    fn secret(&self) -> Option<Secret> {
        Some(Secret {
            key: match self.has_long_key {
                true => Key::Long(self.bytes()?),
                false => Key::Short(self.bytes()?),
            },
            entropy: self.entropy,
        })
    }
}
