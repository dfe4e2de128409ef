// SPDX-License-Identifier: MIT

//! Filters (§10.1) and what a completion says of a frame (§10.3).

use scenic_abi::command::ethernet::{PortFlags, SetAddressFilter, SetPort, SetVlanFilter};
use scenic_abi::command::Status;
use scenic_abi::cqe::CompletionFlags;

use crate::bench::Bench;
use crate::frames::{noise, padded, plain, sum, tagged, Flow, OWN};

fn is_verified(frame: &[u8]) -> bool {
    let delivered = Bench::new(PortFlags::NONE).receive(frame).unwrap();
    assert_eq!(delivered.frame, frame);
    assert_eq!(delivered.cqe.checksum, sum(&frame[14..]));
    delivered.cqe.flags.contains(CompletionFlags::CHECKSUM_OK)
}

#[test]
fn addresses_are_filtered_as_the_flags_say() {
    let (listed, listed_group) = ([2, 9, 9, 9, 9, 9], [1, 0, 0x5e, 0, 0, 1]);
    let (other, other_group) = ([2, 8, 8, 8, 8, 8], [1, 0, 0x5e, 0, 0, 2]);
    let mut filter = SetAddressFilter {
        count: 2,
        ..Default::default()
    };
    filter.addresses[..3].copy_from_slice(&[listed, listed_group, other]);
    let destinations = [OWN, [0xff; 6], listed, listed_group, other_group, other];
    for (flags, accepted) in [
        (PortFlags::NONE, 4),
        (PortFlags::ALL_MULTICAST, 5),
        (PortFlags::PROMISCUOUS, 6),
    ] {
        let mut bench = Bench::new(flags);
        bench.port.set_address_filter(&filter).unwrap();
        for (index, destination) in destinations.into_iter().enumerate() {
            assert_eq!(
                bench.receive(&plain(destination, 60)).is_some(),
                index < accepted
            );
        }
        assert_eq!(bench.port.counters().rx_filtered, 6 - accepted as u64);
    }
}

#[test]
fn the_vlan_filter_passes_listed_priority_and_untagged_frames() {
    let mut bench = Bench::new(PortFlags::FILTER_VLANS);
    let mut filter = SetVlanFilter::default();
    filter.vlans[12] = 0x10;
    bench.port.set_vlan_filter(&filter);
    let frame = plain(OWN, 60);
    let passes =
        [100, 0xe064, 0xe000, 101, 4095].map(|tci| bench.receive(&tagged(&frame, tci)).is_some());
    assert_eq!(passes, [true, true, true, false, false]);
    assert!(bench.receive(&frame).is_some());
}

#[test]
fn a_stripped_tag_moves_to_the_completion_and_out_of_the_sum() {
    let frame = Flow::v4().datagram(&noise(101));
    let delivered = Bench::new(PortFlags::STRIP_VLAN)
        .receive(&tagged(&frame, 0x2005))
        .unwrap();
    let flags = CompletionFlags::VLAN | CompletionFlags::IPV4 | CompletionFlags::CHECKSUM_OK;
    assert_eq!(
        (delivered.cqe.flags, delivered.cqe.vlan_tci),
        (flags, 0x2005)
    );
    assert_eq!(delivered.cqe.checksum, sum(&frame[14..]));
    assert_eq!(delivered.frame, frame);
}

#[test]
fn right_checksums_are_verified_whatever_surrounds_them() {
    for flow in [Flow::v4(), Flow::v6()] {
        for payload in [0, 1, 2, 3, 1001].map(noise) {
            for frame in [flow.segment(&payload), flow.datagram(&payload)] {
                assert!(is_verified(&tagged(&frame, 7)));
                assert!(is_verified(&[&frame, &b"trailer"[..]].concat()));
                assert!(is_verified(&padded(frame)));
            }
        }
    }
}

#[test]
fn no_damaged_packet_is_verified() {
    for (flow, first_covered) in [(Flow::v4(), 14), (Flow::v6(), 22)] {
        for frame in [flow.segment(&noise(33)), flow.datagram(&noise(33))] {
            for at in first_covered..frame.len() {
                let mut damaged = frame.clone();
                damaged[at] ^= 0x04;
                assert!(!is_verified(&damaged), "byte {at}");
            }
            assert!(!is_verified(&frame[..frame.len() - 1]));
        }
    }
}

#[test]
fn drops_are_counted_by_their_cause() {
    let mut bench = Bench::new(PortFlags::NONE);
    let (full, long) = (plain(OWN, 1514), plain(OWN, 1515));
    assert!(bench.receive(&tagged(&tagged(&full, 1), 2)).is_some());
    assert_eq!(
        bench.receive_all(&[tagged(&long, 1), long, full[..13].to_vec()]),
        []
    );
    bench.inbox.is_full = true;
    assert_eq!(bench.receive(&full), None);
    let counters = bench.port.counters();
    assert_eq!(
        (
            counters.rx_oversize,
            counters.rx_undersize,
            counters.rx_no_buffer
        ),
        (2, 1, 1)
    );
    assert_eq!(bench.port.rx_drops(), 4);
}

#[test]
fn refused_settings_change_nothing() {
    let mut bench = Bench::new(PortFlags::NONE);
    let good = SetPort {
        mac: [2; 6],
        mtu: 1500,
        ..Default::default()
    };
    for bad in [
        SetPort { mtu: 67, ..good },
        SetPort { mtu: 9001, ..good },
        SetPort { fec: 3, ..good },
        SetPort {
            flags: PortFlags(1 << 15),
            ..good
        },
    ] {
        assert_eq!(bench.port.set_port(&bad), Err(Status::BadField));
    }
    let too_many = SetAddressFilter {
        count: 65,
        ..Default::default()
    };
    assert_eq!(
        bench.port.set_address_filter(&too_many),
        Err(Status::BadField)
    );
    assert!(bench.receive(&plain(OWN, 1514)).is_some());
}
