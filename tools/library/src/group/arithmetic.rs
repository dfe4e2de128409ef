// SPDX-License-Identifier: MIT
//! Reductions: which the card can do, and the host's way of doing each.

use std::convert::identity as same;
use std::str::FromStr;

use half::{bf16, f16};
use scenic_abi::reduce::{ReduceElement, ReduceOperation, Tag};
use zerocopy::{FromBytes, Immutable, IntoBytes, Unalign};

use crate::{DataType, Error, Result};

/// How values are combined. Integers wrap, and a NaN wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    /// For `bool`, whether any is true.
    Sum,
    /// The sum over the number of ranks, for floating-point values.
    Avg,
    /// For `bool`, whether all are true.
    Product,
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// Bitwise, for integers and `bool`.
    And,
    /// Likewise.
    Or,
    /// Likewise.
    Xor,
}

impl Reduction {
    pub(super) const NAMED: [(Self, &'static str); 8] = [
        (Self::Sum, "sum"),
        (Self::Avg, "avg"),
        (Self::Product, "product"),
        (Self::Min, "min"),
        (Self::Max, "max"),
        (Self::And, "and"),
        (Self::Or, "or"),
        (Self::Xor, "xor"),
    ];
}

impl FromStr for Reduction {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = Self::NAMED.into_iter().find(|it| it.1 == name);
        found.map(|it| it.0).ok_or_else(|| {
            let all = Self::NAMED.map(|it| it.1).join(", ");
            Error::Invalid(format!("there is no reduction {name:?}: use one of {all}"))
        })
    }
}

/// A reduction, and how its values travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Combine {
    /// What is computed.
    pub reduction: Reduction,
    /// Whether `float32` travels as `bfloat16`. It is still combined as `float32`.
    pub compress: bool,
}

impl From<Reduction> for Combine {
    fn from(reduction: Reduction) -> Self {
        Self {
            reduction,
            compress: false,
        }
    }
}

/// Changes the values that are held, given those that have arrived.
type Kernel = fn(&mut [u8], &[u8]);
/// Divides values by a number of ranks.
type Divide = fn(&mut [u8], u16);

/// What is done with values that arrive, other than storing them as they are.
#[derive(Clone, Copy)]
pub struct Arithmetic {
    /// How the card is asked for it, if the card can do it.
    pub tag: Option<Tag>,
    pub on_host: Kernel,
    /// The bytes of a value in memory.
    pub width: usize,
    pub is_compressed: bool,
    /// Whether the result depends on what is held.
    pub combines: bool,
    /// What an average ends with.
    pub divide: Option<Divide>,
}

fn values<T: FromBytes + IntoBytes>(bytes: &mut [u8]) -> &mut [Unalign<T>] {
    <[Unalign<T>]>::mut_from_bytes(bytes).expect("plans split buffers between values")
}

fn each<Held, New>(held: &mut [u8], new: &[u8], combine: impl Fn(Held, New) -> Held)
where
    Held: FromBytes + IntoBytes + Copy,
    New: FromBytes + Immutable + Copy,
{
    let new = <[Unalign<New>]>::ref_from_bytes(new).expect("plans split buffers between values");
    for (held, new) in values::<Held>(held).iter_mut().zip(new) {
        held.set(combine(held.get(), new.get()));
    }
}

fn from_bfloat16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

fn to_bfloat16(value: f32) -> u16 {
    bf16::from_f32(value).to_bits()
}

fn from_float16(bits: u16) -> f32 {
    f16::from_bits(bits).to_f32()
}

fn to_float16(value: f32) -> u16 {
    f16::from_f32(value).to_bits()
}

/// Fills `halves` with the `float32` of `floats` as `bfloat16`.
pub fn compress(halves: &mut [u8], floats: &[u8]) {
    each(halves, floats, |_: u16, value| to_bfloat16(value));
}

/// Makes each `float32` what a peer would have of it after compression.
pub fn round(floats: &mut [u8]) {
    for value in values::<f32>(floats) {
        value.set(from_bfloat16(to_bfloat16(value.get())));
    }
}

/// The width, the kernel and the division for one type, if `$reduction` suits that.
type Kernels = Option<(usize, Kernel, Option<Divide>)>;

macro_rules! integers {
    ($reduction:expr, $type:ty) => {{
        let kernel: Option<Kernel> = match $reduction {
            Reduction::Sum => Some(|held, new| each(held, new, <$type>::wrapping_add)),
            Reduction::Product => Some(|held, new| each(held, new, <$type>::wrapping_mul)),
            Reduction::Min => Some(|held, new| each(held, new, <$type>::min)),
            Reduction::Max => Some(|held, new| each(held, new, <$type>::max)),
            Reduction::And => Some(|held, new| each(held, new, |a: $type, b: $type| a & b)),
            Reduction::Or => Some(|held, new| each(held, new, |a: $type, b: $type| a | b)),
            Reduction::Xor => Some(|held, new| each(held, new, |a: $type, b: $type| a ^ b)),
            Reduction::Avg => None,
        };
        kernel.map(|kernel| (size_of::<$type>(), kernel, None))
    }};
}

/// `$type` is computed as `$float`. The functions decode what is held, decode what arrives, and
/// encode the result.
macro_rules! floats {
    ($reduction:expr, $type:ty as $float:ty, $held:expr, $new:expr, $encode:expr) => {{
        macro_rules! kernel {
            (|$a:ident, $b:ident| $result:expr) => {
                Some(|held, new| {
                    each(held, new, |held: $type, new| {
                        let ($a, $b): ($float, $float) = ($held(held), $new(new));
                        $encode($result)
                    })
                })
            };
        }
        let kernel: Option<Kernel> = match $reduction {
            Reduction::Sum | Reduction::Avg => kernel!(|a, b| a + b),
            Reduction::Product => kernel!(|a, b| a * b),
            Reduction::Min => kernel!(|a, b| if a < b || a.is_nan() { a } else { b }),
            Reduction::Max => kernel!(|a, b| if a > b || a.is_nan() { a } else { b }),
            Reduction::And | Reduction::Or | Reduction::Xor => None,
        };
        let divide: Divide = |bytes, ranks| {
            for value in values::<$type>(bytes) {
                value.set($encode($held(value.get()) / <$float>::from(ranks)));
            }
        };
        let divide = ($reduction == Reduction::Avg).then_some(divide);
        kernel.map(|kernel| (size_of::<$type>(), kernel, divide))
    }};
}

impl Arithmetic {
    /// Stores as `float32` what arrives as `bfloat16`.
    pub const EXPAND: Self = Self {
        tag: Some(Tag {
            operation: ReduceOperation::Replace,
            element: ReduceElement::CompressedF32,
        }),
        on_host: |held, new| each(held, new, |_: f32, bits| from_bfloat16(bits)),
        width: size_of::<f32>(),
        is_compressed: true,
        combines: false,
        divide: None,
    };

    pub fn new(
        dtype: &DataType,
        Combine {
            reduction,
            compress,
        }: Combine,
    ) -> Result<Self> {
        use ReduceElement::*;

        let is_linear = matches!(reduction, Reduction::Sum | Reduction::Avg) && !compress;
        let name = match dtype.name() {
            "complex32" if is_linear => "float16",
            "complex64" if is_linear => "float32",
            "complex128" if is_linear => "float64",
            name => name,
        };
        let (element, kernels): (_, Kernels) = match name {
            "float32" if compress => (
                Some(CompressedF32),
                floats!(reduction, f32 as f32, same, from_bfloat16, same),
            ),
            _ if compress => {
                return Err(Error::Type(format!(
                    "only float32 can be compressed, and not {dtype}"
                )))
            }
            "float16" => (
                Some(F16),
                floats!(
                    reduction,
                    u16 as f32,
                    from_float16,
                    from_float16,
                    to_float16
                ),
            ),
            "bfloat16" => (
                Some(Bf16),
                floats!(
                    reduction,
                    u16 as f32,
                    from_bfloat16,
                    from_bfloat16,
                    to_bfloat16
                ),
            ),
            "float32" => (Some(F32), floats!(reduction, f32 as f32, same, same, same)),
            "float64" => (Some(F64), floats!(reduction, f64 as f64, same, same, same)),
            "int32" => (Some(I32), integers!(reduction, i32)),
            "int64" => (Some(I64), integers!(reduction, i64)),
            "uint32" => (Some(U32), integers!(reduction, u32)),
            "uint64" => (Some(U64), integers!(reduction, u64)),
            "int8" => (None, integers!(reduction, i8)),
            "int16" => (None, integers!(reduction, i16)),
            "uint16" => (None, integers!(reduction, u16)),
            "bool" if reduction == Reduction::Sum => (None, integers!(Reduction::Or, u8)),
            "uint8" | "bool" => (None, integers!(reduction, u8)),
            _ => (None, None),
        };
        let (width, on_host, divide) = kernels.ok_or_else(|| {
            let name = Reduction::NAMED[reduction as usize].1;
            Error::Type(format!("the reduction {name:?} is not defined for {dtype}"))
        })?;
        let operation = match reduction {
            Reduction::Sum | Reduction::Avg => ReduceOperation::Sum,
            Reduction::Product => ReduceOperation::Product,
            Reduction::Min => ReduceOperation::Min,
            Reduction::Max => ReduceOperation::Max,
            Reduction::And => ReduceOperation::And,
            Reduction::Or => ReduceOperation::Or,
            Reduction::Xor => ReduceOperation::Xor,
        };
        Ok(Self {
            tag: element.map(|element| Tag { operation, element }),
            on_host,
            width,
            is_compressed: compress,
            combines: true,
            divide,
        })
    }
}
