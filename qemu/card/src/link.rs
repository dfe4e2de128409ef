// SPDX-License-Identifier: MIT

//! Where the transport's packets go: on the wire, back into the card, or both (§9.1).

use scenic_abi::cqe::CompletionStatus;

use crate::env::Env;
use crate::roce::{soft_roce, Draft, Headers, Route};
use crate::{Wire, MAX_FRAME};

/// Why a packet was not sent.
#[derive(Clone, Copy, Debug)]
pub enum Unsent {
    /// The wire has no room.
    Blocked,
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

pub struct Link<'a> {
    pub wire: &'a mut dyn Wire,
    pub loopback: &'a mut Loopback,
}

impl Link<'_> {
    /// Sends a packet that has no payload.
    pub fn send_headers(
        &mut self,
        env: &mut Env,
        route: &Route,
        headers: &Headers,
    ) -> Result<(), Unsent> {
        self.send(env, Some(route), headers, 0, |_, _| Ok(()))
    }

    /// Sends a FLUSH as Soft-RoCE wants it, if the wire has room. Any other peer drops it.
    pub fn send_flush_for_soft_roce(&mut self, route: &Route, headers: &Headers) -> Option<()> {
        let buffer = self.wire.buffer()?;
        let length = Draft::new(buffer, route, headers, 0).finish();
        soft_roce::reseal_flush(&mut buffer[..length])?;
        self.wire.send(length);
        Some(())
    }

    /// Sends a packet whose `length` bytes of payload `fill` supplies. With no route it is lost.
    pub fn send(
        &mut self,
        env: &mut Env,
        route: Option<&Route>,
        headers: &Headers,
        length: u32,
        fill: impl FnOnce(&mut Env, &mut [u8]) -> Result<(), CompletionStatus>,
    ) -> Result<(), Unsent> {
        let Some(route) = route else {
            return Ok(());
        };
        let local = route.destination == route.source || env.shared.gids.receives(route);
        let build = |env: &mut Env, buffer: &mut [u8; MAX_FRAME]| {
            let mut draft = Draft::new(buffer, route, headers, length as usize);
            fill(env, draft.payload()).map_err(Unsent::Payload)?;
            Ok(draft.finish())
        };
        if local {
            let (buffer, frame_length) = self.loopback.next();
            *frame_length = build(env, buffer)?;
            self.loopback.filled += 1;
        } else {
            let buffer = self.wire.buffer().ok_or(Unsent::Blocked)?;
            let frame_length = build(env, buffer)?;
            if route.is_multicast() && !env.shared.groups.members(route.destination).is_empty() {
                self.loopback.push(&buffer[..frame_length]);
            }
            self.wire.send(frame_length);
        }
        env.shared.counters.tx_packets += 1;
        env.shared.counters.tx_bytes += u64::from(length);
        Ok(())
    }
}
