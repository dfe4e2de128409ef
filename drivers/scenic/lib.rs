// SPDX-License-Identifier: GPL-2.0

//! Driver for the SCENIC programmable RoCEv2 SmartNIC.

#![deny(unsafe_code)]

use kernel::{pci, prelude::*, sync::Arc};
use kext::{binding::Binding, pci::Pause};

struct Scenic;

kernel::pci_device_table!(
    PCI_TABLE,
    (),
    [(kext::pci::device_id(0x1234, 0x5ce1), ())]
);

impl kext::pci::Driver for Scenic {
    const ID_TABLE: pci::IdTable<()> = &PCI_TABLE;
    const DMA_BITS: u32 = 64;

    fn probe(binding: &Arc<Binding>) -> Result<Self> {
        binding.log_link_status();
        Ok(Self)
    }

    fn pause(&self, _why: Pause) {}

    fn resume(&self) -> Result {
        Ok(())
    }
}

kernel::module_driver!(<T>, kext::pci::Adapter<T>, {
    type: Scenic,
    name: "scenic",
    description: "SCENIC programmable RoCEv2 SmartNIC",
    license: "GPL",
});
