// SPDX-License-Identifier: MIT
//! `probe`, `peek` and `poke`, with files for BARs.

use serde_json::{json, Value};

use crate::tree::{assert_has, Tree};

/// Checks the problem that a probe finds, and gives the BARs that it read.
#[track_caller]
fn has_problem(tree: &Tree, words: &str) -> Vec<u64> {
    let (status, probe) = tree.json("probe CARD");
    assert_eq!(status, 2, "{probe:#}");
    assert_has(&probe["problem"].to_string(), words);
    let plain = tree.run("probe CARD").output;
    assert!(
        plain.contains("Problem: ") && !plain.contains("scenicctl bind"),
        "{plain}"
    );
    let dumps = probe["registers"].as_array().unwrap().iter();
    let mut bars = Vec::from_iter(dumps.map(|dump| dump["bar"].as_u64().unwrap()));
    bars.dedup();
    bars
}

fn suggested_layouts(tree: &Tree) -> Vec<String> {
    let output = tree.succeeds("probe CARD");
    let layouts = output
        .lines()
        .filter_map(|line| line.split_once("--layout "));
    layouts.map(|(_, layout)| layout.into()).collect()
}

#[test]
fn probe_decodes_the_shell() {
    let (status, probe) = Tree::coyote().json("probe CARD");
    assert_eq!((status, &probe["problem"]), (0, &Value::Null));
    assert_eq!(
        probe["bars"],
        json!([1 << 20, 0, 64 << 10, 0, 256 << 20, 0])
    );
    assert_eq!(probe["msix_vectors"], 32);
    assert_eq!(probe["xdma"], json!({"engines": 6, "running": 0}));
    let shell = json!({
        "static_probe": 0xff1ce, "shell_probe": 7, "vfpgas": 2, "dma_channels": 3,
        "wide_commands": true, "writeback": true, "host_streams": true, "card_memory": false,
        "partial_reconfiguration": false,
        "small_tlb": {"sets": 1024, "ways": 4, "page_bytes": 4096},
        "large_tlb": {"sets": 512, "ways": 2, "page_bytes": 2 << 20},
    });
    assert_eq!(probe["shell"], shell);
}

#[test]
fn probe_reads_the_registers_in_both_layouts() {
    let tree = Tree::coyote();
    let features = |layout: usize| {
        let reading = &tree.json("probe CARD").1["layouts"][layout];
        json!([reading["rdma"], reading["tcp"], reading["qsfp_port"]])
    };
    assert_eq!(suggested_layouts(&tree), ["fork"]);
    assert_eq!(
        [features(0), features(1)],
        [json!([true, false, 0]), json!([false, false, 0])]
    );

    for (offset, value) in [(0x20, 0x109), (0x30, 0), (0x38, 3), (0x40, 3)] {
        tree.shell_register(offset, value);
    }
    assert_eq!(suggested_layouts(&tree), ["upstream"]);
    assert_eq!(
        [features(0), features(1)],
        [json!([false, true, 0]), json!([true, true, 1])]
    );
    let dump =
        "BAR 4 0x0020: 0000000000000109 0000000000000000 0000000000000000 0000000000000003\n";
    assert_has(&tree.succeeds("probe CARD"), dump);
}

#[test]
fn probe_finds_faults_of_the_shell() {
    let cases: [(&[(u64, u64)], &str); 8] = [
        (&[(0x10, 0)], "claims 0 vFPGAs"),
        (&[(0x10, 16)], "claims 16 vFPGAs"),
        (&[(0x20, 0)], "EN_STRM=1"),
        (&[(0x18, 0x54c2_94aa)], "EN_AVX=1"),
        (&[(0x18, 0xffff_ffff)], "pages of 4 KiB"),
        (&[(0x58, 1)], "both layouts"),
        (&[(0x20, 5), (0x30, 2)], "both layouts"),
        (&[(0x20, 5), (0x38, 2)], "both layouts"),
    ];
    for (registers, words) in cases {
        let tree = Tree::coyote();
        for &(offset, value) in registers {
            tree.shell_register(offset, value);
        }
        has_problem(&tree, words);
    }
}

#[test]
fn probe_stops_at_the_first_sign_of_another_design() {
    let tree = Tree::coyote();
    tree.patch("CARD/resource4", 0, &[0xff; 0x400]);
    assert_eq!(has_problem(&tree, "the shell reads as all ones"), [2, 0, 4]);
    tree.patch("CARD/resource2", 0x1200, &[0; 4]);
    assert_eq!(has_problem(&tree, "5 of the shell's 6 XDMA engines"), [2]);
    tree.patch("CARD/config", 4, &[0]);
    assert!(has_problem(&tree, "0000:3b:00.0/enable").is_empty());
    tree.set("CARD/power/runtime_status", "suspended");
    assert!(has_problem(&tree, "power/control").is_empty());
    tree.bars([1 << 20, 0, 64 << 10, 0, 1 << 20, 0]);
    assert!(has_problem(&tree, "BAR 4 has 1 MiB").is_empty());
    tree.bars([1 << 20, 0, 64 << 10, 0, 0, 0]);
    assert!(has_problem(&tree, "there is no BAR 4").is_empty());
    tree.patch("CARD/config", 0, &[0xff; 256]);
    assert!(has_problem(&tree, "does not answer").is_empty());
}

#[test]
fn probe_refuses_what_it_must_not_read() {
    Tree::native().refuses("probe CARD", "native interface");
    let tree = Tree::coyote();
    tree.resize("CARD/resource4", 8);
    tree.refuses("probe CARD", "too short");
    tree.give_to("onic");
    tree.refuses("probe CARD", "onic has 0000:3b:00.0");
}

#[test]
fn peek_and_poke_reach_little_endian_words() {
    let tree = Tree::coyote();
    tree.give_to("scenic_coyote_fork");
    tree.resize("CARD/scu1", 64 << 10);
    tree.patch("CARD/scu1", 0xfff0, &[1, 2]);
    tree.succeeds("poke CARD 1 0xfff8 0xfedcba9876543210");
    assert_eq!(
        tree.succeeds("peek CARD 1 65520 2"),
        "0xfff0: 0x0000000000000201\n0xfff8: 0xfedcba9876543210\n"
    );
    let words = json!({"offset": 0xfff8, "values": ["fedcba9876543210"]});
    assert_eq!(tree.json("peek CARD 1 0xfff8"), (0, words));
}

#[test]
fn peek_and_poke_stay_in_another_scu() {
    let tree = Tree::coyote();
    tree.refuses("peek CARD 1 0", "not bound");
    tree.give_to("scenic_coyote_fork");
    tree.resize("CARD/scu1", 64 << 10);
    for (line, reason) in [
        ("poke CARD 0 8 0", "the network interface"),
        ("peek CARD 2 0", "no vFPGA 2"),
        ("poke CARD 1 4 0", "multiple of 8"),
        ("poke CARD 1 0x10000 0", "end at 0x10000"),
        ("peek CARD 1 0xfff8 2", "end at 0x10000"),
        (
            "peek CARD 1 0xfffffffffffffff8 0xffffffffffffffff",
            "end at 0x10000",
        ),
    ] {
        tree.refuses(line, reason);
    }
}
