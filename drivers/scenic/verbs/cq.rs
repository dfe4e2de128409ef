// SPDX-License-Identifier: GPL-2.0

//! Completion queues (§6.2).

use super::{
    datapath::CqRing,
    doorbell::QueueDoorbell,
    object_list::ListEntry,
    owner::Owner,
    pinned::PinnedRing,
    quota::{Amounts, Charge, Resource},
    Device,
};
use crate::hw::{self, Card, CqSpec, EventHandler, Generation, Ring, RingMemory, Traffic};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{
    log::refuse,
    rdma::{
        cq::{self, Arm, Completions, Handle, Init},
        mr::Right,
    },
};
use scenic_abi::{
    command::queue::Moderation,
    cqe::{Cqe, ExtendedCqe},
    eqe::EventKind,
    registers::Features,
    ring::Geometry,
    uverbs::{QueueResponse, RingRequest},
};

type User<'a> = kext::rdma::User<'a, Device, RingRequest>;

impl EventHandler for Handle {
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
    Kernel(Pin<KBox<CqRing>>),
    Process(Handle),
}

impl Shared {
    fn ring(&self) -> Option<&CqRing> {
        match &self.consumer {
            Consumer::Kernel(ring) => Some(ring),
            Consumer::Process(_) => None,
        }
    }

    /// Wakes a process, whose provider then flushes the CQ. Only the card knew whether it was armed.
    pub(super) fn notify(&self) {
        if let Consumer::Process(handle) = &self.consumer {
            handle.completion();
        }
    }

    pub(super) fn restore(&self, now: Generation) -> Result {
        match self.ring() {
            Some(ring) if self.queue.generation().ended_by(now) => {
                ring.restore(|| self.queue.load(now))
            }
            _ => Ok(()),
        }
    }
}

pub(crate) struct Cq {
    shared: ListEntry<Shared>,
    card: Arc<Card>,
    doorbell: QueueDoorbell,
    entries: Atomic<u32>,
    _charge: Charge,
}

/// The smallest ring for `entries` completions, if the card takes one so large.
fn smallest_ring(card: &Card, entries: u32) -> Result<Geometry> {
    let fits = |ring: &Geometry| ring.depth() <= card.caps().completion_depth;
    let ring = Cqe::ring(entries).filter(fits);
    ring.ok_or_else(|| refuse!(card.device(), EINVAL, "no ring holds cqe {}", entries))
}

/// Pins the ring that a process has brought for `entries` completions.
fn pin_ring(card: &Card, entries: u32, user: &User<'_>) -> Result<Arc<dyn RingMemory>> {
    let is_sound = |ring: Geometry| {
        let has_timestamps = card.has(Features::CLOCK) && ring.stride() == size_of::<ExtendedCqe>();
        (entries..=card.caps().completion_depth).contains(&ring.depth())
            && (ring.stride() == size_of::<Cqe>() || has_timestamps)
    };
    if !user.request.ring.geometry().is_some_and(is_sound) {
        return Err(refuse!(
            card.device(),
            EINVAL,
            "the provider's ring does not fit cqe {}",
            entries
        ));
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
                let ring = Ring::new(
                    card,
                    Traffic::KernelRdma,
                    smallest_ring(card, init.entries)?,
                )?;
                (ring.clone(), Some(ring))
            }
        };
        let entries = Atomic::new(ring.geometry().depth());
        let amounts = Amounts::one(Resource::Cqs);
        let charge = Owner::of(device, user.as_ref()).quota.charge(amounts)?;
        let doorbell = QueueDoorbell::take(device, user.as_ref())?;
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
        let list = match own_ring {
            Some(_) => &recovery.kernel_cqs,
            None => &recovery.user_cqs,
        };
        let shared = list.add(|| {
            let queue = hw::Cq::create(card, spec)?;
            let consumer = match own_ring {
                Some(ring) => Consumer::Kernel(CqRing::new(card, ring, doorbell.doorbell.clone())?),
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

    fn poll(&self, completions: &mut Completions<'_>) {
        if let Some(ring) = self.shared.ring() {
            ring.poll(completions);
        }
    }

    fn arm(&self, arm: Arm) -> bool {
        self.shared.ring().is_some_and(|ring| ring.arm(arm))
    }

    fn moderate(&self, count: u16, period_us: u16) -> Result {
        self.queue().moderate(Moderation { count, period_us })
    }

    fn resize(&self, entries: u32, user: User<'_>) -> Result {
        self.card
            .require(Features::RESIZE_CQ, "the resizing of CQs")?;
        let ring = pin_ring(&self.card, entries, &user)?;
        let depth = ring.geometry().depth();
        self.queue().resize(ring)?;
        self.entries.store(depth, Relaxed);
        Ok(())
    }
}
