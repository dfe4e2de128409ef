// SPDX-License-Identifier: GPL-2.0

//! Tells the card which of the kernel's DMA addresses may lead to another device (§7.5).

use super::Card;
use kernel::{
    prelude::*,
    sync::atomic::{Full, Relaxed},
};
use scenic_abi::command::key::SetPeerRanges;

impl Card {
    pub(super) fn describe_peers(&self) -> Result {
        self.notice_peer_memory();
        // Through the host bridge, a peer's memory has addresses like any other.
        let ranges = match self.has_peer_memory.load(Relaxed) {
            true => [0..u64::MAX, 0..0],
            false => self.binding().peer_windows()?,
        };
        let command = SetPeerRanges {
            starts: ranges.each_ref().map(|range| range.start),
            lengths: ranges.map(|range| range.end.saturating_sub(range.start)),
        };
        Ok(self.command(0, &command)?)
    }

    /// Follows a peer that has begun to offer its memory, of which the kernel tells nobody.
    pub(super) fn watch_peers(&self) {
        if self.notice_peer_memory() && self.describe_peers().is_err() && !self.is_dead() {
            self.report_fault(c"it refused the addresses of its peers");
        }
    }

    /// Tells whether that is news.
    fn notice_peer_memory(&self) -> bool {
        !self.has_peer_memory.load(Relaxed)
            && self.binding().reaches_peer_memory()
            && !self.has_peer_memory.xchg(true, Full)
    }
}
