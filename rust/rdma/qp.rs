// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.
//!
//! # Examples
//!
//! When its device dies, a driver has only to say so for each queue pair of the kernel. Their
//! requests then complete, as do those that are posted later.
//!
//! ```
//! use kext::rdma::{device, qp};
//!
//! fn device_died(device: &device::Handle, qps: &[qp::Handle]) {
//!     qps.iter().for_each(qp::Handle::set_lost);
//!     device.fatal_error();
//! }
//! ```

mod attributes;
mod events;
mod handle;
mod kernel_qp;

pub use attributes::{Attributes, Capacity, Changes, State, Type};
pub use events::Event;
pub use handle::Handle;
pub(super) use kernel_qp::Tables;

use super::{
    cq, device,
    gid::{self, Gid},
    object::{self, Object},
    pd, port, srq,
    udata::Udata,
    wq,
    wr::{ReceiveQueue, SendQueue},
    Driver, DriverAttributes, Request, Response, User,
};
use crate::{bindings, error::EOPNOTSUPP, log::refuse, trace, work::Attachment};
use handle::Shared;
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
    sync::{Arc, SetOnce},
};
use kernel_qp::{KernelQp, Memberships};

/// The bits of a queue pair's number. Other drivers ignore any above these.
pub const NUMBER_MASK: u32 = (1 << 24) - 1;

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
    ///
    /// After a move to the reset state the device must write no further completion of an earlier
    /// request. After one to the error state it must write no further success for the queue pair's
    /// own queues.
    fn modify(&self, changes: &Changes<'_>, extras: Self::Extras) -> Result;

    /// Its present attributes.
    fn query(&self) -> Result<Attributes>;

    /// Adds what the standard attributes do not say to `rdma -dd resource show qp`. May sleep.
    fn describe(&self, _attributes: &mut DriverAttributes<'_>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Its send queue, if it is the kernel's.
    fn send_queue(&self) -> Option<&impl SendQueue<D>>;

    /// Its receive queue, if it is the kernel's and has no shared one.
    fn receive_queue(&self) -> Option<&impl ReceiveQueue>;

    /// Has the device do nothing more for it. This comes before it is dropped, and after a refused
    /// move to the error state. Its completion queues know it by its number, so that must stay taken.
    fn stop(&self);

    /// Joins a multicast group, possibly once more.
    fn attach(&self, _group: Gid) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Undoes one [`Self::attach`]. This cannot fail, or the core could not destroy the queue pair.
    fn detach(&self, _group: Gid) {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

/// The Rust side of a queue pair. Its consumer hears no more once the driver's data is dropped.
#[pin_data(PinnedDrop)]
struct Data<D: Driver> {
    shared: Arc<Shared>,
    delivery: Option<Attachment>,
    /// Set for a queue pair of the kernel.
    memberships: SetOnce<Memberships>,
    /// What the driver gave at creation, once that has been checked.
    capacity: SetOnce<Capacity>,
    kind: Type,
    signal_all: bool,
    #[pin]
    driver: D::Qp,
    /// The source GID of a process's queue pair.
    source: gid::Holder,
}

#[pinned_drop]
impl<D: Driver> PinnedDrop for Data<D> {
    fn drop(self: Pin<&mut Self>) {
        let this = self.project();
        this.shared.raw.revoke();
        *this.delivery = None;
        this.driver.stop();
    }
}

type Slot<D> = Object<bindings::ib_qp, Data<D>>;

/// # Safety
///
/// `raw` must be a queue pair of a device of `D` that exists during `'a`.
unsafe fn data<'a, D: Driver>(raw: *mut bindings::ib_qp) -> (&'a Data<D>, &'a device::Shared<D>) {
    // SAFETY: `create_qp` has initialised it, and its device outlives it.
    unsafe { (Slot::<D>::data(raw), device::shared::<D>((*raw).device)) }
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_qp = Slot::<D>::SIZE;
    ops.create_qp = Some(create_qp::<D>);
    ops.destroy_qp = Some(destroy_qp::<D>);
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
fn check<D: Driver>(device: &device::Shared<D>, init: &bindings::ib_qp_init_attr) -> Result<Type> {
    let (dev, limits, cap) = (device.dev(), &device.limits, &init.cap);
    let kind = Type::try_from(init.qp_type)
        .map_err(|_| refuse!(dev, EOPNOTSUPP, "qp_type {} is not supported", init.qp_type))?;
    if init.create_flags != 0 {
        return Err(refuse!(
            dev,
            EOPNOTSUPP,
            "create_flags are {:#x}",
            init.create_flags
        ));
    }
    if !init.rwq_ind_tbl.is_null() {
        return Err(refuse!(dev, EOPNOTSUPP, "rwq_ind_tbl is not supported"));
    }
    if init.send_cq.is_null() || init.recv_cq.is_null() {
        return Err(refuse!(dev, EINVAL, "send_cq or recv_cq is missing"));
    }
    device.check_limit("max_send_wr", cap.max_send_wr, limits.qp_requests)?;
    device.check_limit("max_send_sge", cap.max_send_sge, limits.send_sges)?;
    if init.srq.is_null() {
        device.check_limit("max_recv_wr", cap.max_recv_wr, limits.qp_requests)?;
        device.check_limit("max_recv_sge", cap.max_recv_sge, limits.receive_sges)?;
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
        let (udata, attributes, device) = unsafe {
            (
                Udata::new(udata),
                &mut *attributes,
                device::shared::<D>((*raw).device),
            )
        };
        let kind = check(device, attributes)?;
        // SAFETY: A queue pair of these types has a domain. The core holds it and the queues that
        // the attributes name, all of this device.
        let ((_, pd), (send_cq, sends), (receive_cq, receives), srq) = unsafe {
            (
                pd::data::<D>((*raw).pd),
                cq::data::<D>(attributes.send_cq),
                cq::data::<D>(attributes.recv_cq),
                (!attributes.srq.is_null()).then(|| srq::data::<D>(attributes.srq)),
            )
        };
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?;
        // A queue pair of the kernel has only queues of the kernel.
        let new_kernel_qp = || {
            let srq = srq.map(|(_, table)| table.cloned().ok_or(EINVAL));
            let tables = Tables::new(kind, D::FIRST_INDEX, srq.transpose()?)?;
            let (sends, receives) = sends.zip(receives).ok_or(EINVAL)?;
            Ok::<_, Error>(KernelQp::new(tables, sends, receives))
        };
        let shared = Shared::new(user.is_none().then(new_kernel_qp).transpose()?)?;
        // SAFETY: `Data` drops the delivery, before the core frees the queue pair.
        let delivery = unsafe { events::deliver(&shared) }?;
        let (asked, has_srq) = (Capacity::from_raw(&attributes.cap), srq.is_some());
        let signal_all = attributes.sq_sig_type == bindings::ib_sig_type_IB_SIGNAL_ALL_WR;
        let init = Init {
            kind,
            pd,
            send_cq,
            receive_cq,
            srq: srq.map(|(srq, _)| srq),
            capacity: asked,
            handle: Handle(shared.clone()),
        };
        let qp = try_pin_init!(Data::<D> {
            shared,
            delivery: Some(delivery),
            memberships: SetOnce::new(),
            capacity: SetOnce::new(),
            kind,
            signal_all,
            driver <- D::Qp::create(&device.driver, init, user),
            source: gid::Holder::new(),
        });
        let publish = |new: &Data<D>| {
            let (number, capacity) = (new.driver.number(), new.driver.capacity());
            // The core indexes an array by the number of QP1, and divides by the count of SGEs.
            let is_possible = number <= NUMBER_MASK
                && (kind != Type::Gsi || number == 1)
                && capacity.send_sges <= device.limits.send_sges;
            if !is_possible || !capacity.covers(asked, has_srq) {
                return Err(EINVAL);
            }
            if let Some(kernel) = &new.shared.kernel {
                new.memberships
                    .populate(kernel.join_cqs(raw, number, capacity)?);
            }
            new.capacity.populate(capacity);
            capacity.write_to(&mut attributes.cap);
            udata.respond(|| new.driver.response())?;
            // SAFETY: The number is this callback's to set. Nothing fails from here on, so the core
            // calls `destroy_qp`, which revokes the pointer, before it frees the queue pair.
            unsafe {
                (*raw).qp_num = number;
                // A consumer in the kernel is ready for events only once it modifies the queue pair.
                if new.shared.kernel.is_none() {
                    new.shared.raw.publish(raw);
                }
            }
            Ok(())
        };
        // SAFETY: The core allocated `size_ib_qp` bytes, and calls `destroy_qp`.
        unsafe { Slot::<D>::create(raw, qp, publish) }
    })
}

/// # Safety
///
/// Only the core may call this, as `destroy_qp` of a device of `D`.
unsafe extern "C" fn destroy_qp<D: Driver>(
    raw: *mut bindings::ib_qp,
    udata: *mut bindings::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live queue pair.
    let (qp, _) = unsafe { data::<D>(raw) };
    // A handler may still be running, even in ERR: NVMe's host skips the drain of a queue that never
    // went live, and the core's drain of a shared queue does not wait for handlers.
    if let Some(kernel) = qp.shared.kernel.as_ref().filter(|it| it.has_ever_started()) {
        qp.driver.stop();
        kernel.set_started(false);
        kernel.enter_state(State::Reset);
        // SAFETY: The queue pair holds its completion queues.
        unsafe {
            cq::wait_for_handlers((*raw).send_cq);
            if (*raw).recv_cq != (*raw).send_cq {
                cq::wait_for_handlers((*raw).recv_cq);
            }
        }
    }
    // SAFETY: This is the core's last use of it.
    unsafe { object::destroy::<_, Data<D>>(raw, udata) }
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
        let ((qp, device), udata) = unsafe { (data::<D>(raw), Udata::new(udata)) };
        let extras = udata.optional_request()?;
        udata.respond(|| ())?;
        // SAFETY: These are the attributes and the mask of this call.
        let changes = unsafe { Changes::from_raw(device.dev(), qp.kind, attributes, mask as u32) }?;
        changes.check_limits(device)?;
        let mut last_state = qp.shared.state.lock();
        let kernel = qp.shared.kernel.as_ref();
        if let Some(kernel) = kernel.filter(|_| changes.state.is_some_and(State::is_past_init)) {
            kernel.set_started(true);
        }
        match (qp.driver.modify(&changes, extras), kernel) {
            // The core would go on without its drain, and the consumer would free its requests.
            (Err(_), Some(kernel)) if changes.is_drain() => {
                qp.driver.stop();
                kernel.set_lost();
            }
            (Err(error), Some(kernel)) => {
                kernel.set_started(last_state.is_past_init());
                return Err(error);
            }
            (result, _) => result?,
        }
        if let Some(state) = changes.state {
            if let Some(kernel) = kernel {
                kernel.enter_state(state);
                // SAFETY: `destroy_qp` revokes the pointer, and does not run beside this.
                unsafe { qp.shared.raw.publish(raw) };
            }
            *last_state = state;
            trace::qp_state(device.dev(), qp.driver.number(), fmt!("{:?}", state));
        }
        // The core would swap its own reference to the GID without a lock, so two threads of a
        // process could release one twice. Without a GRH it keeps none.
        if let (Some(path), None) = (&changes.path, kernel) {
            assert_linux_series!(
                [(7, 2), (7, 3)],
                "check what `_ib_modify_qp` does with `ah_flags` after the driver has returned"
            );
            qp.source.replace(Some(path.source));
            // SAFETY: uverbs made the attributes for this call, and `changes` is not used again.
            unsafe { (*attributes).ah_attr.ah_flags = 0 };
        }
        Ok(0)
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
        let (qp, _) = unsafe { data::<D>(raw) };
        let capacity = qp.capacity.copy().ok_or(EINVAL)?;
        // SMC ignores a failure, and divides by the capacity.
        let mut raw_capacity = pin_init::zeroed();
        capacity.write_to(&mut raw_capacity);
        // SAFETY: The core passes room for the answer.
        unsafe { (&raw mut (*attributes_out).cap).write(raw_capacity) };
        let attributes = qp.driver.query()?.to_raw(capacity);
        let mut init: bindings::ib_qp_init_attr = pin_init::zeroed();
        init.cap = attributes.cap;
        init.qp_type = qp.kind as u32;
        init.port_num = port::NUMBER;
        init.sq_sig_type = if qp.signal_all {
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
    let filled = unsafe { DriverAttributes::fill(message, |list| qp.driver.describe(list)) };
    from_result(|| filled.map(|()| 0))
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
    let (qp, device) = unsafe { data::<D>(raw) };
    let table = qp.shared.kernel.as_ref().map(|kernel| &kernel.tables.send);
    let (queue, kind) = (qp.driver.send_queue(), (qp.kind, qp.signal_all));
    // SAFETY: The consumer posts these requests to this queue.
    let (status, is_lost) =
        unsafe { wq::post_sends(device.dev(), table, queue, kind, (first, refused)) };
    qp.shared.announce_if(is_lost);
    status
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
    let (qp, device) = unsafe { data::<D>(raw) };
    let table = qp
        .shared
        .kernel
        .as_ref()
        .map(|kernel| &kernel.tables.receive);
    let queue = qp.driver.receive_queue();
    // SAFETY: The consumer posts these requests to this queue.
    let (status, is_lost) =
        unsafe { wq::post_receives(device.dev(), table, queue, (first, refused)) };
    qp.shared.announce_if(is_lost);
    status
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
    if ATTACH {
        return from_result(|| qp.driver.attach(group).map(|()| 0));
    }
    qp.driver.detach(group);
    0
}
