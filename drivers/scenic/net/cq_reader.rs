// SPDX-License-Identifier: GPL-2.0

//! Reading a CQ (§6.2, §6.3) whose requests are all signalled, and so complete one by one.

use crate::hw::{Card, Cq, CqSpec, Doorbell, EventHandler, Ring, Traffic};
use kernel::{prelude::*, sync::Arc};
use scenic_abi::{
    command::queue::Moderation,
    cqe::{CompletionKind, CompletionStatus, Cqe, ExtendedCqe},
    doorbell::Slot,
    ring::FIRST_INDEX,
};

/// The card has done what no working card does, or has failed a queue. Only a reset helps.
pub(super) struct Fault(pub(super) &'static CStr);

pub(super) struct CqReader {
    ring: Arc<Ring>,
    doorbell: Arc<Doorbell>,
    kind: CompletionKind,
    is_extended: bool,
    /// The index of the next entry. Both rings start alike, so it is also that of its request.
    consumer: u32,
    reported: u32,
    arms: u32,
}

impl CqReader {
    /// Makes a CQ for `entries` completions of `kind`, and its reader.
    pub(super) fn create(
        card: &Arc<Card>,
        kind: CompletionKind,
        entries: u32,
        vector: u32,
        moderation: Moderation,
        events: Arc<dyn EventHandler>,
    ) -> Result<(Cq, Self)> {
        let is_extended = card.caps().features.extends_completions();
        let geometry = match is_extended {
            true => ExtendedCqe::ring(entries),
            false => Cqe::ring(entries),
        };
        let reader = Self {
            ring: Ring::new(card, Traffic::Ethernet, geometry.ok_or(EINVAL)?)?,
            doorbell: card.doorbells().take()?,
            kind,
            is_extended,
            consumer: FIRST_INDEX,
            reported: FIRST_INDEX,
            arms: 0,
        };
        let spec = CqSpec {
            traffic: Traffic::Ethernet,
            ring: reader.ring.clone(),
            doorbell: reader.doorbell.clone(),
            vector,
            moderation,
            events,
        };
        Ok((Cq::create(card, spec)?, reader))
    }

    /// Takes the next completion, with whether its request succeeded. A missing extension is zero.
    #[inline(always)]
    pub(super) fn next(&mut self) -> Result<Option<(ExtendedCqe, bool)>, Fault> {
        let entry = match self.is_extended {
            true => self.ring.poll(self.consumer),
            false => self.ring.poll(self.consumer).map(|cqe| ExtendedCqe {
                cqe,
                ..Default::default()
            }),
        };
        let Some(entry @ ExtendedCqe { cqe, .. }) = entry else {
            return Ok(None);
        };
        let status = match cqe.decode() {
            Ok((_, CompletionStatus::Flushed)) => {
                return Err(Fault(c"an Ethernet queue has failed"))
            }
            Ok((kind, status)) if kind == self.kind && cqe.index == self.consumer => status,
            _ => return Err(Fault(c"an Ethernet completion makes no sense")),
        };
        self.consumer = self.consumer.wrapping_add(1);
        Ok(Some((entry, status == CompletionStatus::Success)))
    }

    /// Gives the entries that were taken back to the card. This must come before their requests
    /// are replaced, since the CQ is only as deep as its ring and a card may overrun a full one.
    pub(super) fn release(&mut self) {
        if self.reported != self.consumer {
            self.reported = self.consumer;
            self.doorbell.ring(Slot::Consumer, self.consumer);
        }
    }

    /// Asks for an event at the next entry, or at once if one has not been taken.
    pub(super) fn arm(&mut self) {
        self.release();
        self.arms = self.arms.wrapping_add(1);
        self.doorbell.ring(Slot::ArmNext, self.arms);
    }
}
