// SPDX-License-Identifier: MIT
//! Cards and a stream on the switches of the rig.

use std::io::Write;

use scenic_abi::command::dcb::SetDcb;
use scenic_card::eth::pfc::Pfc;

use crate::guest::{frame, Guest, DEPTH};
use crate::process::{directory, wait_for, Model, PROGRAM};
use crate::wires::{framed, read_frame};

const RIG: &str = include_str!("../../../switch/rig.toml");

fn start(topology: &str, arguments: &str) -> Model {
    let directory = directory();
    std::fs::write(directory.as_path().join("net"), topology).unwrap();
    let arguments = format!("--switch net {arguments}");
    Model::start_as(std::process::Command::new(PROGRAM), directory, &arguments)
}

/// A frame that answers [`frame`].
fn reply(number: u8) -> Vec<u8> {
    let mut frame = frame(number, 60);
    frame.swap(5, 11);
    frame
}

#[test]
fn a_card_and_a_stream_talk_through_the_switches() {
    let model = start(RIG, "--card a --join stream:wire");
    let mut guest = Guest::with_ethernet(&model, "a");
    let mut socket = model.connect("wire");
    socket.write_all(&framed(&reply(1))).unwrap();
    assert_eq!(guest.receive(), reply(1));
    guest.send(&frame(2, 1514));
    assert_eq!(read_frame(&mut socket), frame(2, 1514));
    assert_eq!(model.value("switch path counters", "frames"), "2");

    model.execute("switch b pause 3 on");
    let pause = Pfc::decode(&read_frame(&mut socket)).unwrap();
    assert_eq!(pause.0[3], Some(u16::MAX));
}

#[test]
fn a_card_that_takes_nothing_pauses_the_switch_and_loses_nothing() {
    let topology = RIG.replace("xoff_kib = 256", "xoff_kib = 256\nlossless = [0]");
    let mut model = start(&topology, "--card a --card b --pcap capture");
    let [mut a, mut b] = ["a", "b"].map(|socket| Guest::with_ethernet(&model, socket));
    let settings = SetDcb {
        lossless: 1,
        watchdog_ms: 0,
        buffer_sizes: [64 << 10; 8],
        ..SetDcb::INITIAL
    };
    b.run(0, settings);
    model.execute("card 1 stall priority 0");
    model.execute("switch b rate 0.1");
    for number in 0..DEPTH as u8 {
        a.send(&frame(number, 1514));
    }
    // More than a pause's length shows that it is renewed.
    let pauses = || model.value("switch b counters", "pauses-received").parse();
    wait_for(|| pauses().ok().filter(|&count: &u32| count > 100));
    assert_ne!(model.value("switch b counters", "queued"), "0");
    model.execute("card 1 stall priority off");
    for number in 0..DEPTH as u8 {
        assert_eq!(b.receive(), frame(number, 1514));
    }

    assert!(model.terminate().success());
    let capture = std::fs::read(model.path("capture")).unwrap();
    let count = |bytes: &[u8]| {
        capture
            .windows(bytes.len())
            .filter(|&it| it == bytes)
            .count()
    };
    assert_eq!(count(&frame(7, 20)), 1);
    assert!(count(&[0x88, 0x08, 0x01, 0x01]) > 100);
}

#[test]
fn mistaken_requests_are_refused() {
    let model = start(RIG, "--card a");
    for (request, reason) in [
        ("switch", "is not PORTS"),
        ("switch c counters", "no host or link `c`"),
        ("switch path4 counters", "not among path[0-3]"),
        ("switch a rate 0", "not between 0.001 and 1600"),
        ("switch a pause 8 on", "not between 0 and 7"),
        ("switch a ecn 2 1 1", "above its maximum"),
        ("stall priority 8", "not between 0 and 7"),
    ] {
        let reply = model.ask(request);
        assert!(
            reply.starts_with("error: ") && reply.contains(reason),
            "{reply}"
        );
    }
    let reply = Model::start("--card a").ask("switch all counters");
    assert!(reply.contains("there is no switch"), "{reply}");
}
