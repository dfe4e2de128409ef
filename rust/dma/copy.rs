// SPDX-License-Identifier: GPL-2.0

//! Copies to and from memory that something else may be changing.
//!
//! The shared side is accessed only by volatile, naturally aligned loads and stores, which the
//! kernel's memory model lets race, as it does `READ_ONCE` and `WRITE_ONCE`. Each byte is accessed
//! once, and an aligned value of 4 or 8 bytes is never torn.

/// Copies `len` bytes as `W`s, towards `shared` if `OUT`.
///
/// # Safety
///
/// As for [`copy`], and `shared` and `len` must be multiples of the size of `W`, an integer.
#[inline(always)]
unsafe fn copy_as<W, const OUT: bool>(shared: *mut u8, private: *mut u8, len: usize) {
    let (shared, private) = (shared.cast::<W>(), private.cast::<W>());
    for i in 0..len / size_of::<W>() {
        // SAFETY: Word `i` lies within both ranges, and is aligned on the shared side.
        unsafe {
            if OUT {
                shared
                    .add(i)
                    .write_volatile(private.add(i).read_unaligned());
            } else {
                private
                    .add(i)
                    .write_unaligned(shared.add(i).read_volatile());
            }
        }
    }
}

/// Copies `len` bytes: from `private` to `shared` if `OUT`, else the other way.
///
/// # Safety
///
/// The source must be initialised and valid for `len` bytes of reads, and the destination valid
/// for as many of writes. Nothing else may change `private` meanwhile.
#[inline(always)]
pub(super) unsafe fn copy<const OUT: bool>(shared: *mut u8, private: *mut u8, len: usize) {
    let aligned = |size: usize| (shared.addr() | len) % size == 0;
    // SAFETY: The caller vouches for the ranges, and each arm has checked its alignment.
    unsafe {
        if aligned(size_of::<u64>()) {
            copy_as::<u64, OUT>(shared, private, len);
        } else if aligned(size_of::<u32>()) {
            copy_as::<u32, OUT>(shared, private, len);
        } else {
            copy_as::<u8, OUT>(shared, private, len);
        }
    }
}
