// SPDX-License-Identifier: GPL-2.0

//! Posting and polling for consumers in the kernel. All of it works in any context, and none of it
//! allocates or reads a register.
//!
//! A completion entry names a request by its index, and a *ledger* maps that to the request's
//! ticket. So whatever the card writes, a request completes at most once. It also completes at
//! least once: on a dead card, polling flushes what the ledgers still hold.

mod flush;
mod ledger;
mod poll;
mod post;

pub(super) use flush::{Enlisted, Flusher};
pub(super) use poll::Poller;
pub(super) use post::SharedQueue;

use super::{
    qp::{Init, Rings},
    Device,
};
use crate::core::{Doorbell, Number};
use flush::Alarm;
use kernel::{prelude::*, sync::Arc};
use kext::rdma::{
    qp::{Handle, State},
    wr::{Receives, Sends},
};
use poll::{Membership, Sides};
use post::OwnQueue;

/// Where a QP's receives come from.
enum ReceiveQueue {
    Own(Arc<OwnQueue>),
    Shared(Arc<SharedQueue>),
}

/// What a QP shares with the CQs that it completes on.
struct Queues {
    handle: Handle,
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
    alarm: Alarm,
}

impl KernelQp {
    pub(super) fn new(
        device: &Device,
        number: Arc<Number>,
        init: &Init<'_>,
        rings: &Rings,
        doorbell: &Arc<Doorbell>,
    ) -> Result<Self> {
        let own = |ring: Option<_>| OwnQueue::own(ring.ok_or(EINVAL)?, doorbell);
        let queues = Queues {
            handle: init.handle.clone(),
            send: own(rings.send.as_ref())?,
            receive: match init.srq {
                Some(srq) => ReceiveQueue::Shared(srq.kernel()?.clone()),
                None => ReceiveQueue::Own(own(rings.receive.as_ref())?),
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
            alarm: device.flusher.alarm().clone(),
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
        self.queues.send.enter(
            state,
            !matches!(state, State::Reset | State::Init | State::Rtr),
        );
        if let ReceiveQueue::Own(queue) = &self.queues.receive {
            queue.enter(state, state != State::Reset);
        }
    }

    pub(super) fn post_sends(&self, requests: &mut Sends<Device>) -> Result {
        let result = self.queues.send.post_sends(requests, self.signal_all);
        self.alarm.raise_if_dead();
        result
    }

    pub(super) fn post_receives(&self, requests: &mut Receives) -> Result {
        let ReceiveQueue::Own(queue) = &self.queues.receive else {
            return Err(EINVAL);
        };
        let result = queue.post_receives(requests);
        self.alarm.raise_if_dead();
        result
    }
}
