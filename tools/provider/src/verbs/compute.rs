// SPDX-License-Identifier: MIT
//! The functions of `scenicdv.h` for stream compute units (§15) and completion counters (§16).

use std::ffi::{c_int, c_uint};

use scenic_abi::command::qp::CompletionCounts;
use scenic_abi::image::OperatorName;
use scenic_abi::uverbs::{
    ModifyQpMask, ModifyQpRequest, Offers, UnitOperation, UnitRequest, UnitResponse,
};
use scenic_abi::wqe::{Remote, SendOpcode};

use super::direct::{our_context, our_qp};
use super::qp::control as qp;
use super::{method, post};
use crate::error::{ensure, status, Result, EINVAL, EOPNOTSUPP};
use crate::queue::Request;
use crate::sys;

/// `struct scenicdv_scu`.
#[repr(C)]
pub struct Scu {
    operator: OperatorName,
    version: u32,
    holder: u32,
    qps: u32,
    send_credits: u32,
    receive_credits: u32,
    reserved: u32,
    sent_bytes: u64,
    received_bytes: u64,
    refusals: u64,
}

/// # Safety
///
/// `context` must be a live context.
unsafe fn call(
    context: *mut sys::ibv_context,
    operation: UnitOperation,
    unit: c_uint,
    (register, value): (c_uint, u64),
) -> Result<UnitResponse> {
    let request = UnitRequest {
        operation: operation.raw(),
        unit,
        register,
        reserved: 0,
        value,
    };
    // SAFETY: By this function's contract.
    method::call(unsafe { our_context(context) }?.device(), &request)
}

/// # Safety
///
/// `context` must be a live context.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_scu_count(context: *mut sys::ibv_context) -> c_uint {
    // SAFETY: By this function's contract.
    let limits = unsafe { our_context(context) }.and_then(|ours| ours.status().limits());
    limits.map_or(0, |limits| limits.compute_units)
}

/// # Safety
///
/// `context` must be a live context, and `out` writable.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_query_scu(
    context: *mut sys::ibv_context,
    unit: c_uint,
    out: *mut Scu,
) -> c_int {
    // SAFETY: By this function's contract.
    status(|| unsafe {
        let UnitResponse { holder, status, .. } =
            call(context, UnitOperation::Query, unit, (0, 0))?;
        out.write(Scu {
            operator: status.operator,
            version: status.version,
            holder,
            qps: status.qps,
            send_credits: status.send_credits,
            receive_credits: status.receive_credits,
            reserved: 0,
            sent_bytes: status.sent_bytes,
            received_bytes: status.received_bytes,
            refusals: status.refusals,
        });
        Ok(())
    })
}

/// # Safety
///
/// `context` must be a live context.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_claim_scu(context: *mut sys::ibv_context, unit: c_uint) -> c_int {
    // SAFETY: By this function's contract.
    status(|| unsafe { call(context, UnitOperation::Claim, unit, (0, 0)) }.map(drop))
}

/// # Safety
///
/// `context` must be a live context.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_release_scu(
    context: *mut sys::ibv_context,
    unit: c_uint,
) -> c_int {
    // SAFETY: By this function's contract.
    status(|| unsafe { call(context, UnitOperation::Release, unit, (0, 0)) }.map(drop))
}

/// # Safety
///
/// `context` must be a live context, and `value` writable.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_read_scu(
    context: *mut sys::ibv_context,
    unit: c_uint,
    register: c_uint,
    value: *mut u64,
) -> c_int {
    // SAFETY: By this function's contract.
    status(|| unsafe {
        call(context, UnitOperation::Read, unit, (register, 0))
            .map(|reply| value.write(reply.value))
    })
}

/// # Safety
///
/// `context` must be a live context.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_write_scu(
    context: *mut sys::ibv_context,
    unit: c_uint,
    register: c_uint,
    value: u64,
) -> c_int {
    // SAFETY: By this function's contract.
    status(|| unsafe { call(context, UnitOperation::Write, unit, (register, value)) }.map(drop))
}

/// # Safety
///
/// `qp` must be a live QP.
unsafe fn attach(qp: *mut sys::ibv_qp, mask: ModifyQpMask, units: u32) -> c_int {
    let request = ModifyQpRequest {
        mask,
        units,
        ..Default::default()
    };
    // SAFETY: By this function's contract, and the QP is used as ours only once it is known to be.
    status(|| unsafe { our_qp(qp).and_then(|_| qp::set_extras(qp, request)) })
}

/// # Safety
///
/// `qp` must be a live QP.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_attach_scus(qp: *mut sys::ibv_qp, units: u32) -> c_int {
    // SAFETY: By this function's contract.
    unsafe { attach(qp, ModifyQpMask::UNITS, units) }
}

/// # Safety
///
/// `qp` must be a live QP.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_share_scus(qp: *mut sys::ibv_qp, units: u32) -> c_int {
    // SAFETY: By this function's contract.
    unsafe { attach(qp, ModifyQpMask::SHARED_UNITS, units) }
}

/// # Safety
///
/// `qp` must be a live QP, and `region` null or a live region.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_set_counters(
    qp: *mut sys::ibv_qp,
    region: *const sys::ibv_mr,
    counters: *mut CompletionCounts,
) -> c_int {
    // SAFETY: As above.
    status(|| unsafe {
        let request = ModifyQpRequest {
            mask: ModifyQpMask::COUNTERS,
            counters_key: region.as_ref().map_or(0, |region| region.lkey),
            counters_address: counters as u64,
            ..Default::default()
        };
        our_qp(qp).and_then(|_| qp::set_extras(qp, request))
    })
}

/// # Safety
///
/// `qp` must be a live QP, and `word` readable.
#[no_mangle]
pub unsafe extern "C" fn scenicdv_post_wait(
    qp: *mut sys::ibv_qp,
    wr_id: u64,
    flags: c_uint,
    word: *const sys::ibv_sge,
    count: u64,
) -> c_int {
    let request = Request {
        opcode: SendOpcode::Wait,
        data: 0,
        operands: Remote {
            operand: count,
            ..Remote::default()
        }
        .into(),
    };
    // SAFETY: As above.
    status(|| unsafe {
        let (ours, limits) = (our_qp(qp)?, our_context((*qp).context)?.status().limits());
        // A dead card offers nothing, and its requests are flushed.
        let is_offered = limits.map_or(true, |limits| limits.offers.contains(Offers::COUNTING));
        ensure(is_offered && (*qp).qp_type == sys::IBV_QPT_RC, EOPNOTSUPP)?;
        let is_word = (*word).length as usize == size_of::<u64>();
        ensure(is_word && post::has_reached(qp, sys::IBV_QPS_RTS), EINVAL)?;

        let mut batch = ours.queues.sends.batch();
        let mut encoder = batch.encoder()?;
        post::add_segments(&mut encoder, word, 1)?;
        request.finish(encoder, ours.send_flags(flags));
        batch.push(wr_id);
        batch.commit_sends();
        Ok(())
    })
}
