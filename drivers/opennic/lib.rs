// SPDX-License-Identifier: GPL-2.0

//! Ethernet driver for Alveo cards that run AMD's OpenNIC shell.
//!
//! The shell's PCI id is shared with other designs, so the module matches no device by itself. The
//! administrator names it in a function's `driver_override`. Each function serves one port.
//!
//! [`hw`] programs the card, and [`net`] makes an interface of it. `Documentation/opennic.rst` has
//! the hardware's hazards, and `opennic-model.rst` the sources.
//!
//! # Lock order
//!
//! RTNL, a port's state, the set of channels, the two locks of the registers that the functions
//! share.

#![forbid(unsafe_code)]

mod hw;
mod net;

use hw::Card;
use kernel::{device_id::IdArray, pci::IdTable, prelude::*, sync::Arc};
use kext::{binding::Binding, pci};
use net::Ethernet;

kernel::module_driver!(<T>, pci::Adapter<T>, {
    type: Function,
    name: "scenic_opennic",
    description: "Ethernet on AMD's OpenNIC shell",
    license: "GPL",
});

/// A bound function.
struct Function {
    ethernet: Ethernet,
    card: Arc<Card>,
}

impl pci::Driver for Function {
    const ID_TABLE: IdTable<()> = &IdArray::new_without_index([]);
    const DMA_BITS: u32 = 64;

    fn probe(binding: &Arc<Binding>) -> Result<Self> {
        let card = Card::probe(binding)?;
        let ethernet = Ethernet::register(&card)?;
        binding.log_link_status();
        Ok(Self { ethernet, card })
    }

    fn pause(&self) {
        self.ethernet.interface.pause();
    }

    fn resume(&self) -> Result {
        self.ethernet.interface.resume().inspect_err(|error| {
            let device = self.card.device();
            dev_err!(device, "cannot start the port again: {:?}\n", error);
        })
    }
}
