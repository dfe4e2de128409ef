// SPDX-License-Identifier: MIT

//! Payload that is made up when read and checked when written, so that it needs no memory.

use std::sync::LazyLock;

/// The most bytes that [`pattern`] gives at once. It is a prime, so that bytes that are misplaced
/// by whole packets differ from the right ones.
pub const PATTERN_PERIOD: usize = 65_521;
/// How far apart in the pattern two neighbouring flows start.
const SPACING: usize = 7919;

static PATTERN: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let mut period = vec![0; PATTERN_PERIOD];
    fastrand::Rng::with_seed(0).fill(&mut period);
    period.repeat(2)
});

/// The `length` bytes that `flow` has from `offset` on.
pub fn pattern(flow: usize, offset: usize, length: usize) -> &'static [u8] {
    assert!(length <= PATTERN_PERIOD);
    &PATTERN[(flow * SPACING + offset) % PATTERN_PERIOD..][..length]
}
