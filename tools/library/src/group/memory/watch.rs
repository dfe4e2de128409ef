// SPDX-License-Identifier: MIT
//! Learns from the kernel when addresses lose their pages, whatever allocator is behind them.
//!
//! A userfaultfd reports each `munmap`, `mremap`, `brk`, `madvise` and fixed `mmap` that affects a
//! range which is registered with it. No page is ever protected, so there are no faults. The thread
//! that makes such a call sleeps until the report is read, and may hold the allocator's lock
//! meanwhile. So neither the reader, nor whoever holds a lock that it takes, may allocate or free.

#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex};
use std::time::Duration;
use std::{ptr, thread};

use zerocopy::IntoBytes;

use crate::group::lock;
use crate::group::signal::{poll, readable, Signal};
use crate::process::Process;

pub const PAGE_BYTES: usize = 4096;
/// The most ranges that a process watches.
const CAPACITY: usize = 1024;
/// How long a check waits for another thread's change to be reported.
const SETTLE_ATTEMPTS: u32 = 50;
const SETTLE_PAUSE: Duration = Duration::from_micros(100);

/// From `linux/userfaultfd.h`.
mod uffd {
    /// Needs no privilege.
    pub const USER_MODE_ONLY: i32 = 1;
    pub const VERSION: u64 = 0xaa;
    /// The events of remapping, removing and unmapping.
    pub const FEATURES: u64 = (1 << 2) | (1 << 3) | (1 << 6);
    pub const EVENT_REMAP: u8 = 0x14;
    pub const MODE_WRITE_PROTECT: u64 = 1 << 1;
    pub const API: libc::Ioctl = libc::_IOWR::<[u64; 3]>(0xaa, 0x3f);
    pub const REGISTER: libc::Ioctl = libc::_IOWR::<[u64; 4]>(0xaa, 0);
    pub const UNREGISTER: libc::Ioctl = libc::_IOR::<[u64; 2]>(0xaa, 1);
    pub const WRITE_PROTECT: libc::Ioctl = libc::_IOWR::<[u64; 3]>(0xaa, 6);
}

struct Watched {
    pages: Range<usize>,
    is_stale: AtomicBool,
    /// Raised when it becomes stale.
    signal: Arc<Signal>,
}

/// There is one for each process, since a mapping can be registered with only one userfaultfd.
pub struct Watcher {
    file: File,
    pagemap: File,
    /// A registered page that holds nothing.
    probe: usize,
    /// It never grows beyond its first capacity. Reports are read and applied under this lock.
    watched: Mutex<Vec<Arc<Watched>>>,
    /// The bytes of all watched ranges.
    bytes: AtomicUsize,
}

/// A range that is watched until this is dropped.
pub struct Watch(Arc<Watcher>, Arc<Watched>);

fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start < other.end && other.start < one.end
}

pub fn pages_of(addresses: &Range<usize>) -> Range<usize> {
    addresses.start / PAGE_BYTES * PAGE_BYTES..addresses.end.next_multiple_of(PAGE_BYTES)
}

impl Watcher {
    /// There is none where userfaultfd is missing or forbidden, as in many containers.
    pub fn get() -> Option<Arc<Self>> {
        static CURRENT: Mutex<Option<(Process, Arc<Watcher>)>> = Mutex::new(None);
        let mut current = lock(&CURRENT);
        if !current.as_ref().is_some_and(|it| it.0.is_current()) {
            *current = Some((Process::current(), Self::start().ok()?));
        }
        current.as_ref().map(|it| it.1.clone())
    }

    fn start() -> io::Result<Arc<Self>> {
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | uffd::USER_MODE_ONLY;
        // SAFETY: The call has no conditions.
        let file = match unsafe { libc::syscall(libc::SYS_userfaultfd, flags) } {
            -1 => return Err(io::Error::last_os_error()),
            // SAFETY: The file is new.
            file => unsafe { File::from_raw_fd(file as i32) },
        };
        let pagemap = File::open("/proc/self/pagemap")?;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: The mapping is new. If there is none, registering it fails.
        let probe =
            unsafe { libc::mmap(ptr::null_mut(), PAGE_BYTES, libc::PROT_READ, kind, -1, 0) };
        let watcher = Arc::new(Self {
            file,
            pagemap,
            probe: probe as usize,
            watched: Mutex::new(Vec::with_capacity(CAPACITY)),
            bytes: AtomicUsize::new(0),
        });
        watcher.control(uffd::API, [uffd::VERSION, uffd::FEATURES, 0, 0])?;
        watcher.on_range(
            uffd::REGISTER,
            watcher.probe,
            PAGE_BYTES,
            uffd::MODE_WRITE_PROTECT,
        )?;

        // A thread allocates as it starts, so nothing else is registered until it has.
        let (reader, started) = (watcher.clone(), Arc::new(Barrier::new(2)));
        let has_started = started.clone();
        thread::Builder::new()
            .name("scenic-watch".into())
            .spawn(move || {
                has_started.wait();
                loop {
                    reader.read_reports();
                }
            })?;
        started.wait();
        Ok(watcher)
    }

    fn control(&self, request: libc::Ioctl, mut argument: [u64; 4]) -> io::Result<()> {
        // SAFETY: No request has a longer argument, and none changes what memory holds.
        match unsafe { libc::ioctl(self.file.as_raw_fd(), request, argument.as_mut_ptr()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    fn on_range(
        &self,
        request: libc::Ioctl,
        start: usize,
        length: usize,
        mode: u64,
    ) -> io::Result<()> {
        self.control(request, [start as u64, length as u64, mode, 0])
    }

    fn read_reports(&self) {
        let _ = poll(&mut [readable(self.file.as_raw_fd())], None);
        let (watched, mut report) = (lock(&self.watched), [0usize; 4]);
        while (&self.file).read(report.as_mut_bytes()).is_ok() {
            let changed = match report {
                [event, from, _, length] if event as u8 == uffd::EVENT_REMAP => from..from + length,
                [_, start, end, _] => start..end,
            };
            for range in watched.iter().filter(|it| overlap(&it.pages, &changed)) {
                range.is_stale.store(true, SeqCst);
                range.signal.raise();
            }
        }
    }

    /// Waits until each [`Watch`] knows of all changes so far, and says whether they do.
    ///
    /// Addresses are free for reuse before their report is read. From before then until after it,
    /// the kernel answers requests with `EAGAIN`.
    pub fn settle(&self) -> bool {
        (0..SETTLE_ATTEMPTS).any(|_| {
            let is_quiet = self
                .on_range(uffd::WRITE_PROTECT, self.probe, PAGE_BYTES, 0)
                .is_ok();
            match is_quiet {
                true => drop(lock(&self.watched)),
                false => thread::sleep(SETTLE_PAUSE),
            }
            is_quiet
        })
    }

    /// Whether `bytes` more can be watched, if all ranges together may have `limit`.
    pub fn has_room(&self, bytes: usize, limit: usize) -> bool {
        self.bytes.load(SeqCst) + bytes <= limit && lock(&self.watched).len() < CAPACITY
    }

    /// Gives none for a kind of mapping that cannot be watched, such as that of a file on disk.
    pub fn watch(self: &Arc<Self>, pages: Range<usize>, signal: &Arc<Signal>) -> Option<Watch> {
        let (start, length) = (pages.start, pages.len());
        let entry = Arc::new(Watched {
            pages,
            is_stale: false.into(),
            signal: signal.clone(),
        });
        {
            let mut watched = lock(&self.watched);
            (watched.len() < CAPACITY).then(|| watched.push(entry.clone()))?;
        }
        self.bytes.fetch_add(length, SeqCst);
        let watch = Watch(self.clone(), entry);
        self.on_range(uffd::REGISTER, start, length, uffd::MODE_WRITE_PROTECT)
            .ok()?;
        Some(watch)
    }
}

impl Watch {
    /// Whether some of its addresses have lost their pages. See [`Watcher::settle`].
    pub fn is_stale(&self) -> bool {
        self.1.is_stale.load(SeqCst)
    }

    /// Whether all its pages are present, and this process's own. Those of a file or of shared
    /// memory can be taken away through the file, which nobody reports.
    pub fn is_private(&self) -> bool {
        const PRESENT: u64 = 1 << 63;
        const FILE_OR_SHARED: u64 = 1 << 61;
        let pages = &self.1.pages;
        let mut entries = vec![0u64; pages.len() / PAGE_BYTES];
        let offset = (pages.start / PAGE_BYTES * size_of::<u64>()) as u64;
        self.0
            .pagemap
            .read_exact_at(entries.as_mut_bytes(), offset)
            .is_ok()
            && entries
                .iter()
                .all(|entry| entry & (PRESENT | FILE_OR_SHARED) == PRESENT)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Self(watcher, own) = self;
        watcher.bytes.fetch_sub(own.pages.len(), SeqCst);
        let mut watched = lock(&watcher.watched);
        // This frees nothing, since `own` is still held.
        watched.retain(|other| !Arc::ptr_eq(other, own));
        if !watched
            .iter()
            .any(|other| overlap(&other.pages, &own.pages))
        {
            // A range that stays registered only causes reports that concern nobody.
            let _ = watcher.on_range(uffd::UNREGISTER, own.pages.start, own.pages.len(), 0);
        }
    }
}
