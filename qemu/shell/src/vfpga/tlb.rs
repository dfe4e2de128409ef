// SPDX-License-Identifier: MIT

//! A TLB and the port that fills it (`tlb_controller.sv`, `tlb_slave_axil.sv`).

use crate::bitstream::{CONTEXTS, DMA_ADDRESS_BITS, VIRTUAL_ADDRESS_BITS};
use crate::env::Env;
use crate::violation::Violation;
use crate::word::{bit, field, Store};

const CONTEXT_BITS: u32 = CONTEXTS.ilog2();
const STREAM_BITS: u32 = 2;

#[derive(Clone, Copy)]
pub struct Geometry {
    pub page_bits: u32,
    pub set_bits: u32,
    pub ways: u32,
}

pub const SMALL_PAGES: Geometry = Geometry {
    page_bits: 12,
    set_bits: 10,
    ways: 4,
};
pub const LARGE_PAGES: Geometry = Geometry {
    page_bits: 21,
    set_bits: 9,
    ways: 2,
};

/// It has no access rights. Nor does its stream matter in a build without card memory.
#[derive(Clone, Copy)]
struct Entry {
    page: u64,
    context: usize,
    owner: u64,
    dma_page: u64,
}

/// Where a virtual address leads, and how many bytes of its page follow.
pub struct Translation {
    pub address: u64,
    pub room: usize,
}

pub struct Tlb {
    geometry: Geometry,
    sets: Vec<Vec<Option<Entry>>>,
    port: [u64; 2],
}

impl Tlb {
    pub fn new(geometry: Geometry) -> Self {
        Self {
            geometry,
            sets: vec![vec![None; geometry.ways as usize]; 1 << geometry.set_bits],
            port: [0; 2],
        }
    }

    pub fn read(&self, word: usize) -> u64 {
        self.port[word % self.port.len()]
    }

    /// Any store to the second word, however narrow, enters what the port then holds.
    pub fn write(&mut self, word: usize, store: Store, env: &mut Env) {
        let word = word % self.port.len();
        store.apply(&mut self.port[word]);
        if word == 1 {
            self.commit(env);
        }
    }

    /// Of two entries for a page, the one in the higher way wins, however old it is.
    pub fn translate(&self, address: u64, context: usize) -> Option<Translation> {
        let page_bits = self.geometry.page_bits;
        let (page, offset) = (address >> page_bits, field(address, 0, page_bits));
        let mut entries = self.sets[self.set_of(page)].iter().flatten();
        let entry = entries.rfind(|entry| entry.page == page && entry.context == context)?;
        Some(Translation {
            address: (entry.dma_page << page_bits) | offset,
            room: (1 << page_bits) - offset as usize,
        })
    }

    pub fn entries(&self) -> usize {
        self.sets.iter().flatten().flatten().count()
    }

    /// Drops up to `count` entries, and tells how many it found.
    pub fn evict(&mut self, count: usize) -> usize {
        let ways = self.sets.iter_mut().flatten();
        ways.filter_map(Option::take).take(count).count()
    }

    fn set_of(&self, page: u64) -> usize {
        field(page, 0, self.geometry.set_bits) as usize
    }

    fn commit(&mut self, env: &mut Env) {
        let ([target, key], page_bits) = (self.port, self.geometry.page_bits);
        let page_number_bits = VIRTUAL_ADDRESS_BITS - page_bits;
        let entry = Entry {
            page: field(key, 0, page_number_bits),
            context: field(key, page_number_bits, CONTEXT_BITS) as usize,
            owner: field(target, u32::BITS, u32::BITS),
            dma_page: field(target, 0, DMA_ADDRESS_BITS - page_bits),
        };
        let set = self.set_of(entry.page);
        let ways = &mut self.sets[set];

        if !bit(key, page_number_bits + CONTEXT_BITS + STREAM_BITS) {
            for way in ways {
                way.take_if(|old| old.page == entry.page && old.owner == entry.owner);
            }
            return;
        }
        let given_page = field(target, 0, u32::BITS);
        if given_page != entry.dma_page {
            let address = given_page << page_bits;
            env.report(Violation::AddressTooWide { address });
        }
        // The hardware prefers a way that was not used lately, and among equals takes the last.
        let free = ways.iter().position(Option::is_none);
        env.counters.evictions += u64::from(free.is_none());
        let way = free.unwrap_or(ways.len() - 1);
        ways[way] = Some(entry);
    }
}
