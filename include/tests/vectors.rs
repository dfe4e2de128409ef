// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Byte vectors worked out from the specification, for the encoder and the decoder.

use scenic_abi::command::{qp::QpType, Opcode};
use scenic_abi::cqe::{BadCqe, Coalesced, CompletionFlags, CompletionKind, CompletionStatus, Cqe};
use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::encode::{EncodeError, Encoder, WorkQueue};
use scenic_abi::registers::{self, Version};
use scenic_abi::wqe::{AddressVector, Datagram, Remote, Segment, SendFlags, SendOpcode};
use zerocopy::FromBytes;

/// What an earlier lap left in the entry.
const STALE: u8 = 0xee;

fn hex(text: &str) -> Vec<u8> {
    let digits: String = text.split_whitespace().collect();
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

fn segment(address: u64, length: u32, key: u32) -> Segment {
    Segment {
        address,
        length,
        key,
    }
}

/// Encodes into a used entry, which must then hold `expected` and nothing else new.
fn assert_encodes(queue: WorkQueue, expected: &str, encode: impl FnOnce(Encoder<'_, &mut [u8]>)) {
    let mut entry = vec![STALE; queue.geometry().stride()];
    encode(Encoder::new(&queue, entry.as_mut_slice()));
    let mut expected = hex(expected);
    expected.resize(entry.len(), STALE);
    assert_eq!(entry, expected);
}

#[test]
fn a_write_with_immediate_data_fills_one_block() {
    let queue = WorkQueue::for_sends(QpType::Rc, 1, 1, 0).unwrap();
    let expected = "05 06 0100 00100000 deadbeef 00000000
        8877665544332211 01020000 00 00 0000 0000000000000000 0000000000000000
        0010000000700000 00100000 2a030000";
    assert_encodes(queue, expected, |mut wqe| {
        wqe.segment(segment(0x7000_0000_1000, 4096, 0x32a)).unwrap();
        let remote = Remote {
            address: 0x1122_3344_5566_7788,
            key: 0x201,
            ..Remote::default()
        };
        let flags = SendFlags::SIGNALED | SendFlags::SOLICITED;
        let immediate = u32::from_ne_bytes([0xde, 0xad, 0xbe, 0xef]);
        wqe.finish_send(SendOpcode::WriteImmediate, flags, immediate, remote.into());
    });
}

#[test]
fn a_datagram_has_its_address_before_inline_data() {
    let queue = WorkQueue::for_sends(QpType::Ud, 1, 1, 8).unwrap();
    let expected = "01 08 0000 05000000 00000000 00000000
        01000000 00000180 0000000000000000 0000000000000000 0000000000000000
        00000000000000000000ffffc0000202 020000000002 04 40 68 03 01c0 45230100
        68656c6c6f";
    assert_encodes(queue, expected, |mut wqe| {
        wqe.address(&AddressVector {
            gid: std::net::Ipv4Addr::new(192, 0, 2, 2)
                .to_ipv6_mapped()
                .octets(),
            mac: [2, 0, 0, 0, 0, 2],
            source_index: 4,
            hop_limit: 64,
            traffic_class: 0x68,
            priority: 3,
            source_port: 0xc001,
            flow_label: 0x12345,
        });
        wqe.inline(b"hel").unwrap();
        wqe.inline(b"lo").unwrap();
        let datagram = Datagram {
            qp: 1,
            qkey: 0x8001_0000,
            ..Datagram::default()
        };
        wqe.finish_send(SendOpcode::Send, SendFlags::NONE, 0, datagram.into());
    });
}

#[test]
fn a_receive_lists_its_segments_after_its_tag() {
    let expected = "02000000 07000000 0000000000000000
        0010000000000000 28000000 00010000
        0020000000000000 00000000 00020000";
    assert_encodes(
        WorkQueue::for_receives(1, 2).unwrap(),
        expected,
        |mut wqe| {
            wqe.segment(segment(0x1000, 40, 0x100)).unwrap();
            wqe.segment(segment(0x2000, 0, 0x200)).unwrap();
            wqe.finish_receive(7);
        },
    );
}

#[test]
fn the_encoder_refuses_what_does_not_fit() {
    let queue = WorkQueue::for_sends(QpType::Rc, 1, 2, 0).unwrap();
    assert_eq!((queue.max_segments(), queue.max_inline()), (5, 80));
    let mut entry = [0; 128];

    let mut wqe = Encoder::new(&queue, entry.as_mut_slice());
    wqe.segment(segment(0, 1 << 31, 0)).unwrap();
    assert_eq!(wqe.segment(segment(0, 1, 0)), Err(EncodeError::TooLong));
    assert_eq!(
        wqe.segment(segment(0, 1 << 31, 0)),
        Err(EncodeError::TooLong)
    );
    assert_eq!(wqe.inline(b"x"), Err(EncodeError::MixedPayload));
    (0..4).for_each(|_| wqe.segment(Segment::default()).unwrap());
    assert_eq!(
        wqe.segment(Segment::default()),
        Err(EncodeError::TooManySegments)
    );

    let mut wqe = Encoder::new(&queue, entry.as_mut_slice());
    wqe.inline(&[0; 80]).unwrap();
    assert_eq!(wqe.inline(b"x"), Err(EncodeError::TooMuchInline));
    assert_eq!(
        wqe.segment(Segment::default()),
        Err(EncodeError::MixedPayload)
    );
}

#[test]
fn queues_beyond_the_limits_have_no_shape() {
    assert!(WorkQueue::for_sends(QpType::Ud, 1, 32, 512).is_some());
    assert_eq!(WorkQueue::for_sends(QpType::Rc, 1, 33, 0), None);
    assert_eq!(WorkQueue::for_sends(QpType::Rc, 1, 1, 513), None);
    assert_eq!(WorkQueue::for_receives(u32::MAX, 1), None);
}

#[test]
fn a_completion_decodes() {
    let bytes = hex("00008000 c1ffffff dc050000 78563412 a8050300 6400 abcd 2814 80 00 c1ffffff");
    let mut cqe = Cqe::read_from_bytes(&bytes).unwrap();
    assert_eq!(
        cqe.decode(),
        Ok((CompletionKind::Receive, CompletionStatus::Success))
    );
    assert_eq!(
        (cqe.qp, cqe.length, cqe.data, cqe.vlan_tci),
        (0x80_0000, 1500, 0x1234_5678, 100)
    );
    let flags = CompletionFlags::IPV4 | CompletionFlags::VLAN | CompletionFlags::HASH_L4;
    assert_eq!(cqe.flags, flags | CompletionFlags::COALESCED);
    assert_eq!(
        cqe.coalesced(),
        Some(Coalesced {
            segment_size: 1448,
            segments: 3
        })
    );

    cqe.status = 3;
    assert_eq!(cqe.decode(), Err(BadCqe::Status(3)));
    cqe.kind = 7;
    assert_eq!(cqe.decode(), Err(BadCqe::Kind(7)));
}

#[test]
fn a_command_starts_only_at_its_own_register() {
    assert_eq!(Opcode::CreateCq.start(5), Some(0x1100_0005));
    assert_eq!(Opcode::CreateCq.start(1 << 24), None);
    assert_eq!(
        Opcode::decode(0x010, 0x1100_0005),
        Some((Opcode::CreateCq, 5))
    );
    assert_eq!(Opcode::decode(0x000, 0x1100_0005), None);
    let registers = [Opcode::ModifyQp, Opcode::CreateEq, Opcode::SetGid].map(Opcode::register);
    assert_eq!(registers, [0x000, 0x020, 0x030]);
}

#[test]
fn registers_decode() {
    assert_eq!(
        Version::from_raw(0x0001_0002),
        Version { major: 1, minor: 2 }
    );
    assert_eq!(Version::CURRENT.raw(), 0x0002_0000);
    assert_eq!(
        registers::mac_from_words(0x4433_2202, 0x6655),
        [2, 0x22, 0x33, 0x44, 0x55, 0x66]
    );
}

#[test]
fn slots_lie_in_their_record() {
    let record = Record::new(2, 3).unwrap();
    let slots = [
        Slot::Send,
        Slot::Receive,
        Slot::Consumer,
        Slot::ArmNext,
        Slot::ArmSolicited,
    ];
    assert_eq!(
        slots.map(|slot| record.offset(slot)),
        [0x2030, 0x2034, 0x2030, 0x2034, 0x2038]
    );
    assert_eq!(record.offset_in_page(Slot::ArmSolicited), 0x38);
    assert_eq!(Record::new(2, 256), None);
}
