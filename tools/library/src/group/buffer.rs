// SPDX-License-Identifier: MIT
//! The memory that a request owns until it has ended.

use std::any::Any;
use std::ops::Range;

use zerocopy::{FromBytes, IntoBytes};

use crate::error::ensure;
use crate::{DataType, Result};

/// A type whose `Vec` can become a [`Buffer`].
pub trait Value: FromBytes + IntoBytes + Send + 'static {
    /// NumPy's name for it.
    const DTYPE: &'static str;
}

macro_rules! values {
    ($($type:ty = $name:literal),*) => {
        $(impl Value for $type { const DTYPE: &'static str = $name; })*
    };
}

values!(
    i8 = "int8",
    i16 = "int16",
    i32 = "int32",
    i64 = "int64",
    f32 = "float32"
);
values!(
    u8 = "uint8",
    u16 = "uint16",
    u32 = "uint32",
    u64 = "uint64",
    f64 = "float64"
);

/// Contiguous values of one type.
pub struct Buffer {
    pub(super) addresses: Range<usize>,
    pub(super) dtype: DataType,
    owner: Box<dyn Any + Send>,
}

impl<T: Value> From<Vec<T>> for Buffer {
    fn from(mut values: Vec<T>) -> Self {
        let (start, length) = (values.as_mut_ptr().cast(), size_of_val(&values[..]));
        // SAFETY: The vector owns the memory, in which any bytes are values.
        unsafe { Self::from_raw(start, length, T::DTYPE.into(), values) }
    }
}

impl Buffer {
    /// Memory that something else owns.
    ///
    /// # Safety
    ///
    /// The `length` bytes at `start` must stay valid until `owner` is dropped, and writable if the
    /// buffer becomes an output. Until its work has ended, nothing else may change them, nor read
    /// those of an output. Another thread may drop `owner`, which must not block.
    pub unsafe fn from_raw(
        start: *mut u8,
        length: usize,
        dtype: DataType,
        owner: impl Any + Send,
    ) -> Self {
        Self {
            addresses: start as usize..start as usize + length,
            dtype,
            owner: Box::new(owner),
        }
    }

    /// Has its bytes count as another type, such as `float16` for a vector of `u16`.
    pub fn with_dtype(self, dtype: DataType) -> Self {
        Self { dtype, ..self }
    }

    /// The vector that it was made from, if that was one of `T`.
    pub fn into_vec<T: Value>(self) -> Option<Vec<T>> {
        self.owner.downcast().ok().map(|values| *values)
    }
}

/// One part for each rank of a group, in the order of the ranks.
pub enum Parts {
    /// A buffer for each. They may differ in length.
    Each(Vec<Buffer>),
    /// Equal parts of one buffer.
    Even(Buffer),
    /// Consecutive parts of one buffer, with these lengths in bytes.
    Split(Buffer, Vec<usize>),
}

impl Parts {
    /// Gives the buffers, and for each rank the index of its buffer and its addresses in that.
    #[allow(clippy::type_complexity)]
    pub(super) fn locate(self, ranks: usize) -> Result<(Vec<Buffer>, Vec<(usize, Range<usize>)>)> {
        let (buffers, places): (_, Vec<_>) = match self {
            Self::Each(buffers) => {
                let places = buffers
                    .iter()
                    .map(|it| it.addresses.clone())
                    .enumerate()
                    .collect();
                (buffers, places)
            }
            Self::Even(buffer) => {
                let length = buffer.addresses.len();
                ensure!(
                    length % ranks == 0,
                    "{length} bytes do not split evenly among {ranks} ranks"
                );
                return Self::Split(buffer, vec![length / ranks; ranks]).locate(ranks);
            }
            Self::Split(buffer, lengths) => {
                let total: u128 = lengths.iter().map(|&length| length as u128).sum();
                let (mut end, length) = (buffer.addresses.start, buffer.addresses.len());
                ensure!(
                    total == length as u128,
                    "the parts have {total} bytes, and their buffer {length}"
                );
                let next = |length| {
                    end += length;
                    (0, end - length..end)
                };
                let places = lengths.into_iter().map(next).collect();
                (vec![buffer], places)
            }
        };
        ensure!(
            places.len() == ranks,
            "there are {} parts for {ranks} ranks",
            places.len()
        );
        Ok((buffers, places))
    }
}
