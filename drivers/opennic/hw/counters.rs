// SPDX-License-Identifier: GPL-2.0

//! The totals of the port's counters, which the card starts again at each snapshot or reset.

use super::Card;
use scenic_abi::{
    mmio::{Reader, Writer},
    opennic::cmac::{self, Counter, Switch},
};

const COUNT: usize = Counter::ALL.len();
/// The MAC's counters have at most 48 bits.
const MAC_COUNTER_MASK: u64 = (1 << 48) - 1;

pub(crate) struct Counters {
    totals: [u64; COUNT],
    /// What each cumulative counter last read as.
    previous: [u64; COUNT],
}

pub(super) fn read(card: &Card, counter: Counter) -> u64 {
    let words = counter.words();
    let read = |word| u64::from(card.shell.read(card.port.cmac(word)));
    let (low, high) = (words.get::<0>(), words.get::<1>());
    if !counter.is_cumulative() {
        return (read(low) | (read(high) << 32)) & MAC_COUNTER_MASK;
    }
    match (read(high), read(low), read(high)) {
        (before, low, after) if before == after => low | (after << 32),
        // The low half has wrapped meanwhile.
        (_, _, after) => after << 32,
    }
}

impl Counters {
    pub(crate) const fn new() -> Self {
        Self {
            totals: [0; COUNT],
            previous: [0; COUNT],
        }
    }

    pub(crate) fn get(&self, counter: Counter) -> u64 {
        self.totals[counter as usize]
    }

    pub(crate) fn port_was_reset(&mut self) {
        self.previous = [0; COUNT];
    }

    /// Adds what the port has counted since the last call.
    pub(crate) fn sample(&mut self, card: &Card) {
        card.shell.write(
            card.port.cmac(cmac::SNAPSHOT),
            Switch::default().with_on(true),
        );
        let values: [u64; COUNT] = core::array::from_fn(|index| read(card, Counter::ALL[index]));
        // Otherwise some values are all ones, or are from after a reset.
        if !card.is_started() {
            return;
        }
        let counts = self.totals.iter_mut().zip(&mut self.previous);
        for ((total, previous), (counter, value)) in counts.zip(Counter::ALL.iter().zip(values)) {
            *total = total.wrapping_add(value.saturating_sub(*previous));
            if counter.is_cumulative() {
                *previous = value;
            }
        }
    }
}
