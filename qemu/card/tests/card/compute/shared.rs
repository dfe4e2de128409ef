// SPDX-License-Identifier: MIT

//! Shared units (§15.7). The tags here are written from the specification.

use zerocopy::IntoBytes;

use super::*;

const SHARE: AttachUnits = AttachUnits {
    units: 1 << REDUCE,
    shared: 1,
};

/// Gives A's end of a connection to a QP that shares B's unit.
fn connect(net: &mut Net, sender_shares: bool) -> Qp {
    let (a, b) = (net.a.qp(QpType::Rc), net.b.qp(QpType::Rc));
    if sender_shares {
        net.a.command(a.number, SHARE).unwrap();
    }
    net.b.command(b.number, SHARE).unwrap();
    net.connect(a, b, |_| {});
    a
}

/// Writes `new` onto `held`, and gives the status and what has become of `held`.
fn combine(net: &mut Net, qp: Qp, tag: u8, held: &[u8], new: &[u8]) -> (CompletionStatus, Vec<u8>) {
    let (source, target) = (net.a.region_of(new), net.b.region_of(held));
    let mut place = target.segment(0, 0);
    place.address |= u64::from(tag) << 56;
    let status = net.attempt(qp, &Request::write(source.segment(0, new.len()), place));
    (status, net.b.contents(&target))
}

#[test]
fn each_write_follows_its_own_tag_and_not_the_registers() {
    let mut net = Net::default();
    net.b.set_registers(REDUCE, &[2, 2]);
    let qps = [connect(&mut net, false), connect(&mut net, true)];
    let cases: [(u8, [&[u8]; 3]); 11] = [
        (0x00, [7i32.as_bytes(), 5i32.as_bytes(), 5i32.as_bytes()]),
        (0x80, [&[255; 4], 5i32.as_bytes(), 4i32.as_bytes()]),
        (0x95, [&[255; 8], 5i64.as_bytes(), &[255; 8]]),
        (0x97, [&[255; 8], 5u64.as_bytes(), 5u64.as_bytes()]),
        (0xa6, [&[255; 4], 5u32.as_bytes(), &[255; 4]]),
        (
            0xb4,
            [3f64.as_bytes(), 0.5f64.as_bytes(), 1.5f64.as_bytes()],
        ),
        (0xc0, [6i32.as_bytes(), 3i32.as_bytes(), 2i32.as_bytes()]),
        (0xd5, [6i64.as_bytes(), 3i64.as_bytes(), 7i64.as_bytes()]),
        (0xe6, [6u32.as_bytes(), 3u32.as_bytes(), 5u32.as_bytes()]),
        (0xf1, [6f32.as_bytes(), 3f32.as_bytes(), 3f32.as_bytes()]),
        // In f16, 2,050 + 1 lies halfway between 2,050 and the even 2,052.
        (0x83, [&[0x01, 0x68], &[0x00, 0x3c], &[0x02, 0x68]]),
    ];
    for (tag, [held, new, expected]) in cases {
        for qp in qps {
            let outcome = combine(&mut net, qp, tag, held, new);
            assert_eq!(
                outcome,
                (CompletionStatus::Success, expected.into()),
                "{tag:#x}"
            );
        }
    }
    let tagged: usize = cases[1..].iter().map(|(_, values)| values[1].len()).sum();
    assert_eq!(status(&mut net.b, REDUCE).received_bytes, 2 * tagged as u64);
    assert_eq!(status(&mut net.a, REDUCE).sent_bytes, 0);
}

#[test]
fn compressed_values_are_summed_once_and_in_f32() {
    const COUNT: usize = 30_001;
    let mut net = Net::default();
    let senders = [
        (connect(&mut net, true), 1.003f32.as_bytes()),
        (connect(&mut net, false), &[0x80, 0x3f]),
    ];
    net.lose_and_reorder(3);
    for (qp, one) in senders {
        let held = 4096f32.as_bytes().repeat(COUNT);
        let (status, sums) = combine(&mut net, qp, 0x88, &held, &one.repeat(COUNT));
        assert_eq!(status, CompletionStatus::Success);
        assert!(sums == 4097f32.as_bytes().repeat(COUNT));
    }
    assert_eq!(status(&mut net.a, REDUCE).sent_bytes, 2 * COUNT as u64);
    assert!(net.b.counters().rx_duplicates > 0);
}

#[test]
fn a_bad_tag_length_or_reach_writes_nothing() {
    use CompletionStatus::{RemoteAccess, RemoteInvalidRequest};
    for (tag, length, expected) in [
        (0x89, 8, RemoteInvalidRequest),
        (0xc1, 8, RemoteInvalidRequest),
        (0x84, 4, RemoteInvalidRequest),
        (0x88, 6, RemoteAccess),
        (0x01, 8, RemoteAccess),
    ] {
        let mut net = Net::default();
        let qp = connect(&mut net, false);
        let outcome = combine(&mut net, qp, tag, &[1; 8], &vec![2; length]);
        assert_eq!(outcome, (expected, vec![1; 8]), "{tag:#x}");
    }
}

#[test]
fn only_reduce_is_shared_and_it_is_not_wiped_meanwhile() {
    let node = &mut Net::default().a;
    let qp = node.qp(QpType::Rc).number;
    for (units, shared) in [(1 << AES, 1), ((1 << REDUCE) | 1, 1), (1 << REDUCE, 2)] {
        let outcome = node.command(qp, AttachUnits { units, shared });
        assert_eq!(outcome, Err(Status::BadField));
    }
    node.command(qp, SHARE).unwrap();
    assert_eq!(node.command(REDUCE, ClearUnit {}), Err(Status::InUse));
}
