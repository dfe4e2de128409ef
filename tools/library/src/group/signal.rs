// SPDX-License-Identifier: MIT
//! How other threads wake an engine, and how it sleeps.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::time::Duration;

use crate::error::failed;
use crate::Result;

/// An eventfd. Raising it neither blocks nor allocates.
pub struct Signal(File);

impl Signal {
    pub fn new() -> Result<Self> {
        // SAFETY: The call has no conditions.
        match unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) } {
            -1 => Err(failed("make an eventfd")(io::Error::last_os_error())),
            // SAFETY: The file is new.
            file => Ok(Self(unsafe { File::from_raw_fd(file) })),
        }
    }

    pub fn raise(&self) {
        // This fails only if the count is about to overflow, and so is raised already.
        let _ = (&self.0).write(&1u64.to_ne_bytes());
    }

    pub fn clear(&self) {
        let _ = (&self.0).read(&mut [0; size_of::<u64>()]);
    }

    pub fn file(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// For [`poll`], which passes over a negative file.
pub fn readable(file: RawFd) -> libc::pollfd {
    libc::pollfd {
        fd: file,
        events: libc::POLLIN,
        revents: 0,
    }
}

/// Sleeps until one of `files` is ready, `timeout` has passed or a signal has come.
pub fn poll(files: &mut [libc::pollfd], timeout: Option<Duration>) -> io::Result<()> {
    let rounded_up = |it: Duration| it.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX);
    let milliseconds = timeout.map_or(-1, rounded_up);
    // SAFETY: The slice has so many entries.
    match unsafe { libc::poll(files.as_mut_ptr(), files.len() as _, milliseconds) } {
        -1 => match io::Error::last_os_error() {
            why if why.kind() == io::ErrorKind::Interrupted => Ok(()),
            why => Err(why),
        },
        _ => Ok(()),
    }
}
