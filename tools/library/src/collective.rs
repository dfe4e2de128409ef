// SPDX-License-Identifier: MIT
//! Allreduce and broadcast on a ring of cards.
//!
//! A rank tells its predecessor where its array is, and then posts all of its part at once: WRITEs
//! to its successor, each behind a wait for the predecessor's. From there on the cards need no host.

use std::ops::Range;

use crate::connection::{Connection, MessageKind, QpKind};
use crate::verbs::{Region, Remote, Transfer, DEPTH};
use crate::{DataType, Deadline, Element, Error, Operation, Operator, Result};

/// The most ranks in a ring, since each takes two entries of a send queue.
pub const MAX_RANKS: usize = DEPTH as usize / 2;
/// A broadcast goes in pieces, so that all links work at once.
const PIECE_BYTES: usize = 256 << 10;
const MAX_PIECES: usize = 64;

pub struct Ring {
    pub rank: usize,
    pub ranks: usize,
    pub previous: Connection,
    pub next: Connection,
}

/// Part `index` of `parts` nearly equal ones of `count` elements of `size` bytes.
fn share(count: usize, size: usize, index: usize, parts: usize) -> Range<usize> {
    let start = |index| count * index / parts * size;
    start(index)..start(index + 1)
}

impl Ring {
    /// Gives the successor's array, once that is ready and its rank has made the same call.
    fn exchange_buffers(
        &mut self,
        kind: MessageKind,
        arguments: [u64; 2],
        array: &Region,
        deadline: &Deadline,
    ) -> Result<Remote> {
        let (own, successor) = (array.remote(), (self.rank + 1) % self.ranks);
        self.previous.send_message(kind, arguments, own)?;
        let message = self.next.receive_message(kind, deadline)?;
        let is_untyped = matches!(kind, MessageKind::Broadcast)
            && [arguments[1], message.arguments[1]].contains(&0);
        let difference = if message.arguments[0] != arguments[0]
            || (message.arguments[1] != arguments[1] && !is_untyped)
        {
            "another operation, type or root".into()
        } else if message.buffer.length != own.length {
            format!(
                "{} bytes, and this one {}",
                message.buffer.length, own.length
            )
        } else {
            return Ok(message.buffer);
        };
        Err(Error::Connection(format!(
            "rank {successor} has given {difference}"
        )))
    }

    /// Waits for the predecessor's WRITEs on both QPs, and then for this rank's own.
    fn finish(&mut self, writes: [u64; 2], deadline: &Deadline) -> Result {
        let monitor = self.previous.monitor.clone();
        let poll = || {
            self.next.poll().and(self.previous.poll())?;
            Ok(self
                .previous
                .has_writes(QpKind::Plain, writes[1])
                .then_some(()))
        };
        deadline.wait(
            "the data from the previous rank",
            || monitor.has_left(),
            poll,
        )?;
        for (seen, new) in self.previous.seen_writes.iter_mut().zip(writes) {
            *seen += new;
        }
        self.next.finish(deadline)?;
        self.previous.finish(deadline)
    }

    /// Each share goes round once through the SCUs, and once more as it is.
    pub fn allreduce(
        &mut self,
        array: &Region,
        operation: Operation,
        element: Element,
        deadline: &Deadline,
    ) -> Result {
        for (step, neighbour) in [(1, &self.next), (self.ranks - 1, &self.previous)] {
            if !neighbour.peer_offer.runs(Operator::Reduce) {
                return Err(Error::Connection(format!(
                    "the operators do not fit: this end runs reduce, and rank {} {}",
                    (self.rank + step) % self.ranks,
                    neighbour.peer_offer.describe()
                )));
            }
        }
        let target = self.exchange_buffers(
            MessageKind::Allreduce,
            [operation as u64, element as u64],
            array,
            deadline,
        )?;
        let (count, hops) = (target.length as usize / element.size(), self.ranks - 1);
        for step in 0..2 * hops {
            let qp_of = |step| {
                if step < hops {
                    QpKind::Scu
                } else {
                    QpKind::Plain
                }
            };
            if let Some(before) = step.checked_sub(1) {
                let source = (&self.previous, qp_of(before));
                self.next
                    .post_wait(qp_of(step), source, (before % hops + 1) as u64)?;
            }
            let index = (self.rank + 2 * self.ranks - step) % self.ranks;
            let bytes = share(count, element.size(), index, self.ranks);
            let parts = [array.part(bytes.clone())];
            let write = Transfer::Write(&parts, target, bytes.start as u64);
            self.next.post(qp_of(step), write, (step + 1) % hops == 0)?;
        }
        self.finish([hops as u64; 2], deadline)
    }

    pub fn broadcast(
        &mut self,
        array: &Region,
        dtype: &DataType,
        root: usize,
        deadline: &Deadline,
    ) -> Result {
        let dtype = dtype.fingerprint().map_or(0, |it| u64::from(it) + 1);
        let target = self.exchange_buffers(
            MessageKind::Broadcast,
            [root as u64, dtype],
            array,
            deadline,
        )?;
        let length = target.length as usize;
        let pieces = length.div_ceil(PIECE_BYTES).clamp(1, MAX_PIECES);
        let (receives, forwards) = (self.rank != root, (self.rank + 1) % self.ranks != root);
        for piece in (0..pieces).filter(|_| forwards) {
            if receives {
                self.next.post_wait(
                    QpKind::Plain,
                    (&self.previous, QpKind::Plain),
                    piece as u64 + 1,
                )?;
            }
            let bytes = share(length, 1, piece, pieces);
            let parts = [array.part(bytes.clone())];
            let write = Transfer::Write(&parts, target, bytes.start as u64);
            self.next.post(QpKind::Plain, write, piece + 1 == pieces)?;
        }
        self.finish([0, if receives { pieces as u64 } else { 0 }], deadline)
    }
}
