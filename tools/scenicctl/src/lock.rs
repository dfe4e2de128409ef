// SPDX-License-Identifier: MIT
//! Lets one command at a time bind and unbind. At boot, several cards ask for one module at once.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;

use crate::host::Host;
use crate::Result;

const RUN_DIR: &str = "/run/scenicctl";

/// Closing the file releases the lock.
pub struct Lock {
    _file: File,
}

impl Lock {
    pub fn take(host: &Host) -> Result<Self> {
        let dir = host.at(RUN_DIR);
        let node = dir.at("lock");
        let take = || {
            fs::create_dir_all(dir.path())?;
            // Whoever can open it can hold it.
            let mut options = File::options();
            options.append(true).create(true).mode(0o600);
            let file = options.open(node.path())?;
            // SAFETY: The descriptor is open, and no memory is passed.
            match unsafe { libc::flock(file.as_raw_fd(), libc::LOCK_EX) } {
                0 => Ok(Self { _file: file }),
                _ => Err(io::Error::last_os_error()),
            }
        };
        take().map_err(|error| node.failure("lock", &error))
    }
}
