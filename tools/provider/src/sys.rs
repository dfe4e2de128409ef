// SPDX-License-Identifier: MIT
//! What bindgen makes of libibverbs' `driver.h`.
//!
//! All that differs between releases of rdma-core is here. A function that has gained an argument
//! keeps its older form, since the provider has no use for any of the new ones.

#![allow(dead_code, missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn)]
#![allow(clippy::all, clippy::undocumented_unsafe_blocks)]

mod generated {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

pub use generated::*;

extern "C" {
    #[link_name = concat!("verbs_register_driver_", env!("IBVERBS_PABI_VERSION"))]
    pub fn verbs_register_driver(ops: *const verbs_device_ops);
}

/// Permits buffers that a confidential guest shares with its host. Older releases have no such bit.
#[cfg(not(since_abi_65))]
pub const IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC: u32 = 0;

#[cfg(since_abi_57)]
pub unsafe fn ibv_cmd_get_context(
    context: *mut verbs_context,
    request: *mut ibv_get_context,
    request_size: usize,
    response: *mut ib_uverbs_get_context_resp,
    response_size: usize,
) -> std::ffi::c_int {
    let no_capabilities = std::ptr::null_mut();
    generated::ibv_cmd_get_context(
        context,
        request,
        request_size,
        no_capabilities,
        response,
        response_size,
    )
}

#[cfg(since_abi_59)]
pub unsafe fn ibv_cmd_create_cq_ex(
    context: *mut ibv_context,
    attributes: *const ibv_cq_init_attr_ex,
    cq: *mut verbs_cq,
    request: *mut ibv_create_cq_ex,
    request_size: usize,
    response: *mut ib_uverbs_ex_create_cq_resp,
    response_size: usize,
    flags: u32,
) -> std::ffi::c_int {
    // The ring is described in the driver's part of the request.
    let no_buffer = std::ptr::null_mut();
    generated::ibv_cmd_create_cq_ex(
        context,
        attributes,
        no_buffer,
        cq,
        request,
        request_size,
        response,
        response_size,
        flags,
    )
}

#[cfg(since_abi_64)]
pub unsafe fn ibv_cmd_create_qp_ex2(
    context: *mut ibv_context,
    qp: *mut verbs_qp,
    attributes: *mut ibv_qp_init_attr_ex,
    request: *mut ibv_create_qp_ex,
    request_size: usize,
    response: *mut ib_uverbs_ex_create_qp_resp,
    response_size: usize,
) -> std::ffi::c_int {
    let no_extras = std::ptr::null_mut();
    generated::ibv_cmd_create_qp_ex2(
        context,
        qp,
        attributes,
        request,
        request_size,
        response,
        response_size,
        no_extras,
    )
}
