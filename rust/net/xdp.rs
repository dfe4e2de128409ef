// SPDX-License-Identifier: GPL-2.0

//! XDP programs, what they can learn of a frame, and the frames that they send.
//!
//! C header: `include/net/xdp.h`

use super::{
    page_pool::{Memory, QueueInfo, PAGE},
    rx, Config, Features, Refusal,
};
use crate::bindings;
use core::{
    iter,
    mem::{offset_of, ManuallyDrop},
    num::NonZeroU64,
    ptr::{self, NonNull},
    slice,
};
use kernel::{prelude::*, sync::aref::AlwaysRefCounted, types::Opaque};

/// An Ethernet header with two VLAN tags.
pub(super) const LINK_HEADERS: u32 = bindings::ETH_HLEN + 8;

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
        if !self.handles_fragments() && mtu > rx::PAGE_CAPACITY - LINK_HEADERS {
            let reason = c"the MTU is too large for an XDP program without multi-buffer support";
            return Err(Refusal::new(EINVAL, reason));
        }
        Ok(())
    }
}

/// A received frame's flow hash.
#[derive(Clone, Copy)]
pub struct Hash {
    /// Its value.
    pub value: u32,
    /// Whether the addresses are IPv6.
    pub ipv6: bool,
    /// Whether ports went into it.
    pub covers_ports: bool,
}

/// What the hardware says of a received frame, for an XDP program and for the stack.
#[derive(Clone, Copy, Default)]
pub struct Metadata {
    /// When it came in, in nanoseconds of the interface's clock.
    pub timestamp: Option<NonZeroU64>,
    /// Its flow hash.
    pub hash: Option<Hash>,
    /// The control field of an 802.1Q tag that the hardware stripped.
    pub vlan_tag: Option<u16>,
}

/// A frame in pages, laid out like the start of one in an AF_XDP socket's buffer.
#[repr(C)]
pub(super) struct Context {
    raw: bindings::xdp_buff,
    metadata: Metadata,
}

static_assert!(offset_of!(Context, metadata) == bindings::NET_XSK_PRIVATE_START as usize);
static_assert!(size_of::<Context>() <= bindings::NET_XSK_PRIVATE_END as usize);

impl Context {
    pub(super) fn new() -> Self {
        Self {
            raw: pin_init::zeroed(),
            metadata: Metadata::default(),
        }
    }

    pub(super) fn as_raw(&mut self) -> *mut bindings::xdp_buff {
        ptr::from_mut(self).cast()
    }

    /// Makes it a frame of the `len` bytes that the device wrote to `page`.
    ///
    /// # Safety
    ///
    /// `page` must be from the pool of `queue`, and hold as many bytes after its headroom.
    #[inline]
    pub(super) unsafe fn start(&mut self, queue: &QueueInfo, page: Memory, len: u32) {
        // SAFETY: Guaranteed by the caller. Such a pool's pages are in low memory.
        unsafe {
            let (raw, start) = (self.as_raw(), bindings::netmem_address(page).cast());
            bindings::xdp_init_buff(raw, PAGE, queue.as_raw());
            bindings::xdp_prepare_buff(raw, start, rx::HEADROOM as c_int, len as c_int, true);
        }
    }
}

/// A program that is bound to an interface calls these only with a frame of that interface's poll,
/// and with valid pointers.
impl Metadata {
    pub(super) const VLAN_PROTOCOL: u16 = (bindings::ETH_P_8021Q as u16).to_be();

    /// The functions for what an interface's hardware can tell.
    pub(super) fn ops(config: &Config) -> bindings::xdp_metadata_ops {
        let has = |feature| config.features.contains(feature);
        bindings::xdp_metadata_ops {
            xmo_rx_timestamp: config.clock.and(Some(Self::timestamp)),
            xmo_rx_hash: has(Features::RX_HASH).then_some(Self::hash),
            xmo_rx_vlan_tag: has(Features::VLAN_STRIP).then_some(Self::vlan_tag),
        }
    }

    /// Where the metadata of a frame from a receive queue is.
    pub(super) fn of<F>(frame: *const F) -> *mut Self {
        frame
            .wrapping_byte_add(offset_of!(Context, metadata))
            .cast_mut()
            .cast()
    }

    fn status(written: Option<()>) -> c_int {
        written.map_or(-(bindings::ENODATA as c_int), |()| 0)
    }

    /// # Safety
    ///
    /// Only for `xmo_rx_timestamp`.
    unsafe extern "C" fn timestamp(frame: *const bindings::xdp_md, out: *mut u64) -> c_int {
        // SAFETY: By the contract.
        Self::status(unsafe { (*Self::of(frame)).timestamp.map(|time| *out = time.get()) })
    }

    /// # Safety
    ///
    /// Only for `xmo_rx_hash`.
    unsafe extern "C" fn hash(
        frame: *const bindings::xdp_md,
        value: *mut u32,
        kind: *mut bindings::xdp_rss_hash_type,
    ) -> c_int {
        let kind_of = |hash: Hash| {
            let network = match hash.ipv6 {
                true => bindings::xdp_rss_hash_type_XDP_RSS_L3_IPV6,
                false => bindings::xdp_rss_hash_type_XDP_RSS_L3_IPV4,
            };
            match hash.covers_ports {
                true => network | bindings::xdp_rss_hash_type_XDP_RSS_L4,
                false => network,
            }
        };
        // SAFETY: By the contract.
        Self::status(unsafe {
            let hash = (*Self::of(frame)).hash;
            hash.map(|hash| (*value, *kind) = (hash.value, kind_of(hash)))
        })
    }

    /// # Safety
    ///
    /// Only for `xmo_rx_vlan_tag`.
    unsafe extern "C" fn vlan_tag(
        frame: *const bindings::xdp_md,
        protocol: *mut bindings::__be16,
        control: *mut u16,
    ) -> c_int {
        // SAFETY: By the contract.
        Self::status(unsafe {
            let tag = (*Self::of(frame)).vlan_tag;
            tag.map(|tag| (*protocol, *control) = (Self::VLAN_PROTOCOL, tag))
        })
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
