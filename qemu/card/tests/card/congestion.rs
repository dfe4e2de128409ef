// SPDX-License-Identifier: MIT

//! Marks, CNPs, rate limits and the algorithms (§12, §13.1).

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use scenic_abi::command::congestion::SetCongestion;
use scenic_card::roce::telemetry::{add_hop, Hop, HEADER_BYTES};
use scenic_card::roce::{Body, Datagram};

use crate::harness::*;

const LINE_KBPS: u32 = 100_000_000;

/// Round numbers, whatever the defaults are.
fn plain(tuning: &mut Tuning) {
    (
        tuning.dcqcn_gain,
        tuning.dcqcn_alpha_us,
        tuning.dcqcn_timer_us,
    ) = (512, 100, 100);
    (
        tuning.dcqcn_fast_steps,
        tuning.dcqcn_additive_mbps,
        tuning.dcqcn_hyper_mbps,
    ) = (1, 1000, 5000);
    (
        tuning.gradient_beta,
        tuning.min_rate_mbps,
        tuning.cnp_interval_us,
    ) = (512, 100, 50);
}

/// A's rate in Mbit/s after each wait in microseconds, where no wait stands for a CNP.
fn rates<const N: usize>(algorithm: Algorithm, events: [u64; N]) -> [u32; N] {
    let (mut net, qp, _) = Net::rc();
    net.a.set_congestion(algorithm, plain);
    events.map(|wait| {
        match wait {
            0 => net.a.receive(&cnp(qp)),
            _ => net.run_for(Duration::from_micros(wait)),
        }
        net.a.flow(qp).rate_kbps / 1000
    })
}

fn routes(net: &Net, side: usize) -> impl Iterator<Item = scenic_card::roce::Route> + '_ {
    net.sent_by(side)
        .map(|frame| Datagram::parse(frame).unwrap().route)
}

#[test]
fn only_paced_packets_are_ecn_capable() {
    for (kind, algorithm, class) in [
        (QpType::Rc, Algorithm::Dcqcn, 0x6a),
        (QpType::Uc, Algorithm::Hpcc, 0x6a),
        (QpType::Rc, Algorithm::None, 0x68),
    ] {
        let (mut net, qp, _) = Net::connected(kind, |qp| qp.address.traffic_class = 0x68);
        net.a.set_congestion(algorithm, |_| {});
        net.post_write(qp, 3000);
        net.run();
        assert!(routes(&net, A)
            .map(|route| route.traffic_class)
            .eq([class; 3]));
        assert!(routes(&net, B).all(|route| route.traffic_class == 0x68));
        let trailers = net
            .sent_by(A)
            .filter_map(|frame| Datagram::parse(frame)?.telemetry());
        assert_eq!(trailers.count(), 0);
    }
}

#[test]
fn marks_bring_spaced_cnps_that_slow_the_sender() {
    let (mut net, qp, _) = Net::rc();
    net.a.set_congestion(Algorithm::Dcqcn, plain);
    net.b.set_congestion(Algorithm::None, plain);
    net.cables[A].capacity = 1;
    net.switch = Some(Box::new(|side, _, frame| {
        assert_eq!(mark(frame), side == A)
    }));
    net.post_write(qp, 120 << 10);
    net.run_until_idle();
    let (near, far) = (net.a.congestion_counters(), net.b.congestion_counters());
    assert_eq!(
        (far.rx_ecn_marked, far.tx_cnps, near.rx_cnps_handled),
        (120, 3, 3)
    );
    assert_eq!(net.a.flow(qp).rate_kbps, LINE_KBPS / 8);
    let cnps = frames_of(&net, B).into_iter().zip(routes(&net, B));
    let classes = cnps.filter(|(headers, _)| headers.body == Body::Cnp);
    assert!(classes
        .map(|(_, route)| route.traffic_class)
        .eq([48 << 2; 3]));
}

#[test]
fn marked_read_responses_slow_the_responder() {
    let (mut net, near, far) = Net::rc();
    net.switch = Some(Box::new(|side, _, frame| _ = side == B && mark(frame)));
    let (sink, source) = (net.a.region(4096), net.b.region(4096));
    net.a.post(
        near,
        &Request::read(sink.segment(0, 4096), source.segment(0, 4096)),
    );
    net.run_until_idle();
    assert_eq!(
        (net.a.flow(near).rate_kbps, net.b.flow(far).rate_kbps),
        (LINE_KBPS, LINE_KBPS / 2)
    );
}

#[test]
fn dcqcn_cuts_by_alpha_and_recovers_in_stages() {
    // Three quiet periods leave an eighth of alpha, so the third CNP takes a sixteenth off.
    assert_eq!(
        rates(Algorithm::Dcqcn, [0, 0, 101, 101, 101, 0, 10_000]),
        [50_000, 25_000, 37_500, 44_250, 50_125, 46_992, 100_000]
    );
    assert_eq!(rates(Algorithm::Dcqcn, [0; 12])[11], 100);
    assert_eq!(rates(Algorithm::None, [0]), [100_000]);
}

#[test]
fn the_gradient_subtracts_a_share_of_the_slope() {
    // The slope is -25,000 after the first cut, and -18,750 after the second.
    assert_eq!(
        rates(Algorithm::Gradient, [0, 0, 101, 10_000]),
        [50_000, 37_500, 53_125, 100_000]
    );
}

#[test]
fn a_recovered_qp_leaves_no_timer_and_a_new_algorithm_starts_afresh() {
    let (mut net, qp, _) = Net::rc();
    net.a.receive(&cnp(qp));
    net.run_for(Duration::from_secs(1));
    assert_eq!(net.run_until_idle(), None);
    net.a.receive(&cnp(qp));
    net.a.set_congestion(Algorithm::Dcqcn, plain);
    assert!(net.a.flow(qp).rate_kbps < LINE_KBPS);
    net.a.set_congestion(Algorithm::None, plain);
    net.a.receive(&cnp(qp));
    assert_eq!(
        (
            net.a.flow(qp).rate_kbps,
            net.a.congestion_counters().rx_cnps_ignored
        ),
        (LINE_KBPS, 1)
    );
}

#[test]
fn a_limit_paces_one_qp_and_causes_no_timeout_however_low() {
    for kbps in [10, 50_000, 2_000_000] {
        let (mut net, slow, _) = Net::rc();
        let (fast, peer) = (net.a.qp(QpType::Rc), net.b.qp(QpType::Rc));
        net.connect(fast, peer, |_| {});
        net.a.shape(slow, Multipath::Off, kbps).unwrap();
        net.post_write(slow, 100 << 10);
        net.post_write(fast, 100 << 10);
        // The last of 100 frames of 1,082 bytes leaves after 99 gaps.
        let needed = Duration::from_micros(99 * 1082 * 8000 / u64::from(kbps));
        net.run_for(needed.mul_f64(0.98));
        net.a.success(fast.cq);
        assert_eq!(net.a.poll(slow.cq), []);
        net.run_for(needed.mul_f64(0.04));
        net.a.success(slow.cq);
        assert_eq!(
            (net.a.flow(slow).rate_kbps, net.a.counters().timeouts),
            (kbps, 0)
        );
    }
}

#[test]
fn a_slow_qp_recovers_a_loss_and_speeds_up_when_its_limit_goes() {
    let (mut net, qp, _) = Net::rc();
    net.a.shape(qp, Multipath::Off, 1).unwrap();
    net.inject(0, Verdict::Drop);
    net.post_write(qp, 100 << 10);
    net.run_for(Duration::from_secs(20));
    assert_eq!(
        (net.a.counters().timeouts, net.b.counters().rx_packets),
        (1, 2)
    );
    net.a.shape(qp, Multipath::Off, 0).unwrap();
    net.run_for(Duration::from_millis(1));
    net.a.success(qp.cq);
}

#[test]
fn hpcc_holds_a_slow_link_at_its_target_with_no_queue() {
    let (mut net, qp, _) = Net::rc();
    net.capture = None;
    net.a.set_congestion(Algorithm::Hpcc, |tuning| {
        (
            tuning.hpcc_target_percent,
            tuning.hpcc_additive_bytes,
            tuning.hpcc_rtt_us,
        ) = (80, 16, 20);
    });
    // A link of one byte a nanosecond, whose queue shows in telemetry and delays nothing.
    let report = Rc::new(Cell::new(Hop {
        speed_mbps: 8000,
        ..Hop::default()
    }));
    let link = report.clone();
    net.switch = Some(Box::new(move |side, now, frame| {
        if side == A {
            let mut hop = link.get();
            let drained = hop.queued_bytes.min(now.0 as u32 - hop.time_ns);
            (hop.time_ns, hop.sent_bytes) = (now.0 as u32, hop.sent_bytes + drained);
            hop.queued_bytes -= drained;
            let end = frame.len() - HEADER_BYTES;
            assert!(add_hop(frame, end, hop) && mark(frame));
            hop.queued_bytes += frame.len() as u32;
            link.set(hop);
        }
    }));
    net.cables[A].capacity = 4;
    net.post_write(qp, 3 << 20);
    net.steps(1500);
    let before = report.get().sent_bytes;
    net.steps(1000);
    let percent = (report.get().sent_bytes - before) / 10_000;
    assert!(
        (77..=84).contains(&percent) && report.get().queued_bytes < 4000,
        "{percent} {report:?}"
    );
    let counters = net.a.congestion_counters();
    assert!(counters.rx_telemetry > 1000 && counters.rx_cnps_ignored > 0);
    assert_eq!(counters.rx_cnps_handled, 0);
}

#[test]
fn hpcc_keeps_to_its_window_and_leaves_a_path_without_telemetry_to_dcqcn() {
    let (mut net, qp, _) = Net::rc();
    net.a
        .set_congestion(Algorithm::Hpcc, |tuning| tuning.hpcc_rtt_us = 1);
    net.post_write(qp, 100 << 10);
    (0..5).for_each(|_| _ = net.step_side(A));
    assert_eq!(
        (net.a.flow(qp).window, net.sent_by(A).count()),
        (12_500, 12)
    );
    net.run_until_idle();
    net.a.success(qp.cq);
    net.a.receive(&cnp(qp));
    let flow = net.a.flow(qp);
    assert_eq!((flow.window, flow.rate_kbps), (0, LINE_KBPS / 2));
}

#[test]
fn hpcc_starts_afresh_after_a_rest() {
    let (mut net, qp, _) = Net::rc();
    net.a.set_congestion(Algorithm::Hpcc, |_| {});
    // A link that reports a long queue whatever is sent.
    net.switch = Some(Box::new(|side, now, frame| {
        let hop = Hop {
            speed_mbps: 8000,
            time_ns: now.0 as u32,
            queued_bytes: 1 << 20,
            ..Hop::default()
        };
        let end = frame.len() - HEADER_BYTES;
        assert!(side == B || add_hop(frame, end, hop));
    }));
    net.cables[A].capacity = 1;
    net.post_write(qp, 30 << 10);
    net.run();
    assert!(net.a.flow(qp).window < 10_000);
    net.post_write(qp, 8);
    net.step_side(A);
    assert_eq!(net.a.flow(qp).window, 125_000);
}

#[test]
fn bad_settings_are_refused() {
    let mut node = Node::new(A);
    let mut settings = SetCongestion {
        algorithm: 4,
        ..SetCongestion::INITIAL
    };
    assert_eq!(node.command(0, settings), Err(Status::BadField));
    for (at, parameter) in Tuning::PARAMETERS.into_iter().enumerate() {
        for value in [parameter.min.wrapping_sub(1), parameter.max + 1] {
            let mut values = Tuning::INITIAL.values();
            values[at] = value;
            (settings.algorithm, settings.tuning) = (1, Tuning::from_values(values));
            assert_eq!(
                node.command(0, settings),
                Err(Status::BadField),
                "{parameter:?}"
            );
        }
    }
    let qp = node.qp(QpType::Uc);
    assert_eq!(node.shape(qp, Multipath::Spray, 5), Err(Status::BadField));
    assert_eq!(node.flow(qp).rate_limit_kbps, 0);
}

#[test]
fn every_algorithm_delivers_with_its_parameters_at_their_limits() {
    let mut rng = fastrand::Rng::with_seed(8);
    for round in 0..60 {
        let (mut net, qp, _) = Net::rc();
        let values = Tuning::PARAMETERS.map(|it| [it.min, it.max][rng.usize(..2)]);
        let algorithm = Algorithm::from_raw(1 + round % 3).unwrap();
        for node in [&mut net.a, &mut net.b] {
            node.set_congestion(algorithm, |tuning| {
                *tuning = Tuning::from_values(values);
                // The slowest recovery would take a hundred thousand timers.
                tuning.dcqcn_hyper_mbps = 10_000;
            });
        }
        let mut noise = rng.fork();
        net.switch = Some(Box::new(move |_, _, frame| {
            let mut any = || [0, 1, u32::MAX, noise.u32(..)][noise.usize(..4)];
            let hop = Hop {
                link: any(),
                speed_mbps: any(),
                time_ns: any(),
                sent_bytes: any(),
                queued_bytes: any(),
            };
            let end = frame.len() - HEADER_BYTES;
            add_hop(frame, end, hop);
            mark(frame);
        }));
        net.cables[A].capacity = 1;
        net.post_write(qp, 30 << 10);
        net.run();
        net.a.success(qp.cq);
    }
}
