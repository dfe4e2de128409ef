// SPDX-License-Identifier: GPL-2.0

//! Page lists (§4.1), and rings in the kernel's memory (§4.2).

use super::{translation::TranslationTable, Card, Traffic, Translations};
use kernel::{prelude::*, sync::Arc};
use kext::{binding::Binding, dma, rdma::umem::Umem};
use scenic_abi::{
    encode::Entry,
    memory::{RingDescriptor, ADDRESSES_PER_LIST_PAGE, LIST_LINK_OFFSET, PEER_PAGE},
    ring::{stamp, Geometry},
    wqe::BLOCK_SIZE,
    Layout, PAGE_SIZE,
};

// A doorbell page is mapped into a process by itself, and a buffer's pages are the card's.
static_assert!(kernel::page::PAGE_SIZE == PAGE_SIZE);

/// The DMA addresses of a ring or a region. The card copies the list during the command that
/// names it, so it may be dropped as soon as that returns.
pub(crate) struct PageList {
    chain: dma::Buffer,
    address: u64,
}

impl PageList {
    /// Lists the first `count` of `addresses`. Fails with `EINVAL` if there are fewer.
    pub(crate) fn new(
        card: &Card,
        count: usize,
        mut addresses: impl Iterator<Item = u64>,
    ) -> Result<Self> {
        let pages = count.div_ceil(ADDRESSES_PER_LIST_PAGE).max(1);
        let size = pages.checked_mul(PAGE_SIZE).ok_or(EINVAL)?;
        let chain = dma::Buffer::new(card.binding(), size)?;
        let list = Self {
            address: chain.address(0)?,
            chain,
        };
        for (page, next) in list.chain.addresses().skip(1).enumerate() {
            list.chain
                .write(page * PAGE_SIZE + LIST_LINK_OFFSET, &next)?;
        }
        for position in 0..count {
            list.set(position, addresses.next().ok_or(EINVAL)?)?;
        }
        Ok(list)
    }

    /// Lists memory of a process. Only the exporter knows where a dma-buf lies, so the card is told
    /// that any may be in a peer device (§1.4).
    pub(crate) fn pinned(card: &Card, umem: &Umem) -> Result<Self> {
        let mark = if umem.is_dmabuf() { PEER_PAGE } else { 0 };
        let blocks = umem.blocks();
        Self::new(card, blocks.len(), blocks.map(|address| address | mark))
    }

    /// Replaces the address at `position`. Works in any context.
    pub(crate) fn set(&self, position: usize, address: u64) -> Result {
        let page = position / ADDRESSES_PER_LIST_PAGE;
        let word = position % ADDRESSES_PER_LIST_PAGE;
        self.chain
            .write(page * PAGE_SIZE + word * size_of::<u64>(), &address)
    }

    /// The DMA address of the list's first page.
    pub(crate) fn address(&self) -> u64 {
        self.address
    }
}

/// The memory of a ring: a [`Ring`], or pages that a process has had pinned. It stays mapped for
/// DMA, and keeps its entries of the translation table, until it is dropped.
pub(crate) trait RingMemory: Send + Sync {
    /// The ring's shape.
    fn geometry(&self) -> Geometry;

    /// Lists its [`Geometry::pages`] pages.
    fn page_list(&self, card: &Card) -> Result<PageList>;

    /// The entry of the translation table for the first of them.
    fn first_page(&self) -> u32;
}

/// A ring as a context names it, with the page list that the command needs.
#[derive(Default)]
pub(super) struct RingArgument {
    pub(super) descriptor: RingDescriptor,
    _list: Option<PageList>,
}

impl RingArgument {
    pub(super) fn new(card: &Card, ring: &dyn RingMemory) -> Result<Self> {
        let list = ring.page_list(card)?;
        Ok(Self {
            descriptor: RingDescriptor::new(list.address(), ring.first_page(), ring.geometry()),
            _list: Some(list),
        })
    }

    pub(super) fn optional(card: &Card, ring: Option<&dyn RingMemory>) -> Result<Self> {
        ring.map_or_else(|| Ok(Self::default()), |ring| Self::new(card, ring))
    }
}

/// A zeroed ring in the kernel's memory. It has no lock and no indices: those are its user's.
/// Entries are named by free-running index, and the accessors work in any context.
pub(crate) struct Ring {
    geometry: Geometry,
    buffer: dma::Buffer,
    translations: Translations,
}

impl Ring {
    pub(crate) fn new(card: &Card, traffic: Traffic, geometry: Geometry) -> Result<Arc<Self>> {
        let ring = Self::allocate(card.binding(), &card.translation_table, traffic, geometry)?;
        Ok(Arc::new(ring, GFP_KERNEL)?)
    }

    pub(super) fn allocate(
        binding: &Arc<Binding>,
        table: &TranslationTable,
        traffic: Traffic,
        geometry: Geometry,
    ) -> Result<Self> {
        Ok(Self {
            geometry,
            translations: table.take(binding.device(), traffic, geometry.pages())?,
            buffer: dma::Buffer::new(binding, geometry.size())?,
        })
    }

    #[inline]
    pub(crate) fn geometry(&self) -> Geometry {
        self.geometry
    }

    /// The memory itself, addressed by [`Geometry::offset`].
    #[inline]
    pub(crate) fn buffer(&self) -> &dma::Buffer {
        &self.buffer
    }

    /// Entry `index`, for the WQE encoder to fill.
    #[inline]
    pub(crate) fn entry(&self, index: u32) -> RingEntry<'_> {
        RingEntry {
            buffer: &self.buffer,
            // As in `poll`.
            start: self.geometry.offset(index) / BLOCK_SIZE * BLOCK_SIZE,
        }
    }

    /// Copies out the CQE or EQE with this index, if the card has written it.
    #[inline(always)]
    pub(crate) fn poll<T: Layout>(&self, index: u32) -> Option<T> {
        // The rounding changes nothing, but shows the compiler that the entry is aligned.
        let entry = self.geometry.offset(index) / size_of::<T>() * size_of::<T>();
        let last_word = entry + size_of::<T>().checked_sub(size_of::<u32>())?;
        if self.buffer.read::<u32>(last_word).ok()? != stamp(index) {
            return None;
        }
        dma::rmb();
        self.buffer.read(entry).ok()
    }
}

/// One entry of a [`Ring`].
pub(crate) struct RingEntry<'a> {
    buffer: &'a dma::Buffer,
    start: usize,
}

impl Entry for RingEntry<'_> {
    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        // This cannot fail, since the encoder stays within the entry.
        let _ = self.buffer.write_bytes(self.start + offset, bytes);
    }
}

impl RingMemory for Ring {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn page_list(&self, card: &Card) -> Result<PageList> {
        PageList::new(card, self.geometry.pages(), self.buffer.addresses())
    }

    fn first_page(&self) -> u32 {
        self.translations.first()
    }
}
