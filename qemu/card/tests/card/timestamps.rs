// SPDX-License-Identifier: MIT

//! The clock, and the time stamps in CQs with extensions (§6.5, §18).

use std::time::Duration;

use scenic_abi::command::clock::{SetClock, StepClock, TuneClock, MAX_RATE, RATE_PER_PPM};
use scenic_abi::command::ethernet::PortFlags;
use scenic_abi::command::qp::MIN_BUFFER_SIZE;
use scenic_abi::cqe::ExtendedCqe;
use scenic_abi::registers::CLOCK;
use scenic_abi::ring::{stamp, FIRST_INDEX};
use scenic_abi::wqe::{Frame, Offloads};
use zerocopy::FromBytes;

use crate::ethernet::{buffer, channel_on, post_buffer, receive, BUFFER};
use crate::harness::*;

const SECOND: u64 = 1_000_000_000;

pub fn extended_cq(node: &mut Node) -> Result<Cq, Status> {
    node.create_cq_of(ExtendedCqe::ring(16).unwrap())
}

/// All entries that such a CQ has been given.
pub fn entries(node: &mut Node, cq: Cq) -> Vec<ExtendedCqe> {
    let read = |age| {
        let index = FIRST_INDEX.wrapping_add(age);
        let bytes = node
            .device
            .machine
            .bytes(cq.ring.address(index), size_of::<ExtendedCqe>());
        ExtendedCqe::read_from_bytes(bytes)
            .ok()
            .filter(|entry| entry.cqe.stamp == stamp(index))
    };
    (0..).map_while(read).collect()
}

fn clock(node: &mut Node) -> u64 {
    let mut bytes = [0; 8];
    node.read_bytes(CLOCK, &mut bytes);
    u64::from_le_bytes(bytes)
}

#[test]
fn the_clock_is_set_stepped_and_tuned_and_outlasts_a_reset() {
    let mut net = Net::default();
    net.a
        .command(
            0,
            SetClock {
                time_ns: 5 * SECOND,
            },
        )
        .unwrap();
    net.a
        .command(
            0,
            StepClock {
                delta_ns: SECOND.wrapping_neg(),
            },
        )
        .unwrap();
    net.a
        .command(
            0,
            TuneClock {
                rate: -3 * RATE_PER_PPM,
            },
        )
        .unwrap();
    assert_eq!(clock(&mut net.a), 4 * SECOND);
    net.a.restart();
    net.run_for(Duration::from_secs(1));
    assert_eq!(clock(&mut net.a), 5 * SECOND - 3000);
    for rate in [MAX_RATE + 1, -MAX_RATE - 1] {
        assert_eq!(net.a.command(0, TuneClock { rate }), Err(Status::BadField));
    }
}

#[test]
fn the_core_profile_has_none_of_it() {
    let node = &mut Node::with_profile(A, Profile::Core);
    assert_eq!(
        node.command(0, SetClock { time_ns: 1 }),
        Err(Status::BadOpcode)
    );
    assert_eq!(extended_cq(node).err(), Some(Status::BadField));
}

#[test]
fn a_frame_is_stamped_when_it_comes_and_when_it_leaves() {
    let mut net = Net::default();
    net.a.command(0, SetClock { time_ns: SECOND }).unwrap();
    let cq = extended_cq(&mut net.a).unwrap();
    let qp = channel_on(&mut net.a, cq, MIN_BUFFER_SIZE).unwrap();
    post_buffer(&mut net.a, qp, &[BUFFER]);
    let arrival = clock(&mut net.a);
    receive(&mut net, 100);

    // A PAUSE frame holds the port for 3,125 quanta of 5.12 ns.
    net.a
        .set_port(A, PortFlags::ENABLED | PortFlags::OBEY_PAUSE, 1500);
    let pause = [
        &[1, 0x80, 0xc2, 0, 0, 1][..],
        &mac(B),
        &[0x88, 8, 0, 1, 0x0c, 0x35],
        &[0; 42],
    ]
    .concat();
    let paused = clock(&mut net.a);
    net.a.receive(&pause);
    let operands = Frame {
        offloads: Offloads::TIMESTAMP,
        ..Default::default()
    };
    let request = Request::new(SendOpcode::Frame, &[buffer(&mut net.a, 60)]).with(operands);
    net.a.post(qp, &request);
    net.run_for(Duration::from_micros(15));
    assert_eq!(entries(&mut net.a, cq).len(), 1);
    net.run_for(Duration::from_micros(5));

    let stamps = entries(&mut net.a, cq).into_iter();
    let stamps = stamps.map(|it| {
        (
            it.cqe.flags.contains(CompletionFlags::DEPARTURE),
            it.extension.timestamp,
        )
    });
    assert_eq!(
        stamps.collect::<Vec<_>>(),
        [(false, arrival), (true, paused + 16_000)]
    );
}
