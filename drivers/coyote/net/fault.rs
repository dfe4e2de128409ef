// SPDX-License-Identifier: GPL-2.0

//! The faults that stop the interface.

use kernel::{fmt, prelude::*};

/// Why the driver gives up on a running card.
pub(super) enum Fault {
    Dead,
    Count,
    LostStep(Sign),
    Stray(u64),
}

/// What shows that the SCU no longer pairs each frame with its own length and slot.
pub(super) enum Sign {
    NoHeader,
    ShortWrite,
    UnfinishedWrite,
}

impl Sign {
    fn text(&self) -> &'static str {
        match self {
            Self::NoHeader => "a slot starts without a header",
            Self::ShortWrite => "a frame is shorter than its header says",
            Self::UnfinishedWrite => "the ring's index does not match the count of frames",
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dead => f.write_str("the card is dead: it reads as all ones"),
            Self::Count => f.write_str("the card counts transfers that cannot have happened"),
            Self::LostStep(sign) => f.write_fmt(fmt!(
                "the SCU has lost step ({}), as it can when frames come back to back: \
                 see Documentation/coyote.rst for the cure",
                sign.text()
            )),
            Self::Stray(address) => f.write_fmt(fmt!(
                "the card reached for {address:#x}, outside the driver's buffers"
            )),
        }
    }
}
