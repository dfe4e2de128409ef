// SPDX-License-Identifier: MIT

//! Spraying, adaptive routing and reordering (§13.2, §13.3).

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use scenic_card::roce::Datagram;

use crate::harness::*;

fn pair(mode: Multipath) -> (Net, Qp, Qp) {
    let (mut net, a, b) = Net::rc();
    for (node, qp) in [(&mut net.a, a), (&mut net.b, b)] {
        node.shape(qp, mode, 0).unwrap();
        node.set_congestion(Algorithm::None, |tuning| {
            (
                tuning.reorder_timeout_us,
                tuning.reroute_interval_us,
                tuning.cnp_interval_us,
            ) = (500, 20, 4);
        });
    }
    (net, a, b)
}

fn port(frame: &[u8]) -> u16 {
    Datagram::parse(frame).unwrap().route.source_port
}

fn ports(net: &Net) -> HashSet<u16> {
    net.sent_by(A).map(port).collect()
}

/// Runs WRITEs, READs, SENDs and atomics whose results show their order, and checks them all.
fn run_mixture(net: &mut Net, a: Qp, b: Qp) {
    const SIZE: usize = 9000;
    let (shared, counter) = (net.b.region(SIZE), net.b.region(8));
    let rounds = [0, 1, 2, 3].map(|round| {
        let source = net.a.region_of(&pattern(SIZE, round));
        let (copy, count, inbox) = (net.a.region(SIZE), net.a.region(8), net.b.region(SIZE));
        let whole = |region: &Region| region.segment(0, SIZE);
        net.b.post_receive(b, &[whole(&inbox)]);
        let add = Request::rdma(
            SendOpcode::FetchAdd,
            &[count.segment(0, 8)],
            counter.segment(0, 8),
        );
        for request in [
            Request::write(whole(&source), whole(&shared)).flag(SendFlags::FENCE, true),
            Request::read(whole(&copy), whole(&shared)),
            Request::send(&[whole(&source)]),
            add.values(1, 0),
        ] {
            net.a.post(a, &request);
        }
        (round, copy, count, inbox)
    });
    net.run();
    assert_eq!(net.a.statuses(a.cq), [CompletionStatus::Success; 16]);
    for (round, copy, count, inbox) in rounds {
        assert!(net.a.contents(&copy) == pattern(SIZE, round));
        assert!(net.b.contents(&inbox) == pattern(SIZE, round));
        assert_eq!(net.a.contents(&count), round.to_le_bytes());
    }
}

#[test]
fn only_spraying_varies_the_port() {
    for (mode, count) in [
        (Multipath::Off, 1),
        (Multipath::Adaptive, 1),
        (Multipath::Spray, 200),
    ] {
        let (mut net, qp, _) = pair(mode);
        net.post_write(qp, 200 << 10);
        net.run();
        assert_eq!(ports(&net).len(), count);
        assert!(ports(&net).iter().all(|&port| port >= 0xc000));
    }
}

#[test]
fn reordering_alone_causes_no_retransmission() {
    for seed in 0..20 {
        for mode in [Multipath::Spray, Multipath::Off] {
            let ((mut net, a, b), mut rng) = (pair(mode), Rng::with_seed(seed));
            net.filter = Box::new(move |_, _| Verdict::Delay(rng.u32(..3)));
            run_mixture(&mut net, a, b);
            let reordered =
                [&mut net.a, &mut net.b].map(|node| node.congestion_counters().rx_reordered != 0);
            let sprays = mode == Multipath::Spray;
            assert_eq!(
                (reordered, net.a.counters().retransmissions == 0),
                ([sprays; 2], sprays),
                "{seed}"
            );
        }
    }
}

#[test]
fn losses_and_duplicates_among_reordered_packets_are_made_good() {
    for seed in 0..100 {
        let ((mut net, a, b), mut rng) = (pair(Multipath::Spray), Rng::with_seed(seed));
        println!("seed {seed}");
        net.filter = Box::new(move |_, _| match rng.u32(..30) {
            0 => Verdict::Drop,
            1 => Verdict::Duplicate,
            _ => Verdict::Delay(rng.u32(..20)),
        });
        run_mixture(&mut net, a, b);
    }
}

#[test]
fn a_gap_is_reported_only_after_the_timer() {
    for (opcode, lost) in [(SendOpcode::Write, 1), (SendOpcode::Read, 2)] {
        let (mut net, qp, _) = pair(Multipath::Spray);
        let (near, far) = (net.a.region(4096), net.b.region(4096));
        net.inject(lost, Verdict::Drop);
        net.a.post(
            qp,
            &Request::rdma(opcode, &[near.segment(0, 4096)], far.segment(0, 4096)),
        );
        net.run_for(Duration::from_micros(490));
        assert_eq!(
            (net.a.counters().retransmissions, net.a.poll(qp.cq)),
            (0, vec![])
        );
        net.run_for(Duration::from_micros(30));
        net.a.success(qp.cq);
        let expired =
            [&mut net.a, &mut net.b].map(|node| node.congestion_counters().reorder_timeouts);
        assert_eq!((expired[0] + expired[1], net.a.counters().timeouts), (1, 0));
    }
}

#[test]
fn an_early_send_that_finds_no_receive_is_tried_again() {
    let (mut net, a, b) = pair(Multipath::Spray);
    net.inject(0, Verdict::Delay(5));
    net.post_write(a, 8);
    (0..2).for_each(|_| _ = net.a.post(a, &Request::send(&[])));
    net.run_for(Duration::from_millis(2));
    net.a.success(a.cq);
    (0..2).for_each(|_| _ = net.b.post_receive(b, &[]));
    net.run();
    assert_eq!(
        (net.a.statuses(a.cq), net.b.poll(b.cq).len()),
        (vec![CompletionStatus::Success; 2], 2)
    );
}

#[test]
fn a_qp_keeps_only_so_many_early_packets() {
    const SIZE: usize = 600 << 10;
    let (mut net, qp, _) = pair(Multipath::Spray);
    let (sink, source) = (net.a.region(SIZE), net.b.region_of(&pattern(SIZE, 2)));
    net.inject(1, Verdict::Drop);
    net.perform(
        qp,
        &Request::read(sink.segment(0, SIZE), source.segment(0, SIZE)),
    );
    let counters = net.a.congestion_counters();
    assert_eq!((counters.rx_reordered, counters.reorder_timeouts), (512, 0));
    assert!(counters.reorder_overflows > 0 && net.a.contents(&sink) == pattern(SIZE, 2));
}

#[test]
fn an_adaptive_qp_leaves_a_congested_path_and_stays_on_a_clear_one() {
    let (mut net, qp, _) = pair(Multipath::Adaptive);
    let first = net.a.flow(qp).source_port;
    net.cables[A].capacity = 1;
    net.switch = Some(Box::new(move |_, _, frame| {
        _ = port(frame) == first && mark(frame)
    }));
    net.post_write(qp, 500 << 10);
    net.run();
    net.a.success(qp.cq);
    assert_eq!(
        (ports(&net).len(), net.a.congestion_counters().reroutes),
        (2, 1)
    );
    assert!(net.b.congestion_counters().rx_ecn_marked < 250);
}

#[test]
fn an_adaptive_qp_leaves_a_dead_path() {
    let (mut net, qp, _) = pair(Multipath::Adaptive);
    let first = net.a.flow(qp).source_port;
    net.filter = Box::new(move |side, frame| match side == A && port(frame) == first {
        true => Verdict::Drop,
        false => Verdict::Pass,
    });
    net.post_write(qp, 8);
    net.run();
    net.a.success(qp.cq);
    assert_eq!(net.a.counters().timeouts, 1);
}
