// SPDX-License-Identifier: MIT
//! Our state behind the structures that libibverbs and the application hold.

use std::cell::UnsafeCell;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;

use crate::error::{check, ensure, status, Result, ENOMEM};

/// The provider's part of a verbs object.
///
/// C owns the structure in front of it and changes it at will, so only raw pointers reach that.
pub trait Object: Sized {
    /// The libibverbs structure, for which all zeros must be a value.
    type Base;

    /// The size of an object: the base and our part.
    const SIZE: usize = size_of::<Container<Self>>();

    /// Allocates an object. `init` gets the zeroed base at its final address, since the kernel
    /// names objects by that in events.
    fn create(init: impl FnOnce(*mut Self::Base) -> Result<Self>) -> Result<*mut Self::Base> {
        // SAFETY: The memory is fresh, and of the right size.
        unsafe { Self::adopt(libc::calloc(1, Self::SIZE), init) }
    }

    /// Like [`Self::create`], in memory that the caller has allocated.
    ///
    /// # Safety
    ///
    /// `memory` must be null, or [`Self::SIZE`] bytes from `calloc` that the caller gives up.
    unsafe fn adopt(
        memory: *mut c_void,
        init: impl FnOnce(*mut Self::Base) -> Result<Self>,
    ) -> Result<*mut Self::Base> {
        const { assert!(align_of::<Container<Self>>() <= align_of::<libc::max_align_t>()) };
        ensure(!memory.is_null(), ENOMEM)?;
        // SAFETY: By this function's contract.
        let ours = init(memory.cast()).inspect_err(|_| unsafe { libc::free(memory) })?;
        // SAFETY: By this function's contract.
        unsafe { (&raw mut (*memory.cast::<Container<Self>>()).ours).write(ours) };
        Ok(memory.cast())
    }

    /// # Safety
    ///
    /// `base` must point to the start of an object from [`Self::create`] that lives for `'a`.
    #[inline]
    unsafe fn of<'a, C>(base: *mut C) -> &'a Self {
        // SAFETY: By this function's contract.
        unsafe { &(*base.cast::<Container<Self>>()).ours }
    }

    /// Frees the object.
    ///
    /// # Safety
    ///
    /// `base` must point to the start of an object from [`Self::create`] that is not used again.
    unsafe fn release<C>(base: *mut C) {
        // SAFETY: By this function's contract.
        unsafe {
            (&raw mut (*base.cast::<Container<Self>>()).ours).drop_in_place();
            libc::free(base.cast());
        }
    }

    /// Frees the object, if `command` succeeds in destroying it in the kernel.
    ///
    /// # Safety
    ///
    /// As for [`Self::release`], and `command` must be the one for this kind of object.
    unsafe fn destroy<C>(base: *mut C, command: unsafe extern "C" fn(*mut C) -> c_int) -> c_int {
        // SAFETY: By this function's contract.
        status(|| unsafe { check(command(base)).map(|()| Self::release(base)) })
    }
}

#[repr(C)]
struct Container<T: Object> {
    base: T::Base,
    ours: T,
}

/// Keeps a value that holds a lock from a verb's start call to its end call.
///
/// Only the thread that holds that lock comes here, and so the lock protects this too.
pub struct GuardSlot<T>(UnsafeCell<MaybeUninit<T>>);

impl<T> GuardSlot<T> {
    pub fn empty() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    /// # Safety
    ///
    /// `value` must hold the lock that goes with this slot.
    #[inline]
    pub unsafe fn put(&self, value: T) {
        // SAFETY: The lock keeps other threads away.
        unsafe { (*self.0.get()).write(value) };
    }

    /// # Safety
    ///
    /// The calling thread must have put a value here, and not taken it.
    #[inline]
    pub unsafe fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: There is a value, and the lock that it holds keeps other threads away.
        action(unsafe { (*self.0.get()).assume_init_mut() })
    }

    /// # Safety
    ///
    /// As for [`Self::with`].
    #[inline]
    pub unsafe fn take(&self) -> T {
        // SAFETY: There is a value, and by the contract the slot counts as empty from now on.
        unsafe { (*self.0.get()).assume_init_read() }
    }
}
