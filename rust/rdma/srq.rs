// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues. A driver that has none names [`Unsupported`] as their type.

use super::{
    device,
    object::{self, Object},
    pd,
    revocable::{self, RevocablePtr},
    udata::Udata,
    wq::{self, Tagged},
    wr::{Receive, ReceiveQueue},
    Driver, Request, Response, Unsupported, User,
};
use crate::{
    bindings,
    error::EOPNOTSUPP,
    log::refuse,
    sync::{new_spinlock_irq, SpinLockIrq},
};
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

/// The part of a queue that its handles hold too.
#[pin_data]
struct Shared {
    #[pin]
    raw: RevocablePtr<bindings::ib_srq>,
    /// `None` for a process's queue.
    table: Option<Arc<SpinLockIrq<Tagged>>>,
}

/// Reports to the consumer of a shared receive queue, from its creation until it is destroyed.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    /// Says that the device has lost a queue of the kernel. Its requests stay outstanding, and none
    /// goes to the driver until [`Self::restore`]. Works in any context.
    pub fn set_lost(&self) {
        if let Some(table) = &self.0.table {
            table.lock().set_lost();
        }
    }

    /// Says that the device has the queue again, empty, and posts its outstanding requests to it.
    pub fn restore(&self, queue: &impl ReceiveQueue) -> Result {
        wq::restore(self.0.table.as_deref().ok_or(EINVAL)?, queue)
    }

    /// Reports `event`, under the rules of [`cq::Handle`](super::cq::Handle).
    pub fn event(&self, event: Event) {
        self.0.raw.with(|srq| {
            let (element, event) = (bindings::ib_event__bindgen_ty_1 { srq }, event as u32);
            // SAFETY: The queue is valid, and these are its fields.
            unsafe {
                revocable::deliver(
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
    /// Only [`Unsupported`] clears this.
    const IS_SUPPORTED: bool = true;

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

    /// The ring of a queue of the kernel.
    fn queue(&self) -> Option<&impl ReceiveQueue>;
}

impl<D: Driver> Operations<D> for Unsupported {
    const IS_SUPPORTED: bool = false;

    type Request = ();
    type Response = ();

    fn create(_: &D, _: Init<'_, D>, _: Option<User<'_, D, ()>>) -> impl PinInit<Self, Error> {
        Err(EOPNOTSUPP)
    }

    fn capacity(&self) -> Capacity {
        match *self {}
    }

    fn response(&self) {}

    fn set_limit(&self, _: u32) -> Result {
        match *self {}
    }

    fn limit(&self) -> Result<u32> {
        match *self {}
    }

    fn queue(&self) -> Option<&impl ReceiveQueue> {
        Some(self)
    }
}

impl ReceiveQueue for Unsupported {
    fn write(&self, _: &Receive<'_>) -> Result {
        match *self {}
    }

    fn ring_doorbell(&self, _: u32) {}
}

/// Cuts a queue's handles off from it when dropped, and frees its table.
struct Revoker(Arc<Shared>);

impl Drop for Revoker {
    fn drop(&mut self) {
        self.0.raw.revoke();
        if let Some(table) = &self.0.table {
            let _freed_without_the_lock = table.lock().clear();
        }
    }
}

/// The Rust side of a queue. Its consumer hears no more once the driver's data is dropped.
#[pin_data]
struct Data<D: Driver> {
    shared: Revoker,
    #[pin]
    driver: D::Srq,
}

type Slot<D> = Object<bindings::ib_srq, Data<D>>;

/// Borrows the driver's data of a queue, and its table if it is the kernel's.
///
/// # Safety
///
/// `raw` must be a shared receive queue of a device of `D` that exists during `'a`.
pub(super) unsafe fn data<'a, D: Driver>(
    raw: *mut bindings::ib_srq,
) -> (&'a D::Srq, Option<&'a Arc<SpinLockIrq<Tagged>>>) {
    // SAFETY: `create_srq` has initialised it.
    let data = unsafe { Slot::<D>::data(raw) };
    (&data.driver, data.shared.0.table.as_ref())
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    if !D::Srq::IS_SUPPORTED {
        return;
    }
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
        let (udata, attributes, (_, pd), device) = unsafe {
            (
                Udata::new(udata),
                &mut *attributes,
                pd::data::<D>((*raw).pd),
                device::shared::<D>((*raw).device),
            )
        };
        // The callback stays, since some of the kernel's consumers call it without a check.
        if device.limits.srqs == 0 {
            return Err(refuse!(device.dev(), EOPNOTSUPP, "the device has no SRQs"));
        }
        if attributes.srq_type != bindings::ib_srq_type_IB_SRQT_BASIC {
            return Err(refuse!(
                device.dev(),
                EOPNOTSUPP,
                "srq_type is not the basic one"
            ));
        }
        let (receives, sges) = (attributes.attr.max_wr, attributes.attr.max_sge);
        if receives == 0 {
            return Err(refuse!(device.dev(), EINVAL, "an SRQ's max_wr is zero"));
        }
        device.check_limit("an SRQ's max_wr", receives, device.limits.srq_requests)?;
        device.check_limit("an SRQ's max_sge", sges, device.limits.receive_sges)?;
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?;
        let new_table = || {
            let table = Tagged::new(D::FIRST_INDEX, 0, 0)?;
            Arc::pin_init(new_spinlock_irq!(table), GFP_KERNEL)
        };
        let table = user.is_none().then(new_table).transpose()?;
        let shared = pin_init!(Shared { raw <- RevocablePtr::null(), table });
        let shared = Arc::pin_init(shared, GFP_KERNEL)?;
        let init = Init {
            pd,
            capacity: Capacity { receives, sges },
            handle: Handle(shared.clone()),
        };
        let srq = try_pin_init!(Data::<D> {
            shared: Revoker(shared),
            driver <- D::Srq::create(&device.driver, init, user),
        });
        let publish = |new: &Data<D>| {
            let (shared, capacity) = (&new.shared.0, new.driver.capacity());
            if capacity.receives < receives || capacity.sges < sges {
                return Err(EINVAL);
            }
            if let Some(table) = &shared.table {
                let room = Tagged::new(D::FIRST_INDEX, capacity.receives, capacity.sges)?;
                let _freed_without_the_lock = table.lock().replace(room);
            }
            attributes.attr.max_wr = capacity.receives;
            attributes.attr.max_sge = capacity.sges;
            udata.respond(|| new.driver.response())?;
            // SAFETY: Nothing fails from here on, so the core calls `destroy_srq` before it frees the
            // queue. That drops the revoker.
            unsafe { shared.raw.publish(raw) };
            Ok(())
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
        let ((srq, _), udata, attributes, device) = unsafe {
            (
                data::<D>(raw),
                Udata::new(udata),
                &*attributes,
                device::shared::<D>((*raw).device),
            )
        };
        udata.unused()?;
        // Other drivers ignore the bits that name no attribute.
        if mask & bindings::ib_srq_attr_mask_IB_SRQ_MAX_WR != 0 {
            return Err(refuse!(
                device.dev(),
                EOPNOTSUPP,
                "an SRQ's max_wr cannot change"
            ));
        }
        if mask & bindings::ib_srq_attr_mask_IB_SRQ_LIMIT != 0 {
            device.check_limit("srq_limit", attributes.srq_limit, srq.capacity().receives)?;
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
    let ((srq, table), device) = unsafe { (data::<D>(raw), device::shared::<D>((*raw).device)) };
    let table = table.map(|table| &**table);
    // SAFETY: The consumer posts these requests to this queue.
    unsafe { wq::post_receives(device.dev(), table, srq.queue(), (first, refused)) }.0
}
