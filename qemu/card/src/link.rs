// SPDX-License-Identifier: MIT

//! Where the transport's packets go: on the wire, back into the card, or both (§9.1).

use scenic_abi::cqe::CompletionStatus;

use crate::addresses::source_port;
use crate::env::Env;
use crate::eth::MacTx;
use crate::priority::{self, Set};
use crate::roce::telemetry::Telemetry;
use crate::roce::{soft_roce, FrameBuilder, Headers, Route, Service};
use crate::MAX_FRAME;

/// Why a packet was not sent.
#[derive(Clone, Copy, Debug)]
pub enum TxError {
    /// The wire has no room for its priority, which is this one.
    Blocked(usize),
    /// Its payload could not be fetched.
    Payload(CompletionStatus),
}

/// Frames that the card has sent to itself. They are received between two turns.
#[derive(Default)]
pub struct Loopback {
    buffers: Vec<([u8; MAX_FRAME], usize)>,
    filled: usize,
}

impl Loopback {
    fn next(&mut self) -> &mut ([u8; MAX_FRAME], usize) {
        if self.filled == self.buffers.len() {
            self.buffers.push(([0; MAX_FRAME], 0));
        }
        &mut self.buffers[self.filled]
    }

    fn push(&mut self, frame: &[u8]) {
        let (buffer, length) = self.next();
        buffer[..frame.len()].copy_from_slice(frame);
        *length = frame.len();
        self.filled += 1;
    }

    pub fn drain(&mut self) -> impl Iterator<Item = &[u8]> {
        let filled = std::mem::take(&mut self.filled);
        self.buffers[..filled]
            .iter()
            .map(|(buffer, length)| &buffer[..*length])
    }
}

/// All of a packet but its payload.
#[derive(Clone, Copy)]
pub struct TxHeaders<'a> {
    /// With no route the packet is lost.
    pub route: Option<&'a Route>,
    pub headers: &'a Headers,
    pub telemetry: Option<&'a Telemetry>,
}

/// Whether a packet stays within the card.
fn is_local(env: &Env, route: &Route) -> bool {
    route.destination == route.source || env.shared.gids.receives(route)
}

pub struct Link<'a> {
    pub mac: MacTx<'a>,
    pub loopback: &'a mut Loopback,
    /// The priorities whose turn it is.
    pub open: Set,
}

impl Link<'_> {
    pub fn priority(&self, route: &Route) -> usize {
        priority::classify(
            self.mac.dcb(),
            route.tags.outer(),
            Some(route.traffic_class),
        )
    }

    /// Whether the port lets a frame of the transport pass. If not, it is counted as lost.
    fn passes(&mut self, route: &Route, frame_length: usize) -> bool {
        self.mac.passes(frame_length - route.tags.header_bytes())
    }

    /// Sends a packet that has no payload.
    pub fn send_headers(
        &mut self,
        env: &mut Env,
        route: &Route,
        headers: &Headers,
        telemetry: Option<&Telemetry>,
    ) -> Result<(), TxError> {
        let envelope = TxHeaders {
            route: Some(route),
            headers,
            telemetry,
        };
        self.send(env, envelope, 0, |_, _| Ok(())).map(drop)
    }

    /// Sends a FLUSH as Soft-RoCE wants it, if the wire has room. Any other peer drops it.
    pub fn send_flush_for_soft_roce(
        &mut self,
        env: &Env,
        route: &Route,
        headers: &Headers,
    ) -> Option<()> {
        if is_local(env, route) {
            return None;
        }
        let priority = self.priority(route);
        let buffer = self.mac.buffer(priority)?;
        let length = FrameBuilder::new(buffer, route, headers, 0).finish();
        soft_roce::rewrite_flush_icrc(&mut buffer[..length])?;
        self.passes(route, length)
            .then(|| self.mac.send(priority, length))
    }

    /// Sends a packet whose `length` bytes of payload `fill` supplies, and gives its frame's length.
    pub fn send(
        &mut self,
        env: &mut Env,
        envelope: TxHeaders,
        length: u32,
        fill: impl FnOnce(&mut Env, &mut [u8]) -> Result<(), CompletionStatus>,
    ) -> Result<usize, TxError> {
        let Some(route) = envelope.route else {
            return Ok(0);
        };
        let derived;
        let route = match envelope.headers.service {
            Service::Ud(deth) if route.source_port == 0 => {
                let source_port = source_port(deth.source, envelope.headers.destination);
                derived = Route {
                    source_port,
                    ..*route
                };
                &derived
            }
            _ => route,
        };
        let local = is_local(env, route);
        let priority = self.priority(route);
        let buffer = match local {
            true => Some(&mut self.loopback.next().0),
            false if priority::contains(self.open, priority) => self.mac.buffer(priority),
            false => None,
        };
        let buffer = buffer.ok_or(TxError::Blocked(priority))?;
        let mut draft = FrameBuilder::new(buffer, route, envelope.headers, length as usize);
        fill(env, draft.payload()).map_err(TxError::Payload)?;
        let mut frame_length = draft.finish_with(|| env.host.prefetch());
        if let Some(trailer) = envelope.telemetry {
            frame_length += trailer.encode(&mut buffer[frame_length..]);
        }
        if !self.passes(route, frame_length) {
            return Ok(frame_length);
        }
        if local {
            self.loopback.next().1 = frame_length;
            self.loopback.filled += 1;
        } else {
            if route.is_multicast() && !env.shared.groups.members(route.destination).is_empty() {
                if let Some(buffer) = self.mac.buffer(priority) {
                    self.loopback.push(&buffer[..frame_length]);
                }
            }
            self.mac.send(priority, frame_length);
        }
        env.shared.counters.tx_packets += 1;
        env.shared.counters.tx_bytes += u64::from(length);
        Ok(frame_length)
    }
}
