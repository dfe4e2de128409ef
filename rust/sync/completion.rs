// SPDX-License-Identifier: GPL-2.0

//! A completion that can be waited for with a deadline.
//!
//! C header: [`include/linux/completion.h`](srctree/include/linux/completion.h)

use kernel::{bindings, prelude::*, time::Delta, types::Opaque};

/// Counts events: each [`Completion::complete`] ends one wait.
#[pin_data]
pub struct Completion {
    #[pin]
    inner: Opaque<bindings::completion>,
}

// SAFETY: A C completion is tied to no thread.
unsafe impl Send for Completion {}
// SAFETY: The C functions used here lock the completion themselves.
unsafe impl Sync for Completion {}

impl Completion {
    /// A completion with no event.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `slot` is valid for writes, and pinned.
            inner <- Opaque::ffi_init(|slot| unsafe { bindings::init_completion(slot) }),
        })
    }

    /// Signals one event. Works in any context.
    pub fn complete(&self) {
        // SAFETY: `inner` is initialised.
        unsafe { bindings::complete(self.inner.get()) }
    }

    /// Waits for an event, or fails with `ETIMEDOUT`. Signals do not end the wait.
    pub fn wait_timeout(&self, timeout: Delta) -> Result {
        let jiffies = super::to_jiffies(timeout);
        // SAFETY: `inner` is initialised.
        match unsafe { bindings::wait_for_completion_timeout(self.inner.get(), jiffies) } {
            0 => Err(ETIMEDOUT),
            _ => Ok(()),
        }
    }

    /// Waits for an event that kernel code is certain to signal.
    pub(crate) fn wait(&self) {
        // SAFETY: `inner` is initialised.
        unsafe { bindings::wait_for_completion(self.inner.get()) }
    }
}
