// SPDX-License-Identifier: GPL-2.0

//! Coherent memory of any size.

use super::copy::copy;
use crate::binding::Binding;
use core::{mem::MaybeUninit, ptr::NonNull};
use kernel::{bindings, page::PAGE_SIZE, prelude::*, sync::Arc};
use zerocopy::Immutable;

/// Zeroed, coherent DMA memory. Unless it must be [contiguous](Buffer::contiguous), it is made of
/// separate pages, so that a large buffer needs no large allocation.
///
/// The device may change it at any time, so no reference into it is ever made: values are copied
/// in and out. The accessors work in any context, and fail with `EINVAL` beyond the end. Making
/// and dropping a buffer may sleep. One that is dropped after unbind leaks its pages, since the
/// DMA API may no longer be called.
///
/// # Invariants
///
/// Each run of `pages_per_allocation` of `pages`, which is not zero, is one coherent allocation for
/// the binding's device.
pub struct Buffer {
    binding: Arc<Binding>,
    pages: KVVec<Page>,
    pages_per_allocation: usize,
}

struct Page {
    cpu: NonNull<u8>,
    dma: bindings::dma_addr_t,
}

// SAFETY: The pages are tied to no thread.
unsafe impl Send for Buffer {}
// SAFETY: All access goes through `copy`, which tolerates races.
unsafe impl Sync for Buffer {}

impl Buffer {
    /// Allocates `size` bytes, rounded up to whole pages, near the device.
    pub fn new(binding: &Arc<Binding>, size: usize) -> Result<Self> {
        Self::allocate(binding, size.div_ceil(PAGE_SIZE), 1)
    }

    /// Like [`Buffer::new`], for a device that takes one address for all of it.
    pub fn contiguous(binding: &Arc<Binding>, size: usize) -> Result<Self> {
        Self::allocate(binding, 1, size.div_ceil(PAGE_SIZE).max(1))
    }

    fn allocate(binding: &Arc<Binding>, count: usize, pages_per_allocation: usize) -> Result<Self> {
        let size = pages_per_allocation.checked_mul(PAGE_SIZE).ok_or(ENOMEM)?;
        let mut buffer = Self {
            binding: binding.clone(),
            pages: KVVec::with_capacity(count * pages_per_allocation, GFP_KERNEL)?,
            pages_per_allocation,
        };
        for _ in 0..count {
            let mut dma = 0;
            let dev = binding.raw_device();
            // SAFETY: The device is bound. Coherent allocations are always zeroed.
            let cpu = binding.with_bound(|_| unsafe {
                bindings::dma_alloc_attrs(dev, size, &mut dma, bindings::GFP_KERNEL, 0)
            })?;
            let cpu = NonNull::new(cpu.cast::<u8>()).ok_or(ENOMEM)?;
            for offset in (0..size).step_by(PAGE_SIZE) {
                let page = Page {
                    // SAFETY: The offset lies within the allocation.
                    cpu: unsafe { cpu.add(offset) },
                    dma: dma + offset as bindings::dma_addr_t,
                };
                // The capacity is reserved, so this cannot fail and lose the memory.
                buffer.pages.push(page, GFP_KERNEL)?;
            }
        }
        Ok(buffer)
    }

    /// The size in bytes, a multiple of `PAGE_SIZE`.
    pub fn size(&self) -> usize {
        self.pages.len() * PAGE_SIZE
    }

    /// The DMA address of each page, in order.
    pub fn addresses(&self) -> impl ExactSizeIterator<Item = u64> + '_ {
        self.pages.iter().map(|page| page.dma)
    }

    /// The DMA address of the byte at `offset`. Addresses run on to the end of its page, or of a
    /// contiguous buffer.
    pub fn address(&self, offset: usize) -> Result<u64> {
        let page = self.pages.get(offset / PAGE_SIZE).ok_or(EINVAL)?;
        Ok(page.dma + u64::try_from(offset % PAGE_SIZE)?)
    }

    /// Copies `len` bytes at `offset` to or from `private`, as [`copy`] does.
    ///
    /// # Safety
    ///
    /// `private` must meet the requirements of [`copy`].
    #[inline(always)]
    unsafe fn transfer<const OUT: bool>(
        &self,
        offset: usize,
        private: *mut u8,
        len: usize,
    ) -> Result {
        let within = offset % PAGE_SIZE;
        match self.pages.get(offset / PAGE_SIZE) {
            Some(page) if len <= PAGE_SIZE - within => {
                // SAFETY: Coherent allocations start on a page. Saying so lets the compiler choose
                // the width of the copy. The range lies in this page, and the caller vouches for
                // `private`.
                unsafe {
                    core::hint::assert_unchecked(page.cpu.addr().get() % PAGE_SIZE == 0);
                    copy::<OUT>(page.cpu.as_ptr().add(within), private, len);
                }
                Ok(())
            }
            // SAFETY: Same requirements.
            _ => unsafe { self.transfer_across_pages::<OUT>(offset, private, len) },
        }
    }

    /// # Safety
    ///
    /// As for [`Buffer::transfer`].
    #[inline(never)]
    unsafe fn transfer_across_pages<const OUT: bool>(
        &self,
        offset: usize,
        private: *mut u8,
        len: usize,
    ) -> Result {
        if offset.checked_add(len).is_none_or(|end| end > self.size()) {
            return Err(EINVAL);
        }
        let mut done = 0;
        while done < len {
            let page = self.pages.get((offset + done) / PAGE_SIZE).ok_or(EINVAL)?;
            let within = (offset + done) % PAGE_SIZE;
            let part = (len - done).min(PAGE_SIZE - within);
            // SAFETY: `part` bytes are left both in this page and in `private`.
            unsafe { copy::<OUT>(page.cpu.as_ptr().add(within), private.add(done), part) };
            done += part;
        }
        Ok(())
    }

    /// Copies out the value at `offset`.
    #[inline(always)]
    pub fn read<T: FromBytes>(&self, offset: usize) -> Result<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: `value` has room for a `T`. Success fills it, and any bytes are a valid `T`.
        unsafe {
            self.transfer::<false>(offset, value.as_mut_ptr().cast(), size_of::<T>())?;
            Ok(value.assume_init())
        }
    }

    /// Fills `bytes` from `offset`.
    #[inline]
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Result {
        // SAFETY: `bytes` is ours alone, and valid for writes of its length.
        unsafe { self.transfer::<false>(offset, bytes.as_mut_ptr(), bytes.len()) }
    }

    /// Copies `value` to `offset`.
    #[inline]
    pub fn write<T: IntoBytes + Immutable + ?Sized>(&self, offset: usize, value: &T) -> Result {
        self.write_bytes(offset, value.as_bytes())
    }

    /// Copies `bytes` to `offset`.
    #[inline]
    pub fn write_bytes(&self, offset: usize, bytes: &[u8]) -> Result {
        // SAFETY: `bytes` is valid for reads of its length, and an outward copy only reads it.
        unsafe { self.transfer::<true>(offset, bytes.as_ptr().cast_mut(), bytes.len()) }
    }

    /// Fills the buffer with zeroes.
    pub fn clear(&self) {
        for offset in (0..self.size()).step_by(size_of::<u64>()) {
            // It cannot fail: every offset is in range.
            let _ = self.write(offset, &0u64);
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.pages.is_empty() {
            return;
        }
        let dev = self.binding.raw_device();
        let freed = self.binding.with_bound(|_| {
            let size = self.pages_per_allocation * PAGE_SIZE;
            for Page { cpu, dma } in self.pages.iter().step_by(self.pages_per_allocation) {
                // SAFETY: The device is bound, and by the invariants this is its allocation.
                unsafe { bindings::dma_free_attrs(dev, size, cpu.as_ptr().cast(), *dma, 0) };
            }
        });
        if freed.is_err() {
            dev_warn!(
                self.binding.device(),
                "leaking DMA memory that outlived the driver\n"
            );
        }
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_dma_buffer)]
mod tests {
    use super::*;
    use crate::mock;

    #[test]
    fn a_buffer_is_whole_zeroed_pages() -> Result {
        let device = mock::Device::new()?;
        let buffer = Buffer::new(&device, PAGE_SIZE + 1)?;
        assert_eq!(
            (buffer.size(), buffer.addresses().len()),
            (2 * PAGE_SIZE, 2)
        );
        let is_zero = || {
            (0..buffer.size())
                .step_by(8)
                .all(|at| buffer.read(at) == Ok(0u64))
        };
        assert!(is_zero());
        buffer.write(buffer.size() - 1, &1u8)?;
        assert!(!is_zero());
        buffer.clear();
        assert!(is_zero());
        Ok(())
    }

    #[test]
    fn an_address_lies_in_its_own_page() -> Result {
        let device = mock::Device::new()?;
        let buffer = Buffer::new(&device, 2 * PAGE_SIZE)?;
        let second = buffer.addresses().nth(1).ok_or(EINVAL)?;
        assert_eq!(buffer.address(PAGE_SIZE + 5), Ok(second + 5));
        assert_eq!(buffer.address(2 * PAGE_SIZE), Err(EINVAL));
        Ok(())
    }

    #[test]
    fn copies_of_every_alignment_cross_a_page_boundary() -> Result {
        const WINDOW: usize = 48;
        const START: usize = PAGE_SIZE - WINDOW / 2;
        let device = mock::Device::new()?;
        let buffer = Buffer::new(&device, 2 * PAGE_SIZE)?;
        let pattern = b"abcdefghijklmnopqrstuvwx";
        for offset in 0..=WINDOW - pattern.len() {
            for len in 0..=pattern.len() {
                let (bytes, mut expected, mut back) = (&pattern[..len], [0; WINDOW], [0; WINDOW]);
                expected[offset..][..len].copy_from_slice(bytes);
                buffer.write(START, &[0u8; WINDOW])?;
                buffer.write_bytes(START + offset, bytes)?;
                assert_eq!(buffer.read(START), Ok(expected));
                buffer.read_bytes(START + offset, &mut back[offset..][..len])?;
                assert_eq!(back, expected);
            }
        }
        Ok(())
    }

    #[test]
    fn an_access_beyond_the_end_changes_nothing() -> Result {
        let device = mock::Device::new()?;
        let buffer = Buffer::new(&device, PAGE_SIZE)?;
        for offset in [PAGE_SIZE - 7, PAGE_SIZE, usize::MAX - 3] {
            assert_eq!(buffer.write(offset, &u64::MAX), Err(EINVAL));
            assert_eq!(buffer.read::<u64>(offset), Err(EINVAL));
        }
        assert_eq!(buffer.read(PAGE_SIZE - 8), Ok(0u64));
        Ok(())
    }

    #[test]
    fn nothing_is_allocated_after_unbind() -> Result {
        let binding = mock::Device::new()?.unbind();
        assert_eq!(Buffer::new(&binding, PAGE_SIZE).err(), Some(ENODEV));
        Ok(())
    }
}
