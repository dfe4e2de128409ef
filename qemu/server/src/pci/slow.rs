// SPDX-License-Identifier: MIT
//! Devices that the card's writes reach as late as PCIe allows. The card's own tests use this too.

use std::collections::{BTreeMap, VecDeque};

use scenic_abi::PAGE_SHIFT;

/// The writes that can be under way to one device. Another makes the oldest land.
const MOST_HELD: usize = 4096;

/// Holds the writes to some pages back until a read of the same device flushes them.
///
/// An access belongs to the device of its first byte. Its methods are given `land`, which writes to
/// the memory itself.
#[derive(Default)]
pub struct SlowDevices {
    /// The device of each page, as an index of `held`.
    pages: BTreeMap<u64, usize>,
    /// The address and data of each write, oldest first.
    held: Vec<VecDeque<(u64, Vec<u8>)>>,
    delayed: u64,
}

impl SlowDevices {
    /// Makes the pages with these addresses one more device.
    pub fn add(&mut self, addresses: impl IntoIterator<Item = u64>) {
        let entry = |address| (address >> PAGE_SHIFT, self.held.len());
        self.pages.extend(addresses.into_iter().map(entry));
        self.held.push(VecDeque::new());
    }

    /// How many writes have yet to land.
    pub fn held(&self) -> usize {
        self.held.iter().map(VecDeque::len).sum()
    }

    /// How many writes have been held at all.
    pub fn delayed(&self) -> u64 {
        self.delayed
    }

    #[inline]
    fn device(&self, address: u64) -> Option<usize> {
        self.pages.get(&(address >> PAGE_SHIFT)).copied()
    }

    /// Holds a write, or lets it land if it is for other memory.
    #[inline]
    pub fn write<E>(
        &mut self,
        address: u64,
        data: &[u8],
        land: impl FnOnce(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(device) = self.device(address) else {
            return land(address, data);
        };
        let held = &mut self.held[device];
        held.push_back((address, data.to_vec()));
        self.delayed += 1;
        let oldest = (held.len() > MOST_HELD).then(|| held.pop_front()).flatten();
        oldest.map_or(Ok(()), |(address, data)| land(address, &data))
    }

    /// Lands the writes that a read or an atomic at `address` cannot pass.
    #[inline]
    pub fn flush<E>(
        &mut self,
        address: u64,
        mut land: impl FnMut(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(device) = self.device(address) else {
            return Ok(());
        };
        let mut held = self.held[device].drain(..);
        held.try_for_each(|(address, data)| land(address, &data))
    }
}
