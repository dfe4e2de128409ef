// SPDX-License-Identifier: GPL-2.0

//! Where a device finds its peers on the bus.

use crate::{binding::Binding, bindings};
use core::ops::Range;
use kernel::prelude::*;

/// The places of the plain and the prefetchable memory window among a bus's resources.
const MEMORY_WINDOWS: [c_int; 2] = [
    bindings::PCI_BUS_MEM_WINDOW,
    bindings::PCI_BUS_PREF_MEM_WINDOW,
];

impl Binding {
    /// Whether a peer that the device can reach has published memory for the kernel's own
    /// peer-to-peer DMA, as NVMe controllers do. May sleep.
    pub fn reaches_peer_memory(&self) -> bool {
        // SAFETY: The device is valid, and the reference that the search takes is given back.
        unsafe {
            let provider = bindings::pci_p2pmem_find(self.raw_device());
            bindings::pci_dev_put(provider);
            !provider.is_null()
        }
    }

    /// The bus addresses in the memory windows of the topmost bridge above the device. They hold
    /// every BAR that it reaches without passing the root complex. Either may be empty.
    pub fn peer_windows(&self) -> Result<[Range<u64>; 2]> {
        // SAFETY: While the device is bound, the buses above it and their windows stay allocated.
        self.with_bound(|_| unsafe {
            let (mut bus, mut below_root) = ((*self.raw_pci()).bus, None);
            while !(*bus).parent.is_null() {
                (bus, below_root) = ((*bus).parent, Some(bus));
            }
            let window = |index| {
                let resource = bindings::pci_bus_resource_n(below_root?, index);
                // A window that has not been given addresses has no parent.
                if resource.is_null() || (*resource).parent.is_null() {
                    return None;
                }
                let mut region = bindings::pci_bus_region { start: 0, end: 0 };
                bindings::pcibios_resource_to_bus(bus, &mut region, resource);
                Some(region.start..region.end.saturating_add(1))
            };
            MEMORY_WINDOWS.map(|index| window(index).unwrap_or(0..0))
        })
    }
}
