// SPDX-License-Identifier: MIT
//! The guest's memory as the function's DMA sees it.
//!
//! Without an IOMMU, QEMU announces a few large windows. With one, it announces each page as the
//! guest maps it. Either way the windows lie in a few files, and each file is mapped here once.

use std::arch::x86_64::{_mm_prefetch, _MM_HINT_T0};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::ptr;
use std::sync::atomic::{fence, AtomicU64, Ordering};

use scenic_card::PREFETCH_BYTES;
use vm_memory::{FileOffset, MmapRegion, VolatileMemory, VolatileSlice};

/// Most of the smallest payload that is prefetched. Queue entries are shorter.
const LARGE_PIECE: usize = PREFETCH_BYTES / 2;
/// What lies nearer than this would not arrive before it is needed.
const PREFETCH_DISTANCE: usize = 4096;
const CACHE_LINE: usize = 64;

/// What DMA may do with a window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Permissions {
    pub read: bool,
    pub write: bool,
}

/// DMA reached an address that is not mapped, or not with the right that it needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fault {
    pub address: u64,
}

/// The bus addresses `start..end`, which show the bytes of a file from `offset` on.
#[derive(Clone, Copy, Default)]
struct Window {
    start: u64,
    end: u64,
    file: usize,
    offset: u64,
    permissions: Permissions,
}

impl Window {
    fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }
}

struct MappedFile {
    device_and_inode: (u64, u64),
    writable: bool,
    region: MmapRegion,
}

/// The windows through which DMA reaches guest memory.
#[derive(Default)]
pub struct GuestMemory {
    files: Vec<MappedFile>,
    /// By their start. They never overlap.
    windows: BTreeMap<u64, Window>,
    /// The window of the last access, which without an IOMMU is nearly always the next one's.
    recent: Cell<Window>,
    /// The next address in this process to prefetch, which is a little after the last large piece.
    upcoming: Cell<usize>,
}

impl GuestMemory {
    /// Shows `size` bytes of `file` from `offset` on at `start`, in place of whatever was there.
    pub fn map(
        &mut self,
        start: u64,
        size: u64,
        file: File,
        offset: u64,
        permissions: Permissions,
    ) -> io::Result<()> {
        let (Some(end), Some(file_end)) = (start.checked_add(size), offset.checked_add(size))
        else {
            return Err(invalid("the window wraps around"));
        };
        if size == 0 {
            return Err(invalid("the window is empty"));
        }
        let file = self.find_or_map(file, file_end, permissions.write)?;
        self.unmap(start, size);
        let window = Window {
            start,
            end,
            file,
            offset,
            permissions,
        };
        self.windows.insert(start, window);
        Ok(())
    }

    /// Removes `size` bytes from `start` on, which may be many windows or parts of them.
    pub fn unmap(&mut self, start: u64, size: u64) {
        let end = start.saturating_add(size);
        self.recent.take();
        while let Some(window) = self.last_window_in(start, end) {
            self.windows.remove(&window.start);
            if window.start < start {
                let head = Window {
                    end: start,
                    ..window
                };
                self.windows.insert(head.start, head);
            }
            if window.end > end {
                let tail = Window {
                    start: end,
                    offset: window.offset + (end - window.start),
                    ..window
                };
                self.windows.insert(tail.start, tail);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.windows.is_empty()
    }

    pub fn read(&self, mut address: u64, mut data: &mut [u8]) -> Result<(), Fault> {
        // Whatever told the card to look here, a doorbell for one, was read before.
        fence(Ordering::Acquire);
        while !data.is_empty() {
            let source = self.piece(address, data.len(), |permissions| permissions.read)?;
            let (now, later) = data.split_at_mut(source.len());
            source.copy_to(now);
            self.expect_after(&source);
            address += now.len() as u64;
            data = later;
        }
        Ok(())
    }

    /// Writes `data`. As on PCIe, writes land in order, and the end of each lands last: drivers
    /// poll the last word of a completion, and some programs the last byte of a message.
    pub fn write(&self, address: u64, data: &[u8]) -> Result<(), Fault> {
        let (body, last_word) = data.split_at(data.len().saturating_sub(size_of::<u64>()));
        self.write_unordered(address, body)?;
        // The body was written, so its end does not wrap.
        self.write_unordered(address + body.len() as u64, last_word)
    }

    /// Replaces the aligned little-endian word at `address` with what `change` makes of it, in
    /// one indivisible step, and returns what it held.
    pub fn update(&self, address: u64, change: impl Fn(u64) -> u64) -> Result<u64, Fault> {
        let bytes = self.piece(address, size_of::<u64>(), |permissions| {
            permissions.read && permissions.write
        })?;
        let word: &AtomicU64 = bytes.get_atomic_ref(0).map_err(|_| Fault { address })?;
        let change = |old| Some(change(u64::from_le(old)).to_le());
        let (Ok(old) | Err(old)) = word.fetch_update(Ordering::SeqCst, Ordering::SeqCst, change);
        Ok(u64::from_le(old))
    }

    /// Starts to fetch more of what is likely to be a later packet's memory. A whole packet at
    /// once would stall the processor, which tracks only so many cache misses.
    pub fn prefetch(&self) {
        let start = self.upcoming.get();
        self.upcoming.set(start.wrapping_add(PREFETCH_BYTES));
        for offset in (0..PREFETCH_BYTES).step_by(CACHE_LINE) {
            let line = ptr::without_provenance(start.wrapping_add(offset));
            // SAFETY: Every x86-64 has the instruction, which accesses nothing and never faults.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(line) };
        }
    }

    fn expect_after(&self, piece: &VolatileSlice<'_>) {
        if piece.len() >= LARGE_PIECE {
            let start = piece.ptr_guard().as_ptr().addr();
            self.upcoming.set(start + piece.len() + PREFETCH_DISTANCE);
        }
    }

    fn write_unordered(&self, mut address: u64, mut data: &[u8]) -> Result<(), Fault> {
        fence(Ordering::Release);
        while !data.is_empty() {
            let target = self.piece(address, data.len(), |permissions| permissions.write)?;
            let (now, later) = data.split_at(target.len());
            target.copy_from(now);
            self.expect_after(&target);
            address += now.len() as u64;
            data = later;
        }
        Ok(())
    }

    /// As much of `len` bytes at `address` as lies in one window.
    fn piece(
        &self,
        address: u64,
        len: usize,
        allows: impl Fn(Permissions) -> bool,
    ) -> Result<VolatileSlice<'_>, Fault> {
        let fault = Fault { address };
        let window = self.window_at(address).ok_or(fault)?;
        if !allows(window.permissions) {
            return Err(fault);
        }
        // Both are within a mapped file, so they fit a `usize`.
        let offset = (window.offset + (address - window.start)) as usize;
        let len = len.min((window.end - address) as usize);
        let region = &self.files[window.file].region;
        region.get_slice(offset, len).map_err(|_| fault)
    }

    fn window_at(&self, address: u64) -> Option<Window> {
        if !self.recent.get().holds(address) {
            let window = self.last_window_in(address, address.checked_add(1)?)?;
            self.recent.set(window);
        }
        Some(self.recent.get())
    }

    fn last_window_in(&self, start: u64, end: u64) -> Option<Window> {
        let (_, window) = self.windows.range(..end).next_back()?;
        (start < end && window.end > start).then_some(*window)
    }

    /// The index in `files` of a mapping of `file` that is at least `size` bytes long.
    fn find_or_map(&mut self, file: File, size: u64, writable: bool) -> io::Result<usize> {
        let metadata = file.metadata()?;
        if metadata.len() < size {
            return Err(invalid("the window reaches past the end of its file"));
        }
        let device_and_inode = (metadata.dev(), metadata.ino());
        let known = self.files.iter().position(|mapped| {
            mapped.device_and_inode == device_and_inode
                && mapped.region.size() as u64 >= size
                && (mapped.writable || !writable)
        });
        if let Some(index) = known {
            return Ok(index);
        }
        let len = usize::try_from(metadata.len()).map_err(io::Error::other)?;
        let protection = libc::PROT_READ | if writable { libc::PROT_WRITE } else { 0 };
        let whole = Some(FileOffset::new(file, 0));
        let flags = libc::MAP_SHARED | libc::MAP_NORESERVE;
        let region = MmapRegion::build(whole, len, protection, flags).map_err(io::Error::other)?;
        self.files.push(MappedFile {
            device_and_inode,
            writable,
            region,
        });
        Ok(self.files.len() - 1)
    }
}

fn invalid(why: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, why)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::os::memory_file;

    const PAGE: u64 = 4096;
    const ALL: Permissions = Permissions {
        read: true,
        write: true,
    };

    fn ram() -> File {
        memory_file(c"ram", 16 * PAGE).unwrap()
    }

    fn map(
        memory: &mut GuestMemory,
        ram: &File,
        page: u64,
        pages: u64,
        frame: u64,
        permissions: Permissions,
    ) {
        let file = ram.try_clone().unwrap();
        memory
            .map(page * PAGE, pages * PAGE, file, frame * PAGE, permissions)
            .unwrap();
    }

    #[test]
    fn an_access_spans_scattered_pages() {
        let (ram, mut memory) = (ram(), GuestMemory::default());
        map(&mut memory, &ram, 100, 1, 7, ALL);
        map(&mut memory, &ram, 101, 1, 2, ALL);
        memory.write(101 * PAGE - 3, b"hello, world").unwrap();

        let mut bytes = [0; 12];
        ram.read_exact_at(&mut bytes[..3], 8 * PAGE - 3).unwrap();
        ram.read_exact_at(&mut bytes[3..], 2 * PAGE).unwrap();
        assert_eq!(&bytes, b"hello, world");
        bytes.fill(0);
        memory.read(101 * PAGE - 3, &mut bytes).unwrap();
        assert_eq!(&bytes, b"hello, world");
    }

    #[test]
    fn rights_are_honoured() {
        let (ram, mut memory) = (ram(), GuestMemory::default());
        map(
            &mut memory,
            &ram,
            1,
            1,
            0,
            Permissions {
                write: false,
                ..ALL
            },
        );
        map(
            &mut memory,
            &ram,
            2,
            1,
            1,
            Permissions { read: false, ..ALL },
        );
        assert_eq!(memory.write(PAGE, &[1]), Err(Fault { address: PAGE }));
        assert_eq!(memory.write(2 * PAGE, &[1]), Ok(()));
        let fault = Fault { address: 2 * PAGE };
        assert_eq!(memory.read(2 * PAGE - 1, &mut [0; 2]), Err(fault));
    }

    #[test]
    fn a_hundred_thousand_pages_share_one_mapping() {
        let (ram, mut memory) = (ram(), GuestMemory::default());
        for page in 0..100_000 {
            map(&mut memory, &ram, page, 1, page % 16, ALL);
        }
        assert_eq!(memory.files.len(), 1);
        memory.unmap(0, u64::MAX);
        assert!(memory.is_empty());
    }

    #[test]
    fn impossible_windows_and_addresses_are_refused() {
        let mut memory = GuestMemory::default();
        for (start, size, offset) in [
            (0, 17 * PAGE, 0),
            (u64::MAX, PAGE, 0),
            (0, 1, u64::MAX),
            (0, 0, 0),
        ] {
            assert!(memory.map(start, size, ram(), offset, ALL).is_err());
        }
        assert!(memory.write(u64::MAX - 3, &[0; 64]).is_err());
        assert!(memory.read(u64::MAX, &mut [0]).is_err());
    }

    #[test]
    fn random_maps_and_unmaps_agree_with_a_page_table() {
        let (ram, mut memory) = (ram(), GuestMemory::default());
        for frame in 0..16 {
            ram.write_all_at(&[frame as u8], frame * PAGE).unwrap();
        }
        let mut table = [None; 40];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (page, pages, frame) = (random.u64(..32), random.u64(1..8), random.u64(..8));
            let mapping = random.bool();
            if mapping {
                map(&mut memory, &ram, page, pages, frame, ALL);
            } else {
                memory.unmap(page * PAGE, pages * PAGE);
            }
            for step in 0..pages {
                table[(page + step) as usize] = mapping.then_some((frame + step) as u8);
            }
            for (page, expected) in (0..).zip(table) {
                let mut byte = [0];
                let found = memory.read(page * PAGE, &mut byte).ok().map(|()| byte[0]);
                assert_eq!(found, expected);
            }
        }
    }
}
