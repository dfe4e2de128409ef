// SPDX-License-Identifier: MIT

//! FLUSH, for each placement type and selectivity level (§9.6).

use scenic_abi::command::key::{CreateRegion, CreateWindow};
use scenic_abi::memory::{key, WindowType};
use scenic_abi::wqe::{Bind, Placement, Remote};
use scenic_card::roce::{
    self, Body, Datagram, FrameBuilder, Headers, Nak, Response, Reth, Syndrome,
};
use scenic_card::MAX_FRAME;
use CompletionStatus::*;

use crate::harness::*;

const SIZE: usize = 100;
/// The verbs' right to flush to persistence.
const PERSISTENCE: Access = Access(1 << 9);

fn flush(range: Segment, placement: Placement, whole_region: u8) -> Request {
    let remote = Remote {
        address: range.address,
        key: range.key,
        placement,
        whole_region,
        ..Default::default()
    };
    Request::send(&[])
        .data(SendOpcode::Flush, range.length)
        .with(remote)
}

#[test]
fn no_range_is_flushed_without_the_right() {
    let others = ALL_RIGHTS.with(Access::FLUSH_GLOBAL, false);
    for (access, status) in [(Access::FLUSH_GLOBAL, Success), (others, RemoteAccess)] {
        for (whole_region, length) in [(0, SIZE), (0, 0), (1, 0)] {
            let (mut net, a, _) = Net::rc();
            let range = net.b.region_with(SIZE, access).segment(0, length);
            let request = flush(range, Placement::GLOBAL, whole_region);
            assert_eq!(net.attempt(a, &request), status, "{access:?} {length}");
        }
    }
}

#[test]
fn earlier_writes_are_in_host_memory_once_a_flush_completes() {
    for whole_region in [0, 1] {
        let (mut net, a, _) = Net::rc();
        let (near, far) = (net.a.region_of(&pattern(SIZE, 1)), net.b.region(SIZE));
        let host = [far.pages[0], net.b.mailbox];
        net.b.device.machine.slow_devices.add(host);
        let range = far.segment(0, SIZE);
        net.perform(a, &Request::write(near.segment(0, SIZE), range));
        assert_eq!(net.b.contents(&far), [0; SIZE]);
        net.perform(a, &flush(range, Placement::GLOBAL, whole_region));
        assert_eq!(net.b.contents(&far), pattern(SIZE, 1));
    }
}

#[test]
fn persistence_is_refused_whatever_the_range() {
    for placement in [Placement::PERSISTENT, Placement::ALL] {
        for (whole_region, length) in [(0, SIZE), (0, 0), (1, 0)] {
            let (mut net, a, b) = Net::rc();
            let range = net.b.region(SIZE).segment(0, length);
            let request = flush(range, placement, whole_region);
            assert_eq!(net.attempt(a, &request), RemoteAccess);
            assert_eq!(net.b.state(b), QpState::Err);
        }
    }
}

#[test]
fn no_region_or_window_gets_a_right_to_persistence() {
    let (mut net, a, _) = Net::rc();
    let refused = net.a.unregistered(SIZE, ALL_RIGHTS | PERSISTENCE);
    let command = CreateRegion {
        region: refused.context,
    };
    assert_eq!(
        net.a.command(refused.index(), command),
        Err(Status::BadField)
    );

    let (region, window) = (net.a.region(SIZE), net.a.key_index());
    let window_type = WindowType::One.raw();
    let command = CreateWindow {
        pd: PD,
        window_type,
        ..Default::default()
    };
    net.a.command(window, command).unwrap();
    for (access, status) in [
        (Access::FLUSH_GLOBAL, Success),
        (PERSISTENCE, MemoryManagement),
    ] {
        let bind = Request::new(SendOpcode::Bind, &[]).with(Bind {
            window_key: key(window, 1),
            region_key: region.key,
            address: region.context.iova,
            length: SIZE as u64,
            access,
            window_type,
            ..Default::default()
        });
        assert_eq!(net.attempt(a, &bind), status);
    }
}

#[test]
fn a_malformed_flush_is_not_sent() {
    for (placement, whole_region) in [(4, 0), (1, 2)] {
        let (mut net, a, _) = Net::rc();
        let range = net.b.region(SIZE).segment(0, SIZE);
        let request = flush(range, Placement(placement), whole_region);
        assert_eq!(net.attempt(a, &request), LocalOperation);
    }
}

/// What B answers to a FLUSH with these fields, which follows a good one by `step` PSNs.
fn answers(step: u32, placement: u8, level: u8) -> Vec<Body> {
    let (mut net, a, _) = Net::rc();
    let range = net.b.region(SIZE).segment(0, SIZE);
    net.perform(a, &flush(range, Placement::GLOBAL, 0));
    let range = Reth {
        address: range.address,
        key: range.key,
        length: range.length,
    };
    let good = frames_of(&net, A)[0];
    let headers = Headers {
        psn: good.psn + step,
        body: Body::Request(roce::Request::Flush {
            range,
            placement,
            level,
        }),
        ..good
    };
    let capture = net.capture.replace(vec![]).unwrap();
    let route = Datagram::parse(&capture[0].1).unwrap().route;
    let mut frame = [0; MAX_FRAME];
    let length = FrameBuilder::new(&mut frame, &route, &headers, 0).finish();
    let node = &mut net.b;
    node.receive(&frame[..length]);
    net.run();
    frames_of(&net, B).iter().map(|sent| sent.body).collect()
}

#[test]
fn a_reserved_placement_or_level_is_an_invalid_request() {
    for (placement, level) in [(0, 0), (4, 0), (9, 1), (1, 2), (1, 3)] {
        let answers = answers(1, placement, level);
        let [Body::Response(Response::Acknowledge(aeth))] = answers[..] else {
            panic!("{placement} {level}: {answers:?}");
        };
        assert_eq!(aeth.syndrome, Syndrome::Nak(Nak::InvalidRequest));
    }
}

#[test]
fn only_a_duplicate_to_global_visibility_is_answered() {
    assert!(matches!(
        answers(0, 1, 0)[..],
        [Body::Response(Response::Read(..))]
    ));
    assert!(answers(0, 2, 0).is_empty() && answers(0, 3, 0).is_empty());
}
