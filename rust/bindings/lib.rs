// SPDX-License-Identifier: GPL-2.0

//! The C items that `kernel::bindings` lacks, and as a fallback all that it has.
//!
//! Only `kext` may use this crate.

#![allow(
    clippy::all,
    clippy::as_underscore,
    clippy::cast_lossless,
    clippy::ptr_as_ptr,
    clippy::ref_as_ptr,
    clippy::undocumented_unsafe_blocks,
    improper_ctypes,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]
// Newer compilers find these in what bindgen makes of bit fields, and older ones lack the lint.
#![allow(unknown_lints, unnecessary_transmutes)]

pub use kernel::bindings::*;
use kernel::ffi;
use pin_init::{MaybeZeroable, Zeroable};

// The kernel's bindgen parameters leave these out, so that they become Rust's own types.
pub type __kernel_size_t = usize;
pub type __kernel_ssize_t = isize;

// SAFETY: `__BindgenBitfieldUnit` only wraps its storage.
unsafe impl<Storage: Zeroable> Zeroable for __BindgenBitfieldUnit<Storage> {}

include!(env!("KEXT_BINDINGS"));
