// SPDX-License-Identifier: MIT

//! Receive-side scaling and flow rules (§10.4).

use scenic_abi::command::ethernet::{
    FlowAction, HashFields, HashTransform, PortFlags, SetChannels, SetFlowRule, SetRss,
    RSS_TABLE_SIZE,
};
use scenic_abi::command::qp::FIRST_ETHERNET_QP;
use scenic_abi::command::Status;
use scenic_abi::cqe::CompletionFlags;

use crate::bench::{Bench, CHANNELS};
use crate::frames::{plain, tagged, Flow, OWN};

/// From Microsoft's "Verifying the RSS Hash Calculation".
const KEY: [u8; 40] = [
    0x6d, 0x5a, 0x56, 0xda, 0x25, 0x5b, 0x0e, 0xc2, 0x41, 0x67, 0x25, 0x3d, 0x43, 0xa3, 0x8f, 0xb0,
    0xd0, 0xca, 0x2b, 0xcb, 0xae, 0x7b, 0x30, 0xb4, 0x77, 0xcb, 0x2d, 0xa3, 0x80, 0x30, 0xf2, 0x0c,
    0x6a, 0x42, 0xb7, 0x3b, 0xbe, 0xac, 0x01, 0xfa,
];

/// From the same page: source, destination, the hash of the addresses, and that with the ports.
#[rustfmt::skip]
const VECTORS: [(&str, &str, u32, u32); 8] = [
    ("66.9.149.187:2794", "161.142.100.80:1766", 0x323e8fc2, 0x51ccc178),
    ("199.92.111.2:14230", "65.69.140.83:4739", 0xd718262a, 0xc626b0ea),
    ("24.19.198.95:12898", "12.22.207.184:38024", 0xd2d0a5de, 0x5c2b394a),
    ("38.27.205.30:48228", "209.142.163.6:2217", 0x82989176, 0xafc7327f),
    ("153.39.163.191:44251", "202.188.127.2:1303", 0x5d1809c5, 0x10e828a2),
    ("[3ffe:2501:200:1fff::7]:2794", "[3ffe:2501:200:3::1]:1766", 0x2cc18cd5, 0x40207d3d),
    ("[3ffe:501:8::260:97ff:fe40:efab]:14230", "[ff02::1]:4739", 0x0f0c461c, 0xdde51bbf),
    ("[3ffe:1900:4545:3:200:f8ff:fe21:67cf]:44251", "[fe80::200:f8ff:fe21:67cf]:38024", 0x4b61e985, 0x02d1feef),
];

/// Hashes TCP with its ports and all else without, over `channels` channels.
pub fn context(channels: usize) -> SetRss {
    let (addresses, all) = (
        HashFields::ADDRESSES,
        HashFields::ADDRESSES | HashFields::PORTS,
    );
    SetRss {
        key: KEY,
        fields: [addresses, all, addresses, addresses, all, addresses],
        table: std::array::from_fn(|entry| (entry % channels) as u8),
        ..Default::default()
    }
}

fn port_rule(port: u16, action: FlowAction, channel: u8) -> SetFlowRule {
    let mut rule = SetFlowRule {
        action: action.raw(),
        channel,
        ..Default::default()
    };
    (rule.value.destination_port, rule.mask.destination_port) = (port.to_be_bytes(), [0xff; 2]);
    rule
}

fn qp_for(bench: &mut Bench, frame: &[u8]) -> Option<u32> {
    bench.receive(frame).map(|delivered| delivered.qp)
}

#[test]
fn hashes_equal_microsofts_vectors_and_choose_the_channel() {
    let mut bench = Bench::new(PortFlags::NONE);
    bench.port.set_rss(0, &context(7)).unwrap();
    for (source, destination, of_addresses, with_ports) in VECTORS {
        let flow = Flow::new(source, destination);
        for (frame, hash, kind) in [
            (flow.datagram(b"x"), of_addresses, CompletionFlags::HASH_L3),
            (flow.segment(b"x"), with_ports, CompletionFlags::HASH_L4),
            (
                tagged(&flow.segment(b"x"), 5),
                with_ports,
                CompletionFlags::HASH_L4,
            ),
        ] {
            let delivered = bench.receive(&frame).unwrap();
            assert_eq!(delivered.cqe.data, hash, "{source}");
            assert!(delivered.cqe.flags.contains(kind));
            assert_eq!(delivered.qp, hash % RSS_TABLE_SIZE as u32 % 7);
        }
    }
}

fn hash_of(rss: &SetRss, flow: &Flow) -> u32 {
    let mut bench = Bench::new(PortFlags::NONE);
    bench.port.set_rss(0, rss).unwrap();
    bench.receive(&flow.segment(b"x")).unwrap().cqe.data
}

#[test]
fn a_transform_hashes_both_directions_as_the_flow_of_their_combined_ends() {
    let (one, other) = ("12.0.0.5:6", "10.0.0.3:12");
    let (or, xor) = ("14.0.0.7:14", "6.0.0.6:10");
    for (transform, source) in [(HashTransform::Xor, xor), (HashTransform::OrXor, or)] {
        let rss = SetRss {
            transform: transform.raw(),
            ..context(7)
        };
        let expected = hash_of(&context(7), &Flow::new(source, xor));
        assert_eq!(hash_of(&rss, &Flow::new(one, other)), expected);
        assert_eq!(hash_of(&rss, &Flow::new(other, one)), expected);
    }
}

/// After the addresses, the label meets the bits of the key that the ports would.
#[test]
fn the_flow_label_is_hashed_if_it_is_chosen() {
    let mut rss = context(7);
    rss.fields
        .fill(HashFields::ADDRESSES | HashFields::FLOW_LABEL);
    let labelled = Flow {
        label: 0xa_bcde,
        ..Flow::v6()
    };
    let with_ports = Flow::new("[2001:db8::2]:10", "[2001:db8::1]:48350");
    assert_eq!(hash_of(&rss, &labelled), hash_of(&context(7), &with_ports));
    assert_eq!(
        hash_of(&context(7), &labelled),
        hash_of(&context(7), &Flow::v6())
    );
    let (source, destination, of_addresses, _) = VECTORS[0];
    assert_eq!(hash_of(&rss, &Flow::new(source, destination)), of_addresses);
}

#[test]
fn a_fragment_is_hashed_without_ports_and_other_frames_not_at_all() {
    let mut bench = Bench::new(PortFlags::NONE);
    let mut rss = context(7);
    rss.table[0] = 3;
    bench.port.set_rss(0, &rss).unwrap();
    let (source, destination, of_addresses, _) = VECTORS[0];
    let mut fragment = Flow::new(source, destination).segment(b"x");
    fragment[20] = 0x20;
    assert_eq!(bench.receive(&fragment).unwrap().cqe.data, of_addresses);
    let other = bench.receive(&plain(OWN, 60)).unwrap();
    assert_eq!((other.qp, other.cqe.flags), (3, CompletionFlags::NONE));
}

#[test]
fn the_lowest_matching_rule_wins() {
    let mut bench = Bench::new(PortFlags::NONE);
    let frame = Flow::v6().datagram(b"x");
    bench
        .port
        .set_flow_rule(9, &port_rule(5201, FlowAction::Drop, 0))
        .unwrap();
    bench
        .port
        .set_flow_rule(5, &port_rule(5201, FlowAction::Channel, 6))
        .unwrap();
    bench
        .port
        .set_flow_rule(1, &port_rule(5202, FlowAction::Channel, 2))
        .unwrap();
    assert_eq!(qp_for(&mut bench, &frame), Some(6));
    bench.port.clear_flow_rule(5).unwrap();
    assert_eq!(qp_for(&mut bench, &frame), None);
    assert_eq!(bench.port.counters().rx_filtered, 1);
    bench.port.clear_flow_rule(9).unwrap();
    assert_eq!(qp_for(&mut bench, &frame), Some(0));
}

#[test]
fn a_rule_matches_only_the_bits_of_its_mask() {
    let mut bench = Bench::new(PortFlags::STRIP_VLAN);
    let mut rule = SetFlowRule {
        channel: 4,
        ..Default::default()
    };
    (rule.value.destination_mac, rule.mask.destination_mac) = (OWN, [0xff; 6]);
    (rule.value.vlan_tci, rule.mask.vlan_tci) = ([0, 100], [0x0f, 0xff]);
    rule.value.source_address[..4].copy_from_slice(&[192, 0, 2, 77]);
    rule.mask.source_address[..3].fill(0xff);
    bench.port.set_flow_rule(0, &rule).unwrap();
    let near = Flow::v4().segment(b"x");
    let far = Flow::new("198.51.100.2:1", "192.0.2.1:1").segment(b"x");
    let qps = [(&near, 0xe064), (&near, 101), (&far, 100)]
        .map(|(frame, tci)| qp_for(&mut bench, &tagged(frame, tci)));
    assert_eq!(qps, [Some(4), Some(0), Some(0)]);
}

#[test]
fn a_rule_spreads_over_its_context_and_keeps_it_alive() {
    let mut bench = Bench::new(PortFlags::NONE);
    let rule = SetFlowRule {
        rss_context: 3,
        ..port_rule(1766, FlowAction::Rss, 2)
    };
    assert_eq!(bench.port.set_flow_rule(0, &rule), Err(Status::BadField));
    bench.port.set_rss(3, &context(5)).unwrap();
    bench.port.set_flow_rule(0, &rule).unwrap();
    let (source, destination, _, hash) = VECTORS[0];
    let frame = Flow::new(source, destination).segment(b"x");
    assert_eq!(
        qp_for(&mut bench, &frame),
        Some(2 + hash % RSS_TABLE_SIZE as u32 % 5)
    );

    assert_eq!(bench.port.clear_rss(3), Err(Status::InUse));
    bench.port.clear_flow_rule(0).unwrap();
    assert_eq!(bench.port.clear_rss(3), Ok(()));
    assert_eq!(bench.port.clear_rss(3), Err(Status::BadObject));
}

#[test]
fn a_channel_without_a_qp_drops_its_frames() {
    let mut bench = Bench::new(PortFlags::NONE);
    bench
        .port
        .set_flow_rule(0, &port_rule(5201, FlowAction::Channel, CHANNELS as u8))
        .unwrap();
    bench.port.detach_qp(FIRST_ETHERNET_QP);
    assert_eq!(
        bench.receive_all(&[Flow::v4().datagram(b"x"), plain(OWN, 60)]),
        []
    );
    assert_eq!(bench.port.counters().rx_no_buffer, 2);
}

#[test]
fn limits_are_enforced() {
    let port = &mut Bench::new(PortFlags::NONE).port;
    let rule = SetFlowRule::default();
    assert_eq!(port.set_rss(64, &context(1)), Err(Status::BadObject));
    assert_eq!(port.set_rss(0, &context(129)), Err(Status::BadField));
    assert_eq!(port.set_flow_rule(256, &rule), Err(Status::BadObject));
    assert_eq!(
        port.set_flow_rule(0, &SetFlowRule { action: 3, ..rule }),
        Err(Status::BadField)
    );
    assert_eq!(port.clear_flow_rule(0), Err(Status::BadObject));
    let channels = |count| SetChannels {
        count,
        ..Default::default()
    };
    assert_eq!(
        port.set_channels(&channels(129), |_| true),
        Err(Status::BadField)
    );
    assert_eq!(
        port.set_channels(&channels(1), |_| false),
        Err(Status::BadField)
    );
}
