// SPDX-License-Identifier: MIT
//! Creating, changing and destroying a completion queue.

use std::ffi::c_int;
use std::sync::Arc;

use scenic_abi::uverbs::{Offers, QueueResponse, RingRequest};

use super::Cq;
use crate::error::{ensure, pointer, status, Result, EINVAL, EOPNOTSUPP};
use crate::memory::{CqeRing, Heap};
use crate::queue::CompletionQueue;
use crate::sys;
use crate::verbs::command::{command, Buffer};
use crate::verbs::context::Context;
use crate::verbs::domain::Domain;
use crate::verbs::object::{GuardSlot, Object};
use crate::verbs::poll;

fn check_size(context: &Context, entries: u32) -> Result {
    let limit = context.status().limits()?.completion_depth;
    ensure((1..=limit).contains(&entries), EINVAL)
}

const TIMESTAMPS: u64 = (sys::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
    | sys::IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK) as u64;

fn check_features(context: &Context, attributes: &sys::ibv_cq_init_attr_ex) -> Result {
    let has_flags = attributes.comp_mask & sys::IBV_CQ_INIT_ATTR_MASK_FLAGS != 0;
    let flags = if has_flags { attributes.flags } else { 0 };
    ensure(
        flags & !sys::IBV_CREATE_CQ_ATTR_SINGLE_THREADED == 0,
        EOPNOTSUPP,
    )?;
    let mut offered = u64::from(sys::IBV_WC_STANDARD_FLAGS);
    if context
        .status()
        .limits()?
        .offers
        .contains(Offers::TIMESTAMPS)
    {
        offered |= TIMESTAMPS;
    }
    ensure(attributes.wc_flags & !offered == 0, EOPNOTSUPP)
}

/// Its ring comes from `heap`, if there is one.
///
/// # Safety
///
/// The verbs contract, and `cq` must be a new base.
pub unsafe fn init(
    cq: *mut sys::ibv_cq_ex,
    context: *mut sys::ibv_context,
    attributes: &sys::ibv_cq_init_attr_ex,
    heap: Option<Arc<Heap>>,
) -> Result<Cq> {
    // SAFETY: The verbs contract.
    let ours = unsafe { Context::from_ibv(context) };
    check_features(ours, attributes)?;
    check_size(ours, attributes.cqe)?;
    let heap = if let Some(heap) = heap {
        heap
    } else if attributes.comp_mask & sys::IBV_CQ_INIT_ATTR_MASK_PD == 0 {
        Arc::default()
    } else {
        ensure(!attributes.parent_domain.is_null(), EINVAL)?;
        // SAFETY: The verbs contract.
        unsafe { Domain::of(attributes.parent_domain) }.heap.clone()
    };
    let ring = CqeRing::new(&heap, attributes.cqe, attributes.wc_flags & TIMESTAMPS != 0)?;

    let mut request = Buffer::new(RingRequest {
        ring: ring.describe(),
    });
    let mut response = Buffer::new(QueueResponse::default());
    // SAFETY: By this function's contract. A `verbs_cq` is an `ibv_cq` or an `ibv_cq_ex`.
    let doorbell = unsafe {
        poll::install(&mut *cq);
        command!(ibv_cmd_create_cq_ex(context, attributes, cq.cast(); request, response; 0))?;
        ours.doorbell(&response.driver, || sys::ibv_cmd_destroy_cq(cq.cast()))?
    };
    Ok(Cq {
        queue: CompletionQueue::new(ring, doorbell, ours.status().liveness(&response.driver)),
        poll: GuardSlot::empty(),
    })
}

pub unsafe extern "C" fn create_extended(
    context: *mut sys::ibv_context,
    attributes: *mut sys::ibv_cq_init_attr_ex,
) -> *mut sys::ibv_cq_ex {
    // SAFETY: The verbs contract.
    pointer(|| Cq::create(|cq| unsafe { init(cq, context, &*attributes, None) }))
}

pub unsafe extern "C" fn create(
    context: *mut sys::ibv_context,
    entries: c_int,
    channel: *mut sys::ibv_comp_channel,
    vector: c_int,
) -> *mut sys::ibv_cq {
    // Negative numbers become ones that are too large.
    let (cqe, comp_vector) = (entries as u32, vector as u32);
    let mut attributes = sys::ibv_cq_init_attr_ex {
        cqe,
        channel,
        comp_vector,
        ..Default::default()
    };
    // SAFETY: The verbs contract.
    unsafe { create_extended(context, &mut attributes) }.cast()
}

pub unsafe extern "C" fn modify(
    cq: *mut sys::ibv_cq,
    attributes: *mut sys::ibv_modify_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe { command!(ibv_cmd_modify_cq(cq, attributes; _)) })
}

pub unsafe extern "C" fn resize(cq: *mut sys::ibv_cq, entries: c_int) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe {
        check_size(Context::from_ibv((*cq).context), entries as u32)?;
        Cq::of(cq).queue.resize(entries as u32, |ring| {
            let mut request = Buffer::new(RingRequest { ring });
            command!(ibv_cmd_resize_cq(cq, entries; request, _))
        })
    })
}

pub unsafe extern "C" fn destroy(cq: *mut sys::ibv_cq) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { Cq::destroy(cq, sys::ibv_cmd_destroy_cq) }
}
