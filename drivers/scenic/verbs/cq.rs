// SPDX-License-Identifier: GPL-2.0

//! Completion queues (§6.2).

use super::{
    context::{OwnedDoorbell, PinnedRing},
    datapath::{Enlisted, Poller},
    Device,
};
use crate::core::{self as card, Card, CqSpec, Events, Ring, RingMemory, Traffic};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::rdma::{
    cq::{self, Arm, Handle, Init},
    mr::Right,
    wc::Completions,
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

pub(crate) struct Cq {
    /// The data path, if the consumer is in the kernel. It is known by number, so it goes first.
    kernel: Option<Enlisted>,
    pub(super) queue: card::Cq,
    card: Arc<Card>,
    doorbell: OwnedDoorbell,
    entries: Atomic<u32>,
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
        card,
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
        let doorbell = OwnedDoorbell::take(device, user.as_ref())?;
        let spec = CqSpec {
            traffic: Traffic::Rdma,
            ring,
            doorbell: doorbell.doorbell.clone(),
            vector: init.vector,
            moderation: Moderation::default(),
            events: Arc::new(init.handle.clone(), GFP_KERNEL)?,
        };
        let queue = card::Cq::create(card, spec)?;
        let kernel = own_ring.map(|ring| {
            let alarm = device.flusher.alarm().clone();
            let poller = Poller::new(ring, doorbell.doorbell.clone(), init.handle, alarm)?;
            device.flusher.enlist(queue.number(), poller)
        });
        Ok(Self {
            kernel: kernel.transpose()?,
            queue,
            card: card.clone(),
            doorbell,
            entries,
        })
    }

    /// The data path; `EINVAL` if the queue is a process's.
    pub(super) fn poller(&self) -> Result<&Arc<Poller>> {
        self.kernel.as_ref().map(Enlisted::poller).ok_or(EINVAL)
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
        self.doorbell.response(self.queue.number())
    }

    fn poll(&self, completions: &mut Completions<'_>) -> Result {
        self.poller().map(|poller| poller.poll(completions))
    }

    fn arm(&self, arm: Arm) -> Result<bool> {
        self.poller().map(|poller| poller.arm(arm))
    }

    fn moderate(&self, count: u16, period_us: u16) -> Result {
        self.queue.moderate(Moderation { count, period_us })
    }

    fn resize(&self, entries: u32, user: User<'_>) -> Result {
        let ring = pin_ring(&self.card, entries, &user)?;
        let depth = ring.geometry().depth();
        self.queue.resize(ring)?;
        self.entries.store(depth, Relaxed);
        Ok(())
    }
}
