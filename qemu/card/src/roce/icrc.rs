// SPDX-License-Identifier: MIT

//! The invariant CRC: Ethernet's CRC-32 over a packet whose routable fields read as ones.

use super::codec::BTH_BYTES;
use crate::net::{IPV4_HEADER, IPV6_HEADER, UDP_HEADER};
use crate::PREFETCH_BYTES;

/// Bytes in the ICRC.
pub const ICRC_BYTES: usize = 4;

/// The CRC of eight bytes of ones, which stand in for InfiniBand's local route header.
const SEED: u32 = 0x2144_df1c;

const MAX_MASKED: usize = IPV6_HEADER + UDP_HEADER + BTH_BYTES;

/// Type of service, time to live and header checksum.
const IPV4_VARIANT: [usize; 4] = [1, 8, 10, 11];
/// Most of traffic class and flow label, and the hop limit.
const IPV6_VARIANT: [usize; 4] = [1, 2, 3, 7];
/// The traffic class's upper half shares a byte with the version.
const IPV6_FIRST_BYTE_VARIANT: u8 = 0x0f;
/// From the UDP header on: its checksum, and the BTH's congestion bits.
const TRANSPORT_VARIANT: [usize; 3] = [6, 7, UDP_HEADER + 4];

/// The ICRC of `packet`, which runs from the IP header to the end of the padding.
///
/// `packet` must hold at least its IP header, its UDP header and a BTH.
pub fn icrc(packet: &[u8], ipv4: bool) -> [u8; ICRC_BYTES] {
    icrc_with(packet, ipv4, || ())
}

/// The same, with a call of `prefetch` before each [`PREFETCH_BYTES`] that it sums.
pub fn icrc_with(packet: &[u8], ipv4: bool, prefetch: impl Fn()) -> [u8; ICRC_BYTES] {
    let (ip_bytes, variant) = match ipv4 {
        true => (IPV4_HEADER, IPV4_VARIANT),
        false => (IPV6_HEADER, IPV6_VARIANT),
    };
    let (headers, rest) = packet.split_at(ip_bytes + UDP_HEADER + BTH_BYTES);
    let mut masked = [0; MAX_MASKED];
    let masked = &mut masked[..headers.len()];
    masked.copy_from_slice(headers);
    if !ipv4 {
        masked[0] |= IPV6_FIRST_BYTE_VARIANT;
    }
    for at in variant {
        masked[at] = u8::MAX;
    }
    for at in TRANSPORT_VARIANT {
        masked[ip_bytes + at] = u8::MAX;
    }

    let mut crc = libdeflater::Crc::with_initial(SEED);
    crc.update(masked);
    let mut pieces = rest.chunks_exact(PREFETCH_BYTES);
    for piece in &mut pieces {
        prefetch();
        crc.update(piece);
    }
    crc.update(pieces.remainder());
    crc.sum().to_le_bytes()
}
