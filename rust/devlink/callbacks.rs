// SPDX-License-Identifier: GPL-2.0

//! The C callbacks of an instance.

use super::{Info, Kind, Operations, Parameter, Private, Report, Value};
use crate::{
    bindings::{self, devlink, devlink_health_reporter, netlink_ext_ack},
    netlink::ExtAck,
};
use core::{marker::PhantomData, slice};
use kernel::{error::from_result, prelude::*};

/// The ids below this belong to the core's generic parameters.
const FIRST_ID: u32 = bindings::devlink_param_generic_id_DEVLINK_PARAM_GENERIC_ID_MAX + 1;

pub(super) struct Callbacks<T>(PhantomData<T>);

impl<T: Operations> Callbacks<T> {
    pub(super) const OPS: &'static bindings::devlink_ops = &bindings::devlink_ops {
        info_get: Some(Self::info),
        flash_update: Some(Self::flash),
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

    pub(super) fn raw_parameter(index: u32, parameter: &Parameter) -> bindings::devlink_param {
        bindings::devlink_param {
            id: FIRST_ID + index,
            name: parameter.name.as_char_ptr(),
            type_: parameter.kind.as_raw(),
            supported_cmodes: 1 << bindings::devlink_param_cmode_DEVLINK_PARAM_CMODE_RUNTIME,
            get: Some(Self::get_parameter),
            set: Some(Self::set_parameter),
            ..pin_init::zeroed()
        }
    }

    /// The key and the kind of the parameter that was registered with `id`.
    fn find(private: &Private<T>, id: u32) -> Result<(T::Key, Kind)> {
        let index = usize::try_from(id.checked_sub(FIRST_ID).ok_or(EINVAL)?)?;
        let (key, parameter) = private.parameters.get(index).ok_or(EINVAL)?;
        Ok((*key, parameter.kind))
    }

    /// # Safety
    ///
    /// `devlink` must belong to an `Instance<T>` that lives for `'a`.
    unsafe fn private<'a>(devlink: *mut devlink) -> &'a Private<T> {
        // SAFETY: By the invariants of `Instance`.
        unsafe { &**bindings::devlink_priv(devlink).cast::<*const Private<T>>() }
    }

    /// # Safety
    ///
    /// `reporter` must belong to an `Instance<T>` that lives for `'a`.
    unsafe fn reporter_driver<'a>(reporter: *mut devlink_health_reporter) -> &'a T {
        // SAFETY: The reporter's private pointer is its instance.
        &unsafe { Self::private(bindings::devlink_health_reporter_priv(reporter).cast()) }.driver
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
        let driver = &unsafe { Self::private(devlink) }.driver;
        // INVARIANT: The core lends the request for this call.
        from_result(|| driver.info(&mut Info(request)).map(|()| 0))
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `flash_update` of an `Instance<T>`.
    unsafe extern "C" fn flash(
        devlink: *mut devlink,
        request: *mut bindings::devlink_flash_update_params,
        extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The instance outlives its callbacks, and the core lends the rest for this call.
        let (private, request, mut extack) =
            unsafe { (Self::private(devlink), &*request, ExtAck::from_raw(extack)) };
        // SAFETY: The core holds the firmware during this call, and nothing writes to it. An empty
        // one may have no buffer.
        let image = unsafe {
            match (*request.fw).size {
                0 => &[],
                size => slice::from_raw_parts((*request.fw).data, size),
            }
        };
        let name = request.component;
        // SAFETY: The name is null, or a string in the request.
        let component = (!name.is_null()).then(|| unsafe { CStr::from_char_ptr(name) });
        from_result(|| {
            private
                .driver
                .flash(component, image, &mut extack)
                .map(|()| 0)
        })
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `get` of a parameter of an `Instance<T>`.
    unsafe extern "C" fn get_parameter(
        devlink: *mut devlink,
        id: u32,
        context: *mut bindings::devlink_param_gset_ctx,
        extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The instance outlives its callbacks, and the core lends the rest for this call.
        let (private, out, mut extack) = unsafe {
            (
                Self::private(devlink),
                &mut (*context).val,
                ExtAck::from_raw(extack),
            )
        };
        from_result(|| {
            let (key, kind) = Self::find(private, id)?;
            let written = private.driver.parameter(key).write(kind, out);
            written
                .map_err(|error| extack.refuse(error, fmt!("the value does not fit its type")))?;
            Ok(0)
        })
    }

    /// # Safety
    ///
    /// Only the devlink core may call this, as `set` of a parameter of an `Instance<T>`.
    unsafe extern "C" fn set_parameter(
        devlink: *mut devlink,
        id: u32,
        context: *mut bindings::devlink_param_gset_ctx,
        extack: *mut netlink_ext_ack,
    ) -> c_int {
        // SAFETY: The instance outlives its callbacks, and the core lends `extack` for this call.
        let (private, mut extack) = unsafe { (Self::private(devlink), ExtAck::from_raw(extack)) };
        from_result(|| {
            let (key, kind) = Self::find(private, id)?;
            // SAFETY: The core lends a value of the type that the parameter was registered with.
            let value = unsafe { Value::read(kind, &raw const (*context).val) };
            private.driver.set_parameter(key, value, &mut extack)?;
            Ok(0)
        })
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
