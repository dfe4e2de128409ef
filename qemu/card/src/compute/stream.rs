// SPDX-License-Identifier: MIT

//! The WRITEs of one QP on their way through a unit (§15.3).

use std::collections::VecDeque;

use scenic_abi::cqe::CompletionStatus;
use scenic_abi::reduce::Tag;

use super::operator::{Encoder, Fault, Operator, Reception, Target};
use super::seal::{self, Decryptor, Outgoing, Receipt, Trailer};
use super::{Session, Unit, Units};
use crate::limits::LIMITS;
use crate::memory::View;
use crate::roce::{Gid, Psn, Reth, MAX_PAYLOAD};
use crate::schedule::{Schedule, Turn};
use crate::{CacheHint, Host};

/// The message that is being sent for the first time.
struct TxState {
    encoder: Encoder,
    /// The bytes that have been read from the host, and those that have not.
    read: u32,
    /// `None` once the last piece has been read, which for an empty message is an empty one.
    unread: Option<u32>,
    /// What the operator has made, and how much of that packets have taken.
    output: Vec<u8>,
    taken: usize,
}

enum RxState {
    Computed(Reception),
    Sealed(Box<Decryptor>),
}

impl RxState {
    fn working_bytes(&self) -> u32 {
        match self {
            Self::Computed(message) => message.working_bytes,
            Self::Sealed(message) => message.working_bytes(),
        }
    }
}

pub struct Stream {
    unit: usize,
    qp: u32,
    /// Whether each WRITE's tag stands in for the unit's registers (§15.7).
    is_shared: bool,
    sending: Option<TxState>,
    /// The payloads that are not acknowledged. Sending one again runs no operator, so none needs to
    /// go back, and no keystream ever covers two texts.
    kept: VecDeque<(Psn, Vec<u8>)>,
    receiving: Option<RxState>,
    /// There is one if the operator seals.
    pub session: Option<Session>,
}

impl Stream {
    /// That of the QP at the first of the `ends`, each of which is a GID and a QP's number. It goes
    /// through the unit of the non-empty `set` that `hash` chooses.
    pub fn new(units: &Units, ends: [(Gid, u32); 2], set: u32, hash: u32, is_shared: bool) -> Self {
        let mut members = (0..u32::BITS as usize).filter(|unit| set & (1 << unit) != 0);
        Self {
            unit: members.nth((hash % set.count_ones()) as usize).unwrap_or(0),
            qp: ends[0].1,
            is_shared,
            sending: None,
            kept: VecDeque::new(),
            receiving: None,
            session: (units.sealing(set) != 0).then(|| Session::new(ends)),
        }
    }

    pub fn unit_bit(&self) -> u32 {
        1 << self.unit
    }

    fn unit<'a>(&self, units: &'a mut Units) -> &'a mut Unit {
        &mut units.all[self.unit]
    }

    /// Asks the operator for a WRITE to `address`, unless that has a tag which is not defined.
    fn ask<T>(
        &self,
        unit: &mut Unit,
        address: u64,
        question: impl FnOnce(&mut dyn Operator) -> Option<T>,
    ) -> Option<T> {
        match self.is_shared {
            true => question(&mut *unit.operator.for_tags()?(Tag::of(address)?)),
            false => question(&mut *unit.operator),
        }
    }

    pub fn has_key(&self, units: &Units) -> bool {
        units.all[self.unit].operator.secret().is_some()
    }

    /// Gives back all that it has of the unit.
    pub fn end(mut self, units: &mut Units, schedule: &mut Schedule) {
        self.end_reception(units);
        self.release(units, schedule, |_| true);
        self.unit(units).arbiter.remove(schedule, self.qp);
    }
}

/// Sending.
impl Stream {
    /// How long a WRITE of `length` bytes to `address` is on the wire, unless it is refused.
    pub fn sent_length(&self, units: &mut Units, address: u64, length: u32) -> Option<u32> {
        let unit = self.unit(units);
        let sent = match self.session {
            Some(_) => unit.operator.secret().and(seal::sealed_length(length)),
            None => self
                .ask(unit, address, |operator| operator.sent_length(length))
                .filter(|&sent| sent <= LIMITS.message_size),
        };
        unit.status.refusals += u64::from(sent.is_none());
        sent
    }

    pub fn payload(&self, psn: Psn) -> Option<&[u8]> {
        let first = self.kept.front()?.0;
        let by_age = |kept: &(Psn, _)| kept.0.since(first);
        let found = self.kept.binary_search_by_key(&psn.since(first), by_age);
        found.ok().map(|at| &self.kept[at].1[..])
    }

    /// Takes a turn and credits for a new packet of `length` bytes, or says how the QP's turn ends.
    pub fn admit(&self, units: &mut Units, length: u32) -> Result<(), Turn> {
        let unit = self.unit(units);
        if !unit.arbiter.admit(self.qp) {
            Err(Turn::Idle)
        } else if !unit.arbiter.may_send(self.qp) {
            Err(Turn::More)
        } else if unit.is_stalled || unit.status.send_credits < length {
            unit.arbiter.wait_for_credits();
            Err(Turn::Idle)
        } else {
            Ok(())
        }
    }

    /// Begins a message that [`Self::sent_length`] has accepted, and whose PSNs stop before `end`.
    pub fn begin_sending(&mut self, units: &mut Units, message: Outgoing, end: Psn) {
        let (unit, length) = (self.unit(units), message.length);
        let encoder = match &mut self.session {
            Some(session) => unit
                .operator
                .secret()
                .and_then(|it| session.send(it, message, end)),
            None => self.ask(unit, message.range.address, |it| Some(it.send(length))),
        };
        self.sending = encoder.map(|encoder| TxState {
            encoder,
            read: 0,
            unread: Some(length),
            output: Vec::new(),
            taken: 0,
        });
    }

    /// Makes the next `length` bytes the payload of `psn`. `gather` reads the message from an offset.
    pub fn produce(
        &mut self,
        units: &mut Units,
        (psn, length): (Psn, u32),
        mut gather: impl FnMut(u32, &mut [u8]) -> Result<(), CompletionStatus>,
    ) -> Result<(), CompletionStatus> {
        let unit = self.unit(units);
        let sending = self
            .sending
            .as_mut()
            .ok_or(CompletionStatus::LocalOperation)?;
        let mut piece = [0; MAX_PAYLOAD];
        while sending.output.len() - sending.taken < length as usize {
            let unread = sending.unread.ok_or(CompletionStatus::LocalLength)?;
            let size = unread.min(MAX_PAYLOAD as u32);
            let piece = &mut piece[..size as usize];
            gather(sending.read, piece)?;
            sending.output.drain(..std::mem::take(&mut sending.taken));
            (sending.encoder)(piece, &mut sending.output);
            sending.read += size;
            sending.unread = Some(unread - size).filter(|&left| left != 0);
        }
        let payload = sending.output[sending.taken..][..length as usize].to_vec();
        sending.taken += payload.len();
        if sending.unread.is_none() && sending.taken == sending.output.len() {
            self.sending = None;
        }
        self.kept.push_back((psn, payload));
        unit.status.send_credits -= length;
        unit.status.sent_bytes += u64::from(length);
        Ok(())
    }

    /// Takes a frame that has left for the first time out of the turn's allowance.
    pub fn charge(&self, units: &mut Units, frame_bytes: usize) {
        self.unit(units).arbiter.charge(self.qp, frame_bytes);
    }

    pub fn has_allowance(&self, units: &mut Units) -> bool {
        self.unit(units).arbiter.may_send(self.qp)
    }

    pub fn end_turn(&self, units: &mut Units, schedule: &mut Schedule) {
        self.unit(units).arbiter.end_turn(schedule, self.qp);
    }

    /// Frees the oldest payloads, as long as they are `acknowledged`.
    pub fn release(
        &mut self,
        units: &mut Units,
        schedule: &mut Schedule,
        acknowledged: impl Fn(Psn) -> bool,
    ) {
        let unit = self.unit(units);
        while let Some((_, payload)) = self.kept.front().filter(|(psn, _)| acknowledged(*psn)) {
            unit.status.send_credits += payload.len() as u32;
            unit.arbiter.credits_returned(schedule);
            self.kept.pop_front();
        }
    }
}

/// Receiving.
impl Stream {
    pub fn is_stalled(&self, units: &Units) -> bool {
        units.all[self.unit].is_stalled
    }

    /// Begins a message with this RETH, and says whether it has the credits.
    pub fn begin_reception(&mut self, units: &mut Units, range: Reth) -> Result<bool, Fault> {
        let unit = self.unit(units);
        let message = match &self.session {
            Some(session) => {
                let decryptor = unit
                    .operator
                    .secret()
                    .and_then(|it| session.receive(it, range));
                decryptor.map(Box::new).map(RxState::Sealed)
            }
            None => self
                .ask(unit, range.address, |it| it.receive(range.length))
                .map(RxState::Computed),
        };
        unit.status.refusals += u64::from(message.is_none());
        let message = message.ok_or(Fault::Refused)?;
        let credits = &mut unit.status.receive_credits;
        let Some(left) = credits.checked_sub(message.working_bytes()) else {
            return Ok(false);
        };
        (*credits, self.receiving) = (left, Some(message));
        Ok(true)
    }

    /// The bytes that the message may touch.
    pub fn max_length(&self) -> u32 {
        match &self.receiving {
            Some(RxState::Computed(message)) => message.reach,
            Some(RxState::Sealed(message)) => message.length(),
            None => 0,
        }
    }

    /// Takes a packet's payload, given the memory within reach and what the headers have `shown`.
    /// At the end of a sealed message it gives the true trailer, and the receipt.
    pub fn receive(
        &mut self,
        units: &mut Units,
        (host, view, hint): (&mut dyn Host, Option<View>, CacheHint),
        payload: &[u8],
        shown: Trailer,
    ) -> Result<Option<(Trailer, Receipt)>, Fault> {
        let (status, reach) = (&mut self.unit(units).status, self.max_length());
        let mut target = Target {
            view,
            reach,
            host,
            hint,
        };
        let outcome = match self.receiving.as_mut().ok_or(Fault::Refused)? {
            RxState::Computed(message) => (message.decoder)(payload, &mut target).map(|()| None),
            RxState::Sealed(message) => message.take(payload, shown, &mut target),
        };
        if let (Some(session), Ok(Some(_))) = (&mut self.session, outcome) {
            session.opened();
        }
        status.received_bytes += payload.len() as u64;
        status.refusals += u64::from(matches!(outcome, Err(Fault::Refused)));
        outcome
    }

    /// Ends the message, and gives the length for its completion.
    pub fn end_reception(&mut self, units: &mut Units) -> u32 {
        self.receiving.take().map_or(0, |message| {
            self.unit(units).status.receive_credits += message.working_bytes();
            match message {
                RxState::Computed(message) => message.length,
                RxState::Sealed(message) => message.length(),
            }
        })
    }
}
