// SPDX-License-Identifier: MIT

//! What an operator has to do (§15.5). By default it passes each WRITE on unchanged.

use scenic_abi::reduce::Tag;

use crate::memory::View;
use crate::{CacheHint, DmaError, Host};

/// The computation in a unit. A message keeps the settings that it began with, and an empty one
/// passes it by.
pub trait Operator: Send {
    /// The value of a register, if there is one of that number.
    fn read(&self, register: u32) -> Option<u64>;

    /// Sets a register, if there is one of that number and it can have that value.
    fn write(&mut self, register: u32, value: u64) -> Option<()>;

    /// Whether its QPs are sealed (§15.6). Then the unit asks it for nothing but its secret.
    fn seals(&self) -> bool {
        false
    }

    /// What its QPs seal with, once software has set that.
    fn secret(&self) -> Option<Secret> {
        None
    }

    /// If QPs can share it (§15.7), what makes the operator that a tag asks for.
    fn for_tags(&self) -> Option<fn(Tag) -> Box<dyn Operator>> {
        None
    }

    /// How long a message of `length` bytes is on the wire, unless it is refused. The answer for a
    /// length must not change once there is one.
    fn sent_length(&self, length: u32) -> Option<u32> {
        Some(length)
    }

    /// Begins to send a message that [`Self::sent_length`] has accepted.
    fn send(&mut self, _length: u32) -> Encoder {
        Box::new(|input, output| output.extend(input))
    }

    /// Begins to receive a message that is `length` bytes on the wire, unless it is refused.
    fn receive(&self, length: u32) -> Option<Reception> {
        Some(Reception::in_order(length, |input, output| {
            output.extend(input)
        }))
    }
}

#[derive(Clone, Copy)]
pub struct Secret {
    pub key: Key,
    /// Software's addition to the card's random numbers.
    pub entropy: u64,
}

/// Takes each piece of a message in turn, and appends what goes on the wire. All pieces but the
/// last have 4,096 bytes.
pub type Encoder = Box<dyn FnMut(&[u8], &mut Vec<u8>) + Send>;

/// Takes each packet's payload in turn. All but the last are multiples of 256 bytes.
pub type Decoder = Box<dyn FnMut(&[u8], &mut Target) -> Result<(), Fault> + Send>;

/// A message that an operator receives.
pub struct Reception {
    /// The bytes from the WRITE's address on that it may touch. The key must cover them all.
    pub reach: u32,
    /// The length that a completion reports.
    pub length: u32,
    /// The bytes of the unit's buffer that it needs until it ends.
    pub working_bytes: u32,
    pub decoder: Decoder,
}

impl Reception {
    /// One that `convert` turns into `length` bytes, which are written one after another.
    pub fn in_order(
        length: u32,
        mut convert: impl FnMut(&[u8], &mut Vec<u8>) + Send + 'static,
    ) -> Self {
        let (mut written, mut output) = (0, Vec::new());
        Self {
            reach: length,
            length,
            working_bytes: 0,
            decoder: Box::new(move |input, target| {
                output.clear();
                convert(input, &mut output);
                target.write(written, &output)?;
                written += output.len();
                Ok(())
            }),
        }
    }
}

/// Why a message that has begun cannot be finished.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Refused,
    Unreachable,
}

impl From<DmaError> for Fault {
    fn from(_: DmaError) -> Self {
        Self::Unreachable
    }
}

/// The host memory within a message's reach.
pub struct Target<'a> {
    /// There is none for a reach of zero.
    pub(super) view: Option<View<'a>>,
    pub(super) reach: u32,
    pub(super) host: &'a mut dyn Host,
    pub(super) hint: CacheHint,
}

impl<'a> Target<'a> {
    fn part(&self, offset: usize, length: usize) -> Result<View<'a>, Fault> {
        match offset.checked_add(length).zip(self.view) {
            Some((end, view)) if end <= self.reach as usize => Ok(view.skip(offset as u32)),
            _ => Err(Fault::Refused),
        }
    }

    pub fn read(&mut self, offset: usize, data: &mut [u8]) -> Result<(), Fault> {
        Ok(self.part(offset, data.len())?.read(self.host, data)?)
    }

    pub fn write(&mut self, offset: usize, data: &[u8]) -> Result<(), Fault> {
        if data.is_empty() {
            return Ok(());
        }
        let part = self.part(offset, data.len())?;
        Ok(part.write(self.host, data, self.hint)?)
    }
}

/// An AES key.
#[derive(Clone, Copy)]
pub enum Key {
    Short([u8; 16]),
    Long([u8; 32]),
}
