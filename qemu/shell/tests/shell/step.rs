// SPDX-License-Identifier: MIT

//! How lengths and data get out of step.

use scenic_shell::WriteEnd;

use crate::bench::*;

/// Has frames of these lengths wait in the FIFO together. Each is seeded with its position.
fn back_to_back(bench: &mut Bench, lengths: &[usize]) {
    for (seed, &len) in (0..).zip(lengths) {
        bench.shell.receive(&frame(seed, len));
    }
    bench.run();
}

fn slot(bench: &Bench, number: u64, len: usize) -> (u32, Vec<u8>) {
    let address = RAM + number * STRIDE;
    (bench.word(address), bench.bytes(address + 4, len).to_vec())
}

/// The ring's index, and the count of finished writes.
fn position(bench: &mut Bench) -> (u64, u32) {
    (bench.read(SCU + 0x20), bench.written_back(1))
}

#[test]
fn the_cured_scu_takes_frames_back_to_back() {
    let mut bench = Bench::started();
    back_to_back(&mut bench, &[1514, 700, 66]);
    assert_eq!(slot(&bench, 1, 700), (header(700), frame(1, 700)));
    assert_eq!(slot(&bench, 2, 66), (header(66), frame(2, 66)));
}

#[test]
fn the_original_scu_takes_spaced_frames() {
    let mut bench = Bench::started_with("scu=original");
    bench.receive(&frame(0, 1514));
    bench.receive(&frame(1, 700));
    assert_eq!(slot(&bench, 1, 700), (header(700), frame(1, 700)));
}

#[test]
fn a_waiting_frame_loses_two_beats_or_one_after_a_frame_that_spills() {
    for (first, lost) in [(1514, 128), (124, 128), (125, 64), (128, 64), (129, 128)] {
        let mut bench = Bench::started_with("scu=original");
        bench.shell.fault_injection.write_end = WriteEnd::Packet;
        back_to_back(&mut bench, &[first, 700]);
        let landed = [&frame(1, 700)[lost..], &vec![0; lost]].concat();
        assert_eq!(slot(&bench, 1, 700), (header(700), landed), "after {first}");
        assert_eq!(position(&mut bench), (2, 2));
    }
}

#[test]
fn a_write_that_lacks_beats_waits_for_those_of_the_next_frame() {
    let mut bench = Bench::started_with("scu=original");
    back_to_back(&mut bench, &[1514, 700]);
    assert_eq!(position(&mut bench), (2, 1));
    bench.receive(&frame(2, 300));
    assert_eq!(position(&mut bench), (3, 2));
    assert_eq!(bench.word(RAM + STRIDE + 9 * 64), header(300));
    bench.receive(&frame(3, 300));
    assert_eq!(bench.bytes(RAM + 2 * STRIDE, 176), &frame(2, 300)[124..]);
}

#[test]
fn a_short_frame_vanishes_and_leaves_its_length_to_the_next() {
    let mut bench = Bench::started_with("scu=original");
    back_to_back(&mut bench, &[1514, 66]);
    assert_eq!(position(&mut bench), (1, 1));
    bench.receive(&frame(2, 700));
    assert_eq!(slot(&bench, 1, 66), (header(66), frame(2, 66)));
    assert_eq!(position(&mut bench), (2, 2));
}

#[test]
fn a_dropped_write_leaves_its_data_to_the_next() {
    let mut bench = Bench::started();
    bench.write(SCU + 0x08, BUFFER + MAPPED_PAGES * PAGE);
    bench.receive(&frame(0, 100));
    assert_eq!(bench.violations().len(), 1);
    bench.act(0x04);
    bench.write(SCU + 0x08, BUFFER);
    for seed in 1..3 {
        bench.receive(&frame(seed, 100));
        assert_eq!(slot(&bench, seed, 100), (header(100), frame(seed - 1, 100)));
    }
}

#[test]
fn a_write_that_is_sent_to_another_page_keeps_the_stream_in_step() {
    let (mut bench, stray) = (Bench::started(), BUFFER + MAPPED_PAGES * PAGE);
    bench.write(SCU + 0x08, stray);
    bench.receive(&frame(0, 100));
    assert_eq!(bench.violations().len(), 1);
    bench.map(stray, RAM + 40 * PAGE);
    bench.act(0x0c);
    bench.write(SCU + 0x08, BUFFER);
    bench.receive(&frame(1, 100));
    assert_eq!(slot(&bench, 1, 100), (header(100), frame(1, 100)));
}
