// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Page lists (§4.1), rings (§4.2), cache hints (§4.3), and keys with their rights (§7).

use crate::ring::{Geometry, FIRST_INDEX};
use crate::PAGE_SIZE;

/// The addresses in one page of a page list. The word after them links to the next page.
pub const ADDRESSES_PER_LIST_PAGE: usize = PAGE_SIZE / size_of::<u64>() - 1;

/// Where a list page holds its link, in bytes.
pub const LIST_LINK_OFFSET: usize = ADDRESSES_PER_LIST_PAGE * size_of::<u64>();

/// Set in an entry of a page list if the page may lie in a peer device, such as a GPU (§1.4).
pub const PEER_PAGE: u64 = 1;

/// The largest page that a region can be made of, as a power of two.
pub const MAX_PAGE_SHIFT: u8 = 30;

/// In a segment of a privileged QP, says that the address is a DMA address.
pub const PHYSICAL_KEY: u32 = key(0, 0xff);

/// The key with this index in the card's table and this variant.
#[inline]
pub const fn key(index: u32, variant: u8) -> u32 {
    (index << 8) | variant as u32
}

/// A key's index in the card's table.
#[inline]
pub const fn key_index(key: u32) -> u32 {
    key >> 8
}

/// The byte that tells successive uses of one index apart.
#[inline]
pub const fn key_variant(key: u32) -> u8 {
    key.to_le_bytes()[0]
}

flags! {
    /// Rights of a region, a window or a QP. The bits are those of the verbs.
    pub struct Access: u16 {
        /// The card may write on behalf of a local request.
        LOCAL_WRITE = 0,
        /// A peer may write.
        REMOTE_WRITE = 1,
        /// A peer may read.
        REMOTE_READ = 2,
        /// A peer may use atomics.
        REMOTE_ATOMIC = 3,
        /// Windows may be bound to the region.
        BIND = 4,
        /// The region, or the window of type 2, is addressed from zero.
        ZERO_BASED = 5,
        /// A peer may flush to global visibility.
        FLUSH_GLOBAL = 8,
    }
}

codes! {
    /// The two kinds of memory window.
    pub enum WindowType: u8 {
        /// Belongs to a PD, and can be rebound at any time.
        One = 1,
        /// Belongs to the QP that bound it, until it is invalidated.
        Two = 2,
    }
}

codes! {
    /// How the card's writes name a cache.
    pub enum HintMode: u8 {
        /// They do not.
        None = 0,
        /// With a legacy DCA tag.
        Dca = 1,
        /// With a PCIe TPH steering tag.
        Tph = 2,
    }
}

layout! {
    /// The cache that a queue's writes should land in.
    pub struct CacheHint: 4 {
        /// A [`HintMode`].
        pub mode: u8,
        /// Zero.
        pub reserved: u8,
        /// The platform's tag for the CPU.
        pub tag: u16,
    }
}

layout! {
    /// A ring, as a context describes it. All zeros stand for no ring.
    pub struct RingDescriptor: 24 {
        /// The DMA address of the list of its pages.
        pub page_list: u64,
        /// The index of its first entry.
        pub first_index: u32,
        /// The entry of the translation table that takes its first page.
        pub first_page: u32,
        /// The base-2 logarithm of its depth.
        pub depth_log2: u8,
        /// The base-2 logarithm of its stride.
        pub stride_log2: u8,
        /// Zero.
        pub reserved: [u8; 6],
    }
}

impl RingDescriptor {
    /// Describes a ring that starts at [`FIRST_INDEX`].
    pub const fn new(page_list: u64, first_page: u32, geometry: Geometry) -> Self {
        Self {
            page_list,
            first_index: FIRST_INDEX,
            first_page,
            depth_log2: geometry.depth_log2(),
            stride_log2: geometry.stride_log2(),
            reserved: [0; 6],
        }
    }

    /// Whether this stands for no ring.
    pub fn is_absent(&self) -> bool {
        *self == Self::default()
    }

    /// The ring's shape, if the description is well formed.
    pub const fn geometry(&self) -> Option<Geometry> {
        match self.reserved {
            [0, 0, 0, 0, 0, 0] => Geometry::from_log2(self.depth_log2, self.stride_log2),
            _ => None,
        }
    }
}
