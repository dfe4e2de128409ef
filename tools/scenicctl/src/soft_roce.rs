// SPDX-License-Identifier: MIT
//! The kernel's Soft-RoCE, which gives verbs to an interface that has none.

use crate::card::Shell;
use crate::host::{Host, Node};
use crate::interface::Interface;
use crate::Result;

/// The Soft-RoCE device on an interface, whoever added it.
pub fn find(host: &Host, netdev: &str) -> Option<Node> {
    let mut devices = host.at("/sys/class/infiniband").children().into_iter();
    devices.find(|device| device.at("parent").text().as_deref() == Some(netdev))
}

/// Adds the device unless it is there, and gives its name. The kernel loads `rdma_rxe` for it.
pub fn add(interface: &Interface) -> Result<String> {
    let Interface { host, name, .. } = interface;
    if let Some(device) = find(host, name) {
        return Ok(device.name());
    }
    // Unlike a number, this does not depend on the order in which cards are bound.
    let device = format!("rxe_{name}");
    let words = ["--", "link", "add", &device, "type", "rxe", "netdev", name];
    host.run("rdma", &words)?;
    Ok(device)
}

/// Removes the device, and tells whether there was one.
pub fn remove(interface: &Interface) -> Result<bool> {
    let Interface { host, name, .. } = interface;
    let Some(device) = find(host, name) else {
        return Ok(false);
    };
    host.run("rdma", &["--", "link", "delete", &device.name()])?;
    Ok(true)
}

/// What its user must know.
pub fn caveat(shell: Shell) -> String {
    let why = match shell {
        Shell::Coyote => "Coyote's own RDMA engine checks no keys, so it is not used",
        _ => "OpenNIC has no RDMA engine",
    };
    format!("Its verbs are not offloaded: the host's CPUs do all the work. {why}.")
}
