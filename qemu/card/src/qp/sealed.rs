// SPDX-License-Identifier: MIT

//! What the transport does for sealed QPs: challenges, receipts and their PDs (§15.6).

use scenic_abi::wqe::{Remote, SendHeader, SendOpcode};

use super::answers::turn_of;
use super::responder::Refusal;
use super::Qp;
use crate::compute::{Session, CHALLENGE};
use crate::env::Env;
use crate::queue::SendWqe;
use crate::roce::{Packet, Request, Response, Reth};
use crate::schedule::Turn;

impl Qp {
    #[inline]
    pub(super) fn session(&self) -> Option<&Session> {
        self.stream.as_ref()?.session.as_ref()
    }

    pub(super) fn session_mut(&mut self) -> Option<&mut Session> {
        self.stream.as_mut()?.session.as_mut()
    }

    /// Such a QP reads nothing but challenges, and its peer reads nothing else of it.
    #[inline]
    pub(super) fn is_sealed(&self) -> bool {
        self.session().is_some()
    }

    /// Checks that a peer's request does not get around the sealing, on this QP or on another.
    #[inline]
    pub(super) fn check_bypass(&self, env: &Env, request: Request) -> Result<(), Refusal> {
        match (self.is_sealed(), request) {
            (true, Request::Write(..) | Request::Read(CHALLENGE)) => Ok(()),
            (true, _) => Err(Refusal::Invalid),
            // It fills only the receives that were posted for this very QP.
            (false, Request::Send(..)) => Ok(()),
            _ if env.shared.units.seals_domain(self.context.pd) => Err(Refusal::Access),
            _ => Ok(()),
        }
    }

    /// Whether `wqe` would be sealed, if only the peer's challenge were known.
    #[inline]
    pub(super) fn lacks_challenge(&self, env: &Env, wqe: &SendWqe) -> bool {
        self.session().is_some_and(|it| !it.has_peer_challenge())
            && self.is_streamed(wqe)
            && self
                .stream
                .as_ref()
                .is_some_and(|it| it.has_key(&env.shared.units))
    }

    /// Begins the READ of the peer's challenge, unless that is under way.
    pub(super) fn ask_for_challenge(&mut self) -> Result<(), Turn> {
        if self.requester.answers_due != 0 {
            return Err(Turn::Idle);
        }
        let Reth {
            address,
            key,
            length,
        } = CHALLENGE;
        let remote = Remote {
            address,
            key,
            ..Remote::default()
        };
        let header = SendHeader {
            length,
            operands: remote.into(),
            ..SendHeader::default()
        };
        let wqe = SendWqe::internal(SendOpcode::Read, header);
        self.requester.begin(wqe, length, 1);
        Ok(())
    }

    /// Takes the receipt out of a response. Drops one that would complete a WRITE without it.
    #[inline]
    pub(super) fn check_receipt(
        &mut self,
        packet: &Packet,
        response: Response,
    ) -> Option<Response> {
        let unacked = self.requester.unacked;
        let Some(session) = self.session_mut() else {
            return Some(response);
        };
        let response = match response {
            Response::Atomic(aeth, receipt) => {
                session.take_receipt(receipt);
                Response::Acknowledge(aeth)
            }
            other => other,
        };
        let is_proved = session.may_acknowledge(unacked, turn_of(packet, response));
        is_proved.then_some(response)
    }
}
