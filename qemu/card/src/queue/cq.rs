// SPDX-License-Identifier: MIT

//! Completion queues: entries, arming, moderation and resizing (§6.2 to §6.4).

use std::time::Duration;

use scenic_abi::command::queue::{CreateCq, Moderation};
use scenic_abi::command::Status;
use scenic_abi::cqe::{CompletionFlags, CompletionStatus, Cqe, CqeExtension, ExtendedCqe};
use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::eqe::EventKind;
use scenic_abi::memory::RingDescriptor;
use scenic_abi::registers::Capabilities;
use scenic_abi::ring::{distance, stamp};
use zerocopy::IntoBytes;

use super::{Doorbell, DoorbellAllocator, EqTable, Event, QueueError};
use crate::limits::require;
use crate::memory::{decode_hint, Ring, TranslationTable};
use crate::table::Table;
use crate::{CacheHint, Entry, Host, Progress, Time};

pub struct Cq {
    number: u32,
    ring: Ring,
    record: Record,
    cookie: u32,
    eq: u32,
    pub hint: CacheHint,
    pub moderation: Moderation,
    pub period_from_event: bool,
    last_event: Option<Time>,
    /// The work queues that use it.
    pub users: u32,
    pub failed: bool,
    producer: u32,
    consumer: u32,
    /// The values of the two arm slots at the last event.
    spent_arms: [u32; 2],
    /// Present exactly while the CQ is in [`CqTable::pending_event`].
    pending_event: Option<PendingEvent>,
}

/// The entries written since the last event.
struct PendingEvent {
    since: Time,
    count: u32,
    /// The index of the latest that is solicited or an error.
    solicited: Option<u32>,
}

impl Cq {
    /// Whether its entries have an extension (§6.5).
    pub fn is_extended(&self) -> bool {
        self.ring.geometry().stride() == size_of::<ExtendedCqe>()
    }

    /// How many entries software has yet to consume, by its doorbell. That may be anything.
    pub fn backlog(&self, host: &dyn Host) -> u32 {
        let consumer = Doorbell::new(self.record, Slot::Consumer).read(host);
        distance(consumer, self.producer)
    }

    fn event(&self, kind: EventKind) -> Event {
        Event {
            kind,
            object: self.number,
            cookie: self.cookie,
        }
    }

    /// Reads the doorbell, and says how many entries software has yet to consume.
    fn refresh(&mut self, host: &dyn Host) -> Result<u32, QueueError> {
        let value = Doorbell::new(self.record, Slot::Consumer).read(host);
        if distance(self.consumer, value) > distance(self.consumer, self.producer) {
            return Err(QueueError);
        }
        self.consumer = value;
        Ok(distance(value, self.producer))
    }

    fn has_room(&mut self, host: &dyn Host, entries: u32) -> Result<bool, QueueError> {
        let depth = self.ring.geometry().depth();
        let known = depth - distance(self.consumer, self.producer);
        Ok(known >= entries || depth - self.refresh(host)? >= entries)
    }

    fn write(
        &mut self,
        host: &mut dyn Host,
        now: Time,
        (mut entry, extension): (Cqe, impl FnOnce() -> CqeExtension),
    ) -> Result<(), QueueError> {
        let index = self.producer;
        entry.stamp = stamp(index);
        let extension = self.is_extended().then(extension);
        let extension = extension.as_ref().map_or(&[][..], IntoBytes::as_bytes);
        let parts = (extension, entry.as_bytes());
        self.ring
            .publish(host, Entry::Completion, index, parts, self.hint)?;
        self.producer = index.wrapping_add(1);

        let pending_event = self.pending_event.get_or_insert(PendingEvent {
            since: now,
            count: 0,
            solicited: None,
        });
        pending_event.count = pending_event.count.saturating_add(1);
        if entry.flags.contains(CompletionFlags::SOLICITED)
            || entry.status != CompletionStatus::Success.raw()
        {
            pending_event.solicited = Some(index);
        }
        Ok(())
    }

    /// Says whether a completion event is due, and forgets the entries that need none any more.
    fn event_is_due(
        &mut self,
        host: &dyn Host,
        now: Time,
        progress: &mut Progress,
    ) -> Result<bool, QueueError> {
        // The arms are read first, so that entries consumed before an arm cannot trigger it.
        let arms = [Slot::ArmNext, Slot::ArmSolicited]
            .map(|slot| Doorbell::new(self.record, slot).read(host));
        let pending = self.refresh(host)?;
        self.pending_event.take_if(|_| pending == 0);
        let Some(pending_event) = &self.pending_event else {
            return Ok(false);
        };
        let solicited = pending_event
            .solicited
            .is_some_and(|index| distance(self.consumer, index) < pending);
        let [next_stands, solicited_stands] = [0, 1].map(|arm| arms[arm] != self.spent_arms[arm]);
        if !(next_stands || solicited_stands && solicited) {
            return Ok(false);
        }
        let Moderation { count, period_us } = self.moderation;
        let start = match self.period_from_event {
            true => self.last_event,
            false => Some(pending_event.since),
        };
        let due = start.map_or(now, |start| start + Duration::from_micros(period_us.into()));
        if due > now && (count == 0 || pending_event.count.min(pending) < count.into()) {
            progress.wake_at(due);
            return Ok(false);
        }
        (self.spent_arms, self.pending_event, self.last_event) = (arms, None, Some(now));
        Ok(true)
    }

    fn fail(&mut self, host: &mut dyn Host, events: &mut EqTable, cause: &str) {
        if !std::mem::replace(&mut self.failed, true) {
            log::warn!("CQ {} failed: {cause}", self.number);
            events.raise(host, self.event(EventKind::CqError));
        }
    }
}

const IMPOSSIBLE_INDEX: &str = "its consumer index is impossible";

/// All CQs.
pub struct CqTable {
    pub table: Table<Cq>,
    caps: Capabilities,
    /// The CQs that an arm could trigger. No other's doorbells need polling.
    pending_event: Vec<u32>,
    /// Whether a CQ has failed whose QPs have not been told.
    pub any_failed: bool,
}

impl CqTable {
    pub fn new(caps: Capabilities) -> Self {
        Self {
            table: Table::new(0..caps.cqs),
            caps,
            pending_event: Vec::new(),
            any_failed: false,
        }
    }

    pub fn create(
        &mut self,
        host: &mut dyn Host,
        translations: &TranslationTable,
        records: &mut DoorbellAllocator,
        events: &mut EqTable,
        number: u32,
        context: CreateCq,
    ) -> Result<(), Status> {
        self.table.check_vacant(number)?;
        require(context.reserved == 0)?;
        let eq = events.table.get_mut(context.eq).ok_or(Status::BadField)?;
        let hint = decode_hint(context.hint, self.caps.features)?;
        let is_extended = u32::from(context.ring.stride_log2) == size_of::<ExtendedCqe>().ilog2();
        let load = match is_extended && self.caps.features.extends_completions() {
            true => Ring::load_for::<ExtendedCqe>,
            false => Ring::load_for::<Cqe>,
        };
        let ring = load(
            host,
            translations,
            &context.ring,
            self.caps.completion_depth,
        )?;
        records.claim(host, context.doorbell)?;
        let first = context.ring.first_index;
        Doorbell::new(context.doorbell, Slot::Consumer).set(host, first);
        eq.users += 1;
        let cq = Cq {
            number,
            ring,
            record: context.doorbell,
            cookie: context.cookie,
            eq: context.eq,
            hint,
            moderation: context.moderation,
            period_from_event: false,
            last_event: None,
            users: 0,
            failed: false,
            producer: first,
            consumer: first,
            spent_arms: [0; 2],
            pending_event: None,
        };
        self.table.insert(number, cq);
        Ok(())
    }

    pub fn resize(
        &mut self,
        host: &mut dyn Host,
        translations: &TranslationTable,
        number: u32,
        descriptor: &RingDescriptor,
    ) -> Result<(), Status> {
        let cq = self.table.object(number)?;
        require(descriptor.stride_log2 == cq.ring.geometry().stride_log2())?;
        let ring = Ring::load(host, translations, descriptor, self.caps.completion_depth)?;
        let fits = cq
            .refresh(host)
            .is_ok_and(|pending| pending <= ring.geometry().depth());
        if cq.failed || !fits {
            return Err(Status::BadState);
        }
        cq.ring = ring;
        Ok(())
    }

    pub fn destroy(
        &mut self,
        records: &mut DoorbellAllocator,
        events: &mut EqTable,
        number: u32,
    ) -> Result<(), Status> {
        if self.table.object(number)?.users != 0 {
            return Err(Status::InUse);
        }
        let cq = self.table.remove(number)?;
        self.pending_event.retain(|&listed| listed != number);
        records.release(cq.record);
        events.remove(number, &[EventKind::Completion, EventKind::CqError]);
        if let Some(eq) = events.table.get_mut(cq.eq) {
            eq.users -= 1;
        }
        Ok(())
    }

    /// Whether CQ `number` can take so many entries.
    pub fn has_room(
        &mut self,
        host: &mut dyn Host,
        events: &mut EqTable,
        number: u32,
        entries: u32,
    ) -> bool {
        let Some(cq) = self.table.get_mut(number).filter(|cq| !cq.failed) else {
            return false;
        };
        cq.has_room(host, entries).unwrap_or_else(|QueueError| {
            cq.fail(host, events, IMPOSSIBLE_INDEX);
            self.any_failed = true;
            false
        })
    }

    /// Writes an entry, whose stamp is filled in here. A CQ that cannot take it fails.
    pub fn post(
        &mut self,
        host: &mut dyn Host,
        now: Time,
        events: &mut EqTable,
        overruns: &mut u64,
        number: u32,
        entry: (Cqe, impl FnOnce() -> CqeExtension),
    ) -> Result<(), QueueError> {
        let cq = self
            .table
            .get_mut(number)
            .filter(|cq| !cq.failed)
            .ok_or(QueueError)?;
        let listed = cq.pending_event.is_some();
        let written = match cq.has_room(host, 1) {
            Ok(true) => cq
                .write(host, now, entry)
                .map_err(|QueueError| "it cannot be written"),
            Ok(false) => {
                *overruns += 1;
                Err("it overran")
            }
            Err(QueueError) => Err(IMPOSSIBLE_INDEX),
        };
        if let Err(cause) = written {
            cq.fail(host, events, cause);
            self.any_failed = true;
            return Err(QueueError);
        }
        if !listed {
            self.pending_event.push(number);
        }
        Ok(())
    }

    /// Raises the completion events that are due.
    pub fn service(
        &mut self,
        host: &mut dyn Host,
        now: Time,
        events: &mut EqTable,
        progress: &mut Progress,
    ) {
        let Self {
            table,
            pending_event,
            any_failed,
            ..
        } = self;
        pending_event.retain(|&number| {
            let Some(cq) = table.get_mut(number) else {
                return false;
            };
            match cq.event_is_due(host, now, progress) {
                Ok(true) => events.post(host, cq.eq, cq.event(EventKind::Completion)),
                Ok(false) => {}
                Err(QueueError) => {
                    cq.fail(host, events, IMPOSSIBLE_INDEX);
                    (cq.pending_event, *any_failed) = (None, true);
                }
            }
            cq.pending_event.is_some()
        });
    }
}
