// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

use super::{
    cq, device,
    gid::{self, Gid},
    link::{Anchor, Link, QueueId},
    object::{self, Object},
    pd, port, srq,
    udata::Udata,
    wr::{Receives, Sending, Sends},
    Details, Driver, Request, Response, User,
};
use crate::{binding::Registered, bindings};
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
    sync::Arc,
};

mod attributes;
mod events;

pub use attributes::{Attributes, Capacity, Changes, State, Type};
pub use events::Event;

/// A work queue and the completion queue that its requests complete on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Route {
    queue: QueueId,
    cq: QueueId,
}

struct Facts {
    kind: Type,
    signal_all: bool,
    send: Route,
    receive: Route,
    events: events::Pending,
}

/// Reports to the consumer of a queue pair, for as long as the queue pair exists.
#[derive(Clone)]
pub struct Handle(Arc<Link<bindings::ib_qp, Facts>>);

impl Handle {
    /// Has a work item report `event`. Works in any context, and under any lock.
    pub fn event(&self, event: Event) {
        self.0.facts.events.add(event);
    }

    /// The queue pair, if it exists and completes the requests of `queue` on `cq`.
    pub(super) fn completing(&self, queue: QueueId, cq: QueueId) -> Option<*mut bindings::ib_qp> {
        let routes = [self.0.facts.send, self.0.facts.receive];
        self.0
            .address()
            .filter(|_| routes.contains(&Route { queue, cq }))
    }
}

/// What a new queue pair must be.
pub struct Init<'a, D: Driver> {
    /// Its transport.
    pub kind: Type,
    /// Its protection domain.
    pub pd: &'a D::Pd,
    /// Where its sends complete.
    pub send_cq: &'a D::Cq,
    /// Where its receives complete.
    pub receive_cq: &'a D::Cq,
    /// What it has instead of a receive queue.
    pub srq: Option<&'a D::Srq>,
    /// The least that its queues must hold.
    pub capacity: Capacity,
    /// Whether every send completes, signaled or not.
    pub signal_all: bool,
    /// The way to its consumer.
    pub handle: Handle,
}

/// The driver's data of a queue pair.
#[vtable]
pub trait Operations<D: Driver>: Send + Sync + Sized {
    /// What a process passes to create a queue pair.
    type Request: Request;
    /// What it gets back.
    type Response: Response;
    /// What a process may add to a change of attributes. It is all zeroes if nothing was added.
    type Extras: Request;

    /// Creates a queue pair in the reset state.
    fn create(
        device: &D,
        init: Init<'_, D>,
        user: Option<User<'_, D, Self::Request>>,
    ) -> impl PinInit<Self, Error>;

    /// Its number.
    fn number(&self) -> u32;

    /// What its queues hold.
    fn capacity(&self) -> Capacity;

    /// Describes the new queue pair to its process.
    fn response(&self) -> Self::Response;

    /// Applies all of `changes` and `extras`, or none.
    fn modify(&self, changes: &Changes<'_>, extras: Self::Extras) -> Result;

    /// Its present attributes.
    fn query(&self) -> Result<Attributes>;

    /// Adds what the standard attributes do not say to `rdma -dd resource show qp`. May sleep.
    fn describe(&self, _details: &mut Details<'_>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Posts to a send queue of the kernel, up to the first request that fails. Must not sleep.
    fn post_send(&self, requests: &mut Sends<D>) -> Result;

    /// The same for a receive queue.
    fn post_receive(&self, requests: &mut Receives) -> Result;

    /// Joins a multicast group, possibly once more.
    fn attach(&self, _group: Gid) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Undoes one [`Self::attach`]. This must succeed if there was one, or the core leaks the
    /// queue pair.
    fn detach(&self, _group: Gid) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

/// The Rust side of a queue pair. Its consumer hears no more once the driver's data is dropped.
#[pin_data]
struct Data<D: Driver> {
    _delivery: Registered,
    anchor: Anchor<bindings::ib_qp, Facts>,
    #[pin]
    driver: D::Qp,
}

type Slot<D> = Object<bindings::ib_qp, Data<D>>;

/// # Safety
///
/// `raw` must be a queue pair of a device of `D` that exists during `'a`.
unsafe fn data<'a, D: Driver>(raw: *mut bindings::ib_qp) -> (&'a D::Qp, &'a Facts) {
    // SAFETY: `create_qp` has initialised it.
    let data = unsafe { Slot::<D>::data(raw) };
    (&data.driver, &data.anchor.0.facts)
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = Slot::<D>::SIZE;
    ops.create_qp = Some(create_qp::<D>);
    ops.destroy_qp = Some(object::destroy::<_, Data<D>>);
    ops.modify_qp = Some(modify_qp::<D>);
    ops.query_qp = Some(query_qp::<D>);
    ops.post_send = Some(post_send::<D>);
    ops.post_recv = Some(post_recv::<D>);
    if D::Qp::HAS_DESCRIBE {
        ops.fill_res_qp_entry = Some(describe::<D>);
    }
    if D::Qp::HAS_ATTACH {
        ops.attach_mcast = Some(change_group::<D, true>);
        ops.detach_mcast = Some(change_group::<D, false>);
    }
}

/// Refuses what [`Init`] cannot express.
fn check(attributes: &bindings::ib_qp_init_attr) -> Result<Type> {
    let kind = Type::try_from(attributes.qp_type).map_err(|_| EOPNOTSUPP)?;
    if attributes.create_flags != 0 || !attributes.rwq_ind_tbl.is_null() {
        return Err(EOPNOTSUPP);
    }
    if attributes.send_cq.is_null() || attributes.recv_cq.is_null() {
        return Err(EINVAL);
    }
    Ok(kind)
}

/// # Safety
///
/// Only the core may call this, as `create_qp` of a device of `D`.
unsafe extern "C" fn create_qp<D: Driver>(
    raw: *mut bindings::ib_qp,
    attributes: *mut bindings::ib_qp_init_attr,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers, and lends the attributes.
        let (udata, attributes) = unsafe { (Udata::new(udata), &mut *attributes) };
        let kind = check(attributes)?;
        // SAFETY: A queue pair of these types has a domain. The core holds it and the queues that
        // the attributes name, all of this device.
        let ((device, pd), (send_cq, send_cq_id), (receive_cq, receive_cq_id), srq) = unsafe {
            (
                pd::data::<D>((*raw).pd),
                cq::data::<D>(attributes.send_cq),
                cq::data::<D>(attributes.recv_cq),
                (!attributes.srq.is_null()).then(|| srq::data::<D>(attributes.srq)),
            )
        };
        let signal_all = attributes.sq_sig_type == bindings::ib_sig_type_IB_SIGNAL_ALL_WR;
        let facts = Facts {
            kind,
            signal_all,
            send: Route {
                queue: QueueId::new(),
                cq: send_cq_id,
            },
            receive: Route {
                queue: srq.map_or_else(QueueId::new, |(_, id)| id),
                cq: receive_cq_id,
            },
            events: events::Pending::new()?,
        };
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?;
        // SAFETY: The anchor is dropped on failure or by `destroy_qp`, before `raw` is freed.
        let anchor = unsafe { Anchor::new(raw, facts) }?;
        // SAFETY: The device is registered, and the delivery is dropped no later than the anchor.
        let delivery = unsafe { events::deliver(device::binding::<D>((*raw).device), &anchor.0) }?;
        let init = Init {
            kind,
            pd,
            send_cq,
            receive_cq,
            srq: srq.map(|(srq, _)| srq),
            capacity: Capacity::from_raw(&attributes.cap),
            signal_all,
            handle: Handle(anchor.0.clone()),
        };
        let qp = try_pin_init!(Data::<D> {
            _delivery: delivery,
            anchor,
            driver <- D::Qp::create(device, init, user),
        });
        let publish = |new: &Data<D>| {
            // SAFETY: The number is this callback's to set.
            unsafe { (*raw).qp_num = new.driver.number() };
            new.driver.capacity().write_to(&mut attributes.cap);
            udata.respond(|| new.driver.response())
        };
        // SAFETY: The core allocated `size_ib_qp` bytes, and calls `destroy_qp`.
        unsafe { Slot::<D>::create(raw, qp, publish) }
    })
}

/// # Safety
///
/// Only the core may call this, as `modify_qp` of a device of `D`.
unsafe extern "C" fn modify_qp<D: Driver>(
    raw: *mut bindings::ib_qp,
    attributes: *mut bindings::ib_qp_attr,
    mask: c_int,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live queue pair, and this call's buffers.
        let ((qp, facts), udata) = unsafe { (data::<D>(raw), Udata::new(udata)) };
        let extras = udata.optional_request()?;
        udata.respond(|| ())?;
        // SAFETY: These are the attributes and the mask of this call.
        let changes = unsafe { Changes::from_raw(facts.kind, attributes, mask as u32) }?;
        // SAFETY: A queue pair's device is one of `D`, and outlives it.
        let active = port::active_mtu(unsafe { device::shared::<D>((*raw).device) });
        if changes.mtu.is_some_and(|mtu| mtu.bytes() > active.bytes()) {
            return Err(EINVAL);
        }
        qp.modify(&changes, extras).map(|()| 0)
    })
}

/// # Safety
///
/// Only the core may call this, as `query_qp` of a device of `D`.
unsafe extern "C" fn query_qp<D: Driver>(
    raw: *mut bindings::ib_qp,
    attributes_out: *mut bindings::ib_qp_attr,
    _mask: c_int,
    init_out: *mut bindings::ib_qp_init_attr,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes a live queue pair.
        let (qp, facts) = unsafe { data::<D>(raw) };
        let attributes = qp.query()?.to_raw(qp.capacity());
        let mut init: bindings::ib_qp_init_attr = pin_init::zeroed();
        init.cap = attributes.cap;
        init.qp_type = facts.kind as u32;
        init.port_num = port::NUMBER;
        init.sq_sig_type = if facts.signal_all {
            bindings::ib_sig_type_IB_SIGNAL_ALL_WR
        } else {
            bindings::ib_sig_type_IB_SIGNAL_REQ_WR
        };
        // SAFETY: These fields never change, and the core passes room for both answers.
        unsafe {
            init.event_handler = (*raw).registered_event_handler;
            init.qp_context = (*raw).qp_context;
            init.send_cq = (*raw).send_cq;
            init.recv_cq = (*raw).recv_cq;
            init.srq = (*raw).srq;
            init_out.write(init);
            attributes_out.write(attributes);
        }
        Ok(0)
    })
}

/// # Safety
///
/// Only the core may call this, as `fill_res_qp_entry` of a device of `D`.
unsafe extern "C" fn describe<D: Driver>(
    message: *mut bindings::sk_buff,
    raw: *mut bindings::ib_qp,
) -> c_int {
    // SAFETY: The core tracks a queue pair only once it is created, and waits for this call before
    // it destroys one.
    let (qp, _) = unsafe { data::<D>(raw) };
    // SAFETY: This is the message of this call.
    from_result(|| unsafe { Details::fill(message, |details| qp.describe(details)) }.map(|()| 0))
}

/// # Safety
///
/// Only the core may call this, as `post_send` of a device of `D`.
unsafe extern "C" fn post_send<D: Driver>(
    raw: *mut bindings::ib_qp,
    first: *const bindings::ib_send_wr,
    refused: *mut *const bindings::ib_send_wr,
) -> c_int {
    // SAFETY: The consumer passes a live queue pair.
    let (qp, facts) = unsafe { data::<D>(raw) };
    let kind = Sending::new(facts.kind);
    // SAFETY: The consumer posts these requests to this queue.
    unsafe {
        Sends::serve(first, refused, facts.send.queue, kind, |list| {
            qp.post_send(list)
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `post_recv` of a device of `D`.
unsafe extern "C" fn post_recv<D: Driver>(
    raw: *mut bindings::ib_qp,
    first: *const bindings::ib_recv_wr,
    refused: *mut *const bindings::ib_recv_wr,
) -> c_int {
    // SAFETY: The consumer passes a live queue pair.
    let (qp, facts) = unsafe { data::<D>(raw) };
    // SAFETY: The consumer posts these requests to this queue.
    unsafe {
        Receives::serve(first, refused, facts.receive.queue, (), |list| {
            qp.post_receive(list)
        })
    }
}

/// # Safety
///
/// Only the core may call this, as `attach_mcast` or `detach_mcast` of a device of `D`.
unsafe extern "C" fn change_group<D: Driver, const ATTACH: bool>(
    raw: *mut bindings::ib_qp,
    group: *mut bindings::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: The core passes a live queue pair, and a GID that it may have cast from bytes.
    let ((qp, _), group) = unsafe { (data::<D>(raw), gid::from_raw(group.read_unaligned())) };
    let changed = if ATTACH {
        qp.attach(group)
    } else {
        qp.detach(group)
    };
    from_result(|| changed.map(|()| 0))
}
