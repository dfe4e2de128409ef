// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The definitions as data, from which the RTL's are generated.

/// What a type is made of.
#[derive(Clone, Copy, Debug)]
pub enum Shape {
    /// A little-endian integer.
    Integer {
        /// Its width.
        bits: u32,
    },
    /// An array.
    Array {
        /// What each element is.
        element: &'static Shape,
        /// How many there are.
        length: usize,
    },
    /// A structure without padding.
    Struct {
        /// The type's name.
        name: &'static str,
        /// Its fields, in memory order.
        fields: &'static [(&'static str, Shape)],
    },
    /// A set of flags.
    Flags {
        /// The type's name.
        name: &'static str,
        /// Its width.
        bits: u32,
        /// Each flag's name and bit number.
        flags: &'static [(&'static str, u32)],
    },
    /// The values of a field.
    Codes {
        /// The type's name.
        name: &'static str,
        /// The field's width.
        bits: u32,
        /// Each value, after its name.
        values: &'static [(&'static str, u64)],
    },
}

/// A type that can be part of a layout.
pub trait Described {
    /// What it is made of.
    const SHAPE: Shape;
}

describe!(u8, Integer { bits: u8::BITS });
describe!(u16, Integer { bits: u16::BITS });
describe!(u32, Integer { bits: u32::BITS });
describe!(i32, Integer { bits: i32::BITS });
describe!(u64, Integer { bits: u64::BITS });

impl<T: Described, const N: usize> Described for [T; N] {
    const SHAPE: Shape = Shape::Array {
        element: &T::SHAPE,
        length: N,
    };
}
