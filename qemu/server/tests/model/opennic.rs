// SPDX-License-Identifier: MIT
//! The OpenNIC shell, as vfio-user and the control socket show it.

use std::fs::{self, File};
use std::process::Command;

use vfio_user::Client;

use crate::guest::CONFIG;
use crate::process::{directory, wait_for, Model, PROGRAM};

const QDMA: u32 = 0;
const SHELL: u32 = 2;
/// With no wire named, the two ports are joined.
const TWO_PORTS: &str = "--card a,opennic=9600 --card b,function-of=0";

struct Function(Client);

impl Function {
    fn attach(model: &Model, socket: &str) -> Self {
        Self(Client::new(&model.path(socket)).unwrap())
    }

    fn read(&mut self, region: u32, offset: u64) -> u32 {
        let mut bytes = [0; 4];
        self.0.region_read(region, offset, &mut bytes).unwrap();
        u32::from_le_bytes(bytes)
    }

    fn write(&mut self, region: u32, offset: u64, value: u32) {
        let bytes = value.to_le_bytes();
        self.0.region_write(region, offset, &bytes).unwrap();
    }
}

#[test]
fn two_functions_share_one_shell_and_die_together() {
    let model = Model::start(TWO_PORTS);
    let [mut a, mut b] = ["a", "b"].map(|socket| Function::attach(&model, socket));
    assert_eq!(
        [a.read(CONFIG, 0), b.read(CONFIG, 0)],
        [0x903f_10ee, 0x913f_10ee]
    );
    assert_eq!([a.read(QDMA, 0x12c), b.read(QDMA, 0x12c)], [0, 1]);
    a.write(SHELL, 0x2000, 0x40_0008);
    assert_eq!(b.read(SHELL, 0x2000), 0x40_0008);
    assert_eq!(model.value("accesses", "register-writes"), "1");
    assert_eq!(model.value("card 1 accesses", "register-writes"), "0");

    model.execute("card 1 dead on");
    assert_eq!([a.read(QDMA, 0), b.read(QDMA, 0)], [u32::MAX; 2]);
    model.execute("dead off");
    assert_eq!(b.read(SHELL, 0x2000), 0);
    assert_eq!(model.value("status", "max-frame"), "9600");
}

#[test]
fn the_link_follows_the_cable_and_the_peers_fec() {
    let model = Model::start(TWO_PORTS);
    let mut card = Function::attach(&model, "a");
    model.execute("peer-fec off");
    card.write(SHELL, 0x8014, 1);
    wait_for(|| (card.read(SHELL, 0x8204) == 3).then_some(()));
    model.execute("bad-fcs 1");
    model.execute("inject 3 100");
    assert_eq!([0xb020, 0xb040].map(|at| card.read(SHELL, at)), [2, 1]);
    assert_eq!(model.value("status", "stale-lengths"), "1");

    model.execute("link down");
    assert_eq!(model.value("status", "aligned"), "off");
    model.execute("link up");
    wait_for(|| (card.read(SHELL, 0x8204) == 3).then_some(()));
    model.execute("peer-fec on");
    assert_eq!(model.value("status", "aligned"), "off");
}

#[test]
fn requests_reach_the_registers_or_say_why_not() {
    let model = Model::start("--card a,opennic=1518");
    let mut card = Function::attach(&model, "a");
    model.execute("error length");
    assert_eq!(card.read(QDMA, 0xaf8), 2);
    model.execute("forge 2 0x8024 0x302");
    model.execute("design reconic");
    assert_eq!(
        [0x8024, 0x10_2000].map(|at| card.read(SHELL, at)),
        [0x302, 0x1108_2022]
    );
    model.execute("reload 9600");
    assert_eq!(
        [card.read(QDMA, 0xaf8), card.read(SHELL, 0x8024)],
        [0, 0x301]
    );
    for (request, complaint) in [
        ("overflow 0", "no such queue"),
        ("stall queue 65535", "no such queue"),
        ("lie-length 65536", "16 bits"),
        ("forge 4 0 0", "0 and 2"),
        ("forge 0 0x40000 0", "no register"),
        ("inject 1 13", "from 14"),
        ("reload 1500", "1518 or 9600"),
        ("peer-fec maybe", "unknown request"),
    ] {
        let reply = model.ask(request);
        assert!(
            reply.starts_with("error:") && reply.contains(complaint),
            "{reply}"
        );
    }
}

#[test]
fn the_log_has_the_trace_and_the_violations_that_were_not_excused() {
    let directory = directory();
    let log = directory.as_path().join("log");
    let mut command = Command::new(PROGRAM);
    command.stderr(File::create(&log).unwrap());
    let model = Model::start_as(command, directory, "--card a,opennic=1518 --log debug");
    let mut card = Function::attach(&model, "a");
    card.write(SHELL, 0x2000, 7);
    model.execute("excuse on");
    card.read(SHELL, 0x3000);
    assert_eq!(model.value("violations", "count"), "2");
    let log = fs::read_to_string(log).unwrap();
    assert!(log.contains("card 0: BAR 2 write 0x02000 0x00000007\n"));
    assert!(log.contains("card 0: BAR 2 read 0x03000 0xffffffff\n"));
    assert_eq!(log.matches("error: card 0: violation: ").count(), 1);
}
