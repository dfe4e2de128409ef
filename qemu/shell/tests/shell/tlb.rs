// SPDX-License-Identifier: MIT

//! Translation, page faults and invalidation.

use std::time::Duration;

use scenic_shell::{Direction, Violation};

use crate::bench::*;

const UNMAPPED: u64 = BUFFER + MAPPED_PAGES * PAGE;

fn read_miss(address: u64) -> Violation {
    let (direction, context) = (Direction::Read, CONTEXT as usize);
    Violation::TlbMiss {
        direction,
        address,
        context,
    }
}

#[test]
fn a_miss_holds_the_transfer_until_the_host_has_mended_it() {
    let mut bench = Bench::started();
    let sent = frame(1, 164);
    bench.fill(RAM + MAPPED_PAGES * PAGE - 64, &sent[..64]);
    bench.fill(RAM + 40 * PAGE, &sent[64..]);
    bench.send(UNMAPPED - 64, 164);
    assert_eq!(bench.violations(), [read_miss(UNMAPPED)]);
    assert_eq!(bench.pending_cause(), Some(3));
    let [flags, context, address, len] = [0x20, 0x28, 0x30, 0x38].map(|at| bench.read(WIDE + at));
    assert_eq!(
        (flags >> 48, context, address, len as u32),
        (1, CONTEXT, UNMAPPED, 100)
    );

    bench.map(UNMAPPED, RAM + 40 * PAGE);
    bench.run();
    assert!(bench.cable.frames.is_empty());
    bench.act(0x0a);
    bench.run();
    assert_eq!(bench.cable.frames, [sent]);
}

#[test]
fn a_dropped_transfer_never_completes() {
    let mut bench = Bench::started();
    bench.shell.evict(1);
    bench.receive(&frame(1, 60));
    bench.send(UNMAPPED, 60);
    bench.send(BUFFER + PAGE, 60);
    assert_eq!(bench.violations().len(), 2);
    assert_eq!(
        bench.read(WIDE + 0x20) >> 56,
        1,
        "the write's fault is first"
    );
    bench.act(0x04 | 0x02);
    bench.run();
    assert_eq!([bench.written_back(0), bench.written_back(1)], [1, 0]);
}

#[test]
fn an_entry_serves_one_context_and_yields_to_its_owner_alone() {
    let mut bench = Bench::started();
    bench.unmap(BUFFER, OWNER + 1);
    bench.send(BUFFER, 60);
    assert_eq!(bench.violations(), []);
    bench.unmap(BUFFER, OWNER);
    bench.send(BUFFER, 60);
    assert_eq!(bench.violations(), [read_miss(BUFFER)]);

    bench.write(SCU, CONTEXT + 1);
    bench.write(SCU + 0x08, BUFFER + PAGE);
    bench.receive(&frame(1, 60));
    assert!(matches!(
        bench.violations()[..],
        [Violation::TlbMiss { context: 6, .. }]
    ));
}

#[test]
fn duplicates_pile_up_and_a_full_set_evicts() {
    let mut bench = Bench::started();
    bench.map(BUFFER, RAM);
    for lap in 1..=3 {
        bench.map(BUFFER + lap * 1024 * PAGE, RAM);
    }
    assert_eq!(bench.shell.status().tlb_entries as u64, MAPPED_PAGES + 3);
    assert_eq!(bench.counters().evictions, 1);
    bench.send(BUFFER + 2048 * PAGE, 60);
    assert_eq!(bench.violations(), [read_miss(BUFFER + 2048 * PAGE)]);
}

#[test]
fn a_large_page_wins_over_a_small_one() {
    let mut bench = Bench::started();
    bench.map(BUFFER + 20 * PAGE, RAM);
    bench.write(LARGE_TLB, RAM >> 21);
    bench.write(
        LARGE_TLB + 8,
        (BUFFER >> 21) | (CONTEXT << 27) | (1 << 33) | (1 << 35),
    );
    bench.fill(RAM + 20 * PAGE + 1, &frame(1, 5000));
    bench.send(BUFFER + 20 * PAGE + 1, 5000);
    assert_eq!(bench.cable.frames, [frame(1, 5000)]);
}

#[test]
fn addresses_beyond_44_bits_are_violations() {
    let mut bench = Bench::started();
    let address = 1 << 44;
    bench.write(WIDE + 0x80, address);
    bench.write(LARGE_TLB, address >> 21);
    bench.write(LARGE_TLB + 8, 1 << 35);
    assert_eq!(
        bench.violations(),
        [Violation::AddressTooWide { address }; 2]
    );
}

#[test]
fn an_entry_that_outlives_its_memory_is_a_violation_when_used() {
    let mut bench = Bench::started();
    let (direction, address) = (Direction::Write, RAM - PAGE);
    bench.map(BUFFER, address);
    bench.receive(&frame(1, 60));
    assert_eq!(
        bench.violations(),
        [Violation::UnmappedMemory { direction, address }]
    );
}

#[test]
fn a_page_may_be_left_only_between_beats() {
    let mut bench = Bench::started();
    let address = BUFFER + PAGE - 100;
    bench.send(address, 100);
    assert_eq!(bench.violations(), []);
    bench.send(address, 101);
    assert_eq!(bench.violations(), [Violation::SplitBeat { address }]);
}

#[test]
fn an_invalidation_waits_for_dma_in_flight_and_removes_nothing() {
    let mut bench = Bench::started();
    bench.shell.fault_injection.payload_delay = Duration::from_nanos(100);
    bench.receive(&frame(1, 60));
    bench.write(WIDE + 0x28, OWNER << 32);
    bench.write(WIDE + 0x30, BUFFER);
    bench.write(WIDE + 0x38, PAGE);
    bench.act(0x30);
    assert_eq!(bench.pending_cause(), None);
    bench.wait(100);
    assert_eq!(
        (bench.pending_cause(), bench.read(WIDE + 0x28) >> 32),
        (Some(2), OWNER)
    );
    assert_eq!(bench.shell.status().tlb_entries as u64, MAPPED_PAGES);
}

#[test]
fn an_invalidation_of_other_addresses_waits_only_for_those_before_it() {
    let mut bench = Bench::started();
    bench.shell.fault_injection.payload_delay = Duration::from_nanos(100);
    bench.receive(&frame(1, 60));
    bench.write(WIDE + 0x38, PAGE);
    bench.write(WIDE + 0x30, BUFFER + PAGE);
    bench.act(0x30);
    assert_eq!((bench.pending_cause(), bench.word(RAM + 4)), (Some(2), 0));
    bench.act(0x01);

    bench.write(WIDE + 0x30, BUFFER);
    bench.act(0x10);
    bench.write(WIDE + 0x30, BUFFER + PAGE);
    bench.act(0x30);
    assert_eq!(bench.pending_cause(), None);
    bench.wait(100);
    assert_eq!(bench.pending_cause(), Some(2));
    bench.act(0x01);
    assert_eq!(bench.pending_cause(), None);
}

#[test]
fn the_lock_toggles() {
    let mut bench = Bench::started();
    bench.act(0x50);
    bench.send(BUFFER, 60);
    assert_eq!(bench.cable.frames.len(), 0);
    bench.act(0x50);
    bench.run();
    assert_eq!(bench.cable.frames.len(), 1);
}
