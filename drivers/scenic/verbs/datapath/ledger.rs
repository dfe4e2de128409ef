// SPDX-License-Identifier: GPL-2.0

//! The accounts of requests, from when they are posted until their consumer has polled them.
//!
//! A request's place also holds its outcome, so a CQ's ring can be emptied at any time.

mod in_order;
mod tagged;

pub(super) use in_order::{InOrder, OnLoss};
pub(super) use tagged::{Finished, Tagged};

use super::expected::Expected;
use crate::hw::Ring;
use kernel::prelude::*;
use kext::rdma::{wc::Completion, wr::Ticket};
use scenic_abi::ring::Geometry;

pub(in crate::verbs) trait Ledger: Unpin {
    /// The index of the next request.
    fn producer(&self) -> u32;

    /// Whether the card may be told of new requests.
    fn may_ring(&self) -> bool {
        true
    }

    /// The tag of the next request; `ENOMEM` if there is no room for it.
    fn next_tag(&self) -> Result<u32>;

    /// Enters the request that was given [`Ledger::next_tag`], and has been written to `ring`.
    fn enter(&mut self, ticket: Ticket, expected: Expected, ring: &Ring);
}

struct Request {
    ticket: Ticket,
    expected: Expected,
    outcome: Option<Completion>,
}

impl Request {
    fn new(ticket: Ticket, expected: Expected) -> Self {
        Self {
            ticket,
            expected,
            outcome: None,
        }
    }

    fn into_report(self) -> Option<(Ticket, Completion)> {
        Some((self.ticket, self.outcome?))
    }
}

/// A place for each entry of a ring.
fn places<T: Default>(geometry: Geometry) -> Result<KVVec<T>> {
    let mut places = KVVec::with_capacity(geometry.depth().try_into()?, GFP_KERNEL)?;
    for _ in 0..geometry.depth() {
        places.push(T::default(), GFP_KERNEL)?;
    }
    Ok(places)
}
