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
use crate::{bindings, log::refuse};
use kernel::{device::Device, error::from_result, prelude::*, sync::SpinLockIrq};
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

    /// Numbers the outstanding receives anew from the first index, and gives each to `write`.
    fn restore(&mut self, write: impl FnMut(&Receive<'_>) -> Result) -> Result;
}

/// Posts each request of a list with `post`, which gives the next, and rings the doorbell once.
/// Returns the status, and whether the device has lost the queue.
///
/// # Safety
///
/// `refused` must be valid for writes.
unsafe fn post_list<T: Table, Q, W>(
    queue: Option<(&SpinLockIrq<T>, &Q)>,
    (mut wr, refused): (*const W, *mut *const W),
    mut post: impl FnMut(&mut T, &Q, *const W) -> Result<*const W>,
    ring_doorbell: impl FnOnce(&Q, u32),
) -> (c_int, bool) {
    // A process's queue has neither table nor ring here.
    let Some((table, queue)) = queue else {
        // SAFETY: By the safety requirements.
        unsafe { refused.write(wr) };
        return (EINVAL.to_errno(), false);
    };
    let mut table = table.lock();
    let first = table.producer();
    let status = from_result(|| {
        while !wr.is_null() {
            // SAFETY: By the safety requirements.
            wr = post(&mut table, queue, wr).inspect_err(|_| unsafe { refused.write(wr) })?;
        }
        Ok(0)
    });
    if let Some(producer) = table.producer().filter(|&now| Some(now) != first) {
        ring_doorbell(queue, producer);
    }
    (status, first.is_none())
}

/// # Safety
///
/// `list` must be the first request and the `bad_wr` that a consumer posts to `queue`,
/// which belongs to a queue pair of type `kind` on a device of `D`.
pub(super) unsafe fn post_sends<D: Driver, Q: SendQueue<D>>(
    dev: &Device,
    queue: Option<(&SpinLockIrq<InOrder>, &Q)>,
    (kind, signal_all): (qp::Type, bool),
    list: (
        *const bindings::ib_send_wr,
        *mut *const bindings::ib_send_wr,
    ),
) -> (c_int, bool) {
    let post = |table: &mut InOrder, queue: &Q, raw: *const bindings::ib_send_wr| {
        table.next_tag(&[]).map_err(|refusal| refusal.log(dev))?;
        // SAFETY: It is one of the consumer's list. Any bytes in the union make a `u64`.
        let (request, wr_id, next) = unsafe {
            let request = wr::Send::<D>::from_raw(dev, raw, kind, signal_all)?;
            (request, (*raw).__bindgen_anon_1.wr_id, (*raw).next)
        };
        if let Some(index) = table.producer() {
            queue.write(index, &request)?;
        }
        let (opcode, length) = (request.operation.opcode(), request.length());
        table.push(Request::send(wr_id, opcode, length, request.signaled), &[]);
        Ok(next.cast_const())
    };
    // SAFETY: By the safety requirements.
    unsafe { post_list(queue, list, post, Q::ring_doorbell) }
}

/// # Safety
///
/// `list` must be the first request and the `bad_wr` that a consumer posts to `queue`.
pub(super) unsafe fn post_receives<T: Table, Q: ReceiveQueue>(
    dev: &Device,
    queue: Option<(&SpinLockIrq<T>, &Q)>,
    list: (
        *const bindings::ib_recv_wr,
        *mut *const bindings::ib_recv_wr,
    ),
) -> (c_int, bool) {
    let post = |table: &mut T, queue: &Q, raw: *const bindings::ib_recv_wr| {
        // SAFETY: It is one of the consumer's list. Any bytes in the union make a `u64`.
        let (sges, wr_id, next) = unsafe {
            let sges = wr::sges(dev, (*raw).sg_list, (*raw).num_sge)?;
            (sges, (*raw).__bindgen_anon_1.wr_id, (*raw).next)
        };
        let tag = table.next_tag(sges).map_err(|refusal| refusal.log(dev))?;
        if let Some(index) = table.producer() {
            queue.write(&Receive { index, tag, sges })?;
        }
        table.push(Request::receive(wr_id, sges), sges);
        Ok(next.cast_const())
    };
    // SAFETY: By the safety requirements.
    unsafe { post_list(queue, list, post, Q::ring_doorbell) }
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
