// SPDX-License-Identifier: MIT

//! Sending (§10.2).

use scenic_abi::command::ethernet::PortFlags;
use scenic_abi::cqe::CompletionStatus::{LocalLength, LocalOperation};
use scenic_abi::wqe::{Frame, Offloads};
use scenic_card::Time;

use crate::bench::Bench;
use crate::frames::{noise, padded, plain, sum, tagged, Flow, OWN, PEER};

/// A TCP packet as a driver hands it over, with nonsense in the fields that the card must set.
pub fn large_packet(flow: &Flow, payload: &[u8], segment_size: usize) -> (Vec<u8>, Frame) {
    let operands = Frame {
        offloads: Offloads::CHECKSUM | Offloads::SEGMENT,
        network_start: 14,
        checksum_start: flow.transport_start() as u16,
        checksum_offset: 16,
        header_length: flow.header_length() as u16,
        segment_size: segment_size as u16,
        ..Default::default()
    };
    ([&flow.segment(&[]), payload].concat(), operands)
}

/// Puts the pseudo-header's sum in the checksum's place, as Linux does.
pub fn half_summed(
    mut frame: Vec<u8>,
    flow: &Flow,
    protocol: u8,
    offset: usize,
) -> (Vec<u8>, Frame) {
    let start = flow.transport_start();
    let addresses = &frame[start - if flow.source.is_ipv4() { 8 } else { 32 }..start];
    let length = ((frame.len() - start) as u16).to_be_bytes();
    let pseudo_header = sum(&[addresses, &[0, protocol], &length].concat());
    frame[start + offset..][..2].copy_from_slice(&pseudo_header);
    let operands = Frame {
        offloads: Offloads::CHECKSUM,
        checksum_start: start as u16,
        checksum_offset: offset as u16,
        ..Default::default()
    };
    (frame, operands)
}

#[test]
fn short_frames_are_padded_with_zeros_and_counted() {
    let mut bench = Bench::new(PortFlags::NONE);
    for (destination, len) in [(PEER, 14), ([0xff; 6], 61), ([1; 6], 1514), (PEER, 9022)] {
        let frame = plain(destination, len);
        assert_eq!(
            bench.send(&frame, Frame::default()),
            Ok(vec![padded(frame)])
        );
    }
    let c = bench.port.counters();
    assert_eq!((c.tx_frames, c.tx_bytes), (4, 60 + 61 + 1514 + 9022));
    assert_eq!(
        [
            c.tx_broadcast,
            c.tx_multicast,
            c.tx_64,
            c.tx_127,
            c.tx_1518,
            c.tx_jumbo
        ],
        [1; 6]
    );
}

#[test]
fn checksums_are_completed_at_every_length() {
    let mut bench = Bench::new(PortFlags::NONE);
    for flow in [Flow::v4(), Flow::v6()] {
        for payload in (0..70).chain([1399, 1400]).map(noise) {
            for (frame, protocol, offset) in [
                (flow.segment(&payload), 6, 16),
                (flow.datagram(&payload), 17, 6),
            ] {
                let (packet, operands) = half_summed(frame.clone(), &flow, protocol, offset);
                assert_eq!(bench.send(&packet, operands), Ok(vec![padded(frame)]));
            }
        }
    }
}

#[test]
fn a_checksum_of_zero_goes_out_as_all_ones() {
    let flow = Flow::v6();
    let field = flow.transport_start() + 6..flow.transport_start() + 8;
    let frame = flow.datagram(&flow.datagram(&[0, 0])[field.clone()]);
    let (packet, operands) = half_summed(frame, &flow, 17, 6);
    let sent = Bench::new(PortFlags::NONE).send(&packet, operands).unwrap();
    assert_eq!(sent[0][field], [0xff, 0xff]);
}

#[test]
fn segments_equal_those_built_one_by_one() {
    let mut bench = Bench::new(PortFlags::NONE);
    let sizes = [
        (1, 1400),
        (1400, 1400),
        (1401, 1400),
        (10, 3),
        (65_000, 8900),
        (262_000, 1399),
    ];
    for (len, segment_size) in sizes {
        for mut flow in [Flow::v4(), Flow::v6()] {
            let payload = noise(len);
            (flow.tcp.cwr, flow.tcp.psh, flow.tcp.fin) = (true, true, true);
            let (packet, operands) = large_packet(&flow, &payload, segment_size);
            let sent = bench.send(&packet, operands).unwrap();

            assert_eq!(sent.len(), len.div_ceil(segment_size));
            for (index, part) in payload.chunks(segment_size).enumerate() {
                let is_last = index == sent.len() - 1;
                (flow.tcp.cwr, flow.tcp.psh, flow.tcp.fin) = (index == 0, is_last, is_last);
                assert_eq!(
                    sent[index],
                    flow.send(part),
                    "segment {index} of {len} bytes"
                );
            }
        }
    }
    let counters = bench.port.counters();
    assert_eq!(counters.tx_segmented_packets, 12);
    assert_eq!(counters.tx_segments, counters.tx_frames);
}

#[test]
fn flows_are_noted_only_when_they_are_segmented() {
    let (mut bench, mut flow) = (Bench::new(PortFlags::NONE), Flow::v4());
    for source_port in [40_000, 40_002, 40_000, 40_004] {
        flow.tcp.source_port = source_port;
        let (packet, operands) = large_packet(&flow, &noise(3000), 1000);
        bench.send(&packet, operands).unwrap();
    }
    assert_eq!(bench.port.take_segmented_flows().count_ones(), 3);
    bench.send(&flow.segment(&[]), Frame::default()).unwrap();
    assert_eq!(bench.port.take_segmented_flows(), 0);
}

#[test]
fn every_segment_gets_the_tag_and_the_fixed_id() {
    let (mut flow, payload) = (Flow::v4(), noise(3000));
    let (packet, mut operands) = large_packet(&flow, &payload, 1000);
    operands.offloads |= Offloads::VLAN | Offloads::FIXED_ID;
    operands.vlan_tci = 0x6064;
    let id = flow.id;
    let expected = payload.chunks(1000).map(|part| {
        flow.id = id;
        tagged(&flow.send(part), 0x6064)
    });
    assert_eq!(
        Bench::new(PortFlags::NONE).send(&packet, operands),
        Ok(expected.collect())
    );
}

#[test]
fn bad_requests_fail_alone() {
    let mut bench = Bench::new(PortFlags::NONE);
    let (packet, good) = large_packet(&Flow::v4(), &noise(20_000), 1000);
    let mistakes: [fn(&mut Frame); 9] = [
        |frame| frame.segment_size = 0,
        |frame| frame.segment_size = 9000,
        |frame| frame.header_length = 40,
        |frame| frame.header_length = 257,
        |frame| frame.network_start = 0,
        |frame| frame.checksum_start = u16::MAX,
        |frame| frame.checksum_offset = 6,
        |frame| frame.offloads = Offloads::SEGMENT,
        |frame| frame.offloads |= Offloads(1 << 15),
    ];
    for mistake in mistakes {
        let mut operands = good;
        mistake(&mut operands);
        assert_eq!(
            bench.send(&packet, operands),
            Err(LocalOperation),
            "{operands:?}"
        );
    }
    let past_the_end = Frame {
        offloads: Offloads::CHECKSUM,
        checksum_start: 59,
        ..Default::default()
    };
    assert_eq!(bench.send(&packet[..60], past_the_end), Err(LocalOperation));
    assert_eq!(
        bench.send(&packet[..13], Frame::default()),
        Err(LocalLength)
    );
    assert_eq!(
        bench.send(&packet[..9023], Frame::default()),
        Err(LocalLength)
    );
    assert_eq!(bench.send(&noise(263_000), good), Err(LocalLength));
    assert_eq!(bench.send(&packet, good).unwrap().len(), 20);
}

#[test]
fn without_a_carrier_frames_are_dropped_as_sent() {
    let mut bench = Bench::new(PortFlags::NONE);
    bench.port.set_link(false);
    assert_eq!(bench.send(&plain(PEER, 60), Frame::default()), Ok(vec![]));
    let counters = bench.port.counters();
    assert_eq!((counters.tx_no_link, counters.tx_frames), (1, 0));
    assert!(bench.port.can_send(0));
}

#[test]
fn a_pause_frame_holds_the_port_only_if_it_obeys() {
    let pause = padded(
        [
            &[0x01, 0x80, 0xc2, 0, 0, 1][..],
            &PEER,
            &[0x88, 0x08, 0, 1, 0, 100],
        ]
        .concat(),
    );
    let frame = plain(PEER, 60);
    for (flags, sent_at_once) in [(PortFlags::NONE, 1), (PortFlags::OBEY_PAUSE, 0)] {
        let mut bench = Bench::new(flags | PortFlags::PROMISCUOUS);
        assert_eq!(bench.receive(&pause), None);
        assert_eq!(bench.port.counters().rx_pause, 1);
        // A hundred quanta of 512 bits take 512 ns at 100 Gbit/s.
        bench.now = Time(511);
        assert_eq!(
            bench.send(&frame, Frame::default()).unwrap().len(),
            sent_at_once
        );
        bench.now = Time(512);
        assert_eq!(bench.transmit().len(), 1 - sent_at_once);
    }
}

#[test]
fn loopback_takes_the_place_of_the_wire_both_ways() {
    let mut bench = Bench::new(PortFlags::LOOPBACK);
    bench.port.set_link(false);
    let frame = plain(OWN, 100);
    assert_eq!(bench.receive(&frame), None);
    assert_eq!(bench.send(&frame, Frame::default()), Ok(vec![]));
    assert_eq!(bench.inbox.frames[0].frame, frame);
}

#[test]
fn a_datagram_is_cut_into_datagrams() {
    for mut flow in [Flow::v4(), Flow::v6()] {
        let payload = noise(3001);
        let (_, tcp) = large_packet(&flow, &[], 1000);
        let operands = Frame {
            offloads: tcp.offloads | Offloads::UDP,
            checksum_offset: 6,
            header_length: tcp.checksum_start + 8,
            ..tcp
        };
        let packet = [&flow.datagram(&[]), &payload[..]].concat();
        let expected = payload.chunks(1000).map(|part| {
            let frame = padded(flow.datagram(part));
            flow.id = flow.id.wrapping_add(1);
            frame
        });
        let mut bench = Bench::new(PortFlags::NONE);
        assert_eq!(bench.send(&packet, operands), Ok(expected.collect()));
        let with_tcp_offsets = Frame {
            offloads: operands.offloads,
            ..tcp
        };
        assert_eq!(bench.send(&packet, with_tcp_offsets), Err(LocalOperation));
    }
}
