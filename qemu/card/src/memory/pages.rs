// SPDX-License-Identifier: MIT

//! Page lists, and the translation table that they are copied into (§4.1).

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::Arc;

use scenic_abi::command::Status;
use scenic_abi::memory::{LIST_LINK_OFFSET, PEER_PAGE};
use scenic_abi::PAGE_SIZE;
use zerocopy::IntoBytes;

use super::ordering::{flush, PeerRanges, Target};
use crate::limits::{require, LIMITS};
use crate::{DmaError, Host};

/// The card's room for page addresses, of which it counts how much is taken.
#[derive(Default)]
pub struct TranslationTable {
    taken: Arc<AtomicU32>,
    /// That of the latest command.
    pub mailbox: u64,
}

impl TranslationTable {
    /// Returns once all earlier writes have landed. Those to peer devices already have.
    pub fn flush(&self, host: &mut dyn Host) -> Result<(), DmaError> {
        flush(host, self.mailbox)
    }

    /// Makes a table that is still empty hold `count` pages fewer.
    pub fn shrink(&mut self, count: u32) {
        self.taken.store(count, Relaxed);
    }

    /// Sets room for `count` pages aside.
    pub fn reserve(&self, count: u64) -> Result<Pages, Status> {
        let free = LIMITS.translation_pages - self.taken.load(Relaxed);
        let room = u32::try_from(count).ok().filter(|&room| room <= free);
        let room = room.ok_or(Status::NoResources)?;
        self.taken.fetch_add(room, Relaxed);
        Ok(Pages {
            addresses: Vec::new(),
            room,
            mailbox: self.mailbox,
            taken: Arc::clone(&self.taken),
        })
    }

    /// Copies a list of `count` pages of `1 << shift` bytes.
    pub fn load(
        &self,
        host: &mut dyn Host,
        list: u64,
        count: u64,
        shift: u8,
    ) -> Result<Pages, Status> {
        let mut pages = self.reserve(count)?;
        pages.load(host, list, count, shift)?;
        Ok(pages)
    }
}

/// A part of the translation table, which is free again when this is dropped.
pub struct Pages {
    /// As the list had them, so with [`PEER_PAGE`].
    addresses: Vec<u64>,
    room: u32,
    mailbox: u64,
    taken: Arc<AtomicU32>,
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
        require(count <= u64::from(self.room))?;
        self.addresses.resize(count as usize, 0);
        let is_aligned = |entry: &u64| (entry & !PEER_PAGE) % (1 << shift) == 0;
        read_list(host, list, &mut self.addresses)
            .and_then(|()| require(self.addresses.iter().all(is_aligned)))
            .inspect_err(|_| self.addresses.clear())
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

    /// The same byte's DMA address, for reading.
    pub fn address(&self, offset: u64, shift: u8) -> Option<u64> {
        self.target(offset, shift).map(|target| target.address)
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.taken.fetch_sub(self.room, Relaxed);
    }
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
