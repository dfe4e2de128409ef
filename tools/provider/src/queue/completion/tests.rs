// SPDX-License-Identifier: MIT
//! The cases that a healthy card never shows.

use scenic_abi::cqe::CompletionKind::{Receive, Send};
use scenic_abi::cqe::CompletionStatus;

use super::*;
use crate::error::ENOMEM;
use crate::mock::{reference, try_post, Card, DEPTH};
use crate::queue::Receives;
use crate::visits;

fn post(queue: &WorkQueue, ids: &[u64]) {
    try_post(queue, ids).unwrap();
}

impl Card {
    fn new() -> Self {
        Self::holding(2 * DEPTH)
    }

    /// Completes a QP's send with this ordinal.
    fn complete(&mut self, qp: u32, ordinal: u32) {
        let index = FIRST_INDEX.wrapping_add(ordinal);
        self.write(Cqe {
            qp,
            index,
            kind: Send.raw(),
            ..Cqe::default()
        });
    }

    fn poll(&self) -> Result<Option<u64>> {
        Ok(self.take(1)?.pop().map(|(wr_id, _)| wr_id))
    }

    /// Makes `count` QPs, whose full send queues have completed in turns.
    fn fill(&mut self, count: u32) -> Vec<Arc<QueuePair>> {
        let qps: Vec<_> = (0..count).map(|number| self.qp(number)).collect();
        for ordinal in 0..DEPTH {
            for qp in &qps {
                post(&qp.sends, &[ordinal.into()]);
                self.complete(qp.number, ordinal);
            }
        }
        qps
    }
}

#[test]
fn indices_wrap() {
    let mut card = Card::new();
    let qp = card.qp(2);
    for ordinal in 0..2 * FIRST_INDEX.wrapping_neg() {
        post(&qp.sends, &[ordinal.into()]);
        card.complete(2, ordinal);
        assert_eq!(card.poll(), Ok(Some(ordinal.into())));
        assert_eq!(card.consumer_doorbell(), card.produced);
    }
}

#[test]
fn an_invalid_entry_is_an_error_and_completes_nothing() {
    let mut card = Card::new();
    let qp = card.qp(2);
    post(&qp.sends, &[10, 11]);
    card.complete(2, 0);
    assert_eq!(card.poll(), Ok(Some(10)));

    let good = Cqe {
        qp: 2,
        index: FIRST_INDEX + 1,
        ..Cqe::default()
    };
    for bad in [
        Cqe {
            index: FIRST_INDEX,
            ..good
        },
        Cqe {
            index: FIRST_INDEX + 2,
            ..good
        },
        Cqe { qp: 3, ..good },
        Cqe { kind: 77, ..good },
        Cqe {
            kind: Receive.raw(),
            ..good
        },
        Cqe { status: 77, ..good },
    ] {
        card.write(bad);
        assert_eq!(card.poll(), Err(EIO));
    }

    // The error must not cost the good entry before it.
    card.write(good);
    card.write(good);
    assert_eq!(card.take(2).unwrap()[0].0, 11);
    assert_eq!(card.poll(), Err(EIO));
}

#[test]
fn dead_card_completes_each_request_once() {
    let mut card = Card::new();
    let qp = card.qp(2);
    let Receives::Own(receives) = &qp.receives else {
        unreachable!()
    };
    post(&qp.sends, &[1, 2]);
    post(receives, &[4]);
    card.complete(2, 0);

    assert_eq!(card.cq.arm(false), Ok(()));
    // The card has been reset, and is alive again.
    card.set_generation(3);
    assert_eq!(card.cq.arm(false), Err(EIO));
    post(&qp.sends, &[3]);
    let completions: Vec<_> = [3, 3]
        .into_iter()
        .flat_map(|room| card.take(room).unwrap())
        .map(|(wr_id, cqe)| (wr_id, cqe.decode().unwrap()))
        .collect();
    let (success, flushed) = (CompletionStatus::Success, CompletionStatus::Flushed);
    assert_eq!(
        completions,
        [
            (1, (Send, success)),
            (2, (Send, flushed)),
            (3, (Send, flushed)),
            (4, (Receive, flushed))
        ]
    );
}

#[test]
fn purge_keeps_the_others_in_order_and_frees_the_room() {
    let mut card = Card::new();
    // These collide in every table of up to 4,096 places.
    let (leaving, staying) = (card.qp(2), card.qp(4098));
    for ordinal in 0..DEPTH {
        for qp in [&staying, &leaving] {
            post(&qp.sends, &[ordinal.into()]);
            card.complete(qp.number, ordinal);
        }
    }
    card.cq.detach(&leaving);
    assert_eq!(card.consumer_doorbell(), FIRST_INDEX + DEPTH);
    for ordinal in 0..DEPTH {
        assert_eq!(card.poll(), Ok(Some(ordinal.into())));
    }
    assert_eq!(card.poll(), Ok(None));
}

#[test]
fn number_is_reused_before_its_old_owner_is_detached() {
    let mut card = Card::new();
    let old = card.qp(2);
    post(&old.sends, &[1]);
    card.complete(2, 0);

    let new = card.qp(2);
    post(&new.sends, &[2]);
    card.complete(2, 0);
    card.cq.detach(&old);
    assert_eq!(card.poll(), Ok(Some(2)));
}

#[test]
fn shared_receives_complete_in_any_order_but_only_once() {
    let mut card = Card::new();
    card.qp_on_srq(2);
    for tag in 0..DEPTH {
        assert_eq!(card.post_shared(tag.into()), Ok(tag));
    }
    assert_eq!(card.post_shared(4), Err(ENOMEM));

    for (tag, expected) in [
        (2, Ok(Some(2))),
        (0, Ok(Some(0))),
        (2, Err(EIO)),
        (DEPTH, Err(EIO)),
    ] {
        card.write(Cqe {
            qp: 2,
            index: tag,
            kind: Receive.raw(),
            ..Cqe::default()
        });
        assert_eq!(card.poll(), expected);
    }
    let tags = [5, 6, 7].map(|wr_id| card.post_shared(wr_id));
    assert_eq!(tags, [Ok(0), Ok(2), Err(ENOMEM)]);
}

const MANY: u32 = 512;
/// Closing the gaps after each QP would take about `MANY` visits for each entry.
const VISITS_PER_ENTRY: u64 = 12;

fn assert_linear(visits: u64) {
    let entries = u64::from(MANY * DEPTH);
    assert!(
        (entries..VISITS_PER_ENTRY * entries).contains(&visits),
        "{visits} visits"
    );
}

#[test]
fn teardown_visits_each_entry_a_few_times() {
    let destroy = |card: &Card, qp: &Arc<QueuePair>| card.cq.detach(qp);
    let reset = |card: &Card, qp: &Arc<QueuePair>| card.cq.purge(qp);
    let reuse = |card: &Card, qp: &Arc<QueuePair>| drop(card.qp(qp.number));
    let destroy_and_poll = |card: &Card, qp: &Arc<QueuePair>| {
        card.cq.detach(qp);
        card.poll().unwrap();
    };
    for leave in [destroy, reset, reuse, destroy_and_poll] {
        let mut card = Card::holding(MANY * DEPTH);
        let qps = card.fill(MANY);
        assert_linear(visits::during(|| {
            qps.iter().rev().for_each(|qp| leave(&card, qp))
        }));
        assert_eq!(card.consumer_doorbell(), card.produced);
        assert_eq!(card.poll(), Ok(None));
    }
}

#[test]
fn dead_card_flushes_without_passing_finished_qps_again() {
    let card = Card::new();
    for number in 0..MANY {
        post(&card.qp(number).sends, &[0; DEPTH as usize]);
    }
    card.set_generation(0);
    assert_linear(visits::during(|| {
        (0..MANY * DEPTH).for_each(|_| assert_eq!(card.poll(), Ok(Some(0))));
    }));
    assert_eq!(card.poll(), Ok(None));
}

#[test]
fn exposed_ring_holds_the_entries_that_are_left() {
    let mut card = Card::holding(8 * DEPTH);
    let qps = card.fill(8);
    let in_ring = |card: &Card| {
        let state = card.cq.state.lock();
        let entries = (0..).map_while(|step| state.ring.get(state.consumer.wrapping_add(step)));
        entries.map(|cqe| cqe.qp).collect::<Vec<_>>()
    };
    card.cq.detach(&qps[1]);
    card.cq.expose();
    assert_eq!(in_ring(&card), [0, 2, 3, 4, 5, 6, 7].repeat(DEPTH as usize));
    card.cq.detach(&qps[2]);
    assert_eq!(in_ring(&card), [0, 3, 4, 5, 6, 7].repeat(DEPTH as usize));
}

#[test]
fn backlog_treats_invalid_entries_and_a_dead_card_like_the_ring() {
    let mut card = Card::new();
    let (leaving, staying) = (card.qp(2), card.qp(3));
    post(&leaving.sends, &[0]);
    post(&staying.sends, &[1, 2, 3]);
    for (qp, ordinal) in [(3, 0), (2, 0), (9, 0), (3, 1)] {
        card.complete(qp, ordinal);
    }
    card.cq.detach(&leaving);
    card.set_generation(0);
    let ids = || Ok(card.take(8)?.iter().map(|(wr_id, _)| *wr_id).collect());
    assert_eq!(
        [ids(), ids(), ids()],
        [Ok(vec![1]), Err(EIO), Ok(vec![2, 3])]
    );
}

/// The fuzzer runs the same check.
#[test]
fn any_history_gives_the_completions_of_the_reference() {
    let (mut completions, mut errors, mut flushes) = (0, 0, 0);
    for seed in 1..=40 {
        let mut input = vec![0; 2000 * reference::STEP_BYTES];
        fastrand::Rng::with_seed(seed).fill(&mut input);
        println!("seed {seed}");
        let totals = reference::check(&input);
        completions += totals.completions;
        errors += totals.errors;
        flushes += totals.flushes;
    }
    assert!(
        completions > 4000 && errors > 100 && flushes > 100,
        "{completions} completions, {errors} errors and {flushes} flushes"
    );
}
