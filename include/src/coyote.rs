// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The registers of the Coyote shell, for its driver and for `scenicctl`.
//!
//! The model of the shell does not use this map, so the tests hold each of the two to the other.
//! `Documentation/coyote-model.rst` has the sources.

pub mod shell;
pub mod static_layer;
pub mod vfpga;
pub mod xdma;

/// The PCI vendor of a U55C, U250 or U280 with the shell.
pub const VENDOR_ID: u16 = 0x10ee;
/// Its PCI device id. OpenNIC has it too.
pub const DEVICE_ID: u16 = 0x903f;
