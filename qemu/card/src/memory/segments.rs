// SPDX-License-Identifier: MIT

//! The scatter/gather list of a WQE (§8.3).

use std::ops::Range;

use scenic_abi::cqe::CompletionStatus;
use scenic_abi::memory::Access;
use scenic_abi::wqe::Segment;
use zerocopy::FromBytes;

use super::{Domain, KeyTable, View};
use crate::{CacheHint, DmaError, Host};

/// A list of segments, with what decides whether their keys are good.
#[derive(Clone, Copy)]
pub struct Segments<'a> {
    /// The segments, as the card copied them from the WQE.
    pub list: &'a [u8],
    pub keys: &'a KeyTable,
    pub domain: Domain,
}

impl Segments<'_> {
    /// Decodes a list.
    pub fn parse(list: &[u8]) -> impl Iterator<Item = Segment> + '_ {
        let entries = list.chunks_exact(size_of::<Segment>());
        entries.filter_map(|entry| Segment::read_from_bytes(entry).ok())
    }

    /// The sum of a list's lengths.
    pub fn total(list: &[u8]) -> u64 {
        Self::parse(list)
            .map(|segment| u64::from(segment.length))
            .sum()
    }

    /// Whether a transfer could succeed for one segment and then fail for another.
    pub fn are_several(&self) -> bool {
        self.list.len() > size_of::<Segment>()
    }

    /// The first segment's key.
    pub fn first_key(&self) -> Option<u32> {
        Self::parse(self.list).next().map(|segment| segment.key)
    }

    /// Checks the keys of the first `length` bytes, and touches none of them.
    pub fn check(&self, length: usize, need: Access) -> Result<(), CompletionStatus> {
        self.for_each_piece(0, length, need, |_, _| Ok(()))
    }

    /// Fills `data` from `offset` of the list's memory on.
    pub fn gather(
        &self,
        host: &mut dyn Host,
        offset: u32,
        data: &mut [u8],
    ) -> Result<(), CompletionStatus> {
        self.for_each_piece(offset, data.len(), Access::NONE, |view, piece| {
            view.read(host, &mut data[piece])
        })
    }

    /// Writes `data` from `offset` of the list's memory on.
    pub fn scatter(
        &self,
        host: &mut dyn Host,
        offset: u32,
        data: &[u8],
        hint: CacheHint,
    ) -> Result<(), CompletionStatus> {
        self.for_each_piece(offset, data.len(), Access::LOCAL_WRITE, |view, piece| {
            view.write(host, &data[piece], hint)
        })
    }

    /// Visits `length` bytes from `offset` on. A segment is checked whole if any of it is used.
    fn for_each_piece(
        &self,
        mut offset: u32,
        length: usize,
        need: Access,
        mut visit: impl FnMut(View, Range<usize>) -> Result<(), DmaError>,
    ) -> Result<(), CompletionStatus> {
        let mut segments = Self::parse(self.list);
        let mut done = 0;
        while done < length {
            let segment = segments.next().ok_or(CompletionStatus::LocalLength)?;
            if offset >= segment.length {
                offset -= segment.length;
                continue;
            }
            let end = length.min(done + (segment.length - offset) as usize);
            self.keys
                .local(self.domain, &segment, need)
                .and_then(|view| visit(view.skip(offset), done..end).ok())
                .ok_or(CompletionStatus::LocalProtection)?;
            (offset, done) = (0, end);
        }
        Ok(())
    }
}
