// SPDX-License-Identifier: MIT

//! The hash, as the choice of an entry in the RSS table shows it.

use scenic_opennic::Bar::{Qdma, Shell};

use crate::bench::*;

/// Finds the one entry of the table that steers `frame`, by halving.
fn entry(key: Option<[u32; 10]>, frame: &[u8]) -> u64 {
    let mut bench = Bench::new();
    for (offset, word) in (0x1600..).step_by(4).zip(key.into_iter().flatten()) {
        bench.write(Shell, offset, word);
    }
    bench.start_completions(1, 1 << 2);
    bench.write(Qdma, RX_DOORBELL, 14);
    let mut entry = 0;
    for bit in 0..7 {
        for index in 0..128 {
            bench.write(Shell, 0x1400 + 4 * index, (index as u32 >> bit) & 1);
        }
        let dropped = bench.read(Qdma, 0xb10);
        bench.receive(frame);
        entry |= u64::from(bench.read(Qdma, 0xb10) - dropped) << bit;
    }
    entry
}

/// A frame of zeros but for its type, the IP header's length and the bytes given.
fn ipv4(bytes: &[(usize, u8)]) -> Vec<u8> {
    let mut frame = vec![0; 100];
    for &(at, byte) in [(12, 0x08), (14, 0x45)].iter().chain(bytes) {
        frame[at] = byte;
    }
    frame
}

#[test]
fn an_input_bit_selects_the_key_from_its_position_up() {
    // The protocol, the source, the destination's last bit, and both ports.
    for (at, byte, position) in [
        (23, 1, 4),
        (26, 2, 13),
        (33, 0x80, 75),
        (34, 1, 76),
        (37, 0x80, 107),
    ] {
        let key = 0x4du128 << position;
        let key = std::array::from_fn(|word| key.checked_shr(32 * word as u32).unwrap_or(0) as u32);
        assert_eq!(entry(Some(key), &ipv4(&[(at, byte)])), 0x4d);
    }
}

#[test]
fn the_default_key_is_the_rtls() {
    // Its lowest bits are 0x1417, and protocol 3 takes them from bit 4 and from bit 5.
    assert_eq!(entry(None, &ipv4(&[(23, 3)])), (0x141 ^ 0xa0) & 0x7f);
}

#[test]
fn ports_follow_options_and_a_tag_counts_for_nothing() {
    let plain = ipv4(&[(23, 6), (26, 10), (35, 80)]);
    let expected = entry(None, &plain);
    assert_ne!(expected, entry(None, &ipv4(&[(23, 6), (26, 10)])));
    let with_options = ipv4(&[(14, 0x47), (23, 6), (26, 10), (35, 9), (43, 80)]);
    assert_eq!(entry(None, &with_options), expected);
    let tagged = [&plain[..12], &[0x81, 0x00, 0x0f, 0xff], &plain[12..]].concat();
    assert_eq!(entry(None, &tagged), expected);
}

#[test]
fn ipv6_takes_the_first_entry() {
    let mut frame = frame(100);
    frame[12..15].copy_from_slice(&[0x86, 0xdd, 0x65]);
    assert_eq!(entry(None, &frame), 0);
}
