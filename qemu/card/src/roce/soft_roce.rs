// SPDX-License-Identifier: MIT

//! The ICRC that Soft-RoCE gives a FLUSH (§9.1).
//!
//! Linux 7.3 has no payload offset for that opcode, so it sums the transport headers a second time
//! as if they were payload. It sends and accepts only that.

use super::codec::opcode;
use super::icrc::ICRC_BYTES;

/// The BTH, the FETH and the RETH.
const FLUSH_HEADERS: usize = 32;

/// Soft-RoCE's ICRC, if `transport` is all that follows UDP in a FLUSH whose true one is `icrc`.
pub fn flush_icrc(transport: &[u8], icrc: [u8; ICRC_BYTES]) -> Option<[u8; ICRC_BYTES]> {
    if transport.len() != FLUSH_HEADERS || transport[0] != opcode::RC | opcode::FLUSH {
        return None;
    }
    let mut crc = libdeflater::Crc::with_initial(u32::from_le_bytes(icrc));
    crc.update(transport);
    Some(crc.sum().to_le_bytes())
}

/// Gives a finished FLUSH frame that ICRC.
pub fn rewrite_flush_icrc(frame: &mut [u8]) -> Option<()> {
    let (packet, icrc) = frame.split_last_chunk_mut()?;
    *icrc = flush_icrc(packet.last_chunk::<FLUSH_HEADERS>()?, *icrc)?;
    Some(())
}
