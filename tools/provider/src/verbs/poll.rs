// SPDX-License-Identifier: MIT
//! Arming and polling, classic and extended.

use std::ffi::c_int;

use scenic_abi::cqe::{CompletionFlags, Cqe};

use super::cq::{Completion, Cq, Poll};
use super::object::Object;
use crate::error::{ensure, status, Result, EINVAL, ENOENT};
use crate::queue::CqGuard;
use crate::sys;

/// RoCE has no service level. In its place mlx5 reports a datagram's IP version so, and UCX drops
/// every IPv4 datagram that is not marked like that.
const SL_FOR_IPV6: u8 = 1;
const SL_FOR_IPV4: u8 = 2;

/// The verbs' flags and service level for each combination of the five lowest of our flags.
const FLAGS_AND_SL: [(u32, u8); 32] = {
    let mut table = [(0, 0); 32];
    let mut bits = 0;
    while bits < table.len() {
        let flags = CompletionFlags(bits as u16);
        table[bits] = (
            (flags.contains(CompletionFlags::IMMEDIATE) as u32 * sys::IBV_WC_WITH_IMM)
                | (flags.contains(CompletionFlags::INVALIDATED) as u32 * sys::IBV_WC_WITH_INV)
                | (flags.contains(CompletionFlags::NETWORK_HEADER) as u32 * sys::IBV_WC_GRH),
            (flags.contains(CompletionFlags::IPV4) as u8 * SL_FOR_IPV4)
                | (flags.contains(CompletionFlags::IPV6) as u8 * SL_FOR_IPV6),
        );
        bits += 1;
    }
    table
};

/// The card's kinds and statuses have the values of the verbs (§6.2).
#[inline]
fn work_completion(wr_id: u64, cqe: &Cqe) -> sys::ibv_wc {
    let (wc_flags, sl) = FLAGS_AND_SL[usize::from(cqe.flags.0) % FLAGS_AND_SL.len()];
    sys::ibv_wc {
        wr_id,
        status: cqe.status.into(),
        opcode: cqe.kind.into(),
        vendor_err: 0,
        byte_len: cqe.length,
        __bindgen_anon_1: sys::ibv_wc__bindgen_ty_1 { imm_data: cqe.data },
        qp_num: cqe.qp,
        src_qp: cqe.source,
        wc_flags,
        pkey_index: 0,
        slid: 0,
        sl,
        dlid_path_bits: 0,
    }
}

pub unsafe extern "C" fn arm(cq: *mut sys::ibv_cq, solicited_only: c_int) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe { Cq::of(cq) }.queue.arm(solicited_only != 0))
}

pub unsafe extern "C" fn poll(
    cq: *mut sys::ibv_cq,
    room: c_int,
    mut output: *mut sys::ibv_wc,
) -> c_int {
    // SAFETY: The verbs contract.
    let mut guard = unsafe { Cq::of(cq) }.queue.lock();
    let taken = guard.take(room.try_into().unwrap_or(0), move |wr_id, cqe, _| {
        // SAFETY: This runs at most `room` times, and `output` has that many elements.
        unsafe { output.write(work_completion(wr_id, cqe)) };
        output = output.wrapping_add(1);
    });
    taken.map_or_else(|errno| -errno.report(), |count| count as c_int)
}

/// Takes a completion, and publishes the fields that the application reads without a call.
///
/// # Safety
///
/// `guard` must be that of `cq`.
#[inline]
unsafe fn advance(cq: *mut sys::ibv_cq_ex, guard: &mut CqGuard<'_>) -> Result<Completion> {
    let mut taken = None;
    guard.take(1, |wr_id, cqe, timestamp| {
        let wc = work_completion(wr_id, cqe);
        taken = Some(Completion { wc, timestamp });
    })?;
    let completion @ Completion { wc, .. } = taken.ok_or(ENOENT)?;
    // SAFETY: The CQ's lock protects these fields.
    unsafe { ((*cq).wr_id, (*cq).status) = (wc.wr_id, wc.status) };
    Ok(completion)
}

/// Runs a step of an extended poll. An empty queue is no failure, and leaves `errno` alone.
#[inline]
fn poll_status(step: impl FnOnce() -> Result) -> c_int {
    match step() {
        Ok(()) => 0,
        Err(ENOENT) => ENOENT.0,
        Err(errno) => errno.report(),
    }
}

unsafe extern "C" fn start(
    cq: *mut sys::ibv_cq_ex,
    attributes: *mut sys::ibv_poll_cq_attr,
) -> c_int {
    // SAFETY: The verbs contract. The CQ outlives the poll, and the guard holds its lock.
    poll_status(|| unsafe {
        ensure(
            attributes
                .as_ref()
                .is_none_or(|attributes| attributes.comp_mask == 0),
            EINVAL,
        )?;
        let ours = Cq::of(cq);
        let mut guard = ours.queue.lock();
        let current = advance(cq, &mut guard)?;
        ours.poll.put(Poll { guard, current });
        Ok(())
    })
}

unsafe extern "C" fn next(cq: *mut sys::ibv_cq_ex) -> c_int {
    // SAFETY: The verbs contract: this thread has started a poll.
    poll_status(|| unsafe {
        Cq::of(cq)
            .poll
            .with(|poll| advance(cq, &mut poll.guard).map(|next| poll.current = next))
    })
}

unsafe extern "C" fn end(cq: *mut sys::ibv_cq_ex) {
    // SAFETY: The verbs contract: this thread has started a poll.
    unsafe { Cq::of(cq).poll.take() };
}

/// Makes the function that reads a field of the current completion.
macro_rules! reader {
    ($type:ty, $($field:ident).+) => {{
        unsafe extern "C" fn read(cq: *mut sys::ibv_cq_ex) -> $type {
            // SAFETY: The verbs contract: this thread has started a poll. The members of the one
            // union are alike.
            unsafe { Cq::of(cq).poll.with(|poll| poll.current.$($field).+.into()) }
        }
        Some(read)
    }};
}

/// Fills in the functions of an extended CQ.
pub fn install(cq: &mut sys::ibv_cq_ex) {
    cq.start_poll = Some(start);
    cq.next_poll = Some(next);
    cq.end_poll = Some(end);
    cq.read_opcode = reader!(u32, wc.opcode);
    cq.read_vendor_err = reader!(u32, wc.vendor_err);
    cq.read_byte_len = reader!(u32, wc.byte_len);
    cq.read_imm_data = reader!(u32, wc.__bindgen_anon_1.imm_data);
    cq.read_qp_num = reader!(u32, wc.qp_num);
    cq.read_src_qp = reader!(u32, wc.src_qp);
    cq.read_wc_flags = reader!(u32, wc.wc_flags);
    cq.read_slid = reader!(u32, wc.slid);
    cq.read_sl = reader!(u8, wc.sl);
    cq.read_dlid_path_bits = reader!(u8, wc.dlid_path_bits);
    // The clock counts nanoseconds.
    cq.read_completion_ts = reader!(u64, timestamp);
    cq.read_completion_wallclock_ns = reader!(u64, timestamp);
}
