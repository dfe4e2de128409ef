// SPDX-License-Identifier: GPL-2.0

//! The kernel's work queues: each request, from when it is posted until its consumer has polled it.
//!
//! Consumers call through the `wr_id` of a completion, and free a request once it or a later one of
//! its queue has completed. So these tables, and no driver, decide what is reported. A request's
//! entry also holds its outcome, so a device's ring of completions can be emptied at any time.

mod in_order;
mod request;
mod tagged;
#[cfg(kext_kunit)]
mod tests;

pub(super) use in_order::{InOrder, OnLoss};
pub(super) use tagged::{FinishedTags, Tagged};

use super::{
    qp,
    wr::{self, Receive, ReceiveQueue, SendQueue, Sge},
    Driver,
};
use crate::{bindings, log::refuse, sync::SpinLockIrq};
use kernel::{device::Device, error::from_result, prelude::*};
use request::Request;

/// Why a table takes no request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// The queue pair's state does not allow it.
    Closed,
    Full,
    /// It has more entries in its buffer than the table can keep.
    TooManySges,
}

impl Refusal {
    fn log(self, dev: &Device) -> Error {
        match self {
            Self::Closed => refuse!(dev, EINVAL, "qp_state does not allow posting"),
            Self::Full => refuse!(dev, ENOMEM, "the work queue is full"),
            Self::TooManySges => refuse!(dev, EINVAL, "num_sge is above the queue's limit"),
        }
    }
}

/// What the two kinds of table share.
pub(super) trait Table: Unpin {
    /// The device's index for the next request, or `None` while it does not have the queue.
    fn producer(&self) -> Option<u32>;

    /// The tag of the next request, whose buffer is `sges`.
    fn next_tag(&self, sges: &[Sge]) -> Result<u32, Refusal>;

    /// Enters the request that [`Table::next_tag`] has just allowed.
    fn push(&mut self, request: Request, sges: &[Sge]);

    /// Whether a request like that of a drain can be entered although it has been refused. The queue
    /// is then lost. The core would go on without its drain, and consumers would free their requests.
    fn admit_drain(&mut self) -> bool {
        false
    }

    /// Numbers the outstanding receives anew from the first index, and gives each to `write`.
    fn restore(&mut self, write: impl FnMut(&Receive<'_>) -> Result) -> Result;
}

/// Has `write` put `request` in the driver's ring, at an index and with a tag, and then enters it.
fn post_one(
    dev: &Device,
    table: &mut impl Table,
    request: Request,
    sges: &[Sge],
    write: impl FnOnce(u32, u32) -> Result,
) -> Result {
    let tag = table.next_tag(sges).map_err(|refusal| refusal.log(dev));
    let written = tag.and_then(|tag| table.producer().map_or(Ok(()), |index| write(index, tag)));
    match written {
        Ok(()) => table.push(request, sges),
        Err(_) if request.may_be_drain() && table.admit_drain() => table.push(request, &[]),
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Posts each request of a list with `post`, which gives the next, and rings the doorbell once.
/// Returns the status, and whether the device has lost the queue.
///
/// # Safety
///
/// `refused` must be valid for writes.
unsafe fn post_list<T: Table, W>(
    table: Option<&SpinLockIrq<T>>,
    (mut wr, refused): (*const W, *mut *const W),
    mut post: impl FnMut(&mut T, *const W) -> Result<*const W>,
    ring_doorbell: impl FnOnce(u32),
) -> (c_int, bool) {
    // A process's queue has no table.
    let Some(mut table) = table.map(|table| table.lock()) else {
        // SAFETY: By the safety requirements.
        unsafe { refused.write(wr) };
        return (EINVAL.to_errno(), false);
    };
    let first = table.producer();
    let status = from_result(|| {
        while !wr.is_null() {
            // SAFETY: By the safety requirements.
            wr = post(&mut table, wr).inspect_err(|_| unsafe { refused.write(wr) })?;
        }
        Ok(0)
    });
    let last = table.producer();
    if let Some(producer) = last.filter(|_| last != first) {
        ring_doorbell(producer);
    }
    (status, last.is_none())
}

/// # Safety
///
/// `list` must be the first request and the `bad_wr` that a consumer posts to the queue of `table`,
/// which belongs to a queue pair of type `kind` on a device of `D`.
pub(super) unsafe fn post_sends<D: Driver>(
    dev: &Device,
    table: Option<&SpinLockIrq<InOrder>>,
    queue: Option<&impl SendQueue<D>>,
    (kind, signal_all): (qp::Type, bool),
    list: (
        *const bindings::ib_send_wr,
        *mut *const bindings::ib_send_wr,
    ),
) -> (c_int, bool) {
    let post = |table: &mut InOrder, raw: *const bindings::ib_send_wr| {
        // SAFETY: It is one of the consumer's list. Any bytes in the union make a `u64`.
        let (send, wr_id, next) = unsafe {
            let send = wr::Send::<D>::from_raw(dev, raw, kind, signal_all)?;
            (send, (*raw).__bindgen_anon_1.wr_id, (*raw).next)
        };
        let request = Request::send(wr_id, send.operation.opcode(), send.length(), send.signaled);
        let write = |index, _| queue.ok_or(EINVAL)?.write(index, &send);
        post_one(dev, table, request, &[], write).map(|()| next.cast_const())
    };
    let ring = |producer| queue.into_iter().for_each(|it| it.ring_doorbell(producer));
    // SAFETY: By the safety requirements.
    unsafe { post_list(table, list, post, ring) }
}

/// # Safety
///
/// `list` must be the first request and the `bad_wr` that a consumer posts to the queue of `table`.
pub(super) unsafe fn post_receives<T: Table>(
    dev: &Device,
    table: Option<&SpinLockIrq<T>>,
    queue: Option<&impl ReceiveQueue>,
    list: (
        *const bindings::ib_recv_wr,
        *mut *const bindings::ib_recv_wr,
    ),
) -> (c_int, bool) {
    let post = |table: &mut T, raw: *const bindings::ib_recv_wr| {
        // SAFETY: It is one of the consumer's list. Any bytes in the union make a `u64`.
        let (sges, wr_id, next) = unsafe {
            let sges = wr::sges(dev, (*raw).sg_list, (*raw).num_sge)?;
            (sges, (*raw).__bindgen_anon_1.wr_id, (*raw).next)
        };
        let write = |index, tag| queue.ok_or(EINVAL)?.write(&Receive { index, tag, sges });
        post_one(dev, table, Request::receive(wr_id, sges), sges, write).map(|()| next.cast_const())
    };
    let ring = |producer| queue.into_iter().for_each(|it| it.ring_doorbell(producer));
    // SAFETY: By the safety requirements.
    unsafe { post_list(table, list, post, ring) }
}

/// Posts the outstanding receives of `table` again, to a device that had lost the queue.
pub(super) fn restore<T: Table>(table: &SpinLockIrq<T>, queue: &impl ReceiveQueue) -> Result {
    let mut table = table.lock();
    table.restore(|request| queue.write(request))?;
    if let Some(producer) = table.producer() {
        queue.ring_doorbell(producer);
    }
    Ok(())
}
