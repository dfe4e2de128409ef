// SPDX-License-Identifier: GPL-2.0

//! Protection domains (§7.1).

use super::{
    context::Context,
    owner::Owner,
    quota::{Amounts, Charge, Quota, Resource, PDS},
    Device,
};
use crate::hw::{Id, IdAllocator};
use kernel::{prelude::*, sync::Arc};
use kext::rdma::pd;

pub(super) fn numbers() -> Result<Arc<IdAllocator>> {
    // Ethernet QPs have PD 0.
    IdAllocator::new(1, PDS)
}

/// A protection domain is only a number, so a reset leaves it alone.
pub(crate) struct Pd {
    number: Id,
    /// That of its owner, for its keys.
    pub(super) quota: Arc<Quota>,
    _charge: Charge,
}

impl Pd {
    fn new(device: &Device, owner: &Owner) -> Result<Self> {
        Ok(Self {
            _charge: owner.quota.charge(Amounts::one(Resource::Pds))?,
            number: device.pds.take()?,
            quota: owner.quota.clone(),
        })
    }

    pub(super) fn number(&self) -> u32 {
        self.number.get()
    }
}

impl pd::Operations<Device> for Pd {
    fn alloc(device: &Device, context: Option<&Context>) -> impl PinInit<Self, Error> {
        Self::new(
            device,
            context.map_or(&device.kernel, |context| &context.owner),
        )
    }
}
