// SPDX-License-Identifier: MIT

//! The Toeplitz hash of receive-side scaling.

use scenic_abi::command::ethernet::RSS_KEY_SIZE;

/// Hashes `input`, of which the key covers 36 bytes: two IPv6 addresses and two ports.
pub fn hash<'a>(key: &[u8; RSS_KEY_SIZE], input: impl IntoIterator<Item = &'a u8>) -> u32 {
    let mut hash = 0;
    // Each bit of input selects the 32 bits of the key that start at its own position.
    for (byte, key) in input.into_iter().zip(key.windows(size_of::<u32>() + 1)) {
        let window = u64::from_be_bytes([0, 0, 0, key[0], key[1], key[2], key[3], key[4]]);
        for bit in 0..u8::BITS {
            hash ^= (window >> (bit + 1)) as u32 * u32::from((byte >> bit) & 1);
        }
    }
    hash
}
