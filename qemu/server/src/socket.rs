// SPDX-License-Identifier: MIT
//! Listening Unix sockets, and the files that name them.

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};

/// The names of the sockets that this process listens on, removed when this is dropped.
#[derive(Default)]
pub struct SocketFiles(Vec<PathBuf>);

impl SocketFiles {
    /// Listens at `path`, replacing a socket that a dead process left there but nothing else.
    pub fn listen(&mut self, path: &Path) -> io::Result<UnixListener> {
        if is_abandoned(path) {
            fs::remove_file(path)?;
        }
        let listener = bind_privately(path)
            .map_err(|error| crate::failed(format!("listen on {}", path.display()), error))?;
        self.0.push(path.to_owned());
        Ok(listener)
    }
}

impl Drop for SocketFiles {
    fn drop(&mut self) {
        for path in &self.0 {
            // Whoever started the model may have removed the whole directory already.
            let _ = fs::remove_file(path);
        }
    }
}

/// Whoever connects controls a card, so the socket is never open to other users. The umask belongs
/// to the process, which makes its files on one thread.
fn bind_privately(path: &Path) -> io::Result<UnixListener> {
    // SAFETY: The call has no conditions.
    let umask = |mask| unsafe { libc::umask(mask) };
    let earlier = umask(0o177);
    let listener = UnixListener::bind(path);
    umask(earlier);
    listener
}

/// A live stream socket turns a datagram socket away for its type, so its owner sees no client.
fn is_abandoned(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket())
        && UnixDatagram::unbound()
            .and_then(|probe| probe.connect(path))
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}
