// SPDX-License-Identifier: MIT

//! The card's view of the machine that it is plugged into.

use std::sync::atomic::AtomicU32;

/// A DMA that the host refused: unmapped memory, missing rights, or bus mastering off.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaError;

/// Names the cache which should take the data of a DMA write (§4.3).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tag {
    /// For legacy direct cache access.
    Dca(u16),
    /// A steering tag, which goes out only while the function's TPH requester is enabled.
    Tph(u16),
}

/// The tag on a DMA write, if any.
pub type CacheHint = Option<Tag>;

/// An indivisible operation on an aligned little-endian 64-bit word of host memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    /// Adds to the word, wrapping.
    FetchAdd(u64),
    /// Replaces the word.
    Swap(u64),
    /// Replaces the word if it holds `compare`.
    CompareSwap {
        /// What the word must hold.
        compare: u64,
        /// What it then becomes.
        swap: u64,
    },
}

/// The kinds of entry that the card writes to rings.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// A CQE.
    Completion,
    /// An EQE.
    Event,
}

/// How much the card checksums for each call of [`Host::prefetch`].
pub const PREFETCH_BYTES: usize = 1024;

/// The PCIe side of the card.
///
/// Accesses take effect in the order of the calls, as on PCIe: a processor that sees one write
/// sees every earlier one. Addresses and lengths come from the guest and may be anything.
pub trait Host {
    /// Fills `data` from host memory.
    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError>;

    /// Writes `data` to host memory. On failure a leading part may have been written.
    fn write(&mut self, address: u64, data: &[u8], hint: CacheHint) -> Result<(), DmaError>;

    /// Writes all of an entry but its stamp. To the bus this is a write like any other.
    fn write_entry(
        &mut self,
        _kind: Entry,
        address: u64,
        body: &[u8],
        hint: CacheHint,
    ) -> Result<(), DmaError> {
        self.write(address, body, hint)
    }

    /// Applies `operation` to the word at `address`, and returns what the word held before.
    fn atomic(&mut self, address: u64, operation: Atomic) -> Result<u64, DmaError>;

    /// Lets the host start to cache a later packet's memory, while the card is busy with an ICRC.
    fn prefetch(&self) {}

    /// Sends the MSI-X message of `vector`.
    fn interrupt(&mut self, vector: u16);

    /// The whole of BAR0, which the host writes while the card runs.
    fn doorbells(&self) -> &[AtomicU32];

    /// The same for BAR1, if the host ever writes there.
    fn push_window(&self) -> &[AtomicU32] {
        &[]
    }
}
