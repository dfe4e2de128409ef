// SPDX-License-Identifier: MIT

//! Event queues and their interrupts (§6.1).

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use scenic_abi::command::queue::CreateEq;
use scenic_abi::command::Status;
use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::eqe::{Eqe, EventKind, ASYNC_EQ};
use scenic_abi::registers::Capabilities;
use scenic_abi::ring::{distance, stamp};
use zerocopy::IntoBytes;

use super::{Doorbell, DoorbellAllocator};
use crate::limits::require;
use crate::memory::{decode_hint, Ring, TranslationTable};
use crate::table::Table;
use crate::{CacheHint, Entry, Host, Progress, Time};

#[derive(Clone, Copy)]
pub struct Event {
    pub kind: EventKind,
    pub object: u32,
    pub cookie: u32,
}

impl Event {
    /// What makes two waiting events one.
    fn identity(&self) -> (u8, u32) {
        (self.kind.raw(), self.object)
    }
}

pub struct Eq {
    ring: Ring,
    record: Record,
    vector: u16,
    pub hint: CacheHint,
    pub interval_us: u16,
    /// The CQs that use it.
    pub users: u32,
    producer: u32,
    consumer: u32,
    /// The events that found the ring full, oldest first, and the same as a set.
    held: VecDeque<Event>,
    held_set: HashSet<(u8, u32)>,
    owes_interrupt: bool,
    last_interrupt: Option<Time>,
}

impl Eq {
    fn has_room(&mut self, host: &dyn Host) -> bool {
        let value = Doorbell::new(self.record, Slot::Consumer).read(host);
        if distance(self.consumer, value) <= distance(self.consumer, self.producer) {
            self.consumer = value;
        }
        distance(self.consumer, self.producer) < self.ring.geometry().depth()
    }

    fn write(&mut self, host: &mut dyn Host, event: Event) {
        let Event {
            kind,
            object,
            cookie,
        } = event;
        let entry = Eqe {
            kind: kind.raw(),
            reserved: [0; 3],
            object,
            cookie,
            stamp: stamp(self.producer),
        };
        match self.ring.publish(
            host,
            Entry::Event,
            self.producer,
            (&[], entry.as_bytes()),
            self.hint,
        ) {
            Ok(()) => (self.producer, self.owes_interrupt) = (self.producer.wrapping_add(1), true),
            Err(_) => log::warn!("an event is lost, as its EQ cannot be written"),
        }
    }

    fn post(&mut self, host: &mut dyn Host, event: Event) {
        if self.held.is_empty() && self.has_room(host) {
            self.write(host, event);
        } else if self.held_set.insert(event.identity()) {
            self.held.push_back(event);
        }
    }

    fn service(&mut self, host: &mut dyn Host, now: Time, progress: &mut Progress) {
        while let Some(&event) = self.held.front() {
            if !self.has_room(host) {
                break;
            }
            self.held.pop_front();
            self.held_set.remove(&event.identity());
            self.write(host, event);
        }
        if !self.owes_interrupt {
            return;
        }
        let interval = Duration::from_micros(self.interval_us.into());
        match self.last_interrupt.map(|last| last + interval) {
            Some(due) if due > now => progress.wake_at(due),
            _ => {
                host.interrupt(self.vector);
                (self.owes_interrupt, self.last_interrupt) = (false, Some(now));
                progress.worked = true;
            }
        }
    }
}

/// All EQs.
pub struct EqTable {
    pub table: Table<Eq>,
    caps: Capabilities,
}

impl EqTable {
    pub fn new(caps: Capabilities) -> Self {
        Self {
            table: Table::new(0..caps.eqs),
            caps,
        }
    }

    pub fn create(
        &mut self,
        host: &mut dyn Host,
        translations: &TranslationTable,
        records: &mut DoorbellAllocator,
        number: u32,
        context: CreateEq,
    ) -> Result<(), Status> {
        self.table.check_vacant(number)?;
        require(context.reserved == 0 && u32::from(context.vector) < self.caps.eqs)?;
        let hint = decode_hint(context.hint, self.caps.features)?;
        let ring = Ring::load_for::<Eqe>(
            host,
            translations,
            &context.ring,
            self.caps.completion_depth,
        )?;
        records.claim(host, context.doorbell)?;
        let first = context.ring.first_index;
        Doorbell::new(context.doorbell, Slot::Consumer).set(host, first);
        let eq = Eq {
            ring,
            record: context.doorbell,
            vector: context.vector,
            hint,
            interval_us: context.interval_us,
            users: 0,
            producer: first,
            consumer: first,
            held: VecDeque::new(),
            held_set: HashSet::new(),
            owes_interrupt: false,
            last_interrupt: None,
        };
        self.table.insert(number, eq);
        Ok(())
    }

    pub fn destroy(&mut self, records: &mut DoorbellAllocator, number: u32) -> Result<(), Status> {
        if self.table.object(number)?.users != 0 {
            return Err(Status::InUse);
        }
        records.release(self.table.remove(number)?.record);
        Ok(())
    }

    pub fn post(&mut self, host: &mut dyn Host, eq: u32, event: Event) {
        if let Some(eq) = self.table.get_mut(eq) {
            eq.post(host, event);
        }
    }

    /// Posts an event other than a completion.
    pub fn raise(&mut self, host: &mut dyn Host, event: Event) {
        self.post(host, ASYNC_EQ, event);
    }

    /// Drops the held events of an object that is being destroyed, whose kinds these are.
    pub fn remove(&mut self, object: u32, kinds: &[EventKind]) {
        for eq in self.table.iter_mut() {
            eq.held.retain(|event| {
                let stale = event.object == object && kinds.contains(&event.kind);
                !(stale && eq.held_set.remove(&event.identity()))
            });
        }
    }

    /// Writes held events and sends the interrupts that are due.
    pub fn service(&mut self, host: &mut dyn Host, now: Time, progress: &mut Progress) {
        self.table
            .iter_mut()
            .for_each(|eq| eq.service(host, now, progress));
    }
}
