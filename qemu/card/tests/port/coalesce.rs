// SPDX-License-Identifier: MIT

//! Receive coalescing (§10.6), and where a frame is split (§10.5).

use scenic_abi::command::ethernet::{PortFlags, MAX_COALESCED_SIZE};
use scenic_abi::command::split::SetReceive;
use scenic_abi::cqe::{Coalesced, CompletionFlags};
use scenic_card::Time;

use crate::bench::{Bench, Delivered};
use crate::frames::{noise, tagged, tunnelled, Flow};
use crate::transmit::{half_summed, large_packet};

fn coalesce(frames: &[Vec<u8>]) -> Vec<Delivered> {
    Bench::new(PortFlags::COALESCE | PortFlags::STRIP_VLAN).receive_all(frames)
}

fn segment_counts(frames: &[Vec<u8>]) -> Vec<u16> {
    let count = |delivered: &Delivered| delivered.cqe.coalesced().map_or(1, |it| it.segments);
    coalesce(frames).iter().map(count).collect()
}

/// The frames that segmentation makes of a delivered one.
fn undo(delivered: &Delivered, flow: &Flow) -> Vec<Vec<u8>> {
    let Some(made_of) = delivered.cqe.coalesced() else {
        return vec![delivered.frame.clone()];
    };
    let (_, operands) = large_packet(flow, &[], made_of.segment_size.into());
    Bench::new(PortFlags::NONE)
        .send(&delivered.frame, operands)
        .unwrap()
}

#[test]
fn a_run_of_segments_becomes_the_packet_that_they_were_cut_from() {
    for mut flow in [Flow::v4(), Flow::v6()] {
        let payload = noise(4500);
        let (whole, _) = half_summed(flow.segment(&payload), &flow, 6, 16);
        let frames: Vec<_> = payload
            .chunks(1000)
            .map(|part| tagged(&flow.send(part), 9))
            .collect();

        let [delivered] = &coalesce(&frames)[..] else {
            panic!("not one frame")
        };
        assert_eq!(delivered.frame, whole);
        assert_eq!(
            delivered.cqe.coalesced(),
            Some(Coalesced {
                segment_size: 1000,
                segments: 5
            })
        );
        assert!(delivered
            .cqe
            .flags
            .contains(CompletionFlags::VLAN | CompletionFlags::CHECKSUM_OK));
    }
}

#[test]
fn any_other_difference_starts_a_new_frame() {
    let changes: [fn(&mut Flow); 6] = [
        |flow| flow.tcp.sequence_number = flow.tcp.sequence_number.wrapping_add(1),
        |flow| flow.tcp.acknowledgment_number += 1,
        |flow| flow.tcp.window_size += 1,
        |flow| flow.tcp.ece = true,
        |flow| flow.hop_limit -= 1,
        |flow| flow.id += 1,
    ];
    for change in changes {
        let (mut flow, part) = (Flow::v4(), noise(100));
        let mut frames = vec![flow.send(&part), flow.send(&part)];
        change(&mut flow);
        frames.extend([flow.send(&part), flow.send(&part), flow.send(&part)]);
        assert_eq!(segment_counts(&frames), [2, 3]);
    }
}

#[test]
fn a_short_or_pushed_segment_is_the_last_and_a_long_or_empty_one_stays_out() {
    let mut flow = Flow::v6();
    let frames = [100, 100, 50, 100, 200, 200, 0, 100].map(|len| flow.send(&noise(len)));
    assert_eq!(segment_counts(&frames), [3, 1, 2, 1, 1]);
    let frames = [false, true, true, false, false].map(|push| {
        flow.tcp.psh = push;
        flow.send(&noise(100))
    });
    assert_eq!(segment_counts(&frames), [2, 1, 2]);
}

#[test]
fn segments_of_different_vlans_stay_apart() {
    let mut flow = Flow::v4();
    assert_eq!(
        segment_counts(&[1, 1, 2].map(|tci| tagged(&flow.send(&noise(100)), tci))),
        [2, 1]
    );
}

#[test]
fn a_long_run_is_cut_at_the_limit() {
    let mut flow = Flow::v4();
    let frames: Vec<_> = (0..100).map(|_| flow.send(&noise(1400))).collect();
    let most = (MAX_COALESCED_SIZE as u16 - (flow.header_length() - 14) as u16) / 1400;
    assert_eq!(segment_counts(&frames), [most, most, 100 - 2 * most]);
}

#[test]
fn ids_that_stay_the_same_are_reported_for_each_header() {
    use CompletionFlags as Flags;

    for (inner_step, outer_step) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
        let mut flow = Flow::v4();
        let frames = [0, 1, 2].map(|n| {
            flow.id = n * inner_step;
            tunnelled(&flow.send(&noise(100)), n * outer_step)
        });
        let [delivered] = &coalesce(&frames)[..] else {
            panic!("not one frame")
        };
        let expected = (Flags::IPV4 | Flags::CHECKSUM_OK | Flags::COALESCED | Flags::TUNNEL)
            .with(Flags::FIXED_ID, inner_step == 0)
            .with(Flags::FIXED_TUNNEL_ID, outer_step == 0);
        let extension = delivered.description.extension;
        assert_eq!(
            (
                delivered.cqe.flags,
                extension.network_start,
                extension.transport_start
            ),
            (expected, 34, 54)
        );
    }
    let mut flow = Flow::v4();
    let frames = [7, 7, 8, 9, 9].map(|id| {
        flow.id = id;
        flow.send(&noise(100))
    });
    assert_eq!(segment_counts(&frames), [2, 2, 1]);
}

#[test]
fn a_frame_waits_until_it_has_not_grown_for_the_timeout() {
    let (mut bench, mut flow) = (Bench::new(PortFlags::COALESCE), Flow::v4());
    let settings = SetReceive {
        coalescing_us: 10,
        ..SetReceive::INITIAL
    };
    bench.port.set_receive(&settings).unwrap();
    for (now, count) in [(1000, 1), (10_999, 1), (20_998, 0)] {
        bench.now = Time(now);
        let frames: Vec<_> = (0..count).map(|_| flow.send(&noise(100))).collect();
        assert_eq!(bench.receive_all(&frames), []);
    }
    bench.now = Time(20_999);
    let [delivered] = &bench.receive_all(&[])[..] else {
        panic!("not one frame")
    };
    assert_eq!(delivered.frame.len(), flow.header_length() + 200);
    assert_eq!(delivered.description.arrival, Time(1000));
}

#[test]
fn a_queue_without_a_payload_ring_gets_the_segments_as_they_came() {
    let (mut bench, mut flow) = (Bench::new(PortFlags::COALESCE), Flow::v4());
    bench.inbox.lacks_payload_rings = true;
    let frames = [(); 3].map(|()| flow.send(&noise(100)));
    let delivered = bench.receive_all(&frames);
    assert!(delivered.iter().map(|it| &it.frame).eq(&frames));
}

#[test]
fn only_a_segment_beyond_the_threshold_is_split() {
    let (mut bench, flow) = (Bench::new(PortFlags::NONE), Flow::v6());
    let headers = flow.header_length();
    for (split_threshold, frame, split) in [
        (headers + 100, flow.segment(&noise(100)), None),
        (headers + 100, flow.segment(&noise(101)), Some(headers)),
        (0, tunnelled(&flow.segment(b"x"), 0), Some(headers + 20)),
        (0, flow.segment(b""), None),
        (0, flow.datagram(&noise(100)), None),
    ] {
        let settings = SetReceive {
            split_threshold: split_threshold as u32,
            coalescing_us: 0,
        };
        bench.port.set_receive(&settings).unwrap();
        assert_eq!(bench.receive(&frame).unwrap().description.split, split);
    }
}

#[test]
fn segmenting_what_was_coalesced_gives_back_every_connections_frames_in_order() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut flows: Vec<Flow> = (0..12)
            .map(|port| {
                let mut flow = if port % 2 == 0 {
                    Flow::v4()
                } else {
                    Flow::v6()
                };
                flow.tcp.source_port = port;
                flow
            })
            .collect();
        let (mut frames, mut sent) = (Vec::new(), vec![Vec::new(); flows.len()]);
        for _ in 0..60 {
            let port = random.usize(..flows.len());
            for _ in 0..random.usize(1..8) {
                let flow = &mut flows[port];
                (flow.tcp.psh, flow.tcp.fin) = (random.u8(..10) == 0, random.u8(..30) == 0);
                let mut frame = flow.send(&noise([100, 100, 100, 100, 37, 0][random.usize(..6)]));
                *frame.last_mut().unwrap() ^= u8::from(random.u8(..20) == 0);
                sent[port].push(frame.clone());
                frames.push(frame);
            }
        }

        let delivered = coalesce(&frames);
        assert!(delivered.len() < frames.len());
        let mut rebuilt = vec![Vec::new(); flows.len()];
        for delivered in delivered {
            let is_v6 = delivered.cqe.flags.contains(CompletionFlags::IPV6);
            let port =
                usize::from(delivered.frame[flows[usize::from(is_v6)].transport_start() + 1]);
            rebuilt[port].extend(undo(&delivered, &flows[port]));
        }
        assert_eq!(rebuilt, sent, "seed {seed}");
    }
}
