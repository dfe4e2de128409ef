// SPDX-License-Identifier: MIT
//! The functions of `scenicdv.h` for devices and queues. Unlike the verbs, they may be given another
//! provider's objects.

use std::ffi::{c_int, c_uint};
use std::ptr;
use std::sync::Arc;

use scenic_abi::command::congestion::Multipath;
use scenic_abi::doorbell::Slot;

use super::context::Context;
use super::cq::{control as cq, Cq};
use super::device;
use super::object::Object;
use super::qp::{control as qp, Qp};
use crate::error::{ensure, pointer, status, Result, EINVAL, EOPNOTSUPP};
use crate::memory::{DvRing, UserMemory};
use crate::queue::Receives;
use crate::sys;

/// `struct scenicdv_qp`.
#[repr(C)]
pub struct DvQp {
    send: DvRing,
    receive: DvRing,
    push: *mut u8,
}

/// # Safety
///
/// `context` must be a context that stays open for `'a`.
pub unsafe fn our_context<'a>(context: *mut sys::ibv_context) -> Result<&'a Context> {
    // SAFETY: By this function's contract, and it is used as ours only once it is known to be.
    unsafe {
        ensure(device::is_ours((*context).device), EOPNOTSUPP).map(|()| Context::from_ibv(context))
    }
}

/// # Safety
///
/// `qp` must be a QP that lives for `'a`.
pub unsafe fn our_qp<'a>(qp: *mut sys::ibv_qp) -> Result<&'a Qp> {
    // SAFETY: As above.
    unsafe { our_context((*qp).context).map(|_| Qp::of(qp)) }
}

/// # Safety
///
/// `device` must be a live device.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_is_supported(device: *mut sys::ibv_device) -> bool {
    // SAFETY: By this function's contract.
    unsafe { device::is_ours(device) }
}

/// # Safety
///
/// `qp` must be a live QP.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_set_multipath(qp: *mut sys::ibv_qp, mode: c_uint) -> c_int {
    // SAFETY: By this function's contract, and the QP is used as ours only once it is known to be.
    status(|| unsafe {
        our_qp(qp)?;
        let mode = u8::try_from(mode).ok().and_then(Multipath::from_raw);
        qp::set_multipath(qp, mode.ok_or(EINVAL)?)
    })
}

/// # Safety
///
/// As for `ibv_create_cq_ex`, and `memory` must describe memory that is left to the CQ.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_create_cq(
    context: *mut sys::ibv_context,
    attributes: *mut sys::ibv_cq_init_attr_ex,
    memory: *const UserMemory,
) -> *mut sys::ibv_cq_ex {
    // SAFETY: By this function's contract.
    pointer(|| unsafe {
        our_context(context)?;
        let heap = Arc::new(memory.read().into_heap()?);
        Cq::create(|cq| cq::init(cq, context, &*attributes, Some(heap)))
    })
}

/// # Safety
///
/// As for `ibv_create_qp_ex`, and `memory` must describe memory that is left to the QP.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_create_qp(
    context: *mut sys::ibv_context,
    attributes: *mut sys::ibv_qp_init_attr_ex,
    memory: *const UserMemory,
) -> *mut sys::ibv_qp {
    // SAFETY: By this function's contract.
    let create = || unsafe {
        our_context(context)?;
        let heap = Arc::new(memory.read().into_heap()?);
        Qp::create(|qp| qp::init(qp, context, &mut *attributes, Some(heap)))
    };
    pointer(create).cast()
}

/// # Safety
///
/// `cq` must be a live CQ, and `out` writable.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_query_cq(cq: *mut sys::ibv_cq, out: *mut DvRing) -> c_int {
    // SAFETY: By this function's contract.
    status(|| unsafe { our_context((*cq).context).map(|_| out.write(Cq::of(cq).queue.expose())) })
}

/// # Safety
///
/// `qp` must be a live QP, and `out` writable.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_query_qp(qp: *mut sys::ibv_qp, out: *mut DvQp) -> c_int {
    // SAFETY: By this function's contract.
    status(|| unsafe {
        let queues = &our_qp(qp)?.queues;
        out.write(DvQp {
            send: queues.sends.expose(Slot::Send),
            receive: match &queues.receives {
                Receives::Own(queue) => queue.expose(Slot::Receive),
                Receives::Shared(_) => DvRing::NONE,
            },
            push: queues
                .sends
                .push
                .as_ref()
                .map_or(ptr::null_mut(), |slot| slot.address()),
        });
        Ok(())
    })
}
