// SPDX-License-Identifier: MIT

//! The address map of the shell's BAR.

use crate::bitstream::{Form, VFPGAS};
use crate::vfpga::Block;

const REGISTERS_END: u64 = 0x8000;
const VFPGAS_START: u64 = 0x10_0000;
const WIDE_BLOCKS_START: u64 = 0x100_0000;
const VFPGA_SIZE: u64 = 0x4_0000;
const BLOCK_SIZE: u64 = 0x1_0000;

/// What answers at an offset of [`Bar::Shell`].
pub enum Target {
    Registers,
    Vfpga(usize, Block),
}

/// Every target ignores the address bits above its last register, so it gets the offset as it is.
pub fn decode(offset: u64, form: Form) -> Option<Target> {
    let vfpga = |start: u64, block| {
        let number = usize::try_from(offset.checked_sub(start)? / VFPGA_SIZE).ok()?;
        (number < VFPGAS).then_some(Target::Vfpga(number, block))
    };
    match (offset, offset % VFPGA_SIZE / BLOCK_SIZE, form) {
        (..REGISTERS_END, ..) => Some(Target::Registers),
        (WIDE_BLOCKS_START.., _, Form::Wide) => vfpga(WIDE_BLOCKS_START, Block::Commands),
        (_, 0, _) => vfpga(VFPGAS_START, Block::LargeTlb),
        (_, 1, _) => vfpga(VFPGAS_START, Block::SmallTlb),
        (_, 2, _) => vfpga(VFPGAS_START, Block::Scu),
        (_, _, Form::Narrow) => vfpga(VFPGAS_START, Block::Commands),
        (_, _, Form::Wide) => None,
    }
}
