// SPDX-License-Identifier: MIT
//! The life of a shared receive queue.

use std::ffi::c_int;
use std::sync::Arc;

use scenic_abi::encode;
use scenic_abi::uverbs::{QueueResponse, RingRequest};

use super::command::{command, Buffer};
use super::context::Context;
use super::domain::Domain;
use super::object::Object;
use crate::error::{ensure, pointer, status, Result, EINVAL};
use crate::memory::WqeRing;
use crate::queue::SharedQueue;
use crate::sys;

pub struct Srq(pub Arc<SharedQueue>);

impl Object for Srq {
    type Base = sys::ibv_srq;
}

/// # Safety
///
/// The verbs contract, and `srq` must be a new base.
unsafe fn init(
    srq: *mut sys::ibv_srq,
    pd: *mut sys::ibv_pd,
    attributes: &mut sys::ibv_srq_init_attr,
) -> Result<Srq> {
    // SAFETY: The verbs contract.
    let (context, domain) = unsafe { (Context::from_ibv((*pd).context), Domain::of(pd)) };
    let sys::ibv_srq_attr {
        max_wr, max_sge, ..
    } = attributes.attr;
    ensure(max_wr <= context.status().limits()?.work_depth, EINVAL)?;
    let shape = encode::WorkQueue::for_receives(max_wr, max_sge).ok_or(EINVAL)?;
    let ring = WqeRing::new(&domain.heap, shape)?;

    let mut request = Buffer::new(RingRequest {
        ring: ring.describe(),
    });
    let mut response = Buffer::new(QueueResponse::default());
    // SAFETY: By this function's contract.
    let doorbell = unsafe {
        command!(ibv_cmd_create_srq(pd, srq, attributes; request, response))?;
        context.doorbell(&response.driver, || sys::ibv_cmd_destroy_srq(srq))?
    };
    attributes.attr.max_wr = shape.geometry().depth();
    attributes.attr.max_sge = shape.max_segments();
    Ok(Srq(Arc::new(SharedQueue::new(ring, doorbell))))
}

pub unsafe extern "C" fn create(
    pd: *mut sys::ibv_pd,
    attributes: *mut sys::ibv_srq_init_attr,
) -> *mut sys::ibv_srq {
    // SAFETY: The verbs contract.
    pointer(|| Srq::create(|srq| unsafe { init(srq, pd, &mut *attributes) }))
}

pub unsafe extern "C" fn modify(
    srq: *mut sys::ibv_srq,
    attributes: *mut sys::ibv_srq_attr,
    mask: c_int,
) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe { command!(ibv_cmd_modify_srq(srq, attributes, mask; _)) })
}

pub unsafe extern "C" fn query(
    srq: *mut sys::ibv_srq,
    attributes: *mut sys::ibv_srq_attr,
) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe { command!(ibv_cmd_query_srq(srq, attributes; _)) })
}

pub unsafe extern "C" fn destroy(srq: *mut sys::ibv_srq) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { Srq::destroy(srq, sys::ibv_cmd_destroy_srq) }
}
