// SPDX-License-Identifier: MIT
//! Waits for the one peer that belongs here, whoever else calls.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener};

use socket2::SockRef;

use super::{explain, host_of, Endpoint};
use crate::channel::Channel;
use crate::error::failed;
use crate::handshake::{Failure, Handshake, Side};
use crate::identity::{Identity, Mismatch};
use crate::process::Process;
use crate::secret::random;
use crate::{Error, Result, Secret};

/// The most connections that are held before they have proved anything.
pub const MAX_PENDING: usize = 64;
/// So few that a flood leaves each connection several turns, and cannot hold up a timeout.
const ACCEPTS_PER_TURN: usize = 8;

pub struct Listener<'a> {
    socket: TcpListener,
    secret: &'a Secret,
    identity: Identity,
    /// The oldest is first.
    pending: Vec<(Handshake<'a>, SocketAddr)>,
    /// About the latest caller that was turned away, of those that use this library.
    rejection: Option<String>,
    process: Process,
}

impl<'a> Listener<'a> {
    /// On all addresses.
    pub fn bind(port: u16) -> Result<TcpListener> {
        let all: [SocketAddr; 2] = [
            (Ipv6Addr::UNSPECIFIED, port).into(),
            (Ipv4Addr::UNSPECIFIED, port).into(),
        ];
        TcpListener::bind(&all[..]).map_err(failed(format!("listen at port {port}")))
    }

    pub fn new(port: u16, secret: &'a Secret, identity: Identity) -> Result<Self> {
        Self::on(Self::bind(port)?, secret, identity)
            .map_err(failed(format!("listen at port {port}")))
    }

    pub fn on(socket: TcpListener, secret: &'a Secret, identity: Identity) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(Self {
            socket,
            secret,
            identity,
            pending: Vec::new(),
            rejection: None,
            process: Process::current(),
        })
    }

    /// Drops the oldest connection, or rather a silent one of the older half. A newer one may not
    /// have had time to speak. A real peer would call again.
    fn make_room(&mut self) {
        let mut older = self.pending.iter().take(self.pending.len() / 2);
        let silent = older.position(|it| !it.0.has_peer_nonce());
        self.pending.remove(silent.unwrap_or(0));
    }

    fn accept(&mut self) -> Result {
        for _ in 0..ACCEPTS_PER_TURN {
            let (socket, address) = match self.socket.accept() {
                Ok(accepted) => accepted,
                Err(why) if why.kind() == ErrorKind::WouldBlock => break,
                Err(why) => {
                    match why.raw_os_error() {
                        Some(libc::EMFILE | libc::ENFILE) if !self.pending.is_empty() => {
                            self.make_room()
                        }
                        // Linux passes on what has befallen the new connection.
                        Some(libc::ECONNABORTED | libc::EPROTO | libc::ENETDOWN)
                        | Some(libc::ENETUNREACH | libc::EHOSTDOWN | libc::EHOSTUNREACH) => (),
                        _ => return Err(failed("accept a peer")(why)),
                    }
                    continue;
                }
            };
            if self.pending.len() == MAX_PENDING {
                self.make_room();
            }
            let started = Handshake::start(
                socket,
                Side::Listener,
                self.secret,
                self.identity,
                random()?,
            );
            self.pending.extend(started.map(|it| (it, address)));
        }
        Ok(())
    }
}

impl Endpoint for Listener<'_> {
    fn advance(&mut self) -> Result<Option<Channel>> {
        self.process.check()?;
        let mut at = 0;
        while let Some((handshake, _)) = self.pending.get_mut(at) {
            let Some(outcome) = handshake.advance().transpose() else {
                at += 1;
                continue;
            };
            let host = host_of(self.pending.remove(at).1);
            let rejection = match outcome {
                Err(Failure::Lost(_) | Failure::OtherProtocol) => continue,
                Err(failure) => explain(&failure, self.secret),
                Ok((channel, peer)) => match self.identity.check(&peer, true) {
                    Ok(()) => return Ok(Some(channel)),
                    Err(Mismatch::Unrelated(why)) => why,
                    Err(Mismatch::Conflict(why)) => {
                        return Err(Error::Connection(format!("the caller from {host} {why}")))
                    }
                },
            };
            self.rejection = Some(format!("a caller from {host} {rejection}"));
        }
        self.accept().map(|()| None)
    }

    fn awaited(&self) -> String {
        match &self.rejection {
            Some(rejection) => format!("a peer to connect ({rejection})"),
            None => "a peer to connect".into(),
        }
    }
}

impl Drop for Listener<'_> {
    fn drop(&mut self) {
        // A child that was forked meanwhile has the socket too, and would keep the port.
        if self.process.is_current() {
            let _ = SockRef::from(&self.socket).shutdown(Shutdown::Both);
        }
    }
}
