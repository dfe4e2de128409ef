// SPDX-License-Identifier: MIT

//! The address map of BAR 2 (`system_config_address_map.sv` and the crossbars below it).

/// What most of the shell's own blocks give for an offset that they do not decode.
pub const UNDECODED: u32 = 0xdead_beef;

/// What answers at an offset. The number is that of a port or function.
#[derive(Clone, Copy)]
pub enum Target {
    System,
    Function(usize),
    Cmac(usize),
    Adapter(usize),
    /// A block that ignores writes, and reads as this.
    Constant(u32),
}

/// Gives the target and the offset within it, or `None` where a crossbar has no block.
pub fn decode(offset: u64, ports: usize) -> Option<(Target, u32)> {
    let offset = u32::try_from(offset).ok()?;
    // `axi_lite_slave.sv` stands where a block is missing, and echoes the address after a tag.
    let placeholder = |tag: u32, size: u32| Target::Constant((tag << 16) | (offset % size));
    let (port, page) = (usize::from(offset >= 0xc000), offset % 0x1000);
    let target = match offset {
        0x0000..0x1000 => Target::System,
        0x1000..0x2000 => Target::Function(0),
        0x2000..0x3000 if ports > 1 => Target::Function(1),
        0x5000..0x6000 => Target::Constant(UNDECODED),
        0xc000..0xf000 if ports == 1 => placeholder(0xc100, 0x2000),
        0xf000..0x1_0000 if ports == 1 => placeholder(0xc100, 0x1000),
        0x8000..0xa000 | 0xc000..0xe000 => return Some((Target::Cmac(port), offset % 0x2000)),
        0xa000..0xb000 => placeholder(0xc028, 0x1000),
        0xe000..0xf000 => placeholder(0xc128, 0x1000),
        0xb000..0xc000 | 0xf000..0x1_0000 => Target::Adapter(port),
        0x10_0000..0x10_0080 => placeholder(0xb000, 0x1000),
        0x20_0000..0x20_1000 => placeholder(0xb001, 0x1000),
        // The system monitor, card management and flash are there, but not modelled.
        0x1_0000..0x1_2000 | 0x30_0000..0x34_1000 => Target::Constant(0),
        _ => return None,
    };
    Some((target, page))
}
