// SPDX-License-Identifier: MIT

//! Identity, the address map, resets and the context window.

use std::time::Duration;

use scenic_opennic::Bar::{Qdma, Shell};
use scenic_opennic::{Design, MaxFrame, Violation};

use crate::bench::*;

#[test]
fn reads_tell_the_designs_apart() {
    let mut bench = Bench::unconfigured(false, MaxFrame::Standard);
    assert_eq!(bench.read(Qdma, 0) >> 16, 0x1fd3);
    assert_eq!(bench.read(Shell, 0x4), 0xdead_beef);
    assert_eq!(bench.read(Shell, 0x8024), 0x301);
    assert_eq!(bench.read(Qdma, 0x118) & 0xf0f, 0);

    bench.shell.fault_injection.design = Design::RecoNic;
    assert_eq!(bench.read(Qdma, 0x118) & 0xf0f, 0x101);
    assert_eq!(bench.read(Shell, 0x10_2000), 0x1108_2022);
    bench.write(Shell, 0xc, 1);
    assert!(matches!(
        bench.violations()[..],
        [Violation::ForeignWrite { .. }]
    ));
}

#[test]
fn a_missing_port_has_a_placeholder_and_its_function_a_hole() {
    let mut bench = Bench::new();
    assert_eq!(bench.read(Shell, 0xc024), 0xc100_0024);
    assert_eq!(bench.read(Shell, 0x2000), u32::MAX);
    assert_eq!(
        bench.violations(),
        [Violation::NoRegister { offset: 0x2000 }]
    );

    let mut bench = Bench::running(true, MaxFrame::Standard);
    assert_eq!(bench.read(Shell, 0xc024), 0x301);
    assert_eq!(bench.read(Shell, 0x2000), (72 << 16) | 4);
    bench.function = 1;
    assert_eq!(bench.read(Qdma, 0x12c), 1);
}

#[test]
fn documented_counters_that_were_never_built_are_undecoded() {
    let mut bench = Bench::new();
    for offset in [0x1800, 0x1900, 0x5000, 0xb050] {
        assert_eq!(bench.read(Shell, offset), 0xdead_beef);
    }
}

#[test]
fn a_table_entry_keeps_half_of_the_previous_read() {
    let mut bench = Bench::new();
    bench.write(Shell, 0x1404, 3);
    bench.read(Shell, 0x1800);
    assert_eq!(bench.read(Shell, 0x1404), 0xdead_0003);
}

#[test]
fn a_reset_takes_time_and_loses_writes() {
    let mut bench = Bench::new();
    bench.write(Shell, 0xc, 0x1010);
    assert_eq!(bench.read(Shell, 0x10), !0x10);
    assert_eq!(bench.run(), Some(bench.now + Duration::from_millis(1)));
    bench.write(Shell, 0x8014, 1);
    assert!(matches!(
        bench.violations()[..],
        [Violation::WriteInReset { .. }]
    ));
    bench.wait(Duration::from_millis(1));
    assert_eq!(bench.read(Shell, 0x10), u32::MAX);
    assert_eq!(bench.read(Shell, 0x8014), 0);
    assert_eq!(bench.status().transmit_queues, 1);
}

#[test]
fn a_reset_of_qdma_takes_both_functions_queues_and_leaves_the_links() {
    let mut bench = Bench::running(true, MaxFrame::Standard);
    bench.reset(1);
    bench.function = 1;
    let status = bench.status();
    assert_eq!((status.transmit_queues, status.receive_queues), (0, 0));
    assert_eq!((bench.read(Shell, 0x2000), bench.read(Qdma, 0x204)), (0, 0));
    assert!(status.aligned);
}

#[test]
fn a_hung_system_reset_is_never_done() {
    let mut bench = Bench::new();
    bench.shell.fault_injection.resets_hang = true;
    bench.write(Shell, 0x4, 0);
    bench.wait(Duration::from_secs(9));
    assert_eq!((bench.read(Shell, 0x8), bench.run()), (0, None));
    bench.shell.fault_injection.resets_hang = false;
    assert_eq!(bench.read(Shell, 0x8), 1);
    assert!(!bench.status().aligned);
}

#[test]
fn a_context_write_obeys_the_masks() {
    let mut bench = Bench::new();
    let mut expected = bench.read_context(1);
    bench.write(Qdma, 0x80c, 0xabcd_e000);
    bench.write(Qdma, 0x82c, 0x00ff_0000);
    bench.command(WRITE, 1, bench.queue());
    expected[2] = 0x00cd_0000;
    assert_eq!(bench.read_context(1), expected);
}

#[test]
fn the_window_must_be_left_alone_while_it_is_busy() {
    let mut bench = Bench::running(true, MaxFrame::Standard);
    bench.write(Qdma, 0x844, 0);
    bench.function = 1;
    bench.write(Qdma, 0x804, 0);
    assert_eq!(
        bench.violations(),
        [Violation::CommandBusy { offset: 0x804 }]
    );
    bench.shell.fault_injection.commands_hang = true;
    bench.wait(Duration::from_secs(9));
    assert_eq!([0, 0].map(|_| bench.read(Qdma, 0x844) & 1), [1, 1]);
}

#[test]
fn queues_end_at_the_map_and_at_the_build() {
    let mut bench = Bench::new();
    bench.write(Qdma, TX_DOORBELL + 4 * 16, 1);
    assert_eq!(bench.read(Qdma, 0x264), 1 << 5);
    bench.command(CLEAR, 1, 512);
    let (function, doorbell) = (0, 4);
    let doorbell = Violation::UnmappedDoorbell { function, doorbell };
    assert_eq!(
        bench.violations(),
        [doorbell, Violation::NoQueue { queue: 512 }]
    );
}
