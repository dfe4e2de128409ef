// SPDX-License-Identifier: MIT

//! The responder's sending side: responses and acknowledgements (§9.2).

use scenic_abi::cqe::CompletionStatus;
use scenic_abi::memory::Access;

use super::access::check_access;
use super::error::RequestError;
use super::resource::ResponseContent;
use super::Responder;
use crate::env::Env;
use crate::link::{Link, TxError, TxHeaders};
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

    pub fn send_responses(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        link: &mut Link,
        quota: &mut u32,
    ) -> Result<Turn, QpError> {
        while let Some(&resource) = self.resources.front() {
            if *quota == 0 {
                return Ok(Turn::More);
            }
            if !qp.congestion.admit(env, &qp.context) {
                break;
            }
            let (response, part, rest) = resource.split(qp.context.mtu());
            let sent = self.send_response(env, qp, link, resource.psn, response, part);
            if let Ok(bytes) = sent {
                qp.congestion
                    .flow
                    .sent(&env.shared.congestion, env.now, bytes, None);
                qp.congestion.path.advance();
            }
            match (sent, rest) {
                (Err(TxError::Blocked(priority)), _) => return Ok(Turn::Blocked(priority)),
                (Ok(_), Some(rest)) => self.resources[0] = rest,
                // A key may rightly be gone by the time that a needless duplicate is answered.
                (Err(TxError::Payload(status)), _) if !resource.is_duplicate => {
                    self.resources.clear();
                    let refused = status == CompletionStatus::RemoteAccess;
                    let error = if refused {
                        RequestError::Access
                    } else {
                        RequestError::Fatal
                    };
                    *quota -= 1;
                    return self
                        .send_nak(env, qp, resource.psn, error)
                        .map(|()| Turn::Idle);
                }
                (sent, _) => {
                    self.resources.pop_front();
                    if let (Ok(_), ResponseContent::Read(_), false) =
                        (sent, resource.content, qp.offload.is_sealed())
                    {
                        self.count_read(qp, resource.psn + 1, resource.is_duplicate);
                    }
                }
            }
            *quota -= 1;
        }
        Ok(Turn::Idle)
    }

    /// Counts a READ whose response has been sent up to `end`, unless it was sent before.
    fn count_read(&mut self, qp: &mut Common, end: Psn, is_duplicate: bool) {
        let last_read_end = &mut self.last_read_end;
        if !is_duplicate || last_read_end.is_none_or(|last_read_end| last_read_end.precedes(end)) {
            *last_read_end = Some(end);
            qp.counters.count(|counts| &mut counts.remote_read);
        }
    }

    fn send_response(
        &self,
        env: &mut Env,
        qp: &Common,
        link: &mut Link,
        psn: Psn,
        response: Response,
        part: Reth,
    ) -> Result<usize, TxError> {
        let route = qp.congestion.data_route(env, &qp.context);
        let envelope = TxHeaders {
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
            let view = check_access(&qp.context, &env.shared.keys, part, Access::REMOTE_READ)
                .ok()
                .flatten();
            let view = view.ok_or(CompletionStatus::RemoteAccess)?;
            view.read(env.host, payload)
                .map_err(|_| CompletionStatus::RemoteOperation)
        })
    }

    /// The ACK or NAK that is due, if it has a way to go.
    pub fn ack_packet(&self, env: &Env, qp: &Common) -> Option<(Route, Headers)> {
        let (psn, syndrome) = self.pending_ack.filter(|_| self.has_ack_due())?;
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
    pub fn send_ack(&mut self, env: &mut Env, qp: &Common, link: &mut Link) -> Result<(), TxError> {
        if let Some((route, headers)) = self.ack_packet(env, qp) {
            link.send_headers(env, &route, &headers, self.echo.as_deref())?;
            self.echo = None;
        }
        if self.has_ack_due() {
            self.pending_ack = None;
        }
        Ok(())
    }
}
