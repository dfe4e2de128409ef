// SPDX-License-Identifier: MIT

//! The buffers and CQs of Ethernet QPs (§6.2, §10.3), which the tests of the port leave out.

use scenic_abi::command::counters::QueryPortCounters;
use scenic_abi::command::ethernet::SetChannels;
use scenic_abi::command::qp::{FIRST_ETHERNET_QP, MIN_BUFFER_SIZE};
use scenic_abi::memory::PHYSICAL_KEY;
use scenic_abi::wqe::{Frame, Offloads};
use CompletionStatus::*;

use crate::harness::*;

const PROFILES: [Profile; 2] = [Profile::Full, Profile::Core];
pub const BUFFER: u32 = MIN_BUFFER_SIZE as u32;

fn try_channel(node: &mut Node, cq_depth: u32, buffer_size: u16) -> Result<Qp, Status> {
    let cq = node.cq(cq_depth);
    channel_on(node, cq, buffer_size)
}

pub fn channel_on(node: &mut Node, cq: Cq, buffer_size: u16) -> Result<Qp, Status> {
    let qp = node.try_qp(FIRST_ETHERNET_QP, QpType::Ethernet, 16, cq, |context| {
        (context.flags, context.buffer_size) = (QpFlags::PRIVILEGED, buffer_size);
    })?;
    let count = 1;
    node.command(
        0,
        SetChannels {
            count,
            ..Default::default()
        },
    )?;
    Ok(qp)
}

/// A card in A with one channel.
fn channel(profile: Profile, cq_depth: u32) -> (Net, Qp) {
    let mut net = Net {
        a: Node::with_profile(A, profile),
        ..Net::default()
    };
    let qp = try_channel(&mut net.a, cq_depth, MIN_BUFFER_SIZE).unwrap();
    (net, qp)
}

pub fn buffer(node: &mut Node, length: u32) -> Segment {
    let (address, key) = (node.device.machine.allocate(length as usize), PHYSICAL_KEY);
    Segment {
        address,
        length,
        key,
    }
}

/// Posts a receive with segments of these lengths, and gives the first one's address.
pub fn post_buffer(node: &mut Node, qp: Qp, lengths: &[u32]) -> u64 {
    let segments: Vec<_> = lengths.iter().map(|&length| buffer(node, length)).collect();
    node.post_receive(qp, &segments);
    segments[0].address
}

/// Has A receive a frame of this length, and gives it.
pub fn receive(net: &mut Net, length: u32) -> Vec<u8> {
    let payload = pattern(length as usize - 14, 1);
    let frame = [&mac(A)[..], &mac(B), &[0x88, 0xb5], &payload].concat();
    net.a.receive(&frame);
    net.run();
    frame
}

#[test]
fn a_buffer_has_a_least_size() {
    for size in [0, MIN_BUFFER_SIZE - 1] {
        let made = try_channel(&mut Node::new(A), 16, size);
        assert_eq!(made.err(), Some(Status::BadField));
    }
}

#[test]
fn each_buffer_takes_the_size_in_the_context() {
    for profile in PROFILES {
        let (mut net, qp) = channel(profile, 16);
        let buffers = [3 * BUFFER, BUFFER, 5].map(|length| post_buffer(&mut net.a, qp, &[length]));
        receive(&mut net, 3 * BUFFER + 1);
        assert_eq!(net.a.poll(qp.cq), []);
        assert_eq!(
            net.a.command(0, QueryPortCounters {}).unwrap().rx_no_buffer,
            1
        );

        let frame = receive(&mut net, 2 * BUFFER + 5);
        let entries = net.a.poll(qp.cq);
        let more = |entry: &Cqe| entry.flags.contains(CompletionFlags::MORE);
        let parts: Vec<_> = entries
            .iter()
            .map(|it| (it.status, it.length, more(it)))
            .collect();
        assert_eq!(parts, [(0, BUFFER, true), (0, BUFFER, true), (0, 5, false)]);
        for (address, part) in buffers.into_iter().zip(frame.chunks(BUFFER as usize)) {
            assert_eq!(net.a.device.machine.bytes(address, part.len()), part);
        }
    }
}

#[test]
fn a_short_first_segment_fails_the_qp() {
    for profile in PROFILES {
        let (mut net, qp) = channel(profile, 16);
        post_buffer(&mut net.a, qp, &[99, BUFFER]);
        post_buffer(&mut net.a, qp, &[BUFFER]);
        receive(&mut net, 100);
        assert_eq!(net.a.statuses(qp.cq), [LocalLength, Flushed]);
        assert_eq!(net.a.state(qp), QpState::Err);
    }
}

#[test]
fn a_full_cq_drops_the_frame_or_overruns() {
    for (profile, events) in [
        (Profile::Full, &[][..]),
        (Profile::Core, &[EventKind::CqError, EventKind::QpFatal]),
    ] {
        let (mut net, qp) = channel(profile, 1);
        for _ in 0..2 {
            post_buffer(&mut net.a, qp, &[BUFFER]);
            receive(&mut net, 100);
        }
        assert_eq!(net.a.events(), events);
        assert_eq!(net.a.statuses(qp.cq), [Success]);
    }
}

#[test]
fn the_model_counts_the_frames_that_the_host_has_not_taken() {
    let mut net = Net::of(Kind::Model(Profile::Full), Kind::Model(Profile::Full));
    let backlog = |node: &Node| node.device.card.receive_backlog(&node.device.machine);
    assert_eq!(backlog(&net.a), 0);
    let qp = try_channel(&mut net.a, 16, MIN_BUFFER_SIZE).unwrap();
    for _ in 0..3 {
        post_buffer(&mut net.a, qp, &[BUFFER]);
        receive(&mut net, 100);
    }
    assert_eq!(backlog(&net.a), 3);
    net.a.poll_cq(&qp.cq).unwrap();
    assert_eq!(backlog(&net.a), 2);
}

#[test]
fn a_send_that_fails_leaves_the_qp_working() {
    let (mut net, qp) = channel(Profile::Core, 16);
    for (length, offloads, checksum_start, status) in [
        (13, Offloads::NONE, 0, LocalLength),
        (60, Offloads::CHECKSUM, 59, LocalOperation),
        (
            20_000,
            Offloads::CHECKSUM | Offloads::SEGMENT,
            34,
            LocalOperation,
        ),
        (60, Offloads::FIXED_ID, 0, LocalOperation),
        (60, Offloads::CHECKSUM, 58, Success),
    ] {
        let operands = Frame {
            offloads,
            checksum_start,
            ..Default::default()
        };
        let request = Request::new(SendOpcode::Frame, &[buffer(&mut net.a, length)]);
        assert_eq!(net.attempt(qp, &request.with(operands)), status);
    }
    assert_eq!(net.sent_by(A).count(), 1);
}
