// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use super::{
    link::{self, Anchor, Anchored, Link, QueueId},
    object::{self, Object},
    pd,
    udata::Udata,
    wr::Receives,
    Driver, Request, Response, User,
};
use crate::bindings;
use kernel::{error::from_result, prelude::*, sync::Arc};

c_enum! {
    /// What can happen to a shared receive queue.
    pub enum Event {
        /// It has failed.
        Error = ib_event_type_IB_EVENT_SRQ_ERR,
        /// It holds fewer requests than its limit.
        LimitReached = ib_event_type_IB_EVENT_SRQ_LIMIT_REACHED,
    }
}

/// Reports to the consumer of a shared receive queue, for as long as the queue exists.
#[derive(Clone)]
pub struct Handle(Arc<Link<bindings::ib_srq, QueueId>>);

impl Handle {
    /// Reports `event`, under the rules of [`cq::Handle`](super::cq::Handle).
    pub fn event(&self, event: Event) {
        self.0.with(|srq| {
            let (element, event) = (bindings::ib_event__bindgen_ty_1 { srq }, event as u32);
            // SAFETY: The queue is valid, and these are its fields.
            unsafe {
                link::deliver(
                    (*srq).event_handler,
                    (*srq).srq_context,
                    (*srq).device,
                    element,
                    event,
                )
            };
        });
    }
}

/// What a shared receive queue holds.
#[derive(Clone, Copy)]
pub struct Capacity {
    /// Requests.
    pub receives: u32,
    /// Entries in the scatter list of each.
    pub sges: u32,
}

/// What a new shared receive queue must be.
pub struct Init<'a, D: Driver> {
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// The least that it must hold.
    pub capacity: Capacity,
    /// The way to its consumer.
    pub handle: Handle,
}

/// The driver's data of a shared receive queue. It outlives the queue pairs that use it.
pub trait Operations<D: Driver>: Send + Sync + Sized {
    /// What a process passes to create a queue.
    type Request: Request;
    /// What it gets back.
    type Response: Response;

    /// Creates a queue, with no limit set.
    fn create(
        device: &D,
        init: Init<'_, D>,
        user: Option<User<'_, D, Self::Request>>,
    ) -> impl PinInit<Self, Error>;

    /// What it holds.
    fn capacity(&self) -> Capacity;

    /// Describes the new queue to its process.
    fn response(&self) -> Self::Response;

    /// Asks for one [`Event::LimitReached`] when fewer than `limit` requests are left.
    fn set_limit(&self, limit: u32) -> Result;

    /// The limit; zero if there is none, or it has been reached.
    fn limit(&self) -> Result<u32>;

    /// Posts to a queue of the kernel, up to the first request that fails. Must not sleep.
    fn post(&self, requests: &mut Receives) -> Result;
}

type Data<D> = Anchored<bindings::ib_srq, QueueId, <D as Driver>::Srq>;
type Slot<D> = Object<bindings::ib_srq, Data<D>>;

/// Borrows the driver's data of a queue, and names the queue.
///
/// # Safety
///
/// `raw` must be a shared receive queue of a device of `D` that exists during `'a`.
pub(super) unsafe fn data<'a, D: Driver>(raw: *mut bindings::ib_srq) -> (&'a D::Srq, QueueId) {
    // SAFETY: `create_srq` has initialised it.
    let data = unsafe { Slot::<D>::data(raw) };
    (&data.driver, data.anchor.0.facts)
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_srq = Slot::<D>::SIZE;
    ops.create_srq = Some(create_srq::<D>);
    ops.destroy_srq = Some(object::destroy::<_, Data<D>>);
    ops.modify_srq = Some(modify_srq::<D>);
    ops.query_srq = Some(query_srq::<D>);
    ops.post_srq_recv = Some(post_srq_recv::<D>);
}

/// # Safety
///
/// Only the core may call this, as `create_srq` of a device of `D`.
unsafe extern "C" fn create_srq<D: Driver>(
    raw: *mut bindings::ib_srq,
    attributes: *mut bindings::ib_srq_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers, lends the attributes and holds the domain.
        let (udata, attributes, (device, pd)) = unsafe {
            (
                Udata::new(udata),
                &mut *attributes,
                pd::data::<D>((*raw).pd),
            )
        };
        if attributes.srq_type != bindings::ib_srq_type_IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?;
        // SAFETY: The anchor is dropped on failure or by `destroy_srq`, before the queue is freed.
        let anchor = unsafe { Anchor::new(raw, QueueId::new()) }?;
        let init = Init {
            pd,
            capacity: Capacity {
                receives: attributes.attr.max_wr,
                sges: attributes.attr.max_sge,
            },
            handle: Handle(anchor.0.clone()),
        };
        let srq = Anchored::new(anchor, D::Srq::create(device, init, user));
        let publish = |new: &Data<D>| {
            let capacity = new.driver.capacity();
            attributes.attr.max_wr = capacity.receives;
            attributes.attr.max_sge = capacity.sges;
            udata.respond(|| new.driver.response())
        };
        // SAFETY: The core allocated `size_ib_srq` bytes, and calls `destroy_srq`.
        unsafe { Slot::<D>::create(raw, srq, publish) }
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_srq` of a device of `D`.
unsafe extern "C" fn modify_srq<D: Driver>(
    raw: *mut bindings::ib_srq,
    attributes: *mut bindings::ib_srq_attr,
    mask: bindings::ib_srq_attr_mask,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live queue, this call's buffers and valid attributes.
        let ((srq, _), udata, attributes) =
            unsafe { (data::<D>(raw), Udata::new(udata), &*attributes) };
        udata.unused()?;
        // Other drivers ignore the bits that name no attribute.
        if mask & bindings::ib_srq_attr_mask_IB_SRQ_MAX_WR != 0 {
            return Err(EOPNOTSUPP);
        }
        if mask & bindings::ib_srq_attr_mask_IB_SRQ_LIMIT != 0 {
            srq.set_limit(attributes.srq_limit)?;
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, as `query_srq` of a device of `D`.
unsafe extern "C" fn query_srq<D: Driver>(
    raw: *mut bindings::ib_srq,
    out: *mut bindings::ib_srq_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live queue.
        let (srq, _) = unsafe { data::<D>(raw) };
        let capacity = srq.capacity();
        let attributes = bindings::ib_srq_attr {
            max_wr: capacity.receives,
            max_sge: capacity.sges,
            srq_limit: srq.limit()?,
        };
        // SAFETY: The core passes room for the answer.
        unsafe { out.write(attributes) };
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, as `post_srq_recv` of a device of `D`.
unsafe extern "C" fn post_srq_recv<D: Driver>(
    raw: *mut bindings::ib_srq,
    first: *const bindings::ib_recv_wr,
    refused: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The consumer passes a live queue.
    let (srq, id) = unsafe { data::<D>(raw) };
    // SAFETY: The consumer posts these requests to this queue.
    unsafe { Receives::serve(first, refused, id, (), |list| srq.post(list)) }
}
