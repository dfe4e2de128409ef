// SPDX-License-Identifier: GPL-2.0

//! What happens to the device's objects when the card dies, and when it starts again.
//!
//! Consumers in the kernel rebuild their connections, but keep the rest for as long as the device
//! exists: the core's pool of CQs, SRQs, fast regions and QP1. Those are restored. Every other QP,
//! and all that a process has on the card, stays lost.

use super::{cq, gids::Gids, keys::FastRegion, object_list::ObjectList, qp, srq, status::Status};
use crate::hw::{AtomicGeneration, Card, Listener};
use kernel::{
    prelude::*,
    sync::{Arc, SetOnce},
};
use kext::{error::ECONNABORTED, rdma::device};

/// What the kernel's consumers get when a reset cuts their set-up of a connection short. NFS passes
/// the error to every waiting request, and retries only after those that a network can cause.
pub(super) const INTERRUPTED: Error = ECONNABORTED;

pub(super) struct Recovery {
    card: Arc<Card>,
    /// The last generation that had all of those objects.
    restored: AtomicGeneration,
    pub(super) device: SetOnce<device::Handle>,
    pub(super) gids: Pin<KBox<Gids>>,
    pub(super) status_pages: Arc<ObjectList<Status>>,
    pub(super) user_cqs: Arc<ObjectList<cq::Shared>>,
    pub(super) kernel_cqs: Arc<ObjectList<cq::Shared>>,
    pub(super) kernel_srqs: Arc<ObjectList<srq::Shared>>,
    pub(super) kernel_qps: Arc<ObjectList<qp::Shared>>,
    pub(super) fast_regions: Arc<ObjectList<FastRegion>>,
}

impl Recovery {
    pub(super) fn new(card: &Arc<Card>) -> Result<Arc<Self>> {
        let recovery = Self {
            card: card.clone(),
            restored: AtomicGeneration::new(card.generation()),
            device: SetOnce::new(),
            gids: Gids::new(card)?,
            status_pages: ObjectList::new()?,
            user_cqs: ObjectList::new()?,
            kernel_cqs: ObjectList::new()?,
            kernel_srqs: ObjectList::new()?,
            kernel_qps: ObjectList::new()?,
            fast_regions: ObjectList::new()?,
        };
        Ok(Arc::new(recovery, GFP_KERNEL)?)
    }

    /// Gives a card that has just been reset the objects that outlast that.
    pub(super) fn restore(&self) -> Result {
        let now = self.card.generation();
        self.gids.replay()?;
        self.kernel_cqs.try_for_each(|cq| cq.restore(now))?;
        self.kernel_srqs
            .try_for_each(|srq| srq.restore(&self.card, now))?;
        self.kernel_qps
            .try_for_each(|qp| qp.restore(&self.card, now))?;
        self.fast_regions
            .try_for_each(|region| region.restore(now))?;
        self.status_pages.for_each(Status::refresh);
        self.restored.set(now);
        Ok(())
    }

    /// Runs `create`. For a consumer in the kernel, a failure during a reset is [`INTERRUPTED`].
    pub(super) fn create<T>(
        &self,
        is_kernel: bool,
        create: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let restored = self.restored.get();
        create().map_err(
            |error| match is_kernel && restored != self.card.generation() {
                true => INTERRUPTED,
                false => error,
            },
        )
    }
}

impl Listener for Recovery {
    fn watch(&self) {
        self.kernel_qps.for_each(|qp| qp.check_flush(&self.card));
    }

    fn died(&self) {
        self.status_pages.for_each(Status::refresh);
        self.user_cqs.for_each(cq::Shared::notify);
        self.kernel_srqs.for_each(srq::Shared::set_lost);
        self.kernel_qps.for_each(qp::Shared::set_lost);
        if let Some(device) = self.device.as_ref() {
            device.fatal_error();
        }
    }
}
