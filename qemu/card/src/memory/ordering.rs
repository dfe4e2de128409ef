// SPDX-License-Identifier: MIT

//! The flushing reads that keep writes to different devices in order (§1.4).
//!
//! The specification lets a card put such a read off until something depends on it. This one never
//! does, so no later signal, fence or reset has a write to wait for.

use scenic_abi::command::key::SetPeerRanges;
use scenic_abi::command::Status;

use crate::limits::require;
use crate::{DmaError, Host};

/// Returns once all earlier writes to the device at `address` have landed.
pub fn flush(host: &mut dyn Host, address: u64) -> Result<(), DmaError> {
    host.read(address, &mut [0])
}

/// The place of an access.
#[derive(Clone, Copy)]
pub struct Target {
    pub address: u64,
    /// If that may lie in a peer device: the mailbox, where a read flushes host memory.
    pub mailbox: Option<u64>,
}

impl Target {
    /// Runs `write`, which writes here, so that it lands after earlier writes and before later ones.
    #[inline]
    pub fn in_order<T>(
        self,
        host: &mut dyn Host,
        write: impl FnOnce(&mut dyn Host, u64) -> Result<T, DmaError>,
    ) -> Result<T, DmaError> {
        let Some(mailbox) = self.mailbox else {
            return write(host, self.address);
        };
        flush(host, mailbox)?;
        // A write that fails may have left a part under way.
        let outcome = write(host, self.address);
        flush(host, self.address).and(outcome)
    }
}

/// The DMA addresses that lead to peer devices (§7.5).
#[derive(Default)]
pub struct PeerRanges {
    ranges: SetPeerRanges,
    mailbox: u64,
}

impl PeerRanges {
    pub fn new(ranges: SetPeerRanges, mailbox: u64) -> Result<Self, Status> {
        let mut pairs = ranges.starts.into_iter().zip(ranges.lengths);
        require(pairs.all(|(start, length)| start.checked_add(length.max(1) - 1).is_some()))?;
        Ok(Self { ranges, mailbox })
    }

    #[inline]
    pub fn contain(&self, address: u64) -> bool {
        let mut pairs = self.ranges.starts.into_iter().zip(self.ranges.lengths);
        pairs.any(|(start, length)| address.wrapping_sub(start) < length)
    }

    #[inline]
    pub fn target(&self, address: u64) -> Target {
        Target {
            address,
            mailbox: self.contain(address).then_some(self.mailbox),
        }
    }
}
