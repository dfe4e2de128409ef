// SPDX-License-Identifier: MIT
//! The file through which a CQ wakes a thread.

use std::io;
use std::os::fd::RawFd;
use std::ptr::{self, NonNull};
use std::sync::Arc;

use super::{created, explain, Action, Device};
use crate::{sys, Result};

pub struct CompletionChannel {
    device: Arc<Device>,
    raw: NonNull<sys::ibv_comp_channel>,
}

impl CompletionChannel {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        // SAFETY: The context is open.
        let raw = unsafe { device.call.ibv_create_comp_channel(device.context.as_ptr()) };
        Ok(Self {
            raw: created(raw, Action::Other, "create a completion channel")?,
            device: device.clone(),
        })
    }

    pub fn as_raw(&self) -> *mut sys::ibv_comp_channel {
        self.raw.as_ptr()
    }

    pub fn file(&self) -> RawFd {
        // SAFETY: The channel is valid, and the field never changes.
        unsafe { (*self.as_raw()).fd }
    }

    /// Blocks unless the file is readable.
    pub fn take_event(&self) -> Result {
        let (call, mut cq, mut cookie) = (self.device.call, ptr::null_mut(), ptr::null_mut());
        // SAFETY: The channel is valid, and a CQ is not destroyed before its event is acknowledged.
        unsafe {
            if call.ibv_get_cq_event(self.as_raw(), &mut cq, &mut cookie) != 0 {
                let why = io::Error::last_os_error();
                return Err(explain(Action::Other, "wait for a completion", why));
            }
            call.ibv_ack_cq_events(cq, 1);
        }
        Ok(())
    }
}

impl Drop for CompletionChannel {
    fn drop(&mut self) {
        if self.device.process.is_current() {
            // SAFETY: The channel is ours, and its CQ is gone.
            unsafe { self.device.call.ibv_destroy_comp_channel(self.as_raw()) };
        }
    }
}
