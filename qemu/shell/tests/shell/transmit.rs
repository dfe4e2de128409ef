// SPDX-License-Identifier: MIT

//! Commands, their FIFO and their completions.

use scenic_shell::{Bar, Form, Layout, Violation};

use crate::bench::*;

#[test]
fn a_command_sends_a_frame_and_counts_it_in_both_forms() {
    for (form, counts) in [
        (Form::Wide, WIDE + 0x800 + 32 * CONTEXT),
        (Form::Narrow, NARROW + 0x200 + 8 * CONTEXT),
    ] {
        let mut bench = Bench::new(Layout::Upstream, form).start();
        bench.fill(RAM + 1024, &frame(1, 4000));
        bench.send(BUFFER + 1024, 4000);
        assert_eq!(bench.cable.frames, [frame(1, 4000)]);
        assert_eq!(bench.read(counts), 1);
    }
}

#[test]
fn a_short_frame_is_padded() {
    let mut bench = Bench::started();
    bench.fill(RAM, &[7; 64]);
    bench.send(BUFFER, 42);
    assert_eq!(bench.cable.frames, [[&[7; 42][..], &[0; 18]].concat()]);
}

#[test]
fn only_the_last_command_ends_a_frame_and_completes() {
    let mut bench = Bench::started();
    bench.fill(RAM, &frame(1, 200));
    bench.post(BUFFER, 128, HOST_STREAM | START);
    bench.run();
    assert_eq!((bench.cable.frames.len(), bench.written_back(0)), (0, 0));
    bench.send(BUFFER + 128, 72);
    assert_eq!(bench.cable.frames, [frame(1, 200)]);
    assert_eq!(bench.written_back(0), 1);
}

#[test]
fn the_33rd_waiting_command_is_lost() {
    let mut bench = Bench::started();
    bench.shell.fault_injection.transmit_stalled = true;
    for _ in 0..32 {
        bench.send(BUFFER, 60);
    }
    assert_eq!(bench.violations(), []);
    bench.send(BUFFER, 60);
    assert_eq!(bench.violations(), [Violation::CommandLost]);
    assert_eq!([bench.read(WIDE), bench.read(WIDE + 0x40)], [32, 33]);
    bench.shell.fault_injection.transmit_stalled = false;
    bench.run();
    assert_eq!((bench.cable.frames.len(), bench.written_back(0)), (32, 32));
}

#[test]
fn a_busy_wire_backs_up_into_the_fifo() {
    let mut bench = Bench::started();
    bench.cable.full = true;
    for _ in 0..20 {
        bench.send(BUFFER, 60);
    }
    assert_eq!(bench.read(WIDE) + u64::from(bench.written_back(0)), 20);
    assert!(bench.read(WIDE) > 10);
    bench.cable.full = false;
    bench.run();
    assert_eq!(bench.cable.frames.len(), 20);
}

#[test]
fn data_waits_for_bus_mastering_and_channel_0_and_writebacks_for_channel_2() {
    let mut bench = Bench::started();
    bench.machine.bus_master = false;
    bench.send(BUFFER, 60);
    bench.write32(Bar::Xdma, 0x0004, 0);
    bench.write32(Bar::Xdma, 0x1204, 0);
    bench.machine.bus_master = true;
    bench.run();
    assert_eq!(bench.cable.frames.len(), 0);
    bench.write32(Bar::Xdma, 0x0004, 7);
    bench.run();
    assert_eq!((bench.cable.frames.len(), bench.written_back(0)), (1, 0));
    bench.write32(Bar::Xdma, 0x1204, 7);
    assert_eq!(bench.written_back(0), 1);
}

#[test]
fn clearing_writes_to_the_remote_array_too() {
    let mut bench = Bench::started();
    bench.send(BUFFER, 60);
    bench.fill(WRITEBACKS, &[0xff; 1024]);
    bench.post(0, 0, CLEAR);
    assert_eq!(
        [0, 1, 2, 3].map(|array| bench.written_back(array)),
        [0, !0, 0, !0]
    );
    bench.send(BUFFER, 60);
    assert_eq!(bench.written_back(0), 1);
}

#[test]
fn a_stale_destination_word_acts_again() {
    let mut bench = Bench::started();
    bench.write(WIDE + 0x10, CLEAR | (CONTEXT << 10));
    bench.receive(&frame(1, 60));
    assert_eq!(bench.written_back(1), 1);
    bench.write(WIDE + 0x08, BUFFER);
    assert_eq!(bench.written_back(1), 0);
}

#[test]
fn commands_that_the_scu_cannot_serve_are_violations() {
    let good = HOST_STREAM | LAST | START;
    for (len, flags) in [
        (0, good),
        (1 << 28, good),
        (9729, good),
        (60, good ^ LAST),
        (60, good ^ HOST_STREAM),
        (60, good | (1 << 16)),
    ] {
        let mut bench = Bench::started();
        bench.post(BUFFER, len, flags);
        bench.run();
        assert!(matches!(
            bench.violations()[..],
            [Violation::UnservedCommand { .. }]
        ));
        assert_eq!((bench.cable.frames.len(), bench.written_back(0)), (0, 0));
    }
    for offset in [WIDE + 0x10, WIDE + 0x4_0000] {
        let mut bench = Bench::started();
        bench.write(offset, good | (60 << 32));
        bench.run();
        assert!(matches!(
            bench.violations()[..],
            [Violation::UnservedCommand { .. }]
        ));
    }
}
