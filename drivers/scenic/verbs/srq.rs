// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues (§8.5).

use super::{
    context::OwnedDoorbell,
    datapath::SharedQueue,
    work_ring::{Need, WorkRing},
    Device,
};
use crate::core::{self as card, Card, Events, SrqSpec};
use kernel::{prelude::*, sync::Arc};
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

pub(crate) struct Srq {
    pub(super) queue: card::Srq,
    card: Arc<Card>,
    doorbell: OwnedDoorbell,
    capacity: Capacity,
    kernel: Option<Arc<SharedQueue>>,
}

impl Srq {
    fn new(device: &Device, init: Init<'_, Device>, user: Option<User<'_>>) -> Result<Self> {
        if init.capacity.receives == 0 {
            return Err(EINVAL);
        }
        let need = Need::receives(init.capacity.receives, init.capacity.sges);
        let brought = user.as_ref().map(|user| (user.pinner, user.request.ring));
        let ring = WorkRing::new(&device.card, need, brought)?;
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
        Ok(Self {
            kernel: kernel.transpose()?,
            queue: card::Srq::create(&device.card, spec)?,
            card: device.card.clone(),
            doorbell,
            capacity: Capacity {
                receives: ring.depth(),
                sges: ring.shape.max_segments(),
            },
        })
    }

    /// The data path; `EINVAL` if the queue is a process's.
    pub(super) fn kernel(&self) -> Result<&Arc<SharedQueue>> {
        self.kernel.as_ref().ok_or(EINVAL)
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
        self.doorbell.response(self.queue.number())
    }

    fn set_limit(&self, limit: u32) -> Result {
        if limit > self.capacity.receives {
            return Err(EINVAL);
        }
        Ok(self.card.command(self.queue.number(), &ArmSrq { limit })?)
    }

    fn limit(&self) -> Result<u32> {
        Ok(self.card.command(self.queue.number(), &QuerySrq {})?.limit)
    }

    fn post(&self, requests: &mut Receives) -> Result {
        self.kernel()?.post_receives(requests)
    }
}
