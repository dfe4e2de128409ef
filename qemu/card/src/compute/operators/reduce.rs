// SPDX-License-Identifier: MIT

//! Combines each element that arrives with the one that is in memory.

use half::{bf16, f16};
use scenic_abi::reduce::{ReduceElement as Element, ReduceOperation as Operation, Tag};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unalign};

use crate::compute::operator::{Encoder, Operator, Reception};

/// The registers have only the first three operations and types.
const REGISTER_VALUES: u64 = 3;

struct Reduce(Tag);

pub fn new() -> Box<dyn Operator> {
    Box::new(Reduce(Tag {
        operation: Operation::Sum,
        element: Element::I32,
    }))
}

/// Combines what is held with what has arrived.
type Kernel = fn(&mut [u8], &[u8]);

fn each<Held, New>(held: &mut [u8], new: &[u8], combine: impl Fn(Held, New) -> Held)
where
    Held: FromBytes + IntoBytes + Copy,
    New: FromBytes + Immutable + Copy,
{
    let whole = "the length was checked, and packets are multiples of any element";
    let held = <[Unalign<Held>]>::mut_from_bytes(held).expect(whole);
    let new = <[Unalign<New>]>::ref_from_bytes(new).expect(whole);
    for (held, new) in held.iter_mut().zip(new) {
        held.set(combine(held.get(), new.get()));
    }
}

macro_rules! integers {
    ($operation:expr, $type:ty) => {
        Some(match $operation {
            Operation::Sum => |held, new| each(held, new, <$type>::wrapping_add),
            Operation::Min => |held, new| each(held, new, <$type>::min),
            Operation::Max => |held, new| each(held, new, <$type>::max),
            Operation::Product => |held, new| each(held, new, <$type>::wrapping_mul),
            Operation::And => |held, new| each(held, new, |a: $type, b: $type| a & b),
            Operation::Or => |held, new| each(held, new, |a: $type, b: $type| a | b),
            Operation::Xor => |held, new| each(held, new, |a: $type, b: $type| a ^ b),
            Operation::Replace => |held, new| held.copy_from_slice(new),
        })
    };
}

/// The first two functions decode what is held and what arrives, and the third encodes the result.
macro_rules! floats {
    ($operation:expr, $held:expr, $new:expr, $encode:expr) => {{
        macro_rules! kernel {
            (|$a:pat_param, $b:ident| $result:expr) => {
                Some(|held, new| {
                    each(held, new, |held, new| {
                        let ($a, $b) = ($held(held), $new(new));
                        $encode($result)
                    })
                })
            };
        }
        // A NaN wins, so that a diverged gradient is not hidden.
        match $operation {
            Operation::Sum => kernel!(|a, b| a + b),
            Operation::Min => kernel!(|a, b| if a < b || a.is_nan() { a } else { b }),
            Operation::Max => kernel!(|a, b| if a > b || a.is_nan() { a } else { b }),
            Operation::Product => kernel!(|a, b| a * b),
            Operation::Replace => kernel!(|_, b| b),
            Operation::And | Operation::Or | Operation::Xor => None,
        }
    }};
}

fn kernel(Tag { operation, element }: Tag) -> Option<Kernel> {
    use std::convert::identity as same;

    fn from_brain(bits: u16) -> f32 {
        f32::from_bits(u32::from(bits) << 16)
    }
    fn from_half(bits: u16) -> f32 {
        f16::from_bits(bits).to_f32()
    }
    fn to_half(value: f32) -> u16 {
        f16::from_f32(value).to_bits()
    }
    fn to_brain(value: f32) -> u16 {
        bf16::from_f32(value).to_bits()
    }
    match element {
        Element::I32 => integers!(operation, i32),
        Element::I64 => integers!(operation, i64),
        Element::U32 => integers!(operation, u32),
        Element::U64 => integers!(operation, u64),
        Element::F32 => floats!(operation, same::<f32>, same::<f32>, same),
        Element::F64 => floats!(operation, same::<f64>, same::<f64>, same),
        Element::F16 => floats!(operation, from_half, from_half, to_half),
        Element::Bf16 => floats!(operation, from_brain, from_brain, to_brain),
        Element::CompressedF32 => floats!(operation, same::<f32>, from_brain, same),
    }
}

impl Reduce {
    fn compresses(&self) -> bool {
        self.0.element == Element::CompressedF32
    }

    /// An element's bytes on the wire.
    fn width(&self) -> u32 {
        match self.0.element {
            Element::Bf16 | Element::F16 | Element::CompressedF32 => 2,
            Element::I32 | Element::U32 | Element::F32 => 4,
            Element::I64 | Element::U64 | Element::F64 => 8,
        }
    }
}

impl Operator for Reduce {
    fn read(&self, register: u32) -> Option<u64> {
        let values = [self.0.operation.raw(), self.0.element.raw()];
        values.get(register as usize).map(|&value| value.into())
    }

    fn write(&mut self, register: u32, value: u64) -> Option<()> {
        let value = (value < REGISTER_VALUES).then_some(value as u8)?;
        match register {
            0 => self.0.operation = Operation::from_raw(value)?,
            1 => self.0.element = Element::from_raw(value)?,
            _ => return None,
        }
        Some(())
    }

    fn for_tags(&self) -> Option<fn(Tag) -> Box<dyn Operator>> {
        Some(|tag| Box::new(Self(tag)))
    }

    fn sent_length(&self, length: u32) -> Option<u32> {
        match self.compresses() {
            true => super::compress::new().sent_length(length),
            false => Some(length),
        }
    }

    fn send(&mut self, length: u32) -> Encoder {
        match self.compresses() {
            true => super::compress::new().send(length),
            false => Box::new(|input, output| output.extend(input)),
        }
    }

    fn receive(&self, length: u32) -> Option<Reception> {
        let (combine, growth) = (kernel(self.0)?, 1 + u32::from(self.compresses()));
        let (reach, mut offset, mut held) = (length.checked_mul(growth)?, 0, Vec::new());
        let reads_memory = self.0.operation != Operation::Replace;
        (length % self.width() == 0).then(|| Reception {
            reach,
            length: reach,
            working_bytes: 0,
            decoder: Box::new(move |input, target| {
                held.resize(input.len() * growth as usize, 0);
                if reads_memory {
                    target.read(offset, &mut held)?;
                }
                combine(&mut held, input);
                target.write(offset, &held)?;
                offset += held.len();
                Ok(())
            }),
        })
    }
}
