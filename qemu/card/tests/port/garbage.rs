// SPDX-License-Identifier: MIT

//! Nothing that the wire or a driver supplies may panic the port or go unaccounted for.

use fastrand::Rng;
use scenic_abi::command::ethernet::PortFlags;
use scenic_abi::wqe::Offloads;

use crate::bench::{Bench, CHANNELS};
use crate::frames::{noise, tagged, tunnelled, Flow};
use crate::steering::context;
use crate::transmit::large_packet;

const ROUNDS: usize = 10_000;

/// Damages a good frame, since pure noise would never get past the first header.
fn mangle(random: &mut Rng, mut frame: Vec<u8>) -> Vec<u8> {
    for _ in 0..random.usize(..3) {
        let at = random.usize(12..frame.len().min(90));
        frame[at] = random.u8(..);
    }
    if random.u8(..4) == 0 {
        frame.truncate(random.usize(..frame.len()));
    }
    frame
}

#[test]
fn every_frame_is_delivered_or_counted_as_dropped() {
    let mut random = Rng::with_seed(1);
    let mut bench =
        Bench::new(PortFlags::COALESCE | PortFlags::STRIP_VLAN | PortFlags::FILTER_VLANS);
    bench
        .port
        .set_rss(0, &context(CHANNELS as usize + 1))
        .unwrap();
    let mut flows = [Flow::v4(), Flow::v6()];
    let frames: Vec<_> = (0..ROUNDS)
        .map(|_| {
            let flow = &mut flows[random.usize(..2)];
            let mut frame = if random.bool() {
                flow.send(&noise(20))
            } else {
                flow.datagram(&noise(5))
            };
            if random.u8(..4) == 0 {
                frame = tunnelled(&frame, 1);
            }
            for _ in 0..random.usize(..3) {
                frame = tagged(&frame, 0);
            }
            mangle(&mut random, frame)
        })
        .collect();

    let delivered = bench.receive_all(&frames).len() as u64;
    let counters = bench.port.counters();
    let joined = counters.rx_coalesced_segments - counters.rx_coalesced_frames;
    let dropped = bench.port.rx_drops() + counters.rx_filtered + counters.rx_pause;
    assert_eq!(delivered + joined + dropped, ROUNDS as u64);
}

#[test]
fn every_request_is_sent_or_refused() {
    let mut random = Rng::with_seed(2);
    let mut bench = Bench::new(PortFlags::NONE);
    let good = [Flow::v4(), Flow::v6()].map(|flow| large_packet(&flow, &noise(300), 100));
    let mut refused = 0;
    for _ in 0..ROUNDS {
        let (packet, mut frame) = good[random.usize(..2)].clone();
        let fields = [
            &mut frame.checksum_start,
            &mut frame.checksum_offset,
            &mut frame.network_start,
            &mut frame.header_length,
            &mut frame.segment_size,
        ];
        *fields[random.usize(..5)] = random.u16(..) >> random.u8(..16);
        frame.offloads = Offloads(random.u16(..32));
        match bench.send(&mangle(&mut random, packet), frame) {
            Ok(frames) => assert!(!frames.is_empty() && frames.iter().all(|it| it.len() >= 60)),
            Err(_) => refused += 1,
        }
    }
    assert!((ROUNDS / 10..ROUNDS * 9 / 10).contains(&refused));
}
