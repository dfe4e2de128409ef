// SPDX-License-Identifier: MIT
//! Putting off the signals with which a user ends a command.

use std::{mem, ptr};

/// Until it is dropped, those signals wait. Programs that are started meanwhile inherit that.
pub struct Deferral(libc::sigset_t);

impl Deferral {
    pub fn start() -> Self {
        // SAFETY: A set of signals is plain bits, and each pointer is to one that is alive.
        unsafe {
            let (mut set, mut earlier) = (mem::zeroed(), mem::zeroed());
            libc::sigemptyset(&mut set);
            for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
                libc::sigaddset(&mut set, signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &set, &mut earlier);
            Self(earlier)
        }
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        // SAFETY: The set is alive, and the old one need not be asked for.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.0, ptr::null_mut()) };
    }
}
