// SPDX-License-Identifier: GPL-2.0

//! The host's side of a transmit ring.
//!
//! The stack fills the ring under the queue's lock, and NAPI empties it without that lock. The ring
//! owns each packet and its DMA mappings from the moment that the driver describes it to the
//! hardware until the driver reports it sent.
//!
//! C header: `include/net/netdev_queues.h`
//!
//! # Examples
//!
//! Hardware without scatter-gather, whose descriptor is an address and a length.
//!
//! ```
//! use kext::{
//!     dma::Buffer,
//!     net::tx::{Packet, Transmitter},
//!     pci::Bar,
//! };
//!
//! const ENTRIES: u32 = 256;
//! const DOORBELL: usize = 0x40;
//!
//! struct TxQueue {
//!     descriptors: Buffer,
//!     registers: Bar,
//!     head: u32,
//!     drops: u64,
//!     stops: u64,
//! }
//!
//! impl Transmitter for TxQueue {
//!     fn post(&mut self, packet: &Packet<'_>) -> Result {
//!         let segment = packet.segments().next().ok_or(EINVAL)?;
//!         let descriptor = [segment.address, segment.len.into()];
//!         let offset = (self.head % ENTRIES) as usize * size_of_val(&descriptor);
//!         self.descriptors.write(offset, &descriptor)?;
//!         self.head = self.head.wrapping_add(1);
//!         Ok(())
//!     }
//!
//!     fn ring_doorbell(&mut self) {
//!         self.registers.write32(DOORBELL, self.head);
//!     }
//!
//!     fn dropped(&mut self) {
//!         self.drops += 1;
//!     }
//!
//!     fn stopped(&mut self) {
//!         self.stops += 1;
//!     }
//! }
//! ```

mod ring;

use super::{
    skb::{SkBuff, MAX_BUFFERS},
    xdp, Device,
};
use crate::bindings;
use core::{iter, ptr};
use kernel::{dma::DmaAddress, prelude::*};
pub(super) use ring::{with_lock, Producer, Ring};

const DIRECTION: bindings::dma_data_direction = crate::series::DMA_TO_DEVICE;

/// The transmit side of a driver's channel. It runs under the queue's lock, and must not sleep.
pub trait Transmitter: Send + 'static {
    /// Writes `packet` to the next entry of the hardware's ring, without telling the hardware.
    ///
    /// That entry is free. On failure it must stay so, and the packet is dropped.
    fn post(&mut self, packet: &Packet<'_>) -> Result;

    /// Whether `post` copies each packet, which is then not mapped and has no segments.
    fn copies(&self) -> bool {
        false
    }

    /// Whether the hardware takes a frame in one segment only, and does not pad it. A packet that
    /// has fragments or is too short for Ethernet is then given to `post` as a padded copy.
    fn needs_whole_frames(&self) -> bool {
        false
    }

    /// Tells the hardware of everything posted. Called once for a burst.
    fn ring_doorbell(&mut self);

    /// Counts a packet that could not be mapped or posted.
    fn dropped(&mut self);

    /// Counts a stop of the queue for want of room.
    fn stopped(&mut self);
}

/// One piece of a packet, as the device sees it.
#[derive(Clone, Copy)]
pub struct Segment {
    /// Where it starts.
    pub address: DmaAddress,
    /// Its length in bytes.
    pub len: u32,
}

enum Payload {
    Stack(SkBuff),
    Xdp(xdp::Frame),
    /// So many bytes of an AF_XDP socket, which keeps them mapped.
    Socket(u32),
}

impl Payload {
    #[inline]
    fn head(&self) -> (*mut c_void, u32) {
        match self {
            Self::Stack(skb) => skb.head(),
            Self::Xdp(frame) => frame.head(),
            Self::Socket(len) => (ptr::null_mut(), *len),
        }
    }

    #[inline]
    fn fragments(&self) -> &[bindings::skb_frag_t] {
        match self {
            // SAFETY: The buffer is owned, and nobody changes its layout.
            Self::Stack(skb) => unsafe { xdp::fragments(skb.shared_info()) },
            Self::Xdp(frame) => frame.fragments(),
            Self::Socket(_) => &[],
        }
    }

    fn is_whole_frame(&self) -> bool {
        self.fragments().is_empty() && self.head().1 >= bindings::ETH_ZLEN
    }

    /// Copies it into one piece, and pads that with zeroes.
    fn to_whole_frame(&self) -> Result<KVec<u8>> {
        let mut copy = match self {
            Self::Stack(skb) => skb.to_vec(bindings::ETH_ZLEN)?,
            Self::Xdp(frame) => frame.to_vec(bindings::ETH_ZLEN)?,
            Self::Socket(_) => return Err(EINVAL),
        };
        copy.resize(copy.len().max(bindings::ETH_ZLEN as usize), 0, GFP_ATOMIC)?;
        Ok(copy)
    }
}

/// A packet that is mapped for the device, unless the transmitter copies it.
///
/// # Invariants
///
/// `addresses` is empty, or the mapping of `copy`, or without one the mappings of the payload's
/// linear part and of its first fragments.
pub struct Packet<'a> {
    payload: &'a Payload,
    copy: Option<&'a [u8]>,
    addresses: &'a [DmaAddress],
    is_stamped: bool,
    is_alone: bool,
}

impl Packet<'_> {
    /// The packet's pieces, in order.
    #[inline]
    pub fn segments(&self) -> impl Iterator<Item = Segment> + '_ {
        let fragments = self.payload.fragments().iter().map(|fragment| fragment.len);
        // CAST: A copy is as long as a frame.
        let first = self
            .copy
            .map_or(self.payload.head().1, |copy| copy.len() as u32);
        iter::zip(
            self.addresses,
            Iterator::chain(iter::once(first), fragments),
        )
        .map(|(&address, len)| Segment { address, len })
    }

    /// The socket buffer, which names the offloads that the packet needs. XDP frames have none.
    pub fn skb(&self) -> Option<&SkBuff> {
        match self.payload {
            Payload::Stack(skb) => Some(skb),
            Payload::Xdp(_) | Payload::Socket(_) => None,
        }
    }

    /// Whether the driver is to report when it left, through [`Poll::stamp_sent`].
    ///
    /// [`Poll::stamp_sent`]: super::napi::Poll::stamp_sent
    pub fn is_stamped(&self) -> bool {
        self.is_stamped
    }

    /// Whether every earlier packet of the ring has been reaped.
    pub fn is_alone(&self) -> bool {
        self.is_alone
    }

    /// # Safety
    ///
    /// The mappings must be `dev`'s, and must not be used again.
    unsafe fn unmap(self, dev: &Device) {
        if let Payload::Socket(_) = self.payload {
            return;
        }
        let mut segments = self.segments();
        if let Some(Segment { address, len }) = segments.next() {
            // SAFETY: The linear part was mapped by `dma_map_single`, with these arguments.
            unsafe {
                bindings::dma_unmap_single(dev.raw_parent(), address, len as usize, DIRECTION)
            };
        }
        for Segment { address, len } in segments {
            // SAFETY: A fragment was mapped as a page, with these arguments.
            unsafe { bindings::dma_unmap_page(dev.raw_parent(), address, len as usize, DIRECTION) };
        }
    }
}

/// An entry of the ring.
///
/// # Invariants
///
/// With a `payload`, the first `mapped` of `addresses` are its live mappings, or that of its `copy`.
/// Without one there is no `copy`.
#[derive(Default)]
struct Slot {
    payload: Option<Payload>,
    copy: Option<KVec<u8>>,
    mapped: usize,
    is_stamped: bool,
    addresses: [DmaAddress; MAX_BUFFERS],
}

impl Slot {
    /// Maps as much of `payload` as can be, and fails unless that is all.
    #[inline(always)]
    fn map(&mut self, dev: &Device, payload: Payload, as_whole_frame: bool) -> Result<Packet<'_>> {
        let parent = dev.raw_parent();
        let payload = self.payload.insert(payload);
        self.mapped = 0;
        if as_whole_frame && !payload.is_whole_frame() {
            self.copy = Some(payload.to_whole_frame()?);
        }
        let ((data, len), fragments) = match &mut self.copy {
            // CAST: A copy is as long as a frame.
            Some(copy) => ((copy.as_mut_ptr().cast(), copy.len() as u32), &[][..]),
            None => (payload.head(), payload.fragments()),
        };
        // SAFETY: The parent is bound, and the slot owns the memory until it is unmapped.
        let head = iter::once_with(|| unsafe {
            bindings::dma_map_single(parent, data, len as usize, DIRECTION)
        });
        let fragments = fragments.iter().map(|fragment| {
            // SAFETY: As above.
            unsafe { bindings::skb_frag_dma_map(parent, fragment) }
        });
        for (entry, address) in iter::zip(&mut self.addresses, Iterator::chain(head, fragments)) {
            // SAFETY: The parent is valid.
            if unsafe { bindings::dma_mapping_error(parent, address) } != 0 {
                return Err(ENOMEM);
            }
            *entry = address;
            self.mapped += 1;
        }
        Ok(Packet {
            payload,
            copy: self.copy.as_deref(),
            addresses: &self.addresses[..self.mapped],
            is_stamped: self.is_stamped,
            is_alone: false,
        })
    }

    /// Keeps `payload` without mapping any of it. A socket's has an `address` already.
    fn hold(&mut self, payload: Payload, address: Option<DmaAddress>) -> Packet<'_> {
        (self.mapped, self.addresses[0]) = address.map_or((0, 0), |address| (1, address));
        Packet {
            payload: self.payload.insert(payload),
            copy: None,
            addresses: &self.addresses[..self.mapped],
            is_stamped: self.is_stamped,
            is_alone: false,
        }
    }

    /// Unmaps the packet and gives it up. `dev` is the one that it was mapped for.
    fn take(&mut self, dev: &Device) -> Option<Payload> {
        let payload = self.payload.take()?;
        let copy = self.copy.take();
        let packet = Packet {
            payload: &payload,
            copy: copy.as_deref(),
            addresses: &self.addresses[..self.mapped],
            is_stamped: false,
            is_alone: false,
        };
        // SAFETY: The mappings are live, and the slot no longer claims them.
        unsafe { packet.unmap(dev) };
        Some(payload)
    }
}
