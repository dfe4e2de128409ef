// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The tags by which a WRITE tells a shared unit what to do with its payload (§15.7).

codes! {
    /// What becomes of an element in memory and the one that arrives for it.
    pub enum ReduceOperation: u8 {
        /// Integers wrap.
        Sum = 0,
        /// A NaN wins.
        Min = 1,
        /// A NaN wins.
        Max = 2,
        /// Integers wrap.
        Product = 3,
        /// Bitwise, for integers.
        And = 4,
        /// Bitwise, for integers.
        Or = 5,
        /// Bitwise, for integers.
        Xor = 6,
        /// The one that arrives is stored.
        Replace = 7,
    }
}

codes! {
    /// The type of the elements.
    pub enum ReduceElement: u8 {
        /// `i32`.
        I32 = 0,
        /// `f32`.
        F32 = 1,
        /// The upper half of an `f32`.
        Bf16 = 2,
        /// IEEE 754's binary16.
        F16 = 3,
        /// `f64`.
        F64 = 4,
        /// `i64`.
        I64 = 5,
        /// `u32`.
        U32 = 6,
        /// `u64`.
        U64 = 7,
        /// `f32` in memory, and `Bf16` on the wire.
        CompressedF32 = 8,
    }
}

/// The top byte of a tagged WRITE's remote address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    /// Bits 62 to 60.
    pub operation: ReduceOperation,
    /// Bits 59 to 56.
    pub element: ReduceElement,
}

impl Tag {
    const PRESENT: u64 = 1 << 63;
    const OPERATION_SHIFT: u32 = 60;
    const ELEMENT_SHIFT: u32 = 56;

    /// Whether a WRITE to `address` is tagged, be the tag valid or not.
    #[inline]
    pub const fn is_in(address: u64) -> bool {
        address & Self::PRESENT != 0
    }

    /// The tag in `address`, if there is one that the specification defines.
    pub fn of(address: u64) -> Option<Self> {
        let tag = Self {
            operation: ReduceOperation::from_raw((address >> Self::OPERATION_SHIFT) as u8 & 7)?,
            element: ReduceElement::from_raw((address >> Self::ELEMENT_SHIFT) as u8 & 15)?,
        };
        Self::is_in(address).then_some(tag)
    }

    /// `address` without its top byte.
    pub const fn strip(address: u64) -> u64 {
        address & ((1 << Self::ELEMENT_SHIFT) - 1)
    }

    /// `address` with this tag as its top byte.
    pub const fn on(self, address: u64) -> u64 {
        Self::PRESENT
            | ((self.operation as u64) << Self::OPERATION_SHIFT)
            | ((self.element as u64) << Self::ELEMENT_SHIFT)
            | Self::strip(address)
    }
}
