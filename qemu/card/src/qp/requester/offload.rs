// SPDX-License-Identifier: MIT

//! The requester's use of a stream compute unit (§15.3), with challenges and receipts (§15.6).

use scenic_abi::wqe::{Remote, SendFlags, SendHeader, SendOpcode};

use super::response::ack_boundary;
use super::Requester;
use crate::compute::{Outgoing, Trailer, CHALLENGE};
use crate::env::{Env, Shared};
use crate::link::Link;
use crate::qp::common::Common;
use crate::queue::SendWqe;
use crate::roce::{Packet, Response, Reth};
use crate::schedule::Turn;

impl Requester {
    /// Hands the request that has just begun to the unit, if that works on it.
    #[inline(never)]
    pub(super) fn begin_streamed(&mut self, env: &mut Env, qp: &mut Common) {
        let newest = self.window.requests.back();
        let is_streamed = newest.is_some_and(|work| qp.offload.is_streamed(&work.wqe));
        let work = self.window.requests.back_mut().filter(|_| is_streamed);
        let Some((stream, work)) = qp.offload.stream.as_mut().zip(work) else {
            return;
        };
        let has_immediate = work.wqe.opcode == Ok(SendOpcode::WriteImmediate);
        let header = &mut work.wqe.header;
        let Remote { address, key, .. } = header.operands.into();
        let message = Outgoing {
            range: Reth {
                address,
                key,
                length: work.length,
            },
            length: header.length,
            trailer: Trailer {
                immediate: has_immediate.then_some(header.data.to_le_bytes()),
                is_solicited: has_immediate && header.flags.contains(SendFlags::SOLICITED),
            },
        };
        if stream.session.is_some() {
            // The immediate data travels in the trailer, and not in the clear.
            header.data = 0;
        }
        stream.begin_sending(&mut env.shared.units, message, work.end);
    }

    /// Has the unit make the next packet's payload, unless it has. That is `length` bytes of the
    /// request at `position` in the window.
    #[inline(never)]
    pub(super) fn produce(
        &mut self,
        env: &mut Env,
        qp: &mut Common,
        position: usize,
        length: u32,
    ) -> Result<(), Turn> {
        let (psn, domain) = (self.window.next, qp.context.domain());
        let Some(stream) = qp
            .offload
            .stream
            .as_mut()
            .filter(|it| it.payload(psn).is_none())
        else {
            return Ok(());
        };
        let (Shared { units, keys, .. }, host) = (&mut *env.shared, &mut *env.host);
        stream.admit(units, length)?;
        let wqe = &mut self.window.requests[position].wqe;
        let gather = |offset, data: &mut [u8]| wqe.gather(host, keys, domain, offset, data);
        if let Err(status) = stream.produce(units, (psn, length), gather) {
            wqe.opcode = Err(status);
        }
        Ok(())
    }

    /// How a turn ends that has used its quota of packets. The holder of a unit has its turn measured
    /// in bytes, so it keeps its place.
    pub(super) fn turn_after_quota(&self, env: &mut Env, qp: &Common, link: &Link) -> Turn {
        let stream = qp.offload.stream.as_ref();
        let goes_on = stream.is_some_and(|stream| stream.has_allowance(&mut env.shared.units));
        match goes_on
            .then(|| qp.congestion.peer_route(env, &qp.context))
            .flatten()
        {
            Some(route) => Turn::Blocked(link.priority(&route)),
            None => Turn::More,
        }
    }

    /// Begins the READ of the peer's challenge, unless that is under way, and says whether it did.
    pub(super) fn read_challenge(&mut self) -> bool {
        if self.window.responses_due != 0 {
            return false;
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
        self.window.begin(wqe, length, 1);
        true
    }

    /// Takes the receipt out of a response. Drops one that would complete a WRITE without it.
    #[inline]
    pub fn check_receipt(
        &mut self,
        qp: &mut Common,
        packet: &Packet,
        response: Response,
    ) -> Option<Response> {
        let unacked = self.window.unacked;
        let Some(session) = qp.offload.session_mut() else {
            return Some(response);
        };
        let response = match response {
            Response::Atomic(aeth, receipt) => {
                session.take_receipt(receipt);
                Response::Acknowledge(aeth)
            }
            other => other,
        };
        let is_proved = session.may_acknowledge(unacked, ack_boundary(packet, response));
        is_proved.then_some(response)
    }
}
