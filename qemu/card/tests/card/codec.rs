// SPDX-License-Identifier: MIT

//! The frame codec against frames that scapy built (see `vectors.py`).

use scenic_card::eth::pfc::Pfc;
use scenic_card::roce::*;
use scenic_card::vlan::Tags;
use scenic_card::MAX_FRAME;

const RANGE: Reth = Reth {
    address: 0x1122_3344_5566_7788,
    key: 0xaabb_ccdd,
    length: 8,
};
const IMMEDIATE: ImmOrIeth = ImmOrIeth::Immediate([1, 2, 3, 4]);
const FIRST: Position = Position {
    first: true,
    last: false,
};
const MIDDLE: Position = Position {
    first: false,
    last: false,
};
const LAST: Position = Position {
    first: false,
    last: true,
};

fn vector(name: &str) -> Vec<u8> {
    let mut lines = include_str!("vectors.txt")
        .lines()
        .filter_map(|line| line.split_once(' '));
    let (_, hex) = lines.find(|(candidate, _)| *candidate == name).expect(name);
    (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
        .collect()
}

fn ipv4() -> Route {
    Route {
        destination_mac: [2, 0, 0, 0, 0, 2],
        source_mac: [2, 0, 0, 0, 0, 1],
        tags: Tags::NONE,
        source: "::ffff:192.0.2.1".parse().unwrap(),
        destination: "::ffff:192.0.2.2".parse().unwrap(),
        traffic_class: 0x6a,
        hop_limit: 63,
        flow_label: 0,
        source_port: 0xc001,
    }
}

fn ipv6() -> Route {
    let (source, destination) = (
        "2001:db8::1".parse().unwrap(),
        "2001:db8::2".parse().unwrap(),
    );
    Route {
        source,
        destination,
        flow_label: 0xabcde,
        ..ipv4()
    }
}

/// Checks that the vector decodes to these parts, and that they encode to the vector.
fn check(name: &str, route: Route, service: Service, body: Body, payload: &[u8]) {
    let psn = Psn::new(0xff_fffe);
    let headers = Headers {
        service,
        destination: 0x123,
        psn,
        solicited: false,
        ack_request: true,
        body,
    };
    let expected = vector(name);

    let datagram = Datagram::parse(&expected).expect(name);
    let packet = datagram.packet().expect(name);
    assert_eq!(
        (datagram.route, packet.headers, packet.payload),
        (route, headers, payload),
        "{name}"
    );

    let mut buffer = [0xa5; MAX_FRAME];
    let mut draft = FrameBuilder::new(&mut buffer, &route, &headers, payload.len());
    draft.payload().copy_from_slice(payload);
    let length = draft.finish();
    assert_eq!(buffer[..length], expected, "{name}");
}

#[test]
fn envelopes_and_padding() {
    let send = Body::Request(Request::Send(Position::ONLY, ImmOrIeth::None));
    let tags = Tags::new(&[[0x8100, (3 << 13) | 100]]).unwrap();
    check("send-ipv4", ipv4(), Service::Rc, send, b"hello");
    check("send-ipv6", ipv6(), Service::Rc, send, b"hello!");
    check(
        "send-ipv4-vlan",
        Route { tags, ..ipv4() },
        Service::Rc,
        send,
        b"hello!!",
    );
    check(
        "send-ipv6-vlan",
        Route { tags, ..ipv6() },
        Service::Rc,
        send,
        b"",
    );
}

#[test]
fn requests() {
    let atomic = |compare| Request::Atomic {
        range: RANGE,
        operand: 5,
        compare,
    };
    let cases: [(&str, Request, &[u8]); 10] = [
        ("send-first", Request::Send(FIRST, ImmOrIeth::None), b"data"),
        (
            "send-last-immediate",
            Request::Send(LAST, IMMEDIATE),
            b"data",
        ),
        (
            "send-only-invalidate",
            Request::Send(Position::ONLY, ImmOrIeth::Invalidate(RANGE.key)),
            b"data",
        ),
        (
            "write-first",
            Request::Write(FIRST, RANGE, ImmOrIeth::None),
            b"data",
        ),
        (
            "write-only-immediate",
            Request::Write(Position::ONLY, RANGE, IMMEDIATE),
            b"data",
        ),
        ("read", Request::Read(RANGE), b""),
        ("compare-swap", atomic(Some(6)), b""),
        ("fetch-add", atomic(None), b""),
        (
            "flush",
            Request::Flush {
                range: RANGE,
                placement: 1,
                level: 1,
            },
            b"",
        ),
        ("atomic-write", Request::AtomicWrite(RANGE), b"datadata"),
    ];
    for (name, request, payload) in cases {
        check(name, ipv4(), Service::Rc, Body::Request(request), payload);
    }
}

#[test]
fn unreliable_services() {
    let write = Request::Write(MIDDLE, Reth::default(), ImmOrIeth::None);
    check(
        "write-middle-uc",
        ipv4(),
        Service::Uc,
        Body::Request(write),
        b"data",
    );
    let service = Service::Ud(Deth {
        qkey: 0x8001_0000,
        source: 1,
    });
    let send = Request::Send(Position::ONLY, IMMEDIATE);
    check("datagram", ipv6(), service, Body::Request(send), b"data");
}

#[test]
fn responses() {
    let aeth = |syndrome| Aeth {
        syndrome,
        msn: Psn::new(7),
    };
    let cases: [(&str, Response, &[u8]); 5] = [
        (
            "read-middle",
            Response::Read(MIDDLE, Aeth::default()),
            b"data",
        ),
        (
            "read-last",
            Response::Read(LAST, aeth(Syndrome::Ack)),
            b"data",
        ),
        (
            "not-ready",
            Response::Acknowledge(aeth(Syndrome::NotReady(12))),
            b"",
        ),
        (
            "access-nak",
            Response::Acknowledge(aeth(Syndrome::Nak(Nak::RemoteAccess))),
            b"",
        ),
        ("atomic-ack", Response::Atomic(aeth(Syndrome::Ack), 9), b""),
    ];
    for (name, response, payload) in cases {
        check(name, ipv4(), Service::Rc, Body::Response(response), payload);
    }
}

fn decodes(frame: &[u8]) -> bool {
    Datagram::parse(frame).is_some_and(|datagram| datagram.packet().is_ok())
}

#[test]
fn only_variant_fields_may_change_in_flight() {
    let frame = vector("send-ipv6");
    let ignored: Vec<usize> = (14..frame.len())
        .filter(|&at| {
            let mut damaged = frame.clone();
            damaged[at] ^= 1;
            decodes(&damaged)
        })
        .collect();
    // Traffic class and flow label, hop limit, UDP checksum, and the BTH's congestion byte.
    assert_eq!(ignored, [14, 15, 16, 17, 21, 60, 61, 66]);
}

#[test]
fn truncation_is_refused_and_ethernet_padding_ignored() {
    for name in ["compare-swap", "datagram", "send-ipv4-vlan"] {
        let mut frame = vector(name);
        assert!(
            (0..frame.len()).all(|length| !decodes(&frame[..length])),
            "{name}"
        );
        frame.extend([0; 7]);
        assert!(decodes(&frame), "{name}");
    }
}

#[test]
fn a_cnp_is_the_standard_one() {
    let expected = vector("cnp");
    let headers = Datagram::parse(&expected)
        .unwrap()
        .packet()
        .unwrap()
        .headers;
    assert_eq!((headers.body, headers.destination), (Body::Cnp, 0x123));
    let mut buffer = [0xa5; MAX_FRAME];
    let length = FrameBuilder::new(&mut buffer, &ipv4(), &headers, 0).finish();
    assert_eq!(buffer[..length], expected);
}

#[test]
fn a_pfc_frame_is_the_standard_one() {
    let (expected, mut pfc) = (vector("pfc"), Pfc::default());
    (pfc.0[3], pfc.0[6]) = (Some(u16::MAX), Some(0));
    assert_eq!(pfc.encode(ipv4().source_mac)[..], expected);
    assert_eq!(Pfc::decode(&expected), Some(pfc));
    assert_eq!(Pfc::decode(&expected[..33]), None);
}

#[test]
fn telemetry_trails_the_packet_and_leaves_it_valid() {
    let mut frame = vector("send-ipv6-vlan");
    let end = frame.len();
    let hop = telemetry::Hop {
        link: 1,
        speed_mbps: 100_000,
        time_ns: 0x0a0b_0c0d,
        sent_bytes: 4,
        queued_bytes: 5,
    };
    assert!(!telemetry::add_hop(&mut frame, end, hop));
    frame.extend(b"HP\x01\0");
    assert!(telemetry::add_hop(&mut frame, end, hop));
    assert_eq!(
        frame[end..],
        *b"HP\x01\x01\0\0\0\x01\0\x01\x86\xa0\x0a\x0b\x0c\x0d\0\0\0\x04\0\0\0\x05"
    );
    while telemetry::add_hop(&mut frame, end, hop) {}

    let datagram = Datagram::parse(&frame).unwrap();
    let (found, mut again) = (datagram.telemetry().unwrap(), [0; 200]);
    let length = found.encode(&mut again);
    assert!(datagram.packet().is_ok());
    assert_eq!(
        (found.hops(), &again[..length]),
        (&[hop; 6][..], &frame[end..])
    );
    for cut in end..frame.len() {
        assert_eq!(Datagram::parse(&frame[..cut]).unwrap().telemetry(), None);
    }
    frame[end + 3] = 7;
    frame.extend([0; telemetry::HOP_BYTES]);
    assert_eq!(Datagram::parse(&frame).unwrap().telemetry(), None);
}
