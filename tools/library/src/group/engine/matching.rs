// SPDX-License-Identifier: MIT
//! How a send finds its receive: the oldest offer and the oldest receive that fit go together.

use super::{Engine, Step, Stop};
use crate::group::link::{Outgoing, Waiter};
use crate::group::message::{Grant, Lane, Message, Offer};
use crate::group::plan::Kind;

impl Engine {
    /// The offer that has the length and the type of a task's buffer.
    fn describe(&mut self, id: u64, tag: i64) -> Offer {
        let data = &self.task(id).plan.buffers[0];
        Offer {
            task: id,
            tag,
            length: data.addresses.len() as u64,
            dtype: data.dtype.name().into(),
        }
    }

    pub(super) fn offer(&mut self, id: u64, to: usize, tag: i64) -> Step {
        let offer = self.describe(id, tag);
        Ok(self
            .link(to)
            .post(Outgoing::Message(Message::Offer(offer)), None)?)
    }

    pub(super) fn seek_offer(&mut self, id: u64, from: Option<usize>, tag: i64) -> Step {
        // Starting elsewhere each time keeps a busy sender from shutting the others out.
        let first = id as usize % (self.links.len() + 1);
        let candidates = self.links.range(first..).chain(self.links.range(..first));
        let found = candidates
            .filter(|(&peer, _)| from.is_none_or(|from| from == peer))
            .find_map(|(&peer, link)| {
                Some((peer, link.offers.iter().position(|it| it.tag == tag)?))
            });
        let Some((peer, at)) = found else {
            self.unmatched.push_back(id);
            return Ok(());
        };
        let offer = self
            .link(peer)
            .offers
            .remove(at)
            .expect("it was just found");
        self.accept(id, peer, offer)
    }

    pub(super) fn take_offer(&mut self, peer: usize, offer: Offer) -> Step {
        let fits = |id| match self.tasks[id].plan.kind {
            Kind::Receive { from, tag } => tag == offer.tag && from.is_none_or(|from| from == peer),
            _ => false,
        };
        let Some(at) = self.unmatched.iter().position(fits) else {
            self.link(peer).offers.push_back(offer);
            return Ok(());
        };
        let id = self.unmatched.remove(at).expect("it was just found");
        self.accept(id, peer, offer)
    }

    fn accept(&mut self, id: u64, peer: usize, offer: Offer) -> Step {
        let expected = self.describe(id, offer.tag);
        if (offer.length, offer.dtype) != (expected.length, expected.dtype) {
            return Err(Stop::because(format!(
                "the ranks disagree on the message with tag {}: rank {peer} sends {} bytes of {}, \
                 and rank {} expects {} bytes of {}",
                offer.tag,
                offer.length,
                offer.dtype,
                self.own.rank,
                expected.length,
                expected.dtype
            )));
        }
        let task = self.task(id);
        (task.is_matched, task.source) = (true, Some((peer, offer.task)));
        if offer.length != 0 {
            task.plan.accept_from(peer);
            task.first_round_left = offer.length as usize;
            self.granting.push_back(id);
            return Ok(());
        }
        task.unacknowledged += 1;
        let grant = Grant {
            task: offer.task,
            address: 0,
            length: 0,
            key: 0,
            lane: Lane::Message as u32,
        };
        let waiter = Waiter {
            task: id,
            slot: None,
        };
        Ok(self
            .link(peer)
            .post(Outgoing::Message(Message::Grant(grant)), Some(waiter))?)
    }
}
