// SPDX-License-Identifier: MIT
//! The QPs that complete into one CQ, by number.

use std::sync::Arc;

use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};

use super::{QueuePair, Receives, SharedQueue, WorkQueue};
use crate::table::Table;

/// A QP, and which of its queues use the CQ.
#[derive(Clone)]
pub struct Member {
    pub qp: Arc<QueuePair>,
    pub sends: bool,
    pub receives: bool,
}

/// The queue that a request came from.
pub enum Source<'a> {
    Own(&'a WorkQueue),
    Shared(&'a SharedQueue),
}

/// A table indexed by the low bits of the number. It doubles until no two members collide, so a
/// look-up is one probe, and it stays below twice the largest number.
pub struct Members(Table<Option<Member>>);

impl Members {
    pub fn new() -> Self {
        Self(Table::new(1))
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&Member> {
        self.0[number]
            .as_ref()
            .filter(|member| member.qp.number == number)
    }

    fn iter(&self) -> impl Iterator<Item = &Member> {
        self.0.iter().flatten()
    }

    /// The queue that `cqe` belongs to, unless the entry is nonsense.
    #[inline(always)]
    pub fn source_of(&self, cqe: &Cqe) -> Option<Source<'_>> {
        let kind = CompletionKind::from_raw(cqe.kind)?;
        CompletionStatus::from_raw(cqe.status)?;
        let qp = &self.get(cqe.qp)?.qp;
        Some(match &qp.receives {
            _ if !kind.is_receive() => Source::Own(&qp.sends),
            Receives::Own(queue) => Source::Own(queue),
            Receives::Shared(queue) => Source::Shared(queue),
        })
    }

    /// Completes requests that a dead card never will. Those on an SRQ belong to no QP, and stay.
    pub fn flush(&self) -> impl Iterator<Item = (u64, Cqe)> + '_ {
        self.iter().flat_map(
            |Member {
                 qp,
                 sends,
                 receives,
             }| {
                let own = match &qp.receives {
                    Receives::Own(queue) if *receives => Some((queue, CompletionKind::Receive)),
                    _ => None,
                };
                let queues = sends
                    .then_some((&qp.sends, CompletionKind::Send))
                    .into_iter()
                    .chain(own);
                queues.flat_map(|(queue, kind)| {
                    let status = CompletionStatus::Flushed.raw();
                    let cqe = Cqe {
                        qp: qp.number,
                        kind: kind.raw(),
                        status,
                        ..Cqe::default()
                    };
                    std::iter::from_fn(move || Some((queue.retire_oldest()?, cqe)))
                })
            },
        )
    }

    /// Adds a member, in place of any with the same number.
    pub fn insert(&mut self, member: Member) {
        let number = member.qp.number;
        self.remove(number);
        while self.0[number].is_some() {
            let mut doubled = Table::new(2 * self.0.size());
            for old in self.iter() {
                doubled[old.qp.number] = Some(old.clone());
            }
            self.0 = doubled;
        }
        self.0[number] = Some(member);
    }

    pub fn remove(&mut self, number: u32) {
        self.0[number].take_if(|member| member.qp.number == number);
    }
}
