// SPDX-License-Identifier: GPL-2.0

//! XDP programs, and the two forms of a packet that has no socket buffer.
//!
//! C header: `include/net/xdp.h`

use super::{
    page_pool::{put_page, Page, Pool},
    Refusal,
};
use crate::bindings;
use core::{iter, mem::ManuallyDrop, ptr::NonNull, slice};
use kernel::{prelude::*, sync::aref::AlwaysRefCounted, types::Opaque};

/// An XDP program.
///
/// # Invariants
///
/// A valid `struct bpf_prog` that the stack has accepted for a driver to run.
#[repr(transparent)]
pub struct Program(Opaque<bindings::bpf_prog>);

// SAFETY: A program may be released on any CPU.
unsafe impl Send for Program {}

// SAFETY: A program may run on many CPUs at once.
unsafe impl Sync for Program {}

// SAFETY: The program lives as long as its count is raised.
unsafe impl AlwaysRefCounted for Program {
    fn inc_ref(&self) {
        // SAFETY: The reference keeps the program alive.
        unsafe { bindings::bpf_prog_inc(self.as_raw()) };
    }

    unsafe fn dec_ref(this: NonNull<Self>) {
        // SAFETY: The caller gives up a count that it owns.
        unsafe { bindings::bpf_prog_put(this.cast().as_ptr()) };
    }
}

impl Program {
    pub(super) fn as_raw(&self) -> *mut bindings::bpf_prog {
        self.0.get()
    }

    /// Whether the program can handle a frame of several buffers.
    pub(super) fn handles_fragments(&self) -> bool {
        // SAFETY: The program is valid.
        unsafe { (*(*self.as_raw()).aux).xdp_has_frags }
    }

    /// Refuses an MTU whose frames the program could not be given.
    pub(super) fn check_mtu(&self, mtu: u32) -> Result<(), Refusal> {
        /// An Ethernet header with two VLAN tags.
        const HEADERS: u32 = bindings::ETH_HLEN + 8;
        if !self.handles_fragments() && mtu > Page::CAPACITY - HEADERS {
            let reason = c"the MTU is too large for an XDP program without multi-buffer support";
            return Err(Refusal::new(EINVAL, reason));
        }
        Ok(())
    }
}

/// A received frame, in the buffers that the device wrote it to.
///
/// # Invariants
///
/// `raw` describes pages from `pool` and owns them. Its `rxq` may be stale.
pub struct Buff {
    raw: bindings::xdp_buff,
    pool: *mut bindings::page_pool,
}

// SAFETY: The pages may be returned to their pool from any CPU.
unsafe impl Send for Buff {}

impl Buff {
    pub(super) fn new(pool: &Pool, page: Page, len: u32) -> Result<Self> {
        // The stack and XDP programs take an Ethernet header for granted.
        if len < bindings::ETH_HLEN {
            return Err(EINVAL);
        }
        pool.sync_for_cpu(&page, len)?;
        let mut raw: bindings::xdp_buff = pin_init::zeroed();
        // SAFETY: The page is owned and in low memory, and holds `len` bytes after the headroom.
        unsafe {
            let start = bindings::page_address(page.into_raw()).cast();
            bindings::xdp_init_buff(&mut raw, Page::SIZE, pool.info());
            bindings::xdp_prepare_buff(
                &mut raw,
                start,
                Page::HEADROOM as c_int,
                len as c_int,
                true,
            );
        }
        Ok(Self {
            raw,
            pool: pool.as_raw(),
        })
    }

    /// The C structure, valid while `pool` is borrowed. Fails if the frame is another pool's.
    pub(super) fn set_rxq(&mut self, pool: &Pool) -> Result<*mut bindings::xdp_buff> {
        if self.pool != pool.as_raw() {
            return Err(EINVAL);
        }
        self.raw.rxq = pool.info();
        Ok(&mut self.raw)
    }

    pub(super) fn append(&mut self, pool: &Pool, page: Page, len: u32) -> Result {
        pool.sync_for_cpu(&page, len)?;
        let raw = self.set_rxq(pool)?;
        // SAFETY: The frame is valid, and the page is owned, holds `len` bytes after the headroom
        // and is not yet part of the frame.
        let added = unsafe {
            let memory = bindings::page_to_netmem(page.as_raw());
            bindings::xdp_buff_add_frag(raw, memory, Page::HEADROOM, len, Page::SIZE)
        };
        if !added {
            return Err(EMSGSIZE);
        }
        page.into_raw();
        Ok(())
    }

    /// The frame's length in bytes.
    pub fn size(&self) -> u32 {
        // SAFETY: The frame is valid.
        unsafe { bindings::xdp_get_buff_len(&self.raw) }
    }

    pub(super) fn has_fragments(&self) -> bool {
        // SAFETY: The frame is valid.
        unsafe { bindings::xdp_buff_has_frags(&self.raw) }
    }

    /// Gives up the pages, which something else now owns.
    pub(super) fn forget(self) {
        core::mem::forget(self);
    }
}

impl Drop for Buff {
    // Unlike `xdp_return_buff`, this may run outside the queue's poll.
    fn drop(&mut self) {
        // SAFETY: The frame owns its pages, all from `pool`. The list of fragments lies in the
        // first page, which goes last.
        unsafe {
            if self.has_fragments() {
                for fragment in fragments(bindings::xdp_get_shared_info_from_buff(&self.raw)) {
                    let page = bindings::skb_frag_page(fragment);
                    put_page(self.pool, page);
                }
            }
            let first = bindings::virt_to_head_page(self.raw.data);
            put_page(self.pool, first);
        }
    }
}

/// The fragments that `shared` lists.
///
/// # Safety
///
/// `shared` must be valid, and its fragments unchanged, for `'a`.
pub(super) unsafe fn fragments<'a>(
    shared: *const bindings::skb_shared_info,
) -> &'a [bindings::skb_frag_t] {
    // SAFETY: The first `nr_frags` entries are initialised; the rest is up to the caller.
    unsafe {
        let first = (&raw const (*shared).frags).cast();
        core::slice::from_raw_parts(first, (*shared).nr_frags.into())
    }
}

/// A frame that XDP sends.
///
/// # Invariants
///
/// Owns a valid `struct xdp_frame`.
pub(super) struct Frame(NonNull<bindings::xdp_frame>);

// SAFETY: A frame may be returned from any CPU.
unsafe impl Send for Frame {}

impl Frame {
    /// # Safety
    ///
    /// The caller must give up a valid frame.
    pub(super) unsafe fn from_raw(frame: NonNull<bindings::xdp_frame>) -> Self {
        Self(frame)
    }

    pub(super) fn into_raw(self) -> *mut bindings::xdp_frame {
        ManuallyDrop::new(self).0.as_ptr()
    }

    /// The start and the length of the linear part.
    pub(super) fn head(&self) -> (*mut c_void, u32) {
        // SAFETY: The frame is valid.
        let frame = unsafe { self.0.as_ref() };
        (frame.data, frame.len)
    }

    pub(super) fn fragments(&self) -> &[bindings::skb_frag_t] {
        let frame = self.0.as_ptr();
        // SAFETY: The frame is valid and owned, and its shared area is set up if it has fragments.
        unsafe {
            if bindings::xdp_frame_has_frags(frame) {
                fragments(bindings::xdp_get_shared_info_from_frame(frame))
            } else {
                &[]
            }
        }
    }

    /// Copies the frame to a vector with room for `capacity` bytes or more. Does not sleep.
    pub(super) fn to_vec(&self, capacity: u32) -> Result<KVec<u8>> {
        let flags = GFP_ATOMIC | __GFP_NOWARN;
        let fragments = self.fragments().iter().map(|fragment| {
            // SAFETY: The fragment is valid.
            let start = unsafe { bindings::skb_frag_address(fragment) };
            (start, fragment.len)
        });
        let pieces = Iterator::chain(iter::once(self.head()), fragments);
        let size: u32 = pieces.clone().map(|(_, len)| len).sum();
        let mut bytes = KVec::with_capacity(size.max(capacity) as usize, flags)?;
        for (start, len) in pieces {
            // A fragment in a device's memory has no address.
            let start = NonNull::new(start.cast::<u8>()).ok_or(EFAULT)?;
            // SAFETY: The frame owns the piece, and nobody changes it.
            let piece = unsafe { slice::from_raw_parts(start.as_ptr(), len as usize) };
            bytes.extend_from_slice(piece, flags)?;
        }
        Ok(bytes)
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        // SAFETY: The frame is owned.
        unsafe { bindings::xdp_return_frame(self.0.as_ptr()) };
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_net_xdp)]
mod tests {
    use super::*;
    use crate::{
        mock,
        net::{mock as net_mock, skb::MAX_BUFFERS},
    };

    /// Gives `f` two pools of one interface.
    fn with_pools(f: impl FnOnce(&mut Pool, &mut Pool) -> Result) -> Result {
        let parent = mock::Device::new()?;
        let dev = net_mock::register(&parent)?;
        let (mut first, mut second) = (Pool::new(&dev, 0, 64)?, Pool::new(&dev, 1, 64)?);
        f(&mut first, &mut second)
    }

    fn page(pool: &mut Pool) -> Result<Page> {
        // SAFETY: No pool here is linked to a NAPI instance.
        unsafe { pool.alloc(bindings::NET_GFP_PREFILL) }
    }

    fn frame(pool: &mut Pool, len: u32) -> Result<Buff> {
        let page = page(pool)?;
        Buff::new(pool, page, len)
    }

    #[test]
    fn a_frame_has_a_header_and_fits_its_page() -> Result {
        with_pools(|pool, _| {
            for len in [bindings::ETH_HLEN, Page::CAPACITY] {
                assert_eq!(frame(pool, len)?.size(), len);
            }
            for len in [0, bindings::ETH_HLEN - 1, Page::CAPACITY + 1, u32::MAX] {
                assert_eq!(frame(pool, len).err(), Some(EINVAL));
            }
            Ok(())
        })
    }

    #[test]
    fn a_frame_has_the_pages_of_one_pool() -> Result {
        with_pools(|pool, other| {
            assert_eq!(Buff::new(pool, page(other)?, 60).err(), Some(EINVAL));
            let mut frame = frame(pool, 60)?;
            assert_eq!(frame.append(pool, page(other)?, 60), Err(EINVAL));
            let foreign = page(other)?;
            assert_eq!(frame.append(other, foreign, 60), Err(EINVAL));
            assert_eq!(frame.size(), 60);
            Ok(())
        })
    }

    #[test]
    fn a_frame_takes_as_many_fragments_as_a_socket_buffer() -> Result {
        with_pools(|pool, _| {
            let mut frame = frame(pool, 100)?;
            let mut append =
                |frame: &mut Buff| page(pool).and_then(|page| frame.append(pool, page, 100));
            for _ in 1..MAX_BUFFERS {
                append(&mut frame)?;
            }
            assert_eq!(append(&mut frame), Err(EMSGSIZE));
            assert_eq!(frame.size() as usize, 100 * MAX_BUFFERS);
            Ok(())
        })
    }
}
