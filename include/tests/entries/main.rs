// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Seeded nonsense in CQEs and EQEs.

mod reader;

use fastrand::Rng;
use scenic_abi::cqe::{CompletionFlags, Cqe};
use scenic_abi::ring::FIRST_INDEX;
use zerocopy::IntoBytes;

const ENTRIES: u32 = 2000;

#[test]
fn no_completion_retires_a_request_twice_or_one_that_was_not_posted() {
    let mut random = Rng::with_seed(1);
    let entries: Vec<Cqe> = (0..ENTRIES)
        .map(|number| Cqe {
            index: FIRST_INDEX
                .wrapping_add(2 * number)
                .wrapping_add_signed(random.i32(-8..8)),
            source: random.u32(..),
            flags: CompletionFlags(random.u16(..)),
            kind: random.u8(..12),
            status: random.u8(..16),
            ..Default::default()
        })
        .collect();
    let accepted = reader::read_completions(entries.as_bytes());
    assert!((100..entries.len() - 100).contains(&accepted), "{accepted}");
}

#[test]
fn only_known_events_are_decoded() {
    let mut bytes = vec![0; 16 * ENTRIES as usize];
    Rng::with_seed(2).fill(&mut bytes);
    assert!((10..200).contains(&reader::read_events(&bytes)));
}
