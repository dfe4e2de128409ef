// SPDX-License-Identifier: MIT
//! Calls a host until someone listens there.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::{explain, Endpoint};
use crate::channel::Channel;
use crate::error::{ensure, failed};
use crate::handshake::{Failure, Handshake, Side};
use crate::identity::{Identity, Mismatch};
use crate::process::Process;
use crate::secret::random;
use crate::{Error, Result, Secret};

const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// Failures that a host's next address, or a later attempt, may not have.
const TRANSIENT_ERRORS: [ErrorKind; 8] = [
    ErrorKind::AddrNotAvailable,
    ErrorKind::BrokenPipe,
    ErrorKind::ConnectionRefused,
    ErrorKind::ConnectionReset,
    ErrorKind::HostUnreachable,
    ErrorKind::NetworkUnreachable,
    ErrorKind::TimedOut,
    ErrorKind::UnexpectedEof,
];

enum State<'a> {
    /// Until then.
    Backoff(Instant),
    /// Until then at most.
    Connecting(Socket, Instant),
    Authenticating(Box<Handshake<'a>>),
}

pub struct Connector<'a> {
    host: &'a str,
    port: u16,
    /// The one that is being tried is first.
    addresses: Vec<SocketAddr>,
    secret: &'a Secret,
    identity: Identity,
    state: State<'a>,
    /// Why the latest attempt failed.
    last_error: Option<io::Error>,
    process: Process,
}

fn start_connecting(address: SocketAddr) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    match socket.connect(&address.into()) {
        Err(why) if why.raw_os_error() != Some(libc::EINPROGRESS) => Err(why),
        _ => Ok(socket),
    }
}

impl<'a> Connector<'a> {
    pub fn new(host: &'a str, port: u16, secret: &'a Secret, identity: Identity) -> Result<Self> {
        let found = (host, port).to_socket_addrs();
        let addresses: Vec<_> = found.map_err(failed(format!("find {host}")))?.collect();
        ensure!(!addresses.is_empty(), "{host} has no address");
        Ok(Self {
            host,
            port,
            addresses,
            secret,
            identity,
            state: State::Backoff(Instant::now()),
            last_error: None,
            process: Process::current(),
        })
    }

    fn refusal(&self, why: &str) -> Error {
        let Self { host, port, .. } = self;
        Error::Connection(format!("the listener at port {port} of {host} {why}"))
    }
}

impl Endpoint for Connector<'_> {
    fn advance(&mut self) -> Result<Option<Channel>> {
        self.process.check()?;
        let (now, address) = (Instant::now(), self.addresses[0]);
        let next = match mem::replace(&mut self.state, State::Backoff(now + RETRY_INTERVAL)) {
            State::Backoff(end) if now < end => Ok(State::Backoff(end)),
            State::Backoff(_) => start_connecting(address)
                .map(|socket| State::Connecting(socket, now + CONNECT_TIMEOUT)),
            State::Connecting(socket, _) if socket.peer_addr().is_ok() => {
                let (secret, identity) = (self.secret, self.identity);
                Handshake::start(socket.into(), Side::Connector, secret, identity, random()?)
                    .map(|handshake| State::Authenticating(handshake.into()))
            }
            State::Connecting(socket, end) => match socket.take_error() {
                Ok(Some(why)) | Err(why) => Err(why),
                Ok(None) if now < end => Ok(State::Connecting(socket, end)),
                Ok(None) => Err(ErrorKind::TimedOut.into()),
            },
            State::Authenticating(mut handshake) => match handshake.advance() {
                Ok(None) => Ok(State::Authenticating(handshake)),
                Ok(Some((channel, peer))) => {
                    return match self.identity.check(&peer, false) {
                        Ok(()) => Ok(Some(channel)),
                        Err(Mismatch::Unrelated(why) | Mismatch::Conflict(why)) => {
                            Err(self.refusal(&why))
                        }
                    }
                }
                // The listener may have been crowded, or have taken another peer.
                Err(Failure::Lost(why)) => Err(why),
                Err(failure) => return Err(self.refusal(&explain(&failure, self.secret))),
            },
        };
        match next {
            Ok(state) => self.state = state,
            Err(why) if TRANSIENT_ERRORS.contains(&why.kind()) => {
                self.addresses.rotate_left(1);
                self.last_error = Some(why);
            }
            Err(why) => return Err(failed(format!("reach {address}"))(why)),
        }
        Ok(None)
    }

    fn awaited(&self) -> String {
        let Self { host, port, .. } = self;
        match (&self.state, &self.last_error) {
            (State::Authenticating(_), _) => {
                format!("the listener at port {port} of {host} to answer")
            }
            (_, Some(why)) => format!("{host} to listen at port {port} ({why})"),
            (_, None) => format!("{host} to listen at port {port}"),
        }
    }
}
