// SPDX-License-Identifier: MIT

//! The Toeplitz hash of receive-side scaling.

use scenic_abi::command::ethernet::RSS_KEY_SIZE;

/// Hashes `input`. The key starts again after its end, which only an input of more than two IPv6
/// addresses and two ports reaches.
pub fn hash(key: &[u8; RSS_KEY_SIZE], input: impl IntoIterator<Item = u8>) -> u32 {
    let (mut hash, mut key) = (0, key.iter().cycle().map(|&byte| u64::from(byte)));
    let first = key.by_ref().take(size_of::<u32>());
    let mut window = first.fold(0, |window, byte| (window << u8::BITS) | byte);
    // Each bit of input selects the 32 bits of the key that start at its own position.
    for (byte, next) in input.into_iter().zip(key) {
        window = (window << u8::BITS) | next;
        for bit in 0..u8::BITS {
            hash ^= (window >> (bit + 1)) as u32 * u32::from((byte >> bit) & 1);
        }
    }
    hash
}
