// SPDX-License-Identifier: GPL-2.0

//! The layout of an object that the RDMA core and a driver share.

use super::udata::Udata;
use crate::bindings;
use kernel::{error::from_result, prelude::*, types::Opaque};

/// What `kzalloc` aligns every allocation to.
const ALLOCATION_ALIGN: usize = align_of::<u64>();

/// The core's structure `C`, followed by the Rust side's `T`.
#[repr(C)]
pub(super) struct Object<C, T> {
    raw: Opaque<C>,
    data: T,
}

impl<C, T> Object<C, T> {
    /// The size that the core must allocate.
    pub(super) const SIZE: usize = {
        assert!(align_of::<T>() <= ALLOCATION_ALIGN);
        size_of::<Self>()
    };

    /// An object of a kind that the driver allocates, not the core.
    pub(super) fn new(raw: C, data: T) -> Self {
        Self {
            raw: Opaque::new(raw),
            data,
        }
    }

    /// The Rust side of such an object, which is not pinned.
    pub(super) fn data_mut(&mut self) -> &mut T {
        &mut self.data
    }

    fn slot(raw: *mut C) -> *mut T {
        raw.wrapping_byte_add(core::mem::offset_of!(Self, data))
            .cast()
    }

    /// Initialises the Rust side.
    ///
    /// # Safety
    ///
    /// `raw` must point to an allocation of [`Self::SIZE`] bytes whose Rust side is unused. On
    /// success the allocation must stay in place until [`Self::destroy`].
    pub(super) unsafe fn init(raw: *mut C, data: impl PinInit<T, Error>) -> Result {
        // SAFETY: The slot is valid and pinned by the safety requirements.
        unsafe { crate::series::raw_try_init(Self::slot(raw), data) }
    }

    /// Initialises the Rust side and passes it to `finish`. If that fails, it is dropped again.
    ///
    /// # Safety
    ///
    /// As for [`Self::init`].
    pub(super) unsafe fn create(
        raw: *mut C,
        data: impl PinInit<T, Error>,
        finish: impl FnOnce(&T) -> Result,
    ) -> Result<c_int> {
        // SAFETY: By the safety requirements.
        unsafe { Self::init(raw, data) }?;
        // SAFETY: It has just been initialised.
        let finished = finish(unsafe { Self::data(raw) });
        if finished.is_err() {
            // SAFETY: It is initialised, and the error tells the caller that it is gone.
            unsafe { Self::destroy(raw) };
        }
        finished.map(|()| 0)
    }

    /// Borrows the Rust side.
    ///
    /// # Safety
    ///
    /// It must have been initialised, and must not be destroyed during `'a`.
    pub(super) unsafe fn data<'a>(raw: *mut C) -> &'a T {
        // SAFETY: By the safety requirements.
        unsafe { &*Self::slot(raw) }
    }

    /// Drops the Rust side.
    ///
    /// # Safety
    ///
    /// It must have been initialised, and must be neither borrowed nor used again.
    pub(super) unsafe fn destroy(raw: *mut C) {
        // SAFETY: By the safety requirements.
        unsafe { Self::slot(raw).drop_in_place() }
    }
}

/// The callback that destroys an `Object<C, T>`.
///
/// # Safety
///
/// Only the core may call this, as its last use of an object whose Rust side is a `T`.
pub(super) unsafe extern "C" fn destroy<C, T>(
    raw: *mut C,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers. They are empty, so that this cannot fail,
        // when the core destroys an object of its own accord.
        unsafe { Udata::new(udata) }.unused()?;
        // SAFETY: By the safety requirements.
        unsafe { Object::<C, T>::destroy(raw) };
        Ok(0)
    })
}
