// SPDX-License-Identifier: GPL-2.0

//! What a channel does in NAPI.

use super::{
    cq_reader::{CqReader, Fault},
    moderation::{Adaptive, Cqs},
    rx::RxQueue,
    stats::ChannelStats,
};
use crate::hw::{Card, Qp};
use kernel::sync::Arc;
use kext::net::{
    dim::Dim,
    napi::{Handler, Poll},
};
use scenic_abi::cqe::CompletionFlags;

/// The order of the fields is that of teardown: destroying the QP is what takes the buffers of all
/// rings back from the card.
pub(super) struct ChannelNapi {
    pub(super) qp: Qp,
    /// A dedicated queue has none.
    pub(super) rx: Option<RxQueue>,
    pub(super) sent: CqReader,
    pub(super) send_depth: u32,
    pub(super) dim: Dim<Adaptive>,
    pub(super) cqs: Arc<Cqs>,
    pub(super) stats: Arc<ChannelStats>,
    pub(super) card: Arc<Card>,
}

impl ChannelNapi {
    fn reap_sent(&mut self, poll: &mut Poll<'_>) -> Result<(), Fault> {
        let stats = &self.stats.napi;
        // Only a poll with a budget reads on, to catch a completion of nothing that was posted.
        let limit = match poll.budget() {
            0 => poll.reapable(),
            _ => self.send_depth,
        };
        let mut count = 0;
        while count < limit {
            let Some((entry, succeeded)) = self.sent.next()? else {
                break;
            };
            if !succeeded {
                stats.send_errors.increment();
            } else if entry.cqe.flags.contains(CompletionFlags::DEPARTURE) {
                poll.stamp_sent(count, entry.extension.timestamp);
            }
            count += 1;
        }
        if count == 0 {
            return Ok(());
        }
        self.sent.release();
        let woke = poll
            .reap_sent(count)
            .map_err(|_| Fault(c"a send completed that was not posted"))?;
        stats.wakes.add(woke);
        Ok(())
    }

    fn try_poll(&mut self, poll: &mut Poll<'_>) -> Result<u32, Fault> {
        self.reap_sent(poll)?;
        let Some(rx) = self.rx.as_mut().filter(|_| poll.budget() > 0) else {
            return Ok(0);
        };
        let stats = &self.stats.napi;
        let frames = rx.receive(poll, stats)?;
        // The stack gets the frames only after the poll, so a lone one would wait for its refill.
        if !poll.needs_refill() {
            return Ok(frames);
        }
        if poll
            .buffers()
            .and_then(|buffers| rx.refill(buffers))
            .is_err()
        {
            stats.alloc_failures.increment();
        }
        Ok(if poll.is_starved() {
            poll.budget()
        } else {
            frames
        })
    }
}

impl Handler for ChannelNapi {
    fn poll(&mut self, poll: &mut Poll<'_>) -> u32 {
        self.try_poll(poll).unwrap_or_else(|Fault(what)| {
            self.card.report_fault(what);
            0
        })
    }

    fn rearm(&mut self) {
        self.sent.arm();
        let Some(rx) = &mut self.rx else {
            return;
        };
        if self.cqs.is_adaptive() {
            let stats = &self.stats.napi;
            self.dim.sample(stats.packets.get(), stats.bytes.get());
        }
        rx.completions.arm();
    }
}
