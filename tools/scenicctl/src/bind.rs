// SPDX-License-Identifier: MIT
//! `scenicctl bind` and `unbind`. Neither takes a card from a driver that is not ours.

use crate::card::{Card, Shell};
use crate::coyote::Layout;
use crate::host::Host;
use crate::kernel_log::KernelLog;
use crate::pci::BUS;
use crate::Result;

pub fn bind(host: &Host, card: &Card, layout: Option<Layout>) -> Result {
    let (pci, address) = (&card.pci, card.pci.address);
    let driver = match (card.shell, layout) {
        (Shell::Native, None) => Ok(card.module().to_string()),
        (Shell::Native, Some(_)) => Err(format!("{address} has the native interface, which has no layouts")),
        (_, Some(layout)) => Ok(layout.driver()),
        (_, None) => Err(format!(
            "give --layout fork or --layout upstream; 'scenicctl probe {address}' helps to tell which"
        )),
    }?;
    match pci.driver() {
        Some(bound) if bound == driver => return Ok(()),
        Some(bound) => return Err(format!("{bound} has {address}; unbind it first").into()),
        None => {}
    }

    // With an earlier override still there, loading the module could bind another layout.
    let earlier = pci.driver_override();
    pci.set_driver_override(None)?;
    attach(host, card, &driver).or_else(|error| {
        pci.set_driver_override(earlier.as_deref())?;
        Err(error)
    })
}

fn attach(host: &Host, card: &Card, driver: &str) -> Result {
    let (pci, address) = (&card.pci, card.pci.address);
    let dir = host.at(BUS).at("drivers").at(driver);
    if !dir.exists() {
        host.run("modprobe", &[card.module()])?;
    }
    if card.shell != Shell::Native {
        pci.set_driver_override(Some(driver))?;
    } else if card.is_ours() {
        return Ok(());
    }

    // The write gives an errno at most. The driver's words are in the kernel's log.
    let log = KernelLog::from_now(host);
    let outcome = dir.at("bind").write(&address.to_string());
    let prefix = format!("{driver} {address}: ");
    let warnings = log.map_or_else(Vec::new, |log| log.warnings(&prefix));
    let Err(error) = outcome else {
        for warning in warnings {
            eprintln!("scenicctl: {driver} warns: {warning}");
        }
        return Ok(());
    };
    let refusal = warnings
        .iter()
        .find_map(|line| line.strip_prefix("refused: "));
    Err(match refusal.or(warnings.first().map(String::as_str)) {
        Some(cause) => format!("{driver} refused {address}: {cause}").into(),
        None => format!("{error}; see dmesg").into(),
    })
}

pub fn unbind(card: &Card) -> Result {
    let (pci, address) = (&card.pci, card.pci.address);
    match pci.driver() {
        Some(_) if card.is_ours() => pci.dir.at("driver/unbind").write(&address.to_string())?,
        Some(other) => return Err(format!("{other} has {address}, and is not our driver").into()),
        None => {}
    }
    // The next bitstream may have the other layout.
    match pci.driver_override() {
        Some(name) if name.starts_with(card.module()) => pci.set_driver_override(None),
        _ => Ok(()),
    }
}
