// SPDX-License-Identifier: MIT

//! The responder's sending side: responses and acknowledgements (§9.2).

use scenic_abi::cqe::CompletionStatus;
use scenic_abi::memory::Access;

use super::access::grant;
use super::error::Refusal;
use super::resource::Answer;
use super::Responder;
use crate::env::Env;
use crate::link::{Envelope, Link, Unsent};
use crate::qp::common::Common;
use crate::qp::error::QpError;
use crate::roce::{Aeth, Body, Headers, Psn, Response, Reth, Route, Service};
use crate::schedule::Turn;

impl Responder {
    fn response_headers(&self, qp: &Common, psn: Psn, response: Response) -> Headers {
        Headers {
            service: Service::Rc,
            destination: qp.context.attributes.remote_qp,
            psn,
            solicited: false,
            ack_request: false,
            body: Body::Response(response),
        }
    }

    pub fn send_replies(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        link: &mut Link,
        quota: &mut u32,
    ) -> Result<Turn, QpError> {
        while let Some(&reply) = self.replies.front() {
            if *quota == 0 {
                return Ok(Turn::More);
            }
            if !qp.congestion.admit(env, &qp.context) {
                break;
            }
            let (response, part, rest) = reply.split(qp.context.mtu());
            let sent = self.send_reply(env, qp, link, reply.psn, response, part);
            if let Ok(bytes) = sent {
                qp.congestion
                    .flow
                    .sent(&env.shared.congestion, env.now, bytes, None);
                qp.congestion.path.advance();
            }
            match (sent, rest) {
                (Err(Unsent::Blocked(priority)), _) => return Ok(Turn::Blocked(priority)),
                (Ok(_), Some(rest)) => self.replies[0] = rest,
                // A key may rightly be gone by the time that a needless duplicate is answered.
                (Err(Unsent::Payload(status)), _) if !reply.repeated => {
                    self.replies.clear();
                    let refused = status == CompletionStatus::RemoteAccess;
                    let refusal = if refused {
                        Refusal::Access
                    } else {
                        Refusal::Fatal
                    };
                    *quota -= 1;
                    return self
                        .refuse(env, qp, reply.psn, refusal)
                        .map(|()| Turn::Idle);
                }
                (sent, _) => {
                    self.replies.pop_front();
                    if let (Ok(_), Answer::Data(_), false) =
                        (sent, reply.answer, qp.offload.is_sealed())
                    {
                        self.count_answered_read(qp, reply.psn + 1, reply.repeated);
                    }
                }
            }
            *quota -= 1;
        }
        Ok(Turn::Idle)
    }

    /// Counts a READ whose answer has been sent up to `end`, unless it is one that was sent before.
    fn count_answered_read(&mut self, qp: &mut Common, end: Psn, is_repeated: bool) {
        let answered = &mut self.answered;
        if !is_repeated || answered.is_none_or(|answered| answered.precedes(end)) {
            *answered = Some(end);
            qp.counters.count(|counts| &mut counts.remote_read);
        }
    }

    fn send_reply(
        &self,
        env: &mut Env,
        qp: &Common,
        link: &mut Link,
        psn: Psn,
        response: Response,
        part: Reth,
    ) -> Result<usize, Unsent> {
        let route = qp.congestion.data_route(env, &qp.context);
        let envelope = Envelope {
            route: route.as_ref(),
            headers: &self.response_headers(qp, psn, response),
            telemetry: None,
        };
        link.send(env, envelope, part.length, |env, payload| {
            if payload.is_empty() {
                return Ok(());
            }
            if let Some(session) = qp.offload.session() {
                payload.copy_from_slice(session.challenge());
                return Ok(());
            }
            // Its PD may have been sealed since the READ came.
            if env.shared.units.seals_domain(qp.context.config.pd) {
                return Err(CompletionStatus::RemoteAccess);
            }
            let view = grant(&qp.context, &env.shared.keys, part, Access::REMOTE_READ)
                .ok()
                .flatten();
            let view = view.ok_or(CompletionStatus::RemoteAccess)?;
            view.read(env.host, payload)
                .map_err(|_| CompletionStatus::RemoteOperation)
        })
    }

    /// The ACK or NAK that is due, if it has a way to go.
    pub fn verdict_packet(&self, env: &Env, qp: &Common) -> Option<(Route, Headers)> {
        let (psn, syndrome) = self.verdict.filter(|_| self.owes_verdict())?;
        let aeth = Aeth {
            syndrome,
            msn: self.msn,
        };
        let response = match self.receipt {
            Some(receipt) => Response::Atomic(aeth, receipt),
            None => Response::Acknowledge(aeth),
        };
        Some((
            qp.congestion.peer_route(env, &qp.context)?,
            self.response_headers(qp, psn, response),
        ))
    }

    /// Sends the ACK or NAK for which it stands in the schedule.
    pub fn send_verdict(
        &mut self,
        env: &mut Env,
        qp: &Common,
        link: &mut Link,
    ) -> Result<(), Unsent> {
        if let Some((route, headers)) = self.verdict_packet(env, qp) {
            link.send_headers(env, &route, &headers, self.echo.as_deref())?;
            self.echo = None;
        }
        if self.owes_verdict() {
            self.verdict = None;
        }
        Ok(())
    }
}
