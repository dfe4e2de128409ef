// SPDX-License-Identifier: GPL-2.0

//! The record of what is posted to a ring, oldest first.

use kernel::prelude::*;

/// # Invariants
///
/// The length of `entries` is a power of two, and `len <= capacity <= entries.len()`.
pub(super) struct Fifo<T> {
    entries: KVVec<T>,
    oldest: u32,
    len: u32,
    capacity: u32,
}

impl<T: Copy + Default> Fifo<T> {
    pub(super) fn new(capacity: u32) -> Result<Self> {
        let size = capacity.checked_next_power_of_two().ok_or(EINVAL)?;
        Ok(Self {
            entries: KVVec::from_elem(T::default(), size as usize, GFP_KERNEL)?,
            oldest: 0,
            len: 0,
            capacity,
        })
    }

    #[inline]
    fn position(&self, age: u32) -> usize {
        self.oldest.wrapping_add(age) as usize & (self.entries.len() - 1)
    }

    #[inline]
    pub(super) fn len(&self) -> u32 {
        self.len
    }

    #[inline]
    pub(super) fn capacity(&self) -> u32 {
        self.capacity
    }

    #[inline]
    pub(super) fn room(&self) -> u32 {
        self.capacity - self.len
    }

    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.len == self.capacity
    }

    /// Adds an entry, unless it is full.
    #[inline]
    pub(super) fn push(&mut self, entry: T) {
        if !self.is_full() {
            let position = self.position(self.len);
            self.entries[position] = entry;
            self.len += 1;
        }
    }

    #[inline]
    pub(super) fn front(&self) -> Option<T> {
        (self.len > 0).then(|| self.entries[self.position(0)])
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<T> {
        let entry = self.front()?;
        (self.oldest, self.len) = (self.oldest.wrapping_add(1), self.len - 1);
        Some(entry)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = T> + '_ {
        (0..self.len).map(|age| self.entries[self.position(age)])
    }
}
