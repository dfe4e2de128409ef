// SPDX-License-Identifier: GPL-2.0

//! Telling a netlink requester why it was refused.
//!
//! C header: `include/linux/netlink.h`
//!
//! # Examples
//!
//! ```
//! use kext::netlink::ExtAck;
//!
//! fn check_rate(rate: u32, max: u32, extack: &mut ExtAck) -> Result {
//!     if rate > max {
//!         return Err(extack.refuse(ERANGE, fmt!("the rate goes up to {max}")));
//!     }
//!     Ok(())
//! }
//! ```

use crate::bindings;
use core::fmt::Write;
use kernel::{fmt::Arguments, prelude::*};

/// The extended acknowledgement of a request, if it has one.
///
/// # Invariants
///
/// The pointer is null, or valid and in use by this value alone.
pub struct ExtAck(*mut bindings::netlink_ext_ack);

impl ExtAck {
    /// # Safety
    ///
    /// `raw` must meet the type invariant for as long as the result lives.
    pub(crate) unsafe fn from_raw(raw: *mut bindings::netlink_ext_ack) -> Self {
        Self(raw)
    }

    /// Gives `reason` to the requester, and returns `error`. Netlink has room for 79 bytes of it.
    pub fn refuse(&mut self, error: Error, reason: Arguments<'_>) -> Error {
        // SAFETY: By the type invariant.
        if let Some(extack) = unsafe { self.0.as_mut() } {
            extack._msg_buf.fill(0);
            let [text @ .., _terminator] = &mut extack._msg_buf;
            // A reason that is cut short still helps.
            let _ = Truncating(text.iter_mut()).write_fmt(reason);
            extack._msg = extack._msg_buf.as_ptr();
        }
        error
    }
}

/// Keeps as much of what is written as fits.
struct Truncating<'a>(core::slice::IterMut<'a, u8>);

impl Write for Truncating<'_> {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        for (from, to) in text.bytes().zip(&mut self.0) {
            *to = from;
        }
        Ok(())
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_netlink)]
mod tests {
    use super::*;

    /// The message that the requester sees after a refusal for each of `reasons`.
    fn message_after(reasons: &[Arguments<'_>]) -> Result<KVec<u8>> {
        let mut raw: bindings::netlink_ext_ack = pin_init::zeroed();
        // SAFETY: `raw` is valid, and is not touched until the last use of `extack`.
        let mut extack = unsafe { ExtAck::from_raw(&raw mut raw) };
        for reason in reasons {
            extack.refuse(EINVAL, *reason);
        }
        if raw._msg != raw._msg_buf.as_ptr() {
            return Err(EINVAL);
        }
        let text = CStr::from_bytes_until_nul(&raw._msg_buf).map_err(|_| EINVAL)?;
        let mut message = KVec::new();
        message.extend_from_slice(text.to_bytes(), GFP_KERNEL)?;
        Ok(message)
    }

    #[test]
    fn a_later_reason_replaces_a_longer_one() -> Result {
        let message = message_after(&[fmt!("a long reason"), fmt!("ring {}", 7)])?;
        assert_eq!(message.as_slice(), b"ring 7");
        Ok(())
    }

    #[test]
    fn a_long_reason_is_cut_and_terminated() -> Result {
        let message = message_after(&[fmt!("{:x<200}", "")])?;
        assert_eq!(message.as_slice(), [b'x'; 79]);
        Ok(())
    }

    #[test]
    fn a_request_without_an_extack_gets_the_error() {
        // SAFETY: The pointer may be null.
        let mut extack = unsafe { ExtAck::from_raw(core::ptr::null_mut()) };
        assert_eq!(extack.refuse(ERANGE, fmt!("unheard")), ERANGE);
    }
}
