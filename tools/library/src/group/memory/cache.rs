// SPDX-License-Identifier: MIT
//! Registrations of the caller's memory, which are kept for as long as it keeps its pages.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::watch::{pages_of, Watch, Watcher};
use crate::group::signal::Signal;
use crate::verbs::{lock_limit, Device, Region};
use crate::Result;

/// A shorter buffer is copied in less time than it takes to register it.
const MIN_BYTES: usize = 256 << 10;
/// Only an entry that has been unused for so long makes room for another. If the oldest always did,
/// a loop over more memory than the limit would register all of it in each turn.
const IDLE: Duration = Duration::from_secs(60);

pub type Registration = Arc<Region<'static>>;

struct Entry {
    addresses: Range<usize>,
    /// None for memory that has proved unsuitable, so that it is not tried again.
    region: Option<Registration>,
    watch: Watch,
    last_used: Instant,
}

pub struct Cache {
    device: Arc<Device>,
    watcher: Option<Arc<Watcher>>,
    entries: Vec<Entry>,
    /// Raised when there is something for [`Self::drop_stale`] to do.
    pub signal: Arc<Signal>,
    pub registrations: u64,
}

fn contains(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

impl Cache {
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        Ok(Self {
            device: device.clone(),
            watcher: Watcher::get(),
            entries: Vec::new(),
            signal: Arc::new(Signal::new()?),
            registrations: 0,
        })
    }

    /// Unpins the pages that the program has given up.
    pub fn drop_stale(&mut self) {
        self.entries.retain(|entry| !entry.watch.is_stale());
    }

    /// A registration of the pages that a live buffer has now. Without one, it must be staged.
    pub fn find(&mut self, addresses: &Range<usize>) -> Option<Registration> {
        let watcher = self
            .watcher
            .clone()
            .filter(|it| addresses.len() >= MIN_BYTES && it.settle())?;
        self.drop_stale();
        let now = Instant::now();
        if let Some(entry) = self
            .entries
            .iter_mut()
            .find(|it| contains(&it.addresses, addresses))
        {
            entry.last_used = now;
            return entry.region.clone();
        }

        // The other half of the limit is left for queues, staging and the program's own use.
        let limit = lock_limit().map_or(usize::MAX, |bytes| bytes as usize / 2);
        let pages = pages_of(addresses);
        if !watcher.has_room(pages.len(), limit) {
            self.entries.retain(|entry| now - entry.last_used < IDLE);
            watcher.has_room(pages.len(), limit).then_some(())?;
        }
        // The watch comes first, so that no change after the pinning is missed.
        let watch = watcher.watch(pages, &self.signal)?;
        // SAFETY: The engine uses the keys only for the buffers of a request that is running.
        let region = unsafe { Region::detached(&self.device, addresses.clone()) };
        self.registrations += u64::from(region.is_ok());
        let region = region.ok().filter(|_| watch.is_private()).map(Arc::new);
        if region.is_some() {
            self.entries
                .retain(|entry| !contains(addresses, &entry.addresses));
        }
        self.entries.push(Entry {
            addresses: addresses.clone(),
            region: region.clone(),
            watch,
            last_used: now,
        });
        region
    }
}
