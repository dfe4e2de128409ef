// SPDX-License-Identifier: MIT

//! The programmable engine (§12.5), with policies that clang builds.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use scenic_abi::command::policy::PolicyRefusal::{self, *};
use scenic_abi::command::policy::{WritePolicy, MAX_POLICY_SIZE};
use scenic_abi::registers::HPDE_PROG_CTRL;
use scenic_card::roce::telemetry::{add_hop, Hop, HEADER_BYTES};

use crate::harness::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tools/examples/policy");

fn compile(source: &str) -> Vec<u8> {
    let mut clang = Command::new("clang")
        .args("-target bpf -mcpu=v2 -O2 -g -c -x c - -o - -I".split(' '))
        .arg(EXAMPLES)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("clang");
    let mut input = clang.stdin.take().unwrap();
    writeln!(input, "#include \"scenic_policy.h\"\n{source}").unwrap();
    drop(input);
    let output = clang.wait_with_output().unwrap();
    assert!(output.status.success(), "{source}");
    output.stdout
}

fn function(body: &str) -> Vec<u8> {
    compile(&format!(
        "u32 policy(struct scenic_policy *qp) {{ {body} }}"
    ))
}

fn assemble(text: &str) -> Vec<u8> {
    policy_file(&rbpf::assembler::assemble(&text.replace(';', "\n")).unwrap())
}

fn running(file: &[u8]) -> (Net, Qp) {
    let (mut net, qp, _) = Net::rc();
    net.a.load_policy(file).unwrap();
    net.a.write(HPDE_PROG_CTRL, 1);
    (net, qp)
}

/// The rate in Mbit/s once the QP has sent a packet.
fn rate_after_a_write(net: &mut Net, qp: Qp) -> u32 {
    net.post_write(qp, 8);
    net.run_for(Duration::from_micros(20));
    net.a.success(qp.cq);
    net.a.flow(qp).rate_kbps / 1000
}

fn report_queue(net: &mut Net, queued_bytes: u32) {
    net.switch = Some(Box::new(move |_, _, frame| {
        let end = frame.len() - HEADER_BYTES;
        add_hop(
            frame,
            end,
            Hop {
                queued_bytes,
                ..Hop::default()
            },
        );
    }));
}

#[test]
fn the_example_follows_cnps_telemetry_and_its_timer() {
    let (mut net, qp) = running(&compile("#include \"aimd.c\""));
    report_queue(&mut net, 1000);
    assert_eq!(rate_after_a_write(&mut net, qp), 100_000);
    net.a.receive(&cnp(qp));
    assert_eq!(net.a.flow(qp).rate_kbps, 87_500_000);
    net.run_for(Duration::from_micros(110));
    assert_eq!(net.a.flow(qp).rate_kbps, 87_900_000);
    report_queue(&mut net, 100_000);
    assert_eq!(rate_after_a_write(&mut net, qp), 76_913);
    net.run();
    assert_eq!(
        (net.a.flow(qp).rate_kbps, net.run_until_idle()),
        (100_000_000, None)
    );
}

#[test]
fn a_policy_has_state_for_each_qp_and_sets_a_window() {
    let (mut net, qp) = running(&function(
        "qp->window = 3000; qp->state[7] += qp->acked_bytes + qp->rtt_ns; return qp->state[7] + qp->qp;",
    ));
    let (other, peer) = (net.a.qp(QpType::Rc), net.b.qp(QpType::Rc));
    net.connect(other, peer, |_| {});
    net.filter = Box::new(|side, _| Verdict::Delay(side as u32));
    // A frame has 82 bytes, and its ACK takes a microsecond.
    let rates = [qp, other, qp].map(|qp| rate_after_a_write(&mut net, qp));
    assert_eq!(rates, [1082 + 2, 1082 + 3, 2 * 1082 + 2]);
    net.filter = Box::new(|_, _| Verdict::Drop);
    net.post_write(qp, 10 << 10);
    net.run_for(Duration::from_millis(1));
    assert_eq!(
        (
            net.sent_by(A).count(),
            net.a.congestion_counters().policy_runs
        ),
        (3 + 3, 5)
    );
}

#[test]
fn the_register_switches_between_the_policy_and_the_algorithm() {
    let (mut net, qp) = running(&assemble("mov r0, 5000; exit"));
    for (runs, rate) in [(1, 5000), (0, 100_000), (1, 5000)] {
        net.a.write(HPDE_PROG_CTRL, runs);
        assert_eq!(rate_after_a_write(&mut net, qp), rate);
    }
    net.a.load_policy(&assemble("mov r0, 0; exit")).unwrap();
    assert_eq!(
        rate_after_a_write(&mut net, qp),
        Tuning::INITIAL.min_rate_mbps
    );
}

#[test]
fn a_bad_policy_is_refused_with_its_reason_and_the_old_one_runs_on() {
    const NONE: u32 = u32::MAX;
    let (mut net, qp) = running(&assemble("mov r0, 5000; exit"));
    let mut refusal = |file: &[u8]| net.a.load_policy(file).unwrap_err();
    let mut foreign = assemble("exit");
    foreign[18] = 62;
    for file in [&[], &b"#!/bin/sh"[..], &foreign, &policy_file(&[0x95; 7])] {
        assert_eq!(refusal(file), (NotElf, NONE));
    }
    assert_eq!(refusal(&policy_file(&[])), (NoProgram, NONE));
    assert_eq!(refusal(&policy_file(&[0; 8 * 4097])), (TooLong, NONE));
    let mistakes: [(&str, PolicyRefusal); 3] = [
        (
            "static u32 total; return total += qp->acked_bytes;",
            Relocation,
        ),
        (
            "while (*(volatile u32 *)&qp->event) qp->window++; return 1;",
            Loop,
        ),
        ("return qp->state[qp->event];", BadAccess),
    ];
    for (body, reason) in mistakes {
        assert_eq!(refusal(&function(body)).0, reason, "{body}");
    }
    for (text, reason, at) in [
        ("exit; exit", NoProgram, 1),
        ("mov r0, 1; ja -2", Loop, 1),
        ("mov r0, 1; jeq r0, 1, -1; exit", Loop, 1),
        ("mov r0, 1", BadJump, 0),
        ("jeq r0, 1, +1; exit", BadJump, 0),
        ("jeq r0, 1, +1; lddw r0, 1; ja +0; exit", BadInstruction, 2),
        ("call 1; exit", Call, 0),
        ("add32 r0, 1; exit", BadInstruction, 0),
        ("mov r10, 1; exit", BadInstruction, 0),
        ("ldxw r0, [r1+229]; exit", BadAccess, 0),
        ("stb [r1-1], 0; exit", BadAccess, 0),
        ("stb [r10+0], 0; exit", BadAccess, 0),
        ("stb [r10-513], 0; exit", BadAccess, 0),
        ("ldxb r0, [r2+0]; exit", BadAccess, 0),
        (
            "jeq r0, 1, +1; add r1, 232; ldxb r0, [r1+0]; exit",
            BadAccess,
            2,
        ),
        (
            "jeq r0, 1, +1; mov r1, 0; ldxb r0, [r1+0]; exit",
            BadAccess,
            2,
        ),
        ("mov r0, r1; exit", BadAccess, 1),
        ("stxdw [r1+168], r10; exit", BadAccess, 0),
        ("stxdw [r10-8], r1; ldxw r0, [r10-4]; exit", BadAccess, 1),
        (
            "stxdw [r10-8], r1; stb [r10-8], 0; ldxdw r1, [r10-8]; ldxb r0, [r1+0]; exit",
            BadAccess,
            3,
        ),
    ] {
        assert_eq!(refusal(&assemble(text)), (reason, at), "{text}");
    }
    assert_eq!(rate_after_a_write(&mut net, qp), 5000);
}

#[test]
fn spilled_pointers_and_backward_jumps_without_a_loop_are_taken() {
    let text =
        "stxdw [r10-8], r1; ja +2; ldxw r0, [r2+12]; exit; ldxdw r2, [r10-8]; add r2, 4; ja -5";
    let (mut net, qp) = running(&assemble(text));
    assert_eq!(rate_after_a_write(&mut net, qp), 100_000);
}

#[test]
fn pieces_come_in_order_and_within_the_limit() {
    let mut node = Node::new(A);
    let mut write = |offset, length| {
        node.command(
            0,
            WritePolicy {
                offset,
                length,
                ..Default::default()
            },
        )
    };
    assert_eq!([write(0, 513), write(8, 8)], [Err(Status::BadField); 2]);
    for offset in (0..MAX_POLICY_SIZE as u32).step_by(512) {
        write(offset, 512).unwrap();
    }
    assert_eq!(write(MAX_POLICY_SIZE as u32, 1), Err(Status::BadField));
}

/// The interpreter checks each access too, and a run that it cuts short is not counted.
#[test]
fn a_damaged_policy_is_refused_or_runs_to_its_end() {
    let example = compile("#include \"aimd.c\"");
    let (mut net, qp) = running(&example);
    let (mut rng, mut loaded) = (fastrand::Rng::with_seed(8), 0);
    net.a.trace = None;
    for _ in 0..2000 {
        let mut file = example.clone();
        for _ in 0..rng.usize(1..4) {
            // The code follows the ELF header.
            let end = [500, file.len()][rng.usize(..2)];
            file[rng.usize(..end)] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
        }
        if net.a.load_policy(&file).is_ok() {
            loaded += 1;
            let before = net.a.congestion_counters().policy_runs;
            net.a.receive(&cnp(qp));
            assert_eq!(net.a.congestion_counters().policy_runs, before + 2);
        }
    }
    assert!((200..1800).contains(&loaded), "{loaded}");
}
