// SPDX-License-Identifier: MIT
//! The warnings and errors that the kernel logs from some moment on.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use crate::host::Host;

pub struct KernelLog(File);

impl KernelLog {
    pub fn from_now(host: &Host) -> Option<Self> {
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let mut file = options.open(host.at("/dev/kmsg").path()).ok()?;
        file.seek(SeekFrom::End(0)).ok()?;
        Some(Self(file))
    }

    /// Those that start with `prefix`, without it.
    pub fn warnings(self, prefix: &str) -> Vec<String> {
        // The read after the last record fails.
        let records = BufReader::new(self.0).lines().map_while(Result::ok);
        records
            .filter_map(|record| Some(warning_in(&record)?.strip_prefix(prefix)?.into()))
            .collect()
    }
}

/// A record is `PRIORITY,NUMBER,TIME,FLAGS;TEXT`. What a process has logged has a larger priority.
fn warning_in(record: &str) -> Option<&str> {
    let (head, text) = record.split_once(';')?;
    let priority: i32 = head.split_once(',')?.0.parse().ok()?;
    (priority <= libc::LOG_WARNING).then_some(text)
}
