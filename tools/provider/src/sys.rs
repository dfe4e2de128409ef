// SPDX-License-Identifier: MIT
//! What bindgen makes of libibverbs' `driver.h`.

#![allow(dead_code, missing_docs, nonstandard_style, unsafe_op_in_unsafe_fn)]
#![allow(clippy::all, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/bindings.rs"));

extern "C" {
    #[link_name = concat!("verbs_register_driver_", env!("IBVERBS_PABI_VERSION"))]
    pub fn verbs_register_driver(ops: *const verbs_device_ops);
}
