// SPDX-License-Identifier: MIT
//! Protection domains, and parent domains, which add the application's allocator to one.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::Arc;

use scenic_abi::PAGE_SIZE;

use super::command::command;
use super::object::Object;
use crate::error::{check, ensure, pointer, status, Result, EBUSY, EINVAL, ENOMEM};
use crate::memory::{Allocator, Heap};
use crate::sys;

/// `IBV_ALLOCATOR_USE_DEFAULT`, which bindgen cannot express.
const USE_DEFAULT: usize = usize::MAX;

/// The allocator's `resource_type`: no driver id, and rings are our only resource.
const RING: u64 = 0;

#[derive(Default)]
pub struct Domain {
    pub heap: Arc<Heap>,
    /// In a parent domain, the heap of the PD that it wraps. Holding it keeps that PD busy.
    wrapped: Option<Arc<Heap>>,
}

impl Object for Domain {
    type Base = sys::ibv_pd;
}

/// The callbacks of a parent domain.
struct Callbacks {
    pd: *mut sys::ibv_pd,
    context: *mut c_void,
    alloc: unsafe extern "C" fn(*mut sys::ibv_pd, *mut c_void, usize, usize, u64) -> *mut c_void,
    free: unsafe extern "C" fn(*mut sys::ibv_pd, *mut c_void, *mut c_void, u64),
}

// SAFETY: Verbs may be called from any thread, so the callbacks must bear that.
unsafe impl Send for Callbacks {}
// SAFETY: As above.
unsafe impl Sync for Callbacks {}

// SAFETY: `ibv_alloc_parent_domain(3)` demands of the callbacks what this trait does.
unsafe impl Allocator for Callbacks {
    fn allocate(&self, size: usize) -> Result<Option<NonNull<u8>>> {
        // SAFETY: `dealloc` refuses to free the domain while its heap is in use.
        let memory = unsafe { (self.alloc)(self.pd, self.context, size, PAGE_SIZE, RING) };
        if memory.addr() == USE_DEFAULT {
            return Ok(None);
        }
        NonNull::new(memory.cast()).ok_or(ENOMEM).map(Some)
    }

    unsafe fn free(&self, memory: NonNull<u8>) {
        // SAFETY: As above, and the memory came from `alloc`.
        unsafe { (self.free)(self.pd, self.context, memory.as_ptr().cast(), RING) };
    }
}

fn heap_for(pd: *mut sys::ibv_pd, attributes: &sys::ibv_parent_domain_init_attr) -> Result<Heap> {
    const ALLOCATORS: u32 = sys::IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS;
    const CONTEXT: u32 = sys::IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    // Only a permission, which a device that does not ask for such memory need not use.
    const UNPROTECTED: u32 = sys::IBV_PARENT_DOMAIN_INIT_ATTR_ALLOW_CC_UNPROTECTED_ALLOC;

    let mask = attributes.comp_mask;
    ensure(mask & !(ALLOCATORS | CONTEXT | UNPROTECTED) == 0, EINVAL)?;
    if mask & ALLOCATORS == 0 {
        return Ok(Heap::default());
    }
    let (alloc, free) = attributes.alloc.zip(attributes.free).ok_or(EINVAL)?;
    let context = if mask & CONTEXT != 0 {
        attributes.pd_context
    } else {
        std::ptr::null_mut()
    };
    Ok(Heap(Some(Box::new(Callbacks {
        pd,
        context,
        alloc,
        free,
    }))))
}

pub unsafe extern "C" fn alloc(context: *mut sys::ibv_context) -> *mut sys::ibv_pd {
    pointer(|| {
        Domain::create(|pd| {
            // SAFETY: The verbs contract.
            unsafe { command!(ibv_cmd_alloc_pd(context, pd; _, _)) }?;
            Ok(Domain::default())
        })
    })
}

pub unsafe extern "C" fn alloc_parent(
    _: *mut sys::ibv_context,
    attributes: *mut sys::ibv_parent_domain_init_attr,
) -> *mut sys::ibv_pd {
    pointer(|| {
        Domain::create(|pd| {
            // SAFETY: The verbs contract.
            let attributes = unsafe { &*attributes };
            ensure(!attributes.pd.is_null() && attributes.td.is_null(), EINVAL)?;
            // SAFETY: The verbs contract, and `pd` is the new base.
            let wrapped = unsafe {
                pd.write(attributes.pd.read());
                Domain::of(attributes.pd)
            };
            Ok(Domain {
                heap: Arc::new(heap_for(pd, attributes)?),
                wrapped: Some(wrapped.heap.clone()),
            })
        })
    })
}

pub unsafe extern "C" fn dealloc(pd: *mut sys::ibv_pd) -> c_int {
    // SAFETY: The verbs contract.
    status(|| unsafe {
        let domain = Domain::of(pd);
        ensure(Arc::strong_count(&domain.heap) == 1, EBUSY)?;
        if domain.wrapped.is_none() {
            check(sys::ibv_cmd_dealloc_pd(pd))?;
        }
        Domain::release(pd);
        Ok(())
    })
}

pub extern "C" fn import(context: *mut sys::ibv_context, handle: u32) -> *mut sys::ibv_pd {
    pointer(|| {
        Domain::create(|pd| {
            // SAFETY: `pd` is the new base.
            unsafe { pd.write(sys::ibv_pd { context, handle }) };
            Ok(Domain::default())
        })
    })
}

pub unsafe extern "C" fn unimport(pd: *mut sys::ibv_pd) {
    // SAFETY: The verbs contract.
    unsafe { Domain::release(pd) };
}
