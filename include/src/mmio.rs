// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Typed registers. A [`Register`] knows its block, its fields and its direction, and only this
//! crate can make one. So a reader of one block takes neither a number nor another block's register.
//!
//! ```
//! use scenic_abi::{coyote::shell, mmio::Reader};
//! fn has_host_streams(bar: impl Reader<Block = shell::Shell>) -> bool {
//!     bar.read(shell::STREAMS).host()
//! }
//! ```
//!
//! A register of another block does not compile:
//!
//! ```compile_fail,E0308
//! use scenic_abi::{coyote::{shell, vfpga}, mmio::Reader};
//! fn fault_address(bar: impl Reader<Block = shell::Shell>) -> u64 {
//!     bar.read(vfpga::FAULT_ADDRESS)
//! }
//! ```
//!
//! Nor does reading one that is write-only:
//!
//! ```compile_fail,E0308
//! use scenic_abi::{coyote::shell, mmio::Reader};
//! fn mac_address(bar: impl Reader<Block = shell::Shell>) -> u64 {
//!     bar.read(shell::MAC_ADDRESS)
//! }
//! ```

use core::marker::PhantomData;

/// A range of registers with one width.
pub trait Block: Copy {
    /// The size of each access, in bytes.
    const WIDTH: usize;
    /// The size of the range, in bytes.
    const SIZE: usize;
}

/// The value of a register or of a field.
pub trait Value: Copy {
    /// Makes one from the low bits.
    fn from_bits(bits: u64) -> Self;

    /// Its bits, extended with zeros.
    fn bits(self) -> u64;
}

impl Value for bool {
    #[inline]
    fn from_bits(bits: u64) -> Self {
        bits & 1 != 0
    }

    #[inline]
    fn bits(self) -> u64 {
        self.into()
    }
}

macro_rules! integer_values {
    ($($type:ty),*) => {$(
        impl Value for $type {
            #[inline]
            fn from_bits(bits: u64) -> Self {
                bits as Self
            }

            #[inline]
            fn bits(self) -> u64 {
                self.into()
            }
        }
    )*};
}

integer_values!(u8, u16, u32, u64);

/// A register of block `B` that holds a `V`.
#[derive(Clone, Copy)]
pub struct Register<B, V, const READ: bool, const WRITE: bool>(usize, PhantomData<(B, V)>);

/// A register that software only reads.
pub type ReadOnly<B, V> = Register<B, V, true, false>;
/// A register that software only writes.
pub type WriteOnly<B, V> = Register<B, V, false, true>;
/// A register that software reads and writes.
pub type ReadWrite<B, V> = Register<B, V, true, true>;

impl<B: Block, V: Value, const READ: bool, const WRITE: bool> Register<B, V, READ, WRITE> {
    /// In a constant, a wrong width or an offset that is unaligned or too large fails the build.
    #[inline]
    pub(crate) const fn at(offset: usize) -> Self {
        assert!(size_of::<V>() == B::WIDTH && offset % B::WIDTH == 0 && offset < B::SIZE);
        Self(offset, PhantomData)
    }

    /// The same register, in a block that has this one's at `base`.
    #[inline]
    pub(crate) const fn within<Outer: Block>(self, base: usize) -> Register<Outer, V, READ, WRITE> {
        const { assert!(Outer::WIDTH == B::WIDTH) };
        Register(base + self.0, PhantomData)
    }

    /// Its place in the block, in bytes.
    #[inline]
    pub const fn offset(self) -> usize {
        self.0
    }
}

/// Registers of one type at equal distances.
#[derive(Clone, Copy)]
pub struct Array<R> {
    first: R,
    stride: usize,
    count: usize,
}

impl<B: Block, V: Value, const READ: bool, const WRITE: bool> Array<Register<B, V, READ, WRITE>> {
    pub(crate) const fn at(offset: usize, count: usize) -> Self {
        Self::spaced(offset, count, B::WIDTH)
    }

    pub(crate) const fn spaced(offset: usize, count: usize, stride: usize) -> Self {
        assert!(stride % B::WIDTH == 0 && offset + (count - 1) * stride < B::SIZE);
        Self {
            first: Register::at(offset),
            stride,
            count,
        }
    }

    /// The place of the first in the block, in bytes.
    pub const fn offset(self) -> usize {
        self.first.0
    }

    /// How many there are.
    pub const fn count(self) -> usize {
        self.count
    }

    /// Register `INDEX`. It is meant for constants, where one beyond the last fails the build.
    pub const fn get<const INDEX: usize>(self) -> Register<B, V, READ, WRITE> {
        assert!(INDEX < self.count);
        Register(self.first.0 + INDEX * self.stride, PhantomData)
    }

    /// All of them, in order.
    pub fn iter(self) -> impl Iterator<Item = Register<B, V, READ, WRITE>> {
        (0..self.count).map(move |index| Register(self.first.0 + index * self.stride, PhantomData))
    }
}

/// A mapping or a copy of a block.
pub trait Reader {
    /// Which one.
    type Block: Block;

    /// Makes one access of the block's width. It is for [`Self::read`] to call.
    fn read_raw(&self, offset: usize) -> u64;

    /// Reads a register.
    #[inline]
    fn read<V: Value, const WRITE: bool>(
        &self,
        register: Register<Self::Block, V, true, WRITE>,
    ) -> V {
        V::from_bits(self.read_raw(register.0))
    }
}

/// A mapping of a block that can be written too.
pub trait Writer: Reader {
    /// Makes one access of the block's width. It is for [`Self::write`] to call.
    fn write_raw(&self, offset: usize, bits: u64);

    /// Writes a register.
    #[inline]
    fn write<V: Value, const READ: bool>(
        &self,
        register: Register<Self::Block, V, READ, true>,
        value: V,
    ) {
        self.write_raw(register.0, value.bits());
    }
}

/// The mask of a field, from its one bit or its lowest and highest, if that fits `V` and `Word`.
pub(crate) const fn field_mask<Word, V>(bits: &[usize]) -> u64 {
    let (low, high) = (bits[0], bits[bits.len() - 1]);
    assert!(high < 8 * size_of::<Word>() && high - low < 8 * size_of::<V>());
    (u64::MAX >> (63 - high)) & (u64::MAX << low)
}

/// Declares a [`Block`].
macro_rules! block {
    ($(#[$meta:meta])* pub enum $name:ident: [$word:ty; $size:expr]) => {
        $(#[$meta])*
        #[derive(Clone, Copy)]
        pub enum $name {}

        impl $crate::mmio::Block for $name {
            const WIDTH: usize = size_of::<$word>();
            const SIZE: usize = $size;
        }
    };
}

/// Declares the fields of a register, each as `getter / setter: type = bits`. Setters are optional.
macro_rules! fields {
    ($(#[$meta:meta])* pub struct $name:ident: $word:ty {$(
        $(#[$doc:meta])* $get:ident $(/ $set:ident)?: $type:ty = $low:literal $(..= $high:literal)?,
    )*}) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        pub struct $name($word);

        impl $crate::mmio::Value for $name {
            #[inline]
            fn from_bits(bits: u64) -> Self {
                Self($crate::mmio::Value::from_bits(bits))
            }

            #[inline]
            fn bits(self) -> u64 {
                $crate::mmio::Value::bits(self.0)
            }
        }

        impl $name {$(
            $crate::mmio::fields!(
                @field $(#[$doc])* $get $($set)?: $type, $low,
                { $crate::mmio::field_mask::<$word, $type>(&[$low $(, $high)?]) }
            );
        )*}
    };
    (@field $(#[$doc:meta])* $get:ident $($set:ident)?: $type:ty, $low:literal, $mask:block) => {
        $(#[$doc])*
        #[inline]
        pub fn $get(self) -> $type {
            $crate::mmio::Value::from_bits(($crate::mmio::Value::bits(self) & const $mask) >> $low)
        }

        $(
            #[doc = concat!("Replaces [`Self::", stringify!($get), "`] by the low bits of `value`.")]
            #[inline]
            #[must_use]
            pub fn $set(self, value: $type) -> Self {
                use $crate::mmio::Value;
                Self::from_bits((self.bits() & !const $mask) | ((value.bits() << $low) & const $mask))
            }
        )?
    };
}

pub(crate) use {block, fields};
