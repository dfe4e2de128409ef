// SPDX-License-Identifier: MIT

//! The responder's sending side: answers and acknowledgements (§9.2).

use scenic_abi::cqe::CompletionStatus;
use scenic_abi::memory::Access;

use super::requester::packet_count;
use super::responder::Refusal;
use super::Qp;
use crate::env::Env;
use crate::link::{Envelope, Link, Unsent};
use crate::roce::{Aeth, Body, Headers, Position, Psn, Response, Reth, Route, Service, Syndrome};
use crate::schedule::Turn;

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
    psn: Psn,
    msn: Psn,
    answer: Answer,
    begun: bool,
    /// Whether it answers a duplicate, in which case the requester may have moved on.
    repeated: bool,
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
    fn split(self, mtu: u32) -> (Response, Reth, Option<Self>) {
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

impl Qp {
    fn response_headers(&self, psn: Psn, response: Response) -> Headers {
        Headers {
            service: Service::Rc,
            destination: self.attributes.remote_qp,
            psn,
            solicited: false,
            ack_request: false,
            body: Body::Response(response),
        }
    }

    pub(super) fn send_replies(&mut self, env: &mut Env, link: &mut Link, quota: &mut u32) -> Turn {
        while let Some(&reply) = self.responder.replies.front() {
            if *quota == 0 {
                return Turn::More;
            }
            if !self.admit(env) {
                break;
            }
            let (response, part, rest) = reply.split(self.mtu());
            let sent = self.send_reply(env, link, reply.psn, response, part);
            if let Ok(bytes) = sent {
                self.flow.sent(&env.shared.congestion, env.now, bytes, None);
                self.path.advance();
            }
            match (sent, rest) {
                (Err(Unsent::Blocked(priority)), _) => return Turn::Blocked(priority),
                (Ok(_), Some(rest)) => self.responder.replies[0] = rest,
                // A key may rightly be gone by the time that a needless duplicate is answered.
                (Err(Unsent::Payload(status)), _) if !reply.repeated => {
                    self.responder.replies.clear();
                    let refused = status == CompletionStatus::RemoteAccess;
                    self.refuse(
                        env,
                        reply.psn,
                        if refused {
                            Refusal::Access
                        } else {
                            Refusal::Fatal
                        },
                    );
                }
                (sent, _) => {
                    self.responder.replies.pop_front();
                    if let (Ok(_), Answer::Data(_), false) = (sent, reply.answer, self.is_sealed())
                    {
                        self.count_answered_read(reply.psn + 1, reply.repeated);
                    }
                }
            }
            *quota -= 1;
        }
        Turn::Idle
    }

    fn send_reply(
        &self,
        env: &mut Env,
        link: &mut Link,
        psn: Psn,
        response: Response,
        part: Reth,
    ) -> Result<usize, Unsent> {
        let route = self.data_route(env);
        let envelope = Envelope {
            route: route.as_ref(),
            headers: &self.response_headers(psn, response),
            telemetry: None,
        };
        link.send(env, envelope, part.length, |env, payload| {
            if payload.is_empty() {
                return Ok(());
            }
            if let Some(session) = self.session() {
                payload.copy_from_slice(session.challenge());
                return Ok(());
            }
            // Its PD may have been sealed since the READ came.
            if env.shared.units.seals_domain(self.context.pd) {
                return Err(CompletionStatus::RemoteAccess);
            }
            let view = self
                .grant(&env.shared.keys, part, Access::REMOTE_READ)
                .ok()
                .flatten();
            let view = view.ok_or(CompletionStatus::RemoteAccess)?;
            view.read(env.host, payload)
                .map_err(|_| CompletionStatus::RemoteOperation)
        })
    }

    /// The ACK or NAK that is due, if it has a way to go.
    pub(super) fn verdict_packet(&self, env: &Env) -> Option<(Route, Headers)> {
        let (psn, syndrome) = self
            .responder
            .verdict
            .filter(|_| self.responder.owes_verdict())?;
        let aeth = Aeth {
            syndrome,
            msn: self.responder.msn,
        };
        let response = match self.responder.receipt {
            Some(receipt) => Response::Atomic(aeth, receipt),
            None => Response::Acknowledge(aeth),
        };
        Some((self.peer_route(env)?, self.response_headers(psn, response)))
    }

    /// Sends the ACK or NAK for which it stands in the schedule.
    pub fn send_verdict(&mut self, env: &mut Env, link: &mut Link) -> Result<(), Unsent> {
        if let Some((route, headers)) = self.verdict_packet(env) {
            link.send_headers(env, &route, &headers, self.responder.echo.as_deref())?;
            self.responder.echo = None;
        }
        if self.responder.owes_verdict() {
            self.responder.verdict = None;
        }
        self.awaits_acknowledging = false;
        Ok(())
    }
}
