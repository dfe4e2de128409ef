// SPDX-License-Identifier: MIT
//! Captures frames in the pcap format, with nanosecond time stamps.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::SystemTime;

const MAGIC_NANOSECONDS: u32 = 0xa1b2_3c4d;
const VERSION_2_4: u32 = 2 | (4 << 16);
const SNAPSHOT_LENGTH: u32 = 1 << 18;
const LINK_TYPE_ETHERNET: u32 = 1;
const BUFFER_SIZE: usize = 1 << 18;

/// A capture file, or by default none.
#[derive(Default)]
pub struct Capture(Option<BufWriter<File>>);

impl Capture {
    pub fn create(path: &Path) -> io::Result<Self> {
        let mut file = BufWriter::with_capacity(BUFFER_SIZE, File::create(path)?);
        let header = [
            MAGIC_NANOSECONDS,
            VERSION_2_4,
            0,
            0,
            SNAPSHOT_LENGTH,
            LINK_TYPE_ETHERNET,
        ];
        write_words(&mut file, &header)?;
        file.flush()?;
        Ok(Self(Some(file)))
    }

    pub fn record(&mut self, frame: &[u8]) {
        self.with_file(|file| {
            let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
            let len = frame.len() as u32;
            write_words(
                file,
                &[time.as_secs() as u32, time.subsec_nanos(), len, len],
            )?;
            file.write_all(frame)
        });
    }

    pub fn flush(&mut self) {
        self.with_file(BufWriter::flush);
    }

    /// A full disk ends the capture, not the traffic.
    fn with_file(&mut self, action: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.0.as_mut().map(action) {
            log::error!("the capture ends here, since it cannot be written: {error}");
            self.0 = None;
        }
    }
}

fn write_words(file: &mut impl Write, words: &[u32]) -> io::Result<()> {
    words
        .iter()
        .try_for_each(|word| file.write_all(&word.to_le_bytes()))
}
