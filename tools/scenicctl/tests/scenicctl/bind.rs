// SPDX-License-Identifier: MIT
//! What `bind` and `unbind` write to sysfs.

use crate::tree::{Tree, ADDRESS};

const OVERRIDE: &str = "CARD/driver_override";

#[test]
fn the_layout_names_the_driver() {
    for layout in ["fork", "upstream"] {
        let (tree, driver) = (Tree::coyote(), format!("scenic_coyote_{layout}"));
        tree.driver(&driver);
        tree.succeeds(&format!("bind CARD --layout {layout}"));
        assert_eq!(tree.get(OVERRIDE), driver);
        assert_eq!(
            tree.get(&format!("sys/bus/pci/drivers/{driver}/bind")),
            ADDRESS
        );
    }
}

#[test]
fn only_coyote_has_a_layout_and_it_must_be_given() {
    let tree = Tree::coyote();
    tree.refuses("bind CARD", "give --layout fork or --layout upstream");
    assert_eq!(tree.get(OVERRIDE), "(null)");
    Tree::native().refuses("bind CARD --layout fork", "no layouts");
}

#[test]
fn a_failure_puts_the_override_back() {
    let tree = Tree::coyote();
    tree.set(OVERRIDE, "vfio-pci");
    tree.remove("modules");
    tree.refuses("bind CARD --layout fork", "scenic_coyote_fork/bind");
    assert_eq!(tree.get(OVERRIDE), "vfio-pci");
    tree.set("modprobe-complaint", "Key was rejected by service");
    tree.refuses(
        "bind CARD --layout fork",
        "modprobe failed: Key was rejected",
    );
    assert_eq!(tree.get(OVERRIDE), "vfio-pci");
}

#[test]
fn another_driver_keeps_its_card() {
    let tree = Tree::coyote();
    tree.give_to("onic");
    tree.refuses("bind CARD --layout fork", "onic has 0000:3b:00.0");
    tree.refuses("unbind CARD", "onic has 0000:3b:00.0");
    assert_eq!(tree.get("CARD/driver/unbind"), "");
}

#[test]
fn a_bound_card_keeps_its_layout() {
    let tree = Tree::coyote();
    tree.give_to("scenic_coyote_fork");
    tree.succeeds("bind CARD --layout fork");
    tree.refuses("bind CARD --layout upstream", "unbind it first");
    assert_eq!(tree.get("CARD/driver/bind"), "");
}

#[test]
fn unbind_clears_only_our_override() {
    let tree = Tree::coyote();
    tree.set(OVERRIDE, "vfio-pci");
    tree.succeeds("unbind CARD");
    assert_eq!(tree.get(OVERRIDE), "vfio-pci");

    tree.give_to("scenic_coyote_fork");
    tree.set(OVERRIDE, "scenic_coyote_fork");
    tree.succeeds("unbind CARD");
    assert_eq!(tree.get("CARD/driver/unbind"), ADDRESS);
    assert_eq!(tree.get(OVERRIDE), "");
}
