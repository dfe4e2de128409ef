// SPDX-License-Identifier: MIT

//! Ways in which a test can make the card misbehave, or be another card.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::str::FromStr;
use std::time::Duration;

use crate::bar::Bar;

/// What the FPGA holds. All of them have the same PCI id and BARs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Design {
    /// The shell.
    #[default]
    Coyote,
    /// Something else altogether, as OpenNIC is.
    Foreign,
    /// Something else behind the same DMA core.
    Xdma,
    /// The static layer, and a shell that does not answer.
    Hung,
}

impl FromStr for Design {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "coyote" => Ok(Self::Coyote),
            "foreign" => Ok(Self::Foreign),
            "xdma" => Ok(Self::Xdma),
            "hung" => Ok(Self::Hung),
            _ => Err("the designs are coyote, foreign, xdma and hung"),
        }
    }
}

/// Where the closed DMA core ends a write whose data does not have the length that was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WriteEnd {
    /// At that length, if need be with the beats of the next packet.
    #[default]
    Length,
    /// At the end of the packet, if that comes first.
    Packet,
}

impl FromStr for WriteEnd {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "length" => Ok(Self::Length),
            "packet" => Ok(Self::Packet),
            _ => Err("a write ends with its length or its packet"),
        }
    }
}

/// The default is a card that behaves.
#[derive(Debug, Default)]
pub struct FaultInjection {
    /// What the registers look like.
    pub design: Design,
    /// What these registers read as, by BAR and offset.
    pub forged: BTreeMap<(Bar, u64), u64>,
    /// Commands stay in their FIFO.
    pub transmit_stalled: bool,
    /// Received frames stay in the SCU's FIFO.
    pub receive_stalled: bool,
    /// The length that the next [`Self::lies_left`] slot headers carry.
    pub false_length: u32,
    /// See [`Self::false_length`].
    pub lies_left: u64,
    /// How long after its header a frame lands.
    pub payload_delay: Duration,
    /// Whether the DMA core obeys the SCU's wrong byte mask, which cuts frames of 64 n + 63 bytes.
    pub short_tails: bool,
    /// It matters only once lengths and data are out of step.
    pub write_end: WriteEnd,
    /// So many of the next frames are damaged on the wire, and so have a bad FCS.
    pub bad_fcs_left: u64,
}

impl FaultInjection {
    /// What a register reads as, if not as itself.
    pub(crate) fn override_read(&self, bar: Bar, offset: u64) -> Option<u64> {
        let forged = self.forged.get(&(bar, offset)).copied();
        forged.or(match (self.design, bar) {
            (Design::Foreign, _) | (Design::Xdma, Bar::Static | Bar::Shell) => {
                Some(garbage(offset))
            }
            (Design::Hung, Bar::Shell) => Some(u64::MAX),
            _ => None,
        })
    }

    /// The frame as the MAC passes it on. The shell ignores the flag that marks a bad FCS.
    pub(crate) fn through_mac<'a>(&mut self, frame: &'a [u8]) -> Cow<'a, [u8]> {
        let mut frame = Cow::from(frame);
        if self.bad_fcs_left > 0 {
            self.bad_fcs_left -= 1;
            if let Some(byte) = frame.to_mut().last_mut() {
                *byte ^= 1;
            }
        }
        frame
    }

    pub(crate) fn reported_length(&mut self, len: usize) -> u32 {
        if self.lies_left == 0 {
            return len as u32;
        }
        self.lies_left -= 1;
        self.false_length
    }
}

/// Bits that look random and are the same at every read.
fn garbage(offset: u64) -> u64 {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    (!offset).wrapping_mul(GOLDEN_RATIO).rotate_left(29)
}
