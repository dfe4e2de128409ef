// SPDX-License-Identifier: GPL-2.0

//! Socket buffers.
//!
//! C header: `include/linux/skbuff.h`

use super::{xdp::Metadata, Device};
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

/// How a TCP or UDP packet is to be cut into frames. In a tunnel, the headers are the inner ones.
#[derive(Clone, Copy)]
pub struct Segmentation {
    /// The payload of each frame but the last.
    pub segment_size: u16,
    /// The number of frames.
    pub segments: u16,
    /// Whether the IP header is IPv6.
    pub ipv6: bool,
    /// Whether the packet is UDP.
    pub udp: bool,
    /// Whether it is in a tunnel.
    pub encapsulated: bool,
    /// Where the IP header starts.
    pub network_offset: u32,
    /// Where the TCP or UDP header starts.
    pub transport_offset: u32,
    /// Where the payload starts.
    pub header_len: u32,
}

/// The checked TCP segments that the hardware has made a packet of. It has set the packet's lengths
/// and IP checksums, and put the sum of the pseudo-header in place of the TCP checksum.
#[derive(Clone, Copy)]
pub struct Coalesced {
    /// The payload of each segment but the last.
    pub segment_size: u16,
    /// The number of segments.
    pub segments: u16,
    /// Where in the frame their IP header starts.
    pub network_offset: u16,
    /// Where their TCP header starts.
    pub transport_offset: u16,
    /// Whether they all had the same IPv4 id.
    pub fixed_id: bool,
    /// The IP tunnel that they came through, if any.
    pub tunnel: Option<Tunnel>,
}

/// The outer IP header of [`Coalesced`] segments.
#[derive(Clone, Copy)]
pub struct Tunnel {
    /// Whether it is IPv6.
    pub ipv6: bool,
    /// Whether it had the same IPv4 id in all of them.
    pub fixed_id: bool,
}

/// Whether the IP header that starts with this byte is IPv6.
fn is_ipv6([first]: [u8; 1]) -> bool {
    first >> 4 == 6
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
    #[inline]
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
    #[inline]
    pub(super) fn head(&self) -> (*mut c_void, u32) {
        // SAFETY: The buffer is valid.
        let (data, paged) = unsafe { ((*self.as_raw()).data, (*self.as_raw()).data_len) };
        (data.cast(), self.size() - paged)
    }

    #[inline]
    pub(super) fn shared_info(&self) -> *mut bindings::skb_shared_info {
        // Each packet needs this several times, and `skb_shinfo()` would be a call.
        // SAFETY: The buffer is valid, and `end` is the offset of the structure in its allocation.
        unsafe {
            let skb = self.as_raw();
            (*skb).head.add((*skb).end as usize).cast()
        }
    }

    /// Says whether its sender wants a hardware time stamp, and notes that one will come.
    pub(super) fn claim_timestamp(&self) -> bool {
        // SAFETY: The buffer is valid, and the driver that sends it may change these flags.
        unsafe {
            let flags = &raw mut (*self.shared_info()).tx_flags;
            let is_wanted = *flags & bindings::NET_SKBTX_HW_TSTAMP != 0;
            if is_wanted {
                *flags |= bindings::NET_SKBTX_IN_PROGRESS;
            }
            is_wanted
        }
    }

    /// The checksum that is left to the hardware, if one is.
    #[inline]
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

    /// The segmentation that is left to the hardware, if any is.
    #[inline(always)]
    pub fn segmentation(&self) -> Option<Segmentation> {
        // SAFETY: The buffer is valid.
        let segment_size = unsafe { (*self.shared_info()).gso_size };
        (segment_size != 0).then(|| self.read_segmentation())?
    }

    /// The same for a packet that has a segment size.
    fn read_segmentation(&self) -> Option<Segmentation> {
        const UDP_HEADER: c_int = 8;

        let (skb, shared) = (self.as_raw(), self.shared_info());
        // SAFETY: The buffer is valid. The stack has put the headers of a packet that is to be
        // segmented in the linear part, and set their offsets.
        unsafe {
            let is = |kind| (*shared).gso_type & kind as c_uint != 0;
            let udp = is(bindings::SKB_GSO_UDP_L4);
            if !(udp || is(bindings::SKB_GSO_TCPV4 | bindings::SKB_GSO_TCPV6)) {
                return None;
            }
            let encapsulated = bindings::skb_encapsulation(skb);
            let (network, transport) = match encapsulated {
                true => (
                    bindings::skb_inner_network_offset(skb),
                    bindings::skb_inner_transport_offset(skb),
                ),
                false => (
                    bindings::skb_network_offset(skb),
                    bindings::skb_transport_offset(skb),
                ),
            };
            let headers = match (udp, encapsulated) {
                (true, _) => transport + UDP_HEADER,
                (false, true) => bindings::skb_inner_tcp_all_headers(skb),
                (false, false) => bindings::skb_tcp_all_headers(skb),
            };
            Some(Segmentation {
                segment_size: (*shared).gso_size,
                segments: (*shared).gso_segs,
                ipv6: match udp {
                    true => self.read(network as u16).is_some_and(is_ipv6),
                    false => is(bindings::SKB_GSO_TCPV6),
                },
                udp,
                encapsulated,
                network_offset: network as u32,
                transport_offset: transport as u32,
                header_len: headers as u32,
            })
        }
    }

    /// The control field of the 802.1Q tag that the hardware is to insert, if one is.
    #[inline]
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
    /// Records what `metadata` has.
    #[inline]
    pub(super) fn set_metadata(&mut self, metadata: &Metadata) {
        let skb = self.0.as_raw();
        // SAFETY: The buffer is valid and not shared.
        unsafe {
            if let Some(hash) = metadata.hash {
                let kind = match hash.covers_ports {
                    true => bindings::pkt_hash_types_PKT_HASH_TYPE_L4,
                    false => bindings::pkt_hash_types_PKT_HASH_TYPE_L3,
                };
                bindings::skb_set_hash(skb, hash.value, kind);
            }
            if let Some(control) = metadata.vlan_tag {
                bindings::__vlan_hwaccel_put_tag(skb, Metadata::VLAN_PROTOCOL, control);
            }
            if let Some(time) = metadata.timestamp {
                (*self.0.shared_info())
                    .__bindgen_anon_1
                    .hwtstamps
                    .__bindgen_anon_1
                    .hwtstamp = time.get() as i64;
            }
        }
    }

    /// Takes the padding off a short TCP packet. IPv4 would do that too, but only after GRO has
    /// passed the packet over for it.
    #[inline]
    pub(super) fn trim_padding(&mut self) {
        const TCP: u8 = 6;
        const HEADERS: u32 = 40;

        let (skb, size) = (self.0.as_raw(), self.0.size());
        // SAFETY: The buffer is valid.
        let protocol = || u16::from_be(unsafe { bindings::skb_protocol_field(skb) });
        if size > bindings::ETH_ZLEN - bindings::ETH_HLEN
            || u32::from(protocol()) != bindings::ETH_P_IP
        {
            return;
        }
        if let Some([_, _, high, low, _, _, _, _, _, TCP]) = self.0.read(0) {
            let len = u16::from_be_bytes([high, low]).into();
            if (HEADERS..size).contains(&len) {
                // SAFETY: The buffer is valid and not shared. After a failure it is as it was.
                unsafe { bindings::pskb_trim_rcsum(skb, len) };
            }
        }
    }

    /// Records that the hardware has found the TCP or UDP checksum right.
    #[inline]
    pub fn set_verified(&mut self) {
        // SAFETY: The buffer is valid and not shared.
        unsafe { bindings::skb_set_csum_unnecessary(self.0.as_raw()) };
    }

    /// Records the ones' complement sum of the big-endian words after the Ethernet header.
    #[inline]
    pub fn set_checksum(&mut self, sum: u16) {
        // SAFETY: The buffer is valid and not shared.
        unsafe { bindings::skb_set_csum_complete(self.0.as_raw(), sum.to_be().into()) };
    }

    /// Records what the hardware has made the packet of, so that the stack can cut it up again.
    /// Fails unless the headers lie in the first buffer.
    pub fn set_coalesced(&mut self, made_of: &Coalesced) -> Result {
        const IPV4_HEADER: u16 = 20;
        const TCP_HEADER: usize = 20;
        const TCP_FLAGS: usize = 13;
        const TCP_CHECKSUM: u16 = 16;
        const CWR: u8 = 0x80;

        let after_ethernet =
            |offset: u16| offset.checked_sub(bindings::ETH_HLEN as u16).ok_or(EINVAL);
        let network = after_ethernet(made_of.network_offset)?;
        let transport = after_ethernet(made_of.transport_offset)?;
        let (skb, (data, len)) = (self.0.as_raw(), self.0.head());
        // SAFETY: The linear part has `len` bytes, and the buffer is not shared.
        let linear = unsafe { core::slice::from_raw_parts(data.cast::<u8>(), len as usize) };
        let tcp = linear
            .get(transport.into()..)
            .and_then(<[u8]>::first_chunk::<TCP_HEADER>);
        let is_sound = network.saturating_add(IPV4_HEADER) <= transport
            && !matches!(made_of.segment_size.into(), 0 | bindings::GSO_BY_FRAGS);
        let tcp = tcp.filter(|_| is_sound).ok_or(EINVAL)?;

        let (mut kind, protocol) = match is_ipv6([linear[usize::from(network)]]) {
            true => (bindings::SKB_GSO_TCPV6, bindings::ETH_P_IPV6),
            false => (bindings::SKB_GSO_TCPV4, bindings::ETH_P_IP),
        };
        let mut add = |flag, applies| kind |= if applies { flag } else { 0 };
        // All segments had the flag, so segmenting must not keep it to the first.
        add(bindings::SKB_GSO_TCP_ACCECN, tcp[TCP_FLAGS] & CWR != 0);
        if let Some(tunnel) = made_of.tunnel {
            add(bindings::SKB_GSO_IPXIP4, !tunnel.ipv6);
            add(bindings::SKB_GSO_IPXIP6, tunnel.ipv6);
            add(bindings::SKB_GSO_TCP_FIXEDID, tunnel.fixed_id);
            add(bindings::SKB_GSO_TCP_FIXEDID_INNER, made_of.fixed_id);
        } else {
            add(bindings::SKB_GSO_TCP_FIXEDID, made_of.fixed_id);
        }
        // SAFETY: The buffer is valid and not shared, and both headers lie in its linear part.
        unsafe {
            if !bindings::skb_partial_csum_set(skb, transport, TCP_CHECKSUM) {
                return Err(EINVAL);
            }
            if made_of.tunnel.is_some() {
                bindings::skb_set_encapsulation(skb);
                bindings::skb_set_inner_protocol(skb, (protocol as u16).to_be());
                bindings::skb_set_inner_network_header(skb, network.into());
                bindings::skb_set_inner_transport_header(skb, transport.into());
            }
            let shared = self.0.shared_info();
            (*shared).gso_size = made_of.segment_size;
            (*shared).gso_segs = made_of.segments;
            (*shared).gso_type = kind as c_uint;
        }
        Ok(())
    }
}
