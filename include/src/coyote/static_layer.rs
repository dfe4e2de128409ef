// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The static layer, which stays in place when the shell is replaced.

use crate::mmio::{block, Array, ReadOnly};

/// Its BAR.
pub const BAR: u8 = 0;
/// The least size of that BAR.
pub const BAR_SIZE: u64 = 4 << 10;

block! {
    /// The start of the BAR.
    pub enum StaticLayer: [u32; 0x1000]
}

/// The number that the bitstream's builder gave it.
pub const PROBE: ReadOnly<StaticLayer, u32> = ReadOnly::at(0x00);
/// All of its registers. Reading changes none.
pub const ALL: Array<ReadOnly<StaticLayer, u32>> = Array::at(0x00, 17);
