// SPDX-License-Identifier: MIT

//! Events in the order of their times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use scenic_card::Time;

/// What is to happen. Events of one time come in the order in which they were added.
pub struct EventQueue<E> {
    events: BinaryHeap<Reverse<(Time, u64, E)>>,
    added: u64,
}

impl<E: Ord> Default for EventQueue<E> {
    fn default() -> Self {
        Self {
            events: BinaryHeap::new(),
            added: 0,
        }
    }
}

impl<E: Ord> EventQueue<E> {
    /// Adds an event.
    pub fn add(&mut self, due: Time, event: E) {
        self.added += 1;
        self.events.push(Reverse((due, self.added, event)));
    }

    /// The time of the first event.
    pub fn deadline(&self) -> Option<Time> {
        self.events.peek().map(|Reverse((due, ..))| *due)
    }

    /// Removes the first event, if it is due by `now`.
    pub fn take(&mut self, now: Time) -> Option<(Time, E)> {
        self.deadline().filter(|&due| due <= now)?;
        let Reverse((due, _, event)) = self.events.pop()?;
        Some((due, event))
    }
}
