// SPDX-License-Identifier: GPL-2.0

//! Whose doorbell pages and quota an object uses.

use super::{quota::Quota, Device};
use crate::hw::{Card, Doorbells};
use kernel::{prelude::*, sync::Arc};
use kext::rdma::User;

/// One context, or the kernel's consumers together.
pub(super) struct Owner {
    pub(super) doorbells: Arc<Doorbells>,
    pub(super) quota: Arc<Quota>,
}

impl Owner {
    pub(super) fn new(card: &Card, quota: Arc<Quota>) -> Result<Self> {
        let doorbells = Doorbells::new(card)?;
        Ok(Self { doorbells, quota })
    }

    pub(super) fn of<'a, R>(device: &'a Device, user: Option<&User<'a, Device, R>>) -> &'a Self {
        user.map_or(&device.kernel, |user| &user.context.owner)
    }
}
