// SPDX-License-Identifier: GPL-2.0

//! The periods between a card's starts and stops. An object is on the card for only one of them.

use kernel::sync::atomic::{Acquire, Atomic, Full, Release};

/// The number of times that a card has started or stopped, which is odd while it is alive.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Generation(u32);

impl Generation {
    /// That of a card that has never started.
    pub(crate) const NONE: Self = Self(0);

    #[inline]
    pub(crate) fn is_alive(self) -> bool {
        self.0 % 2 == 1
    }

    /// Whether it had ended by `now`. One that began after `now` was read had not.
    #[inline]
    pub(crate) fn ended_by(self, now: Self) -> bool {
        self.0 < now.0
    }

    /// Its number for processes, to which zero means a dead card.
    pub(crate) fn number(self) -> u32 {
        match self.is_alive() {
            true => self.0,
            false => 0,
        }
    }
}

/// A generation that any context can read.
pub(crate) struct AtomicGeneration(Atomic<u32>);

impl AtomicGeneration {
    pub(crate) fn new(generation: Generation) -> Self {
        Self(Atomic::new(generation.0))
    }

    #[inline]
    pub(crate) fn get(&self) -> Generation {
        Generation(self.0.load(Acquire))
    }

    pub(crate) fn set(&self, generation: Generation) {
        self.0.store(generation.0, Release);
    }

    /// Goes on to a generation that is `alive` or not, unless this one is. Tells whether it did.
    pub(super) fn advance(&self, alive: bool) -> bool {
        let now = self.get();
        now.is_alive() != alive && self.0.cmpxchg(now.0, now.0.wrapping_add(1), Full).is_ok()
    }
}
