// SPDX-License-Identifier: MIT
//! Whether the saved bindings will be restored at the next boot.

use super::Finding;
use crate::card::Card;
use crate::host::Host;
use crate::identity::Identity;
use crate::pci::Address;
use crate::saved::{self, Saved, DIR, RULE};

/// Nothing, for a card without a file.
pub fn check(host: &Host, card: &Card, identity: &Identity) -> Option<Finding> {
    let address = card.pci.address;
    let saved =
        match Saved::read(host, address).transpose()? {
            Ok(saved) => saved,
            Err(error) => return Some(Finding::error(
                error.to_string(),
                "The card will not be bound at boot. Correct the file, as scenicctl(8) describes.",
            )),
        };
    Some(if let Some(mismatch) = identity.mismatch(saved.shell) {
        Finding::warning(
            format!("the card {mismatch}"),
            "It will not be bound at boot. Program that design again, or save a new binding with \
             'scenicctl bind --persist'.",
        )
    } else if !saved::has_rule(host) {
        Finding::warning(
            format!("a binding is saved, but the udev rule {RULE} is not installed"),
            "Install the package scenicctl, or run 'make install'.",
        )
    } else {
        Finding::ok(format!(
            "the card is bound at boot, with the MAC address {}",
            saved.mac
        ))
    })
}

/// The files that belong to no card.
pub fn orphans(host: &Host) -> impl Iterator<Item = Finding> + '_ {
    host.at(DIR).children().into_iter().filter_map(|file| {
        let name = file.name();
        let stem = name.strip_suffix(".toml")?;
        let address = stem.parse::<Address>().ok();
        let Some(address) = address.filter(|address| address.to_string() == stem) else {
            return Some(Finding::warning(
                format!("{DIR}/{name} is never read"),
                "Name it after the card's address as 'scenicctl list' shows that.",
            ));
        };
        let why = Card::find(host, address).err()?;
        Some(Finding::warning(
            format!("{DIR}/{name} is a saved binding, but {why}"),
            format!(
                "If the card has moved, rename the file after its new address. If it is gone for \
                 good, run 'scenicctl unbind {address} --forget'."
            ),
        ))
    })
}
