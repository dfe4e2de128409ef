// SPDX-License-Identifier: MIT

//! Doorbell records, which the model keeps as memory and reads when it needs to (§5).

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Release};

use scenic_abi::command::Status;
use scenic_abi::doorbell::{Record, Slot, SLOTS_PER_RECORD};

use crate::limits::require;
use crate::Host;

/// One slot of a record.
#[derive(Clone, Copy)]
pub struct Doorbell {
    word: u32,
}

impl Doorbell {
    pub fn new(record: Record, slot: Slot) -> Self {
        Self {
            word: record.word(slot) as u32,
        }
    }

    pub fn read(self, host: &dyn Host) -> u32 {
        host.doorbells()
            .get(self.word as usize)
            .map_or(0, |slot| slot.load(Acquire))
    }

    pub fn set(self, host: &dyn Host, value: u32) {
        if let Some(slot) = host.doorbells().get(self.word as usize) {
            slot.store(value, Release);
        }
    }
}

/// Which records belong to an object.
pub struct DoorbellAllocator {
    taken: BTreeSet<u32>,
    pages: u32,
}

impl DoorbellAllocator {
    pub fn new(pages: u32) -> Self {
        Self {
            taken: BTreeSet::new(),
            pages,
        }
    }

    /// Takes a record and clears it. This is the last step of a create that can fail.
    pub fn claim(&mut self, host: &dyn Host, record: Record) -> Result<(), Status> {
        require(record.page() < self.pages)?;
        if !self.taken.insert(record.0) {
            return Err(Status::InUse);
        }
        Self::clear(host, record);
        Ok(())
    }

    pub fn clear(host: &dyn Host, record: Record) {
        let slots = host.doorbells().iter().skip(record.word(Slot::Send));
        slots
            .take(SLOTS_PER_RECORD)
            .for_each(|slot| slot.store(0, Release));
    }

    pub fn release(&mut self, record: Record) {
        self.taken.remove(&record.0);
    }
}

/// The slots whose change gives a QP work, packed so that an idle QP costs one comparison a step.
#[derive(Default)]
pub struct DoorbellMonitor {
    slots: Vec<MonitoredSlot>,
    /// Whether the card is busy, so that a poll looks at one batch of slots, from `next` on.
    pub is_busy: bool,
    next: usize,
}

/// Thousands of slots would cost a busy card as much as a packet or two in every step.
const BATCH: usize = 512;

struct MonitoredSlot {
    doorbell: Doorbell,
    seen: u32,
    qp: u32,
}

impl DoorbellMonitor {
    /// Makes `doorbells` the slots that are watched for `qp`, which reads them once itself.
    pub fn set(&mut self, host: &dyn Host, qp: u32, doorbells: impl IntoIterator<Item = Doorbell>) {
        self.slots.retain(|watched| watched.qp != qp);
        let monitor = |doorbell: Doorbell| MonitoredSlot {
            doorbell,
            seen: doorbell.read(host),
            qp,
        };
        self.slots.extend(doorbells.into_iter().map(monitor));
    }

    /// The words of BAR0 that it watches, each with its QP.
    pub fn words(&self) -> impl Iterator<Item = (usize, u32)> + '_ {
        let slots = self.slots.iter();
        slots.map(|watched| (watched.doorbell.word as usize, watched.qp))
    }

    /// Reports each QP one of whose slots has changed, and says whether it looked at them all.
    pub fn poll(&mut self, host: &dyn Host, mut rung: impl FnMut(u32)) -> bool {
        let (words, all) = (host.doorbells(), self.slots.len());
        let start = if self.next < all { self.next } else { 0 };
        let batch = match self.is_busy {
            true => start..all.min(start + BATCH),
            false => 0..all,
        };
        self.next = batch.end;
        for watched in &mut self.slots[batch.clone()] {
            let word = words.get(watched.doorbell.word as usize);
            let value = word.map_or(watched.seen, |word| word.load(Acquire));
            if value != watched.seen {
                watched.seen = value;
                rung(watched.qp);
            }
        }
        batch.len() == all
    }
}
