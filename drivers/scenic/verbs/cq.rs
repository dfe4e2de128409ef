// SPDX-License-Identifier: GPL-2.0

//! Completion queues (§6.2).

use super::{
    context::{OwnedDoorbell, Owner},
    datapath::Poller,
    pinned::PinnedRing,
    quota::{Amounts, Charge, Resource},
    registry::Listed,
    Device,
};
use crate::hw::{self, Card, CqSpec, Events, Generation, Ring, RingMemory, Traffic};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{
    binding::Registered,
    rdma::{
        cq::{self, Arm, Handle, Init},
        mr::Right,
        wc::Completions,
    },
};
use scenic_abi::{
    command::queue::Moderation,
    cqe::Cqe,
    eqe::EventKind,
    ring::Geometry,
    uverbs::{QueueResponse, RingRequest},
};

type User<'a> = kext::rdma::User<'a, Device, RingRequest>;

impl Events for Handle {
    fn event(&self, kind: EventKind) {
        match kind {
            EventKind::Completion => self.completion(),
            _ => self.error(),
        }
    }
}

/// The part of a CQ that recovery reaches too.
pub(crate) struct Shared {
    queue: hw::Cq,
    consumer: Consumer,
}

enum Consumer {
    Kernel {
        poller: Arc<Poller>,
        _notifying: Registered,
    },
    Process(Handle),
}

impl Shared {
    fn poller(&self) -> Result<&Arc<Poller>> {
        match &self.consumer {
            Consumer::Kernel { poller, .. } => Ok(poller),
            Consumer::Process(_) => Err(EINVAL),
        }
    }

    /// Raises an event in the card's place. Only the card knew whether a process had armed its CQ.
    pub(super) fn notify(&self) {
        match &self.consumer {
            Consumer::Kernel { poller, .. } => poller.notify(),
            Consumer::Process(handle) => handle.completion(),
        }
    }

    pub(super) fn watch(&self) {
        if let Consumer::Kernel { poller, .. } = &self.consumer {
            poller.watch_flushes();
        }
    }

    pub(super) fn restore(&self, now: Generation) -> Result {
        if !self.queue.generation().ended_by(now) {
            return Ok(());
        }
        self.poller()?.restore(now, || self.queue.load(now))
    }
}

pub(crate) struct Cq {
    shared: Listed<Shared>,
    card: Arc<Card>,
    doorbell: OwnedDoorbell,
    entries: Atomic<u32>,
    _charge: Charge,
}

/// The smallest ring for `entries` completions, if the card takes one so large.
fn smallest_ring(card: &Card, entries: u32) -> Result<Geometry> {
    let fits = |ring: &Geometry| ring.depth() <= card.caps().completion_depth;
    Cqe::ring(entries).filter(fits).ok_or(EINVAL)
}

/// Pins the ring that a process has brought for `entries` completions.
fn pin_ring(card: &Card, entries: u32, user: &User<'_>) -> Result<Arc<dyn RingMemory>> {
    let brought = user.request.ring.geometry().ok_or(EINVAL)?;
    if brought.depth() < entries || brought != smallest_ring(card, brought.depth())? {
        return Err(EINVAL);
    }
    PinnedRing::pin(
        &user.context.owner.quota,
        user.pinner,
        &user.request.ring,
        Right::LocalWrite.into(),
    )
}

impl Cq {
    fn new(device: &Device, init: Init, user: Option<User<'_>>) -> Result<Self> {
        let card = &device.card;
        let (ring, own_ring): (Arc<dyn RingMemory>, _) = match &user {
            Some(user) => (pin_ring(card, init.entries, user)?, None),
            None => {
                let ring = Ring::new(card, smallest_ring(card, init.entries)?)?;
                (ring.clone(), Some(ring))
            }
        };
        let entries = Atomic::new(ring.geometry().depth());
        let amounts = Amounts::queue(Resource::Cqs, &own_ring)?;
        let charge = Owner::of(device, user.as_ref()).quota.charge(amounts)?;
        let doorbell = OwnedDoorbell::take(device, user.as_ref())?;
        let spec = CqSpec {
            traffic: match user {
                None => Traffic::KernelRdma,
                Some(_) => Traffic::UserRdma,
            },
            ring,
            doorbell: doorbell.doorbell.clone(),
            vector: init.vector,
            moderation: Moderation::default(),
            events: Arc::new(init.handle.clone(), GFP_KERNEL)?,
        };
        let recovery = &device.recovery;
        let registry = match own_ring {
            Some(_) => &recovery.kernel_cqs,
            None => &recovery.user_cqs,
        };
        let shared = registry.add(|| {
            let queue = hw::Cq::create(card, spec)?;
            let consumer = match own_ring {
                Some(ring) => {
                    let doorbell = doorbell.doorbell.clone();
                    let (poller, _notifying) =
                        Poller::start(card, queue.generation(), ring, doorbell, init.handle)?;
                    Consumer::Kernel { poller, _notifying }
                }
                None => Consumer::Process(init.handle),
            };
            Ok(Arc::new(Shared { queue, consumer }, GFP_KERNEL)?)
        })?;
        // A card that has only just started may be ahead of the page.
        if let Some(user) = &user {
            user.context.status.refresh();
        }
        Ok(Self {
            shared,
            card: card.clone(),
            doorbell,
            entries,
            _charge: charge,
        })
    }

    pub(super) fn queue(&self) -> &hw::Cq {
        &self.shared.queue
    }

    /// The data path; `EINVAL` if the queue is a process's.
    pub(super) fn poller(&self) -> Result<&Arc<Poller>> {
        self.shared.poller()
    }
}

#[vtable]
impl cq::Operations<Device> for Cq {
    type Request = RingRequest;
    type Response = QueueResponse;

    fn create(device: &Device, init: Init, user: Option<User<'_>>) -> impl PinInit<Self, Error> {
        Self::new(device, init, user)
    }

    fn entries(&self) -> u32 {
        self.entries.load(Relaxed)
    }

    fn response(&self) -> QueueResponse {
        self.doorbell
            .response(self.queue().number(), self.queue().generation())
    }

    fn poll(&self, completions: &mut Completions<'_>) -> Result {
        self.poller().map(|poller| poller.poll(completions))
    }

    fn arm(&self, arm: Arm) -> Result<bool> {
        self.poller().map(|poller| poller.arm(arm))
    }

    fn moderate(&self, count: u16, period_us: u16) -> Result {
        self.queue().moderate(Moderation { count, period_us })
    }

    fn resize(&self, entries: u32, user: User<'_>) -> Result {
        let ring = pin_ring(&self.card, entries, &user)?;
        let depth = ring.geometry().depth();
        self.queue().resize(ring)?;
        self.entries.store(depth, Relaxed);
        Ok(())
    }
}
