// SPDX-License-Identifier: MIT
//! Address handles. The kernel resolves the path, and each datagram's WQE carries a copy (§8.2).

use std::ffi::c_int;

use scenic_abi::command::qp::MULTICAST_QP;
use scenic_abi::uverbs::AhResponse;
use scenic_abi::wqe::{AddressVector, Datagram};

use super::command::{command, Buffer};
use super::object::Object;
use crate::error::{ensure, pointer, Result, EINVAL};
use crate::queue::Destination;
use crate::sys;

struct Address(AddressVector);

impl Object for Address {
    type Base = sys::ibv_ah;
}

/// # Safety
///
/// `ah` must be null or a live address handle of ours.
#[inline]
pub unsafe fn destination(ah: *mut sys::ibv_ah, qp: u32, qkey: u32) -> Result<Destination> {
    ensure(!ah.is_null(), EINVAL)?;
    // SAFETY: By this function's contract.
    let Address(path) = unsafe { Address::of(ah) };
    Ok(Destination {
        path: *path,
        peer: Datagram {
            // Other adapters ignore the bits above a number's 24.
            qp: qp & MULTICAST_QP,
            qkey,
            ..Datagram::default()
        },
    })
}

pub unsafe extern "C" fn create(
    pd: *mut sys::ibv_pd,
    attributes: *mut sys::ibv_ah_attr,
) -> *mut sys::ibv_ah {
    pointer(|| {
        Address::create(|ah| {
            let mut response = Buffer::new(AhResponse::default());
            // SAFETY: The verbs contract.
            unsafe { command!(ibv_cmd_create_ah(pd, ah, attributes; response)) }?;
            Ok(Address(response.driver.address))
        })
    })
}

pub unsafe extern "C" fn destroy(ah: *mut sys::ibv_ah) -> c_int {
    // SAFETY: The verbs contract.
    unsafe { Address::destroy(ah, sys::ibv_cmd_destroy_ah) }
}
