// SPDX-License-Identifier: MIT

//! What a driver must never make the shell do.

use std::fmt;

use crate::bar::Bar;

/// One mistake of the driver. Its `Display` is a sentence that explains each field. Queues have
/// their absolute numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Violation {
    UnmappedRead { address: u64 },
    UnmappedWrite { address: u64 },
    NoRegister { offset: u64 },
    PartialWrite { bar: Bar, offset: u64 },
    WriteInReset { bar: Bar, offset: u64 },
    ForeignWrite { bar: Bar, offset: u64 },
    CommandBusy { offset: u64 },
    NoQueue { queue: usize },
    UnmappedDoorbell { function: usize, doorbell: usize },
    BadContext { queue: usize, why: &'static str },
    BadProducer { queue: usize, index: u16 },
    BadConsumer { queue: usize, index: u16 },
    NoVector { function: usize, vector: usize },
    OutsideRanges { queue: usize },
    WrongMetadata { length: usize, metadata: u16 },
    Runt { length: usize },
    Giant { length: usize },
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut write_to = |bar: Bar, offset: u64, why| {
            write!(f, "a write to {offset:#x} of BAR {} {why}", bar.index())
        };
        match *self {
            Self::PartialWrite { bar, offset } => write_to(bar, offset, "that is no whole word"),
            Self::WriteInReset { bar, offset } => write_to(bar, offset, "during its reset"),
            Self::ForeignWrite { bar, offset } => write_to(bar, offset, "of RecoNIC"),
            Self::CommandBusy { offset } => write_to(Bar::Qdma, offset, "while a command is busy"),
            Self::UnmappedRead { address } => {
                write!(f, "a DMA read of {address:#x}, which is not mapped")
            }
            Self::UnmappedWrite { address } => {
                write!(f, "a DMA write of {address:#x}, which is not mapped")
            }
            Self::NoRegister { offset } => {
                write!(
                    f,
                    "an access to {offset:#x} of BAR 2, where nothing answers"
                )
            }
            Self::NoQueue { queue } => write!(f, "a command for queue {queue}, which is not built"),
            Self::UnmappedDoorbell { function, doorbell } => write!(
                f,
                "function {function} rang its queue {doorbell}, which is not in its map"
            ),
            Self::BadContext { queue, why } => write!(f, "a context of queue {queue} {why}"),
            Self::BadProducer { queue, index } => {
                write!(f, "queue {queue} got the impossible producer index {index}")
            }
            Self::BadConsumer { queue, index } => {
                write!(f, "queue {queue} got the impossible consumer index {index}")
            }
            Self::NoVector { function, vector } => {
                write!(f, "function {function} has no vector {vector}")
            }
            Self::OutsideRanges { queue } => write!(
                f,
                "a frame on queue {queue}, which is in no function's range, blocks all others"
            ),
            Self::WrongMetadata { length, metadata } => {
                write!(
                    f,
                    "a frame of {length} bytes has {metadata} as its metadata"
                )
            }
            Self::Runt { length } => write!(f, "a frame of {length} bytes, which nothing pads"),
            Self::Giant { length } => write!(
                f,
                "a frame of {length} bytes does not fit the adapter, and blocks all others"
            ),
        }
    }
}
