// SPDX-License-Identifier: MIT
//! `list`, and the choice of cards.

use serde_json::json;

use crate::tree::{Tree, SLOT};

#[test]
fn shows_a_native_card() {
    let card = json!({
        "address": "0000:3b:00.0", "id": "1234:5ce1", "shell": "native", "driver": "scenic",
        "layout": null, "firmware": "2.7", "pcie": {"speed": 8.0, "width": 16}, "numa_node": 1,
        "netdev": "eth7", "state": "up", "mac": "02:00:00:00:00:01", "mtu": 9000, "rdma": "scenic_0",
    });
    assert_eq!(Tree::native().json("list"), (0, json!({"cards": [card]})));
}

#[test]
fn does_not_guess_what_an_unknown_design_is() {
    let tree = Tree::native();
    tree.function(&format!("{SLOT}/0000:3b:00.1"), 0x10ee, 0x903f);
    assert_eq!(
        tree.succeeds("list"),
        "ADDRESS       SHELL    DRIVER  FIRMWARE  PCIE        NODE  NETDEV  STATE  RDMA\n\
         0000:3b:00.0  native   scenic  2.7       8 GT/s x16  1     eth7    up     scenic_0\n\
         0000:3b:00.1  unknown  -       -         8 GT/s x16  -     -       -      -\n"
    );
    assert_eq!(tree.succeeds("list 3b:00.1").lines().count(), 2);
    assert_eq!(
        (tree.run("doctor").status, tree.run("doctor CARD").status),
        (1, 0)
    );
}

#[test]
fn shows_the_layout_of_a_bound_coyote_card() {
    let tree = Tree::coyote();
    tree.bind("scenic_coyote_upstream", "scenic_coyote");
    let card = &tree.json("list").1["cards"][0];
    assert_eq!(
        (&card["shell"], &card["layout"]),
        (&json!("coyote"), &json!("upstream"))
    );
}

#[test]
fn no_card_is_no_failure() {
    let tree = Tree::empty();
    assert_eq!(tree.succeeds("list"), "No card was found.\n");
    assert_eq!(tree.json("list"), (0, json!({"cards": []})));
}

#[test]
fn other_devices_are_refused() {
    let tree = Tree::native();
    for command in ["list", "doctor", "probe", "bind", "unbind", "selftest"] {
        tree.refuses(
            &format!("{command} 3a:00.0"),
            "has neither the id 1234:5ce1 nor 10ee:903f",
        );
        tree.refuses(
            &format!("{command} 99:00.0"),
            "there is no PCI device 0000:99:00.0",
        );
    }
}
