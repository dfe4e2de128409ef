// SPDX-License-Identifier: MIT

//! Arming, moderation and the error interrupt.

use std::time::Duration;

use scenic_opennic::Bar::Qdma;
use scenic_opennic::{QdmaError, Violation};

use crate::bench::*;

const TIMER: Duration = Duration::from_micros(10);
const FULL_UPDATE: u32 = 1 << 1;

fn armed(trigger: u32, word_4: u32) -> Bench {
    let mut bench = Bench::new();
    bench.start_completions(trigger, word_4);
    bench.write(Qdma, RX_DOORBELL, 14);
    bench.write(Qdma, COMPLETION_DOORBELL, 0);
    bench
}

/// The interrupts that so many more frames bring.
fn after(bench: &mut Bench, frames: usize) -> usize {
    (0..frames).for_each(|_| bench.receive(&frame(60)));
    let interrupts = bench.interrupts();
    assert!(interrupts.iter().all(|&vector| vector == RX_VECTOR));
    interrupts.len()
}

#[test]
fn a_new_queue_is_unarmed_and_then_has_one_interrupt_outstanding() {
    let mut bench = Bench::new();
    bench.write(Qdma, RX_DOORBELL, 14);
    assert_eq!(after(&mut bench, 1), 0);
    bench.write(Qdma, COMPLETION_DOORBELL, 0);
    assert_eq!(after(&mut bench, 2), 1);
    assert_eq!(bench.completion(COMPLETION_ENTRIES) as u16, 1);
    bench.write(Qdma, COMPLETION_DOORBELL, 1);
    assert_eq!(after(&mut bench, 0), 1);
    bench.write(Qdma, COMPLETION_DOORBELL, 3);
    assert_eq!(after(&mut bench, 0), 0);
}

#[test]
fn the_count_must_exceed_the_threshold() {
    let mut bench = armed(2, 0);
    assert_eq!(after(&mut bench, 2), 0);
    bench.wait(100 * TIMER);
    assert_eq!(after(&mut bench, 0), 0);
    assert_eq!(after(&mut bench, 1), 1);
}

#[test]
fn the_timer_runs_from_the_first_entry() {
    let mut bench = armed(4, 0);
    assert_eq!(after(&mut bench, 1), 0);
    assert_eq!(bench.run(), Some(bench.now + TIMER));
    bench.wait(TIMER / 2);
    assert_eq!(after(&mut bench, 4), 0);
    bench.wait(TIMER / 2);
    assert_eq!((after(&mut bench, 0), bench.run()), (1, None));
}

#[test]
fn timer_or_count_takes_whichever_is_first() {
    let mut bench = armed(5, 0);
    assert_eq!(after(&mut bench, 3), 1);
    bench.write(Qdma, COMPLETION_DOORBELL, 3);
    assert_eq!(after(&mut bench, 1), 0);
    bench.wait(TIMER);
    assert_eq!(after(&mut bench, 0), 1);
}

#[test]
fn only_a_full_update_takes_the_doorbells_settings() {
    let above_four = (1 << 16) | (2 << 24) | (3 << 27);
    let mut bench = armed(1, 0);
    bench.write(Qdma, COMPLETION_DOORBELL, above_four);
    assert_eq!(after(&mut bench, 1), 1);

    let mut bench = armed(1, FULL_UPDATE);
    assert_eq!(after(&mut bench, 1), 0);
    bench.write(Qdma, COMPLETION_DOORBELL, above_four);
    assert_eq!(after(&mut bench, 3), 0);
    assert_eq!(after(&mut bench, 1), 1);
}

#[test]
fn a_masked_vector_stays_pending() {
    let mut bench = armed(1, 0);
    bench.machine().masked = true;
    assert_eq!(after(&mut bench, 1), 0);
    bench.machine().masked = false;
    bench.run();
    assert_eq!(after(&mut bench, 0), 1);
}

#[test]
fn a_vector_beyond_the_table_is_a_violation() {
    let mut bench = armed(1, 8 << 4);
    assert_eq!(after(&mut bench, 1), 0);
    let (function, vector) = (0, 11);
    assert_eq!(
        bench.violations(),
        [Violation::NoVector { function, vector }]
    );
}

#[test]
fn a_transmit_interrupt_waits_for_its_arming() {
    let mut bench = Bench::new();
    bench.send(&frame(60));
    assert_eq!(bench.interrupts(), []);
    bench.write(Qdma, TX_DOORBELL, 1 | (1 << 16));
    assert_eq!(bench.interrupts(), [TX_VECTOR]);
    bench.write(Qdma, TX_DOORBELL, 1 | (1 << 16));
    assert_eq!(bench.interrupts(), []);
}

#[test]
fn an_error_interrupts_through_both_masks_once_for_each_arming() {
    let arm = (9 << 12) | (1 << 24);
    let mut bench = Bench::new();
    bench.write(Qdma, 0xb04, arm);
    bench.inject(QdmaError::Fetch(0));
    assert_eq!([0x254, 0x248].map(|at| bench.read(Qdma, at)), [4, 0]);
    bench.write(Qdma, 0x258, u32::MAX);
    assert_eq!((bench.read(Qdma, 0x248), bench.interrupts()), (4, vec![]));
    bench.write(Qdma, 0x24c, u32::MAX);
    assert_eq!(
        (bench.read(Qdma, 0xb04), bench.interrupts()),
        (9 << 12, vec![9])
    );

    bench.write(Qdma, 0x248, 4);
    bench.write(Qdma, 0xb04, arm);
    assert_eq!(bench.interrupts(), [9]);
    for (offset, value) in [(0x254, 4), (0x248, 4), (0xb04, arm)] {
        bench.write(Qdma, offset, value);
    }
    assert_eq!((bench.read(Qdma, 0x248), bench.interrupts()), (0, vec![]));
}
