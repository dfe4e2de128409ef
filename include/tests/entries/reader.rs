// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Reads any bytes as entries, the way the driver does. The fuzzer uses this too.

use std::collections::VecDeque;

use scenic_abi::cqe::Cqe;
use scenic_abi::eqe::{Eqe, EventKind};
use scenic_abi::ring::Cursor;
use zerocopy::FromBytes;

/// Posts two requests for each entry, and checks the cursor against a plain list of what is
/// outstanding. Gives the number of entries that retired something.
pub fn read_completions(bytes: &[u8]) -> usize {
    let (mut cursor, mut outstanding, mut accepted) = (Cursor::EMPTY, VecDeque::new(), 0);
    for entry in bytes.chunks_exact(size_of::<Cqe>()) {
        for _ in 0..2 {
            outstanding.push_back(cursor.producer());
            cursor.post();
        }
        let cqe = Cqe::read_from_bytes(entry).unwrap();
        let Ok((kind, status)) = cqe.decode() else {
            continue;
        };
        assert_eq!((kind.raw(), status.raw()), (cqe.kind, cqe.status));
        assert!(cqe.coalesced().is_none_or(|it| it.raw() == cqe.source));

        let place = outstanding.iter().position(|&index| index == cqe.index);
        assert_eq!(cursor.retire_through(cqe.index), place.is_some());
        if let Some(place) = place {
            outstanding.drain(..=place);
            accepted += 1;
        }
        assert_eq!(cursor.outstanding() as usize, outstanding.len());
    }
    accepted
}

/// Gives the number of entries of a known kind.
pub fn read_events(bytes: &[u8]) -> usize {
    let known = |entry: &&[u8]| {
        let eqe = Eqe::read_from_bytes(entry).unwrap();
        let kind = EventKind::from_raw(eqe.kind);
        kind.inspect(|kind| assert_eq!(kind.raw(), eqe.kind))
            .is_some()
    };
    bytes.chunks_exact(size_of::<Eqe>()).filter(known).count()
}
