// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues (§8.5).

use super::{
    context::{OwnedDoorbell, Owner},
    datapath::SharedQueue,
    quota::{Amounts, Charge, Resource},
    registry::Listed,
    work_ring::{Need, WorkRing},
    Device,
};
use crate::hw::{self, Events, Generation, SrqSpec};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::rdma::{
    srq::{self, Capacity, Event, Handle, Init},
    wr::Receives,
};
use scenic_abi::{
    command::queue::{ArmSrq, QuerySrq},
    eqe::EventKind,
    uverbs::{QueueResponse, RingRequest},
};

type User<'a> = kext::rdma::User<'a, Device, RingRequest>;

impl Events for Handle {
    fn event(&self, kind: EventKind) {
        let event = match kind {
            EventKind::SrqLimit => Event::LimitReached,
            _ => Event::Error,
        };
        Handle::event(self, event);
    }
}

/// The part of an SRQ that recovery reaches too.
pub(crate) struct Shared {
    queue: hw::Srq,
    /// The data path, if the consumer is in the kernel.
    kernel: Option<Arc<SharedQueue>>,
    /// The last that was set. If it had been reached, a restored SRQ may report that once more.
    limit: Atomic<u32>,
}

impl Shared {
    pub(super) fn restore(&self, now: Generation) -> Result {
        if !self.queue.generation().ended_by(now) {
            return Ok(());
        }
        let kernel = self.kernel.as_ref().ok_or(EINVAL)?;
        kernel.restore(|| self.queue.load(now))?;
        let limit = self.limit.load(Relaxed);
        Ok(self.queue.command(&ArmSrq { limit })?)
    }
}

pub(crate) struct Srq {
    shared: Listed<Shared>,
    doorbell: OwnedDoorbell,
    capacity: Capacity,
    _charge: Charge,
}

impl Srq {
    fn new(device: &Device, init: Init<'_, Device>, user: Option<User<'_>>) -> Result<Self> {
        if init.capacity.receives == 0 {
            return Err(EINVAL);
        }
        let need = Need::receives(init.capacity.receives, init.capacity.sges);
        let brought = user.as_ref().map(|user| (user.pinner, user.request.ring));
        let quota = &Owner::of(device, user.as_ref()).quota;
        let ring = WorkRing::new(&device.card, quota, need, brought)?;
        let charge = quota.charge(Amounts::queue(Resource::Srqs, &ring.own)?)?;
        let doorbell = OwnedDoorbell::take(device, user.as_ref())?;
        let kernel = user
            .is_none()
            .then(|| SharedQueue::shared(&ring, &doorbell.doorbell));
        let spec = SrqSpec {
            pd: init.pd.number(),
            ring: ring.memory.clone(),
            doorbell: doorbell.doorbell.clone(),
            events: Arc::new(init.handle, GFP_KERNEL)?,
        };
        let create = || {
            let shared = Shared {
                kernel: kernel.transpose()?,
                queue: hw::Srq::create(&device.card, spec)?,
                limit: Atomic::new(0),
            };
            Ok(Arc::new(shared, GFP_KERNEL)?)
        };
        Ok(Self {
            shared: match user {
                None => device.recovery.kernel_srqs.add(create)?,
                Some(_) => Listed::nowhere(create()?),
            },
            _charge: charge,
            doorbell,
            capacity: Capacity {
                receives: ring.depth(),
                sges: ring.shape.max_segments(),
            },
        })
    }

    pub(super) fn queue(&self) -> &hw::Srq {
        &self.shared.queue
    }

    /// The data path; `EINVAL` if the queue is a process's.
    pub(super) fn kernel(&self) -> Result<&Arc<SharedQueue>> {
        self.shared.kernel.as_ref().ok_or(EINVAL)
    }
}

impl srq::Operations<Device> for Srq {
    type Request = RingRequest;
    type Response = QueueResponse;

    fn create(
        device: &Device,
        init: Init<'_, Device>,
        user: Option<User<'_>>,
    ) -> impl PinInit<Self, Error> {
        Self::new(device, init, user)
    }

    fn capacity(&self) -> Capacity {
        self.capacity
    }

    fn response(&self) -> QueueResponse {
        self.doorbell
            .response(self.queue().number(), self.queue().generation())
    }

    fn set_limit(&self, limit: u32) -> Result {
        if limit > self.capacity.receives {
            return Err(EINVAL);
        }
        self.queue().command(&ArmSrq { limit })?;
        self.shared.limit.store(limit, Relaxed);
        Ok(())
    }

    fn limit(&self) -> Result<u32> {
        Ok(self.queue().command(&QuerySrq {})?.limit)
    }

    fn post(&self, requests: &mut Receives) -> Result {
        self.kernel()?.post_receives(requests)
    }
}
