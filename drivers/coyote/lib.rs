// SPDX-License-Identifier: GPL-2.0

//! Ethernet driver for Alveo cards that run SCENIC's host-networking SCU on the Coyote shell.
//!
//! The shell's PCI id is shared with other designs, and its registers come in two layouts that no
//! register names. So the module matches no device by itself. It registers one PCI driver for each
//! layout, and the administrator names one of them in a card's `driver_override`.
//!
//! `Documentation/coyote.rst` has the hardware's hazards, and `coyote-model.rst` the sources.
//!
//! # Lock order
//!
//! That of [`kext::net`], then the shell's counters or the interrupt's route.

#![forbid(unsafe_code)]

mod card;
mod counters;
mod function;
mod memory;
mod net;
mod scu;
mod shell;
mod vfpga;
mod xdma;

use function::{Fork, Function, Unspecified, Upstream};
use kernel::{driver::Registration, prelude::*, InPlaceModule};
use kext::pci::Adapter;

module! {
    type: Drivers,
    name: "scenic_coyote",
    description: "SCENIC host networking on the Coyote shell",
    license: "GPL",
    alias: ["scenic_coyote_fork", "scenic_coyote_upstream"],
}

#[pin_data]
struct Drivers {
    #[pin]
    _fork: Registration<Adapter<Function<Fork>>>,
    #[pin]
    _upstream: Registration<Adapter<Function<Upstream>>>,
    /// Without it, an override that names only the module would fail without a word.
    #[pin]
    _unspecified: Registration<Adapter<Function<Unspecified>>>,
}

impl InPlaceModule for Drivers {
    fn init(module: &'static ThisModule) -> impl PinInit<Self, Error> {
        try_pin_init!(Self {
            _fork <- Registration::new(c"scenic_coyote_fork", module),
            _upstream <- Registration::new(c"scenic_coyote_upstream", module),
            _unspecified <- Registration::new(c"scenic_coyote", module),
        })
    }
}
