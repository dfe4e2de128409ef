// SPDX-License-Identifier: MIT
//! The secret that two ends prove to each other, and where it comes from.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use hmac::{Hmac, Mac};
use sha2::Sha256;

use crate::error::{ensure, failed};
use crate::{Error, Result};

const VARIABLE: &str = "SCENIC_SECRET";
/// It depends on the home alone, which a user's login shells and remote commands agree on.
const FILE_NAME: &str = ".scenic-secret";
/// Whoever records a handshake can try guesses against it at leisure.
const MIN_BYTES: usize = 16;
const MAX_BYTES: usize = 4096;
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What both ends of a connection must know.
#[derive(Clone)]
pub struct Secret {
    keyed: Hmac<Sha256>,
    origin: String,
}

pub fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|why| failed("get random bytes")(why.into()))?;
    Ok(bytes)
}

fn random_text() -> Result<String> {
    Ok(format!("{:032x}", u128::from_ne_bytes(random()?)))
}

impl Secret {
    /// Takes 16 to 4,096 bytes. White space around them and a byte order mark do not count.
    pub fn new(bytes: &[u8]) -> Result<Self> {
        Self::parse(bytes, "an argument".into())
    }

    /// For a job whose ranks have all been given the same random `bytes`. `SCENIC_SECRET` is mixed
    /// in if it is set, so that it is then not enough to have overheard those.
    pub fn of_job(bytes: &[u8]) -> Result<Self> {
        let given = Self::parse(bytes, "the job's store".into())?;
        let Some(value) = std::env::var_os(VARIABLE).filter(|value| !value.is_empty()) else {
            return Ok(given);
        };
        let own = Self::parse(value.as_encoded_bytes(), VARIABLE.into())?;
        let mixed = own.mac().chain_update(bytes).finalize().into_bytes();
        Self::parse(
            format!("{mixed:x}").as_bytes(),
            format!("the job's store and {VARIABLE}"),
        )
    }

    fn parse(bytes: &[u8], origin: String) -> Result<Self> {
        ensure!(
            bytes.len() <= MAX_BYTES,
            "the secret from {origin} has more than {MAX_BYTES} bytes"
        );
        let bytes = bytes.strip_prefix(BYTE_ORDER_MARK).unwrap_or(bytes);
        let bytes = bytes.trim_ascii();
        ensure!(
            bytes.len() >= MIN_BYTES,
            "the secret from {origin} has {} bytes, and needs {MIN_BYTES} at least",
            bytes.len()
        );
        let keyed = Hmac::new_from_slice(bytes).expect("HMAC takes a key of any length");
        Ok(Self { keyed, origin })
    }

    /// That of the environment, or else that of the user's file, which is made if it is missing.
    pub(crate) fn find() -> Result<Self> {
        #[allow(deprecated, reason = "it is wrong only on Windows")]
        Self::find_in(std::env::var_os(VARIABLE), std::env::home_dir())
    }

    fn find_in(variable: Option<OsString>, home: Option<PathBuf>) -> Result<Self> {
        if let Some(value) = variable.filter(|value| !value.is_empty()) {
            return Self::parse(value.as_encoded_bytes(), VARIABLE.into());
        }
        let home = home.filter(|home| home.is_absolute()).ok_or_else(|| {
            Error::Invalid(format!(
                "there is no home folder to keep a secret in: set HOME or {VARIABLE}"
            ))
        })?;
        // SAFETY: The call has no conditions.
        Self::from_file(&home.join(FILE_NAME), unsafe { libc::geteuid() })
    }

    fn from_file(path: &Path, user: u32) -> Result<Self> {
        let name = path.display();
        let unreadable = || failed(format!("read the secret in {name}"));
        // Without the flag, a FIFO would block the call.
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let file = match options.open(path) {
            Err(why) if why.kind() == ErrorKind::NotFound => {
                create(path)?;
                options.open(path)
            }
            outcome => outcome,
        };
        let file = file.map_err(unreadable())?;
        let status = file.metadata().map_err(unreadable())?;
        let (owner, mode) = (status.uid(), status.mode() & 0o777);
        let complaint = if !status.is_file() {
            "it is not a regular file".into()
        } else if owner != user {
            format!("it belongs to user {owner}, and this is user {user}: set HOME or {VARIABLE}")
        } else if mode & 0o077 != 0 {
            format!(
                "its mode {mode:03o} opens it to other users: run `chmod 600` on it, or remove it \
                 if they may have read it"
            )
        } else {
            let mut bytes = Vec::new();
            let read = file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
            read.map_err(unreadable())?;
            return Self::parse(&bytes, name.to_string());
        };
        let why = io::Error::new(ErrorKind::PermissionDenied, complaint);
        Err(failed(format!("use the secret in {name}"))(why))
    }

    /// HMAC-SHA256 under it.
    pub(crate) fn mac(&self) -> Hmac<Sha256> {
        self.keyed.clone()
    }

    /// What to do about a peer that has another.
    pub(crate) fn advice(&self) -> String {
        format!(
            "this end's comes from {}; give all ends the same `secret` argument, the same \
             {VARIABLE}, or a copy of one ~/{FILE_NAME}",
            self.origin
        )
    }
}

/// The file appears whole or not at all, and of ranks that race in a shared home the first wins.
fn create(path: &Path) -> Result {
    let (draft, text) = (path.with_extension(random_text()?), random_text()?);
    let publish = |mut file: File| {
        let linked = writeln!(file, "{text}")
            .and_then(|()| file.sync_all())
            .and_then(|()| fs::hard_link(&draft, path));
        drop(file);
        let _ = fs::remove_file(&draft);
        linked
    };
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(0o600);
    match options.open(&draft).and_then(publish) {
        Err(why) if why.kind() == ErrorKind::AlreadyExists => Ok(()),
        outcome => outcome.map_err(failed(format!(
            "make {}, which is needed unless {VARIABLE} is set",
            path.display()
        ))),
    }
}

#[cfg(test)]
mod tests;
