// SPDX-License-Identifier: MIT
//! The control socket, and the faults that it stages.

use scenic_abi::command::qp::FIRST_ETHERNET_QP;
use scenic_abi::command::queue::{DestroyEq, HintCq, Nop};
use scenic_abi::command::{Opcode, Status};
use scenic_abi::memory::{CacheHint, HintMode};
use scenic_abi::registers::{
    Capabilities, CardStatus, CommandStatus, Control, Link, Version, ALL_ONES, CAPABILITIES,
    COMMAND_STATUS, CONTROL, EQ_DB, LINK, MAGIC, MAGIC_VALUE, MAILBOX_HIGH, REGISTER_BAR, STATUS,
    VERSION,
};

use crate::guest::{frame, Guest, CONFIG, RECEIVE_CQ};
use crate::process::{wait_for, Model};

fn pair() -> (Model, [Guest; 2]) {
    let model = Model::start("--card a --card b");
    let guests = ["a", "b"].map(|socket| Guest::with_ethernet(&model, socket));
    (model, guests)
}

#[test]
fn bad_requests_are_refused_with_a_reason() {
    let model = Model::start("--card a");
    for (request, reason) in [
        ("", "try `help`"),
        ("link sideways", "try `help`"),
        ("card 1 status", "no card 1"),
        ("loss -1", "from 0 to 1"),
        ("fail-command soon", "`soon`"),
        ("stall qp 2", "no QP 2"),
        ("limit eqs 1", "none of doorbell_pages"),
        ("limit keys 4294967295", "at most"),
        ("delay -1", "`-1`"),
        ("version 65536 0", "`65536`"),
        (&"x".repeat(1024), "at most 1024 bytes"),
    ] {
        let reply = model.ask(request);
        assert!(
            reply.starts_with("error: ") && reply.contains(reason),
            "{reply}"
        );
    }
    assert!(model.ask("help").contains("hang-command N"));
}

#[test]
fn a_pulled_cable_takes_both_carriers_and_its_frames() {
    let (model, mut guests) = pair();
    for (state, link, number) in [("down", Link::NONE, 1), ("up", Link::UP, 2)] {
        model.execute(&format!("card 1 link {state}"));
        assert_eq!(
            guests
                .each_mut()
                .map(|guest| guest.read(REGISTER_BAR, LINK)),
            [link.0; 2]
        );
        guests[0].send(&frame(number, 60));
    }
    assert_eq!(guests[1].receive(), frame(2, 60));
}

#[test]
fn wire_faults_come_and_go() {
    let (model, [mut a, mut b]) = pair();
    for (number, fault) in [(1, "loss"), (2, "duplicate")] {
        model.execute(&format!("{fault} 1"));
        a.send(&frame(number, 60));
        wait_for(|| (model.value("faults", fault) == "1").then_some(()));
        model.execute(&format!("{fault} 0"));
    }
    a.send(&frame(3, 60));
    assert_eq!(
        [b.receive(), b.receive(), b.receive()],
        [2, 2, 3].map(|number| frame(number, 60))
    );
}

#[test]
fn a_dead_card_reads_as_all_ones_until_it_is_revived() {
    let (model, [mut a, mut b]) = pair();
    model.execute("dead on");
    a.client().reset().unwrap();
    assert_eq!(
        [a.read(CONFIG, 0), a.read(REGISTER_BAR, MAGIC)],
        [ALL_ONES; 2]
    );
    assert_eq!(b.read(REGISTER_BAR, MAGIC), MAGIC_VALUE);
    model.execute("dead off");
    assert_eq!(a.read(REGISTER_BAR, MAGIC), MAGIC_VALUE);
}

#[test]
fn a_stalled_card_keeps_its_work_and_still_takes_commands() {
    let (model, [mut a, mut b]) = pair();
    model.execute("stall on");
    a.post_send(&frame(1, 60));
    a.run(0, Nop {});
    // The engine has made a whole round once the other card has sent.
    b.send(&frame(2, 60));
    assert_eq!(model.value("status", "frames-sent"), "0");
    model.execute("stall off");
    assert_eq!(b.receive(), frame(1, 60));
}

#[test]
fn a_stalled_qp_sends_nothing_and_still_receives() {
    let (model, [mut a, mut b]) = pair();
    model.execute(&format!("stall qp {FIRST_ETHERNET_QP}"));
    a.post_send(&frame(1, 60));
    for number in [2, 3] {
        b.send(&frame(number, 60));
        assert_eq!(a.receive(), frame(number, 60));
    }
    assert_eq!(model.value("status", "frames-sent"), "0");
}

#[test]
fn a_garbled_completion_is_nonsense_and_the_next_is_sound() {
    let (model, [mut a, _b]) = pair();
    model.execute("garble cqe 1");
    a.post_send(&frame(1, 60));
    assert!(a.send_completion().decode().is_err());
    a.send(&frame(2, 60));
}

#[test]
fn a_falsified_completion_is_well_formed_and_the_next_is_sound() {
    let (model, [mut a, _b]) = pair();
    model.execute("falsify 1 length+1");
    a.send(&frame(1, 60));
    assert_eq!(model.value("falsify", "left"), "1", "Ethernet is spared");
    model.execute(&format!("falsify 1 qp {FIRST_ETHERNET_QP} sends length+4"));
    for length in [64, 60] {
        let index = a.post_send(&frame(2, 60));
        let cqe = a.send_completion();
        assert!(cqe.decode().is_ok());
        assert_eq!((cqe.index, cqe.length), (index, length));
    }
    model.execute("falsify 5 kind=2");
    a.client().reset().unwrap();
    assert_eq!(model.value("falsify", "left"), "0");
}

#[test]
fn a_foreign_version_is_reported_on_request() {
    let (model, [mut a, _]) = pair();
    model.execute("version 3 7");
    assert_eq!(a.read(REGISTER_BAR, VERSION), 0x0003_0007);
    model.execute("version own");
    assert_eq!(a.read(REGISTER_BAR, VERSION), Version::CURRENT.raw());
}

#[test]
fn a_card_lacks_features_on_request() {
    let (model, [mut a, _]) = pair();
    let own = a.read(REGISTER_BAR, CAPABILITIES);
    model.execute("features 0");
    assert_eq!(a.read(REGISTER_BAR, CAPABILITIES), 0);
    model.execute("features own");
    assert!(own != 0 && a.read(REGISTER_BAR, CAPABILITIES) == own);
}

#[test]
fn a_limit_changes_at_the_next_reset() {
    let (model, [mut a, _]) = pair();
    let register = CAPABILITIES + std::mem::offset_of!(Capabilities, qps);
    let own = a.read(REGISTER_BAR, register);
    for (request, before, after) in [("limit qps 9", own, 9), ("limit own", 9, own)] {
        model.execute(request);
        assert_eq!(a.read(REGISTER_BAR, register), before);
        a.write(REGISTER_BAR, CONTROL, Control::RESET.0);
        assert_eq!(a.read(REGISTER_BAR, register), after);
        a.client().reset().unwrap();
        assert_eq!(a.read(REGISTER_BAR, register), after);
    }
}

#[test]
fn the_chosen_command_fails_alone_or_hangs_until_a_reset() {
    use Status::{Internal, Running, Success};
    let (model, [mut a, _]) = pair();
    for (request, statuses) in [
        ("fail-command 2", [Success, Internal, Success]),
        ("hang-command 2", [Success, Running, Running]),
    ] {
        model.execute(request);
        assert_eq!([(); 3].map(|()| a.command(0, Nop {})), statuses);
    }
    a.write(REGISTER_BAR, CONTROL, Control::RESET.0);
    model.execute("fail-command 1");
    model.execute("fail-command 0");
    a.run(0, Nop {});
}

#[test]
fn a_slow_card_first_shows_the_status_from_before_a_write() {
    use Status::{InUse, Running, Success};
    let (model, [mut a, _]) = pair();
    model.execute("slow 2");
    let last = CommandStatus(a.read(REGISTER_BAR, COMMAND_STATUS)).started();
    let destroy = Opcode::DestroyEq.start(0).unwrap();
    // The second is ignored, and not counted.
    (0..2).for_each(|_| a.write(REGISTER_BAR, EQ_DB, destroy));
    let expected = [
        (0, Success),
        (0, Success),
        (1, Running),
        (1, Running),
        (1, InUse),
    ];
    assert_eq!(
        [(); 5].map(|()| CommandStatus(a.read(REGISTER_BAR, COMMAND_STATUS))),
        expected.map(|(more, status)| CommandStatus::new(last + more, status))
    );

    a.write(REGISTER_BAR, CONTROL, Control::reset(7).0);
    let (ready, busy) = (CardStatus::READY, CardStatus::NONE);
    assert_eq!(
        [(); 5].map(|()| CardStatus(a.read(REGISTER_BAR, STATUS))),
        [ready, ready, busy, busy, ready.after_reset(7)]
    );
    assert_eq!(model.value("slow", "stale-reads"), "4");
}

#[test]
fn the_driver_waits_for_a_slow_card() {
    let (model, [mut a, _]) = pair();
    model.execute("slow 3");
    let driver = a.driver();
    driver.adopt_command_count();
    assert_eq!(driver.command(0, DestroyEq {}), Err(Status::InUse));
    assert_eq!(driver.command(0, Nop {}), Ok(()));
    model.execute("fail-command 1");
    assert_eq!(driver.command(0, Nop {}), Err(Status::Internal));
    assert_eq!(driver.command(0, Nop {}), Ok(()));
    assert!(driver.reset());
    driver.set_mailbox(driver.mailbox);
    assert_eq!(driver.command(0, DestroyEq {}), Err(Status::BadObject));
    assert_ne!(a.read(REGISTER_BAR, MAILBOX_HIGH), 0);
}

#[test]
fn a_dropped_interrupt_never_arrives() {
    let (model, [mut a, mut b]) = pair();
    model.execute("drop-interrupts 1");
    for (number, interrupts) in [(1, "0"), (2, "1")] {
        a.arm();
        a.run(0, Nop {});
        b.send(&frame(number, 60));
        a.receive();
        // A frame of its own takes the card through the step that sends the interrupt.
        a.send(&frame(0, 60));
        model.wait_for_status("interrupts", interrupts);
    }
    assert_eq!(a.interrupt.read().unwrap(), 1);
}

#[test]
fn dma_carries_a_queues_hint_and_steering_tags_only_when_enabled() {
    const TPH_CONTROL: usize = 0x158;
    let (model, [mut a, mut b]) = pair();
    for (mode, tph_control, tag, seen) in [
        (HintMode::None, 0, 0, "none"),
        (HintMode::Dca, 0, 7, "7"),
        (HintMode::Tph, 0, 8, "none"),
        (HintMode::Tph, 0x102, 9, "9"),
    ] {
        a.write(CONFIG, TPH_CONTROL, tph_control);
        let hint = CacheHint {
            mode: mode.raw(),
            tag,
            reserved: 0,
        };
        a.run(RECEIVE_CQ, HintCq { hint });
        model.execute("hints clear");
        b.send(&frame(0, 60));
        a.receive();
        assert_eq!(model.value("hints", "last"), seen);
    }
}
