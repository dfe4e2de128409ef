// SPDX-License-Identifier: MIT
//! Posting lists of work requests. Those before a bad one are posted, with one doorbell.

use std::ffi::c_int;
use std::slice;

use scenic_abi::doorbell::Slot;
use scenic_abi::memory::{key, key_index, key_variant, Access, WindowType};
use scenic_abi::wqe::{Bind, Segment, SendOpcode, MAX_INLINE, MAX_MESSAGE};

use super::address::destination;
use super::object::Object;
use super::qp::Qp;
use super::srq::Srq;
use crate::error::{ensure, status, Result, EINVAL};
use crate::memory::WqeEncoder;
use crate::queue::{Batch, Receives, Request};
use crate::sys;

/// Runs `post` on each request of a linked list, and reports the first that it refuses.
///
/// # Safety
///
/// The list must be valid, as linked by `next`, and `refused` writable.
#[inline]
unsafe fn each<W>(
    mut list: *mut W,
    refused: *mut *mut W,
    next: impl Fn(&W) -> *mut W,
    mut post: impl FnMut(&W) -> Result,
) -> c_int {
    // SAFETY: By this function's contract.
    while let Some(wr) = unsafe { list.as_ref() } {
        if let Err(errno) = post(wr) {
            // SAFETY: By this function's contract.
            unsafe { refused.write(list) };
            return errno.report();
        }
        list = next(wr);
    }
    0
}

/// Feeds the elements of a C array to `action`, until that fails.
///
/// # Safety
///
/// `first` must be readable for as many of the `count` elements as `action` accepts, and one more.
#[inline]
pub unsafe fn try_each<T: Copy>(
    first: *const T,
    count: usize,
    action: impl FnMut(T) -> Result,
) -> Result {
    // SAFETY: By this function's contract.
    let read = |position| unsafe { first.add(position).read() };
    (0..count).map(read).try_for_each(action)
}

/// # Safety
///
/// `list` must have `count` elements.
#[inline]
pub unsafe fn add_segments(
    encoder: &mut WqeEncoder<'_>,
    list: *const sys::ibv_sge,
    count: usize,
) -> Result {
    let add = |sys::ibv_sge { addr, length, lkey }| {
        Ok(encoder.segment(Segment {
            address: addr,
            length,
            key: lkey,
        })?)
    };
    // SAFETY: By this function's contract.
    unsafe { try_each(list, count, add) }
}

/// Adds the first `limit` bytes of a buffer that may be larger than the request can use.
///
/// # Safety
///
/// `list` must have `count` elements.
#[inline]
unsafe fn add_buffer(
    encoder: &mut WqeEncoder<'_>,
    list: *const sys::ibv_sge,
    count: usize,
    limit: u32,
) -> Result {
    let add = |sys::ibv_sge { addr, length, lkey }| {
        Ok(encoder.segment(Segment {
            address: addr,
            length: length.min(limit - encoder.length()),
            key: lkey,
        })?)
    };
    // SAFETY: By this function's contract.
    unsafe { try_each(list, count, add) }
}

/// # Safety
///
/// `data` must be readable for `length` bytes, if that many can be inline at all.
#[inline]
pub unsafe fn add_inline(encoder: &mut WqeEncoder<'_>, data: *const u8, length: usize) -> Result {
    ensure(length <= MAX_INLINE as usize, EINVAL)?;
    if length == 0 {
        return Ok(());
    }
    // SAFETY: By this function's contract.
    Ok(encoder.inline(unsafe { slice::from_raw_parts(data, length) })?)
}

#[inline]
fn count_of(num_sge: c_int) -> Result<usize> {
    num_sge.try_into().map_err(|_| EINVAL)
}

/// Whether the QP has come as far as `state`. libibverbs notes each state that it sets.
///
/// # Safety
///
/// `qp` must be valid.
#[inline]
pub unsafe fn has_reached(qp: *mut sys::ibv_qp, state: sys::ibv_qp_state) -> bool {
    // SAFETY: By this function's contract.
    unsafe { (*qp).state >= state }
}

/// The request that binds `window`, which takes only the variant of `new_key`.
///
/// # Safety
///
/// `window` and the region in `binding` must be valid or null.
pub unsafe fn bind_request(
    window: *const sys::ibv_mw,
    new_key: u32,
    binding: &sys::ibv_mw_bind_info,
) -> Result<Request> {
    // SAFETY: By this function's contract.
    let (window, region) = unsafe { (window.as_ref().ok_or(EINVAL)?, binding.mr.as_ref()) };
    // The other flags are hints, or concern regions.
    let access = Access(binding.mw_access_flags as u16 & Access::ALL.0);
    let window_type = match window.type_ {
        sys::IBV_MW_TYPE_1 => WindowType::One,
        _ => WindowType::Two,
    };
    let operands = Bind {
        window_key: key(key_index(window.rkey), key_variant(new_key)),
        region_key: region.map_or(0, |region| region.lkey),
        address: binding.addr,
        length: binding.length,
        access,
        window_type: window_type.raw(),
        ..Bind::default()
    };
    Ok(Request {
        opcode: SendOpcode::Bind,
        data: 0,
        operands: operands.into(),
    })
}

/// # Safety
///
/// `wr` must be valid for its opcode.
#[inline]
unsafe fn request_of(wr: &sys::ibv_send_wr) -> Result<Request> {
    use SendOpcode::*;

    // SAFETY: The opcode selects the members of the unions.
    unsafe {
        let data = || wr.__bindgen_anon_1.imm_data;
        let remote =
            |opcode, data| Request::remote(opcode, data, wr.wr.rdma.rkey, wr.wr.rdma.remote_addr);
        let atomic = &wr.wr.atomic;
        Ok(match wr.opcode {
            sys::IBV_WR_SEND => Request::plain(Send, 0),
            sys::IBV_WR_SEND_WITH_IMM => Request::plain(SendImmediate, data()),
            sys::IBV_WR_SEND_WITH_INV => Request::plain(SendInvalidate, data()),
            sys::IBV_WR_LOCAL_INV => Request::plain(Invalidate, data()),
            sys::IBV_WR_RDMA_WRITE => remote(Write, 0),
            sys::IBV_WR_RDMA_WRITE_WITH_IMM => remote(WriteImmediate, data()),
            sys::IBV_WR_RDMA_READ => remote(Read, 0),
            sys::IBV_WR_ATOMIC_CMP_AND_SWP => Request::atomic(
                CompareSwap,
                atomic.rkey,
                atomic.remote_addr,
                atomic.swap,
                atomic.compare_add,
            ),
            sys::IBV_WR_ATOMIC_FETCH_AND_ADD => Request::atomic(
                FetchAdd,
                atomic.rkey,
                atomic.remote_addr,
                atomic.compare_add,
                0,
            ),
            sys::IBV_WR_BIND_MW => {
                let bind = &wr.__bindgen_anon_2.bind_mw;
                bind_request(bind.mw, bind.rkey, &bind.bind_info)?
            }
            _ => return Err(EINVAL),
        })
    }
}

/// # Safety
///
/// The verbs contract holds for `wr`.
#[inline]
unsafe fn push_send(qp: &Qp, batch: &mut Batch<'_>, wr: &sys::ibv_send_wr) -> Result {
    let mut encoder = batch.encoder()?;
    // SAFETY: The verbs contract. Requests on a UD QP use the `ud` member.
    unsafe {
        let mut request = request_of(wr)?;
        qp.check_opcode(request.opcode)?;
        if qp.is_datagram {
            let to = destination(wr.wr.ud.ah, wr.wr.ud.remote_qpn, wr.wr.ud.remote_qkey)?;
            encoder.address(&to.path);
            request.operands = to.peer.into();
        }
        let count = if request.has_payload() {
            count_of(wr.num_sge)?
        } else {
            0
        };
        if wr.send_flags & sys::IBV_SEND_INLINE == 0 {
            if matches!(
                request.opcode,
                SendOpcode::CompareSwap | SendOpcode::FetchAdd
            ) {
                add_buffer(&mut encoder, wr.sg_list, count, u64::BITS / 8)?;
            } else {
                add_segments(&mut encoder, wr.sg_list, count)?;
            }
        } else if count != 0 {
            request.check_inline()?;
            try_each(wr.sg_list, count, |sge| {
                add_inline(&mut encoder, sge.addr as *const u8, sge.length as usize)
            })?;
        }
        request.finish(encoder, qp.send_flags(wr.send_flags));
    }
    batch.push(wr.wr_id);
    Ok(())
}

/// Posts the request on which latency depends: a lone SEND, WRITE or READ of one segment on a
/// connected QP. Anything else, errors too, is left untouched for [`send_list`].
///
/// # Safety
///
/// The verbs contract holds for `wr`.
#[inline(always)]
unsafe fn send_lone(qp: &Qp, wr: &sys::ibv_send_wr) -> Option<()> {
    let is_inline = wr.send_flags & sys::IBV_SEND_INLINE != 0;
    if !wr.next.is_null() || wr.num_sge != 1 || is_inline || qp.is_datagram {
        return None;
    }
    let remote = |opcode| {
        // SAFETY: These opcodes use the `rdma` member.
        let rdma = unsafe { wr.wr.rdma };
        Request::remote(opcode, 0, rdma.rkey, rdma.remote_addr)
    };
    let request = match wr.opcode {
        sys::IBV_WR_RDMA_WRITE => remote(SendOpcode::Write),
        sys::IBV_WR_SEND => Request::plain(SendOpcode::Send, 0),
        sys::IBV_WR_RDMA_READ if qp.opcodes.contains(SendOpcode::Read) => remote(SendOpcode::Read),
        _ => return None,
    };
    let encode = |mut encoder: WqeEncoder<'_>| {
        // SAFETY: The list has one element.
        unsafe { add_segments(&mut encoder, wr.sg_list, 1) }?;
        request.finish(encoder, qp.send_flags(wr.send_flags));
        Ok(())
    };
    qp.queues.sends.post_small(wr.wr_id, encode).ok()
}

/// Kept out of line, so that [`send_lone`] does not pay for its registers.
#[inline(never)]
unsafe extern "C" fn send_list(
    qp: *mut sys::ibv_qp,
    list: *mut sys::ibv_send_wr,
    refused: *mut *mut sys::ibv_send_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe {
        let ours = Qp::of(qp);
        let mut batch = ours.queues.sends.batch();
        let status = each(
            list,
            refused,
            |wr| wr.next,
            |wr| push_send(ours, &mut batch, wr),
        );
        batch.commit_sends();
        status
    }
}

pub unsafe extern "C" fn send(
    qp: *mut sys::ibv_qp,
    list: *mut sys::ibv_send_wr,
    refused: *mut *mut sys::ibv_send_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe {
        if !has_reached(qp, sys::IBV_QPS_RTS) {
            refused.write(list);
            return EINVAL.report();
        }
        match list.as_ref().and_then(|wr| send_lone(Qp::of(qp), wr)) {
            Some(()) => 0,
            None => send_list(qp, list, refused),
        }
    }
}

pub unsafe extern "C" fn receive(
    qp: *mut sys::ibv_qp,
    list: *mut sys::ibv_recv_wr,
    refused: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe {
        let mut batch = match &Qp::of(qp).queues.receives {
            Receives::Own(queue) if has_reached(qp, sys::IBV_QPS_INIT) => queue.batch(),
            _ => {
                refused.write(list);
                return EINVAL.report();
            }
        };
        let push = |wr: &sys::ibv_recv_wr| {
            let mut encoder = batch.encoder()?;
            add_buffer(&mut encoder, wr.sg_list, count_of(wr.num_sge)?, MAX_MESSAGE)?;
            encoder.finish_receive(0);
            batch.push(wr.wr_id);
            Ok(())
        };
        let status = each(list, refused, |wr| wr.next, push);
        batch.commit(Slot::Receive);
        status
    }
}

pub unsafe extern "C" fn shared_receive(
    srq: *mut sys::ibv_srq,
    list: *mut sys::ibv_recv_wr,
    refused: *mut *mut sys::ibv_recv_wr,
) -> c_int {
    // SAFETY: The verbs contract.
    unsafe {
        let mut batch = Srq::of(srq).0.batch();
        let push = |wr: &sys::ibv_recv_wr| {
            batch.push(wr.wr_id, |encoder| {
                add_buffer(encoder, wr.sg_list, count_of(wr.num_sge)?, MAX_MESSAGE)
            })
        };
        each(list, refused, |wr| wr.next, push)
    }
}

/// Binds a window of type 1, and chooses its new key.
pub unsafe extern "C" fn bind_window(
    qp: *mut sys::ibv_qp,
    window: *mut sys::ibv_mw,
    bind: *mut sys::ibv_mw_bind,
) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe {
        let (ours, bind, old_key) = (Qp::of(qp), &*bind, (*window).rkey);
        let new_key = key(key_index(old_key), key_variant(old_key).wrapping_add(1));
        let request = bind_request(window, new_key, &bind.bind_info)?;
        ensure(has_reached(qp, sys::IBV_QPS_RTS), EINVAL)?;
        ours.check_opcode(request.opcode)?;

        let mut batch = ours.queues.sends.batch();
        request.finish(batch.encoder()?, ours.send_flags(bind.send_flags));
        batch.push(bind.wr_id);
        batch.commit_sends();
        (*window).rkey = new_key;
        Ok(())
    })
}
