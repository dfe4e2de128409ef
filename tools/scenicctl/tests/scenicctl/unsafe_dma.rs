// SPDX-License-Identifier: MIT
//! `--allow-unsafe-dma` holds for one card and one bind.

use crate::tree::{Tree, SLOT};

const UNSAFE: &str = "bind CARD --layout fork --allow-unsafe-dma";
const LOAD: &str = "modprobe scenic_coyote allow_unsafe_dma=1";

fn unconfined() -> Tree {
    let tree = Tree::coyote();
    tree.set("sys/kernel/iommu_groups/12/type", "identity");
    tree
}

#[test]
fn the_permission_ends_with_the_binding() {
    let tree = unconfined();
    tree.succeeds(UNSAFE);
    assert_eq!(tree.calls(), [LOAD]);
    tree.succeeds("unbind CARD");
    assert_eq!(tree.calls(), ["rmmod scenic_coyote"]);
    tree.succeeds("bind CARD --layout fork");
    assert_eq!(tree.calls(), ["modprobe scenic_coyote"]);

    // An idle module is loaded again to give it the permission, and again to take that away.
    tree.succeeds(UNSAFE);
    assert_eq!(tree.calls(), ["rmmod scenic_coyote", LOAD]);
    tree.succeeds("bind CARD --layout fork");
    assert_eq!(
        tree.calls(),
        ["rmmod scenic_coyote", "modprobe scenic_coyote"]
    );
}

#[test]
fn a_failed_bind_takes_it_back() {
    let tree = unconfined();
    tree.remove("modules/scenic_coyote/scenic_coyote_fork/bind");
    tree.refuses(UNSAFE, "scenic_coyote_fork/bind");
    assert_eq!(tree.calls(), [LOAD, "rmmod scenic_coyote"]);
}

#[test]
fn it_is_not_given_where_it_is_not_needed() {
    let tree = Tree::coyote();
    tree.succeeds(UNSAFE);
    assert_eq!(tree.calls(), ["modprobe scenic_coyote"]);
}

#[test]
fn a_second_card_must_ask_for_itself() {
    let tree = unconfined();
    tree.succeeds(UNSAFE);
    tree.calls();
    // The first card is now the one at the other address.
    let first = format!("{SLOT}/0000:3c:00.0");
    tree.function(&first, 0x10ee, 0x903f);
    tree.link(
        &format!("{first}/driver"),
        "sys/bus/pci/drivers/scenic_coyote_fork",
    );
    tree.refuses("bind CARD --layout fork", "has no translating IOMMU");
    tree.succeeds(UNSAFE);
    tree.succeeds("unbind CARD");
    assert_eq!(tree.calls(), [""; 0]);
}
