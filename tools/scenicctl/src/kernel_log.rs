// SPDX-License-Identifier: MIT
//! What the kernel has logged.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use crate::host::Host;

pub struct KernelLog(File);

pub struct Record {
    priority: i32,
    pub microseconds: u64,
    pub text: String,
}

impl KernelLog {
    /// From the oldest record that the kernel still has.
    pub fn whole(host: &Host) -> Option<Self> {
        let mut options = File::options();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        options.open(host.at("/dev/kmsg").path()).ok().map(Self)
    }

    pub fn from_now(host: &Host) -> Option<Self> {
        let mut log = Self::whole(host)?;
        log.0.seek(SeekFrom::End(0)).ok()?;
        Some(log)
    }

    pub fn records(self) -> impl Iterator<Item = Record> {
        // The read after the last record fails.
        let lines = BufReader::new(self.0).lines().map_while(Result::ok);
        lines.filter_map(|line| Record::parse(&line))
    }

    /// The warnings and errors that start with `prefix`, without it.
    pub fn warnings(self, prefix: &str) -> Vec<String> {
        self.records()
            .filter(|record| record.priority <= libc::LOG_WARNING)
            .filter_map(|record| Some(record.text.strip_prefix(prefix)?.into()))
            .collect()
    }
}

impl Record {
    /// A line is `PRIORITY,NUMBER,TIME,FLAGS;TEXT`. What a process has logged has a larger priority.
    fn parse(line: &str) -> Option<Self> {
        let (head, text) = line.split_once(';')?;
        let mut fields = head.split(',');
        let record = Self {
            priority: fields.next()?.parse().ok()?,
            microseconds: fields.nth(1)?.parse().ok()?,
            text: text.into(),
        };
        (record.priority <= libc::LOG_DEBUG).then_some(record)
    }
}
