// SPDX-License-Identifier: MIT

//! Translation from a region's addresses to DMA addresses (§7).

use std::ops::Range;

use super::ordering::{PeerRanges, Target};
use super::tlb::{Mapping, Tlb};
use crate::{Atomic, CacheHint, DmaError, Host};

impl Mapping {
    /// The memory from `address` on, if `length` bytes from there are within the region.
    pub fn view<'a>(&'a self, tlb: &'a Tlb, address: u64, length: u64) -> Option<View<'a>> {
        let start = offset_within(self.iova, self.length, address, length)?;
        Some(View {
            space: Space::Region(self, tlb),
            start: self.offset + start,
        })
    }
}

/// How far into the `size` bytes at `base` the `length` bytes at `address` lie, if all do.
pub fn offset_within(base: u64, size: u64, address: u64, length: u64) -> Option<u64> {
    let offset = address.checked_sub(base)?;
    (length <= size.checked_sub(offset)?).then_some(offset)
}

/// Memory that a key check has granted. The holder stays within the length that it asked for.
#[derive(Clone, Copy)]
pub struct View<'a> {
    space: Space<'a>,
    start: u64,
}

/// What a view's start is an offset in.
#[derive(Clone, Copy)]
enum Space<'a> {
    Region(&'a Mapping, &'a Tlb),
    Physical(&'a PeerRanges),
}

impl<'a> View<'a> {
    pub(super) fn physical(peers: &'a PeerRanges, address: u64) -> Self {
        Self {
            space: Space::Physical(peers),
            start: address,
        }
    }

    /// The same memory, less its first `bytes`.
    pub fn skip(self, bytes: u32) -> Self {
        Self {
            start: self.start.wrapping_add(bytes.into()),
            ..self
        }
    }

    /// The place of byte `at`, and how many bytes are contiguous from there.
    fn translate(&self, at: usize) -> Result<(Target, usize), DmaError> {
        let offset = self.start.wrapping_add(at as u64);
        let (mapping, tlb) = match self.space {
            Space::Region(mapping, tlb) => (mapping, tlb),
            Space::Physical(peers) => return Ok((peers.target(offset), usize::MAX)),
        };
        let page = tlb.translate(mapping, offset >> mapping.page_shift);
        let page_size = 1 << mapping.page_shift;
        let within = offset & (page_size - 1);
        Ok((
            mapping.pages.target_in(page.ok_or(DmaError)?, within),
            (page_size - within) as usize,
        ))
    }

    /// Loads the translations of the first `length` bytes, which is not zero, into the TLB.
    pub fn prefetch(&self, length: u32) {
        if let Space::Region(mapping, tlb) = self.space {
            let page_of = |offset: u32| (self.start + u64::from(offset)) >> mapping.page_shift;
            tlb.prefetch(mapping, page_of(0)..=page_of(length - 1));
        }
    }

    fn for_each_run(
        &self,
        length: usize,
        mut transfer: impl FnMut(Target, Range<usize>) -> Result<(), DmaError>,
    ) -> Result<(), DmaError> {
        let mut done = 0;
        while done < length {
            let (target, contiguous) = self.translate(done)?;
            let end = done + contiguous.min(length - done);
            transfer(target, done..end)?;
            done = end;
        }
        Ok(())
    }

    pub fn read(&self, host: &mut dyn Host, data: &mut [u8]) -> Result<(), DmaError> {
        self.for_each_run(data.len(), |target, run| {
            host.read(target.address, &mut data[run])
        })
    }

    pub fn write(&self, host: &mut dyn Host, data: &[u8], hint: CacheHint) -> Result<(), DmaError> {
        self.for_each_run(data.len(), |target, run| {
            target.in_order(host, |host, address| host.write(address, &data[run], hint))
        })
    }

    /// Whether it starts on an 8-byte boundary of host memory, whatever its region calls that.
    pub fn is_aligned(&self) -> bool {
        self.start % size_of::<u64>() as u64 == 0
    }

    /// Works on the first eight bytes of an aligned view.
    pub fn atomic(&self, host: &mut dyn Host, operation: Atomic) -> Result<u64, DmaError> {
        let (target, _) = self.translate(0)?;
        target.in_order(host, |host, address| host.atomic(address, operation))
    }
}
