// SPDX-License-Identifier: MIT
//! Values sent over TCP, each encrypted and authenticated under the keys of one handshake.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use aes_gcm::aead::Aead;
use aes_gcm::{Aes256Gcm, KeyInit};
use hmac::{Hmac, Mac};
use sha2::Sha256;
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::{Deadline, Error, Result};

pub const TAG_BYTES: usize = 16;

/// A socket that never blocks, and what has come of the next piece.
#[derive(Clone)]
pub struct Stream {
    pub socket: Arc<TcpStream>,
    partial: Vec<u8>,
}

impl Stream {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket: Arc::new(socket),
            partial: Vec::new(),
        })
    }

    /// Sends what fits in any socket's buffer.
    pub fn send(&self, bytes: &[u8]) -> io::Result<()> {
        (&*self.socket).write_all(bytes)
    }

    /// Gives the next `length` bytes once all have come.
    pub fn take(&mut self, length: usize) -> io::Result<Option<Vec<u8>>> {
        let mut rest = (&*self.socket).take((length - self.partial.len()) as u64);
        match rest.read_to_end(&mut self.partial) {
            Ok(_) if self.partial.len() == length => Ok(Some(std::mem::take(&mut self.partial))),
            Ok(_) => Err(ErrorKind::UnexpectedEof.into()),
            Err(why) if why.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(why) => Err(why),
        }
    }
}

/// One direction. Its values are numbered, so none can be repeated, dropped or moved.
pub struct Cipher {
    key: [u8; 32],
    count: u64,
}

impl Cipher {
    pub fn new(key: [u8; 32]) -> Self {
        Self { key, count: 0 }
    }

    fn next(&mut self) -> (Aes256Gcm, [u8; 12]) {
        let mut nonce = [0; 12];
        nonce[4..].copy_from_slice(&self.count.to_be_bytes());
        self.count += 1;
        (Aes256Gcm::new(&self.key.into()), nonce)
    }

    pub fn seal(&mut self, value: &(impl IntoBytes + Immutable)) -> Vec<u8> {
        let (cipher, nonce) = self.next();
        let sealed = cipher.encrypt(&nonce.into(), value.as_bytes());
        sealed.expect("GCM takes up to 64 GiB")
    }

    pub fn open<T: FromBytes>(&mut self, sealed: &[u8]) -> Option<T> {
        let (cipher, nonce) = self.next();
        T::read_from_bytes(&cipher.decrypt(&nonce.into(), sealed).ok()?).ok()
    }
}

/// A connection to a peer that has proved the secret.
pub struct Channel {
    pub stream: Stream,
    pub outgoing: Cipher,
    pub incoming: Cipher,
    /// Keyed alike at both ends, and anew for each connection.
    pub shared: Hmac<Sha256>,
}

fn lost(why: io::Error) -> Error {
    Error::Connection(match why.kind() {
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe => {
            "the peer hung up".into()
        }
        _ => format!("the connection to the peer has failed: {why}"),
    })
}

impl Channel {
    pub fn send(&mut self, value: &(impl IntoBytes + Immutable)) -> Result {
        self.stream.send(&self.outgoing.seal(value)).map_err(lost)
    }

    pub fn receive<T: FromBytes>(&mut self, deadline: &Deadline) -> Result<T> {
        deadline.wait("the peer's greeting", || false, || self.try_receive())
    }

    /// Gives the next value once all of it has come.
    pub fn try_receive<T: FromBytes>(&mut self) -> Result<Option<T>> {
        let sealed = self.stream.take(size_of::<T>() + TAG_BYTES).map_err(lost)?;
        let changed = || Error::Connection("the peer's greeting was changed on its way".into());
        sealed
            .map(|sealed| self.incoming.open(&sealed).ok_or_else(changed))
            .transpose()
    }

    /// A value that is the same at both ends if `bytes` are, and that does not reveal them.
    pub fn check_value(&self, bytes: &[u8]) -> [u8; 32] {
        let mac = self.shared.clone().chain_update(bytes);
        mac.finalize().into_bytes().into()
    }
}
