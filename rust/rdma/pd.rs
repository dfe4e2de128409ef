// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use super::{device, object::Object, udata::Udata, Driver};
use crate::bindings;
use kernel::{error::from_result, prelude::*, sync::atomic::Atomic};

/// The driver's data of a protection domain. It outlives the objects in the domain.
pub trait Operations<D: Driver>: Send + Sync + Sized {
    /// Allocates a domain, for the process that has `context` or else for the kernel.
    fn alloc(device: &D, context: Option<&D::Context>) -> impl PinInit<Self, Error>;
}

#[pin_data]
struct Data<D: Driver> {
    windows: Atomic<u32>,
    #[pin]
    driver: D::Pd,
}

type Slot<D> = Object<bindings::ib_pd, Data<D>>;

/// The number of memory windows in a domain.
///
/// # Safety
///
/// As for [`data`].
pub(super) unsafe fn windows<'a, D: Driver>(raw: *mut bindings::ib_pd) -> &'a Atomic<u32> {
    // SAFETY: `alloc_pd` has initialised the domain.
    &unsafe { Slot::<D>::data(raw) }.windows
}

/// Borrows a domain's device, and the driver's data of the domain.
///
/// # Safety
///
/// `raw` must be a domain of a device of `D` that stays allocated during `'a`.
pub(super) unsafe fn data<'a, D: Driver>(
    raw: *mut bindings::ib_pd,
) -> (&'a device::Shared<D>, &'a D::Pd) {
    // SAFETY: `alloc_pd` has initialised the domain, and its device outlives it.
    unsafe {
        (
            device::shared::<D>((*raw).device),
            &Slot::<D>::data(raw).driver,
        )
    }
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_pd = Slot::<D>::SIZE;
    ops.alloc_pd = Some(alloc_pd::<D>);
    ops.dealloc_pd = Some(super::object::destroy::<_, Data<D>>);
}

/// # Safety
///
/// Only the core may call this, as `alloc_pd` of a device of `D`.
unsafe extern "C" fn alloc_pd<D: Driver>(
    raw: *mut bindings::ib_pd,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers, and a domain whose device is set.
        let (udata, device) = unsafe { (Udata::new(udata), device::data::<D>((*raw).device)) };
        udata.unused()?;
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user::<D, ()>() }?;
        let pd = try_pin_init!(Data::<D> {
            windows: Atomic::new(0),
            driver <- D::Pd::alloc(device, user.map(|user| user.context)),
        });
        // SAFETY: The core allocated `size_ib_pd` bytes, and calls `dealloc_pd`.
        unsafe { Slot::<D>::init(raw, pd) }.map(|()| 0)
    })
}
