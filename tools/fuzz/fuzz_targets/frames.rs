// SPDX-License-Identifier: MIT

//! Frames from the wire, to the RoCEv2 transport and to the Ethernet port.

#![no_main]

use scenic_abi::command::ethernet::PortFlags;
use scenic_card::eth::pfc::Pfc;
use scenic_card::net::{ETHERNET_HEADER, IPV4_HEADER, UDP_HEADER};
use scenic_card::roce::telemetry::{add_hop, Hop, Kind, Telemetry, HEADER_BYTES};
use scenic_card::roce::{icrc, ICRC_BYTES};
use scenic_fuzz::bench::Bench;
use scenic_fuzz::frames::{noise, tagged, Flow};
use scenic_fuzz::harness::{cnp, mac, mark, Fixture, A, B};
use scenic_fuzz::Input;

/// Up to the end of the base transport header.
const SHORTEST_ROCE: usize = ETHERNET_HEADER + IPV4_HEADER + UDP_HEADER + 12;
const LONGEST_HEADERS: usize = 128;

fn damage_headers(input: &mut Input, frame: &mut Vec<u8>) {
    let headers = frame.len().min(LONGEST_HEADERS);
    input.damage(&mut frame[..headers]);
    if input.byte() == u8::MAX {
        frame.resize(input.below(2 * frame.len()), 0);
    }
}

/// Repeats a frame that a card has sent, damaged but with a good ICRC. No bystander may suffer.
fn transport(mut input: Input) {
    let mut fixture = Fixture::new(input.byte().into());
    input.each_step(|input| {
        fixture.post();
        fixture.net.step_side([A, B][input.below(2)]);
        let sent = fixture.net.capture.as_ref().unwrap();
        let Some((side, mut frame)) = sent.iter().rev().nth(input.below(4)).cloned() else {
            return;
        };
        damage_headers(input, &mut frame);
        if frame.len() >= SHORTEST_ROCE + ICRC_BYTES {
            let (packet, check) = frame.split_last_chunk_mut().unwrap();
            *check = icrc(&packet[ETHERNET_HEADER..], true);
        }
        let to = [&mut fixture.net.b, &mut fixture.net.a]
            .into_iter()
            .nth(side)
            .unwrap();
        to.receive(&frame);
    });
    fixture.finish();
}

/// Does to a connection what a congested or broken switch might. No bystander may suffer.
fn fabric(mut input: Input) {
    let mut fixture = Fixture::new(input.byte().into());
    input.each_step(|input| {
        fixture.post();
        fixture.net.step_side([A, B][input.below(2)]);
        let Some((side, mut frame)) = fixture.net.capture.as_ref().unwrap().last().cloned() else {
            return;
        };
        match input.byte() % 5 {
            0 => frame = cnp(fixture.qps.0),
            1 => {
                frame = Pfc([Some(u16::MAX); 8]).encode(mac(side)).to_vec();
                input.damage(&mut frame);
            }
            2 => _ = mark(&mut frame),
            3 => fixture.net.b.device.card.stall_receive(input.byte()),
            _ => forge_telemetry(input, &mut frame),
        }
        [&mut fixture.net.b, &mut fixture.net.a][side].receive(&frame);
    });
    fixture.net.b.device.card.stall_receive(0);
    fixture.finish();
}

fn forge_telemetry(input: &mut Input, frame: &mut Vec<u8>) {
    let ip_length = u16::from_be_bytes([frame[ETHERNET_HEADER + 2], frame[ETHERNET_HEADER + 3]]);
    let end = frame.len().min(ETHERNET_HEADER + usize::from(ip_length));
    frame.resize(end + HEADER_BYTES, 0);
    Telemetry::PROBE.encode(&mut frame[end..]);
    for _ in 0..input.below(8) {
        add_hop(frame, end, Hop::default());
    }
    frame[end + 2] = [Kind::Probe, Kind::Echo][input.below(2)] as u8;
    input.damage(&mut frame[end..]);
}

/// Every frame is delivered, or counted as dropped.
fn port(mut input: Input) {
    let settings = PortFlags::COALESCE | PortFlags::STRIP_VLAN | PortFlags::FILTER_VLANS;
    let mut bench = Bench::new(PortFlags(settings.0 & u16::from(input.byte())));
    let (mut flows, mut frames) = ([Flow::v4(), Flow::v6()], vec![]);
    input.each_step(|input| {
        let (flow, payload) = (&mut flows[input.below(2)], noise(input.below(1400)));
        let mut frame = match input.byte() % 4 {
            0 => flow.datagram(&payload),
            1 => tagged(&flow.send(&payload), 0),
            _ => flow.send(&payload),
        };
        damage_headers(input, &mut frame);
        frames.extend(Pfc::decode(&frame).is_none().then_some(frame));
    });
    let delivered = bench.receive_all(&frames).len() as u64;
    let counters = bench.port.counters();
    let joined = counters.rx_coalesced_segments - counters.rx_coalesced_frames;
    let dropped = bench.port.rx_drops() + counters.rx_filtered + counters.rx_pause;
    assert_eq!(delivered + joined + dropped, frames.len() as u64);
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    match input.byte() % 3 {
        0 => transport(input),
        1 => fabric(input),
        _ => port(input),
    }
});
