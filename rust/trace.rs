// SPDX-License-Identifier: GPL-2.0

//! Tracepoints for a device's commands, the states of its queue pairs, and its resets.
//!
//! They are defined in `helpers/tracepoints.h`. A text is formatted only while its tracepoint is
//! on, and is cut to 63 bytes. All of them work in any context.

use crate::{binding::raw_device, bindings};
use kernel::{device::Device, fmt::Arguments, time::Delta};

/// The command `name` on `object` has ended with `status`.
pub fn command(dev: &Device, name: Arguments<'_>, object: u32, status: Arguments<'_>, took: Delta) {
    let (name, status) = ((&raw const name).cast(), (&raw const status).cast());
    // SAFETY: The device is valid, and the helper prints both texts with `%pA`.
    unsafe { bindings::trace_command(raw_device(dev), name, object, status, took.as_nanos()) };
}

/// A consumer has moved queue pair `number` to `state`.
pub(crate) fn qp_state(dev: &Device, number: u32, state: Arguments<'_>) {
    // SAFETY: The device is valid, and the helper prints the text with `%pA`.
    unsafe { bindings::trace_qp_state(raw_device(dev), number, (&raw const state).cast()) };
}

/// A reset of the device has reached `step`.
pub fn reset(dev: &Device, step: Arguments<'_>) {
    // SAFETY: The device is valid, and the helper prints the text with `%pA`.
    unsafe { bindings::trace_reset(raw_device(dev), (&raw const step).cast()) };
}
