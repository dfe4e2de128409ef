// SPDX-License-Identifier: MIT

//! The TLB in front of the translation table (§17.1).

use std::cell::RefCell;

use scenic_abi::command::counters::AccessCounters;

use super::pages::Pages;

const HUGE_PAGE_SHIFT: u8 = 21;
const WAYS: usize = 4;
/// The entries of the first and the second level, for small pages and for huge ones.
const SIZES: [[usize; 2]; 2] = [[64, 4096], [16, 512]];

/// Names one filling of a region. None is used twice, so the entries of a region that has gone or
/// changed can never hit again. Zero is that of an empty entry.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Tag(u64);

/// Where a region lies.
pub struct Mapping {
    pub iova: u64,
    pub length: u64,
    /// The first byte's offset in the first page.
    pub offset: u64,
    pub page_shift: u8,
    pub pages: Pages,
    /// What the TLB knows these pages by.
    pub tag: Tag,
}

#[derive(Clone, Copy, Default)]
struct Entry {
    tag: Tag,
    page: u64,
    address: u64,
}

/// Each set has its entries in the order of their last use, the latest first.
struct Level(Box<[[Entry; WAYS]]>);

impl Level {
    fn new(entries: usize) -> Self {
        Self(vec![Default::default(); entries / WAYS].into())
    }

    /// Makes `page` the latest of its set, in place of the oldest if `fetch` is needed.
    #[inline]
    fn find(
        &mut self,
        tag: Tag,
        page: u64,
        fetch: impl FnOnce() -> Option<u64>,
    ) -> Option<(u64, bool)> {
        let set = &mut self.0[page.wrapping_add(tag.0) as usize & (self.0.len() - 1)];
        let way = set
            .iter()
            .position(|entry| entry.page == page && entry.tag == tag);
        let address = way.map_or_else(fetch, |way| Some(set[way].address))?;
        for older in (0..way.unwrap_or(WAYS - 1)).rev() {
            set[older + 1] = set[older];
        }
        set[0] = Entry { tag, page, address };
        Some((address, way.is_some()))
    }
}

/// The part for one size of page.
struct Cache {
    levels: [Level; 2],
    /// The hits of each level, and the misses.
    outcomes: [u64; 3],
}

impl Cache {
    /// The entry of a page, and the place of the outcome among the counters.
    #[inline]
    fn find(&mut self, mapping: &Mapping, page: u64) -> Option<(u64, usize)> {
        let ([first, second], tag) = (&mut self.levels, mapping.tag);
        let mut outcome = 0;
        let (address, _) = first.find(tag, page, || {
            let (address, hit) = second.find(tag, page, || mapping.pages.entry(page))?;
            outcome = if hit { 1 } else { 2 };
            Some(address)
        })?;
        Some((address, outcome))
    }
}

pub struct Tlb {
    caches: RefCell<[Cache; 2]>,
    warmed: RefCell<u64>,
    latest: Tag,
}

impl Default for Tlb {
    fn default() -> Self {
        let cache = |sizes: [usize; 2]| Cache {
            levels: sizes.map(Level::new),
            outcomes: [0; 3],
        };
        Self {
            caches: RefCell::new(SIZES.map(cache)),
            warmed: RefCell::default(),
            latest: Tag::default(),
        }
    }
}

fn class(mapping: &Mapping) -> usize {
    usize::from(mapping.page_shift >= HUGE_PAGE_SHIFT)
}

impl Tlb {
    pub fn new_tag(&mut self) -> Tag {
        self.latest.0 += 1;
        self.latest
    }

    /// What the region's page list said of this page.
    #[inline]
    pub fn translate(&self, mapping: &Mapping, page: u64) -> Option<u64> {
        let cache = &mut self.caches.borrow_mut()[class(mapping)];
        let (address, outcome) = cache.find(mapping, page)?;
        cache.outcomes[outcome] += 1;
        Some(address)
    }

    /// Loads as many of `pages` as fit, from the first on.
    pub fn prefetch(&self, mapping: &Mapping, pages: impl Iterator<Item = u64>) {
        let cache = &mut self.caches.borrow_mut()[class(mapping)];
        let fitting = pages.take(SIZES[class(mapping)][1]);
        let loaded = fitting.filter_map(|page| cache.find(mapping, page));
        *self.warmed.borrow_mut() += loaded.count() as u64;
    }

    pub fn counters(&self) -> AccessCounters {
        let [small, huge] = self.caches.borrow().each_ref().map(|cache| cache.outcomes);
        AccessCounters {
            tlb_small_l1_hits: small[0],
            tlb_small_l2_hits: small[1],
            tlb_small_misses: small[2],
            tlb_huge_l1_hits: huge[0],
            tlb_huge_l2_hits: huge[1],
            tlb_huge_misses: huge[2],
            tlb_warmed: *self.warmed.borrow(),
            pushed_wqes: 0,
        }
    }
}
