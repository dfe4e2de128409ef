// SPDX-License-Identifier: MIT

//! Lets tests bound an operation's cost by the entries and QPs that it looks at.

#[cfg(test)]
thread_local!(static VISITS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) });

/// Does nothing outside tests.
#[inline(always)]
pub fn count() {
    #[cfg(test)]
    VISITS.set(VISITS.get() + 1);
}

#[cfg(test)]
pub fn during(operation: impl FnOnce()) -> u64 {
    let before = VISITS.get();
    operation();
    VISITS.get() - before
}
