// SPDX-License-Identifier: MIT
//! All that a rank has for one peer: an RC QP, and a TCP connection that tells when the peer ends.

use std::collections::VecDeque;
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use super::memory::{Slot, Staging};
use super::message::{Call, Farewell, Grant, Lane, Message, Offer};
use super::plan::Transfer;
use crate::channel::Channel;
use crate::process::CloseOnFork;
use crate::verbs::{self, Qp, Remote, Shape};
use crate::{sys, Result};

pub const SHAPE: Shape = Shape {
    sends: 64,
    // A peer that is further ahead is held back by RNR NAKs.
    receives: 64,
    segments: 1,
    // About 540 ms, so a link may be down for four seconds at least.
    timeout: 17,
};
/// One request in so many has a completion in any case, which frees their room in the send queue.
const SIGNAL_INTERVAL: u32 = 16;

/// What a completion is for.
#[derive(Clone, Copy)]
pub enum RequestId {
    /// To this peer.
    Send(usize),
    /// Into this mailbox.
    Receive(usize),
}

impl RequestId {
    fn encode(self) -> usize {
        match self {
            Self::Send(peer) => 2 * peer,
            Self::Receive(mailbox) => 2 * mailbox + 1,
        }
    }

    pub fn of(completion: &sys::ibv_wc) -> Self {
        match completion.wr_id as usize {
            even if even % 2 == 0 => Self::Send(even / 2),
            odd => Self::Receive(odd / 2),
        }
    }

    pub fn peer(self) -> usize {
        match self {
            Self::Send(peer) => peer,
            Self::Receive(mailbox) => mailbox / SHAPE.receives as usize,
        }
    }
}

pub enum Outgoing {
    Message(Message),
    /// The last WRITE for a grant names its lane.
    Write(sys::ibv_sge, Remote, Option<Lane>),
}

/// What waits for the peer to acknowledge a request.
pub struct Waiter {
    pub task: u64,
    pub slot: Option<Slot>,
}

/// A grant whose payload has yet to come.
pub struct Arrival {
    pub task: u64,
    pub piece: Transfer,
    /// Where it lands, if not in place.
    pub slot: Option<Slot>,
}

/// How a peer has become unreachable.
pub struct Loss {
    pub since: Instant,
    pub cause: String,
    /// How many collectives it had finished, if it has said so.
    pub finished: Option<u64>,
    /// Whether it has merely closed the group.
    pub is_orderly: bool,
}

pub struct Link {
    peer: usize,
    qp: Qp,
    /// Before the socket, which must outlast it.
    _private: CloseOnFork,
    channel: Channel,
    /// Requests for which the send queue has no room yet.
    backlog: VecDeque<(Outgoing, Option<Waiter>)>,
    /// For each completion to come, how many requests it ends.
    posted: VecDeque<(u32, Option<Waiter>)>,
    unsignalled: u32,
    room: u32,
    /// What the peer has sent, until it is used.
    pub calls: VecDeque<Call>,
    pub offers: VecDeque<Offer>,
    pub grants: [VecDeque<Grant>; Lane::ALL.len()],
    pub arrivals: [VecDeque<Arrival>; Lane::ALL.len()],
    pub loss: Option<Loss>,
    /// Whether the QP has failed.
    is_broken: bool,
    /// Whether the TCP connection has ended from the peer's side, and from this one.
    has_heard_end: bool,
    has_said_end: bool,
}

impl Link {
    /// # Safety
    ///
    /// No child process may use or drop it.
    pub unsafe fn new(peer: usize, qp: Qp, channel: Channel) -> Self {
        Self {
            peer,
            qp,
            // SAFETY: By this function's contract, and the order of the fields.
            _private: unsafe { CloseOnFork::new(channel.stream.socket.as_raw_fd()) },
            channel,
            backlog: VecDeque::new(),
            posted: VecDeque::new(),
            unsignalled: 0,
            room: SHAPE.sends,
            calls: VecDeque::new(),
            offers: VecDeque::new(),
            grants: Default::default(),
            arrivals: Default::default(),
            loss: None,
            is_broken: false,
            has_heard_end: false,
            has_said_end: false,
        }
    }

    pub fn post_receive(&self, staging: &Staging, mailbox: usize) -> Result {
        post_receive(&self.qp, staging, mailbox)
    }

    pub fn post(&mut self, request: Outgoing, waiter: Option<Waiter>) -> Result {
        self.backlog.push_back((request, waiter));
        self.flush()
    }

    fn flush(&mut self) -> Result {
        while self.room != 0 && !self.is_broken {
            let Some((request, waiter)) = self.backlog.pop_front() else {
                break;
            };
            (self.room, self.unsignalled) = (self.room - 1, self.unsignalled + 1);
            let is_signalled = waiter.is_some() || self.unsignalled == SIGNAL_INTERVAL;
            if is_signalled {
                self.posted
                    .push_back((std::mem::take(&mut self.unsignalled), waiter));
            }
            let id = RequestId::Send(self.peer).encode() as u64;
            match request {
                Outgoing::Message(message) => self.qp.post_as(
                    id,
                    verbs::Transfer::Message(&message.encode()),
                    None,
                    is_signalled,
                ),
                Outgoing::Write(source, target, lane) => {
                    let write = verbs::Transfer::Write(std::slice::from_ref(&source), target, 0);
                    self.qp
                        .post_as(id, write, lane.map(|lane| lane as u32), is_signalled)
                }
            }?;
        }
        Ok(())
    }

    /// Takes the successful completion of a send, and gives what has waited for it.
    pub fn acknowledged(&mut self) -> Result<Option<Waiter>> {
        let (requests, waiter) = self.posted.pop_front().unwrap_or_default();
        self.room += requests;
        self.flush().map(|()| waiter)
    }

    /// Whether `task` waits for an acknowledgement or for payload on this link.
    pub fn is_busy_with(&self, task: u64) -> bool {
        let waiters = self
            .posted
            .iter()
            .map(|it| &it.1)
            .chain(self.backlog.iter().map(|it| &it.1));
        waiters.flatten().any(|it| it.task == task)
            || self.arrivals.iter().flatten().any(|it| it.task == task)
    }

    /// Takes a failed completion. The peer's own account, if one comes, is the better one.
    pub fn broke(&mut self, cause: impl FnOnce() -> String) {
        self.is_broken = true;
        self.loss.get_or_insert_with(|| Loss {
            since: Instant::now(),
            cause: cause(),
            finished: None,
            is_orderly: false,
        });
    }

    /// The socket, for as long as something can come from it.
    pub fn socket(&self) -> Option<RawFd> {
        (!self.has_heard_end).then(|| self.channel.stream.socket.as_raw_fd())
    }

    /// Reads the socket, on which nothing comes but the peer's end.
    pub fn listen(&mut self) {
        let peer = self.peer;
        let (cause, finished, is_orderly) = match self.channel.try_receive::<Farewell>() {
            Ok(None) => return,
            Ok(Some(Farewell { finished, failure })) => match failure.to_string() {
                none if none.is_empty() => (
                    format!("rank {peer} has left the group"),
                    Some(finished),
                    true,
                ),
                failure => (failure, Some(finished), false),
            },
            Err(why) => (
                format!("rank {peer} has died or cannot be reached ({why})"),
                None,
                false,
            ),
        };
        let since = self
            .loss
            .as_ref()
            .map_or_else(Instant::now, |loss| loss.since);
        (self.loss, self.has_heard_end) = (
            Some(Loss {
                since,
                cause,
                finished,
                is_orderly,
            }),
            true,
        );
    }

    /// Lets a peer that is leaving go, once its card has nothing more to acknowledge.
    pub fn release_peer(&mut self) {
        if self.has_heard_end && !self.has_said_end && (self.posted.is_empty() || self.is_broken) {
            self.has_said_end = true;
            let _ = self.channel.stream.socket.shutdown(Shutdown::Write);
        }
    }

    pub fn say(&mut self, farewell: &Farewell) {
        // A peer that cannot be told finds out when the socket closes.
        let _ = self.channel.send(farewell);
    }
}

pub fn post_receive(qp: &Qp, staging: &Staging, mailbox: usize) -> Result {
    qp.post_receive(
        RequestId::Receive(mailbox).encode(),
        staging.mailbox(mailbox),
    )
}
