// SPDX-License-Identifier: MIT

//! Responder resources: the responses to READs, atomics and FLUSHes that wait to be sent (§9.2).

use crate::roce::{packet_count, Aeth, Position, Psn, Response, Reth, Syndrome};

/// What a request gets in place of an ACK.
#[derive(Clone, Copy)]
pub enum Answer {
    /// The bytes in this range, which are read as they are sent.
    Data(Reth),
    /// What an atomic found.
    Original(u64),
    /// Word that a FLUSH or an ATOMIC WRITE is done.
    Done,
}

impl Answer {
    pub fn packets(self, mtu: u32) -> u32 {
        match self {
            Self::Data(range) => packet_count(range.length, mtu),
            Self::Original(_) | Self::Done => 1,
        }
    }
}

/// What is left to send of an answer.
#[derive(Clone, Copy)]
pub struct Reply {
    pub psn: Psn,
    msn: Psn,
    pub answer: Answer,
    begun: bool,
    /// Whether it answers a duplicate, in which case the requester may have moved on.
    pub repeated: bool,
}

impl Reply {
    pub fn new(psn: Psn, msn: Psn, answer: Answer, repeated: bool) -> Self {
        Self {
            psn,
            msn,
            answer,
            begun: false,
            repeated,
        }
    }

    /// The PSN after its last.
    pub fn end(&self, mtu: u32) -> Psn {
        self.psn + self.answer.packets(mtu)
    }

    /// Whether the peer surely still counts it among its READs and atomics in flight.
    pub fn counts_as_read(&self) -> bool {
        !self.repeated && !matches!(self.answer, Answer::Done)
    }

    /// Its next packet, the memory that this carries, and what is left after it.
    pub fn split(self, mtu: u32) -> (Response, Reth, Option<Self>) {
        let aeth = Aeth {
            syndrome: Syndrome::Ack,
            msn: self.msn,
        };
        match self.answer {
            Answer::Original(value) => (Response::Atomic(aeth, value), Reth::default(), None),
            Answer::Done => (Response::Read(Position::ONLY, aeth), Reth::default(), None),
            Answer::Data(range) => {
                let position = Position {
                    first: !self.begun,
                    last: range.length <= mtu,
                };
                let rest = (!position.last).then(|| {
                    let address = range.address.wrapping_add(mtu.into());
                    let answer = Answer::Data(Reth {
                        address,
                        length: range.length - mtu,
                        ..range
                    });
                    Self {
                        psn: self.psn + 1,
                        answer,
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
