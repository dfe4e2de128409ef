// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use super::{
    device,
    link::{self, Anchor, Anchored, Link, QueueId},
    object::{self, Object},
    udata::Udata,
    wc::Completions,
    Driver, Request, Response, User,
};
use crate::bindings;
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
    sync::Arc,
};

/// Reports to the consumer of a completion queue, for as long as the queue exists.
///
/// Its methods work in any context. They call the consumer, who may post and poll, so the caller
/// must hold no lock that those take, and must not itself be serving a post or a poll.
#[derive(Clone)]
pub struct Handle(Arc<Link<bindings::ib_cq, QueueId>>);

impl Handle {
    /// Tells the consumer that the completion it asked to hear of has arrived.
    pub fn completion(&self) {
        self.0.with(|cq| {
            // SAFETY: The queue is valid. Its handler is set before it is first armed, and the link
            // keeps calls from overlapping.
            unsafe {
                if let Some(handler) = (*cq).comp_handler {
                    handler(cq, (*cq).cq_context);
                }
            }
        });
    }

    /// Tells the consumer that the queue has failed.
    pub fn error(&self) {
        self.0.with(|cq| {
            let element = bindings::ib_event__bindgen_ty_1 { cq };
            let event = bindings::ib_event_type_IB_EVENT_CQ_ERR;
            // SAFETY: The queue is valid, and these are its fields.
            unsafe {
                link::deliver(
                    (*cq).event_handler,
                    (*cq).cq_context,
                    (*cq).device,
                    element,
                    event,
                )
            };
        });
    }
}

/// What a new completion queue must be.
pub struct Init {
    /// The least number of completions that it must hold.
    pub entries: u32,
    /// Its completion vector.
    pub vector: u32,
    /// The way to its consumer.
    pub handle: Handle,
}

/// Which completion a consumer wants to hear of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arm {
    /// The next one.
    Next,
    /// The next one that is solicited or has failed.
    Solicited,
}

/// The driver's data of a completion queue. It outlives the queue pairs that complete on it.
#[vtable]
pub trait Operations<D: Driver>: Send + Sync + Sized {
    /// What a process passes to create or resize a queue.
    type Request: Request;
    /// What it gets back for a new queue.
    type Response: Response;

    /// Creates a queue.
    fn create(
        device: &D,
        init: Init,
        user: Option<User<'_, D, Self::Request>>,
    ) -> impl PinInit<Self, Error>;

    /// How many completions it holds.
    fn entries(&self) -> u32;

    /// Describes the new queue to its process.
    fn response(&self) -> Self::Response;

    /// Takes completions from a queue of the kernel. Must not sleep.
    fn poll(&self, completions: &mut Completions<'_>) -> Result;

    /// Arms a queue of the kernel, and returns whether completions are waiting. Must not sleep.
    fn arm(&self, arm: Arm) -> Result<bool>;

    /// Holds events back until `count` completions have arrived or `microseconds` have passed.
    fn moderate(&self, _count: u16, _microseconds: u16) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Makes a process's queue hold at least `entries` completions.
    fn resize(&self, _entries: u32, _user: User<'_, D, Self::Request>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

type Data<D> = Anchored<bindings::ib_cq, QueueId, <D as Driver>::Cq>;
type Slot<D> = Object<bindings::ib_cq, Data<D>>;

/// Borrows the driver's data of a queue, and names the queue.
///
/// # Safety
///
/// `raw` must be a completion queue of a device of `D` that exists during `'a`.
pub(super) unsafe fn data<'a, D: Driver>(raw: *mut bindings::ib_cq) -> (&'a D::Cq, QueueId) {
    // SAFETY: `create_cq` has initialised it.
    let data = unsafe { Slot::<D>::data(raw) };
    (&data.driver, data.anchor.0.facts)
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = Slot::<D>::SIZE;
    // `create_user_cq` is left out: it would let a process bring its own buffer.
    ops.create_cq = Some(create_cq::<D>);
    ops.pre_destroy_cq = Some(pre_destroy_cq::<D>);
    ops.destroy_cq = Some(object::destroy::<_, Data<D>>);
    ops.poll_cq = Some(poll_cq::<D>);
    ops.req_notify_cq = Some(req_notify_cq::<D>);
    if D::Cq::HAS_MODERATE {
        ops.modify_cq = Some(modify_cq::<D>);
    }
    if D::Cq::HAS_RESIZE {
        ops.resize_user_cq = Some(resize_user_cq::<D>);
    }
}

/// Publishes the size of a new or resized queue.
///
/// # Safety
///
/// `raw` must be valid, and its size the running callback's to set.
unsafe fn publish<D: Driver>(raw: *mut bindings::ib_cq, cq: &D::Cq) -> Result {
    let entries = c_int::try_from(cq.entries())?;
    // SAFETY: By the safety requirements.
    unsafe { (&raw mut (*raw).cqe).write_volatile(entries) };
    Ok(())
}

/// # Safety
///
/// Only the core may call this, as `create_cq` of a device of `D`.
unsafe extern "C" fn create_cq<D: Driver>(
    raw: *mut bindings::ib_cq,
    attributes: *const bindings::ib_cq_init_attr,
    bundle: *mut bindings::uverbs_attr_bundle,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes null or this call's bundle.
        let udata = unsafe { Udata::of_bundle(bundle) };
        // SAFETY: The core passes valid attributes, and a queue whose device is set.
        let (attributes, device) = unsafe { (&*attributes, device::data::<D>((*raw).device)) };
        if attributes.flags != 0 {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?;
        // SAFETY: The anchor is dropped on failure or by `destroy_cq`, before the queue is freed.
        let anchor = unsafe { Anchor::new(raw, QueueId::new()) }?;
        let init = Init {
            entries: attributes.cqe,
            vector: attributes.comp_vector,
            handle: Handle(anchor.0.clone()),
        };
        let cq = Anchored::new(anchor, D::Cq::create(device, init, user));
        let finish = |new: &Data<D>| {
            // SAFETY: The core reads the size from the new queue.
            unsafe { publish::<D>(raw, &new.driver) }?;
            udata.respond(|| new.driver.response())
        };
        // SAFETY: The core allocated `size_ib_cq` bytes, and calls `destroy_cq`.
        unsafe { Slot::<D>::create(raw, cq, finish) }
    })
}

/// `ib_free_cq` stops the queue's poller before it destroys the queue. A completion event in
/// between would start it again.
///
/// # Safety
///
/// Only the core may call this, as `pre_destroy_cq` of a device of `D`.
unsafe extern "C" fn pre_destroy_cq<D: Driver>(raw: *mut bindings::ib_cq) -> c_int {
    // SAFETY: The core passes a live queue.
    unsafe { Slot::<D>::data(raw) }.anchor.revoke();
    0
}

/// # Safety
///
/// Only the core may call this, as `poll_cq` of a device of `D`.
unsafe extern "C" fn poll_cq<D: Driver>(
    raw: *mut bindings::ib_cq,
    room: c_int,
    slots: *mut bindings::ib_wc,
) -> c_int {
    let Ok(room @ 1..) = usize::try_from(room) else {
        return 0;
    };
    // SAFETY: The consumer passes a live queue, and lends an array of `room` completions.
    let ((cq, id), slots) = unsafe {
        (
            data::<D>(raw),
            core::slice::from_raw_parts_mut(slots.cast(), room),
        )
    };
    let mut completions = Completions::new(id, slots);
    match (cq.poll(&mut completions), completions.filled()) {
        (Err(error), 0) => error.to_errno(),
        // No more than `room`, which was a `c_int`.
        (_, filled) => filled as c_int,
    }
}

/// # Safety
///
/// Only the core may call this, as `req_notify_cq` of a device of `D`.
unsafe extern "C" fn req_notify_cq<D: Driver>(
    raw: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: The consumer passes a live queue.
    let (cq, _) = unsafe { data::<D>(raw) };
    let arm = match flags & bindings::ib_cq_notify_flags_IB_CQ_SOLICITED_MASK {
        bindings::ib_cq_notify_flags_IB_CQ_SOLICITED => Arm::Solicited,
        _ => Arm::Next,
    };
    let report = flags & bindings::ib_cq_notify_flags_IB_CQ_REPORT_MISSED_EVENTS != 0;
    from_result(|| Ok((cq.arm(arm)? && report).into()))
}

/// # Safety
///
/// Only the core may call this, as `modify_cq` of a device of `D`.
unsafe extern "C" fn modify_cq<D: Driver>(
    raw: *mut bindings::ib_cq,
    count: u16,
    period: u16,
) -> c_int {
    // SAFETY: The core passes a live queue.
    let (cq, _) = unsafe { data::<D>(raw) };
    from_result(|| cq.moderate(count, period).map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, as `resize_user_cq` of a device of `D`.
unsafe extern "C" fn resize_user_cq<D: Driver>(
    raw: *mut bindings::ib_cq,
    entries: c_uint,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live queue, and this call's buffers.
        let ((cq, _), udata) = unsafe { (data::<D>(raw), Udata::new(udata)) };
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?.ok_or(EINVAL)?;
        udata.respond(|| ())?;
        cq.resize(entries, user)?;
        // SAFETY: The core reads the new size from the queue.
        unsafe { publish::<D>(raw, cq) }.map(|()| 0)
    })
}
