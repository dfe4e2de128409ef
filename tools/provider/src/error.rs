// SPDX-License-Identifier: MIT
//! Errors, and the two ways in which verbs report them.

use std::ffi::c_int;
use std::{io, ptr};

/// A positive `errno` value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

pub const EBUSY: Errno = Errno(libc::EBUSY);
pub const EINVAL: Errno = Errno(libc::EINVAL);
pub const EIO: Errno = Errno(libc::EIO);
pub const ENOENT: Errno = Errno(libc::ENOENT);
pub const ENOMEM: Errno = Errno(libc::ENOMEM);
pub const EOPNOTSUPP: Errno = Errno(libc::EOPNOTSUPP);

pub type Result<T = ()> = std::result::Result<T, Errno>;

impl Errno {
    /// The error of the system call that has just failed.
    pub fn last() -> Self {
        io::Error::last_os_error().raw_os_error().map_or(EIO, Self)
    }

    /// Stores it in `errno`, for `perror`, and gives it as a verb's return value.
    #[cold]
    #[inline(never)]
    pub fn report(self) -> c_int {
        // SAFETY: The C library returns the address of this thread's `errno`.
        unsafe { *libc::__errno_location() = self.0 };
        self.0
    }
}

#[inline]
pub fn ensure(condition: bool, otherwise: Errno) -> Result {
    condition.then_some(()).ok_or(otherwise)
}

/// Interprets the return value of a libibverbs function.
pub fn check(status: c_int) -> Result {
    ensure(status == 0, Errno(status))
}

/// Runs a verb that returns zero, or an error number with `errno` set to the same.
#[inline]
pub fn status(verb: impl FnOnce() -> Result) -> c_int {
    verb().map_or_else(Errno::report, |()| 0)
}

/// Runs a verb that returns an object, or null with `errno` set.
pub fn pointer<T>(verb: impl FnOnce() -> Result<*mut T>) -> *mut T {
    verb().unwrap_or_else(|errno| {
        errno.report();
        ptr::null_mut()
    })
}
