// SPDX-License-Identifier: MIT

//! Policies. Each is refused, or runs to its end on every event.

#![no_main]

use scenic_abi::registers::HPDE_PROG_CTRL;
use scenic_fuzz::harness::{cnp, policy_file, Net};
use scenic_fuzz::Input;

const INSTRUCTION: usize = 8;
const EXIT: [u8; INSTRUCTION] = [0x95, 0, 0, 0, 0, 0, 0, 0];
const HEAD: usize = 16;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // The head may damage the file, and the rest is its code.
    let (head, code) = bytes.split_at(bytes.len().min(HEAD));
    let code = &code[..code.len().min(4096) / INSTRUCTION * INSTRUCTION];
    let mut file = policy_file(&[code, &EXIT].concat());
    Input(head).damage(&mut file);

    let (mut net, qp, _) = Net::rc();
    if net.a.load_policy(&file).is_ok() {
        net.a.write(HPDE_PROG_CTRL, 1);
        net.a.receive(&cnp(qp));
        assert_eq!(net.a.congestion_counters().policy_runs, 2);
        net.post_write(qp, 8);
        net.steps(4);
        net.a.success(qp.cq);
    }
});
