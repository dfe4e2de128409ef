// SPDX-License-Identifier: MIT

//! The CMAC: alignment, FEC, latching, loopback and counters.

use std::time::Duration;

use scenic_opennic::Bar::{Qdma, Shell};
use scenic_opennic::MaxFrame;

use crate::bench::*;

const ALIGNMENT: Duration = Duration::from_millis(100);

fn present_status(bench: &mut Bench) -> u32 {
    bench.read(Shell, 0x8204);
    bench.read(Shell, 0x8204)
}

#[test]
fn the_link_needs_matching_fec_and_time() {
    let mut bench = Bench::unconfigured(false, MaxFrame::Standard);
    bench.shell.set_link(0, bench.now, true);
    bench.write(Shell, 0x8014, 1);
    bench.wait(10 * ALIGNMENT);
    assert_eq!(present_status(&mut bench), 0xc0);
    bench.write(Shell, 0x907c, 3);
    bench.wait(ALIGNMENT / 2);
    assert_eq!(present_status(&mut bench), 0xc0);
    bench.wait(ALIGNMENT / 2);
    assert_eq!(present_status(&mut bench), 0x3);
    (bench.shell).change_cable(0, bench.now, |cable| cable.peer_fec = false);
    assert_eq!(present_status(&mut bench), 0xc0);
}

#[test]
fn fec_in_one_direction_gives_a_remote_fault() {
    let mut bench = Bench::new();
    bench.write(Shell, 0x907c, 1);
    bench.wait(ALIGNMENT);
    assert_eq!(present_status(&mut bench), 0x23);
    bench.send(&frame(60));
    assert!(bench.sent().is_empty());
}

#[test]
fn a_flap_shows_in_one_read() {
    let mut bench = Bench::new();
    assert_eq!(present_status(&mut bench), 0x3);
    bench.shell.set_link(0, bench.now, false);
    bench.shell.set_link(0, bench.now, true);
    bench.wait(ALIGNMENT);
    assert_eq!([0, 0].map(|_| bench.read(Shell, 0x8204)), [0xc0, 0x3]);
}

#[test]
fn loopback_needs_no_cable_and_keeps_off_it() {
    let mut bench = Bench::new();
    bench.write(Qdma, RX_DOORBELL, 4);
    bench.shell.set_link(0, bench.now, false);
    bench.write(Shell, 0x8090, 1);
    bench.send(&frame(70));
    bench.wait(ALIGNMENT);
    bench.receive(&frame(80));
    bench.send(&frame(90));
    assert_eq!([0, 1].map(|index| length(bench.completion(index))), [90, 0]);
    assert_eq!(bench.peek(RX_BUFFERS, 90), frame(90));
    assert!(bench.sent().is_empty());
}

#[test]
fn a_tick_shows_the_counts_since_the_last() {
    let mut bench = Bench::new();
    bench.send(&frame(60));
    bench.send(&frame(1514));
    bench.receive(&[0xff; 61]);
    bench.shell.count_codewords(0, (1 << 32) + 5, 0);
    assert_eq!(bench.read(Shell, 0x8500), 0);
    bench.write(Shell, 0x82b0, 1);
    let sent = [0x8500, 0x8510, 0x8520, 0x8548, 0x85d0].map(|at| bench.read(Shell, at));
    assert_eq!(sent, [2, 64 + 1518, 1, 1, 2]);
    let received = [0x8608, 0x8618, 0x8630, 0x86e8].map(|at| bench.read(Shell, at));
    assert_eq!(received, [1, 65, 1, 1]);
    assert_eq!([0x9008, 0x900c].map(|at| bench.read(Shell, at)), [5, 1]);
    bench.write(Shell, 0x82b0, 1);
    assert_eq!(bench.read(Shell, 0x8500), 0);
}

#[test]
fn the_adapter_counts_received_bytes_one_frame_late() {
    let mut bench = Bench::new();
    bench.receive(&frame(100));
    bench.receive(&frame(200));
    assert_eq!([0xb020, 0xb028].map(|at| bench.read(Shell, at)), [2, 100]);
}
