// SPDX-License-Identifier: MIT
//! The types of an array's values, and those that `reduce` can combine.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{Error, Result};

/// The type of an array's values. It is made from, and shown as, NumPy's name for it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DataType {
    /// `uint8`: memory that may hold anything.
    #[default]
    Bytes,
    /// `uint16`. NumPy has no bfloat16, so this can stand for it.
    U16,
    /// `uint32`.
    U32,
    /// `int32`.
    I32,
    /// `float32`.
    F32,
    /// `bfloat16`.
    Bf16,
    /// A type that no operator works on. Only `from` makes it.
    #[non_exhaustive]
    Other {
        /// Such as `float64`.
        name: String,
    },
}

impl DataType {
    const KNOWN: [Self; 6] = [
        Self::Bytes,
        Self::U16,
        Self::U32,
        Self::I32,
        Self::F32,
        Self::Bf16,
    ];

    /// NumPy's name for it.
    pub fn name(&self) -> &str {
        match self {
            Self::Bytes => "uint8",
            Self::U16 => "uint16",
            Self::U32 => "uint32",
            Self::I32 => "int32",
            Self::F32 => "float32",
            Self::Bf16 => "bfloat16",
            Self::Other { name } => name,
        }
    }

    pub(crate) fn can_hold_bfloat16(&self) -> bool {
        matches!(self, Self::U16 | Self::Bf16)
    }

    /// The type as which `reduce` combines such values when a peer writes them.
    pub(crate) fn reduced_as(&self) -> Option<Element> {
        match self {
            Self::I32 | Self::U32 => Some(Element::I32),
            Self::F32 => Some(Element::F32),
            Self::U16 | Self::Bf16 => Some(Element::Bf16),
            Self::Bytes | Self::Other { .. } => None,
        }
    }

    /// What the ranks of a broadcast compare. Plain bytes have none, and so match every type.
    pub(crate) fn fingerprint(&self) -> Option<u32> {
        match self {
            Self::Bytes => None,
            Self::U16 => Self::Bf16.fingerprint(),
            _ => Some(crc32fast::hash(self.name().as_bytes())),
        }
    }

    /// Lists types as in "int64, float32".
    pub(crate) fn list(types: &[Self]) -> String {
        Vec::from_iter(types.iter().map(Self::name)).join(", ")
    }
}

impl From<&str> for DataType {
    fn from(name: &str) -> Self {
        let known = Self::KNOWN.into_iter().find(|it| it.name() == name);
        known.unwrap_or_else(|| Self::Other { name: name.into() })
    }
}

impl Display for DataType {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// A type that `reduce` can combine. The values are those of the operator's register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// `i32`.
    I32,
    /// `f32`.
    F32,
    /// The upper half of an `f32`. Each step's result is rounded to the nearest even.
    Bf16,
}

impl Element {
    const ALL: [Self; 3] = [Self::I32, Self::F32, Self::Bf16];

    /// The elements of an array for an allreduce. With `as_bfloat16`, uint16 holds bfloat16.
    pub fn of(dtype: &DataType, as_bfloat16: bool) -> Result<Self> {
        let found = match as_bfloat16 {
            true if dtype.can_hold_bfloat16() => Ok(Self::Bf16),
            true => Err(format!(
                "bfloat16 must be held as uint16, and not as {dtype}"
            )),
            false => (Self::ALL.into_iter().find(|it| it.dtype() == *dtype)).ok_or_else(|| {
                let all = DataType::list(&Self::ALL.map(Self::dtype));
                format!("{dtype} cannot be reduced: use {all}")
            }),
        };
        found.map_err(Error::Type)
    }

    pub(crate) fn from_register(value: u64) -> Option<Self> {
        Self::ALL.into_iter().find(|&it| it as u64 == value)
    }

    /// The type of an array of them.
    pub fn dtype(self) -> DataType {
        match self {
            Self::I32 => DataType::I32,
            Self::F32 => DataType::F32,
            Self::Bf16 => DataType::Bf16,
        }
    }

    /// Its size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::I32 | Self::F32 => 4,
            Self::Bf16 => 2,
        }
    }
}

impl FromStr for Element {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::of(&name.into(), false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn allreduce_takes_uint16_only_when_told_that_it_is_bfloat16() {
        for (name, as_bfloat16, expected) in [
            ("int32", false, Ok(Element::I32)),
            ("float32", false, Ok(Element::F32)),
            ("bfloat16", false, Ok(Element::Bf16)),
            ("bfloat16", true, Ok(Element::Bf16)),
            ("uint16", true, Ok(Element::Bf16)),
            ("uint16", false, Err("uint16 cannot be reduced")),
            ("uint32", false, Err("use int32, float32, bfloat16")),
            ("float64", false, Err("float64 cannot be reduced")),
            ("float32", true, Err("as uint16, and not as float32")),
        ] {
            match (Element::of(&name.into(), as_bfloat16), expected) {
                (Err(Error::Type(text)), Err(words)) => assert!(text.contains(words), "{text}"),
                (found, _) => assert_eq!(found.map_err(|_| "another error"), expected, "{name}"),
            }
        }
    }

    #[test]
    fn a_broadcast_tells_types_apart_except_for_bytes_and_bfloat16() {
        let of = |name| DataType::from(name).fingerprint();
        assert_eq!(of("uint8"), None);
        assert_eq!(of("uint16"), of("bfloat16"));
        assert_ne!(of("uint32"), of("int32"));
        assert_ne!(of("int64"), of("float64"));
    }
}
