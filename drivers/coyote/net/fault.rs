// SPDX-License-Identifier: GPL-2.0

//! The faults that stop the interface.

use kernel::{fmt, prelude::*};

/// Why the driver gives up on a running card.
pub(super) enum Fault {
    Dead,
    Count,
    OutOfStep,
    Stray(u64),
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dead => f.write_str("the card is dead: it reads as all ones"),
            Self::Count => f.write_str("the card counts transfers that cannot have happened"),
            Self::OutOfStep => f.write_str("the ring's index does not match the count of frames"),
            Self::Stray(address) => f.write_fmt(fmt!(
                "the card reached for {address:#x}, outside the driver's buffers"
            )),
        }
    }
}
