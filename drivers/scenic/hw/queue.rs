// SPDX-License-Identifier: GPL-2.0

//! CQs (§6.2), QPs (§8.1) and SRQs (§8.5) as the card knows them, for Ethernet and RDMA alike.
//!
//! Each keeps its rings, its doorbell record and its number until the card has let go of them.
//! Dropping one sleeps, cannot fail, and is a fence: afterwards the card touches nothing that the
//! queue or its WQEs named. Drop a QP before its CQs and its SRQ, or the card is declared dead.
//!
//! A queue keeps all that when the card loses it, so it can be restored under the same number.

use super::{
    events::Target, identity::Identity, ring::RingArgument, AtomicGeneration, Card, CommandError,
    Doorbell, EventHandler, Generation, Id, IdAllocator, RingMemory, Traffic, Vector,
};
use kernel::{
    prelude::*,
    sync::{new_mutex, Arc, Mutex},
};
use scenic_abi::{
    command::{
        qp::{CreateQp, DestroyQp, QpFlags, QpType, FIRST_ETHERNET_QP, FIRST_RDMA_QP, GSI_QP},
        queue::{
            CreateCq, CreateSrq, DestroyCq, DestroySrq, ModerateCq, Moderation, ResizeCq,
            SetPeriodStart,
        },
        split::AttachPayloadRing,
        Command,
    },
    memory::CacheHint,
    registers::Features,
};

/// The numbers of every kind of queue.
pub(super) struct QueueIds {
    ethernet_cqs: Arc<IdAllocator>,
    rdma_cqs: Arc<IdAllocator>,
    ethernet_qps: Arc<IdAllocator>,
    rdma_qps: Arc<IdAllocator>,
    gsi_qp: Arc<IdAllocator>,
    srqs: Arc<IdAllocator>,
}

impl QueueIds {
    pub(super) fn new(identity: &Identity) -> Result<Self> {
        let (caps, ethernet_cqs) = (&identity.caps, identity.ethernet_cqs());
        Ok(Self {
            ethernet_cqs: IdAllocator::new(0, ethernet_cqs)?,
            rdma_cqs: IdAllocator::new(ethernet_cqs, caps.cqs.saturating_sub(ethernet_cqs))?,
            ethernet_qps: IdAllocator::new(FIRST_ETHERNET_QP, caps.ethernet_qps)?,
            rdma_qps: IdAllocator::new(FIRST_RDMA_QP, caps.qps)?,
            gsi_qp: IdAllocator::new(GSI_QP, 1)?,
            srqs: IdAllocator::new(0, caps.srqs)?,
        })
    }
}

impl Card {
    /// How many CQs RDMA can have. The rest are kept for Ethernet.
    pub(crate) fn rdma_cqs(&self) -> u32 {
        self.numbers.rdma_cqs.count()
    }
}

/// What every queue has. It comes first in each, so that its fence precedes the freeing of rings.
struct Queue {
    card: Arc<Card>,
    target: Target,
    cookie: u32,
    /// The vector whose cache hint the queue follows.
    vector: Option<Arc<Vector>>,
    /// The one in which it was last on the card.
    generation: AtomicGeneration,
    doorbell: Arc<Doorbell>,
    number: Id,
}

impl Queue {
    /// Takes a number, and routes its events. The card does not know the queue yet.
    fn reserve(
        card: &Arc<Card>,
        numbers: &Arc<IdAllocator>,
        kind: fn(u32) -> Target,
        vector: Option<&Arc<Vector>>,
        doorbell: Arc<Doorbell>,
        events: Arc<dyn EventHandler>,
    ) -> Result<Self> {
        let number = numbers.take()?;
        let target = kind(number.get());
        Ok(Self {
            card: card.clone(),
            target,
            cookie: card.event_table.add(target, events)?,
            vector: vector.cloned(),
            generation: AtomicGeneration::new(Generation::NONE),
            doorbell,
            number,
        })
    }

    /// Loads the context that `context` makes from the queue's cache hint.
    fn load<C: Command>(
        &self,
        generation: Generation,
        context: impl FnOnce(CacheHint) -> C,
    ) -> Result {
        let load = |hint| {
            self.card
                .command_in(generation, self.number.get(), &context(hint))?;
            self.generation.set(generation);
            Ok(())
        };
        match &self.vector {
            Some(vector) => vector.add_queue(self.target, load),
            None => load(CacheHint::default()),
        }
    }

    /// Passes on the result of the first [`Self::load`]. A `restorable` queue that met a dead card
    /// starts out lost instead, and goes on the card after the reset.
    fn created(&self, loaded: Result, generation: Generation, restorable: bool) -> Result {
        let met_death = !generation.is_alive() || generation != self.card.generation();
        loaded.or_else(|error| (restorable && met_death).then_some(()).ok_or(error))
    }

    fn command<C: Command>(&self, command: &C) -> Result<C::Reply, CommandError> {
        self.card
            .command_in(self.generation.get(), self.number.get(), command)
    }

    /// Takes it off the card, if it is there. This is a fence.
    fn unload(&self) {
        if let Some(vector) = &self.vector {
            vector.remove_queue(self.target);
        }
        let (card, generation) = (&self.card, self.generation.get());
        match self.target {
            Target::Cq(number) => card.destroy_in(generation, number, &DestroyCq {}),
            Target::Qp(number) => card.destroy_in(generation, number, &DestroyQp {}),
            Target::Srq(number) => card.destroy_in(generation, number, &DestroySrq {}),
        }
        self.generation.set(Generation::NONE);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.unload();
        self.card.event_table.remove(self.target);
    }
}

pub(crate) struct CqSpec {
    pub(crate) traffic: Traffic,
    pub(crate) ring: Arc<dyn RingMemory>,
    pub(crate) doorbell: Arc<Doorbell>,
    /// An index into [`Card::vectors`].
    pub(crate) vector: u32,
    pub(crate) moderation: Moderation,
    pub(crate) events: Arc<dyn EventHandler>,
}

pub(crate) struct Cq {
    queue: Queue,
    eq: u32,
    settings: Pin<KBox<Mutex<CqSettings>>>,
}

struct CqSettings {
    ring: Arc<dyn RingMemory>,
    moderation: Moderation,
}

impl Cq {
    pub(crate) fn create(card: &Arc<Card>, spec: CqSpec) -> Result<Self> {
        let vector = card
            .vectors()
            .get(usize::try_from(spec.vector)?)
            .ok_or(EINVAL)?;
        let numbers = match spec.traffic {
            Traffic::Ethernet => &card.numbers.ethernet_cqs,
            Traffic::KernelRdma | Traffic::UserRdma => &card.numbers.rdma_cqs,
        };
        let settings = CqSettings {
            ring: spec.ring,
            moderation: spec.moderation,
        };
        let cq = Self {
            queue: Queue::reserve(
                card,
                numbers,
                Target::Cq,
                Some(vector),
                spec.doorbell,
                spec.events,
            )?,
            eq: vector.index(),
            settings: KBox::pin_init(new_mutex!(settings), GFP_KERNEL)?,
        };
        // The core makes QP1's CQs only once, even if the card is dead just then.
        let (generation, restorable) = (card.generation(), spec.traffic == Traffic::KernelRdma);
        cq.queue
            .created(cq.load(generation), generation, restorable)?;
        Ok(cq)
    }

    /// Puts a new or lost CQ on the card. Its ring must be clear.
    pub(crate) fn load(&self, generation: Generation) -> Result {
        let (queue, settings) = (&self.queue, self.settings.lock());
        let ring = RingArgument::new(&queue.card, &*settings.ring)?;
        queue.load(generation, |hint| CreateCq {
            ring: ring.descriptor,
            doorbell: queue.doorbell.record(),
            hint,
            cookie: queue.cookie,
            eq: self.eq,
            moderation: settings.moderation,
            ..Default::default()
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.queue.number.get()
    }

    pub(crate) fn generation(&self) -> Generation {
        self.queue.generation.get()
    }

    /// Has the period of moderation run from the last event, if the card can. May sleep.
    pub(crate) fn start_period_at_event(&self, from_event: bool) -> Result {
        if self.queue.card.has(Features::PERIOD_FROM_EVENT) {
            let from_event = from_event.into();
            self.queue.command(&SetPeriodStart { from_event })?;
        }
        Ok(())
    }

    /// Changes the event moderation. May sleep.
    pub(crate) fn moderate(&self, moderation: Moderation) -> Result {
        let mut settings = self.settings.lock();
        self.queue.command(&ModerateCq { moderation })?;
        settings.moderation = moderation;
        Ok(())
    }

    /// Moves the CQ to `ring`. On success the card has let go of the old one, whose pending
    /// entries the caller carries over.
    pub(crate) fn resize(&self, ring: Arc<dyn RingMemory>) -> Result {
        let described = RingArgument::new(&self.queue.card, &*ring)?;
        let mut settings = self.settings.lock();
        self.queue.command(&ResizeCq {
            ring: described.descriptor,
        })?;
        let _old = core::mem::replace(&mut settings.ring, ring);
        // Unpinning the old ring takes locks of its own.
        drop(settings);
        Ok(())
    }
}

pub(crate) struct QpSpec<'a> {
    pub(crate) qp_type: QpType,
    /// Whether this is QP1, which can start out lost.
    pub(crate) gsi: bool,
    /// [`QpFlags::SRQ`] is added if there is an SRQ.
    pub(crate) flags: QpFlags,
    /// That of all an Ethernet QP sends. Zero for the other types.
    pub(crate) priority: u8,
    /// The bytes in each receive buffer of an Ethernet QP. Zero for the other types.
    pub(crate) buffer_size: u16,
    pub(crate) pd: u32,
    pub(crate) send_ring: Option<Arc<dyn RingMemory>>,
    pub(crate) receive_ring: Option<Arc<dyn RingMemory>>,
    pub(crate) send_cq: &'a Cq,
    /// The QP takes its cache hint from this CQ's vector.
    pub(crate) receive_cq: &'a Cq,
    pub(crate) srq: Option<&'a Srq>,
    pub(crate) doorbell: Arc<Doorbell>,
    pub(crate) events: Arc<dyn EventHandler>,
}

pub(crate) struct Qp {
    queue: Queue,
    /// All but its rings and its hint.
    context: CreateQp,
    /// That of the sends, and that of the receives.
    rings: [Option<Arc<dyn RingMemory>>; 2],
}

impl Qp {
    pub(crate) fn create(card: &Arc<Card>, spec: QpSpec<'_>) -> Result<Self> {
        let numbers = match spec.qp_type {
            QpType::Ethernet => &card.numbers.ethernet_qps,
            _ if spec.gsi => &card.numbers.gsi_qp,
            _ => &card.numbers.rdma_qps,
        };
        let generation = spec.send_cq.generation();
        if spec.receive_cq.generation() != generation
            || spec.srq.is_some_and(|srq| srq.generation() != generation)
        {
            return Err(CommandError::Dead.into());
        }
        let vector = spec.receive_cq.queue.vector.as_ref();
        let queue = Queue::reserve(
            card,
            numbers,
            Target::Qp,
            vector,
            spec.doorbell,
            spec.events,
        )?;
        let context = CreateQp {
            doorbell: queue.doorbell.record(),
            cookie: queue.cookie,
            pd: spec.pd,
            send_cq: spec.send_cq.number(),
            receive_cq: spec.receive_cq.number(),
            srq: spec.srq.map_or(0, Srq::number),
            qp_type: spec.qp_type.raw(),
            flags: spec.flags.with(QpFlags::SRQ, spec.srq.is_some()),
            priority: spec.priority,
            buffer_size: spec.buffer_size,
            ..Default::default()
        };
        let qp = Self {
            queue,
            context,
            rings: [spec.send_ring, spec.receive_ring],
        };
        let loaded = qp.load(generation);
        qp.queue.created(loaded, generation, spec.gsi)?;
        Ok(qp)
    }

    /// Puts a new or lost QP on the card, in RESET.
    pub(crate) fn load(&self, generation: Generation) -> Result {
        let send_ring = RingArgument::optional(self.card(), self.rings[0].as_deref())?;
        let receive_ring = RingArgument::optional(self.card(), self.rings[1].as_deref())?;
        self.queue.load(generation, |hint| CreateQp {
            send_ring: send_ring.descriptor,
            receive_ring: receive_ring.descriptor,
            hint,
            ..self.context
        })
    }

    pub(crate) fn generation(&self) -> Generation {
        self.queue.generation.get()
    }

    pub(crate) fn command<C: Command>(&self, command: &C) -> Result<C::Reply, CommandError> {
        self.queue.command(command)
    }

    /// Gives an Ethernet QP a payload ring, which must outlast it.
    pub(crate) fn attach_payload_ring(&self, ring: &dyn RingMemory) -> Result {
        let argument = RingArgument::new(self.card(), ring)?;
        let ring = argument.descriptor;
        Ok(self.command(&AttachPayloadRing { ring })?)
    }

    /// Takes it off the card before it is dropped. It keeps its number.
    pub(crate) fn unload(&self) {
        self.queue.unload();
    }

    pub(crate) fn card(&self) -> &Card {
        &self.queue.card
    }

    pub(crate) fn number(&self) -> u32 {
        self.queue.number.get()
    }
}

pub(crate) struct SrqSpec {
    pub(crate) pd: u32,
    pub(crate) ring: Arc<dyn RingMemory>,
    pub(crate) doorbell: Arc<Doorbell>,
    pub(crate) events: Arc<dyn EventHandler>,
}

pub(crate) struct Srq {
    queue: Queue,
    pd: u32,
    ring: Arc<dyn RingMemory>,
}

impl Srq {
    pub(crate) fn create(card: &Arc<Card>, spec: SrqSpec) -> Result<Self> {
        let numbers = &card.numbers.srqs;
        let srq = Self {
            queue: Queue::reserve(card, numbers, Target::Srq, None, spec.doorbell, spec.events)?,
            pd: spec.pd,
            ring: spec.ring,
        };
        srq.load(card.generation())?;
        Ok(srq)
    }

    /// Puts a new or lost SRQ on the card.
    pub(crate) fn load(&self, generation: Generation) -> Result {
        let queue = &self.queue;
        let ring = RingArgument::new(&queue.card, &*self.ring)?;
        queue.load(generation, |_| CreateSrq {
            ring: ring.descriptor,
            doorbell: queue.doorbell.record(),
            pd: self.pd,
            cookie: queue.cookie,
            ..Default::default()
        })
    }

    pub(crate) fn number(&self) -> u32 {
        self.queue.number.get()
    }

    pub(crate) fn generation(&self) -> Generation {
        self.queue.generation.get()
    }

    pub(crate) fn command<C: Command>(&self, command: &C) -> Result<C::Reply, CommandError> {
        self.queue.command(command)
    }
}
