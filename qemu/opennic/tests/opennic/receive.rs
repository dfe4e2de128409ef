// SPDX-License-Identifier: MIT

//! From the wire to a completion.

use scenic_opennic::Bar::{Qdma, Shell};
use scenic_opennic::{Lie, MaxFrame, QdmaError, Violation};

use crate::bench::*;

const COLOUR: u64 = 1 << 1;

fn posted(buffers: u32) -> Bench {
    let mut bench = Bench::new();
    bench.write(Qdma, RX_DOORBELL, buffers);
    bench.write(Qdma, COMPLETION_DOORBELL, 0);
    bench
}

#[test]
fn completions_change_colour_at_each_lap() {
    let mut bench = posted(1);
    for count in 0..40 {
        let (frame, index) = (frame(60 + count as usize), count % COMPLETION_ENTRIES);
        bench.receive(&frame);
        let colour = (1 - count / COMPLETION_ENTRIES % 2) * COLOUR;
        let expected = colour | (8 << 16) | ((60 + count) << 32) | ((count + 1) << 48);
        assert_eq!(bench.completion(index), expected);
        let buffer = RX_BUFFERS + count % ENTRIES * BUFFER as u64;
        assert_eq!(bench.peek(buffer, frame.len()), frame);
        let next = (index + 1) % COMPLETION_ENTRIES;
        assert_eq!(
            bench.completion(COMPLETION_ENTRIES) as u32,
            ((index << 16) | next) as u32
        );
        bench.write(Qdma, RX_DOORBELL, ((count + 2) % ENTRIES) as u32);
        bench.write(Qdma, COMPLETION_DOORBELL, next as u32);
    }
}

#[test]
fn a_long_frame_takes_all_its_buffers_or_none() {
    let mut bench = Bench::running(false, MaxFrame::Jumbo);
    bench.write(Qdma, RX_DOORBELL, 4);
    bench.receive(&frame(9000));
    assert_eq!((bench.completion(0), bench.read(Qdma, 0xb10)), (0, 1));
    bench.write(Qdma, RX_DOORBELL, 5);
    bench.receive(&frame(9000));
    assert_eq!(
        [0, 1].map(|index| length(bench.completion(index))),
        [9000, 0]
    );
    assert_eq!(bench.peek(RX_BUFFERS, 9000), frame(9000));
    assert_eq!(bench.read_context(2)[0], 5);
}

#[test]
fn a_dropped_frame_can_be_made_to_complete() {
    let mut bench = posted(0);
    bench.shell.fault_injection.orphan_completions = true;
    bench.receive(&frame(60));
    assert_eq!(length(bench.completion(0)), 60);
    assert_eq!(bench.peek(RX_BUFFERS, 60), [0; 60]);
}

#[test]
fn an_overflow_invalidates_the_context_while_buffers_still_fill() {
    let mut bench = posted(14);
    (0..6).for_each(|_| bench.receive(&frame(60)));
    assert_eq!(bench.read(Qdma, 0xaf0), 0);
    (0..2).for_each(|_| bench.receive(&frame(60)));
    assert_eq!((bench.read(Qdma, 0xaf0), bench.completion(6)), (1 << 13, 0));
    assert_eq!(
        bench.completion(COMPLETION_ENTRIES),
        6 | (1 << 32) | (3 << 35)
    );
    assert_eq!(bench.read_context(6)[3] >> 28, 3 << 1);
    assert_eq!(bench.read_context(2)[0], 8);
    bench.write(Qdma, COMPLETION_DOORBELL, 6);
    assert_eq!(bench.read(Qdma, 0xaf0), 3 << 12);
}

#[test]
fn a_consumer_index_beyond_the_producers_is_an_error() {
    let mut bench = posted(4);
    bench.write(Qdma, COMPLETION_DOORBELL, 1);
    assert_eq!(
        bench.violations(),
        [Violation::BadConsumer { queue: 8, index: 1 }]
    );
    assert_eq!(bench.completion(COMPLETION_ENTRIES) >> 35, 1);
}

#[test]
fn a_descriptor_error_is_the_queues_last_completion() {
    let mut bench = posted(4);
    bench.inject(QdmaError::Completion(0));
    bench.receive(&frame(60));
    assert_eq!([0, 1].map(|index| bench.completion(index) & 7), [6, 0]);
    assert_eq!(bench.completion(COMPLETION_ENTRIES) >> 35, 2);
}

#[test]
fn a_discarded_frame_leaves_its_length_to_the_next() {
    let mut bench = posted(8);
    (bench.shell).change_cable(0, bench.now, |cable| cable.bad_frames = 1);
    for len in [70, 80, 90] {
        bench.receive(&frame(len));
    }
    assert_eq!(
        [0, 1, 2].map(|index| length(bench.completion(index))),
        [70, 80, 0]
    );
    assert_eq!(
        [0xb020, 0xb030, 0xb040].map(|at| bench.read(Shell, at)),
        [2, 1, 1]
    );
    bench.reset(0x20);
    bench.receive(&frame(100));
    assert_eq!(length(bench.completion(2)), 100);
}

#[test]
fn an_oversized_frame_can_halt_reception_until_two_resets() {
    let mut bench = posted(8);
    for len in [1514, 1515, 60, 60] {
        bench.receive(&frame(len));
    }
    assert_eq!(
        [0, 1].map(|index| length(bench.completion(index))),
        [1514, 0]
    );
    assert_eq!([0xaf0, 0xaf8].map(|at| bench.read(Qdma, at)), [2, 2]);
    assert!(bench.status().receive_halted);
    bench.reset(0x21);
    bench.start_queues();
    bench.write(Qdma, RX_DOORBELL, 8);
    bench.receive(&frame(200));
    assert_eq!(length(bench.completion(0)), 200);
}

#[test]
fn a_mended_adapter_only_discards() {
    let mut bench = posted(8);
    bench.shell.fault_injection.adapter_mended = true;
    bench.receive(&frame(1515));
    bench.receive(&frame(60));
    assert_eq!(length(bench.completion(0)), 60);
}

#[test]
fn a_false_length_changes_only_the_completion() {
    let mut bench = posted(8);
    bench.shell.fault_injection.length = Lie {
        value: 60000,
        left: 1,
    };
    (0..2).for_each(|_| bench.receive(&frame(60)));
    assert_eq!(
        [0, 1].map(|index| length(bench.completion(index))),
        [60000, 60]
    );
    assert_eq!(bench.read_context(2)[0], 2);
}

#[test]
fn each_port_reaches_its_own_functions_memory() {
    let mut bench = Bench::running(true, MaxFrame::Standard);
    bench.write(Qdma, RX_DOORBELL, 1);
    bench.function = 1;
    bench.write(Qdma, RX_DOORBELL, 1);
    bench.write(Qdma, COMPLETION_DOORBELL, 0);
    bench.receive(&frame(60));
    assert_eq!(bench.completion(0) as u32, (72 << 16) | COLOUR as u32);
    assert_eq!(bench.interrupts(), [RX_VECTOR]);
    bench.function = 0;
    assert_eq!((bench.completion(0), bench.interrupts()), (0, vec![]));
}

#[test]
fn a_buffer_that_is_not_mapped_is_a_violation() {
    let mut bench = posted(1);
    bench.poke(RX_RING, &0x5000u64.to_le_bytes());
    bench.receive(&frame(60));
    assert_eq!(
        bench.violations(),
        [Violation::UnmappedWrite { address: 0x5000 }]
    );
}
