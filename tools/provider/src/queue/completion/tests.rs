// SPDX-License-Identifier: MIT
//! The cases that a healthy card never shows. A file stands in for the device's pages.

use std::collections::VecDeque;
use std::fs::File;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;

use scenic_abi::cqe::CompletionKind::{Receive, Send};
use scenic_abi::cqe::CompletionStatus;
use scenic_abi::doorbell::Record;
use scenic_abi::encode;
use scenic_abi::uverbs::{QueueResponse, STATUS_PAGE_OFFSET};
use scenic_abi::PAGE_SIZE;

use super::*;
use crate::error::ENOMEM;
use crate::memory::{DevicePages, WqeRing};
use crate::queue::{Receives, SharedQueue};
use crate::visits;

const DEPTH: u32 = 4;
const DOORBELL_PAGE: u64 = PAGE_SIZE as u64;
const CQ_RECORD: Record = Record(0);
const OTHER_RECORD: Record = Record(1);

struct Card {
    device: File,
    pages: DevicePages,
    cq: CompletionQueue,
    produced: u32,
}

fn doorbell(device: &File, pages: &DevicePages, doorbell: Record) -> Doorbell {
    let queue = QueueResponse {
        doorbell_offset: DOORBELL_PAGE,
        doorbell,
        ..Default::default()
    };
    pages.doorbell(device.as_fd(), &queue).unwrap()
}

fn wqe_ring() -> WqeRing {
    WqeRing::new(
        &Arc::default(),
        encode::WorkQueue::for_receives(DEPTH, 1).unwrap(),
    )
    .unwrap()
}

fn post(queue: &WorkQueue, ids: &[u64]) {
    let mut batch = queue.batch();
    for &id in ids {
        batch.encoder().unwrap().finish_receive(0);
        batch.push(id);
    }
    batch.commit(Slot::Send);
}

impl Card {
    fn new() -> Self {
        Self::holding(2 * DEPTH)
    }

    fn holding(entries: u32) -> Self {
        let name = format!(
            "scenic-{}-{:?}",
            std::process::id(),
            std::thread::current().id()
        );
        let path = std::env::temp_dir().join(name);
        let device = File::create_new(&path).unwrap();
        std::fs::remove_file(path).unwrap();
        device.set_len(2 * DOORBELL_PAGE).unwrap();
        device.write_all_at(&[1], STATUS_PAGE_OFFSET).unwrap();

        let pages = DevicePages::new(device.as_fd()).unwrap();
        let ring = CqeRing::new(&Arc::default(), entries).unwrap();
        let cq = CompletionQueue::new(
            ring,
            doorbell(&device, &pages, CQ_RECORD),
            pages.status().liveness(&QueueResponse {
                generation: 1,
                ..Default::default()
            }),
        );
        Self {
            device,
            pages,
            cq,
            produced: FIRST_INDEX,
        }
    }

    fn doorbell(&self) -> Doorbell {
        doorbell(&self.device, &self.pages, OTHER_RECORD)
    }

    fn queue(&self) -> WorkQueue {
        WorkQueue::new(wqe_ring(), self.doorbell())
    }

    fn qp_with(&self, number: u32, receives: Receives) -> Arc<QueuePair> {
        let qp = Arc::new(QueuePair {
            number,
            sends: self.queue(),
            receives,
        });
        self.cq.attach(&qp, true, true);
        qp
    }

    fn qp(&self, number: u32) -> Arc<QueuePair> {
        self.qp_with(number, Receives::Own(self.queue()))
    }

    fn write(&mut self, cqe: Cqe) {
        self.cq.state.lock().ring.set(self.produced, cqe);
        self.produced = self.produced.wrapping_add(1);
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

    fn take(&self, room: u32) -> Result<Vec<(u64, Cqe)>> {
        let mut taken = Vec::new();
        let count = self.cq.lock().take(room, |wr_id, cqe| {
            taken.push((wr_id, *cqe));
        })?;
        assert_eq!(count as usize, taken.len());
        Ok(taken)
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

    fn consumer_doorbell(&self) -> u32 {
        let mut word = [0; 4];
        self.device.read_exact_at(&mut word, DOORBELL_PAGE).unwrap();
        u32::from_le_bytes(word)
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
    card.device.write_all_at(&[3], STATUS_PAGE_OFFSET).unwrap();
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
    let srq = Arc::new(SharedQueue::new(wqe_ring(), card.doorbell()));
    card.qp_with(2, Receives::Shared(srq.clone()));
    let post = |id: u32| srq.batch().push(id.into(), |_| Ok(()));
    (0..DEPTH).try_for_each(post).unwrap();
    assert_eq!(post(DEPTH), Err(ENOMEM));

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
    assert_eq!([post(5), post(6), post(7)], [Ok(()), Ok(()), Err(ENOMEM)]);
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
    card.device.write_all_at(&[0], STATUS_PAGE_OFFSET).unwrap();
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
    card.device.write_all_at(&[0], STATUS_PAGE_OFFSET).unwrap();
    let ids = || Ok(card.take(8)?.iter().map(|(wr_id, _)| *wr_id).collect());
    assert_eq!(
        [ids(), ids(), ids()],
        [Ok(vec![1]), Err(EIO), Ok(vec![2, 3])]
    );
}

/// A plain list is the reference. Sends and receives from an SRQ complete, while their QPs are
/// reset, destroyed and replaced, and the CQ is polled and resized.
#[test]
fn any_history_gives_the_completions_of_a_plain_list() {
    const QPS: u32 = 8;
    for seed in 1..=20u64 {
        let mut state = seed;
        let mut below = |bound: u32| {
            state = state
                .wrapping_mul(6364136223846793005)
                .wrapping_add(1442695040888963407);
            (state >> 33) as u32 % bound
        };
        let mut card = Card::holding(QPS * DEPTH + DEPTH);
        let srq = Arc::new(SharedQueue::new(wqe_ring(), card.doorbell()));
        let new_qp = |card: &Card, number| card.qp_with(number, Receives::Shared(srq.clone()));
        let mut qps: Vec<_> = (0..QPS).map(|number| (new_qp(&card, number), 0)).collect();
        let mut expected = VecDeque::<(u64, Cqe)>::new();
        for id in 0..2000 {
            let number = below(QPS);
            let (qp, sent) = &mut qps[number as usize];
            let mut cqe = Cqe {
                qp: number,
                ..Cqe::default()
            };
            let is_receive = |cqe: &Cqe| cqe.kind == Receive.raw();
            let waiting = |sort: &dyn Fn(&Cqe) -> bool| {
                expected.iter().filter(|(_, cqe)| sort(cqe)).count() as u32
            };
            match below(20) {
                0..=10 if waiting(&|it| it.qp == number && !is_receive(it)) < DEPTH => {
                    post(&qp.sends, &[id]);
                    card.complete(number, *sent);
                    *sent += 1;
                    expected.push_back((id, cqe));
                }
                11..=13 => {
                    let (tag, has_room) = (srq.next_tag(), waiting(&is_receive) < DEPTH);
                    assert_eq!(srq.batch().push(id, |_| Ok(())).is_ok(), has_room);
                    if let Some(tag) = tag {
                        (cqe.kind, cqe.index) = (Receive.raw(), tag);
                        card.write(cqe);
                        expected.push_back((id, cqe));
                    }
                }
                way @ 14..=16 => {
                    if way == 14 {
                        card.cq.purge(qp);
                        qp.reset();
                    } else {
                        if way == 15 {
                            card.cq.detach(qp);
                        }
                        *qp = new_qp(&card, number);
                    }
                    *sent = 0;
                    expected.retain(|(_, cqe)| cqe.qp != number);
                }
                17 => card.cq.resize(64 << below(2), |_| Ok(())).unwrap(),
                _ => {
                    let room = below(4);
                    let name = |(id, cqe): (u64, Cqe)| (id, cqe.qp, cqe.kind);
                    let due = expected.drain(..expected.len().min(room as usize));
                    let taken = card.take(room).unwrap().into_iter();
                    assert!(taken.map(name).eq(due.map(name)), "seed {seed}, step {id}");
                }
            }
            let consumer = card.cq.state.lock().consumer;
            assert_eq!(distance(consumer, card.produced) as usize, expected.len());
            assert!(consumer == FIRST_INDEX || card.consumer_doorbell() == consumer);
        }
    }
}
