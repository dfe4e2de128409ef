// SPDX-License-Identifier: MIT

//! Commands and the contexts that they load. Each gets a status, and a reset cures the card.

#![no_main]

use scenic_abi::command::Opcode;
use scenic_abi::registers::{HPDE_PROG_CTRL, MAGIC, MAGIC_VALUE};
use scenic_fuzz::harness::{policy_file, Fixture, Status, PD};
use scenic_fuzz::Input;

/// The least policy.
const EXIT: &[u8] = &[0x95, 0, 0, 0, 0, 0, 0, 0];
/// The first ones run an operator each.
const UNITS: u8 = 5;
/// A unit whose first register takes any value.
const PASS_THROUGH: u32 = 0;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Input(bytes);
    let mut fixture = Fixture::new(input.byte().into());
    fixture.net.a.srq(PD);
    fixture.net.a.load_policy(&policy_file(EXIT)).unwrap();
    let unit = u32::from(input.byte() % UNITS);
    fixture.net.a.set_registers(PASS_THROUGH, &[0]);
    fixture.net.through([Some(unit), None], |_| {});
    fixture.net.a.write(HPDE_PROG_CTRL, input.byte().into());
    let commands = fixture.net.a.trace.clone().unwrap();
    input.each_step(|input| {
        let (opcode, body) = &commands[input.below(commands.len())];
        let opcode = Opcode::from_raw(input.byte()).unwrap_or(*opcode);
        let start = opcode.start(input.byte().into()).unwrap();
        let node = &mut fixture.net.a;
        let mailbox = node.mailbox_bytes(1024);
        mailbox.fill(0);
        mailbox[..body.len()].copy_from_slice(body);
        input.damage(mailbox);
        assert_ne!(node.execute(opcode.register(), start), Status::Running);
        fixture.post();
        fixture.net.step();
    });
    assert!(fixture.net.a.reset());
    assert_eq!(fixture.net.a.read(MAGIC), MAGIC_VALUE);
});
