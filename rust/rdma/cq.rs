// SPDX-License-Identifier: GPL-2.0

//! Completion queues.
//!
//! # Examples
//!
//! A driver's [`Operations::poll`] turns the entries of its ring into [`Completion`]s:
//!
//! ```
//! use kext::rdma::{
//!     cq::Completions,
//!     wc::{Completion, Failure, Mismatch, Outcome, Side},
//! };
//!
//! /// Reports entries that each say that a queue pair's send at an index was flushed.
//! fn poll(
//!     ring: &mut impl Iterator<Item = (u32, u32)>,
//!     completions: &mut Completions<'_>,
//! ) -> Result<(), Mismatch> {
//!     while !completions.is_full() {
//!         let Some((qp, index)) = ring.next() else { break };
//!         let (side, outcome) = (Side::Send, Outcome::Failed(Failure::Flushed));
//!         completions.report(&Completion { qp, side, index, outcome })?;
//!     }
//!     Ok(())
//! }
//! ```
//!
//! [`Completion`]: super::wc::Completion

mod members;
mod shared;

pub(super) use members::{Member, Members};
pub use shared::Completions;
use shared::PollFn;
pub(super) use shared::{Shared, State};

use super::{device, object::Object, revocable, udata::Udata, Driver, Request, Response, User};
use crate::{bindings, error::EOPNOTSUPP, log::refuse, work::Attachment};
use kernel::{
    error::{from_result, VTABLE_DEFAULT_ERROR},
    prelude::*,
    sync::Arc,
};

/// Reports to the consumer of a completion queue, from its creation until it is destroyed.
///
/// Its methods work in any context. They call the consumer, who may post and poll, so the caller
/// must hold no lock that those take, and must not itself be serving a post or a poll.
#[derive(Clone)]
pub struct Handle(Arc<Shared>);

impl Handle {
    /// Tells the consumer that the completion it asked to hear of has arrived.
    pub fn completion(&self) {
        self.0.raise_completion_event();
    }

    /// Tells the consumer that the queue has failed.
    pub fn error(&self) {
        self.0.raw.with(|cq| {
            let element = bindings::ib_event__bindgen_ty_1 { cq };
            let event = bindings::ib_event_type_IB_EVENT_CQ_ERR;
            // SAFETY: The queue is valid, and these are its fields.
            unsafe {
                revocable::deliver(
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

    /// Reports the entries in the ring of a queue of the kernel, until it is empty or `completions`
    /// is full. This is also how the ring is emptied when a queue pair is reset, lost or destroyed.
    ///
    /// It is called with interrupts off, and never beside itself or [`Self::arm`].
    fn poll(&self, completions: &mut Completions<'_>);

    /// Arms a queue of the kernel, and returns whether its ring has entries.
    fn arm(&self, arm: Arm) -> bool;

    /// Holds events back until `count` completions have arrived or `microseconds` have passed.
    fn moderate(&self, _count: u16, _microseconds: u16) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }

    /// Makes a process's queue hold at least `entries` completions.
    fn resize(&self, _entries: u32, _user: User<'_, D, Self::Request>) -> Result {
        build_error!(VTABLE_DEFAULT_ERROR)
    }
}

/// Cuts a queue's handles and queue pairs off from it when dropped.
struct Revoker(Arc<Shared>);

impl Revoker {
    fn revoke(&self) {
        self.0.raw.revoke();
        // SAFETY: This sets no function.
        unsafe { self.0.set_driver(None) };
    }
}

impl Drop for Revoker {
    fn drop(&mut self) {
        self.revoke();
    }
}

/// The Rust side of a queue. Nothing reaches the driver's data by the time that is dropped.
#[pin_data]
struct Data<D: Driver> {
    shared: Revoker,
    /// `None` for a process's queue.
    notifier: Option<Attachment>,
    #[pin]
    driver: D::Cq,
}

impl<D: Driver> Data<D> {
    /// The shared part of a queue of the kernel.
    fn kernel(&self) -> Option<&Arc<Shared>> {
        self.notifier.as_ref().map(|_| &self.shared.0)
    }
}

type Slot<D> = Object<bindings::ib_cq, Data<D>>;

/// Borrows the driver's data of a queue, and its shared part if it is the kernel's.
///
/// # Safety
///
/// `raw` must be a completion queue of a device of `D` that exists during `'a`.
pub(super) unsafe fn data<'a, D: Driver>(
    raw: *mut bindings::ib_cq,
) -> (&'a D::Cq, Option<&'a Arc<Shared>>) {
    // SAFETY: `create_cq` has initialised it.
    let data = unsafe { Slot::<D>::data(raw) };
    (&data.driver, data.kernel())
}

/// # Safety
///
/// As for [`data`].
unsafe fn poll_driver<D: Driver>(raw: *mut bindings::ib_cq, completions: &mut Completions<'_>) {
    // SAFETY: Same requirements.
    unsafe { data::<D>(raw) }.0.poll(completions);
}

/// Waits until the core has passed on the completions that it has polled. May sleep.
///
/// # Safety
///
/// `raw` must be a live queue of the kernel, which its consumer has finished creating.
pub(super) unsafe fn wait_for_handlers(raw: *mut bindings::ib_cq) {
    // SAFETY: By the safety requirements. The context says which member of the union is in use.
    unsafe {
        match (*raw).poll_ctx {
            // A queue from `ib_create_cq` has this value too, and RDS and SMC poll it in a tasklet.
            // Expedited, since a controller destroys a queue pair for each CPU, one after another.
            bindings::ib_poll_context_IB_POLL_SOFTIRQ => {
                kernel::bindings::synchronize_rcu_expedited();
            }
            bindings::ib_poll_context_IB_POLL_WORKQUEUE
            | bindings::ib_poll_context_IB_POLL_UNBOUND_WORKQUEUE => {
                kernel::bindings::flush_work((&raw mut (*raw).__bindgen_anon_1.work).cast());
            }
            // The consumer polls it itself.
            _ => {}
        }
    }
}

pub(super) fn install<D: Driver>(ops: &mut bindings::ib_device_ops) {
    ops.size_ib_cq = Slot::<D>::SIZE;
    // `create_user_cq` is left out: it would let a process bring its own buffer.
    ops.create_cq = Some(create_cq::<D>);
    ops.pre_destroy_cq = Some(pre_destroy_cq::<D>);
    ops.destroy_cq = Some(destroy_cq::<D>);
    ops.poll_cq = Some(poll_cq::<D>);
    ops.req_notify_cq = Some(req_notify_cq::<D>);
    if D::Cq::HAS_MODERATE {
        ops.modify_cq = Some(modify_cq::<D>);
    }
    if D::Cq::HAS_RESIZE {
        ops.resize_user_cq = Some(resize_user_cq::<D>);
    }
}

/// Tells the core the size of a new or resized queue, which was `asked` to hold so many entries.
///
/// # Safety
///
/// `raw` must be valid, and its size the running callback's to set.
unsafe fn set_size<D: Driver>(raw: *mut bindings::ib_cq, cq: &D::Cq, asked: u32) -> Result {
    let entries = Some(cq.entries()).filter(|&entries| entries >= asked);
    let entries = c_int::try_from(entries.ok_or(EINVAL)?)?;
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
        let (attributes, device) = unsafe { (&*attributes, device::shared::<D>((*raw).device)) };
        let (dev, entries, vector) = (device.dev(), attributes.cqe, attributes.comp_vector);
        device.check_limit("cqe", entries, device.limits.cq_entries)?;
        let vectors = u32::from(device.limits.completion_vectors.get());
        device.check_limit("comp_vector", vector, vectors - 1)?;
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?;
        // Only a provider can read time stamps, and its ring tells the driver that it wants them.
        let offered = match user.is_some() && device.limits.clock_khz != 0 {
            true => bindings::ib_uverbs_ex_create_cq_flags_IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION,
            false => 0,
        };
        if attributes.flags & !offered != 0 {
            return Err(refuse!(
                dev,
                EOPNOTSUPP,
                "a CQ's flags are {:#x}",
                attributes.flags
            ));
        }
        let shared = Shared::new(user.is_some())?;
        let attach = || {
            let task = shared.clone();
            // SAFETY: `Data` drops it, and unregistering the device waits for every queue to go.
            unsafe { shared.notifier.attach_unbound(move || task.notify()) }
        };
        let notifier = user.is_none().then(attach).transpose()?;
        let init = Init {
            entries,
            vector,
            handle: Handle(shared.clone()),
        };
        let cq = try_pin_init!(Data::<D> {
            shared: Revoker(shared),
            notifier,
            driver <- D::Cq::create(&device.driver, init, user),
        });
        let finish = |new: &Data<D>| {
            // SAFETY: The core reads the size from the new queue.
            unsafe { set_size::<D>(raw, &new.driver, entries) }?;
            udata.respond(|| new.driver.response())?;
            // SAFETY: Nothing fails from here on, so the core calls `destroy_cq` before it frees the
            // queue. That revokes both first.
            unsafe {
                new.shared
                    .0
                    .set_driver(new.kernel().map(|_| (raw, poll_driver::<D> as PollFn)));
                new.shared.0.raw.publish(raw);
            }
            Ok(())
        };
        // SAFETY: The core allocated `size_ib_cq` bytes, and calls `destroy_cq`.
        unsafe { Slot::<D>::create(raw, cq, finish) }
    })
}

/// `ib_free_cq` stops the queue's poller before it destroys the queue. A completion event in
/// between would start it again. Nor does it wait for the end of a poll in a softirq, which still
/// arms the queue after it has declared itself complete.
///
/// # Safety
///
/// Only the core may call this, as `pre_destroy_cq` of a device of `D`.
unsafe extern "C" fn pre_destroy_cq<D: Driver>(raw: *mut bindings::ib_cq) -> c_int {
    // SAFETY: The core passes a live queue.
    unsafe { Slot::<D>::data(raw) }.shared.0.raw.revoke();
    // SAFETY: Only `ib_free_cq` calls this, so `ib_alloc_cq` has set the context, and for this one
    // initialised the poller. It is left enabled, as `ib_free_cq` expects.
    unsafe {
        if (*raw).poll_ctx == bindings::ib_poll_context_IB_POLL_SOFTIRQ {
            let poller = (&raw mut (*raw).__bindgen_anon_1.iop).cast();
            bindings::irq_poll_disable(poller);
            kernel::bindings::synchronize_rcu_expedited();
            bindings::irq_poll_enable(poller);
        }
    }
    0
}

/// # Safety
///
/// Only the core may call this, as `destroy_cq` of a device of `D`.
unsafe extern "C" fn destroy_cq<D: Driver>(
    raw: *mut bindings::ib_cq,
    udata: *mut bindings::ib_udata,
) -> c_int {
    from_result(|| {
        // SAFETY: The core passes this call's buffers. They are empty, so that this cannot fail,
        // when the core destroys a queue of its own accord.
        unsafe { Udata::new(udata) }.unused()?;
        // SAFETY: This is the core's last use of the queue. Handles and queue pairs borrow the data
        // until they are cut off, which must thus come before the drop takes it exclusively.
        unsafe {
            Slot::<D>::data(raw).shared.revoke();
            Slot::<D>::destroy(raw);
        }
        Ok(0)
    })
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
    let ((_, kernel), slots) = unsafe {
        (
            data::<D>(raw),
            core::slice::from_raw_parts_mut(slots.cast(), room),
        )
    };
    // CAST: It fills no more than `room`, which was a `c_int`.
    from_result(|| Ok(kernel.ok_or(EINVAL)?.poll(slots) as c_int))
}

/// # Safety
///
/// Only the core may call this, as `req_notify_cq` of a device of `D`.
unsafe extern "C" fn req_notify_cq<D: Driver>(
    raw: *mut bindings::ib_cq,
    flags: bindings::ib_cq_notify_flags,
) -> c_int {
    // SAFETY: The consumer passes a live queue.
    let (cq, kernel) = unsafe { data::<D>(raw) };
    let arm = match flags & bindings::ib_cq_notify_flags_IB_CQ_SOLICITED_MASK {
        bindings::ib_cq_notify_flags_IB_CQ_SOLICITED => Arm::Solicited,
        _ => Arm::Next,
    };
    let report = flags & bindings::ib_cq_notify_flags_IB_CQ_REPORT_MISSED_EVENTS != 0;
    from_result(|| Ok((kernel.ok_or(EINVAL)?.arm(|| cq.arm(arm)) && report).into()))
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
        let ((cq, _), udata, device) = unsafe {
            (
                data::<D>(raw),
                Udata::new(udata),
                device::shared::<D>((*raw).device),
            )
        };
        device.check_limit("cqe", entries, device.limits.cq_entries)?;
        // SAFETY: The call works on `raw`.
        let user = unsafe { udata.user() }?.ok_or(EINVAL)?;
        udata.respond(|| ())?;
        cq.resize(entries, user)?;
        // SAFETY: The core reads the new size from the queue.
        unsafe { set_size::<D>(raw, cq, entries) }.map(|()| 0)
    })
}
