// SPDX-License-Identifier: MIT

//! Responder resources: the responses to READs, atomics and FLUSHes that wait to be sent (§9.2).

use crate::roce::{packet_count, Aeth, Position, Psn, Response, Reth, Syndrome};

/// What a request gets in place of an ACK.
#[derive(Clone, Copy)]
pub enum ResponseContent {
    /// The bytes in this range, which are read as they are sent.
    Read(Reth),
    /// What an atomic found.
    Atomic(u64),
    /// Confirmation that a FLUSH or an ATOMIC WRITE is done.
    Empty,
}

impl ResponseContent {
    pub fn packets(self, mtu: u32) -> u32 {
        match self {
            Self::Read(range) => packet_count(range.length, mtu),
            Self::Atomic(_) | Self::Empty => 1,
        }
    }
}

/// What is left to send of a response.
#[derive(Clone, Copy)]
pub struct Resource {
    pub psn: Psn,
    msn: Psn,
    pub content: ResponseContent,
    begun: bool,
    /// Whether it responds to a duplicate, in which case the requester may have moved on.
    pub is_duplicate: bool,
}

impl Resource {
    pub fn new(psn: Psn, msn: Psn, content: ResponseContent, is_duplicate: bool) -> Self {
        Self {
            psn,
            msn,
            content,
            begun: false,
            is_duplicate,
        }
    }

    /// The PSN after its last.
    pub fn end(&self, mtu: u32) -> Psn {
        self.psn + self.content.packets(mtu)
    }

    /// Whether the peer surely still counts it among its READs and atomics in flight.
    pub fn counts_as_read(&self) -> bool {
        !self.is_duplicate && !matches!(self.content, ResponseContent::Empty)
    }

    /// Its next packet, the memory that this carries, and what is left after it.
    pub fn split(self, mtu: u32) -> (Response, Reth, Option<Self>) {
        let aeth = Aeth {
            syndrome: Syndrome::Ack,
            msn: self.msn,
        };
        match self.content {
            ResponseContent::Atomic(value) => {
                (Response::Atomic(aeth, value), Reth::default(), None)
            }
            ResponseContent::Empty => (Response::Read(Position::ONLY, aeth), Reth::default(), None),
            ResponseContent::Read(range) => {
                let position = Position {
                    first: !self.begun,
                    last: range.length <= mtu,
                };
                let rest = (!position.last).then(|| {
                    let address = range.address.wrapping_add(mtu.into());
                    let content = ResponseContent::Read(Reth {
                        address,
                        length: range.length - mtu,
                        ..range
                    });
                    Self {
                        psn: self.psn + 1,
                        content,
                        begun: true,
                        ..self
                    }
                });
                (
                    Response::Read(position, aeth),
                    Reth {
                        length: range.length.min(mtu),
                        ..range
                    },
                    rest,
                )
            }
        }
    }
}
