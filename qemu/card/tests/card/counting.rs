// SPDX-License-Identifier: MIT

//! Completion counters, and requests that wait (§16).

use scenic_abi::command::key::DestroyKey;
use scenic_abi::command::qp::CountQp;

use crate::harness::*;

fn count_at(node: &mut Node, qp: Qp, region: &Region, offset: usize) -> Result<(), Status> {
    let Segment { address, key, .. } = region.segment(offset, 0);
    node.command(
        qp.number,
        CountQp {
            address,
            key,
            reserved: 0,
        },
    )
}

fn counted(node: &mut Node, qp: Qp) -> Region {
    let region = node.region_of(&[0xff; 32]);
    count_at(node, qp, &region, 0).unwrap();
    region
}

fn counts(node: &mut Node, region: &Region) -> Vec<u64> {
    let word = |bytes: &[u8]| u64::from_le_bytes(bytes.try_into().unwrap());
    node.contents(region).chunks(8).map(word).collect()
}

#[test]
fn each_message_counts_once_whichever_packet_is_lost() {
    for lost in 0..30 {
        let (mut net, a, b) = Net::rc();
        let (near, far) = (counted(&mut net.a, a), counted(&mut net.b, b));
        let (here, there) = (
            net.a.region(3000).segment(0, 3000),
            net.b.region(3000).segment(0, 3000),
        );
        net.inject(lost, Verdict::Drop);
        for request in [Request::read(here, there), Request::write(here, there)]
            .iter()
            .cycle()
            .take(5)
        {
            net.a
                .post(a, &request.clone().flag(SendFlags::SIGNALED, false));
        }
        net.run();
        assert_eq!(counts(&mut net.a, &near), [3, 2, 0, 0], "{lost}");
        assert_eq!(counts(&mut net.b, &far), [0, 0, 3, 2], "{lost}");
        assert_eq!(net.a.poll(a.cq), []);
    }
}

#[test]
fn counters_need_their_key_for_as_long_as_they_run() {
    let (mut net, a, b) = Net::rc();
    let (short, unwritable) = (net.b.region(36), net.b.region_with(32, Access::NONE));
    for (region, offset) in [(&short, 4), (&short, 8), (&unwritable, 0)] {
        assert_eq!(
            count_at(&mut net.b, b, region, offset),
            Err(Status::BadField)
        );
    }
    let region = counted(&mut net.b, b);
    net.b.command(region.index(), DestroyKey {}).unwrap();
    net.post_write(a, 8);
    net.run();
    assert_eq!(
        (net.b.events(), counts(&mut net.b, &region)),
        (vec![EventKind::QpFatal], vec![0; 4])
    );
}

fn wait(word: Segment, count: u64) -> Request {
    Request::new(SendOpcode::Wait, &[word]).values(count, 0)
}

#[test]
fn a_wait_holds_later_requests_until_the_count_is_reached() {
    let (mut net, a, b) = Net::rc();
    let counters = counted(&mut net.b, b);
    let (source, target) = (net.b.region_of(b"go"), net.a.region(2));
    net.b.post(b, &wait(counters.segment(24, 8), 2));
    net.b.post(
        b,
        &Request::write(source.segment(0, 2), target.segment(0, 2)),
    );
    for expected in [b"\0\0", b"go"] {
        net.post_write(a, 5000);
        net.run();
        assert_eq!(net.a.contents(&target), expected);
    }
    let kinds = Vec::from_iter(
        net.b
            .poll(b.cq)
            .iter()
            .map(|entry| entry.decode().unwrap().0),
    );
    assert_eq!(kinds, [CompletionKind::Wait, CompletionKind::Write]);
}

#[test]
fn a_wait_fails_with_its_key_and_is_flushed_with_its_qp() {
    for status in [CompletionStatus::LocalProtection, CompletionStatus::Flushed] {
        let (mut net, a, _) = Net::rc();
        let word = net.a.region(8);
        net.a.post(a, &wait(word.segment(0, 8), 1));
        net.run();
        assert_eq!(net.a.poll(a.cq), []);
        match status {
            CompletionStatus::Flushed => net.a.move_to(a, QpState::Err),
            _ => net.a.command(word.index(), DestroyKey {}),
        }
        .unwrap();
        net.run();
        assert_eq!(net.a.statuses(a.cq), [status]);
    }
}
