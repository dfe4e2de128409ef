// SPDX-License-Identifier: MIT

//! UC, UD and multicast (§9.3, §9.5).

use scenic_abi::command::qp::{AttachMulticast, DestroyQp, DetachMulticast, GSI_QP, MULTICAST_QP};
use scenic_abi::wqe::{AddressVector, Datagram};
use scenic_card::LIMITS;
use CompletionStatus::*;

use crate::harness::*;

fn group(number: u16) -> [u8; 16] {
    std::net::Ipv4Addr::new(239, 1, (number >> 8) as u8, number as u8)
        .to_ipv6_mapped()
        .octets()
}

fn to_b(segments: &[Segment], qp: Qp) -> Request {
    datagram(segments, attributes(B, 0, 0).address, qp.number)
}

#[test]
fn uc_drops_a_damaged_message_and_keeps_its_receive() {
    for lost in 0..3 {
        let (mut net, a, b) = Net::connected(QpType::Uc, |_| {});
        let (source, sink) = (net.a.region_of(&pattern(6000, 1)), net.b.region(3000));
        let index = net.b.post_receive(b, &[sink.segment(0, 3000)]);
        net.inject(lost, Verdict::Drop);
        net.perform(a, &Request::send(&[source.segment(0, 3000)]));
        assert_eq!(net.b.poll(b.cq), []);
        net.perform(a, &Request::send(&[source.segment(3000, 3000)]));
        assert_eq!(net.b.success(b.cq).index, index);
        assert_eq!(net.b.contents(&sink), pattern(6000, 1)[3000..]);
        assert!(frames_of(&net, B).is_empty());
    }
}

#[test]
fn uc_outlives_a_bad_key_and_a_missing_receive() {
    let (mut net, a, b) = Net::connected(QpType::Uc, |_| {});
    let (source, far) = (
        net.a.region_of(&pattern(3000, 2)).segment(0, 3000),
        net.b.region(3000),
    );
    net.perform(a, &Request::write(source, far.segment(1, 3000)));
    net.perform(a, &Request::send(&[source]));
    assert_eq!(net.b.contents(&far), [0; 3000]);
    net.b.post_receive(b, &[]);
    net.perform(
        a,
        &Request::write(source, far.segment(0, 3000)).data(SendOpcode::WriteImmediate, 7),
    );
    assert_eq!(
        (net.b.success(b.cq).data, net.b.contents(&far)),
        (7, pattern(3000, 2))
    );
    assert_eq!(
        net.attempt(a, &Request::read(source, far.segment(0, 3000))),
        LocalOperation
    );
    assert_eq!(
        (net.a.state(a), net.b.state(b)),
        (QpState::Sqe, QpState::Rts)
    );
}

#[test]
fn a_datagram_comes_with_its_network_header() {
    let (mut net, a, b) = Net::connected(QpType::Ud, |_| {});
    let (source, sink) = (net.a.region_of(b"hello"), net.b.region(45));
    let tagged = CompletionFlags::IPV6 | CompletionFlags::VLAN;
    for (index, flags, vlan, address_bytes) in
        [(4, tagged, 100, 16), (0, CompletionFlags::IPV4, 0, 4)]
    {
        net.b.post_receive(b, &[sink.segment(0, 45)]);
        net.perform(
            a,
            &datagram(
                &[source.segment(0, 5)],
                attributes(B, index, 0).address,
                b.number,
            ),
        );
        let entry = net.b.success(b.cq);
        assert_eq!(
            (entry.length, entry.source, entry.vlan_tci),
            (45, a.number, vlan)
        );
        assert_eq!(entry.flags, flags | CompletionFlags::NETWORK_HEADER);
        let tail = [
            &gid(A, index)[16 - address_bytes..],
            &gid(B, index)[16 - address_bytes..],
            b"hello",
        ]
        .concat();
        assert!(net.b.contents(&sink).ends_with(&tail));
    }
    assert_eq!(
        net.b.contents(&sink)[..21],
        [[0; 20].as_slice(), &[0x45]].concat()
    );
}

fn with_qp1() -> (Net, Qp, Qp) {
    let mut net = Net::default();
    let [a, b] = [&mut net.a, &mut net.b].map(|node| {
        let cq = node.cq(4);
        assert_eq!(
            node.try_qp(GSI_QP, QpType::Rc, 4, cq, |_| {}).err(),
            Some(Status::BadField)
        );
        node.try_qp(GSI_QP, QpType::Ud, 4, cq, |_| {}).unwrap()
    });
    net.connect(a, b, |_| {});
    (net, a, b)
}

#[test]
fn qp1_keeps_its_receive_from_a_datagram_that_is_too_long() {
    let (mut net, a, b) = with_qp1();
    let (source, sink) = (net.a.region(257), net.b.region(296));
    let index = net.b.post_receive(b, &[sink.segment(0, 296)]);
    net.perform(a, &to_b(&[source.segment(0, 257)], b));
    assert_eq!(net.b.poll(b.cq), []);
    assert_eq!(net.b.counters().rx_invalid, 1);
    net.perform(a, &to_b(&[source.segment(0, 256)], b));
    assert_eq!(net.b.success(b.cq).index, index);
}

#[test]
fn qp1_sends_its_own_qkey_and_a_wrong_one_is_dropped() {
    let (mut net, a, b) = with_qp1();
    let sink = net.b.region(40);
    net.b.post_receive(b, &[sink.segment(0, 40)]);
    for (qkey, arrivals) in [(QKEY + 1, 0), (1 << 31, 1)] {
        net.perform(
            a,
            &to_b(&[], b).with(Datagram {
                qp: GSI_QP,
                qkey,
                ..Default::default()
            }),
        );
        assert_eq!(net.b.poll(b.cq).len(), arrivals);
    }
    assert_eq!(net.b.counters().rx_invalid, 1);
}

#[test]
fn no_stranger_can_stop_a_ud_qp() {
    let (mut net, a, b) = Net::connected(QpType::Ud, |_| {});
    let (source, sink) = (net.a.region(5), net.b.region(44));
    net.perform(a, &to_b(&[], b));
    assert_eq!(net.b.counters().rx_no_receive, 1);
    for length in [5, 4] {
        net.b.post_receive(b, &[sink.segment(0, 44)]);
        net.perform(a, &to_b(&[source.segment(0, length)], b));
    }
    assert_eq!(net.b.statuses(b.cq), [LocalLength, Success]);
}

#[test]
fn sqe_flushes_sends_still_receives_and_recovers() {
    let (mut net, a, b) = Net::connected(QpType::Ud, |qp| qp.mtu = 4096);
    let (near, far) = (net.a.region(4097), net.b.region(4136));
    assert_eq!(
        net.attempt(a, &to_b(&[near.segment(0, 4097)], b)),
        LocalLength
    );
    assert_eq!(
        (net.attempt(a, &to_b(&[], b)), net.a.state(a)),
        (Flushed, QpState::Sqe)
    );

    net.a.post_receive(a, &[near.segment(0, 40)]);
    net.b.post(
        b,
        &datagram(&[], attributes(A, 0, 0).address, a.number).flag(SendFlags::SIGNALED, false),
    );
    net.run();
    net.a.success(a.cq);

    net.a.move_to(a, QpState::Rts).unwrap();
    net.b.post_receive(b, &[far.segment(0, 4136)]);
    net.perform(a, &to_b(&[near.segment(0, 4096)], b));
    assert_eq!(net.b.success(b.cq).length, 4136);
}

fn member(node: &mut Node, flags: QpFlags) -> Qp {
    let (qp, sink) = (
        node.qp_with(QpType::Ud, |qp| qp.flags = flags),
        node.region(40),
    );
    node.connect(qp, attributes(A, 0, 0));
    (0..2).for_each(|_| {
        node.command(qp.number, AttachMulticast { group: group(1) })
            .unwrap()
    });
    (0..4).for_each(|_| _ = node.post_receive(qp, &[sink.segment(0, 40)]));
    qp
}

#[test]
fn multicast_reaches_each_member_once() {
    let mut net = Net::default();
    let near = [QpFlags::NONE, QpFlags::NO_MULTICAST_ECHO].map(|flags| member(&mut net.a, flags));
    let far = [QpFlags::NO_MULTICAST_ECHO; 2].map(|flags| member(&mut net.b, flags));
    let address = AddressVector {
        gid: group(1),
        mac: [1, 0, 0x5e, 1, 0, 1],
        ..Default::default()
    };
    let request = datagram(&[], address, MULTICAST_QP).flag(SendFlags::SIGNALED, false);
    let arrivals = |net: &mut Net, sender| {
        net.a.post(sender, &request);
        net.run();
        [
            near.map(|qp| net.a.poll(qp.cq).len()),
            far.map(|qp| net.b.poll(qp.cq).len()),
        ]
    };
    assert_eq!(arrivals(&mut net, near[0]), [[1, 1], [1, 1]]);
    assert_eq!(arrivals(&mut net, near[1]), [[1, 0], [1, 1]]);

    let detach = DetachMulticast { group: group(1) };
    net.b.command(far[0].number, detach).unwrap();
    assert_eq!(net.b.command(far[0].number, detach), Err(Status::BadField));
    net.a.command(near[1].number, DestroyQp {}).unwrap();
    assert_eq!(arrivals(&mut net, near[0]), [[1, 0], [0, 1]]);
}

#[test]
fn multicast_has_its_limits() {
    let mut node = Node::new(A);
    let (cq, connected) = (node.cq(1), node.qp(QpType::Rc).number);
    let qps: Vec<u32> = (100..=100 + LIMITS.multicast_members).collect();
    qps.iter()
        .for_each(|&qp| _ = node.try_qp(qp, QpType::Ud, 1, cq, |_| {}).unwrap());
    let mut attach = |qp, group| node.command(qp, AttachMulticast { group });
    assert_eq!(attach(connected, group(0)), Err(Status::BadField));
    assert_eq!(attach(qps[0], gid(A, 0)), Err(Status::BadField));
    qps[1..]
        .iter()
        .for_each(|&qp| attach(qp, group(0)).unwrap());
    assert_eq!(attach(qps[0], group(0)), Err(Status::NoResources));
    (1..LIMITS.multicast_groups).for_each(|number| attach(qps[0], group(number as u16)).unwrap());
    assert_eq!(attach(qps[1], group(u16::MAX)), Err(Status::NoResources));
    node.command(qps[0], DestroyQp {}).unwrap();
    node.command(
        qps[1],
        AttachMulticast {
            group: group(u16::MAX),
        },
    )
    .unwrap();
}
