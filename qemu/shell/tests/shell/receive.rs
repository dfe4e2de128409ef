// SPDX-License-Identifier: MIT

//! From the port to the ring.

use std::time::Duration;

use scenic_shell::{Bar, Direction, Form, Layout, Violation};

use crate::bench::*;

#[test]
fn a_slot_holds_a_header_and_the_frame() {
    let mut bench = Bench::started();
    bench.receive(&frame(1, 60));
    bench.receive(&frame(2, 1514));
    assert_eq!(
        [bench.word(RAM), bench.word(RAM + STRIDE)],
        [header(60), header(1514)]
    );
    assert_eq!(bench.bytes(RAM + STRIDE + 4, 1514), frame(2, 1514));
    assert_eq!((bench.read(SCU + 0x20), bench.written_back(1)), (2, 2));
}

#[test]
fn unread_slots_are_overwritten_whatever_the_consumer_index_says() {
    let mut bench = Bench::started();
    bench.write(SCU + 0x28, 0);
    let now = bench.now;
    bench
        .shell
        .receive_burst(&mut bench.machine, now, &frame(1, 60), SLOTS as u16);
    bench.fill(RAM, &[0; 4]);
    bench.receive(&frame(2, 70));
    bench.receive(&frame(3, 80));
    assert_eq!(bench.bytes(RAM + STRIDE + 4, 80), frame(3, 80));
    assert_eq!(
        (
            bench.counters().frames_written,
            bench.counters().overwritten
        ),
        (6, 1)
    );
}

#[test]
fn a_long_frame_in_the_last_slot_runs_past_the_ring() {
    let mut bench = Bench::started();
    for _ in 1..SLOTS {
        bench.receive(&frame(1, 60));
    }
    bench.receive(&frame(2, 9000));
    assert_eq!(
        bench.bytes(RAM + (SLOTS - 1) * STRIDE + 4, 9000),
        frame(2, 9000)
    );
}

#[test]
fn a_ring_that_shrinks_below_the_producer_never_wraps() {
    let mut bench = Bench::started();
    for _ in 0..3 {
        bench.receive(&frame(1, 60));
    }
    bench.write(SCU + 0x18, 2);
    for _ in 0..3 {
        bench.receive(&frame(1, 60));
    }
    assert_eq!(bench.read(SCU + 0x20), 6);
}

#[test]
fn a_base_of_zero_discards_new_frames_but_misdirects_those_in_the_fifo() {
    let mut bench = Bench::started();
    bench.receive(&frame(1, 60));
    bench.shell.receive(&frame(2, 60));
    bench.write(SCU + 0x08, 0);
    bench.receive(&frame(3, 60));
    assert_eq!(bench.counters().frames_discarded, 1);
    let (direction, address, context) = (Direction::Write, STRIDE, CONTEXT as usize);
    assert_eq!(
        bench.violations(),
        [Violation::TlbMiss {
            direction,
            address,
            context
        }]
    );
}

#[test]
fn a_stopped_engine_blocks_the_stream() {
    let mut bench = Bench::started();
    bench.write32(Bar::Xdma, 0x1004, 0);
    for _ in 0..100 {
        bench.receive(&frame(1, 2000));
    }
    assert_eq!((bench.read(0x340), bench.word(RAM)), (1, 0));
    bench.write32(Bar::Xdma, 0x1004, 7);
    bench.run();
    let counters = bench.counters();
    assert_eq!(
        (
            bench.read(0x340),
            counters.frames_written + counters.frames_discarded
        ),
        (0, 100)
    );
}

#[test]
fn the_narrow_form_cannot_set_the_base_that_reception_needs() {
    let mut bench = Bench::new(Layout::Upstream, Form::Narrow).start();
    assert_eq!(
        [0x80, 0x88].map(|at| bench.read(NARROW + at)),
        [WRITEBACKS + 256, 0]
    );
    bench.receive(&frame(1, 60));
    let array = "local-write";
    assert_eq!(bench.violations(), [Violation::WritebackUnset { array }]);
}

#[test]
fn a_header_can_lie_and_can_come_early() {
    let mut bench = Bench::started();
    let fault_injection = &mut bench.shell.fault_injection;
    (fault_injection.false_length, fault_injection.lies_left) = (0xfff_ffff, 1);
    fault_injection.payload_delay = Duration::from_nanos(100);
    bench.receive(&frame(1, 60));
    assert_eq!(
        (bench.word(RAM), bench.word(RAM + 4)),
        (header(0xfff_ffff), 0)
    );
    assert_eq!((bench.read(SCU + 0x20), bench.written_back(1)), (1, 0));
    bench.wait(100);
    assert_eq!(bench.bytes(RAM + 4, 60), frame(1, 60));
    assert_eq!(bench.written_back(1), 1);
    bench.receive(&frame(2, 60));
    assert_eq!(bench.word(RAM + STRIDE), header(60));
}

#[test]
fn the_wrong_byte_mask_can_cost_a_frame_its_last_two_bytes() {
    for (len, landed) in [(62, 62), (63, 61), (64, 64), (127, 125), (128, 128)] {
        let mut bench = Bench::started();
        bench.shell.fault_injection.short_tails = true;
        bench.receive(&vec![7; len]);
        let sevens = bench.bytes(RAM + 4, len).iter().filter(|&&byte| byte == 7);
        assert_eq!(
            (bench.word(RAM), sevens.count()),
            (header(len as u32), landed)
        );
    }
}

#[test]
fn the_filter_diverts_the_port_that_its_build_compares() {
    for (choice, reach_host, counted) in [
        ("rdma=off", [true, true], 0),
        ("rdma=on", [false, true], 1),
        ("rdma=swapped", [true, false], 0),
    ] {
        let mut bench = Bench::started_with(choice);
        let reaches_host = |port: u16| {
            let mut datagram = [0; 60];
            (datagram[12], datagram[23]) = (0x08, 17);
            datagram[36..38].copy_from_slice(&port.to_be_bytes());
            let before = bench.counters().frames_written;
            bench.receive(&datagram);
            bench.counters().frames_written > before
        };
        assert_eq!([4791, 46866].map(reaches_host), reach_host, "{choice}");
        assert_eq!(bench.read(0x320), counted, "{choice}");
        assert_eq!(bench.read(0x30) == 0, choice == "rdma=off");
    }
}

#[test]
fn a_frame_with_a_bad_fcs_is_written_like_any_other() {
    let mut bench = Bench::started();
    bench.shell.fault_injection.bad_fcs_left = 1;
    let mut damaged = frame(1, 60);
    bench.receive(&damaged);
    bench.receive(&damaged);
    assert_eq!(bench.bytes(RAM + STRIDE + 4, 60), damaged);
    damaged[59] ^= 1;
    assert_eq!(
        (bench.word(RAM), bench.bytes(RAM + 4, 60)),
        (header(60), &damaged[..])
    );
}

#[test]
fn the_shell_answers_arp_for_its_own_address_and_the_host_sees_it_too() {
    let (asker, own) = (
        [2, 0, 0, 0, 0, 2, 192, 0, 2, 2],
        [2, 0, 0, 0, 0, 9, 192, 0, 2, 9],
    );
    let arp = |to: &[u8], sender: &[u8], operation, target: &[u8]| {
        let preamble = [8, 6, 0, 1, 8, 0, 6, 4, 0, operation];
        [to, &sender[..6], &preamble, sender, target, &[0; 18]].concat()
    };
    let request = arp(&[0xff; 6], &asker, 1, &[0, 0, 0, 0, 0, 0, 192, 0, 2, 9]);
    let mut bench = Bench::started();
    bench.receive(&request);
    bench.write(0x100, 0xc000_0209);
    bench.write(0x108, 0x0200_0000_0009);
    bench.receive(&request);
    assert_eq!(bench.cable.frames, [arp(&asker[..6], &own, 2, &asker)]);
    assert_eq!(
        (bench.read(0x308), bench.counters().frames_written),
        ((1 << 32) | 2, 2)
    );
}
