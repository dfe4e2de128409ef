// SPDX-License-Identifier: GPL-2.0 OR MIT

//! What the driver, the provider and the card agree on.
//!
//! Section numbers refer to the specification in `Documentation/card/`. Every layout is plain
//! data that any bit pattern fills, so a reader copies it once and then checks the copy.
//!
//! [`coyote`] and [`opennic`] are about other cards: they have the registers of those two shells.

// Kbuild supplies `no_std` itself.
#![cfg_attr(not(MODULE), no_std)]
#![forbid(unsafe_code)]

#[cfg(target_endian = "big")]
compile_error!("the card's layouts are little-endian, and are declared with native integers");

#[macro_use]
mod macros;

pub mod command;
pub mod coyote;
pub mod cqe;
pub mod doorbell;
pub mod encode;
pub mod eqe;
pub mod image;
pub mod memory;
pub mod mmio;
pub mod opennic;
pub mod push;
pub mod reduce;
pub mod registers;
pub mod ring;
#[cfg(not(MODULE))]
pub mod shape;
pub mod uverbs;
pub mod wqe;

/// The size of a doorbell page, a ring's page, a page list's page and the mailbox.
pub const PAGE_SIZE: usize = 1 << PAGE_SHIFT;

/// The base-2 logarithm of [`PAGE_SIZE`].
pub const PAGE_SHIFT: u8 = 12;

/// An Ethernet address, in wire order.
pub type Mac = [u8; 6];

/// An IPv6 address, or an IPv4 address mapped to one, in wire order.
pub type Gid = [u8; 16];

/// Data with a fixed layout and no padding, for which any bytes are a value.
pub trait Layout: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable + Copy {}

impl<T: zerocopy::FromBytes + zerocopy::IntoBytes + zerocopy::Immutable + Copy> Layout for T {}
