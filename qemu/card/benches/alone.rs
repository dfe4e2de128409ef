// SPDX-License-Identifier: MIT

//! The model alone, card to card in one thread, beside bare loops over the same bytes.
//!
//! Run it with `cargo bench -p scenic-card`.

#[allow(dead_code, unused_imports)]
#[path = "../tests/card/harness/mod.rs"]
mod harness;

use std::hint::black_box;
use std::time::{Duration, Instant};

use harness::*;
use scenic_card::roce::MAX_PAYLOAD;

const LARGE: usize = 64 << 10;
const SMALL: usize = 64;
/// The writes in flight, as perftest has by default.
const DEPTH: usize = 128;
const MANY_QPS: u32 = 4096;
const ROUNDS: usize = 15;
const ROUND: Duration = Duration::from_millis(40);

/// Does a piece of work, and says how many operations that was.
type Work = Box<dyn FnMut() -> usize>;

/// Copies a message to a frame and takes its CRC; at `both_ends`, also checks it and copies it out.
fn bare_loop(both_ends: bool) -> Work {
    let (source, mut sink, mut frame) = (pattern(LARGE, 1), vec![0; LARGE], [0; MAX_PAYLOAD]);
    Box::new(move || {
        for (from, to) in source.chunks(MAX_PAYLOAD).zip(sink.chunks_mut(MAX_PAYLOAD)) {
            frame.copy_from_slice(black_box(from));
            let crc = black_box(libdeflater::crc32(black_box(&frame)));
            if both_ends {
                assert_eq!(libdeflater::crc32(black_box(&frame)), crc);
                black_box(to).copy_from_slice(&frame);
            }
        }
        1
    })
}

/// Two cards with `count` connected QPs, and those on A.
fn connections(count: u32) -> (Net, Vec<Qp>) {
    let mut net = Net {
        capture: None,
        ..Default::default()
    };
    let (cq_a, cq_b) = (net.a.cq(DEPTH as u32), net.b.cq(1));
    let depth = (DEPTH as u32).div_ceil(count);
    let connect = |_| {
        let number = net.a.qp_number();
        let a = net
            .a
            .try_qp(number, QpType::Rc, depth, cq_a, |_| {})
            .unwrap();
        let b = net.b.try_qp(number, QpType::Rc, 1, cq_b, |_| {}).unwrap();
        net.connect(a, b, |attributes| attributes.mtu = MAX_PAYLOAD as u16);
        a
    };
    let qps = (0..count).map(connect).collect();
    (net, qps)
}

fn writes(size: usize, count: u32) -> Work {
    let (mut net, qps) = connections(count);
    let (source, sink) = (net.a.region_of(&pattern(size, 1)), net.b.region(size));
    let request = Request::write(source.segment(0, size), sink.segment(0, size));
    let (cq, mut turns) = (qps[0].cq, qps.into_iter().cycle());
    Box::new(move || {
        turns
            .by_ref()
            .take(DEPTH)
            .for_each(|qp| _ = net.a.post(qp, &request));
        net.run_until_idle();
        assert_eq!(net.a.statuses(cq), [CompletionStatus::Success; DEPTH]);
        DEPTH
    })
}

fn idle_steps(count: u32) -> Work {
    let (mut net, _) = connections(count);
    net.run_until_idle();
    Box::new(move || (0..DEPTH).filter(|_| !net.step_side(A).worked).count())
}

fn rate(work: &mut Work) -> f64 {
    let (start, mut done) = (Instant::now(), 0);
    while start.elapsed() < ROUND {
        done += work();
    }
    done as f64 / start.elapsed().as_secs_f64()
}

/// The median rate of each kind of work. They take turns, so that all meet the same machine.
fn medians<const N: usize>(mut works: [Work; N]) -> [f64; N] {
    let rounds: Vec<[f64; N]> = (0..ROUNDS).map(|_| works.each_mut().map(rate)).collect();
    std::array::from_fn(|kind| {
        let mut rates: Vec<f64> = rounds.iter().map(|round| round[kind]).collect();
        rates.sort_by(f64::total_cmp);
        rates[ROUNDS / 2]
    })
}

fn main() {
    let [one_end, both_ends, one, many, small, small_many, idle, idle_many] = medians([
        bare_loop(false),
        bare_loop(true),
        writes(LARGE, 1),
        writes(LARGE, MANY_QPS),
        writes(SMALL, 1),
        writes(SMALL, MANY_QPS),
        idle_steps(1),
        idle_steps(MANY_QPS),
    ]);
    let gbits = |rate: f64| rate * (LARGE * 8) as f64 / 1e9;
    println!(
        "bare loop, one copy and one CRC    {:7.1} Gbit/s",
        gbits(one_end)
    );
    println!(
        "bare loop, the same at both ends   {:7.1} Gbit/s",
        gbits(both_ends)
    );
    println!(
        "64 KiB writes, 1 QP                {:7.1} Gbit/s, {:.2} of the loop at both ends",
        gbits(one),
        one / both_ends
    );
    println!(
        "64 KiB writes, 4,096 QPs           {:7.1} Gbit/s, {:.2} of 1 QP",
        gbits(many),
        many / one
    );
    println!(
        "64 B writes, 1 QP                  {:7.2} million/s",
        small / 1e6
    );
    println!(
        "64 B writes, 4,096 QPs             {:7.2} million/s",
        small_many / 1e6
    );
    println!("idle step, 1 QP                    {:7.2} µs", 1e6 / idle);
    println!(
        "idle step, 4,096 QPs               {:7.2} µs",
        1e6 / idle_many
    );
}
