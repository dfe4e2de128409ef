// SPDX-License-Identifier: GPL-2.0

//! Socket buffers.
//!
//! C header: `include/linux/skbuff.h`

use super::Device;
use crate::bindings;
use core::{marker::PhantomData, mem::ManuallyDrop, ptr::NonNull};
use kernel::{error::to_result, prelude::*};

/// The most buffers that one packet can be made of.
pub const MAX_BUFFERS: usize = bindings::NET_MAX_SKB_FRAGS as usize + 1;

/// A packet on its way to the wire. Dropping it counts as a drop.
///
/// # Invariants
///
/// Owns a reference to a valid `struct sk_buff` whose layout nobody else changes.
pub struct SkBuff(NonNull<bindings::sk_buff>);

// SAFETY: A socket buffer may be used and freed on any CPU.
unsafe impl Send for SkBuff {}

/// A checksum that the hardware is to finish.
#[derive(Clone, Copy)]
pub struct Checksum {
    /// Where in the frame the sum starts.
    pub start: u32,
    /// Where it is stored, counted from `start`.
    pub offset: u16,
}

/// How a TCP packet is to be cut into frames. In a tunnel, the headers are the inner ones.
#[derive(Clone, Copy)]
pub struct Segmentation {
    /// The payload of each frame but the last.
    pub segment_size: u16,
    /// The number of frames.
    pub segments: u16,
    /// Whether the IP header is IPv6.
    pub ipv6: bool,
    /// Where the IP header starts.
    pub network_offset: u32,
    /// Where the TCP header starts.
    pub transport_offset: u32,
    /// Where the payload starts.
    pub header_len: u32,
}

impl SkBuff {
    /// # Safety
    ///
    /// The caller must give up a reference that meets the type invariant.
    pub(super) unsafe fn from_raw(skb: NonNull<bindings::sk_buff>) -> Self {
        Self(skb)
    }

    pub(super) fn as_raw(&self) -> *mut bindings::sk_buff {
        self.0.as_ptr()
    }

    pub(super) fn into_raw(self) -> *mut bindings::sk_buff {
        ManuallyDrop::new(self).as_raw()
    }

    /// The packet's length in bytes.
    pub fn size(&self) -> u32 {
        // SAFETY: The buffer is valid.
        unsafe { (*self.as_raw()).len }
    }

    /// Copies `N` bytes from `offset` in the frame, if it has them.
    pub fn read<const N: usize>(&self, offset: u16) -> Option<[u8; N]> {
        let mut bytes = [0; N];
        let (to, len) = (bytes.as_mut_ptr().cast(), N.try_into().ok()?);
        if usize::from(offset).checked_add(N)? > self.size() as usize {
            return None;
        }
        // SAFETY: The buffer is valid and has these bytes, and `to` has room for them.
        let failed = unsafe { bindings::skb_copy_bits(self.as_raw(), offset.into(), to, len) };
        (failed == 0).then_some(bytes)
    }

    /// Copies the packet to a vector with room for `capacity` bytes or more. Does not sleep.
    pub(super) fn to_vec(&self, capacity: u32) -> Result<KVec<u8>> {
        let (size, flags) = (self.size(), GFP_ATOMIC | __GFP_NOWARN);
        let mut bytes = KVec::with_capacity(size.max(capacity) as usize, flags)?;
        bytes.resize(size as usize, 0, flags)?;
        let (to, len) = (bytes.as_mut_ptr().cast(), size.try_into()?);
        // SAFETY: The buffer is valid and has these bytes, and `to` has room for them.
        to_result(unsafe { bindings::skb_copy_bits(self.as_raw(), 0, to, len) })?;
        Ok(bytes)
    }

    pub(super) fn queue(&self) -> usize {
        // SAFETY: The buffer is valid.
        usize::from(unsafe { (*self.as_raw()).queue_mapping })
    }

    /// The start and the length of the linear part.
    pub(super) fn head(&self) -> (*mut c_void, u32) {
        // SAFETY: The buffer is valid.
        let (data, paged) = unsafe { ((*self.as_raw()).data, (*self.as_raw()).data_len) };
        (data.cast(), self.size() - paged)
    }

    pub(super) fn shared_info(&self) -> *mut bindings::skb_shared_info {
        // SAFETY: The buffer is valid.
        unsafe { bindings::skb_shinfo(self.as_raw()) }
    }

    /// The checksum that is left to the hardware, if one is.
    pub fn checksum(&self) -> Option<Checksum> {
        let skb = self.as_raw();
        // SAFETY: The buffer is valid, and the offsets are set for a partial checksum.
        unsafe {
            bindings::skb_csum_is_partial(skb).then(|| Checksum {
                start: bindings::skb_checksum_start_offset(skb) as u32,
                offset: bindings::skb_csum_offset(skb),
            })
        }
    }

    /// The TCP segmentation that is left to the hardware, if any is.
    pub fn segmentation(&self) -> Option<Segmentation> {
        let (skb, shared) = (self.as_raw(), self.shared_info());
        // SAFETY: The buffer is valid. The stack has put the headers of a TCP packet that is to be
        // segmented in the linear part, and set their offsets.
        unsafe {
            if (*shared).gso_size == 0 || !bindings::skb_is_gso_tcp(skb) {
                return None;
            }
            let (network, transport, headers) = match bindings::skb_encapsulation(skb) {
                true => (
                    bindings::skb_inner_network_offset(skb),
                    bindings::skb_inner_transport_offset(skb),
                    bindings::skb_inner_tcp_all_headers(skb),
                ),
                false => (
                    bindings::skb_network_offset(skb),
                    bindings::skb_transport_offset(skb),
                    bindings::skb_tcp_all_headers(skb),
                ),
            };
            Some(Segmentation {
                segment_size: (*shared).gso_size,
                segments: (*shared).gso_segs,
                ipv6: (*shared).gso_type & bindings::SKB_GSO_TCPV6 as c_uint != 0,
                network_offset: network as u32,
                transport_offset: transport as u32,
                header_len: headers as u32,
            })
        }
    }

    /// The control field of the 802.1Q tag that the hardware is to insert, if one is.
    pub fn vlan_tag(&self) -> Option<u16> {
        let skb = self.as_raw();
        // SAFETY: The buffer is valid.
        unsafe { bindings::skb_vlan_tag_present(skb).then(|| bindings::skb_vlan_tag_get(skb)) }
    }
}

impl Drop for SkBuff {
    fn drop(&mut self) {
        // SAFETY: The reference is owned; the function suits any context.
        unsafe { bindings::dev_kfree_skb_any(self.as_raw()) };
    }
}

/// A packet on its way up the stack.
///
/// # Invariants
///
/// The buffer is not shared, and its data starts after the Ethernet header. It points to its
/// interface without counting, and that lives for `'a`.
pub struct Received<'a>(pub(super) SkBuff, pub(super) PhantomData<&'a Device>);

impl Received<'_> {
    /// Records the flow hash, and whether ports went into it.
    pub fn set_hash(&mut self, hash: u32, covers_ports: bool) {
        let kind = if covers_ports {
            bindings::pkt_hash_types_PKT_HASH_TYPE_L4
        } else {
            bindings::pkt_hash_types_PKT_HASH_TYPE_L3
        };
        // SAFETY: The buffer is valid and not shared.
        unsafe { bindings::skb_set_hash(self.0.as_raw(), hash, kind) };
    }

    /// Records the control field of an 802.1Q tag that the hardware stripped.
    pub fn set_vlan_tag(&mut self, control: u16) {
        let protocol = (bindings::ETH_P_8021Q as u16).to_be();
        // SAFETY: The buffer is valid and not shared.
        unsafe { bindings::__vlan_hwaccel_put_tag(self.0.as_raw(), protocol, control) };
    }

    /// Records the ones' complement sum of the big-endian words after the Ethernet header.
    pub fn set_checksum(&mut self, sum: u16) {
        // SAFETY: The buffer is valid and not shared.
        unsafe { bindings::skb_set_csum_complete(self.0.as_raw(), sum.to_be().into()) };
    }

    /// Records that the hardware made the packet of `segments` checked TCP segments, so that the
    /// stack can cut it up again. Fails unless it is TCP directly over IP.
    pub fn set_coalesced(&mut self, segments: u16, segment_size: u16) -> Result {
        const TCP_CHECKSUM_OFFSET: u16 = 16;

        let skb = self.0.as_raw();
        if segment_size == 0 || u32::from(segment_size) == bindings::GSO_BY_FRAGS {
            return Err(EINVAL);
        }
        // SAFETY: The buffer is valid and not shared, and its data starts at the network header.
        // `skb_checksum_setup` checks the headers that it parses, which may also be UDP's.
        let checksum_offset = unsafe {
            bindings::skb_reset_network_header(skb);
            to_result(bindings::skb_checksum_setup(skb, true))?;
            bindings::skb_csum_offset(skb)
        };
        if checksum_offset != TCP_CHECKSUM_OFFSET {
            return Err(EINVAL);
        }
        // The call above may have moved the shared area.
        let shared = self.0.shared_info();
        // SAFETY: The buffer is valid and not shared.
        unsafe {
            (*shared).gso_size = segment_size;
            (*shared).gso_segs = segments;
            (*shared).gso_type = match u32::from(u16::from_be(bindings::skb_protocol_field(skb))) {
                bindings::ETH_P_IP => bindings::SKB_GSO_TCPV4,
                _ => bindings::SKB_GSO_TCPV6,
            } as c_uint;
        }
        Ok(())
    }
}
