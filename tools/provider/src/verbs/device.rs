// SPDX-License-Identifier: MIT
//! Registration with libibverbs, and the opening of a device.

use std::ffi::{c_int, c_void};
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr;

use scenic_abi::registers::{DEVICE_ID, VENDOR_ID};
use scenic_abi::uverbs::ABI_VERSION;

use super::command::command;
use super::context::Context;
use super::object::Object;
use super::ops;
use crate::error::{check, pointer, Result};
use crate::sys;

/// Runs when libibverbs loads this library.
#[used]
#[link_section = ".init_array"]
static CONSTRUCTOR: extern "C" fn() = register;

/// A constant table that holds pointers.
struct Constant<T>(T);

// SAFETY: Nothing writes to the tables or through their pointers.
unsafe impl<T> Sync for Constant<T> {}

const fn match_entry(kind: u32, vendor: u16, device: u16) -> sys::verbs_match_ent {
    sys::verbs_match_ent {
        driver_data: ptr::null_mut(),
        u: sys::verbs_match_ent__bindgen_ty_1 { driver_id: 0 },
        vendor,
        device,
        kind: kind as u8,
    }
}

/// A driver outside the kernel's tree has no `rdma_driver_id`, so the PCI id identifies it.
static MATCHES: Constant<[sys::verbs_match_ent; 2]> = Constant([
    match_entry(sys::VERBS_MATCH_PCI, VENDOR_ID, DEVICE_ID),
    match_entry(sys::VERBS_MATCH_SENTINEL, 0, 0),
]);

static DRIVER: Constant<sys::verbs_device_ops> = Constant(sys::verbs_device_ops {
    name: c"scenic".as_ptr(),
    match_min_abi_version: ABI_VERSION,
    match_max_abi_version: ABI_VERSION,
    match_table: MATCHES.0.as_ptr(),
    static_providers: ptr::null_mut(),
    match_device: None,
    alloc_context: Some(open),
    import_context: Some(import),
    alloc_device: Some(alloc_device),
    uninit_device: Some(free_device),
});

extern "C" fn register() {
    // SAFETY: The tables are static, and libibverbs never unloads a provider.
    unsafe { sys::verbs_register_driver(&DRIVER.0) };
}

/// # Safety
///
/// `device` must be a live device, of any provider.
pub unsafe fn is_ours(device: *mut sys::ibv_device) -> bool {
    // SAFETY: Every device is the start of a `verbs_device`.
    let driver = unsafe { (*device.cast::<sys::verbs_device>()).ops };
    ptr::eq(driver, &DRIVER.0)
}

extern "C" fn alloc_device(_: *mut sys::verbs_sysfs_dev) -> *mut sys::verbs_device {
    Box::into_raw(Box::default())
}

unsafe extern "C" fn free_device(device: *mut sys::verbs_device) {
    // SAFETY: The device came from `alloc_device`, and its last reference is gone.
    drop(unsafe { Box::from_raw(device) });
}

/// Makes a context around `fd`, which it owns even if it fails. `set_up` makes it known to the kernel.
///
/// # Safety
///
/// The verbs contract.
unsafe fn start(
    device: *mut sys::ibv_device,
    fd: RawFd,
    set_up: impl FnOnce(*mut sys::verbs_context) -> Result,
) -> *mut sys::verbs_context {
    // SAFETY: `base` is an initialised context, and `fd` is open until it is uninitialised.
    let init = |base| unsafe {
        sys::verbs_set_ops(base, &ops::verbs());
        set_up(base)
            .and_then(|()| Context::new(BorrowedFd::borrow_raw(fd)))
            .inspect_err(|_| sys::verbs_uninit_context(base))
    };
    // SAFETY: The verbs contract. libibverbs allocates with `calloc`, and puts the base at the
    // offset that the null pointer stands for.
    pointer(|| unsafe {
        let (offset, driver) = (ptr::null_mut(), sys::RDMA_DRIVER_UNKNOWN);
        let memory = sys::_verbs_init_and_alloc_context(device, fd, Context::SIZE, offset, driver);
        Context::adopt(memory, init)
    })
}

unsafe extern "C" fn open(
    device: *mut sys::ibv_device,
    fd: c_int,
    _: *mut c_void,
) -> *mut sys::verbs_context {
    // SAFETY: The verbs contract; `start` passes an initialised context.
    unsafe { start(device, fd, |base| command!(ibv_cmd_get_context(base; _, _))) }
}

unsafe extern "C" fn import(device: *mut sys::ibv_device, fd: c_int) -> *mut sys::verbs_context {
    // SAFETY: The verbs contract; `start` passes an initialised context.
    unsafe {
        start(device, fd, |base| {
            check(sys::ibv_cmd_query_context(
                &raw mut (*base).context,
                ptr::null_mut(),
            ))
        })
    }
}
