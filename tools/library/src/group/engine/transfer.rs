// SPDX-License-Identifier: MIT
//! How payload moves: the receiver grants a place, and the sender writes to it.
//!
//! Each end decides by itself whether its bytes are in place or staged, and whether its card or its
//! processor works on them. So the ranks of a group may have different cards and limits.

use scenic_abi::reduce::Tag;

use super::{Engine, Step, Stop};
use crate::group::arithmetic::compress;
use crate::group::link::{Arrival, Outgoing, Waiter};
use crate::group::lock;
use crate::group::memory::Pool;
use crate::group::message::{Grant, Lane, Message};
use crate::group::plan::{Round, Transfer};
use crate::verbs::Remote;

/// The longest grant in place. Any device can send so much in one message.
const PIECE_BYTES: usize = 16 << 20;

impl Transfer {
    fn combines(&self) -> bool {
        self.arithmetic.is_some_and(|it| it.combines)
    }

    fn is_compressed(&self) -> bool {
        self.arithmetic.is_some_and(|it| it.is_compressed)
    }

    /// The bytes that `length` of its own take on the wire.
    fn on_wire(&self, length: usize) -> usize {
        length >> u32::from(self.is_compressed())
    }

    /// What the receiver's card is to do with it, if it is that which does anything.
    fn tag(&self, has_scu: bool) -> Option<Tag> {
        self.arithmetic?.tag.filter(|_| has_scu)
    }
}

impl Engine {
    /// Grants as much as a task can take now. The order is that of its plan, so the second round
    /// never holds a slot that the first still needs.
    pub(super) fn grant(&mut self, id: u64, lane: Lane) -> Step {
        let task = self.tasks.get_mut(&id).expect("it is running");
        let staging = &mut self.own.staging;
        while let Some(receive) = task.plan.receives.front_mut() {
            let peer = receive.peer;
            // One rank at a time adds its terms, which also fixes their order.
            if receive.combines() && task.arriving != 0 && task.latest_grantee != peer {
                break;
            }
            let tag = receive.tag(self.own.has_scu);
            let needs_host = receive.arithmetic.is_some() && tag.is_none();
            let (span, slot, address, key);
            if let Some(region) = task.regions[receive.span.buffer]
                .as_ref()
                .filter(|_| !needs_host)
            {
                span = receive.span.take(receive.span.len().min(PIECE_BYTES));
                (slot, address, key) = (None, span.addresses.start, region.remote().key);
            } else {
                let Some(mut free) = staging.take(Pool::Receiving(lane)) else {
                    break;
                };
                span = receive
                    .span
                    .take(receive.span.len().min(staging.slot_bytes));
                if receive.combines() && !needs_host {
                    // SAFETY: The plan exists, and no other grant covers these bytes.
                    let held = unsafe { span.bytes() };
                    staging.bytes(&mut free, span.len()).copy_from_slice(held);
                }
                (address, key, slot) = (free.address, staging.region.remote().key, Some(free));
            }
            let grant = Grant {
                task: task.source.map_or(0, |(_, number)| number),
                address: tag.map_or(address as u64, |tag| tag.on(address as u64)),
                length: span.len() as u64,
                key,
                lane: lane as u32,
            };
            let piece = Transfer { span, ..*receive };
            if receive.span.len() == 0 {
                task.plan.receives.pop_front();
            }
            (task.arriving, task.latest_grantee) = (task.arriving + 1, peer);
            let link = self.links.get_mut(&peer).expect("plans name only peers");
            link.arrivals[lane as usize].push_back(Arrival {
                task: id,
                piece,
                slot,
            });
            link.post(Outgoing::Message(Message::Grant(grant)), None)?;
        }
        Ok(())
    }

    /// Takes the news that `peer` has filled its oldest grant in `lane`.
    pub(super) fn take_arrival(&mut self, peer: usize, lane: Lane) -> Step {
        let arrival = self.link(peer).arrivals[lane as usize].pop_front();
        let Arrival {
            task: id,
            piece,
            slot,
        } = arrival.ok_or_else(|| Stop::protocol(peer))?;
        let (length, is_by_card) = (piece.span.len(), piece.tag(self.own.has_scu).is_some());
        let is_staged = slot.is_some();
        if let Some(mut slot) = slot {
            let staging = &mut self.own.staging;
            // SAFETY: The plan exists, these bytes are an output, and no other grant covers them.
            let output = unsafe { piece.span.bytes_mut() };
            match piece.arithmetic.filter(|_| !is_by_card) {
                Some(how) => (how.on_host)(output, staging.bytes(&mut slot, piece.on_wire(length))),
                None => output.copy_from_slice(staging.bytes(&mut slot, length)),
            }
            staging.put_back(slot);
        }
        {
            let mut counters = lock(&self.own.counters);
            counters.staged += if is_staged { length as u64 } else { 0 };
            match (piece.combines(), is_by_card) {
                (true, true) => counters.reduced_by_card += length as u64,
                (true, false) => counters.reduced_by_host += length as u64,
                (false, _) => (),
            }
        }
        let task = self.task(id);
        task.arriving -= 1;
        if piece.round == Round::First {
            task.first_round_left -= length;
            if task.first_round_left == 0 {
                task.plan.finish_share();
            }
        }
        self.finish_if_done(id);
        Ok(())
    }

    /// Writes to all grants for which this rank has the payload ready.
    pub(super) fn use_grants(&mut self) -> Step {
        // Starting above this rank keeps all ranks from giving their slots to the same peer first.
        let (rank, size) = (self.own.rank, self.links.len() + 1);
        for peer in (1..size).map(|distance| (rank + distance) % size) {
            for lane in Lane::ALL {
                while self.write_next(peer, lane)? {}
            }
        }
        Ok(())
    }

    /// Posts a WRITE for the oldest grant from `peer` in `lane`, and says whether it could.
    fn write_next(&mut self, peer: usize, lane: Lane) -> Step<bool> {
        let link = self.links.get_mut(&peer).expect("it is a peer");
        let Some(grant) = link.grants[lane as usize].front_mut() else {
            return Ok(false);
        };
        let id = match (lane, self.collective) {
            (Lane::Message, _) => grant.task,
            (Lane::Collective, Some(id)) => id,
            (Lane::Collective, None) => return Ok(false),
        };
        let task = self
            .tasks
            .get_mut(&id)
            .ok_or_else(|| Stop::protocol(peer))?;
        task.is_matched |= lane == Lane::Message;
        if lane == Lane::Message && grant.length == 0 {
            link.grants[lane as usize].pop_front();
            self.finish_if_done(id);
            return Ok(true);
        }
        // With nothing left to send, the grant is for the next collective.
        let Some(sends) = task.plan.sends.get_mut(&peer).filter(|_| task.is_matched) else {
            return Ok(false);
        };
        let (send, granted) = (&mut sends[0], grant.length as usize);
        if send.round == Round::Second && task.first_round_left != 0 {
            return Ok(false);
        }
        let width = send.arithmetic.map_or(1, |it| it.width);
        if !(1..=send.span.len().min(PIECE_BYTES)).contains(&granted) || granted % width != 0 {
            return Err(Stop::protocol(peer));
        }

        // This card compresses only what bears a tag, which a peer without an SCU cannot take.
        let is_tagged = Tag::is_in(grant.address);
        let needs_host = send.is_compressed() && !(self.own.has_scu && is_tagged);
        let (length, source, slot);
        if let Some(region) = task.regions[send.span.buffer]
            .as_ref()
            .filter(|_| !needs_host)
        {
            (length, slot) = (granted, None);
            source = region.part_at(send.span.take(length).addresses.start, length);
        } else {
            let staging = &mut self.own.staging;
            let Some(mut free) = staging.take(Pool::Sending) else {
                return Ok(false);
            };
            length = granted.min(staging.slot_bytes);
            // SAFETY: The plan exists, and nothing changes these bytes before the peer has them.
            let input = unsafe { send.span.take(length).bytes() };
            let copy = staging.bytes(&mut free, if needs_host { length / 2 } else { length });
            match needs_host {
                true => compress(copy, input),
                false => copy.copy_from_slice(input),
            }
            let copied = copy.len();
            (source, slot) = (staging.region.part_at(free.address, copied), Some(free));
        }
        {
            let mut counters = lock(&self.own.counters);
            counters.sent += send.on_wire(length) as u64;
            counters.staged += if slot.is_some() { length as u64 } else { 0 };
        }

        let target = Remote::at(grant.address, grant.key);
        let filled = if is_tagged {
            length
        } else {
            send.on_wire(length)
        };
        grant.address = grant.address.wrapping_add(filled as u64);
        grant.length -= length as u64;
        let is_last = grant.length == 0;
        if is_last {
            link.grants[lane as usize].pop_front();
        }
        if send.span.len() == 0 {
            sends.pop_front();
            if sends.is_empty() {
                task.plan.sends.remove(&peer);
            }
        }
        task.unacknowledged += 1;
        let write = Outgoing::Write(source, target, is_last.then_some(lane));
        link.post(write, Some(Waiter { task: id, slot }))?;
        Ok(true)
    }
}
