// SPDX-License-Identifier: MIT

use super::*;

const LENGTH: usize = 8 * PAGE_BYTES;
const PRIVATE: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;

/// Maps pages that are present.
fn map(address: usize, length: usize, flags: i32) -> usize {
    let (rights, flags) = (
        libc::PROT_READ | libc::PROT_WRITE,
        flags | libc::MAP_POPULATE,
    );
    // SAFETY: The tests give a fixed address only within a mapping of their own.
    let start = unsafe { libc::mmap(address as *mut _, length, rights, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    start as usize
}

/// Without userfaultfd nothing is cached, so there is nothing to go wrong.
fn watcher() -> Option<(Arc<Watcher>, Arc<Signal>)> {
    let watcher = Watcher::get();
    if watcher.is_none() {
        eprintln!("not tested: this system does not allow userfaultfd");
    }
    Some((watcher?, Arc::new(Signal::new().unwrap())))
}

#[test]
fn each_way_of_losing_a_page_is_noticed_and_spares_the_neighbours() {
    let Some((watcher, signal)) = watcher() else {
        return;
    };
    // SAFETY: Each changes only the page that it is given, which the test has mapped.
    let changes: [fn(*mut libc::c_void); 5] = unsafe {
        [
            |page| assert_eq!(libc::munmap(page, PAGE_BYTES), 0),
            |page| assert_eq!(libc::madvise(page, PAGE_BYTES, libc::MADV_DONTNEED), 0),
            |page| assert_eq!(libc::madvise(page, PAGE_BYTES, libc::MADV_FREE), 0),
            |page| _ = map(page as usize, PAGE_BYTES, PRIVATE | libc::MAP_FIXED),
            |page| {
                let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_DONTUNMAP;
                assert_ne!(
                    libc::mremap(page, PAGE_BYTES, PAGE_BYTES, flags, 0usize),
                    libc::MAP_FAILED
                );
            },
        ]
    };
    for (number, change) in changes.into_iter().enumerate() {
        let start = map(0, 2 * LENGTH, PRIVATE);
        let watch = |start| watcher.watch(start..start + LENGTH, &signal).unwrap();
        let (changed, spared) = (watch(start), watch(start + LENGTH));
        // A watch that ends must leave the one that it overlaps in force.
        drop(watch(start));
        assert!(changed.is_private() && !changed.is_stale());
        change((start + LENGTH - PAGE_BYTES) as *mut _);
        while !watcher.settle() {}
        assert!(changed.is_stale() && !spared.is_stale(), "change {number}");
    }
}

#[test]
fn a_change_by_another_thread_is_known_as_soon_as_the_new_pages_are() {
    let Some((watcher, signal)) = watcher() else {
        return;
    };
    let start = map(0, LENGTH, PRIVATE);
    for _ in 0..200 {
        let watch = watcher.watch(start..start + LENGTH, &signal).unwrap();
        // SAFETY: The address stays mapped, and only this thread touches it.
        unsafe { (start as *mut u8).write_volatile(1) };
        let replacer = thread::spawn(move || map(start, LENGTH, PRIVATE | libc::MAP_FIXED));
        // SAFETY: As above.
        while unsafe { (start as *const u8).read_volatile() } == 1 {
            thread::yield_now();
        }
        assert!(!watcher.settle() || watch.is_stale());
        replacer.join().unwrap();
    }
}

#[test]
fn shared_memory_is_not_private() {
    let Some((watcher, signal)) = watcher() else {
        return;
    };
    let start = map(0, LENGTH, libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    assert!(!watcher
        .watch(start..start + LENGTH, &signal)
        .is_some_and(|it| it.is_private()));
}
