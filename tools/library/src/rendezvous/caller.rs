// SPDX-License-Identifier: MIT
//! Calls a host until someone listens there.

use std::io::{self, ErrorKind};
use std::mem;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use super::{explain, Approach};
use crate::channel::Channel;
use crate::error::{ensure, failed};
use crate::handshake::{Failure, Handshake, Side};
use crate::place::{Mismatch, Place};
use crate::process::Process;
use crate::secret::random;
use crate::{Error, Result, Secret};

const RETRY_INTERVAL: Duration = Duration::from_millis(20);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(2);
/// Failures that a host's next address, or a later attempt, may not have.
const PASSING: [ErrorKind; 8] = [
    ErrorKind::AddrNotAvailable,
    ErrorKind::BrokenPipe,
    ErrorKind::ConnectionRefused,
    ErrorKind::ConnectionReset,
    ErrorKind::HostUnreachable,
    ErrorKind::NetworkUnreachable,
    ErrorKind::TimedOut,
    ErrorKind::UnexpectedEof,
];

enum Stage<'a> {
    /// Until then.
    Pausing(Instant),
    /// Until then at most.
    Connecting(Socket, Instant),
    Proving(Box<Handshake<'a>>),
}

pub struct Caller<'a> {
    host: &'a str,
    port: u16,
    /// The one that is being tried is first.
    addresses: Vec<SocketAddr>,
    secret: &'a Secret,
    place: Place,
    stage: Stage<'a>,
    /// Why the latest attempt failed.
    setback: Option<io::Error>,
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

impl<'a> Caller<'a> {
    pub fn new(host: &'a str, port: u16, secret: &'a Secret, place: Place) -> Result<Self> {
        let found = (host, port).to_socket_addrs();
        let addresses: Vec<_> = found.map_err(failed(format!("find {host}")))?.collect();
        ensure!(!addresses.is_empty(), "{host} has no address");
        Ok(Self {
            host,
            port,
            addresses,
            secret,
            place,
            stage: Stage::Pausing(Instant::now()),
            setback: None,
            process: Process::current(),
        })
    }

    fn refusal(&self, why: &str) -> Error {
        let Self { host, port, .. } = self;
        Error::Connection(format!("the listener at port {port} of {host} {why}"))
    }
}

impl Approach for Caller<'_> {
    fn advance(&mut self) -> Result<Option<Channel>> {
        self.process.check()?;
        let (now, address) = (Instant::now(), self.addresses[0]);
        let next = match mem::replace(&mut self.stage, Stage::Pausing(now + RETRY_INTERVAL)) {
            Stage::Pausing(end) if now < end => Ok(Stage::Pausing(end)),
            Stage::Pausing(_) => start_connecting(address)
                .map(|socket| Stage::Connecting(socket, now + LONGEST_ATTEMPT)),
            Stage::Connecting(socket, _) if socket.peer_addr().is_ok() => {
                let (secret, place) = (self.secret, self.place);
                Handshake::start(socket.into(), Side::Caller, secret, place, random()?)
                    .map(|handshake| Stage::Proving(handshake.into()))
            }
            Stage::Connecting(socket, end) => match socket.take_error() {
                Ok(Some(why)) | Err(why) => Err(why),
                Ok(None) if now < end => Ok(Stage::Connecting(socket, end)),
                Ok(None) => Err(ErrorKind::TimedOut.into()),
            },
            Stage::Proving(mut handshake) => match handshake.advance() {
                Ok(None) => Ok(Stage::Proving(handshake)),
                Ok(Some((channel, peer))) => {
                    return match self.place.check(&peer, false) {
                        Ok(()) => Ok(Some(channel)),
                        Err(Mismatch::Stranger(why) | Mismatch::Conflict(why)) => {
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
            Ok(stage) => self.stage = stage,
            Err(why) if PASSING.contains(&why.kind()) => {
                self.addresses.rotate_left(1);
                self.setback = Some(why);
            }
            Err(why) => return Err(failed(format!("reach {address}"))(why)),
        }
        Ok(None)
    }

    fn awaited(&self) -> String {
        let Self { host, port, .. } = self;
        match (&self.stage, &self.setback) {
            (Stage::Proving(_), _) => format!("the listener at port {port} of {host} to answer"),
            (_, Some(why)) => format!("{host} to listen at port {port} ({why})"),
            (_, None) => format!("{host} to listen at port {port}"),
        }
    }
}
