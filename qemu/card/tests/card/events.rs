// SPDX-License-Identifier: MIT

//! CQs, EQs and interrupts (§6).

use std::time::Duration;

use scenic_abi::command::qp::DestroyQp;
use scenic_abi::command::queue::{
    DestroyCq, ModerateCq, ModerateEq, Moderation, ResizeCq, SetPeriodStart,
};
use scenic_abi::registers::LINK;
use scenic_abi::ring::FIRST_INDEX;
use EventKind::*;

use crate::harness::*;

/// A connected pair, whose QP on A has a CQ of `depth` entries.
fn with_cq(depth: u32) -> (Net, Qp) {
    let mut net = Net::default();
    let (cq, number) = (net.a.cq(depth), net.a.qp_number());
    let (a, b) = (
        net.a.try_qp(number, QpType::Rc, 64, cq, |_| {}).unwrap(),
        net.b.qp(QpType::Rc),
    );
    net.connect(a, b, |_| {});
    (net, a)
}

/// Makes `count` completions on A, and lets no timer run out.
fn complete(net: &mut Net, qp: Qp, count: usize) {
    (0..count).for_each(|_| {
        _ = net
            .a
            .post(qp, &Request::write(Segment::default(), Segment::default()))
    });
    net.run_until_idle();
}

#[test]
fn an_arm_gives_one_event_however_it_races() {
    let (mut net, a) = with_cq(16);
    complete(&mut net, a, 1);
    assert_eq!(
        (net.a.events(), net.a.device.machine.interrupts.len()),
        (vec![], 0)
    );
    net.a.arm(a.cq, Slot::ArmNext);
    net.run_until_idle();
    let [event] = net.a.event_entries()[..] else {
        panic!("not one event")
    };
    assert_eq!(
        (event.kind, event.object, event.cookie),
        (Completion.raw(), a.cq.number, !a.cq.number)
    );
    assert_eq!(net.a.device.machine.interrupts, [0]);

    complete(&mut net, a, 1);
    assert_eq!(net.a.poll(a.cq).len(), 2);
    net.a.arm(a.cq, Slot::ArmNext);
    net.a.arm(a.cq, Slot::ArmSolicited);
    net.run_until_idle();
    assert_eq!(net.a.events(), []);
    complete(&mut net, a, 3);
    assert_eq!(net.a.events(), [Completion]);
}

#[test]
fn a_solicited_arm_waits_for_a_solicited_receive() {
    let (mut net, a, b) = Net::rc();
    net.b.arm(b.cq, Slot::ArmSolicited);
    for solicited in [false, true] {
        net.b.post_receive(b, &[]);
        net.perform(a, &Request::send(&[]).flag(SendFlags::SOLICITED, solicited));
        assert_eq!(net.b.events().len(), usize::from(solicited));
    }
}

#[test]
fn moderation_waits_for_the_period_or_the_count() {
    let (mut net, a) = with_cq(16);
    net.a
        .command(
            a.cq.number,
            ModerateCq {
                moderation: Moderation {
                    count: 4,
                    period_us: 500,
                },
            },
        )
        .unwrap();
    net.a.arm(a.cq, Slot::ArmNext);
    let start = net.now();
    complete(&mut net, a, 3);
    // The first entry was written at some time within this.
    let spent = net.now().since(start);
    net.run_for(Duration::from_micros(495) - spent);
    assert_eq!(net.a.events(), []);
    net.run_for(Duration::from_micros(6) + spent);
    assert_eq!(net.a.events(), [Completion]);
    net.a.arm(a.cq, Slot::ArmNext);
    complete(&mut net, a, 4);
    assert_eq!(net.a.events(), [Completion]);
}

#[test]
fn a_period_from_the_last_event_holds_back_no_entry_after_a_pause() {
    let (mut net, a) = with_cq(16);
    let moderation = Moderation {
        count: 0,
        period_us: 500,
    };
    net.a
        .command(a.cq.number, ModerateCq { moderation })
        .unwrap();
    let outcomes =
        [2, 1].map(|from_event| net.a.command(a.cq.number, SetPeriodStart { from_event }));
    assert_eq!(outcomes, [Err(Status::BadField), Ok(())]);
    for (pause_us, waits) in [(0, false), (0, true), (1000, false)] {
        net.run_for(Duration::from_micros(pause_us));
        net.a.arm(a.cq, Slot::ArmNext);
        complete(&mut net, a, 1);
        if waits {
            assert_eq!(net.a.events(), []);
            net.run_for(Duration::from_micros(500));
        }
        assert_eq!(net.a.events(), [Completion]);
    }
}

#[test]
fn interrupts_keep_their_interval_and_tell_of_the_link() {
    let mut net = Net::default();
    net.a.command(0, ModerateEq { interval_us: 100 }).unwrap();
    for up in [false, true, true] {
        net.a.set_link(up);
        net.run_until_idle();
        assert_eq!(
            (net.a.read(LINK), net.a.device.machine.interrupts.len()),
            (up.into(), 1)
        );
    }
    net.run_for(Duration::from_micros(100));
    assert_eq!(
        (net.a.events(), net.a.device.machine.interrupts.len()),
        (vec![LinkChange; 2], 2)
    );
}

#[test]
fn a_full_eq_holds_back_one_event_of_a_kind_and_none_of_the_dead() {
    let (mut net, a) = with_cq(16);
    (0..40).for_each(|flap| net.a.set_link(flap % 2 == 1));
    net.a.arm(a.cq, Slot::ArmNext);
    complete(&mut net, a, 1);
    net.a.command(a.number, DestroyQp {}).unwrap();
    net.a.command(a.cq.number, DestroyCq {}).unwrap();
    assert_eq!(net.a.events(), [LinkChange; 16]);
    net.run_until_idle();
    assert_eq!(net.a.events(), [LinkChange]);
}

#[test]
fn a_cq_holds_its_depth_and_overruns_alone() {
    let (mut net, a) = with_cq(8);
    let (other, peer) = (net.a.qp(QpType::Rc), net.b.qp(QpType::Rc));
    net.connect(other, peer, |_| {});
    complete(&mut net, a, 8);
    assert_eq!(net.a.events(), []);
    complete(&mut net, a, 1);
    assert_eq!(
        (net.a.events(), net.a.state(a)),
        (vec![CqError, QpFatal], QpState::Err)
    );
    assert_eq!(net.a.statuses(a.cq), [CompletionStatus::Success; 8]);
    assert_eq!(net.a.counters().cq_overruns, 1);
    complete(&mut net, other, 1);
    net.a.success(other.cq);
}

#[test]
fn an_impossible_consumer_index_fails_the_cq() {
    let (mut net, a) = with_cq(8);
    net.a
        .ring_doorbell(a.cq.record, Slot::Consumer, FIRST_INDEX + 2);
    complete(&mut net, a, 1);
    assert_eq!(net.a.events(), [CqError, QpFatal]);
}

#[test]
fn a_qp_on_a_failed_cq_fails_as_it_leaves_reset() {
    let (mut net, a) = with_cq(1);
    let late = net.a.try_qp(9, QpType::Rc, 1, a.cq, |_| {}).unwrap();
    complete(&mut net, a, 2);
    assert_eq!(net.a.events(), [CqError, QpFatal]);
    assert_eq!(net.a.state(late), QpState::Reset);
    net.a.move_to(late, QpState::Init).unwrap();
    assert_eq!(net.a.state(late), QpState::Err);
    assert_eq!(net.a.events(), [QpFatal]);
}

#[test]
fn a_resized_cq_runs_on_in_its_new_ring() {
    let (mut net, a) = with_cq(4);
    complete(&mut net, a, 3);
    let [small, large] = [2, 32].map(|depth| net.a.ring(Cqe::ring(depth).unwrap()));
    assert_eq!(
        net.a.command(
            a.cq.number,
            ResizeCq {
                ring: small.descriptor
            }
        ),
        Err(Status::BadState)
    );
    net.a
        .command(
            a.cq.number,
            ResizeCq {
                ring: large.descriptor,
            },
        )
        .unwrap();
    complete(&mut net, a, 29);
    let entries = [
        net.a.poll(a.cq),
        net.a.poll(Cq {
            ring: large,
            ..a.cq
        }),
    ];
    assert_eq!(entries[0].len(), 3);
    assert!(entries
        .iter()
        .flatten()
        .map(|entry| entry.index)
        .eq(FIRST_INDEX..FIRST_INDEX + 32));
}
