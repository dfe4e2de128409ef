// SPDX-License-Identifier: MIT

//! Ways in which a test can make the card misbehave, or be another card.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::bar::Bar;

/// What the FPGA holds. Both have the same PCI id and BARs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Design {
    /// The stock shell.
    #[default]
    OpenNic,
    /// Only the registers that tell RecoNIC apart.
    RecoNic,
}

impl FromStr for Design {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name {
            "opennic" => Ok(Self::OpenNic),
            "reconic" => Ok(Self::RecoNic),
            _ => Err("the designs are opennic and reconic"),
        }
    }
}

/// A false value for the next few writes of a field.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lie {
    /// What the field is to hold.
    pub value: u16,
    /// How many more times.
    pub left: u64,
}

impl Lie {
    pub(crate) fn tell(&mut self, truth: u16) -> u16 {
        let Some(left) = self.left.checked_sub(1) else {
            return truth;
        };
        self.left = left;
        self.value
    }
}

/// An error that QDMA can be made to have. Queues count from the function's first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QdmaError {
    /// This queue's completion ring is full.
    Overflow(u16),
    /// A descriptor of this transmit queue cannot be fetched.
    Fetch(u16),
    /// A descriptor of this receive queue cannot be fetched.
    Completion(u16),
    /// This transmit queue hangs in silence, until its context is made anew.
    Stall(u16),
    /// A frame is not as long as the shell announced, which is fatal.
    Length,
    /// A bit flipped in a RAM, and was corrected.
    Ram,
}

/// The default is a card that behaves as its RTL does.
#[derive(Debug, Default)]
pub struct FaultInjection {
    /// What the registers look like.
    pub design: Design,
    /// What these registers read as, by BAR and offset.
    pub forged: BTreeMap<(Bar, u64), u32>,
    /// No transmit queue is served. A reset of QDMA ends it.
    pub transmit_stalled: bool,
    /// Context commands stay busy.
    pub commands_hang: bool,
    /// Resets never end.
    pub resets_hang: bool,
    /// The length in completions.
    pub length: Lie,
    /// The consumer index in the status records of transmit queues.
    pub consumer_index: Lie,
    /// Whether a frame that found no descriptor still gets its completion.
    pub orphan_completions: bool,
    /// Whether the adapter forgets the length of a frame that it discards, as it should.
    pub adapter_mended: bool,
}

impl FaultInjection {
    /// What a register reads as, if not as itself.
    pub(crate) fn override_read(&self, bar: Bar, offset: u64) -> Option<u32> {
        const ENGINES: u64 = 0x118;
        const STREAM_AND_MEMORY_MAPPED: u32 = 0x0003_0101;
        const RECONIC_VERSION: u64 = 0x10_2000;
        let forged = self.forged.get(&(bar, offset)).copied();
        forged.or(match (self.design, bar, offset) {
            (Design::RecoNic, Bar::Qdma, ENGINES) => Some(STREAM_AND_MEMORY_MAPPED),
            (Design::RecoNic, Bar::Shell, RECONIC_VERSION) => Some(0x1108_2022),
            _ => None,
        })
    }
}
