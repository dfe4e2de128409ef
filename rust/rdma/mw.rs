// SPDX-License-Identifier: GPL-2.0

//! Memory windows. A driver that has none names [`Unsupported`] as their type.

use super::{object::Object, pd, udata::Udata, Driver, Unsupported};
use crate::{bindings, error::EOPNOTSUPP};
use kernel::{error::from_result, prelude::*, sync::atomic::Relaxed};

c_enum! {
    /// How a window is bound.
    pub enum Type {
        /// By a verb, for every queue pair of its domain.
        One = ib_mw_type_IB_MW_TYPE_1,
        /// By a work request, for the queue pair that it was posted to.
        Two = ib_mw_type_IB_MW_TYPE_2,
    }
}

/// The driver's data of a memory window.
pub trait Operations<D: Driver>: Send + Sync + Sized {
    /// Only [`Unsupported`] clears this.
    const IS_SUPPORTED: bool = true;

    /// Allocates an unbound window.
    fn alloc(device: &D, pd: &D::Pd, kind: Type) -> impl PinInit<Self, Error>;

    /// Its first key.
    fn key(&self) -> u32;
}

impl<D: Driver> Operations<D> for Unsupported {
    const IS_SUPPORTED: bool = false;

    fn alloc(_: &D, _: &D::Pd, _: Type) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn key(&self) -> u32 {
        match *self {}
    }
}

type Slot<D> = Object<bindings::ib_mw, <D as Driver>::Mw>;

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    if !D::Mw::IS_SUPPORTED {
        return;
    }
    ops.size_ib_mw = Slot::<D>::SIZE;
    ops.alloc_mw = Some(alloc_mw::<D>);
    ops.dealloc_mw = Some(dealloc_mw::<D>);
}

/// # Safety
///
/// Only the core may call this, as `alloc_mw` of a device of `D`.
unsafe extern "C" fn alloc_mw<D: Driver>(
    raw: *mut bindings::ib_mw,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers.
        unsafe { Udata::new(udata) }.unused()?;
        // SAFETY: The core has set the window's type and its domain, which it holds.
        let ((device, pd), kind) = unsafe { (pd::data::<D>((*raw).pd), (*raw).type_) };
        let mw = D::Mw::alloc(&device.driver, pd, kind.try_into()?);
        // SAFETY: The core allocated `size_ib_mw` bytes, and calls `dealloc_mw`. Nothing else
        // knows of the window yet.
        unsafe {
            Slot::<D>::init(raw, mw)?;
            (*raw).rkey = Slot::<D>::data(raw).key();
            pd::windows::<D>((*raw).pd).add(1, Relaxed);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, as `dealloc_mw` of a device of `D`.
unsafe extern "C" fn dealloc_mw<D: Driver>(raw: *mut bindings::ib_mw) -> c_int {
    // SAFETY: This is the last use of a window that `alloc_mw` initialised. Its domain outlives it.
    unsafe {
        Slot::<D>::destroy(raw);
        pd::windows::<D>((*raw).pd).fetch_sub(1, Relaxed);
    }
    0
}
