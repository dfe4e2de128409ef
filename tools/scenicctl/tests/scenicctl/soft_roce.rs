// SPDX-License-Identifier: MIT
//! `bind --soft-roce` and `--mac`.

use crate::tree::{assert_has, Tree, ADDRESS};

const ADD: &str = "rdma -- link add rxe_eth7 type rxe netdev eth7";

#[test]
fn either_shell_gets_it_and_is_told_what_it_is() {
    for (tree, line, why) in [
        (Tree::opennic(), "bind CARD", "no RDMA engine"),
        (Tree::coyote(), "bind CARD --layout fork", "checks no keys"),
    ] {
        let output = tree.succeeds(&format!("{line} --soft-roce"));
        assert_has(&output, "rxe_eth7 is the kernel's Soft-RoCE on eth7");
        assert_has(&output, "not offloaded");
        assert_has(&output, why);
        assert_eq!(tree.calls().last().unwrap(), ADD);
        assert_eq!(tree.json("list").1["cards"][0]["rdma"], "rxe_eth7");

        // A bound card needs no layout, and gets no second device.
        tree.succeeds("bind CARD --soft-roce");
        assert_eq!(tree.calls_of("rdma"), [""; 0]);
        tree.succeeds("unbind CARD");
        assert_eq!(tree.calls(), ["rdma -- link delete rxe_eth7"]);
        assert_eq!(tree.get("CARD/driver/unbind"), ADDRESS);
    }
}

#[test]
fn another_interfaces_device_is_left_alone() {
    let tree = Tree::opennic();
    tree.set("sys/class/infiniband/rxe0/parent", "eth70");
    tree.succeeds("bind CARD --soft-roce");
    tree.succeeds("unbind CARD");
    assert_eq!(tree.calls_of("rdma"), [ADD, "rdma -- link delete rxe_eth7"]);
}

#[test]
fn the_address_is_set_first_and_a_new_one_gets_a_new_device() {
    let tree = Tree::opennic();
    tree.succeeds("bind CARD --soft-roce --mac 02-AA-00-00-00-01");
    assert_eq!(
        tree.calls()[2..],
        ["ip link set dev eth7 address 02:aa:00:00:00:01", ADD]
    );
    tree.succeeds("bind CARD --mac 02:aa:00:00:00:01");
    assert_eq!(tree.calls()[1..], [""; 0]);
    tree.succeeds("bind CARD --mac 02:aa:00:00:00:02");
    let change = "ip link set dev eth7 address 02:aa:00:00:00:02";
    assert_eq!(
        tree.calls()[1..],
        ["rdma -- link delete rxe_eth7", change, ADD]
    );
}

#[test]
fn an_odd_name_stays_one_word() {
    let tree = Tree::opennic();
    tree.rename("netdev/eth7", "netdev/-a;$b'");
    tree.succeeds("bind CARD --soft-roce");
    assert_eq!(tree.get("sys/class/infiniband/rxe_-a;$b'/parent"), "-a;$b'");
}

#[test]
fn a_failure_leaves_ethernet_and_saves_nothing() {
    let tree = Tree::opennic();
    tree.set("rdma-complaint", "error: Invalid argument");
    tree.refuses(
        "bind CARD --soft-roce --persist",
        "is bound, but lacks Soft-RoCE: rdma failed: error: Invalid argument",
    );
    assert_eq!(tree.get("CARD/driver/unbind"), "");
    assert!(!tree.path("etc/scenicctl").exists());
}

#[test]
fn a_device_that_cannot_be_removed_does_not_keep_the_card_bound() {
    let tree = Tree::opennic();
    tree.succeeds("bind CARD --soft-roce");
    tree.set("rdma-complaint", "error: Invalid argument");
    tree.succeeds("unbind CARD");
    assert_eq!(tree.get("CARD/driver/unbind"), ADDRESS);
}

#[test]
fn the_native_card_needs_none_of_this() {
    let tree = Tree::native();
    tree.refuses("bind CARD --soft-roce", "offloaded verbs of its own");
    tree.refuses("bind CARD --persist", "bound at each boot");
    tree.refuses("bind CARD --mac 02:00:00:00:00:02", "address of its own");
    assert_eq!(tree.calls(), [""; 0]);
}
