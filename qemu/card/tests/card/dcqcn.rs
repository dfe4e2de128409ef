// SPDX-License-Identifier: MIT

//! DCQCN (§12.2, §12.3) as the wire shows it, since the core profile tells nobody a QP's rate.

use std::time::Duration;

use scenic_card::roce::{Body, Datagram};

use crate::harness::*;

const LONG: usize = 1 << 20;
const NEVER_US: u32 = 100_000;

/// Each CNP halves the rate, and nothing raises it.
fn halving(tuning: &mut Tuning) {
    (tuning.dcqcn_alpha_us, tuning.dcqcn_timer_us) = (NEVER_US, NEVER_US);
    (tuning.dcqcn_fast_steps, tuning.min_rate_mbps) = (1, 100);
    (tuning.dcqcn_additive_mbps, tuning.dcqcn_hyper_mbps) = (1000, 2000);
}

/// A's QP has had this many CNPs.
fn slowed(cnps: usize, adjust: impl FnOnce(&mut Tuning)) -> (Net, Qp, Qp) {
    let (mut net, near, far) = Net::rc();
    net.a.set_congestion(Algorithm::Dcqcn, |tuning| {
        halving(tuning);
        adjust(tuning);
    });
    notify(&mut net, near, cnps);
    (net, near, far)
}

fn notify(net: &mut Net, qp: Qp, cnps: usize) {
    (0..cnps).for_each(|_| net.a.receive(&cnp(qp)));
    net.settle();
}

/// Lets 200 µs pass, and gives A's rate in Mbit/s once the first burst is over.
fn rate(net: &mut Net) -> usize {
    net.steps(40);
    net.capture = Some(vec![]);
    net.steps(160);
    net.sent_by(A).map(<[u8]>::len).sum::<usize>() * 8 / 160
}

/// A measurement may be off by a burst of four frames. Behind a slow host, the RTL also loses a
/// little of its credit while it fetches a WQE.
#[track_caller]
fn assert_rate(net: &mut Net, mbps: usize) {
    let found = rate(net);
    let allowed = mbps * 95 / 100 - 220..=mbps + 220;
    assert!(allowed.contains(&found), "{found} and not {mbps} Mbit/s");
}

#[test]
fn cnps_slow_a_qp_down_to_the_least_rate() {
    let (mut net, qp, _) = slowed(4, |tuning| tuning.min_rate_mbps = 2000);
    let target = net.post_write(qp, LONG);
    assert_rate(&mut net, 6250);
    notify(&mut net, qp, 1);
    assert_rate(&mut net, 3125);
    notify(&mut net, qp, 5);
    assert_rate(&mut net, 2000);
    assert_eq!(net.a.congestion_counters().rx_cnps_handled, 10);

    net.a.set_congestion(Algorithm::None, halving);
    notify(&mut net, qp, 1);
    // At the least rate, the rest would take three times as long.
    net.run_for(Duration::from_millis(1));
    net.a.success(qp.cq);
    assert_eq!(net.b.contents(&target), pattern(LONG, 1));
    assert_eq!(net.a.congestion_counters().rx_cnps_ignored, 1);
}

#[test]
fn cnps_slow_read_responses() {
    let (mut net, _, far) = slowed(5, |_| {});
    let (sink, source) = (net.b.region(LONG), net.a.region(LONG));
    let request = Request::read(sink.segment(0, LONG), source.segment(0, LONG));
    net.b.post(far, &request);
    assert_rate(&mut net, 3125);
}

#[test]
fn a_slowed_qp_holds_up_no_other_and_starts_afresh_after_a_reset() {
    let (mut net, slow, far) = slowed(10, |_| {});
    let (fast, _) = net.pair(QpType::Rc, |_| {});
    net.post_write(slow, LONG);
    net.post_write(fast, 64 << 10);
    net.steps(40);
    net.a.success(fast.cq);

    net.a.move_to(slow, QpState::Reset).unwrap();
    net.run_until_idle();
    net.b.move_to(far, QpState::Reset).unwrap();
    net.connect(slow, far, |_| {});
    net.post_write(slow, 64 << 10);
    net.steps(40);
    net.a.success(slow.cq);
}

#[test]
fn the_rate_recovers_in_stages() {
    let (mut net, qp, _) = slowed(5, |tuning| tuning.dcqcn_timer_us = 200);
    net.post_write(qp, LONG);
    // The target is 6,250, and then rises by 0, 1,000 and 2,000.
    for mbps in [3125, 4688, 5969, 7609] {
        assert_rate(&mut net, mbps);
    }
    net.run_for(Duration::from_secs(1));
    net.a.success(qp.cq);
    // Back at the link's speed, it takes four CNPs again.
    notify(&mut net, qp, 4);
    net.post_write(qp, LONG);
    assert_rate(&mut net, 6250);
}

#[test]
fn bytes_raise_the_rate_too() {
    let (mut net, qp, _) = slowed(5, |tuning| tuning.dcqcn_bytes = 160_000);
    net.post_write(qp, LONG);
    assert_rate(&mut net, 3125);
    // The step comes after 410 µs.
    net.steps(200);
    assert_rate(&mut net, 4688);
}

#[test]
fn alpha_decays_without_cnps_and_rises_with_them() {
    let (mut net, qp, _) = slowed(4, |tuning| {
        (tuning.dcqcn_gain, tuning.dcqcn_alpha_us) = (512, 1000)
    });
    net.run_for(Duration::from_micros(2500));
    // Alpha is 1/4 for the first of these, and 5/8 for the second.
    notify(&mut net, qp, 2);
    net.post_write(qp, LONG);
    assert_rate(&mut net, 6250 * 7 / 8 * 11 / 16);
}

#[test]
fn marked_packets_bring_spaced_cnps() {
    for (algorithm, class) in [(Algorithm::Dcqcn, 0x6a), (Algorithm::None, 0x68)] {
        let (mut net, qp, _) = Net::connected(QpType::Rc, |qp| qp.address.traffic_class = 0x68);
        net.a.set_congestion(algorithm, |_| {});
        net.b.set_congestion(Algorithm::None, |tuning| {
            (tuning.cnp_interval_us, tuning.cnp_dscp) = (1000, 40)
        });
        net.switch = Some(Box::new(|_, _, frame| _ = mark(frame)));
        // The second comes within the interval, and the third after it.
        for wait in [500, 700, 100] {
            net.post_write(qp, 2000);
            net.run_for(Duration::from_micros(wait));
            net.a.success(qp.cq);
        }
        let classes = |side, is_cnp| -> Vec<u8> {
            let datagrams = net.sent_by(side).map(|it| Datagram::parse(it).unwrap());
            datagrams
                .filter(|it| (it.packet().unwrap().headers.body == Body::Cnp) == is_cnp)
                .map(|it| it.route.traffic_class)
                .collect()
        };
        let marks = usize::from(algorithm == Algorithm::Dcqcn);
        assert_eq!(classes(A, false), [class; 6]);
        let mut acknowledgements = classes(B, false);
        acknowledgements.dedup();
        assert_eq!(acknowledgements, [0x68]);
        assert_eq!(classes(B, true), vec![40 << 2; 2 * marks]);
        let (near, far) = (net.a.congestion_counters(), net.b.congestion_counters());
        let counts = [far.rx_ecn_marked, far.tx_cnps, near.rx_cnps_handled];
        assert_eq!(counts, [6, 2, 2].map(|count| count * marks as u64));
    }
}

/// QPs of A, each of which has had a CNP.
fn many_slowed(net: &mut Net, count: usize) -> Vec<Qp> {
    let qps: Vec<_> = (0..count).map(|_| net.a.qp(QpType::Rc)).collect();
    for &qp in &qps {
        net.a.connect(qp, attributes(B, 0, 1000));
        notify(net, qp, 1);
    }
    qps
}

#[test]
fn a_flood_of_cnps_stops_no_other_qp() {
    let (mut net, qp, _) = slowed(0, |_| {});
    let flooded = many_slowed(&mut net, 24);
    net.post_write(qp, 16 << 10);
    for _ in 0..60 {
        flooded.iter().for_each(|&it| net.a.receive(&cnp(it)));
        net.step();
    }
    assert_eq!(net.sent_by(A).count(), 16);
}

#[test]
fn commands_end_while_cnps_meet_a_change_of_algorithm() {
    let (mut net, qp, _) = slowed(0, |_| {});
    many_slowed(&mut net, 60);
    (0..200).for_each(|_| net.a.receive(&cnp(qp)));
    for algorithm in [Algorithm::None, Algorithm::Dcqcn, Algorithm::None] {
        net.a.set_congestion(algorithm, halving);
    }
    net.settle();
    let counters = net.a.congestion_counters();
    assert_eq!(counters.rx_cnps_handled + counters.rx_cnps_ignored, 260);
}
