// SPDX-License-Identifier: GPL-2.0

//! Driver for the SCENIC programmable RoCEv2 SmartNIC.
//!
//! Section numbers refer to the card's specification in `Documentation/card/`. The lock order is
//! in `Documentation/safety.rst`.

#![deny(unsafe_code)]

mod clock;
mod compute;
mod congestion;
mod devlink;
mod function;
mod hints;
mod hw;
mod net;
mod verbs;

kernel::module_driver!(<T>, kext::pci::Adapter<T>, {
    type: Function,
    name: "scenic",
    description: "SCENIC programmable RoCEv2 SmartNIC",
    license: "GPL",
    params: {
        vectors: u32 {
            default: 0,
            description: "MSI-X vectors to ask for (default: one for each online CPU)",
        },
    },
});

use function::Function;
