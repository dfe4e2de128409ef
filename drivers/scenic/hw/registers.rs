// SPDX-License-Identifier: GPL-2.0

//! BAR2 (§2), which is reached only through typed registers. All of it works in any context.

use kernel::prelude::*;
use kext::{binding::Binding, pci::Bar};
use scenic_abi::{
    mmio::{ReadOnly, Value, WriteOnly},
    registers::{
        typed::{Counters, Words},
        Capabilities, ALL_ONES, REGISTER_BAR,
    },
};

pub(crate) struct Registers(Bar);

impl Registers {
    pub(super) fn map(binding: &Binding) -> Result<Self> {
        Bar::map(binding, REGISTER_BAR, c"scenic registers").map(Self)
    }

    /// `None` if the card has vanished, and so reads as all ones.
    pub(crate) fn read<T: Value>(&self, register: ReadOnly<Words, T>) -> Option<T> {
        let raw = self.0.read32(register.offset());
        (raw != ALL_ONES).then(|| T::from_bits(raw.into()))
    }

    /// The same for a counter.
    pub(crate) fn count(&self, counter: ReadOnly<Counters, u64>) -> Option<u64> {
        Some(self.0.read64(counter.offset())).filter(|&count| count != u64::MAX)
    }

    pub(super) fn write<T: Value>(&self, register: WriteOnly<Words, T>, value: T) {
        self.0
            .write32(register.offset(), u32::from_bits(value.bits()));
    }

    pub(super) fn capabilities(&self) -> Result<Capabilities> {
        Capabilities::read(|offset| Ok(self.0.read32(offset)))
    }

    /// Copies the first registers, as they are.
    pub(crate) fn dump(&self, words: &mut [u32]) {
        for (word, offset) in words.iter_mut().zip((0..).step_by(size_of::<u32>())) {
            *word = self.0.read32(offset);
        }
    }
}
