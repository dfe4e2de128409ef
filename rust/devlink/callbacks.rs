// SPDX-License-Identifier: GPL-2.0

//! The C callbacks of an instance.

use super::{Info, Operations, Report};
use crate::bindings::{self, devlink, devlink_health_reporter, netlink_ext_ack};
use core::marker::PhantomData;
use kernel::{error::from_result, prelude::*};

/// The ids below this belong to the core's generic parameters.
const FIRST_SWITCH_ID: u32 = bindings::devlink_param_generic_id_DEVLINK_PARAM_GENERIC_ID_MAX + 1;

pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    pub(super) const OPS: &'static bindings::devlink_ops = &bindings::devlink_ops {
        info_get: Some(Self::info),
        ..pin_init::zeroed()
    };

    pub(super) const REPORTER_OPS: &'static bindings::devlink_health_reporter_ops =
        &bindings::devlink_health_reporter_ops {
            name: kernel::str::as_char_ptr_in_const_context(T::REPORTER).cast_mut(),
            recover: Some(Self::recover),
            dump: Some(Self::dump),
            diagnose: Some(Self::diagnose),
            default_graceful_period: T::GRACE_PERIOD_MS,
            ..pin_init::zeroed()
        };

    pub(super) fn switch(index: u32, name: &'static CStr) -> bindings::devlink_param {
        bindings::devlink_param {
            id: FIRST_SWITCH_ID + index,
            name: name.as_char_ptr(),
            type_: bindings::devlink_param_type_DEVLINK_PARAM_TYPE_BOOL,
            supported_cmodes: 1 << bindings::devlink_param_cmode_DEVLINK_PARAM_CMODE_RUNTIME,
            get: Some(Self::get_switch),
            set: Some(Self::set_switch),
            ..pin_init::zeroed()
        }
    }

    fn switch_index(id: u32) -> Result<usize> {
        Ok(id.checked_sub(FIRST_SWITCH_ID).ok_or(EINVAL)?.try_into()?)
    }

    /// # Safety
    ///
    /// `devlink` must belong to an `Instance<T>` that lives for `'a`.
    unsafe fn driver<'a>(devlink: *mut devlink) -> &'a T {
        // SAFETY: By the invariants of `Instance`, the private area points at its driver.
        unsafe { &**bindings::devlink_priv(devlink).cast::<*const T>() }
    }

    /// # Safety
    ///
    /// `reporter` must belong to an `Instance<T>` that lives for `'a`.
    unsafe fn reporter_driver<'a>(reporter: *mut devlink_health_reporter) -> &'a T {
        // SAFETY: The reporter's private pointer is its instance.
        unsafe { Self::driver(bindings::devlink_health_reporter_priv(reporter).cast()) }
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `info_get` of an `Instance<T>`.
    unsafe extern "C" fn info(
        devlink: *mut devlink,
        request: *mut bindings::devlink_info_req,
        _extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The instance outlives its callbacks.
        let driver = unsafe { Self::driver(devlink) };
        // INVARIANT: The core lends the request for this call.
        from_result(|| driver.info(&mut Info(request)).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `get` of a switch of an `Instance<T>`.
    unsafe extern "C" fn get_switch(
        devlink: *mut devlink,
        id: u32,
        context: *mut bindings::devlink_param_gset_ctx,
        _extack: *mut netlink_ext_ack,
    ) -> c_int {
        from_result(|| {
            // SAFETY: The instance outlives its callbacks, and the core lends the context.
            unsafe { (*context).val.vbool = Self::driver(devlink).switch(Self::switch_index(id)?) };
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `set` of a switch of an `Instance<T>`.
    unsafe extern "C" fn set_switch(
        devlink: *mut devlink,
        id: u32,
        context: *mut bindings::devlink_param_gset_ctx,
        _extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The instance outlives its callbacks, and the core has stored a boolean.
        let (driver, on) = unsafe { (Self::driver(devlink), (*context).val.vbool) };
        from_result(|| driver.set_switch(Self::switch_index(id)?, on).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `recover` of the reporter of an `Instance<T>`.
    unsafe extern "C" fn recover(
        reporter: *mut devlink_health_reporter,
        _context: *mut c_void,
        _extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The instance outlives its callbacks.
        let driver = unsafe { Self::reporter_driver(reporter) };
        from_result(|| driver.recover().map(|()| 0))
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `diagnose` of the reporter of an `Instance<T>`.
    unsafe extern "C" fn diagnose(
        reporter: *mut devlink_health_reporter,
        message: *mut bindings::devlink_fmsg,
        _extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The instance outlives its callbacks.
        let driver = unsafe { Self::reporter_driver(reporter) };
        // INVARIANT: The core lends the message for this call.
        from_result(|| driver.diagnose(&mut Report(message)).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `dump` of the reporter of an `Instance<T>`.
    unsafe extern "C" fn dump(
        reporter: *mut devlink_health_reporter,
        message: *mut bindings::devlink_fmsg,
        _context: *mut c_void,
        extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The core gives `dump` all that it gives `diagnose`.
        unsafe { Self::diagnose(reporter, message, extack) }
    }
}
