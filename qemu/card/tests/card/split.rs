// SPDX-License-Identifier: MIT

//! Payload rings (§10.5).

use etherparse::PacketBuilder;
use scenic_abi::command::counters::QueryPortCounters;
use scenic_abi::command::ethernet::PortFlags;
use scenic_abi::command::qp::MIN_BUFFER_SIZE;
use scenic_abi::command::split::{payload_ring, AttachPayloadRing, PayloadBuffer, SetReceive};
use scenic_abi::doorbell::Slot;
use scenic_abi::ring::FIRST_INDEX;
use scenic_abi::PAGE_SIZE;
use zerocopy::IntoBytes;

use crate::ethernet::{channel_on, post_buffer, BUFFER};
use crate::harness::*;
use crate::timestamps::{entries, extended_cq};

const HEADERS: usize = 54;

/// A channel that splits every segment, with payload buffers of these orders.
fn splitting(orders: &[u8]) -> (Net, Qp, Vec<u64>) {
    let mut net = Net::default();
    let node = &mut net.a;
    node.set_port(A, PortFlags::ENABLED, 9000);
    node.command(
        0,
        SetReceive {
            split_threshold: 0,
            coalescing_us: 0,
        },
    )
    .unwrap();
    let cq = extended_cq(node).unwrap();
    let qp = channel_on(node, cq, MIN_BUFFER_SIZE).unwrap();
    let ring = node.ring(payload_ring(4).unwrap());
    node.command(
        qp.number,
        AttachPayloadRing {
            ring: ring.descriptor,
        },
    )
    .unwrap();
    let mut buffers = Vec::new();
    for (index, &order) in (0..).map(|age| FIRST_INDEX.wrapping_add(age)).zip(orders) {
        let machine = &mut node.device.machine;
        let address = machine.allocate(PAGE_SIZE << order);
        machine
            .bytes(ring.address(index), 8)
            .copy_from_slice(PayloadBuffer::new(address, order).as_bytes());
        machine.ring(qp.record, Slot::Payload, index.wrapping_add(1));
        buffers.push(address);
    }
    (net, qp, buffers)
}

/// Has A receive a segment with so much payload. Gives it, and the address of its receive buffer.
fn receive(net: &mut Net, qp: Qp, length: usize) -> (Vec<u8>, u64) {
    let (mut frame, buffer) = (Vec::new(), post_buffer(&mut net.a, qp, &[BUFFER]));
    let packet = PacketBuilder::ethernet2(mac(B), mac(A)).ipv4([10, 0, 0, 2], [10, 0, 0, 1], 64);
    packet
        .tcp(1, 2, 3, 4)
        .write(&mut frame, &pattern(length, 1))
        .unwrap();
    net.a.receive(&frame);
    net.run();
    (frame, buffer)
}

#[test]
fn payload_starts_on_a_page_and_goes_on_into_the_next_buffer() {
    let (mut net, qp, buffers) = splitting(&[1, 0, 0]);
    let page = PAGE_SIZE as u64;
    let [(short, first), (long, second)] =
        [10, PAGE_SIZE + 1].map(|length| receive(&mut net, qp, length));
    for (address, bytes) in [
        (first, &short[..HEADERS]),
        (buffers[0], &short[HEADERS..]),
        (second, &long[..HEADERS]),
        (buffers[0] + page, &long[HEADERS..][..PAGE_SIZE]),
        (buffers[1], &long[HEADERS + PAGE_SIZE..]),
    ] {
        assert_eq!(net.a.device.machine.bytes(address, bytes.len()), bytes);
    }

    // One page is left, so the first of these is dropped and takes nothing.
    receive(&mut net, qp, PAGE_SIZE + 1);
    let (last, _) = receive(&mut net, qp, PAGE_SIZE);
    assert_eq!(
        net.a.device.machine.bytes(buffers[2], PAGE_SIZE),
        &last[HEADERS..]
    );
    assert_eq!(
        net.a.command(0, QueryPortCounters {}).unwrap().rx_no_buffer,
        1
    );
    let lengths = entries(&mut net.a, qp.cq).into_iter();
    let lengths = lengths.map(|it| (it.cqe.length as usize, it.extension.payload_length as usize));
    assert!(lengths.eq([10, PAGE_SIZE + 1, PAGE_SIZE].map(|length| (HEADERS, length))));
}

#[test]
fn an_impossible_index_or_an_unreachable_buffer_fails_the_qp() {
    let faults: [fn(&mut Machine, Qp, u64); 2] = [
        |machine, qp, _| machine.ring(qp.record, Slot::Payload, FIRST_INDEX.wrapping_add(5)),
        |machine, _, buffer| machine.unmap(buffer),
    ];
    for fault in faults {
        let (mut net, qp, buffers) = splitting(&[0]);
        fault(&mut net.a.device.machine, qp, buffers[0]);
        receive(&mut net, qp, 10);
        assert_eq!(net.a.state(qp), QpState::Err);
    }
}

#[test]
fn a_qp_takes_one_ring_and_needs_extensions_for_it() {
    let (mut net, attached, _) = splitting(&[]);
    let cq = net.b.cq(16);
    let plain = channel_on(&mut net.b, cq, MIN_BUFFER_SIZE).unwrap();
    for (node, qp) in [(&mut net.a, attached), (&mut net.b, plain)] {
        let ring = node.ring(payload_ring(4).unwrap()).descriptor;
        assert_eq!(
            node.command(qp.number, AttachPayloadRing { ring }),
            Err(Status::BadState)
        );
    }
}
