// SPDX-License-Identifier: GPL-2.0

//! Receive buffers.
//!
//! A buffer is one page, mapped for the device and laid out for XDP: headroom, [`Page::CAPACITY`]
//! bytes for the device, and room for a `struct skb_shared_info`.
//!
//! C header: `include/net/page_pool/helpers.h`

use super::Device;
use crate::bindings;
use core::{mem::ManuallyDrop, ptr::NonNull};
use kernel::{
    dma::DmaAddress,
    error::{from_err_ptr, to_result},
    page::PAGE_SIZE,
    prelude::*,
    sync::aref::ARef,
    types::Opaque,
};

/// A receive buffer. Dropping it returns it to its pool.
///
/// The device must have finished with it by then, which the type cannot check.
///
/// # Invariants
///
/// Owns a whole page from `pool`, which is not freed while it has pages out.
pub struct Page {
    page: NonNull<bindings::page>,
    pool: NonNull<bindings::page_pool>,
}

// SAFETY: A page may be returned to its pool from any CPU.
unsafe impl Send for Page {}

impl Page {
    pub(super) const HEADROOM: u32 = bindings::NET_RX_HEADROOM;
    pub(super) const SIZE: u32 = PAGE_SIZE as u32;

    /// The bytes that the device may write.
    pub const CAPACITY: u32 = Self::SIZE - Self::HEADROOM - bindings::NET_RX_TAILROOM;

    /// Where the device is to write.
    pub fn dma_address(&self) -> DmaAddress {
        // SAFETY: The page belongs to a pool.
        let start = unsafe { bindings::page_pool_get_dma_addr(self.page.as_ptr()) };
        start + DmaAddress::from(Self::HEADROOM)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::page {
        self.page.as_ptr()
    }

    pub(super) fn into_raw(self) -> *mut bindings::page {
        ManuallyDrop::new(self).as_raw()
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        // SAFETY: The page is owned and from this pool.
        unsafe { put_page(self.pool.as_ptr(), self.as_raw()) };
    }
}

/// Returns a page to its pool, from any CPU.
///
/// A pool recycles without a lock on the CPU of its poll, and else turns bottom halves on again. So
/// in an interrupt, or with interrupts off, the page is leaked.
///
/// # Safety
///
/// The caller must give up a whole page from `pool`.
pub(super) unsafe fn put_page(pool: *mut bindings::page_pool, page: *mut bindings::page) {
    // SAFETY: These only read the state of this CPU.
    if unsafe { bindings::in_hardirq() || bindings::irqs_disabled() } {
        pr_warn!("leaking a receive buffer that was dropped with interrupts off\n");
        return;
    }
    // SAFETY: The caller owned the page, and no user of the pool's cache has been interrupted.
    unsafe { bindings::page_pool_put_full_page(pool, page, false) };
}

/// Works around a bug in the page pool, which locks its `dma_mapped` array with bottom halves off
/// and does not say so in the array's `flags`. Short of memory, the array then sleeps with them off
/// in any allocation that may block, such as that of `Builder::alloc_page`.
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

/// The memory of one receive queue: its page pool, and what XDP knows of the queue.
///
/// # Invariants
///
/// `pool` is valid. While it is linked to a NAPI instance, only that instance's poll allocates.
pub(super) struct Pool {
    pool: NonNull<bindings::page_pool>,
    info: Pin<KBox<Opaque<bindings::xdp_rxq_info>>>,
    _dev: ARef<Device>,
}

// SAFETY: Neither structure is tied to a thread.
unsafe impl Send for Pool {}

impl Pool {
    /// Makes the pool for a ring of `size` buffers.
    pub(super) fn new(dev: &Device, queue: u32, size: u32) -> Result<Self> {
        let info = KBox::pin(Opaque::zeroed(), GFP_KERNEL)?;
        let mut params = bindings::page_pool_params::default();
        // SAFETY: The members of each union are the same fields, and are zeroed.
        let (fast, slow) = unsafe {
            (
                &mut *params.__bindgen_anon_1.fast,
                &mut params.__bindgen_anon_2.slow,
            )
        };
        fast.pool_size = size;
        fast.nid = bindings::NUMA_NO_NODE;
        fast.dev = dev.raw_parent();
        fast.dma_dir = crate::series::DMA_FROM_DEVICE;
        (fast.offset, fast.max_len) = (Page::HEADROOM, Page::CAPACITY);
        (slow.netdev, slow.queue_idx) = (dev.as_raw(), queue);
        slow.flags = bindings::NET_PP_MAP_AND_SYNC;
        // SAFETY: The parameters are valid, and `_dev` keeps the parent bound until the pool has
        // been destroyed, which unmaps even the pages that are still out.
        let pool = from_err_ptr(unsafe { bindings::page_pool_create(&params) })?;
        let this = Self {
            pool: NonNull::new(pool).ok_or(ENOMEM)?,
            info,
            _dev: dev.into(),
        };
        // SAFETY: The pool is valid, and nothing else uses it yet.
        declare_bh_lock(unsafe { &mut (*pool).dma_mapped.xa_flags });
        // SAFETY: `info` is zeroed and pinned, and is unregistered before the pool and the device
        // go.
        unsafe {
            to_result(bindings::__xdp_rxq_info_reg(
                this.info(),
                dev.as_raw(),
                queue,
                0,
                Page::SIZE,
            ))?;
            to_result(bindings::xdp_rxq_info_reg_mem_model(
                this.info(),
                bindings::xdp_mem_type_MEM_TYPE_PAGE_POOL,
                pool.cast(),
            ))?;
        }
        Ok(this)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::page_pool {
        self.pool.as_ptr()
    }

    pub(super) fn info(&self) -> *mut bindings::xdp_rxq_info {
        self.info.get()
    }

    /// # Safety
    ///
    /// The pool must not be linked to a NAPI instance, unless that instance's poll is the caller.
    pub(super) unsafe fn alloc(&mut self, flags: bindings::gfp_t) -> Result<Page> {
        // SAFETY: The pool is valid, and the caller has its cache to itself.
        let page = unsafe { bindings::page_pool_alloc_pages(self.as_raw(), flags) };
        Ok(Page {
            page: NonNull::new(page).ok_or(ENOMEM)?,
            pool: self.pool,
        })
    }

    /// Makes the `len` bytes that the device wrote to `page` visible to the CPU.
    ///
    /// Fails if they do not fit, or if the page is another pool's.
    pub(super) fn sync_for_cpu(&self, page: &Page, len: u32) -> Result {
        if page.pool != self.pool || len > Page::CAPACITY {
            return Err(EINVAL);
        }
        // SAFETY: The page is from this live pool, and the range lies in its mapping.
        unsafe { bindings::page_pool_dma_sync_for_cpu(self.as_raw(), page.as_raw(), 0, len) };
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // SAFETY: `info` is registered or zeroed, and the pool is valid and no longer polled.
        unsafe {
            bindings::xdp_rxq_info_unreg(self.info());
            bindings::page_pool_destroy(self.as_raw());
        }
    }
}
