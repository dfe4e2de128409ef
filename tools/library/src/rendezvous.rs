// SPDX-License-Identifier: MIT
//! How ends find each other over TCP. No step blocks, so a rank can call and listen at once.

mod connector;
mod listener;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;

pub use connector::Connector;
pub use listener::Listener;

use crate::channel::Channel;
use crate::handshake::Failure;
use crate::{Deadline, Error, Result, Secret};

/// Which end this is.
#[derive(Clone, Copy, Debug)]
pub enum Role<'a> {
    /// It waits at this TCP port, on all addresses, for a peer that proves the secret.
    Listen(u16),
    /// It calls this host and port, until someone listens there.
    Connect(&'a str, u16),
}

/// The active or the passive end of a TCP connection that is to become a channel.
pub trait Endpoint {
    /// Does what it can without waiting.
    fn advance(&mut self) -> Result<Option<Channel>>;

    /// What it is waiting for, and what it has met instead.
    fn awaited(&self) -> String;
}

/// Gives a channel from each of the `endpoints`.
pub fn establish<const N: usize>(
    mut endpoints: [&mut dyn Endpoint; N],
    deadline: &Deadline,
) -> Result<[Channel; N]> {
    let mut channels = [const { None }; N];
    let poll = || {
        for (endpoint, channel) in endpoints.iter_mut().zip(&mut channels) {
            if channel.is_none() {
                *channel = endpoint.advance()?;
            }
        }
        Ok(channels.iter().all(Option::is_some).then_some(()))
    };
    match deadline.wait("a peer", || false, poll) {
        Ok(()) => Ok(channels.map(|channel| channel.expect("all have come"))),
        Err(Error::Timeout(_)) => {
            let missing = endpoints.iter().zip(channels).filter(|it| it.1.is_none());
            let awaited: Vec<_> = missing.map(|it| it.0.awaited()).collect();
            Err(Error::Timeout(awaited.join(", and for ")))
        }
        Err(error) => Err(error),
    }
}

/// What is wrong with the other end, in words that follow its address.
fn explain(failure: &Failure, secret: &Secret) -> String {
    match failure {
        Failure::Lost(why) => format!("broke off the handshake: {why}"),
        Failure::OtherProtocol => "is not a program of the scenic library".into(),
        Failure::OtherVersion => {
            "has another version of the scenic library: install the same at both ends".into()
        }
        Failure::OtherSecret => format!("has another secret: {}", secret.advice()),
    }
}

/// An IPv4 caller of an IPv6 socket is named as its user knows it.
fn host_of(address: SocketAddr) -> String {
    address.ip().to_canonical().to_string()
}
