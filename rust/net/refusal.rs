// SPDX-License-Identifier: GPL-2.0

//! Errors that tell the user why.

use super::Device;
use crate::bindings;
use kernel::{alloc::AllocError, prelude::*};

/// The failure of a user's request: an errno and, where one helps, a sentence.
#[derive(Clone, Copy)]
pub struct Refusal {
    error: Error,
    reason: Option<&'static CStr>,
}

impl Refusal {
    /// Refuses with `error` because of `reason`.
    pub const fn new(error: Error, reason: &'static CStr) -> Self {
        Self {
            error,
            reason: Some(reason),
        }
    }

    /// Gives the reason to the requester through `extack`, or to the log if that is null.
    ///
    /// # Safety
    ///
    /// `extack` must be null or valid for writes.
    unsafe fn report(self, dev: &Device, extack: *mut bindings::netlink_ext_ack) -> c_int {
        // SAFETY: Guaranteed by the caller.
        match (self.reason, unsafe { extack.as_mut() }) {
            (Some(reason), Some(extack)) => extack._msg = reason.as_char_ptr(),
            (Some(reason), None) => dev_info!(dev.parent(), "{}: {}\n", dev.name(), reason),
            (None, _) => {}
        }
        self.error.to_errno()
    }

    /// Turns the outcome of a callback into its return value.
    ///
    /// # Safety
    ///
    /// `extack` must be null or valid for writes.
    pub(super) unsafe fn report_errno(
        outcome: Result<(), Self>,
        dev: &Device,
        extack: *mut bindings::netlink_ext_ack,
    ) -> c_int {
        // SAFETY: Guaranteed by the caller.
        outcome.map_or_else(|refusal| unsafe { refusal.report(dev, extack) }, |()| 0)
    }

    /// Like [`Self::report_errno`], for a callback that has no extended acknowledgement.
    pub(super) fn log_errno(outcome: Result<(), Self>, dev: &Device) -> c_int {
        // SAFETY: Null is allowed.
        unsafe { Self::report_errno(outcome, dev, core::ptr::null_mut()) }
    }
}

#[cfg(kext_kunit)]
impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        refusal.error
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self {
            error,
            reason: None,
        }
    }
}

impl From<AllocError> for Refusal {
    fn from(error: AllocError) -> Self {
        Error::from(error).into()
    }
}
