// SPDX-License-Identifier: MIT

//! Scenarios and command lines as people write them.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::program::{simulator, STAR};

#[test]
fn a_mistake_is_named_with_its_line() {
    let flow = "[[flow]]\nname = 'more'\nfrom = 'source'\n";
    let event = "[[event]]\nat_us = 1\n";
    for (addition, line, reason) in [
        ("byts = 1", 17, "unknown field `byts`"),
        ("bytes = 0", 17, "0 is not between 1 and"),
        ("max_bytes = 5", 17, "below bytes"),
        ("pattern = 'ring'", 17, "unknown variant `ring`"),
        ("start_us = 1000", 17, "leaves nothing of duration_us"),
        ("interval_us = 0", 14, "raise interval_us"),
        ("qps = 8000", 14, "a card has at most"),
        (&format!("{flow}to = 'sunk'"), 20, "no host `sunk`"),
        (&format!("{flow}to = 'source'"), 20, "send to itself"),
        (event, 18, "either `switch`, or `host`"),
        (&format!("{event}switch = 'all rate'"), 19, "is not PORTS"),
        (
            &format!("{event}switch = 'all restore'\nrun = 'x'"),
            20,
            "no run `x`",
        ),
        ("[card]\nmtu = 1500", 18, "the MTU is one of"),
        ("[card]\npolicy = 'gone.o'", 18, "cannot read /dev/gone.o"),
        ("[card]\npolicy = 'null'", 18, "not an ELF object"),
        ("[card]\ntuning.gain = 1", 18, "`gain` is not one of"),
        ("[card]\ntuning.cnp_dscp = 64", 18, "not between 0 and 63"),
        ("[run.\"it's\"]", 17, "is no name"),
    ] {
        let message = simulator(&format!("{STAR}{addition}"), &[]).unwrap_err();
        assert!(
            message.contains(&format!("stdin:{line}: ")) && message.contains(reason),
            "{addition}: {message}"
        );
    }
}

#[test]
fn a_bad_option_is_refused() {
    for (option, reason) in [
        ("--run=x", "no run `x`, only default"),
        ("--set=cnp_dscp", "PARAMETER=NUMBER"),
        ("--set=cnp_dscp=64", "not between 0 and 63"),
        ("--seed=x", "invalid digit"),
    ] {
        let message = simulator(STAR, &[option]).unwrap_err();
        assert!(message.contains(reason), "{option}: {message}");
    }
}

#[test]
fn runs_keep_the_order_of_the_file() {
    let names = simulator(&format!("{STAR}[run.z]\n[run.a1]"), &["--list"]);
    assert_eq!(names.unwrap(), "z\na1\n");
}

#[test]
fn the_scenarios_of_the_project_and_of_the_manual_are_read() {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios")).unwrap();
    let texts = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let manual = include_str!("../../../../Documentation/fabric.rst");
    let example = &manual[manual.find("   duration_us =").unwrap()..];
    let example = example
        .lines()
        .take_while(|it| !it.starts_with(char::is_alphabetic));
    for text in texts.chain([Vec::from_iter(example).join("\n")]) {
        assert!(simulator(&text, &["--list"]).unwrap().lines().count() > 1);
    }
}

#[test]
fn an_oversize_scenario_is_refused() {
    let sparse = Path::new(env!("CARGO_TARGET_TMPDIR")).join("oversize.toml");
    fs::File::create(&sparse).unwrap().set_len(1 << 40).unwrap();
    let outputs = [&sparse, Path::new("/dev/zero")].map(|path| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scenic-simulator"));
        command.arg(path).output().unwrap()
    });
    fs::remove_file(sparse).unwrap();
    for output in outputs {
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains("at most 67108864 bytes"), "{message}");
        assert!(matches!(output.status.code(), Some(1 | 2)));
    }
}
