// SPDX-License-Identifier: MIT

//! Reads a user's file whole, but only up to a limit.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// Refuses a `size` above `limit`, in the words of [`read`].
pub fn check_size(size: u64, limit: usize) -> io::Result<()> {
    if size > limit as u64 {
        let why = format!("it is too large: it may have at most {limit} bytes");
        return Err(io::Error::new(ErrorKind::FileTooLarge, why));
    }
    Ok(())
}

/// The contents of a file of at most `limit` bytes.
///
/// A larger one is refused unread. A pipe or a device has no size, and is refused at the first byte
/// too many.
pub fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    read_from(file.metadata()?.len(), file, limit)
}

/// Like [`read`], for UTF-8.
pub fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    String::from_utf8(read(path, limit)?).map_err(|why| io::Error::new(ErrorKind::InvalidData, why))
}

fn read_from(size: u64, source: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    check_size(size, limit)?;
    let mut contents = Vec::with_capacity(size as usize);
    source.take(limit as u64 + 1).read_to_end(&mut contents)?;
    check_size(contents.len() as u64, limit).map(|()| contents)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The outcome for 100 bytes that claim to be `size`, and how many of them were read.
    fn outcome(size: u64, limit: usize) -> (Result<usize, ErrorKind>, usize) {
        let mut rest = &[0; 100][..];
        let outcome = read_from(size, &mut rest, limit);
        let outcome = outcome.map(|all| all.len()).map_err(|why| why.kind());
        (outcome, 100 - rest.len())
    }

    #[test]
    fn the_limit_itself_is_allowed() {
        assert_eq!([outcome(100, 100), outcome(0, 100)], [(Ok(100), 100); 2]);
    }

    #[test]
    fn a_known_size_is_refused_unread() {
        assert_eq!(outcome(100, 99), (Err(ErrorKind::FileTooLarge), 0));
    }

    #[test]
    fn a_stream_is_refused_at_the_first_byte_too_many() {
        assert_eq!(outcome(0, 10), (Err(ErrorKind::FileTooLarge), 11));
    }
}
