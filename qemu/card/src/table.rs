// SPDX-License-Identifier: MIT

//! Objects by number.

use std::ops::Range;

use scenic_abi::command::Status;

/// The objects of one kind. It grows as far as the highest number in use.
pub struct Table<T> {
    numbers: Range<u32>,
    slots: Vec<Option<Box<T>>>,
}

impl<T> Table<T> {
    pub fn new(numbers: Range<u32>) -> Self {
        Self {
            numbers,
            slots: Vec::new(),
        }
    }

    fn position(&self, number: u32) -> usize {
        number.wrapping_sub(self.numbers.start) as usize
    }

    pub fn get(&self, number: u32) -> Option<&T> {
        self.slots.get(self.position(number))?.as_deref()
    }

    pub fn get_mut(&mut self, number: u32) -> Option<&mut T> {
        let position = self.position(number);
        self.slots.get_mut(position)?.as_deref_mut()
    }

    /// The object that a command names.
    pub fn object(&mut self, number: u32) -> Result<&mut T, Status> {
        self.get_mut(number).ok_or(Status::BadObject)
    }

    /// Checks that a command may create an object with this number.
    pub fn check_vacant(&self, number: u32) -> Result<(), Status> {
        match self.numbers.contains(&number) && self.get(number).is_none() {
            true => Ok(()),
            false => Err(Status::BadObject),
        }
    }

    /// Stores an object whose number has passed [`Self::check_vacant`].
    pub fn insert(&mut self, number: u32, object: T) {
        let position = self.position(number);
        if self.slots.len() <= position {
            self.slots.resize_with(position + 1, || None);
        }
        self.slots[position] = Some(Box::new(object));
    }

    pub fn remove(&mut self, number: u32) -> Result<Box<T>, Status> {
        let position = self.position(number);
        self.slots
            .get_mut(position)
            .and_then(Option::take)
            .ok_or(Status::BadObject)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().filter_map(Option::as_deref_mut)
    }
}
