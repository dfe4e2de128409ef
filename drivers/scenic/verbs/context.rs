// SPDX-License-Identifier: GPL-2.0

//! A process's open device.

use super::{
    doorbell::MappedPages,
    groups::Groups,
    limits,
    owner::Owner,
    quota::{for_context, Amounts, Quota},
    status::ContextStatus,
    Device,
};
use crate::compute::Claims;
use kernel::{prelude::*, sync::Arc};
use kext::rdma::{mmap::Mappings, ucontext};
use scenic_abi::uverbs::{UnitRequest, UnitResponse};

#[pin_data]
pub(crate) struct Context {
    pub(super) status: ContextStatus,
    pub(super) owner: Owner,
    pub(super) claims: Arc<Claims>,
    pub(super) groups: Arc<Groups>,
    #[pin]
    pub(super) pages: MappedPages,
}

impl ucontext::Operations<Device> for Context {
    type Request = ();
    type Response = ();
    type Call = UnitRequest;
    type Reply = UnitResponse;

    fn open(device: &Device, mappings: &Mappings, (): ()) -> impl PinInit<Self, Error> {
        let card = &device.card;
        let quota = Quota::new(card, Some(&device.processes), Amounts::of_context(card));
        try_pin_init!(Self {
            status: ContextStatus::new(card, &device.recovery.status_pages, mappings)?,
            owner: Owner::new(card, quota?)?,
            groups: Groups::new(for_context(limits::multicast_groups(card)), u32::MAX)?,
            claims: Claims::new(&device.units)?,
            pages <- MappedPages::new(),
        })
    }

    fn response(&self) {}

    fn call(&self, request: UnitRequest) -> Result<UnitResponse> {
        self.claims.serve(request)
    }
}
