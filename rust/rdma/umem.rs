// SPDX-License-Identifier: GPL-2.0

//! Memory of a process, pinned and mapped for DMA.
//!
//! C header: [`include/rdma/ib_umem.h`](srctree/include/rdma/ib_umem.h)
//!
//! # Examples
//!
//! ```
//! use kext::rdma::{mr::{Access, Memory}, umem::Umem};
//!
//! /// Pins a region in pages of 4 KiB or 2 MiB, and lists them for the device.
//! fn pin(memory: Memory<'_>, access: Access, pages: &mut KVec<u64>) -> Result<Umem> {
//!     let umem = memory.pinner.pin(memory.range, access, (1 << 12) | (1 << 21))?;
//!     for address in umem.blocks() {
//!         pages.push(address, GFP_KERNEL)?;
//!     }
//!     Ok(umem)
//! }
//! ```

use super::mr::Access;
use crate::{binding::Binding, bindings, log::refuse};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{
    device::Device,
    error::from_err_ptr,
    page::PAGE_SIZE,
    prelude::*,
    sync::{aref::ARef, Arc},
    types::NotThreadSafe,
};

/// Pins memory of the process whose system call is being served.
///
/// # Invariants
///
/// `device` is registered under `binding`, and the current task is in a system call on it.
#[derive(Clone, Copy)]
pub struct Pinner<'a> {
    device: *mut bindings::ib_device,
    binding: &'a Arc<Binding>,
    _this_task: NotThreadSafe,
}

impl<'a> Pinner<'a> {
    /// # Safety
    ///
    /// The invariants must hold during `'a`.
    pub(super) unsafe fn new(device: *mut bindings::ib_device, binding: &'a Arc<Binding>) -> Self {
        Self {
            device,
            binding,
            _this_task: PhantomData,
        }
    }

    /// Pins `range`, and charges it to `RLIMIT_MEMLOCK` unless a dma-buf's exporter accounts for it.
    ///
    /// The device will know the first byte as `iova`, and the memory as blocks of the largest size
    /// that suits both. `block_sizes` has a bit set for each size that it supports.
    pub fn pin(self, range: Range, access: Access, block_sizes: u64) -> Result<Umem> {
        let dev = self.binding.device();
        // Choosing the size of block stores the iova, by which the core later counts the pages.
        if (range.address ^ range.iova) % u64::try_from(PAGE_SIZE)? != 0 {
            return Err(refuse!(
                dev,
                EINVAL,
                "iova and address differ within a page"
            ));
        }
        let (address, length) = (range.address.try_into()?, range.length.try_into()?);
        let sizes = usize::try_from(block_sizes)?;
        let (device, access) = (self.device, u32::from(access) as c_int);
        // SAFETY: By the invariants the device is valid, and the task has an address space and
        // descriptors. A dma-buf's structure has the umem inside, and is released through that.
        let raw = unsafe {
            match range.dmabuf {
                None => from_err_ptr(bindings::ib_umem_get_va(device, address, length, access)),
                Some(fd) => {
                    let got =
                        bindings::ib_umem_dmabuf_get_pinned(device, address, length, fd, access);
                    from_err_ptr(got).map(|got| &raw mut (*got).umem)
                }
            }
        };
        let raw = raw.map_err(|error| {
            refuse!(
                dev,
                error,
                "cannot pin length {} at address {:#x}: {:?}",
                length,
                address,
                error
            )
        })?;
        // SAFETY: An `ib_device` embeds a `struct device`, whose count keeps it allocated.
        let owner =
            unsafe { Device::get_device((&raw mut (*self.device).__bindgen_anon_1).cast()) };
        let mut umem = Umem {
            raw: NonNull::new(raw).ok_or(ENOMEM)?,
            block_size: 0,
            is_dmabuf: range.dmabuf.is_some(),
            binding: self.binding.clone(),
            _owner: owner,
        };
        umem.block_size = match length {
            // The core finds no size for an empty range, of which it has pinned one page.
            0 => sizes & PAGE_SIZE,
            // SAFETY: `raw` is valid, and not shared yet.
            _ => unsafe { bindings::ib_umem_find_best_pgsz(raw, sizes, range.iova) },
        };
        if umem.block_size == 0 {
            return Err(refuse!(
                dev,
                EINVAL,
                "no size of page suits iova {:#x}",
                range.iova
            ));
        }
        Ok(umem)
    }
}

/// A range of a process's memory.
#[derive(Clone, Copy)]
pub struct Range {
    /// The process's descriptor of the dma-buf that it lies in, if it does.
    pub dmabuf: Option<i32>,
    /// Where the process has it, or its offset in the dma-buf.
    pub address: u64,
    /// Its length in bytes.
    pub length: u64,
    /// The address that work requests use for its first byte.
    pub iova: u64,
}

/// Pinned memory. Dropping it may sleep; after unbind that leaks it.
///
/// # Invariants
///
/// `raw` is an owned umem of the `ib_device` in `_owner`, mapped for the device of `binding`.
pub struct Umem {
    raw: NonNull<bindings::ib_umem>,
    block_size: usize,
    is_dmabuf: bool,
    binding: Arc<Binding>,
    _owner: ARef<Device>,
}

// SAFETY: Any thread may release a umem.
unsafe impl Send for Umem {}
// SAFETY: Shared access only reads it.
unsafe impl Sync for Umem {}

impl Umem {
    /// The size of each of its blocks, a power of two.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// Whether it is part of a dma-buf. No other memory of a process can lie in a device's BAR.
    pub fn is_dmabuf(&self) -> bool {
        self.is_dmabuf
    }

    /// The DMA address of each block that it touches, in order.
    pub fn blocks(&self) -> Blocks<'_> {
        let mut iter = pin_init::zeroed();
        // SAFETY: The umem is valid, and the core chose the size for it.
        unsafe {
            bindings::__rdma_umem_block_iter_start(&mut iter, self.raw.as_ptr(), self.block_size)
        };
        // INVARIANT: Just started.
        Blocks(iter, PhantomData)
    }

    /// Checks that it was pinned with the rights that `access` needs.
    pub fn allows(&self, access: Access) -> Result {
        let change = bindings::ib_mr_rereg_flags_IB_MR_REREG_ACCESS as c_int;
        // SAFETY: The umem is valid.
        kernel::error::to_result(unsafe {
            bindings::ib_umem_check_rereg(self.raw.as_ptr(), change, u32::from(access) as c_int)
        })
    }
}

impl Drop for Umem {
    fn drop(&mut self) {
        // SAFETY: The umem is ours, its `ib_device` is allocated and its DMA device is bound.
        let release = |_: &_| unsafe { bindings::ib_umem_release(self.raw.as_ptr()) };
        if self.binding.with_bound(release).is_err() {
            dev_warn!(
                self.binding.device(),
                "leaking pinned memory that outlived the driver\n"
            );
        }
    }
}

/// The blocks of a [`Umem`].
///
/// # Invariants
///
/// The iterator was started on the borrowed umem.
pub struct Blocks<'a>(bindings::ib_block_iter, PhantomData<&'a Umem>);

impl Iterator for Blocks<'_> {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        // SAFETY: By the invariants.
        unsafe {
            (self.len() != 0 && bindings::__rdma_umem_block_iter_next(&mut self.0))
                .then(|| bindings::rdma_block_iter_dma_address(&mut self.0))
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.0.__sg_numblocks, Some(self.0.__sg_numblocks))
    }
}

impl ExactSizeIterator for Blocks<'_> {}
