// SPDX-License-Identifier: MIT

//! Work requests, of RDMA and of Ethernet.

#![no_main]

use scenic_abi::command::ethernet::PortFlags;
use scenic_abi::wqe::{Frame, Offloads};
use scenic_fuzz::bench::Bench;
use scenic_fuzz::frames::{noise, Flow};
use scenic_fuzz::harness::{Fixture, QpState, SendFlags, SendOpcode};
use scenic_fuzz::Input;
use zerocopy::IntoBytes;

const SHORTEST_FRAME: usize = 60;
const TCP_CHECKSUM_OFFSET: u16 = 16;

/// Each request completes exactly once, and no bystander suffers.
fn rdma(mut input: Input) {
    let mut fixture = Fixture::new(input.byte().into());
    let ((a, b), mut posted) = (fixture.qps, vec![]);
    let mut has_wait = false;
    input.each_step(|input| {
        let (send, receive) = fixture.post();
        let entry = fixture.net.a.send_wqe(a, send);
        input.damage(entry);
        entry[1] |= SendFlags::SIGNALED.0;
        has_wait |= entry[0] == SendOpcode::Wait as u8;
        input.damage(fixture.net.b.receive_wqe(b, receive));
        posted.push(send);
    });
    fixture.net.run();
    // The count that a WAIT asks for may never come, and then only a flush ends it.
    if has_wait {
        fixture.net.a.move_to(a, QpState::Err).unwrap();
        fixture.net.run();
    }
    let completions = fixture.net.a.poll(a.cq);
    let completed: Vec<_> = completions.iter().map(|entry| entry.index).collect();
    assert_eq!(completed, posted, "{completions:?}");
    fixture.finish();
}

/// Each request is refused, or becomes whole frames.
fn ethernet(input: Input) {
    let mut bench = Bench::new(PortFlags::NONE);
    input.each_step(|input| {
        let flow = &[Flow::v4(), Flow::v6()][input.below(2)];
        let mut packet = [flow.segment(&[]), noise(input.below(4000))].concat();
        let mut operands = Frame {
            offloads: Offloads::CHECKSUM | Offloads::SEGMENT,
            network_start: 14,
            checksum_start: flow.transport_start() as u16,
            checksum_offset: TCP_CHECKSUM_OFFSET,
            header_length: flow.header_length() as u16,
            segment_size: 1000,
            ..Default::default()
        };
        input.damage(operands.as_mut_bytes());
        input.damage(&mut packet[..flow.header_length()]);
        if let Ok(frames) = bench.send(&packet, operands) {
            assert!(!frames.is_empty() && frames.iter().all(|it| it.len() >= SHORTEST_FRAME));
        }
    });
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    match input.byte() % 2 {
        0 => rdma(input),
        _ => ethernet(input),
    }
});
