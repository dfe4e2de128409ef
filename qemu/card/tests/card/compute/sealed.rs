// SPDX-License-Identifier: MIT

//! Sealed QPs (§15.6), on a cable that changes, moves and repeats what it carries.

use std::collections::HashSet;
use std::io::Write;
use std::process::{Command, Stdio};

use scenic_abi::command::compute::{AttachUnits, ClearUnit, QueryUnit, ReadUnit};
use scenic_abi::command::qp::DestroyQp;
use scenic_abi::wqe::{Placement, Remote};
use scenic_abi::PAGE_SIZE;
use scenic_card::roce::{
    self, Aeth, Body, Datagram, FrameBuilder, Headers, ImmOrIeth, Position, Response, Reth, Route,
};
use scenic_card::MAX_FRAME;

use super::{AES, HALF_BUFFER};
use crate::harness::*;

const KEY: [u8; 16] = *b"sixteen byte key";
const RECORD: usize = 64 << 10;

fn set_key(node: &mut Node, key: &[u8]) {
    let words = key.chunks(8).cycle().take(4);
    let mut values = Vec::from_iter(words.map(|it| u64::from_le_bytes(it.try_into().unwrap())));
    values.extend([8 * key.len() as u64, 0x0102_0304_0506_0708]);
    node.set_registers(AES, &values);
}

/// Two cards with this key, and a sealed QP on each.
fn sealed_with(key: &[u8]) -> (Net, Qp, Qp) {
    let mut net = Net::default();
    set_key(&mut net.a, key);
    set_key(&mut net.b, key);
    let (a, b) = net.through([Some(AES); 2], |_| {});
    (net, a, b)
}

fn sealed() -> (Net, Qp, Qp) {
    sealed_with(&KEY)
}

/// A WRITE of `data` from A, and its target, which has a byte more.
fn write(net: &mut Net, data: &[u8]) -> (Request, Region) {
    let source = net.a.region_of(&[data, &[0]].concat());
    let target = net.b.region(data.len() + 1);
    let request = Request::write(source.segment(0, data.len()), target.segment(0, 0));
    (request, target)
}

fn is_blank(node: &mut Node, region: &Region) -> bool {
    node.contents(region).iter().all(|&byte| byte == 0)
}

fn hex(bytes: &[u8]) -> String {
    String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")))
}

/// A packet that can be changed, and sent again with a good ICRC.
#[derive(Clone)]
struct Packet {
    route: Route,
    headers: Headers,
    payload: Vec<u8>,
}

impl Packet {
    fn parse(frame: &[u8]) -> Self {
        let datagram = Datagram::parse(frame).unwrap();
        let packet = datagram.packet().unwrap();
        Self {
            route: datagram.route,
            headers: packet.headers,
            payload: packet.payload.to_vec(),
        }
    }

    fn frame(&self) -> Vec<u8> {
        let mut buffer = [0; MAX_FRAME];
        let mut draft =
            FrameBuilder::new(&mut buffer, &self.route, &self.headers, self.payload.len());
        draft.payload().copy_from_slice(&self.payload);
        let length = draft.finish();
        buffer[..length].to_vec()
    }

    fn is_write(&self) -> bool {
        matches!(self.headers.body, Body::Request(roce::Request::Write(..)))
    }

    fn write(&mut self) -> (&mut Reth, &mut ImmOrIeth) {
        match &mut self.headers.body {
            Body::Request(roce::Request::Write(_, range, extra)) => (range, extra),
            other => panic!("{other:?}"),
        }
    }

    /// The same on its way back to A's `qp`.
    fn reflected(mut self, qp: Qp) -> Self {
        let route = &mut self.route;
        std::mem::swap(&mut route.source, &mut route.destination);
        std::mem::swap(&mut route.source_mac, &mut route.destination_mac);
        self.headers.destination = qp.number;
        self
    }
}

/// Posts a request on A, and takes the packets of its WRITE off the cable.
fn intercept(net: &mut Net, qp: Qp, request: &Request) -> Vec<Packet> {
    net.capture = Some(vec![]);
    net.filter = Box::new(|_, frame| match Packet::parse(frame).is_write() {
        true => Verdict::Drop,
        false => Verdict::Pass,
    });
    net.a.post(qp, request);
    net.run_until_idle();
    Vec::from_iter(net.sent_by(A).map(Packet::parse).filter(Packet::is_write))
}

/// Gives `qp` these packets, with the PSNs that it expects, and says if it has taken them.
fn takes(node: &mut Node, qp: Qp, packets: &[Packet]) -> bool {
    let first = roce::Psn::new(node.query(qp).receive_psn);
    for (at, mut packet) in (0..).zip(packets.to_vec()) {
        (packet.headers.destination, packet.headers.psn) = (qp.number, first + at);
        node.receive(&packet.frame());
    }
    let has_all = node.query(qp).receive_psn == (first + packets.len() as u32).get();
    assert_eq!(has_all, node.state(qp) != QpState::Err);
    has_all
}

/// Has the cable put `challenge` in place of each true one.
fn swap_challenges(net: &mut Net, challenge: Vec<u8>) {
    net.switch = Some(Box::new(move |_, _, frame| {
        let mut packet = Packet::parse(frame);
        if matches!(packet.headers.body, Body::Response(Response::Read(..))) {
            packet.payload.clone_from(&challenge);
            *frame = packet.frame();
        }
    }));
}

fn reconnect(net: &mut Net, a: Qp, b: Qp) {
    net.a.move_to(a, QpState::Reset).unwrap();
    net.b.move_to(b, QpState::Reset).unwrap();
    net.connect(a, b, |_| {});
}

#[test]
fn openssl_opens_the_frames_by_the_specification() {
    for key in [pattern(16, 7), pattern(32, 8)] {
        let (mut net, a, b) = sealed_with(&key);
        let mut expected = String::new();
        for length in [0, 1, 985, RECORD, RECORD + 1] {
            let data = pattern(length, 1);
            let (mut request, _) = write(&mut net, &data);
            let mut trailer = "0000000000000000";
            if length % 2 == 1 {
                net.b.post_receive(b, &[]);
                request = request.data(SendOpcode::WriteImmediate, 0x0403_0201);
                request = request.flag(SendFlags::SOLICITED, length == 1);
                trailer = ["0102030401000000", "0102030401010000"][usize::from(length == 1)];
            }
            net.perform(a, &request);
            expected += &format!("{trailer} {}\n", hex(&data));
        }
        let mut filter = Command::new(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/card/compute/unseal.py"
        ))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
        let mut input = filter.stdin.take().unwrap();
        let frames = net.capture.iter().flatten().map(|(_, frame)| frame);
        for line in [&key].into_iter().chain(frames) {
            writeln!(input, "{}", hex(line)).unwrap();
        }
        drop(input);
        let output = filter.wait_with_output().unwrap();
        assert!(output.status.success() && output.stdout == expected.as_bytes());
    }
}

#[test]
fn messages_cross_a_bad_wire_both_ways() {
    const LENGTHS: [usize; 9] = [
        0,
        1,
        984,
        985,
        4096,
        RECORD - 1,
        RECORD,
        RECORD + 1,
        140_001,
    ];
    for (seed, multipath) in [(1, Multipath::Off), (2, Multipath::Spray)] {
        let (mut net, a, b) = sealed();
        net.lose_and_reorder(seed);
        let data = pattern(140_001, seed);
        let sources = [net.a.region_of(&data), net.b.region_of(&data)];
        let targets = LENGTHS.map(|it| [net.b.region(it + 1), net.a.region(it + 1)]);
        for (side, (node, qp)) in [(&mut net.a, a), (&mut net.b, b)].into_iter().enumerate() {
            node.shape(qp, multipath, 0).unwrap();
            for (length, target) in LENGTHS.into_iter().zip(&targets) {
                node.post_receive(qp, &[]);
                let request =
                    Request::write(sources[side].segment(0, length), target[side].segment(0, 0));
                node.post(
                    qp,
                    &request.data(SendOpcode::WriteImmediate, !length as u32),
                );
            }
        }
        net.run();
        for (side, (node, qp)) in [(&mut net.b, b), (&mut net.a, a)].into_iter().enumerate() {
            let entries = node.poll(qp.cq);
            assert!(entries.len() == 2 * LENGTHS.len() && entries.iter().all(|it| it.status == 0));
            let received = entries
                .iter()
                .filter(|it| it.kind == CompletionKind::ReceiveWrite.raw());
            assert_eq!(
                Vec::from_iter(received.map(|it| (it.length, it.data))),
                LENGTHS.map(|length| (length as u32, !length as u32))
            );
            for (length, target) in LENGTHS.into_iter().zip(&targets) {
                assert!(node.contents(&target[side]) == [&data[..length], &[0]].concat());
            }
            let status = node.command(AES, QueryUnit {}).unwrap();
            assert_eq!(
                [status.send_credits, status.receive_credits],
                [HALF_BUFFER; 2]
            );
            assert!(node.counters().retransmissions > 0);
        }
    }
}

#[test]
fn a_lost_challenge_or_receipt_is_asked_for_again() {
    for nth in 0..4 {
        let (mut net, a, _) = sealed();
        let (request, target) = write(&mut net, b"secret");
        net.inject(nth, Verdict::Drop);
        net.perform(a, &request);
        assert_eq!(net.b.contents(&target), b"secret\0");
        assert_eq!(
            (net.a.counters().retransmissions, net.b.counters().rx_writes),
            (1, 1)
        );
    }
}

#[test]
fn a_wrong_key_fails_both_ends_and_writes_nothing() {
    for other in [&b"sixteen byte kez"[..], &KEY.repeat(2)] {
        let (mut net, a, _) = sealed();
        set_key(&mut net.b, other);
        let (request, target) = write(&mut net, &pattern(5000, 1));
        assert_eq!(
            net.attempt(a, &request),
            CompletionStatus::RemoteInvalidRequest
        );
        assert!(is_blank(&mut net.b, &target));
        assert_eq!(net.b.events(), [EventKind::QpRequestError]);
        let status = net.b.command(AES, QueryUnit {}).unwrap();
        assert_eq!((status.refusals, status.receive_credits), (1, HALF_BUFFER));
    }
}

#[test]
fn a_key_comes_at_any_time_before_its_message_and_stays_inside() {
    let mut net = Net::default();
    let [early, keyless, late] = [(); 3].map(|()| net.through([Some(AES); 2], |_| {}).0);
    let (request, target) = write(&mut net, b"secret");
    assert_eq!(
        net.attempt(early, &request),
        CompletionStatus::LocalOperation
    );
    set_key(&mut net.a, &KEY);
    assert_eq!(
        net.attempt(keyless, &request),
        CompletionStatus::RemoteInvalidRequest
    );
    assert!(is_blank(&mut net.b, &target));
    for key in [pattern(32, 1), pattern(16, 2)] {
        set_key(&mut net.a, &key);
        set_key(&mut net.b, &key);
        net.perform(late, &request);
    }
    assert_eq!(net.b.contents(&target), b"secret\0");
    assert_eq!(
        net.a.command(AES, ReadUnit { register: 0 }).unwrap().value,
        0
    );
}

/// Says if B takes a small WRITE after `change`, which is given another region of B's.
fn survives(opcode: SendOpcode, change: impl FnOnce(&mut Packet, &Region)) -> bool {
    let (mut net, a, b) = sealed();
    let (request, target) = write(&mut net, b"pay");
    let other = net.b.region(8);
    net.b.post_receive(b, &[]);
    let mut packets = intercept(&mut net, a, &request.data(opcode, 7));
    change(&mut packets[0], &other);
    let is_taken = takes(&mut net.b, b, &packets);
    assert_eq!(is_blank(&mut net.b, &target), !is_taken);
    assert!(is_blank(&mut net.b, &other));
    assert!(is_taken || !net.b.statuses(b.cq).contains(&CompletionStatus::Success));
    is_taken
}

#[test]
fn a_changed_or_moved_message_fails_and_writes_nothing() {
    use SendOpcode::{Write, WriteImmediate};
    assert!(survives(Write, |_, _| {}) && survives(WriteImmediate, |_, _| {}));
    for at in 0..43 {
        assert!(!survives(Write, |it, _| it.payload[at] ^= 1), "{at}");
    }
    for length in [0, 3, 16, 40, 42, 44] {
        assert!(!survives(Write, |it, _| {
            it.payload.resize(length, 0);
            it.write().0.length = length as u32;
        }));
    }
    assert!(!survives(Write, |it, _| it.write().0.address += 1));
    assert!(!survives(Write, |it, other| {
        let Segment { address, key, .. } = other.segment(0, 0);
        *it.write().0 = Reth {
            address,
            key,
            length: 43,
        };
    }));
    assert!(!survives(Write, |it, _| *it.write().1 = ImmOrIeth::Immediate([0; 4])));
    assert!(!survives(WriteImmediate, |it, _| *it.write().1 = ImmOrIeth::None));
    assert!(!survives(WriteImmediate, |it, _| *it.write().1 =
        ImmOrIeth::Immediate([7, 0, 0, 0])));
    assert!(!survives(WriteImmediate, |it, _| it.headers.solicited = true));
}

#[test]
fn only_whole_good_records_reach_the_target() {
    let data = pattern(RECORD + 5000, 1);
    for (changed, good) in [(0, 0), (63, 0), (66, RECORD), (68, RECORD)] {
        let (mut net, a, b) = sealed();
        let (request, target) = write(&mut net, &data);
        let mut packets = intercept(&mut net, a, &request);
        packets[changed].payload[100] ^= 1;
        assert!(!takes(&mut net.b, b, &packets));
        let landed = net.b.contents(&target);
        assert!(landed[..good] == data[..good] && landed[good..].iter().all(|&byte| byte == 0));
        assert_eq!(net.b.counters().rx_writes, 0);
    }
}

#[test]
fn a_message_is_taken_once_and_in_its_turn() {
    for (order, taken) in [([0, 1], 2), ([0, 0], 1), ([1, 0], 0)] {
        let (mut net, a, b) = sealed();
        let (request, _) = write(&mut net, b"secret");
        let messages = [(); 2].map(|()| intercept(&mut net, a, &request));
        let is_taken = |&&at: &&usize| takes(&mut net.b, b, &messages[at]);
        assert_eq!(order.iter().take_while(is_taken).count(), taken);
    }
}

#[test]
fn a_message_of_an_earlier_connection_fails() {
    let (mut net, a, b) = sealed();
    let (request, target) = write(&mut net, b"secret");
    let old = intercept(&mut net, a, &request);
    reconnect(&mut net, a, b);
    assert!(!takes(&mut net.b, b, &old) && is_blank(&mut net.b, &target));

    // The same numbers, keys and addresses come about after a reset of the cards.
    let (mut net, _, b) = sealed();
    let (_, target) = write(&mut net, b"secret");
    assert!(!takes(&mut net.b, b, &old) && is_blank(&mut net.b, &target));
}

/// Even if the sender has been given the challenge of the QP that the message is then led to.
#[test]
fn a_message_fails_on_another_qp_and_on_its_way_back() {
    for side in [A, B] {
        let (mut net, a, b) = sealed();
        let (other_a, other_b) = net.through([Some(AES); 2], |_| {});
        // Each card has both regions under the same keys.
        let [near, far] =
            [&mut net.a, &mut net.b].map(|it| (it.region_of(b"secret"), it.region(6)));
        let request = Request::write(near.0.segment(0, 6), far.1.segment(0, 0));
        assert_eq!(near.1.segment(0, 6), far.1.segment(0, 6));

        net.filter = Box::new(|_, frame| match Packet::parse(frame).is_write() {
            true => Verdict::Drop,
            false => Verdict::Pass,
        });
        match side {
            A => net.b.post(b, &request),
            _ => net.a.post(other_a, &request),
        };
        net.run_until_idle();
        let challenge = Packet::parse(net.sent_by(side).next().unwrap()).payload;
        assert_eq!(challenge.len(), 16);
        swap_challenges(&mut net, challenge);
        let packet = intercept(&mut net, a, &request).remove(0);
        let (node, qp, packet, target) = match side {
            A => (&mut net.a, a, packet.reflected(a), near.1),
            _ => (&mut net.b, other_b, packet, far.1),
        };
        assert!(!takes(node, qp, &[packet]) && is_blank(node, &target));
        assert_eq!(node.command(AES, QueryUnit {}).unwrap().refusals, 1);
    }
}

/// Software writes the same registers each time, and the cable gives the same challenge.
#[test]
fn no_keystream_comes_twice() {
    let mut streams = HashSet::new();
    let mut send_twice = |net: &mut Net, qp: Qp| {
        swap_challenges(net, vec![0; 16]);
        let (request, _) = write(net, &[0; 32]);
        for _ in 0..2 {
            let payload = intercept(net, qp, &request).remove(0).payload;
            assert!(payload[16..48]
                .chunks(16)
                .all(|block| streams.insert(block.to_vec())));
        }
    };
    for _ in 0..2 {
        let (mut net, a, b) = sealed();
        send_twice(&mut net, a);
        reconnect(&mut net, a, b);
        send_twice(&mut net, a);
        let (second, _) = net.through([Some(AES); 2], |_| {});
        send_twice(&mut net, second);
        for qp in [a, second] {
            net.a.command(qp.number, DestroyQp {}).unwrap();
        }
        net.a.command(AES, ClearUnit {}).unwrap();
        set_key(&mut net.a, &KEY);
        let (third, _) = net.through([Some(AES); 2], |_| {});
        send_twice(&mut net, third);
    }
}

#[test]
fn a_retransmission_does_not_read_the_source_again() {
    let (mut net, a, _) = sealed();
    let (source, target) = (net.a.region_of(b"secret"), net.b.region(6));
    let request = Request::write(source.segment(0, 6), target.segment(0, 0));
    let first = intercept(&mut net, a, &request).remove(0);
    net.a
        .device
        .machine
        .bytes(source.pages[0], PAGE_SIZE)
        .fill(0xff);
    assert_eq!(net.a.contents(&source), [0xff; 6]);
    net.filter = Box::new(|_, _| Verdict::Pass);
    net.run();
    net.a.success(a.cq);
    assert_eq!(
        Packet::parse(net.sent_by(A).last().unwrap()).payload,
        first.payload
    );
    assert_eq!(net.b.contents(&target), b"secret");
}

#[test]
fn a_write_that_did_not_arrive_cannot_be_acknowledged() {
    let (mut net, a, _) = sealed();
    let (request, _) = write(&mut net, b"secret");
    net.perform(a, &request);
    let mut forged = Packet::parse(net.sent_by(B).last().unwrap());
    let earlier = forged.headers.body;
    forged.headers.psn = intercept(&mut net, a, &request)[0].headers.psn;
    let others = [
        Response::Acknowledge(Aeth::default()),
        Response::Atomic(Aeth::default(), 0),
        Response::Read(Position::ONLY, Aeth::default()),
    ];
    for body in others.map(Body::Response).into_iter().chain([earlier]) {
        forged.headers.body = body;
        net.a.receive(&forged.frame());
    }
    net.run();
    assert!(!net.a.statuses(a.cq).contains(&CompletionStatus::Success));
    assert_eq!(net.a.state(a), QpState::Err);
}

#[test]
fn a_failure_does_not_take_back_the_writes_before_it() {
    let (mut net, a, _) = sealed();
    let (request, _) = write(&mut net, b"secret");
    let beyond = Request::write(request.segments[0], net.b.region(5).segment(0, 0));
    net.a.post(a, &request);
    net.a.post(a, &beyond);
    net.run();
    let expected = [CompletionStatus::Success, CompletionStatus::RemoteAccess];
    assert_eq!(net.a.statuses(a.cq), expected);
}

/// Each kind of request that reaches a peer's memory by a key.
fn one_sided(near: &Region, far: &Region) -> Vec<Request> {
    use SendOpcode::*;
    let (near, far) = ([near.segment(0, 8)], far.segment(0, 8));
    let flush = Remote {
        address: far.address,
        key: far.key,
        placement: Placement::GLOBAL,
        ..Remote::default()
    };
    let with_payload = [Write, WriteImmediate, Read, FetchAdd, CompareSwap];
    let mut all = Vec::from_iter(with_payload.map(|it| Request::rdma(it, &near, far).values(1, 0)));
    all.push(Request::rdma(Write, &[], far));
    all.push(Request::rdma(AtomicWrite, &[], far).values(1, 0));
    all.push(Request::new(Flush, &[]).with(flush).data(Flush, 8));
    all
}

#[test]
fn nothing_passes_in_the_clear_on_a_sealed_qp_or_beside_it() {
    let mut net = Net::default();
    set_key(&mut net.b, &KEY);
    let (near, far) = (net.a.region_of(b"in clear"), net.b.region_of(b"a secret"));
    let mut requests = one_sided(&near, &far);
    requests.push(Request::send(&[near.segment(0, 8)]));
    for request in &requests {
        let (a, b) = net.through([None, Some(AES)], |_| {});
        net.b.post_receive(b, &[far.segment(0, 8)]);
        assert_eq!(
            net.attempt(a, request),
            CompletionStatus::RemoteInvalidRequest
        );
        net.b.events();
    }
    for request in &one_sided(&near, &far) {
        let (a, b) = net.through([None; 2], |_| {});
        net.b.post_receive(b, &[]);
        assert_eq!(net.attempt(a, request), CompletionStatus::RemoteAccess);
        net.b.events();
    }
    // A READ with an old PSN looks like a duplicate.
    for unit in [Some(AES), None] {
        let (behind, _) = net.through([None, unit], |qp| qp.send_psn -= 100);
        let read = Request::read(near.segment(0, 8), far.segment(0, 8));
        assert_eq!(
            net.attempt(behind, &read),
            CompletionStatus::RetriesExceeded
        );
    }
    let (a, b) = (net.a.qp(QpType::Uc), net.b.qp(QpType::Uc));
    net.connect(a, b, |_| {});
    net.perform(a, &requests[0]);
    assert_eq!(net.a.contents(&near), b"in clear");
    assert_eq!(net.b.contents(&far), b"a secret");
}

#[test]
fn a_sealed_qp_sends_nothing_in_the_clear() {
    let mut net = Net::default();
    set_key(&mut net.a, &KEY);
    let (near, far) = (net.a.region_of(b"a secret"), net.b.region(64));
    let send = Request::send(&[near.segment(0, 8)]);
    for request in one_sided(&near, &far).into_iter().chain([send]) {
        let (a, _) = net.through([Some(AES), None], |_| {});
        let expected = match request.opcode {
            SendOpcode::Write | SendOpcode::WriteImmediate => CompletionStatus::RemoteAccess,
            _ => CompletionStatus::LocalOperation,
        };
        assert_eq!(net.attempt(a, &request), expected);
    }
    assert!(net
        .sent_by(A)
        .all(|frame| Packet::parse(frame).payload.is_empty()));
}

#[test]
fn a_pd_is_sealed_only_while_one_of_its_qps_is_attached() {
    let mut net = Net::default();
    let (request, _) = write(&mut net, b"plain");
    let attempt = |net: &mut Net| {
        let (a, b) = net.through([None; 2], |_| {});
        let inbox = net.b.region(5);
        net.b.post_receive(b, &[inbox.segment(0, 5)]);
        net.perform(a, &Request::send(&request.segments));
        net.attempt(a, &request) == CompletionStatus::Success
    };
    let attach =
        |net: &mut Net, qp: Qp, units| net.b.command(qp.number, AttachUnits { units, shared: 0 });
    let elsewhere = net.b.qp_with(QpType::Rc, |it| it.pd = PD + 1);
    let [one, two] = [(); 2].map(|()| net.b.qp(QpType::Rc));
    let mixed = (1 << AES) | 1;
    assert_eq!(attach(&mut net, one, mixed), Err(Status::BadField));
    attach(&mut net, elsewhere, 1 << AES).unwrap();
    assert!(attempt(&mut net));
    attach(&mut net, one, 1 << AES).unwrap();
    attach(&mut net, two, 1 << AES).unwrap();
    attach(&mut net, one, 0).unwrap();
    assert!(!attempt(&mut net));
    net.b.command(two.number, DestroyQp {}).unwrap();
    assert!(attempt(&mut net));
}
