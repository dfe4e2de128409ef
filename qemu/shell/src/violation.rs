// SPDX-License-Identifier: MIT

//! What a driver must never make the shell do. The hardware reports none of it but the TLB miss.

use std::fmt;

use crate::bar::Bar;

/// Which way data moves, as the card sees host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the host to the card.
    Read,
    /// From the card to the host.
    Write,
}

/// One mistake of the driver. Its `Display` is a sentence that explains each field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Violation {
    TlbMiss {
        direction: Direction,
        address: u64,
        context: usize,
    },
    UnmappedMemory {
        direction: Direction,
        address: u64,
    },
    AddressTooWide {
        address: u64,
    },
    SplitBeat {
        address: u64,
    },
    CommandLost,
    UnservedCommand {
        why: &'static str,
    },
    WritebackUnset {
        array: &'static str,
    },
    Isolated {
        offset: u64,
    },
    NoRegister {
        offset: u64,
    },
    Reconfiguration,
    ForeignWrite {
        bar: Bar,
        offset: u64,
    },
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
        })
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::TlbMiss {
                direction,
                address,
                context,
            } => write!(
                f,
                "no TLB entry for a {direction} of {address:#x} in context {context}"
            ),
            Self::UnmappedMemory { direction, address } => {
                write!(f, "a DMA {direction} of {address:#x}, which is not mapped")
            }
            Self::AddressTooWide { address } => {
                write!(f, "the DMA address {address:#x} does not fit 44 bits")
            }
            Self::SplitBeat { address } => write!(
                f,
                "a transfer crosses a page from {address:#x}, which is no multiple of 64"
            ),
            Self::CommandLost => write!(f, "a command was lost, since the FIFO was full"),
            Self::UnservedCommand { why } => write!(f, "a command {why}"),
            Self::WritebackUnset { array } => {
                write!(f, "a writeback to the {array} array, whose base is 0")
            }
            Self::Isolated { offset } => {
                write!(f, "an access to {offset:#x} of BAR 4, which is isolated")
            }
            Self::NoRegister { offset } => {
                write!(
                    f,
                    "an access to {offset:#x} of BAR 4, where nothing answers"
                )
            }
            Self::Reconfiguration => write!(f, "a reconfiguration was started"),
            Self::ForeignWrite { bar, offset } => write!(
                f,
                "a write to {offset:#x} of BAR {} of a design that is no working shell",
                bar.index()
            ),
        }
    }
}
