// SPDX-License-Identifier: MIT
//! Telling OpenNIC, RecoNIC and Coyote apart, with files for BARs.

use serde_json::{json, Value};

use crate::tree::{assert_has, Tree, ADDRESS};

const BIND: &str = "sys/bus/pci/drivers/scenic_opennic/bind";

fn listed_shell(tree: &Tree) -> Value {
    tree.json("list").1["cards"][0]["shell"].clone()
}

/// The BAR and the offset of each read of a probe.
fn reads(tree: &Tree) -> Vec<(u64, u64)> {
    let probe = tree.json("probe CARD").1;
    let place = |dump: &Value| {
        (
            dump["bar"].as_u64().unwrap(),
            dump["offset"].as_u64().unwrap(),
        )
    };
    probe["registers"]
        .as_array()
        .unwrap()
        .iter()
        .map(place)
        .collect()
}

/// Both `probe` and `bind` give the reason, and the card is left alone.
#[track_caller]
fn is_refused(tree: &Tree, reason: &str) {
    let (status, probe) = tree.json("probe CARD");
    assert_eq!(status, 2);
    assert_has(&probe["problem"].to_string(), reason);
    tree.refuses("bind CARD", reason);
    assert_eq!(tree.get("CARD/driver_override"), "(null)");
    assert_eq!(tree.calls(), [""; 0]);
}

#[test]
fn list_and_probe_name_each_design() {
    for (tree, name) in [
        (Tree::opennic(), "opennic"),
        (Tree::reconic(), "reconic"),
        (Tree::coyote(), "coyote"),
    ] {
        assert_eq!(listed_shell(&tree), name);
        assert_eq!(tree.json("probe CARD").1["design"], name);
    }
}

#[test]
fn probe_decodes_the_shell() {
    let tree = Tree::opennic();
    let (status, probe) = tree.json("probe CARD");
    let facts = json!({"built": "11-28 09:45", "qdma": 4, "queues": 512, "ports": 1, "port": 0});
    assert_eq!((status, &probe["opennic"]), (0, &facts));
    let of_coyote = ["xdma", "shell", "layouts", "problem"].map(|name| probe.get(name));
    assert_eq!(json!(of_coyote), json!([null, null, [], null]));
    assert!(of_coyote.iter().all(Option::is_some));
    assert_has(
        &tree.succeeds("probe CARD"),
        "    scenicctl bind 0000:3b:00.0\n",
    );
}

#[test]
fn nothing_is_read_where_nothing_may_answer() {
    let version = (2, 0x10_2000);
    assert!(reads(&Tree::reconic()).contains(&version));
    let tree = Tree::opennic();
    assert!(!reads(&tree).contains(&version));
    tree.register(0, 0, 0x1fc0_8006);
    assert_eq!(reads(&tree), [(0, 0)]);
}

#[test]
fn reconic_is_refused_with_the_reason() {
    is_refused(&Tree::reconic(), "runs RecoNIC, whose descriptors");
}

#[test]
fn other_designs_are_refused() {
    let tree = Tree::opennic();
    tree.register(2, 4, 0);
    is_refused(&tree, "BAR 2 holds no OpenNIC shell");
    assert_eq!(listed_shell(&tree), "unknown");
    tree.register(0, 0, 0x1234);
    is_refused(&tree, "starts with 0x00001234");
    tree.register(0, 0, u32::MAX);
    is_refused(&tree, "all ones");
    tree.bars([256 << 10, 0, 1 << 20, 0, 0, 0]);
    is_refused(&tree, "not OpenNIC's, and not Coyote's");
}

#[test]
fn the_second_function_needs_a_second_port() {
    let tree = Tree::opennic();
    tree.set("CARD/device", "0x913f");
    is_refused(&tree, "no second port");
    tree.register(2, 0xc024, 0x301);
    let facts = &tree.json("probe CARD").1["opennic"];
    assert_eq!((&facts["ports"], &facts["port"]), (&json!(2), &json!(1)));
    tree.succeeds("bind CARD");
    assert_eq!(tree.get(BIND), ADDRESS);

    let tree = Tree::coyote();
    tree.set("CARD/device", "0x913f");
    is_refused(&tree, "Coyote has no second function");
}

#[test]
fn bind_needs_no_option_and_takes_none_of_coyotes() {
    let tree = Tree::opennic();
    tree.refuses(
        "bind CARD --layout fork",
        "has OpenNIC, which has no layouts",
    );
    tree.refuses("bind CARD --allow-unsafe-dma", "for Coyote alone");
    assert_eq!(tree.succeeds("bind CARD"), "");
    assert_eq!(tree.calls(), ["modprobe scenic_opennic"]);
    assert_eq!(tree.get("CARD/driver_override"), "scenic_opennic");
    assert_eq!(tree.get(BIND), ADDRESS);

    tree.bind("scenic_opennic", "scenic_opennic");
    assert_eq!(listed_shell(&tree), "opennic");
    tree.succeeds("unbind CARD");
    assert_eq!(tree.get("CARD/driver/unbind"), ADDRESS);
    assert_eq!(tree.get("CARD/driver_override"), "");
}

#[test]
fn a_card_that_cannot_be_read_is_left_to_the_driver_that_its_bars_suggest() {
    let hindrances: [fn(&Tree); 2] = [
        |tree| tree.remove("CARD/resource0"),
        |tree| tree.patch("CARD/config", 4, &[0]),
    ];
    for hinder in hindrances {
        let tree = Tree::opennic();
        hinder(&tree);
        assert_eq!(listed_shell(&tree), "unknown");
        tree.succeeds("bind CARD");
        assert_eq!(tree.get(BIND), ADDRESS);
    }
}

#[test]
fn another_drivers_card_is_not_read() {
    let tree = Tree::opennic();
    tree.give_to("onic");
    assert_eq!(listed_shell(&tree), "unknown");
    tree.refuses("bind CARD", "onic has 0000:3b:00.0; unbind it first");
}
