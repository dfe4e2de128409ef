// SPDX-License-Identifier: MIT
//! The three kinds of wire, and the capture.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::guest::{frame, Guest, DEPTH};
use crate::process::{directory, wait_for, Model, PROGRAM};

pub fn framed(frame: &[u8]) -> Vec<u8> {
    [&(frame.len() as u32).to_be_bytes(), frame].concat()
}

pub fn read_frame(socket: &mut UnixStream) -> Vec<u8> {
    let mut length = [0; 4];
    socket.read_exact(&mut length).unwrap();
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut frame).unwrap();
    frame
}

fn stream() -> (Model, Guest, UnixStream) {
    let model = Model::start("--card a,wire=stream:wire");
    let guest = Guest::with_ethernet(&model, "a");
    assert_eq!(model.value("status", "link"), "down");
    let socket = model.connect("wire");
    model.wait_for_status("link", "up");
    (model, guest, socket)
}

#[test]
fn a_burst_longer_than_the_cable_arrives_whole_and_is_captured() {
    let mut model = Model::start("--card a --card b --pcap capture");
    let [mut a, mut b] = ["a", "b"].map(|socket| Guest::with_ethernet(&model, socket));
    let frames: Vec<_> = (0..DEPTH as u8)
        .map(|n| frame(n, 60 + 23 * usize::from(n)))
        .collect();
    model.execute("stall on");
    for frame in &frames {
        a.post_send(frame);
    }
    model.execute("stall off");
    for frame in &frames {
        assert_eq!(&b.receive(), frame);
    }

    assert!(model.terminate().success());
    let capture = std::fs::read(model.path("capture")).unwrap();
    let (header, mut records) = capture.split_at(24);
    assert_eq!(header[..8], [0x4d, 0x3c, 0xb2, 0xa1, 2, 0, 4, 0]);
    for frame in &frames {
        let length = (frame.len() as u32).to_le_bytes();
        let lengths_and_bytes = [&length, &length, &frame[..]].concat();
        records = records[8..].strip_prefix(&lengths_and_bytes[..]).unwrap();
    }
    assert!(records.is_empty());
}

#[test]
fn a_stream_carries_frames_however_they_are_cut() {
    const LONGER_THAN_THE_CARD_TAKES: usize = 68 << 10;
    let (_model, mut guest, mut socket) = stream();
    guest.send(&frame(1, 1514));
    assert_eq!(read_frame(&mut socket), frame(1, 1514));

    let mut random = fastrand::Rng::with_seed(1);
    for longest_piece in [3, 2000, 200_000] {
        let frames: Vec<_> = (0..DEPTH as u8)
            .map(|n| frame(n, random.usize(60..200)))
            .collect();
        socket
            .write_all(&framed(&frame(0, LONGER_THAN_THE_CARD_TAKES)))
            .unwrap();
        let bytes: Vec<u8> = frames.iter().flat_map(|frame| framed(frame)).collect();
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(random.usize(1..=longest_piece).min(rest.len()));
            socket.write_all(piece).unwrap();
            rest = later;
        }
        for frame in frames {
            assert_eq!(guest.receive(), frame);
        }
    }
}

#[test]
fn a_peer_that_talks_nonsense_is_dropped_and_the_next_is_served() {
    let (model, mut guest, mut socket) = stream();
    socket.write_all(b"GET / HTTP/1.1\r\n").unwrap();
    model.wait_for_status("link", "down");
    model
        .connect("wire")
        .write_all(&framed(&frame(1, 60)))
        .unwrap();
    assert_eq!(guest.receive(), frame(1, 60));
}

#[test]
fn a_peer_that_stops_reading_does_not_stall_the_card_or_get_torn_frames() {
    const MORE_THAN_A_SOCKET_HOLDS: usize = 1000;
    let (_model, mut guest, mut socket) = stream();
    for _ in 0..MORE_THAN_A_SOCKET_HOLDS {
        guest.send(&frame(1, 1514));
    }
    wait_for(|| {
        guest.send(&frame(2, 60));
        let arrived = read_frame(&mut socket);
        assert!(arrived == frame(1, 1514) || arrived == frame(2, 60));
        (arrived.len() == 60).then_some(())
    });
}

#[test]
fn the_hosts_stack_answers_through_a_tap_device() {
    // The device exists only in a network namespace that the model has to itself.
    let mut unshare = Command::new("unshare");
    unshare.args(["--map-root-user", "--net", PROGRAM]);
    let model = Model::start_as(unshare, directory(), "--card a,wire=tap:tap0");
    let ip = |arguments: &str| {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--target", &model.id().to_string(), "--user", "--net"]);
        nsenter
            .args(["--preserve-credentials", "ip"])
            .args(arguments.split(' '));
        assert!(nsenter.status().unwrap().success());
    };
    let mut guest = Guest::with_ethernet(&model, "a");
    guest.send(&frame(0, 60));
    ip("address add 192.0.2.2/24 dev tap0");
    ip("link set tap0 address 02:00:00:00:00:02 up");

    let (ours, theirs) = (
        [2, 0, 0, 0, 0, 1, 192, 0, 2, 1],
        [2, 0, 0, 0, 0, 2, 192, 0, 2, 2],
    );
    let arp = |operation: u8, from: [u8; 10], to: [u8; 10]| {
        let header = [0x08, 0x06, 0, 1, 0x08, 0, 6, 4, 0, operation];
        [&to[..6], &from[..6], &header, &from, &to].concat()
    };
    guest.send(&arp(1, ours, theirs));
    wait_for(|| (guest.receive() == arp(2, theirs, ours)).then_some(()));

    ip("link delete tap0");
    model.wait_for_status("link", "down");
}
