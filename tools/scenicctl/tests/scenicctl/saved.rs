// SPDX-License-Identifier: MIT
//! Bindings that last across boots. A boot is a fresh tree with the file of an earlier one.

use crate::tree::{assert_has, Tree, ADDRESS, NEW_MAC, SAVED, UNSAFE_DMA};

const OPENNIC: &str = "shell = \"opennic\"\nmac = \"02:00:00:00:00:09\"";
const COYOTE: &str = "shell = \"coyote\"\nlayout = \"fork\"\nmac = \"02:00:00:00:00:09\"";
const MAC: &str = "CARD/net/eth7/address";

fn with_file(tree: Tree, text: &str) -> Tree {
    tree.set(SAVED, text);
    tree
}

#[test]
fn each_option_lasts() {
    let first = Tree::coyote();
    first.remove("CARD/iommu_group");
    let options = "--layout upstream --soft-roce --allow-unsafe-dma --mac 00:0a:35:00:00:07";
    let output = first.succeeds(&format!("bind CARD --persist {options}"));
    assert_has(
        &output,
        "0000:3b:00.0.toml, with the MAC address 00:0a:35:00:00:07",
    );
    assert_eq!(first.path("etc/scenicctl").read_dir().unwrap().count(), 1);

    let next = with_file(Tree::coyote(), &first.get(SAVED));
    next.remove("CARD/iommu_group");
    next.succeeds("restore CARD");
    assert_eq!(next.get("CARD/driver_override"), "scenic_coyote_upstream");
    assert_eq!(next.get(MAC), "00:0a:35:00:00:07");
    assert_eq!(next.get("sys/class/infiniband/rxe_eth7/parent"), "eth7");

    let next = with_file(Tree::coyote(), &first.get(SAVED));
    next.remove(UNSAFE_DMA);
    next.refuses("restore CARD", "parameters/allow_unsafe_dma");
}

#[test]
fn an_address_is_chosen_once() {
    let first = Tree::opennic();
    first.succeeds("bind CARD --persist");
    assert_has(&first.get(SAVED), NEW_MAC);
    assert_eq!(first.calls_of("ip"), [""; 0]);

    for line in ["restore CARD", "bind CARD --persist --soft-roce"] {
        let next = with_file(Tree::opennic(), &first.get(SAVED));
        next.set("netdev/eth7/address", "06:00:00:00:00:02");
        next.succeeds(line);
        assert_eq!(next.get(MAC), NEW_MAC);
        assert_has(&next.get(SAVED), NEW_MAC);
    }
}

#[test]
fn a_chosen_address_is_locally_administered() {
    let tree = Tree::opennic();
    tree.set("netdev/eth7/address", "00:0a:35:00:00:01");
    tree.succeeds("bind CARD --persist");
    let mac = tree.get(MAC);
    assert_eq!(u8::from_str_radix(&mac[..2], 16).unwrap() & 3, 2);
    assert_has(&tree.get(SAVED), &mac);
}

#[test]
fn soft_roce_from_an_earlier_command_is_saved_too() {
    let tree = Tree::opennic();
    tree.succeeds("bind CARD --persist");
    assert_has(&tree.get(SAVED), "soft-roce = false");
    tree.succeeds("bind CARD --soft-roce");
    tree.succeeds("bind CARD --persist");
    assert_has(&tree.get(SAVED), "soft-roce = true");
}

#[test]
fn a_binding_that_will_not_come_back_gets_a_warning() {
    let tree = Tree::coyote();
    tree.bind("scenic_coyote_fork", "scenic_coyote");
    assert_eq!(tree.run("bind CARD --persist").complaint, "");
    tree.remove("usr/lib/udev");
    tree.remove("CARD/iommu_group");
    let warnings = tree.run("bind CARD --persist").complaint;
    assert_has(&warnings, "80-scenicctl.rules is not installed");
    assert_has(&warnings, "unless the IOMMU is on");
}

#[test]
fn another_design_or_card_is_not_bound() {
    let (foreign, unread, other) = (Tree::coyote(), Tree::opennic(), Tree::opennic());
    foreign.patch("CARD/resource2", 0, &[0; 4]);
    unread.remove("CARD/resource0");
    other.set("CARD/vendor", "0x8086");
    for (tree, file, reason) in [
        (
            Tree::coyote(),
            OPENNIC,
            "holds Coyote, but its saved binding is for OpenNIC",
        ),
        (Tree::reconic(), OPENNIC, "holds RecoNIC"),
        (
            Tree::opennic(),
            COYOTE,
            "holds OpenNIC, but its saved binding is for Coyote",
        ),
        (Tree::native(), OPENNIC, "holds the native interface"),
        (foreign, COYOTE, "holds an unknown design (BAR 2 has 5 of"),
        (unread, COYOTE, "holds OpenNIC"),
        (other, OPENNIC, "has neither the id"),
    ] {
        let tree = with_file(tree, file);
        tree.refuses("restore CARD", reason);
        assert_eq!(tree.get("CARD/driver_override"), "(null)");
        assert_eq!(tree.calls(), [""; 0]);
    }
    Tree::opennic().refuses("restore CARD", "has no saved binding");
}

#[test]
fn udev_sets_the_address_without_waiting_for_itself() {
    let tree = with_file(Tree::opennic(), OPENNIC);
    tree.bind("scenic_opennic", "scenic_opennic");
    tree.succeeds("restore-mac CARD");
    assert_eq!(
        tree.calls(),
        ["ip link set dev eth7 address 02:00:00:00:00:09"]
    );
    tree.set(SAVED, COYOTE);
    tree.refuses("restore-mac CARD", "not bound as Coyote");
}

#[test]
fn only_forget_removes_the_file() {
    let tree = Tree::opennic();
    tree.succeeds("bind CARD --persist");
    assert_has(&tree.run("unbind CARD").complaint, "bound again at boot");
    assert!(tree.path(SAVED).exists());
    tree.set("CARD/driver/unbind", "");
    assert_eq!(tree.run("unbind CARD --forget").complaint, "");
    assert_eq!(tree.get("CARD/driver/unbind"), ADDRESS);
    assert!(!tree.path(SAVED).exists());
}

#[test]
fn a_file_can_be_forgotten_without_its_card() {
    let taken = Tree::opennic();
    taken.give_to("onic");
    for (tree, reason) in [(Tree::empty(), "no PCI device"), (taken, "not our driver")] {
        let tree = with_file(tree, "not even TOML");
        tree.succeeds("unbind CARD --forget");
        assert!(!tree.path(SAVED).exists());
        tree.refuses("unbind CARD --forget", reason);
    }
}

#[test]
fn a_file_may_come_from_any_editor() {
    let text = "\u{feff}# mine\r\n\r\n\tmac='02-00-00-00-00-0A'  # rack 4\r\nshell = \"opennic\"\r";
    let tree = with_file(Tree::opennic(), text);
    tree.succeeds("restore CARD");
    assert_eq!(tree.get(MAC), "02:00:00:00:00:0a");
}

#[test]
fn a_mistake_in_a_file_is_named_and_nothing_is_bound() {
    let plus = |line: &str| format!("{OPENNIC}\n{line}");
    for (text, reason) in [
        (
            plus("soft_roce = true"),
            ".toml:3: unknown field `soft_roce`",
        ),
        (
            plus("soft-roce = \"no\""),
            ".toml:3: invalid type: string \"no\"",
        ),
        (
            plus("mac = \"02:00:00:00:00:08\""),
            ".toml:3: duplicate key",
        ),
        (plus("layout = \"fork\""), "only Coyote has a layout"),
        (plus("allow-unsafe-dma = true"), "for Coyote alone"),
        (
            OPENNIC.replace("opennic", "reconic"),
            ".toml:1: unknown variant `reconic`, expected `coyote` or `opennic`",
        ),
        (OPENNIC.replace("opennic", "coyote"), "Coyote needs layout"),
        (
            OPENNIC.replace(":09", ""),
            ".toml:2: cannot use \"02:00:00:00:00\": it is not a MAC",
        ),
        (COYOTE.replace("fork", "spoon"), ".toml:2: the layouts are"),
        (
            "shell = opennic".into(),
            ".toml:1: string values must be quoted",
        ),
        ("shell = \"opennic\"".into(), ".toml: missing field `mac`"),
        ("#".repeat(1 << 20), "too large"),
    ] {
        let tree = with_file(Tree::opennic(), &text);
        tree.refuses("restore CARD", reason);
        tree.refuses("bind CARD --persist", "give --mac to replace it");
        assert_eq!(tree.calls(), [""; 0]);
        tree.succeeds("bind CARD --persist --mac 02:00:00:00:00:05");
        tree.succeeds("restore CARD");
    }
}

#[test]
fn a_write_that_fails_keeps_the_old_file() {
    let tree = with_file(Tree::opennic(), OPENNIC);
    tree.set("etc/scenicctl/.0000:3b:00.0.new/in-the-way", "");
    tree.refuses(
        "bind CARD --persist --mac 02:00:00:00:00:05",
        "cannot write",
    );
    assert_eq!(tree.get(SAVED), OPENNIC);
}
