// SPDX-License-Identifier: MIT
//! `--allow-unsafe-dma` holds for one bind.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::tree::{Tree, ADDRESS, UNSAFE_DMA};

const BIND: &str = "sys/bus/pci/drivers/scenic_coyote_fork/bind";
const UNSAFE: &str = "bind CARD --layout fork --allow-unsafe-dma";

#[test]
fn the_parameter_is_set_only_while_the_driver_takes_the_card() {
    let tree = Tree::coyote();
    tree.driver("scenic_coyote_fork");
    // A pipe holds the program up at the point where the driver would run.
    tree.remove(BIND);
    let pipe = tree.path(BIND);
    assert!(Command::new("mkfifo")
        .arg(&pipe)
        .status()
        .unwrap()
        .success());
    let mut program = tree.command(UNSAFE).spawn().unwrap();
    let start = Instant::now();
    while tree.get(UNSAFE_DMA) != "Y" && start.elapsed() < Duration::from_secs(60) {
        thread::sleep(Duration::from_millis(5));
    }
    let during = tree.get(UNSAFE_DMA);
    assert_eq!(program.try_wait().unwrap(), None);
    assert_eq!(fs::read_to_string(pipe).unwrap().trim(), ADDRESS);
    assert!(program.wait().unwrap().success());
    assert_eq!([during, tree.get(UNSAFE_DMA)], ["Y", "N"]);
}

#[test]
fn a_failed_bind_clears_it_too() {
    let tree = Tree::coyote();
    tree.remove("modules/scenic_coyote/scenic_coyote_fork/bind");
    tree.refuses(UNSAFE, "scenic_coyote_fork/bind");
    assert_eq!(tree.get(UNSAFE_DMA), "N");
}

#[test]
fn the_administrators_own_setting_stays() {
    let tree = Tree::coyote();
    tree.set(UNSAFE_DMA, "Y");
    tree.succeeds(UNSAFE);
    assert_eq!(tree.get(UNSAFE_DMA), "Y");
}

#[test]
fn it_is_not_touched_without_the_option() {
    let tree = Tree::coyote();
    tree.remove(UNSAFE_DMA);
    tree.refuses(UNSAFE, "parameters/allow_unsafe_dma");
    tree.succeeds("bind CARD --layout fork");
}
