// SPDX-License-Identifier: GPL-2.0

//! Pools of receive buffers, and what XDP knows of a receive queue.
//!
//! C headers: `include/net/page_pool/helpers.h`, `include/net/xdp.h`

use super::{rx, Device};
use crate::bindings;
use core::ptr::NonNull;
use kernel::{
    dma::DmaAddress,
    error::{from_err_ptr, to_result},
    page::PAGE_SIZE,
    prelude::*,
    sync::aref::ARef,
    types::Opaque,
};

pub(super) const PAGE: u32 = PAGE_SIZE as u32;

/// A buffer of a pool: pages, or a provider's memory that the CPU may be unable to read.
pub(super) type Memory = bindings::netmem_ref;

/// Works around a bug in the page pool, which locks its `dma_mapped` array with bottom halves off
/// and does not say so in the array's `flags`. Short of memory, the array then sleeps with them off
/// in any allocation that may block, such as those that first fill a ring.
fn declare_bh_lock(flags: &mut bindings::gfp_t) {
    assert_linux_series!(
        [(7, 2), (7, 3)],
        "check that net/core/page_pool.c still locks `dma_mapped` with bottom halves off"
    );
    // A stable release may come to declare the lock itself.
    if *flags & bindings::NET_XA_FLAGS_LOCK_ANY == 0 {
        *flags |= bindings::NET_XA_FLAGS_LOCK_BH;
    }
}

/// What a pool's buffers are for.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// The start of a frame, in a page that is laid out for XDP.
    Frames,
    /// Payload, in a page, or in the memory of the queue's provider if it has one.
    Payload,
    /// Payload, in two to this power of pages.
    LargePayload(u8),
}

/// A page pool.
///
/// # Invariants
///
/// `pool` is valid. While it is linked to a NAPI instance, only that instance's poll allocates.
pub(super) struct Pool {
    pool: NonNull<bindings::page_pool>,
    _dev: ARef<Device>,
}

// SAFETY: A pool is not tied to a thread.
unsafe impl Send for Pool {}

impl Pool {
    /// Makes the pool for a ring of `size` buffers.
    ///
    /// # Safety
    ///
    /// The device must be registered, have this receive queue, and be ops locked.
    pub(super) unsafe fn new(
        dev: &Device,
        queue: u32,
        size: u32,
        purpose: Purpose,
    ) -> Result<Self> {
        let mut params = bindings::page_pool_params::default();
        // SAFETY: The members of each union are the same fields, and are zeroed.
        let (fast, slow) = unsafe {
            (
                &mut *params.__bindgen_anon_1.fast,
                &mut params.__bindgen_anon_2.slow,
            )
        };
        // Zero would stand for a large default.
        fast.pool_size = size.max(1);
        fast.nid = bindings::NUMA_NO_NODE;
        fast.dev = dev.raw_parent();
        fast.dma_dir = crate::series::DMA_FROM_DEVICE;
        fast.max_len = PAGE;
        (slow.netdev, slow.queue_idx) = (dev.as_raw(), queue);
        slow.flags = bindings::NET_PP_MAP_AND_SYNC;
        match purpose {
            Purpose::Frames => (fast.offset, fast.max_len) = (rx::HEADROOM, rx::PAGE_CAPACITY),
            Purpose::Payload => slow.flags |= bindings::NET_PP_ALLOW_UNREADABLE,
            Purpose::LargePayload(order) => {
                (fast.order, fast.max_len) = (order.into(), PAGE << order);
            }
        }
        // SAFETY: The parameters are valid, and `_dev` keeps the parent bound until the pool has
        // been destroyed, which unmaps even the pages that are still out.
        let pool = from_err_ptr(unsafe { bindings::page_pool_create(&params) })?;
        let this = Self {
            pool: NonNull::new(pool).ok_or(ENOMEM)?,
            _dev: dev.into(),
        };
        // SAFETY: The pool is valid, and nothing else uses it yet.
        declare_bh_lock(unsafe { &mut (*pool).dma_mapped.xa_flags });
        Ok(this)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::page_pool {
        self.pool.as_ptr()
    }

    /// Allocates a buffer, and gives its DMA address too.
    ///
    /// # Safety
    ///
    /// The pool must not be linked to a NAPI instance, unless that instance's poll is the caller.
    #[inline]
    pub(super) unsafe fn alloc(&mut self, flags: bindings::gfp_t) -> Result<(Memory, DmaAddress)> {
        // SAFETY: The pool is valid, and the caller has its cache to itself.
        match unsafe { bindings::page_pool_alloc_netmems(self.as_raw(), flags) } {
            0 => Err(ENOMEM),
            // SAFETY: The buffer belongs to a pool.
            memory => Ok((memory, unsafe {
                bindings::page_pool_get_dma_addr_netmem(memory)
            })),
        }
    }

    /// Makes the `len` bytes at `offset` of what the device may write visible to the CPU.
    ///
    /// # Safety
    ///
    /// The buffer must be this pool's, and hold those bytes.
    #[inline]
    pub(super) unsafe fn sync_for_cpu(&self, memory: Memory, offset: u32, len: u32) {
        // SAFETY: Guaranteed by the caller.
        unsafe { bindings::page_pool_dma_sync_netmem_for_cpu(self.as_raw(), memory, offset, len) };
    }

    /// # Safety
    ///
    /// The caller must give up a reference to a buffer of this pool, with interrupts on.
    pub(super) unsafe fn put(&self, memory: Memory) {
        // SAFETY: Guaranteed by the caller.
        unsafe { bindings::page_pool_put_full_netmem(self.as_raw(), memory, false) };
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: The pool is valid and no longer polled.
        unsafe { bindings::page_pool_destroy(self.as_raw()) };
    }
}

/// What XDP knows of a receive queue.
///
/// # Invariants
///
/// The structure is registered or zeroed.
pub(super) struct QueueInfo {
    raw: Pin<KBox<Opaque<bindings::xdp_rxq_info>>>,
    _dev: ARef<Device>,
}

// SAFETY: The structure is not tied to a thread.
unsafe impl Send for QueueInfo {}

impl QueueInfo {
    /// Describes a queue whose frames come from `pool` or, without one, from an AF_XDP socket.
    pub(super) fn new(dev: &Device, queue: u32, pool: Option<&Pool>) -> Result<Self> {
        let this = Self {
            raw: KBox::pin(Opaque::zeroed(), GFP_KERNEL)?,
            _dev: dev.into(),
        };
        let (kind, allocator, fragment_size) = match pool {
            Some(pool) => (
                bindings::xdp_mem_type_MEM_TYPE_PAGE_POOL,
                pool.as_raw().cast(),
                PAGE,
            ),
            None => (
                bindings::xdp_mem_type_MEM_TYPE_XSK_BUFF_POOL,
                core::ptr::null_mut(),
                0,
            ),
        };
        let (raw, dev) = (this.as_raw(), dev.as_raw());
        // SAFETY: The structure is zeroed and pinned, and is unregistered before the device goes.
        // It takes a reference of its own to the pool.
        unsafe {
            to_result(bindings::__xdp_rxq_info_reg(
                raw,
                dev,
                queue,
                0,
                fragment_size,
            ))?;
            to_result(bindings::xdp_rxq_info_reg_mem_model(raw, kind, allocator))?;
        }
        Ok(this)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::xdp_rxq_info {
        self.raw.get()
    }
}

impl Drop for QueueInfo {
    fn drop(&mut self) {
        // SAFETY: By the type invariant.
        unsafe { bindings::xdp_rxq_info_unreg(self.as_raw()) };
    }
}
