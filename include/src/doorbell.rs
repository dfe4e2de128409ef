// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Doorbell records in BAR0 (§5).

use crate::PAGE_SIZE;

/// The bytes in a record. Each EQ, CQ, QP and SRQ has one.
pub const RECORD_SIZE: usize = 16;

/// The records in a page.
pub const RECORDS_PER_PAGE: u32 = (PAGE_SIZE / RECORD_SIZE) as u32;

/// The 32-bit slots in a record.
pub const SLOTS_PER_RECORD: usize = RECORD_SIZE / size_of::<u32>();

/// One of a record's slots. Which ones exist depends on the kind of object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// A QP's send producer index.
    Send,
    /// A QP's or an SRQ's receive producer index.
    Receive,
    /// The producer index of an Ethernet QP's payload ring.
    Payload,
    /// An EQ's or a CQ's consumer index.
    Consumer,
    /// How often a CQ has been armed for any completion.
    ArmNext,
    /// How often a CQ has been armed for a solicited completion.
    ArmSolicited,
}

impl Slot {
    /// The slot's place in its record, in words.
    #[inline]
    pub const fn word(self) -> usize {
        match self {
            Self::Send | Self::Consumer => 0,
            Self::Receive | Self::ArmNext => 1,
            Self::Payload | Self::ArmSolicited => 2,
        }
    }
}

/// A record's number, counted from the start of BAR0.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    zerocopy_derive::FromBytes,
    zerocopy_derive::IntoBytes,
    zerocopy_derive::Immutable,
)]
#[repr(transparent)]
pub struct Record(pub u32);

describe!(Record, Integer { bits: u32::BITS });

impl Record {
    /// Record `position` of page `page`, if there can be such a record.
    #[inline]
    pub const fn new(page: u32, position: u32) -> Option<Self> {
        match page.checked_mul(RECORDS_PER_PAGE) {
            Some(first) if position < RECORDS_PER_PAGE => Some(Self(first + position)),
            _ => None,
        }
    }

    /// The page that holds the record.
    #[inline]
    pub const fn page(self) -> u32 {
        self.0 / RECORDS_PER_PAGE
    }

    /// The record's place among those of its page.
    #[inline]
    pub const fn position(self) -> u32 {
        self.0 % RECORDS_PER_PAGE
    }

    /// A slot's place in BAR0, in words.
    #[inline]
    pub const fn word(self, slot: Slot) -> usize {
        self.0 as usize * SLOTS_PER_RECORD + slot.word()
    }

    /// A slot's place in BAR0, in bytes.
    #[inline]
    pub const fn offset(self, slot: Slot) -> usize {
        self.word(slot) * size_of::<u32>()
    }

    /// A slot's place in the record's page, in bytes.
    #[inline]
    pub const fn offset_in_page(self, slot: Slot) -> usize {
        self.offset(slot) % PAGE_SIZE
    }
}
