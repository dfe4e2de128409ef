// SPDX-License-Identifier: MIT
//! The command line.

use crate::tree::{assert_has, Tree, VERSION};

#[test]
fn mistakes_get_one_line() {
    let tree = Tree::coyote();
    for (line, reason) in [
        ("", "a command is needed"),
        ("scan", "there is no command 'scan'"),
        ("list --all", "--all"),
        ("list eth0", "not a PCI address"),
        ("list CARD CARD", "unexpected argument"),
        ("list --layout fork", "list does not take --layout"),
        ("probe", "address is needed"),
        ("unbind CARD --json", "unbind does not take --json"),
        ("bind CARD --layout", "missing argument"),
        ("bind CARD --layout a", "the layouts are fork and upstream"),
        ("bind CARD --layout fork --layout upstream", "twice"),
        ("bind CARD --mac 02:00:00:00:00", "not a MAC address"),
        ("bind CARD --mac 02:00:00:00:00:+1", "not a MAC address"),
        ("bind CARD --mac 02:00:00:00:00:01;id", "not a MAC address"),
        ("bind CARD --mac 01:00:5e:00:00:01", "multicast"),
        ("bind CARD --mac 00:00:00:00:00:00", "zero"),
        (
            "bind CARD --mac 02:00:00:00:00:01 --mac 02:00:00:00:00:02",
            "twice",
        ),
        ("bind CARD --persist=no", "unexpected argument"),
        ("bind CARD --force", "bind does not take --force"),
        ("unbind CARD --persist", "unbind does not take --persist"),
        (
            "selftest CARD --mac 02:00:00:00:00:01",
            "selftest does not take --mac",
        ),
        ("peek CARD 1", "an offset is needed"),
        ("peek CARD 1 0 0", "at least 1"),
        ("poke CARD 1 0", "a value is needed"),
        ("poke CARD 1 0 0x10000000000000000", "too large"),
    ] {
        tree.refuses(line, reason);
    }
}

#[test]
fn tells_its_version() {
    assert_eq!(
        Tree::empty().succeeds("--version"),
        format!("scenicctl {VERSION}\n")
    );
}

#[test]
fn the_manual_has_every_command_and_check() {
    let manual = include_str!("../../scenicctl.8").replace(r"\-", "-");
    let tree = Tree::native();
    let usage = tree.succeeds("--help");
    let is_word = |word: &&str| word.starts_with(char::is_lowercase);
    let commands = Vec::from_iter(usage.lines().filter_map(|line| {
        let words = line.strip_prefix("  ")?.split(' ').take_while(is_word);
        Some(Vec::from_iter(words).join(" "))
    }));
    assert!(commands.contains(&"doctor".into()) && commands.contains(&"scu load".into()));
    for command in commands {
        assert_has(&manual, &format!(".B scenicctl {command}\n"));
    }
    for finding in tree.json("doctor").1["findings"].as_array().unwrap() {
        assert_has(
            &manual,
            &format!(".TP\n.B {}\n", finding["check"].as_str().unwrap()),
        );
    }
}
