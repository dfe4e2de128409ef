// SPDX-License-Identifier: MIT
//! Device contexts.

use std::ffi::{c_char, c_int};
use std::mem::offset_of;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

use scenic_abi::command::congestion::Multipath;
use scenic_abi::uverbs::QueueResponse;

use super::command::command;
use super::congestion;
use super::object::Object;
use crate::error::{check, status, Result};
use crate::memory::{DevicePages, Doorbell, PushSlot, Status};
use crate::sys;

pub struct Context {
    /// Open for as long as the context exists.
    device: RawFd,
    pages: DevicePages,
    /// That of each new RC QP.
    pub multipath: Multipath,
}

impl Object for Context {
    type Base = sys::verbs_context;
}

/// Applications see only the tail of a `verbs_context`.
fn base_of(context: *mut sys::ibv_context) -> *mut sys::verbs_context {
    context
        .wrapping_byte_sub(offset_of!(sys::verbs_context, context))
        .cast()
}

impl Context {
    pub fn new(device: BorrowedFd<'_>) -> Result<Self> {
        let pages = DevicePages::new(device)?;
        Ok(Self {
            device: device.as_raw_fd(),
            multipath: congestion::default_multipath(pages.status())?,
            pages,
        })
    }

    /// # Safety
    ///
    /// `context` must be one of ours, and stay open for `'a`.
    pub unsafe fn from_ibv<'a>(context: *mut sys::ibv_context) -> &'a Self {
        // SAFETY: By this function's contract.
        unsafe { Self::of(base_of(context)) }
    }

    pub fn status(&self) -> &Status {
        self.pages.status()
    }

    /// Maps the doorbell of a queue that the kernel has just created, or else calls `undo`.
    pub fn doorbell(
        &self,
        queue: &QueueResponse,
        undo: impl FnOnce() -> c_int,
    ) -> Result<Doorbell> {
        self.pages.doorbell(self.device(), queue).inspect_err(|_| {
            undo();
        })
    }

    pub fn push_slot(&self, queue: &QueueResponse) -> Option<PushSlot> {
        self.pages.push_slot(self.device(), queue)
    }

    pub fn device(&self) -> BorrowedFd<'_> {
        // SAFETY: The descriptor is open while `self` exists.
        unsafe { BorrowedFd::borrow_raw(self.device) }
    }
}

pub unsafe extern "C" fn close(context: *mut sys::ibv_context) {
    // SAFETY: The verbs contract.
    unsafe {
        sys::verbs_uninit_context(base_of(context));
        Context::release(base_of(context));
    }
}

pub unsafe extern "C" fn query_device(
    context: *mut sys::ibv_context,
    input: *const sys::ibv_query_device_ex_input,
    attributes: *mut sys::ibv_device_attr_ex,
    size: usize,
) -> c_int {
    let mut response = sys::ib_uverbs_ex_query_device_resp::default();
    let mut response_size = size_of_val(&response);
    // SAFETY: The verbs contract. The command fails unless `size` covers `orig_attr`.
    status(|| unsafe {
        check(sys::ibv_cmd_query_device_any(
            context,
            input,
            attributes,
            size,
            &mut response,
            &mut response_size,
        ))?;
        write_version(response.base.fw_ver, &mut (*attributes).orig_attr.fw_ver);
        let pacing = congestion::pacing_capabilities(Context::from_ibv(context).status());
        if size >= offset_of!(sys::ibv_device_attr_ex, packet_pacing_caps) + size_of_val(&pacing) {
            (*attributes).packet_pacing_caps = pacing;
        }
        Ok(())
    })
}

/// Spells out the kernel's three 16-bit numbers in a zeroed C string.
fn write_version(version: u64, text: &mut [c_char; 64]) {
    let [major, minor, patch] = [32, 16, 0].map(|shift| (version >> shift) as u16);
    for (place, byte) in text
        .iter_mut()
        .zip(format!("{major}.{minor}.{patch}").bytes())
    {
        *place = byte as c_char;
    }
}

pub unsafe extern "C" fn query_port(
    context: *mut sys::ibv_context,
    port: u8,
    attributes: *mut sys::ibv_port_attr,
) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe { command!(ibv_cmd_query_port(context, port, attributes; _)) })
}
