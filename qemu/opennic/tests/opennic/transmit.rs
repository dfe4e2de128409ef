// SPDX-License-Identifier: MIT

//! From a descriptor to the wire.

use scenic_opennic::Bar::{Qdma, Shell};
use scenic_opennic::{Lie, MaxFrame, QdmaError, Violation};

use crate::bench::*;

fn record(consumer: u64, producer: u64) -> u64 {
    (consumer << 16) | (producer << 32)
}

#[test]
fn a_ring_wraps_before_its_status_record() {
    let mut bench = Bench::new();
    for count in 1..40 {
        let frame = frame(59 + count as usize);
        bench.send(&frame);
        assert_eq!(bench.sent(), [frame]);
        assert_eq!(bench.tx_status(), record(count % ENTRIES, count % ENTRIES));
    }
}

#[test]
fn the_metadata_cuts_the_last_beat() {
    let mut bench = Bench::new();
    let producer = bench.post(TX_BUFFERS, 100, 100 << 16);
    bench.write(Qdma, TX_DOORBELL, producer);
    assert_eq!(bench.sent()[0].len(), 128);
    let (length, metadata) = (100, 0);
    assert_eq!(
        bench.violations(),
        [Violation::WrongMetadata { length, metadata }]
    );
}

#[test]
fn nothing_pads_a_short_frame() {
    let mut bench = Bench::new();
    bench.send(&frame(59));
    assert!(bench.sent().is_empty());
    assert_eq!(bench.violations(), [Violation::Runt { length: 59 }]);
}

#[test]
fn only_the_adapters_fifo_limits_a_frame() {
    let mut bench = Bench::new();
    bench.send(&frame(4096));
    assert_eq!(bench.sent(), [frame(4096)]);
    bench.send(&frame(4097));
    assert_eq!(bench.violations(), [Violation::Giant { length: 4097 }]);
    bench.send(&frame(60));
    assert!(bench.sent().is_empty() && bench.status().transmit_blocked);
    bench.reset(0x20);
    assert_eq!(bench.sent(), [frame(60)]);

    let mut bench = Bench::running(false, MaxFrame::Jumbo);
    bench.send(&frame(9596));
    assert_eq!(bench.sent(), [frame(9596)]);
}

#[test]
fn a_queue_outside_the_ranges_blocks_both_ports() {
    let mut bench = Bench::running(true, MaxFrame::Standard);
    bench.write(Shell, 0x1000, 0);
    bench.send(&frame(60));
    assert_eq!(bench.violations(), [Violation::OutsideRanges { queue: 8 }]);
    bench.function = 1;
    bench.send(&frame(61));
    assert!(bench.sent().is_empty());
    bench.write(Shell, 0x1000, (8 << 16) | 1);
    assert_eq!(
        (bench.sent(), bench.tx_status()),
        (vec![frame(61)], record(1, 1))
    );
    bench.function = 0;
    assert_eq!(bench.sent(), [frame(60)]);
}

#[test]
fn a_disabled_transmitter_pushes_back_and_a_missing_link_does_not() {
    let mut bench = Bench::new();
    bench.write(Shell, 0x800c, 0);
    (0..5).for_each(|_| bench.send(&frame(1500)));
    assert!(bench.status().transmit_blocked);
    bench.shell.set_link(0, bench.now, false);
    bench.write(Shell, 0x800c, 1);
    assert_eq!(bench.tx_status(), record(5, 5));
}

#[test]
fn invalidation_stops_a_queue_and_keeps_its_consumer_index() {
    let mut bench = Bench::new();
    bench.send(&frame(60));
    for selector in [1, 3] {
        bench.command(INVALIDATE, selector, bench.queue());
    }
    bench.send(&frame(60));
    assert_eq!(bench.sent().len(), 1);
    assert_eq!(bench.read_context(3)[..2], [1, 0]);
    bench.command(CLEAR, 3, bench.queue());
    assert_eq!(bench.read_context(3)[0], 0);
}

#[test]
fn nothing_is_fetched_without_bus_mastering() {
    let mut bench = Bench::new();
    bench.machine().bus_master = false;
    bench.send(&frame(60));
    assert!(bench.sent().is_empty());
    bench.machine().bus_master = true;
    bench.run();
    assert_eq!(bench.sent().len(), 1);
}

#[test]
fn a_bad_address_or_index_stops_the_queue_with_an_error() {
    let mut bench = Bench::new();
    let producer = bench.post(0x1000, 60, 60);
    bench.write(Qdma, TX_DOORBELL, producer);
    assert_eq!(
        bench.violations(),
        [Violation::UnmappedRead { address: 0x1000 }]
    );
    assert_eq!(bench.tx_status(), record(0, 1) | 1);
    bench.send(&frame(60));
    assert!(bench.sent().is_empty());

    let mut bench = Bench::new();
    bench.write(Qdma, TX_DOORBELL, ENTRIES as u32);
    assert_eq!(
        bench.violations(),
        [Violation::BadProducer {
            queue: 8,
            index: 15
        }]
    );
    assert_eq!((bench.tx_status(), bench.read(Qdma, 0x254)), (1, 1 << 21));
}

#[test]
fn a_context_that_the_build_cannot_serve_is_a_violation() {
    for (word, flip) in [
        (1, 1 << 1),
        (1, 1 << 16),
        (1, 1 << 18),
        (1, 1 << 13),
        (2, 64),
    ] {
        let mut bench = Bench::new();
        let mut context = bench.read_context(1);
        context[word] ^= flip;
        bench.write_context(1, bench.queue(), &context);
        bench.send(&frame(60));
        assert!(matches!(
            bench.violations()[..],
            [Violation::BadContext { .. }]
        ));
        assert!(bench.sent().is_empty());
    }
}

#[test]
fn stalls_end_with_a_new_context_or_a_reset() {
    let mut bench = Bench::new();
    bench.inject(QdmaError::Stall(0));
    bench.send(&frame(60));
    assert!(bench.sent().is_empty());
    bench.start_queues();
    bench.send(&frame(61));
    assert_eq!(bench.sent(), [frame(61)]);

    bench.shell.fault_injection.transmit_stalled = true;
    bench.send(&frame(62));
    bench.reset(1);
    bench.start_queues();
    bench.send(&frame(63));
    assert_eq!(bench.sent(), [frame(63)]);
}

#[test]
fn a_false_consumer_index_lasts_as_long_as_asked() {
    let mut bench = Bench::new();
    bench.shell.fault_injection.consumer_index = Lie {
        value: 999,
        left: 1,
    };
    bench.send(&frame(60));
    assert_eq!(bench.tx_status(), record(999, 1));
    bench.send(&frame(60));
    assert_eq!(bench.tx_status(), record(2, 2));
}
