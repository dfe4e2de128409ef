// SPDX-License-Identifier: MIT

//! The hash that spreads received frames (`qdma_subsystem_hash.sv`).
//!
//! Unlike Toeplitz's, it takes the input and the key from their lowest bits up. The RTL means to
//! hash a VLAN id too, but has cleared it by the clock in which it is needed.

use crate::field::bits;

pub type Key = [u32; 10];

const ETHERTYPE_AT: usize = 12;
const IPV4: [u8; 2] = [0x08, 0x00];
const VLAN: [u8; 2] = [0x81, 0x00];
/// The key's first four positions are the VLAN id's.
const FIRST_POSITION: usize = 4;

pub fn hash(key: &Key, frame: &[u8]) -> u32 {
    let mut hash = 0;
    for (index, byte) in input(frame).into_iter().enumerate() {
        for bit in (0..8).filter(|bit| byte & (1 << bit) != 0) {
            let position = FIRST_POSITION + 8 * index + bit;
            hash ^= bits(position + 31, position).get(key) as u32;
        }
    }
    hash
}

/// The protocol, the addresses, and the four bytes after the IP header.
fn input(frame: &[u8]) -> [u8; 13] {
    let byte = |at: usize| frame.get(at).copied().unwrap_or(0);
    let pair = |at| [byte(at), byte(at + 1)];
    let mut input = [0; 13];
    let header = match pair(ETHERTYPE_AT) {
        IPV4 => ETHERTYPE_AT + 2,
        VLAN => ETHERTYPE_AT + 6,
        _ => return input,
    };
    if pair(header - 2) == IPV4 {
        input[0] = byte(header + 9);
        input[1..9].copy_from_slice(&std::array::from_fn::<_, 8, _>(|n| byte(header + 12 + n)));
    }
    // These count as ports in every protocol and fragment, and after a tag even without IPv4.
    if let words @ 5.. = usize::from(byte(header) & 0xf) {
        let ports = header + 4 * words;
        input[9..].copy_from_slice(&[0, 1, 2, 3].map(|n| byte(ports + n)));
    }
    input
}
