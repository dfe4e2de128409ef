// SPDX-License-Identifier: MIT
//! Holds the poll loop to a reference that is made of plain lists.
//!
//! Any bytes are a history. Requests are posted and completed, CQEs are corrupted, QPs are reset,
//! destroyed and replaced, the CQ is polled, resized and exposed, and the card may die.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use scenic_abi::cqe::{CompletionKind, CompletionStatus, Cqe};
use scenic_abi::ring::FIRST_INDEX;
use zerocopy::IntoBytes;

use super::{try_post, Card, DEPTH};
use crate::error::{Result, EIO, ENOMEM};
use crate::queue::{QueuePair, Receives};

/// Some of them collide in the CQ's table.
const NUMBERS: [u32; 6] = [0, 1, 2, 3, 10, 66];
/// The bytes that make one step.
pub const STEP_BYTES: usize = 4;

/// How many of each a history's polls have given.
#[derive(Debug, Default)]
pub struct Totals {
    pub completions: usize,
    pub errors: usize,
    pub flushes: usize,
}

/// A send or receive queue.
#[derive(Default)]
struct Queue {
    posted: u32,
    /// The index and the `wr_id` of each request that has not been polled.
    outstanding: VecDeque<(u32, u64)>,
    /// The indices that the card has yet to complete.
    in_flight: VecDeque<u32>,
}

struct Qp {
    real: Arc<QueuePair>,
    /// Its sends, and its receives.
    queues: [Queue; 2],
}

impl Qp {
    fn uses_srq(&self) -> bool {
        matches!(self.real.receives, Receives::Shared(_))
    }
}

struct History {
    card: Card,
    is_alive: bool,
    qps: BTreeMap<u32, Qp>,
    /// The `wr_id` of each of the SRQ's tags.
    tags: BTreeMap<u32, u64>,
    tags_in_flight: Vec<u32>,
    unpolled: VecDeque<Cqe>,
    /// The bits to flip in the next CQE.
    corruption: Cqe,
    totals: Totals,
}

/// Runs the history in `input`, and panics where the provider differs from the reference.
pub fn check(input: &[u8]) -> Totals {
    let mut history = History {
        card: Card::holding(8 * DEPTH),
        is_alive: true,
        qps: BTreeMap::new(),
        tags: BTreeMap::new(),
        tags_in_flight: Vec::new(),
        unpolled: VecDeque::new(),
        corruption: Cqe::default(),
        totals: Totals::default(),
    };
    for number in NUMBERS {
        history.create(number, number % 2 == 1);
    }
    for (wr_id, step) in (0..).zip(input.chunks_exact(STEP_BYTES)) {
        history.step(wr_id, step.try_into().unwrap());
        history.check_doorbell();
    }
    history.totals
}

impl History {
    fn step(&mut self, wr_id: u64, [action, qp, first, second]: [u8; STEP_BYTES]) {
        let number = NUMBERS[usize::from(qp) % NUMBERS.len()];
        let is_receive = first % 4 == 0;
        match action % 64 {
            0..24 => self.post(number, is_receive, wr_id),
            24..48 => self.complete(number, is_receive, second),
            48..54 => self.poll((first % 8).into()),
            54..57 => {
                self.corruption.as_mut_bytes()[usize::from(first) % Cqe::STAMP_OFFSET] ^= second;
            }
            57 => self.reset(number),
            58 => self.destroy(number),
            59..62 => self.create(number, is_receive),
            62 => self.resize(1 << (first % 8)),
            // Neither can be undone, so they are rare.
            _ if first == 0 => _ = self.card.cq.expose(),
            _ if first == 1 => {
                self.card.set_generation(2 * u32::from(second));
                self.is_alive = false;
            }
            _ => assert_eq!(self.card.cq.arm(is_receive).is_ok(), self.is_alive),
        }
    }

    fn post(&mut self, number: u32, is_receive: bool, wr_id: u64) {
        let Some(Qp { real, queues }) = self.qps.get_mut(&number) else {
            return;
        };
        let real = match &real.receives {
            _ if !is_receive => &real.sends,
            Receives::Own(queue) => queue,
            Receives::Shared(_) => return self.post_shared(wr_id),
        };
        let queue = &mut queues[usize::from(is_receive)];
        if queue.outstanding.len() == DEPTH as usize {
            return assert_eq!(try_post(real, &[wr_id]), Err(ENOMEM));
        }
        try_post(real, &[wr_id]).unwrap();
        let index = FIRST_INDEX.wrapping_add(queue.posted);
        queue.posted += 1;
        queue.outstanding.push_back((index, wr_id));
        queue.in_flight.push_back(index);
    }

    fn post_shared(&mut self, wr_id: u64) {
        let outcome = self.card.post_shared(wr_id);
        if self.tags.len() == DEPTH as usize {
            return assert_eq!(outcome, Err(ENOMEM));
        }
        let tag = outcome.unwrap();
        assert_eq!(self.tags.insert(tag, wr_id), None, "tag {tag} is in use");
        self.tags_in_flight.push(tag);
    }

    /// Picks a request that the card could complete next.
    fn finish_request(&mut self, number: u32, is_receive: bool, choice: u8) -> Option<u32> {
        let qp = self.qps.get_mut(&number)?;
        if is_receive && qp.uses_srq() {
            let at = usize::from(choice).checked_rem(self.tags_in_flight.len())?;
            return Some(self.tags_in_flight.remove(at));
        }
        let in_flight = &mut qp.queues[usize::from(is_receive)].in_flight;
        let unsignalled = usize::from(choice % 4 == 0 && in_flight.len() > 1);
        in_flight.drain(..unsignalled);
        in_flight.pop_front()
    }

    fn complete(&mut self, number: u32, is_receive: bool, choice: u8) {
        if !self.is_alive || self.unpolled.len() == self.card.cq_depth() as usize {
            return;
        }
        let index = self.finish_request(number, is_receive, choice);
        let corruption = std::mem::take(&mut self.corruption);
        if index.is_none() && corruption == Cqe::default() {
            return;
        }
        let kind = match is_receive {
            true => CompletionKind::Receive,
            false => CompletionKind::Send,
        };
        let mut cqe = Cqe {
            qp: number,
            index: index.unwrap_or(FIRST_INDEX),
            kind: kind.raw(),
            ..Cqe::default()
        };
        for (byte, flips) in cqe.as_mut_bytes().iter_mut().zip(corruption.as_bytes()) {
            *byte ^= flips;
        }
        self.card.write(cqe);
        self.unpolled.push_back(cqe);
    }

    /// Gives the `wr_id` that `cqe` completes, unless it is invalid.
    fn retire(&mut self, cqe: &Cqe) -> Option<u64> {
        let is_receive = cqe.decode().ok()?.0.is_receive();
        let qp = self.qps.get_mut(&cqe.qp)?;
        if is_receive && qp.uses_srq() {
            return self.tags.remove(&cqe.index);
        }
        let outstanding = &mut qp.queues[usize::from(is_receive)].outstanding;
        let at = outstanding.iter().position(|it| it.0 == cqe.index)?;
        outstanding.drain(..=at).next_back().map(|it| it.1)
    }

    /// What a poll takes of the card's entries. An invalid one is an error once it is the first.
    fn expected(&mut self, room: usize) -> Result<Vec<(u64, Cqe)>> {
        let mut taken = Vec::new();
        while let Some(&cqe) = self.unpolled.front().filter(|_| taken.len() < room) {
            let wr_id = self.retire(&cqe);
            if wr_id.is_none() && !taken.is_empty() {
                break;
            }
            self.unpolled.pop_front();
            taken.push((wr_id.ok_or(EIO)?, cqe));
        }
        Ok(taken)
    }

    fn poll(&mut self, room: usize) {
        let taken = self.card.take(room as u32);
        let Ok(expected) = self.expected(room) else {
            self.totals.errors += 1;
            return assert_eq!(taken, Err(EIO));
        };
        let mut taken = taken.unwrap();
        // A purge moves entries, which changes their stamps.
        taken.iter_mut().for_each(|(_, cqe)| cqe.stamp = 0);
        let flushed = taken.split_off(expected.len().min(taken.len()));
        assert_eq!(taken, expected);
        self.totals.completions += taken.len();

        let queues = self.qps.values().flat_map(|qp| &qp.queues);
        let outstanding: usize = queues.map(|queue| queue.outstanding.len()).sum();
        let due = match !self.is_alive && self.unpolled.is_empty() {
            true => outstanding.min(room - taken.len()),
            false => 0,
        };
        assert_eq!(flushed.len(), due);
        self.totals.flushes += due;
        // The order of the queues is open, but each gives its oldest request.
        for (wr_id, cqe) in flushed {
            let (kind, status) = cqe.decode().unwrap();
            let qp = self.qps.get_mut(&cqe.qp).unwrap();
            let oldest = qp.queues[usize::from(kind.is_receive())]
                .outstanding
                .pop_front();
            assert_eq!(status, CompletionStatus::Flushed);
            assert_eq!(oldest.map(|it| it.1), Some(wr_id));
        }
    }

    /// Forgets a QP's requests and entries, and gives the QP. The SRQ gets its tags back.
    fn purge(&mut self, number: u32) -> Option<Arc<QueuePair>> {
        let qp = self.qps.get_mut(&number)?;
        qp.queues = Default::default();
        self.unpolled.retain(|cqe| {
            let is_receive = cqe.decode().is_ok_and(|(kind, _)| kind.is_receive());
            if cqe.qp == number && is_receive && qp.uses_srq() {
                self.tags.remove(&cqe.index);
            }
            cqe.qp != number
        });
        Some(qp.real.clone())
    }

    fn reset(&mut self, number: u32) {
        if let Some(real) = self.purge(number) {
            self.card.cq.purge(&real);
            real.reset();
        }
    }

    fn destroy(&mut self, number: u32) {
        if let Some(real) = self.purge(number) {
            self.card.cq.detach(&real);
            self.qps.remove(&number);
        }
    }

    /// If the number is in use, its last owner is detached late, as another thread might do it.
    fn create(&mut self, number: u32, uses_srq: bool) {
        let last_owner = self.purge(number);
        let real = match uses_srq {
            true => self.card.qp_on_srq(number),
            false => self.card.qp(number),
        };
        if let Some(last_owner) = last_owner {
            self.card.cq.detach(&last_owner);
        }
        let queues = Default::default();
        self.qps.insert(number, Qp { real, queues });
    }

    fn resize(&mut self, entries: u32) {
        let unpolled = self.unpolled.len() as u32;
        let outcome = self.card.resize(entries, unpolled);
        assert!(outcome.is_ok() || entries < unpolled);
    }

    /// The card has been told of all room that there is, and of no more.
    fn check_doorbell(&self) {
        let consumer = (self.card.produced).wrapping_sub(self.unpolled.len() as u32);
        let doorbell = self.card.consumer_doorbell();
        assert!(doorbell == consumer || (doorbell, consumer) == (0, FIRST_INDEX));
    }
}
