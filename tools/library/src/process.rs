// SPDX-License-Identifier: MIT
//! Tells the process that made an object from a child that has inherited it.
//!
//! The two share the card's queues and the sockets, so whatever the child did with them would be
//! done to its parent.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once, PoisonError};

use crate::error::ensure;
use crate::Result;

/// Greater in a child than in its parent. Unlike a process id, it is read with no system call.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The files of each [`CloseOnFork`].
static PRIVATE_FILES: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());

extern "C" fn in_child() {
    GENERATION.fetch_add(1, Relaxed);
    // A thread that held the lock at the fork is gone, and would never give it up.
    if let Ok(mut files) = PRIVATE_FILES.try_lock() {
        for file in files.drain(..) {
            // SAFETY: By the contract of `CloseOnFork::new`.
            unsafe { libc::close(file) };
        }
    }
}

/// Keeps a socket from children, so that its peer sees it close when this process dies.
pub struct CloseOnFork(RawFd);

impl CloseOnFork {
    /// # Safety
    ///
    /// `file` must stay open until this is dropped, and no child may use or close it.
    pub unsafe fn new(file: RawFd) -> Self {
        Process::current();
        PRIVATE_FILES
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .push(file);
        Self(file)
    }
}

impl Drop for CloseOnFork {
    fn drop(&mut self) {
        let mut files = PRIVATE_FILES.lock().unwrap_or_else(PoisonError::into_inner);
        files.retain(|&file| file != self.0);
    }
}

#[derive(Clone, Copy)]
pub struct Process(u64);

impl Process {
    pub fn current() -> Self {
        static WATCH: Once = Once::new();
        WATCH.call_once(|| {
            // SAFETY: The handler neither blocks nor allocates, so a forked child may run it.
            let status = unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
            assert_eq!(status, 0, "there is no memory for a fork handler");
        });
        Self(GENERATION.load(Relaxed))
    }

    pub fn is_current(self) -> bool {
        self.0 == GENERATION.load(Relaxed)
    }

    pub fn check(self) -> Result {
        ensure!(
            self.is_current(),
            "the thread belongs to the parent of this process: make a new one after the fork"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_owns_only_what_it_has_made() {
        let (parent, mut status) = (Process::current(), -1);
        // SAFETY: The child only reads atomics, and then exits.
        unsafe {
            match libc::fork() {
                0 => libc::_exit((parent.is_current() || !Process::current().is_current()).into()),
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
        assert!(parent.is_current());
    }
}
