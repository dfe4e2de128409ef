// SPDX-License-Identifier: MIT
//! The QPs that complete into one CQ, by number.

use std::sync::Arc;

use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};

use super::{QueuePair, Receives, SharedQueue, WorkQueue};
use crate::table::Table;
use crate::visits;

/// A QP, and which of its queues use the CQ.
#[derive(Clone)]
pub struct AttachedQp {
    pub qp: Arc<QueuePair>,
    pub sends: bool,
    pub receives: bool,
}

impl AttachedQp {
    /// Completes its oldest request on the CQ as flushed. Those on an SRQ belong to no QP, and stay.
    fn flush_one(&self) -> Option<(u64, Cqe)> {
        let send = || Some((self.qp.sends.retire_oldest()?, CompletionKind::Send));
        let receive = || match &self.qp.receives {
            Receives::Own(queue) if self.receives => {
                Some((queue.retire_oldest()?, CompletionKind::Receive))
            }
            _ => None,
        };
        let (wr_id, kind) = self.sends.then(send).flatten().or_else(receive)?;
        let cqe = Cqe {
            qp: self.qp.number,
            kind: kind.raw(),
            status: CompletionStatus::Flushed.raw(),
            ..Cqe::default()
        };
        Some((wr_id, cqe))
    }
}

/// The queue that a request came from.
pub enum Source<'a> {
    Own(&'a WorkQueue),
    Shared(&'a SharedQueue),
}

/// A table indexed by the low bits of the number. It doubles until no two QPs collide, so a
/// look-up is one probe, and it stays below twice the largest number.
pub struct QpTable {
    table: Table<Option<AttachedQp>>,
    /// Where flushing goes on, so that each poll does not pass the finished QPs again.
    flushing: u32,
}

impl QpTable {
    pub fn new() -> Self {
        Self {
            table: Table::new(1),
            flushing: 0,
        }
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&AttachedQp> {
        self.table[number]
            .as_ref()
            .filter(|attached| attached.qp.number == number)
    }

    fn iter(&self) -> impl Iterator<Item = &AttachedQp> {
        self.table.iter().flatten()
    }

    /// The queue that `cqe` belongs to, unless the entry is invalid.
    #[inline(always)]
    pub fn source_of(&self, cqe: &Cqe) -> Option<Source<'_>> {
        let (kind, _) = cqe.decode().ok()?;
        let qp = &self.get(cqe.qp)?.qp;
        Some(match &qp.receives {
            _ if !kind.is_receive() => Source::Own(&qp.sends),
            Receives::Own(queue) => Source::Own(queue),
            Receives::Shared(queue) => Source::Shared(queue),
        })
    }

    /// Completes up to `room` requests that a dead card never will, and gives their number.
    pub fn flush(&mut self, room: u32, mut emit: impl FnMut(u64, &Cqe, u64)) -> u32 {
        let (mut count, mut passed) = (0, 0);
        while count < room && passed < self.table.size() {
            visits::count();
            match self.table[self.flushing]
                .as_ref()
                .and_then(AttachedQp::flush_one)
            {
                Some((wr_id, cqe)) => {
                    emit(wr_id, &cqe, 0);
                    count += 1;
                }
                None => (self.flushing, passed) = (self.flushing.wrapping_add(1), passed + 1),
            }
        }
        count
    }

    /// Adds a QP, in place of any with the same number.
    pub fn insert(&mut self, attached: AttachedQp) {
        let number = attached.qp.number;
        self.remove(number);
        while self.table[number].is_some() {
            let mut doubled = Table::new(2 * self.table.size());
            for old in self.iter() {
                doubled[old.qp.number] = Some(old.clone());
            }
            self.table = doubled;
        }
        self.table[number] = Some(attached);
    }

    pub fn remove(&mut self, number: u32) {
        self.table[number].take_if(|attached| attached.qp.number == number);
    }
}
