// SPDX-License-Identifier: GPL-2.0

//! What a driver adds to `rdma -dd resource show`.

use crate::bindings;
use core::marker::PhantomData;
use kernel::{error::to_result, prelude::*};

/// The driver's named values in the description of an object.
///
/// # Invariants
///
/// The message is valid for `'a`, and in use by this value alone.
pub struct DriverAttributes<'a>(*mut bindings::sk_buff, PhantomData<&'a mut ()>);

impl DriverAttributes<'_> {
    /// Has `describe` add its values to `message`. After a failure the core takes the whole object
    /// out of the message.
    ///
    /// # Safety
    ///
    /// `message` must be what the core passed to the running `fill_res_*_entry`.
    pub(super) unsafe fn fill(
        message: *mut bindings::sk_buff,
        describe: impl FnOnce(&mut DriverAttributes<'_>) -> Result,
    ) -> Result {
        let kind = bindings::rdma_nldev_attr_RDMA_NLDEV_ATTR_DRIVER as c_int;
        // SAFETY: The message is valid.
        let nest = unsafe { bindings::nla_nest_start(message, kind) };
        if nest.is_null() {
            return Err(EMSGSIZE);
        }
        // INVARIANT: The core lends the message for this call.
        describe(&mut DriverAttributes(message, PhantomData))?;
        // SAFETY: The nest was started in this message, which has only grown since.
        unsafe { bindings::nla_nest_end(message, nest) };
        Ok(())
    }

    /// Adds a number.
    pub fn number(&mut self, name: &CStr, value: u32) -> Result {
        // SAFETY: The message is valid, and the name is copied.
        to_result(unsafe { bindings::rdma_nl_put_driver_u32(self.0, name.as_char_ptr(), value) })
    }

    /// Adds a string.
    pub fn text(&mut self, name: &CStr, value: &CStr) -> Result {
        // SAFETY: The message is valid, and the strings are copied.
        to_result(unsafe {
            bindings::rdma_nl_put_driver_string(self.0, name.as_char_ptr(), value.as_char_ptr())
        })
    }
}
