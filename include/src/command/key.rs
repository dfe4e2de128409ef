// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Commands on regions and windows (§7). The object is the key's index.

use crate::memory::Access;

layout! {
    /// A region's translation and rights.
    pub struct Region: 40 {
        /// The address of its first byte, as requests name it. The low `page_shift` bits are that
        /// byte's offset in the first page.
        pub iova: u64,
        /// Its length in bytes.
        pub length: u64,
        /// The DMA address of the list of its pages.
        pub page_list: u64,
        /// The entry of the translation table that takes its first page.
        pub first_page: u32,
        /// Its PD.
        pub pd: u32,
        /// Its rights.
        pub access: Access,
        /// The base-2 logarithm of its pages' size.
        pub page_shift: u8,
        /// Its key's low byte.
        pub variant: u8,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// Registers a region.
    pub struct CreateRegion: 40 {
        /// The region.
        pub region: Region,
    }
}

layout! {
    /// Replaces a region in one step. Success is a fence for pages that it no longer holds.
    pub struct ReplaceRegion: 40 {
        /// The region from now on. With a zero `page_list`, only `pd`, `access` and `variant` apply.
        pub region: Region,
    }
}

layout! {
    /// Sets a key aside for fast registration.
    pub struct CreateFastRegion: 12 {
        /// Its PD.
        pub pd: u32,
        /// The most pages that it will hold.
        pub pages: u32,
        /// The first of as many entries of the translation table.
        pub first_page: u32,
    }
}

layout! {
    /// Creates an unbound window.
    pub struct CreateWindow: 8 {
        /// Its PD.
        pub pd: u32,
        /// A [`WindowType`](crate::memory::WindowType).
        pub window_type: u8,
        /// Its key's low byte.
        pub variant: u8,
        /// Zero.
        pub reserved: u16,
    }
}

layout! {
    /// Destroys a window, or a region that no window is bound to.
    pub struct DestroyKey: 0 {}
}

layout! {
    /// Destroys a window or a region, and unbinds any windows from that first.
    pub struct RevokeKey: 0 {}
}

layout! {
    /// Loads the translations of part of a region into the TLB (§17.1).
    pub struct WarmRegion: 24 {
        /// The part, as a local request would name it.
        pub segment: crate::wqe::Segment,
        /// The PD that its key must belong to.
        pub pd: u32,
        /// Zero.
        pub reserved: u32,
    }
}

layout! {
    /// Says which DMA addresses lead to peer devices, for the physical key and fast regions (§7.5).
    pub struct SetPeerRanges: 32 {
        /// The first address of each range.
        pub starts: [u64; 2],
        /// The length of each, which may be zero.
        pub lengths: [u64; 2],
    }
}
