// SPDX-License-Identifier: MIT
//! Our state behind the structures that libibverbs and the application hold.

use std::cell::UnsafeCell;
use std::ffi::c_int;
use std::mem::MaybeUninit;

use crate::error::{check, status, Result};

/// The provider's part of a verbs object.
///
/// C owns the structure in front of it and changes it at will, so only raw pointers reach that.
pub trait Object: Sized {
    /// The libibverbs structure, for which all zeros must be a value.
    type Base;

    /// Allocates an object. `init` gets the zeroed base at its final address, since the kernel
    /// names objects by that in events.
    fn create(init: impl FnOnce(*mut Self::Base) -> Result<Self>) -> Result<*mut Self::Base> {
        let place = Box::new(MaybeUninit::<Joined<Self>>::zeroed());
        let joined = Box::into_raw(place).cast::<Joined<Self>>();
        match init(joined.cast()) {
            Ok(ours) => {
                // SAFETY: `joined` is the allocation just made.
                unsafe { (&raw mut (*joined).ours).write(ours) };
                Ok(joined.cast())
            }
            Err(errno) => {
                // SAFETY: As above, and nothing has kept the pointer.
                drop(unsafe { Box::from_raw(joined.cast::<MaybeUninit<Joined<Self>>>()) });
                Err(errno)
            }
        }
    }

    /// # Safety
    ///
    /// `base` must point to the start of an object from [`Self::create`] that lives for `'a`.
    #[inline]
    unsafe fn of<'a, C>(base: *mut C) -> &'a Self {
        // SAFETY: By this function's contract.
        unsafe { &(*base.cast::<Joined<Self>>()).ours }
    }

    /// Frees the base, and returns our part.
    ///
    /// # Safety
    ///
    /// `base` must point to the start of an object from [`Self::create`] that is not used again.
    unsafe fn release<C>(base: *mut C) -> Self {
        // SAFETY: By this function's contract.
        unsafe { Box::from_raw(base.cast::<Joined<Self>>()) }.ours
    }

    /// Frees the object, if `command` succeeds in destroying it in the kernel.
    ///
    /// # Safety
    ///
    /// As for [`Self::release`], and `command` must be the one for this kind of object.
    unsafe fn destroy<C>(base: *mut C, command: unsafe extern "C" fn(*mut C) -> c_int) -> c_int {
        // SAFETY: By this function's contract.
        status(|| unsafe { check(command(base)).map(|()| drop(Self::release(base))) })
    }
}

#[repr(C)]
struct Joined<T: Object> {
    base: T::Base,
    ours: T,
}

/// Keeps a value that holds a lock from a verb's start call to its end call.
///
/// Only the thread that holds that lock comes here, and so the lock protects this too.
pub struct Parked<T>(UnsafeCell<MaybeUninit<T>>);

impl<T> Parked<T> {
    pub fn empty() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    /// # Safety
    ///
    /// `value` must hold the lock that goes with this place.
    #[inline]
    pub unsafe fn park(&self, value: T) {
        // SAFETY: The lock keeps other threads away.
        unsafe { (*self.0.get()).write(value) };
    }

    /// # Safety
    ///
    /// The calling thread must have parked a value, and not taken it.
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
        // SAFETY: There is a value, and by the contract the place counts as empty from now on.
        unsafe { (*self.0.get()).assume_init_read() }
    }
}
