// SPDX-License-Identifier: MIT

//! What a QP may reach while it works.

use scenic_abi::command::counters::RdmaCounters;
use scenic_abi::command::queue::{CreateCq, CreateSrq};
use scenic_abi::command::Status;
use scenic_abi::cqe::{Cqe, CqeExtension};
use scenic_abi::memory::RingDescriptor;
use scenic_abi::registers::{Capabilities, Features};

use crate::addresses::{GidTable, MulticastTable};
use crate::buffers::Buffers;
use crate::clock::Clock;
use crate::compute::Units;
use crate::congestion::CongestionControl;
use crate::memory::{KeyTable, TranslationTable};
use crate::queue::{
    BufferPool, CqTable, DoorbellAllocator, DoorbellMonitor, EqTable, QueueError, ReceiveWqe,
    SendWqe, SrqTable, Wq,
};
use crate::schedule::Schedule;
use crate::{Host, Time};

/// The RDMA side of the card, less its QPs.
pub struct Shared {
    pub caps: Capabilities,
    pub clock: Clock,
    pub translations: TranslationTable,
    pub records: DoorbellAllocator,
    pub monitor: DoorbellMonitor,
    pub events: EqTable,
    pub completions: CqTable,
    pub srqs: SrqTable,
    pub keys: KeyTable,
    pub gids: GidTable,
    pub groups: MulticastTable,
    pub schedule: Schedule,
    pub wqe_buffers: BufferPool,
    pub buffers: Buffers,
    pub congestion: CongestionControl,
    pub units: Units,
    pub counters: RdmaCounters,
    pub pushed_wqes: u64,
}

impl Shared {
    pub fn new(caps: Capabilities) -> Self {
        let mut congestion = CongestionControl::default();
        if !caps.features.contains(Features::DCQCN) {
            congestion.remove();
        }
        Self {
            caps,
            clock: Clock::default(),
            translations: TranslationTable::new(caps.translation_pages),
            records: DoorbellAllocator::new(caps.doorbell_pages),
            monitor: DoorbellMonitor::default(),
            events: EqTable::new(caps),
            completions: CqTable::new(caps),
            srqs: SrqTable::new(&caps),
            keys: KeyTable::new(&caps),
            gids: GidTable::new(caps.gids),
            groups: MulticastTable::default(),
            schedule: Schedule::default(),
            wqe_buffers: BufferPool::default(),
            buffers: Buffers::new(caps.features),
            congestion,
            units: Units::default(),
            counters: RdmaCounters::default(),
            pushed_wqes: 0,
        }
    }

    /// Whether the card has these optional parts.
    #[inline]
    pub fn has(&self, features: Features) -> bool {
        self.caps.features.contains(features)
    }
}

fn timestamp(caps: &Capabilities, clock: &Clock, when: Time) -> u64 {
    match caps.features.contains(Features::CLOCK) {
        true => clock.at(when),
        false => 0,
    }
}

/// The surroundings of one call into the card.
pub struct Env<'a> {
    pub host: &'a mut dyn Host,
    pub now: Time,
    pub shared: &'a mut Shared,
}

/// The operations on queues that need several parts of [`Shared`].
impl Env<'_> {
    pub fn create_cq(&mut self, number: u32, context: CreateCq) -> Result<(), Status> {
        let shared = &mut *self.shared;
        shared.completions.create(
            self.host,
            &shared.translations,
            &mut shared.records,
            &mut shared.events,
            number,
            context,
        )
    }

    pub fn resize_cq(&mut self, number: u32, ring: &RingDescriptor) -> Result<(), Status> {
        let shared = &mut *self.shared;
        shared
            .completions
            .resize(self.host, &shared.translations, number, ring)
    }

    pub fn destroy_cq(&mut self, number: u32) -> Result<(), Status> {
        let shared = &mut *self.shared;
        shared
            .completions
            .destroy(&mut shared.records, &mut shared.events, number)
    }

    /// Whether an Ethernet QP goes on to write so many entries to CQ `number`. A card with
    /// traffic classes waits for room. Any other overruns the CQ, as §6.2 allows.
    #[inline]
    pub fn cq_accepts(&mut self, number: u32, entries: u32) -> bool {
        let shared = &mut *self.shared;
        !shared.has(Features::TRAFFIC_CLASSES)
            || shared
                .completions
                .has_room(self.host, &mut shared.events, number, entries)
    }

    /// What an extension says of the moment `when`.
    pub fn timestamp(&self, when: Time) -> u64 {
        timestamp(&self.shared.caps, &self.shared.clock, when)
    }

    /// Without an `extension`, an entry that needs one gets only the present time.
    #[inline]
    pub fn post_completion(
        &mut self,
        cq: u32,
        entry: Cqe,
        extension: Option<&CqeExtension>,
    ) -> Result<(), QueueError> {
        let (shared, now) = (&mut *self.shared, self.now);
        let extension = || {
            extension.copied().unwrap_or_else(|| CqeExtension {
                timestamp: timestamp(&shared.caps, &shared.clock, now),
                ..CqeExtension::default()
            })
        };
        shared.completions.post(
            self.host,
            self.now,
            &mut shared.events,
            &mut shared.counters.cq_overruns,
            cq,
            (entry, extension),
        )
    }

    pub fn create_srq(&mut self, number: u32, context: CreateSrq) -> Result<(), Status> {
        let shared = &mut *self.shared;
        shared.srqs.create(
            self.host,
            &shared.translations,
            &mut shared.records,
            number,
            context,
        )
    }

    pub fn destroy_srq(&mut self, number: u32) -> Result<(), Status> {
        let shared = &mut *self.shared;
        shared
            .srqs
            .destroy(&mut shared.records, &mut shared.events, number)
    }

    #[inline]
    pub fn take_shared_receive(&mut self, srq: u32) -> Result<Option<ReceiveWqe>, QueueError> {
        let shared = &mut *self.shared;
        shared
            .srqs
            .take(self.host, &mut shared.events, &mut shared.wqe_buffers, srq)
    }

    #[inline]
    pub fn take_send(&mut self, queue: &mut Wq) -> Result<Option<SendWqe>, QueueError> {
        let shared = &mut *self.shared;
        queue.take_send(self.host, &mut shared.wqe_buffers, &mut shared.pushed_wqes)
    }
}
