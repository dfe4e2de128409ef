// SPDX-License-Identifier: GPL-2.0

//! Posting and polling for consumers in the kernel. All of it works in any context, and none of it
//! allocates or reads a register.
//!
//! A completion entry names a request by its index, and a *ledger* maps that to the request's
//! ticket and to what was posted. So whatever the card writes, a request completes at most once,
//! and with values that fit it. It also completes at least once: when the card loses a QP, software
//! ends what its ledgers still hold.

mod expected;
mod ledger;
mod members;
mod poll;
mod post;

pub(super) use poll::Poller;
pub(super) use post::SharedQueue;

use super::{
    qp::{Init, Rings},
    Device,
};
use crate::hw::{self, Doorbell, Generation, Number};
use kernel::{prelude::*, sync::Arc};
use kext::rdma::{
    qp::{Handle, State, Type},
    wr::{Receives, Sends},
};
use ledger::OnLoss;
use members::Sides;
use poll::Membership;
use post::OwnQueue;
use scenic_abi::doorbell::Slot;

/// Where a QP's receives come from.
enum ReceiveQueue {
    Own(Arc<OwnQueue>),
    Shared(Arc<SharedQueue>),
}

/// What a QP shares with the CQs that it completes on.
struct Queues {
    handle: Handle,
    kind: Type,
    send: Arc<OwnQueue>,
    receive: ReceiveQueue,
}

/// The data path of a QP.
pub(super) struct KernelQp {
    queues: Arc<Queues>,
    /// One for each different CQ.
    memberships: [Option<Membership>; 2],
    /// The CQs know the QP by its number, so that stays taken until it has left them.
    _number: Arc<Number>,
    signal_all: bool,
}

impl KernelQp {
    pub(super) fn new(
        queue: &hw::Qp,
        init: &Init<'_>,
        rings: &Rings,
        doorbell: &Arc<Doorbell>,
    ) -> Result<Self> {
        let (number, generation) = (queue.hold_number(), queue.generation());
        let own = |ring: Option<_>, on_loss| {
            OwnQueue::own(ring.ok_or(EINVAL)?, doorbell, generation, on_loss)
        };
        let (sends, receives) = match init.kind {
            Type::Gsi => (OnLoss::Drop, OnLoss::Keep),
            _ => (OnLoss::Flush, OnLoss::Flush),
        };
        let queues = Queues {
            handle: init.handle.clone(),
            kind: init.kind,
            send: own(rings.send.as_ref(), sends)?,
            receive: match init.srq {
                Some(srq) => ReceiveQueue::Shared(srq.kernel()?.clone()),
                None => ReceiveQueue::Own(own(rings.receive.as_ref(), receives)?),
            },
        };
        let queues = Arc::new(queues, GFP_KERNEL)?;
        let (send_cq, receive_cq) = (init.send_cq.poller()?, init.receive_cq.poller()?);
        let join = |cq, sides| Membership::new(cq, number.get(), queues.clone(), sides).map(Some);
        let memberships = if Arc::ptr_eq(send_cq, receive_cq) {
            [join(send_cq, Sides::Both)?, None]
        } else {
            [
                join(send_cq, Sides::Send)?,
                join(receive_cq, Sides::Receive)?,
            ]
        };
        Ok(Self {
            queues,
            memberships,
            _number: number,
            signal_all: init.signal_all,
        })
    }

    /// Follows the QP into `state`, which the card has confirmed.
    pub(super) fn enter(&self, state: State) {
        if state == State::Reset {
            self.memberships
                .iter()
                .flatten()
                .for_each(Membership::purge);
        }
        self.queues.send.ledger.lock().follow(
            state,
            !matches!(state, State::Reset | State::Init | State::Rtr),
        );
        if let ReceiveQueue::Own(queue) = &self.queues.receive {
            queue.ledger.lock().follow(state, state != State::Reset);
        }
    }

    /// Ends its requests, if the card has lost it.
    pub(super) fn finish_if_lost(&self) {
        let memberships = self.memberships.iter().flatten();
        memberships.for_each(Membership::finish_if_lost);
    }

    /// Goes on in `generation`, around `load`, which puts the lost QP on the card in its former
    /// state, with its rings starting at the indices that it is given. Its CQs must be restored.
    pub(super) fn restore(
        &self,
        generation: Generation,
        load: impl FnOnce([u32; 2]) -> Result,
    ) -> Result {
        let (send, ReceiveQueue::Own(receive)) = (&self.queues.send, &self.queues.receive) else {
            return Err(EINVAL);
        };
        let first_indices =
            [send, receive].map(|queue| queue.ledger.lock().begin_restoring(generation));
        self.finish_if_lost();
        load(first_indices)?;
        send.end_restoring(Slot::Send);
        receive.end_restoring(Slot::Receive);
        Ok(())
    }

    pub(super) fn post_sends(&self, requests: &mut Sends<Device>) -> Result {
        self.queues.send.post_sends(requests, self.signal_all)
    }

    pub(super) fn post_receives(&self, requests: &mut Receives) -> Result {
        match &self.queues.receive {
            ReceiveQueue::Own(queue) => queue.post_receives(requests),
            ReceiveQueue::Shared(_) => Err(EINVAL),
        }
    }
}
