// SPDX-License-Identifier: MIT
//! Alveo cards that run the Coyote shell.

pub mod probe;
mod registers;
pub mod scu;

use scenic_abi::coyote::{shell, DEVICE_ID, VENDOR_ID};
use serde::{Deserialize, Serialize, Serializer};

use crate::pci::{Device, Id};

pub const MODULE: &str = "scenic_coyote";
/// The id of a U55C, U250 or U280 with the shell. OpenNIC has it too.
pub const ID: Id = Id(VENDOR_ID, DEVICE_ID);

/// Where the shell's registers are. The module has a PCI driver for each.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Layout(shell::Layout);

impl Layout {
    pub const ALL: [Self; 2] = [Self(shell::Layout::Fork), Self(shell::Layout::Upstream)];

    pub fn bound_to(device: &Device) -> Option<Self> {
        let driver = device.driver()?;
        Self::ALL
            .into_iter()
            .find(|layout| layout.driver() == driver)
    }

    pub fn name(self) -> &'static str {
        self.0.name()
    }

    pub fn driver(self) -> String {
        format!("{MODULE}_{}", self.name())
    }
}

impl Serialize for Layout {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

impl std::str::FromStr for Layout {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|layout| layout.name() == name);
        found.ok_or("the layouts are fork and upstream")
    }
}

impl TryFrom<String> for Layout {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse()
    }
}
