// SPDX-License-Identifier: MIT

//! Page lists, and the translation table that they are copied into (§4.1).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use scenic_abi::command::Status;
use scenic_abi::memory::{LIST_LINK_OFFSET, PEER_PAGE};
use scenic_abi::PAGE_SIZE;
use zerocopy::IntoBytes;

use super::ordering::{flush, PeerRanges, Target};
use crate::limits::require;
use crate::{DmaError, Host};

/// The end of each range of entries that is in use, by its start. No range is empty.
#[derive(Clone, Default)]
struct Taken(Arc<Mutex<BTreeMap<u32, u32>>>);

impl Taken {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<u32, u32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The card's room for page addresses. Each object keeps its own, so the table only knows which
/// entries are in use. A card need not know that, but it lets tests find a driver's mistakes.
pub struct TranslationTable {
    size: u32,
    taken: Taken,
    /// That of the latest command.
    pub mailbox: u64,
}

impl TranslationTable {
    pub fn new(size: u32) -> Self {
        Self {
            size,
            taken: Taken::default(),
            mailbox: 0,
        }
    }

    /// Returns once all earlier writes have landed. Those to peer devices already have.
    pub fn flush(&self, host: &mut dyn Host) -> Result<(), DmaError> {
        flush(host, self.mailbox)
    }

    /// Takes `count` entries from `first` on.
    pub fn reserve(&self, first: u32, count: u64) -> Result<Pages, Status> {
        let end = u32::try_from(count)
            .ok()
            .and_then(|count| first.checked_add(count));
        let range = first
            ..end
                .filter(|&end| end <= self.size)
                .ok_or(Status::BadField)?;
        if !range.is_empty() {
            let mut taken = self.taken.lock();
            let below = taken.range(..range.end).next_back();
            if let Some((start, end)) = below.filter(|(_, &end)| end > first) {
                log::warn!("the translation entries {range:?} overlap {start}..{end}");
                return Err(Status::InUse);
            }
            taken.insert(range.start, range.end);
        }
        Ok(Pages {
            addresses: Vec::new(),
            range,
            mailbox: self.mailbox,
            taken: self.taken.clone(),
        })
    }

    /// Copies a list of `count` pages of `1 << shift` bytes to the entries from `first` on.
    pub fn load(
        &self,
        host: &mut dyn Host,
        list: u64,
        first: u32,
        count: u64,
        shift: u8,
    ) -> Result<Pages, Status> {
        let mut pages = self.reserve(first, count)?;
        pages.load(host, list, count, shift)?;
        Ok(pages)
    }
}

/// A part of the translation table, which is free again when this is dropped.
pub struct Pages {
    /// As the list had them, so with [`PEER_PAGE`].
    addresses: Vec<u64>,
    range: Range<u32>,
    mailbox: u64,
    taken: Taken,
}

impl Pages {
    /// Replaces the addresses by those of another list. After a failure there are none.
    pub fn load(
        &mut self,
        host: &mut dyn Host,
        list: u64,
        count: u64,
        shift: u8,
    ) -> Result<(), Status> {
        self.addresses.clear();
        require(count <= self.range.len() as u64)?;
        self.addresses.resize(count as usize, 0);
        read_pages(host, list, &mut self.addresses, shift).inspect_err(|_| self.addresses.clear())
    }

    /// Marks the pages that lie in `peers`.
    pub fn mark(&mut self, peers: &PeerRanges) {
        for entry in self.addresses.iter_mut().filter(|it| peers.contain(**it)) {
            *entry |= PEER_PAGE;
        }
    }

    /// What the list said of this page.
    pub fn entry(&self, page: u64) -> Option<u64> {
        self.addresses.get(usize::try_from(page).ok()?).copied()
    }

    /// The byte at `offset` of the page that has this [`Self::entry`].
    pub fn target_in(&self, entry: u64, offset: u64) -> Target {
        Target {
            address: (entry & !PEER_PAGE) | offset,
            mailbox: (entry & PEER_PAGE != 0).then_some(self.mailbox),
        }
    }

    /// The byte at `offset`, if these are pages of `1 << shift` bytes.
    pub fn target(&self, offset: u64, shift: u8) -> Option<Target> {
        Some(self.target_in(self.entry(offset >> shift)?, offset & ((1 << shift) - 1)))
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if !self.range.is_empty() {
            self.taken.lock().remove(&self.range.start);
        }
    }
}

/// Fills `entries` from a list of pages of `1 << shift` bytes.
pub fn read_pages(
    host: &mut dyn Host,
    list: u64,
    entries: &mut [u64],
    shift: u8,
) -> Result<(), Status> {
    read_list(host, list, entries)?;
    let is_aligned = |entry: &u64| (entry & !PEER_PAGE) % (1 << shift) == 0;
    require(entries.iter().all(is_aligned))
}

fn read_list(host: &mut dyn Host, mut list: u64, mut addresses: &mut [u64]) -> Result<(), Status> {
    const WORD: usize = size_of::<u64>();
    let mut followed_link = false;
    while !addresses.is_empty() {
        let offset = (list % PAGE_SIZE as u64) as usize;
        // A link to another link could go round for ever.
        require(offset % WORD == 0 && !(followed_link && offset == LIST_LINK_OFFSET))?;
        let count = addresses.len().min((LIST_LINK_OFFSET - offset) / WORD);
        let (here, rest) = addresses.split_at_mut(count);
        host.read(list, here.as_mut_bytes())?;
        if !rest.is_empty() {
            host.read(
                list + (LIST_LINK_OFFSET - offset) as u64,
                list.as_mut_bytes(),
            )?;
        }
        (addresses, followed_link) = (rest, true);
    }
    Ok(())
}
