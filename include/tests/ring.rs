// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Ring arithmetic, across the wrap of its indices.

use scenic_abi::ring::{stamp, Cursor, Geometry, FIRST_INDEX};

#[test]
fn geometry_rounds_up_to_powers_of_two() {
    let geometry = Geometry::holding(100, 80).unwrap();
    assert_eq!(
        (geometry.depth(), geometry.stride(), geometry.pages()),
        (128, 128, 4)
    );
    assert_eq!(geometry.offset(u32::MAX), 127 * 128);
    assert_eq!(Geometry::holding(0, 32).unwrap().depth(), 1);
    assert_eq!(Geometry::holding(1, 4097), None);
    assert_eq!(Geometry::from_log2(32, 5), None);
}

#[test]
fn a_cursor_fills_and_drains_across_the_wrap() {
    let geometry = Geometry::holding(8, 64).unwrap();
    let mut cursor = Cursor::EMPTY;
    while cursor.producer() >= FIRST_INDEX || cursor.producer() < 64 {
        (0..3).for_each(|_| cursor.post());
        let third = cursor.producer().wrapping_sub(1);
        (0..5).for_each(|_| cursor.post());
        assert!(cursor.is_full(geometry));

        assert!(!cursor.retire_through(cursor.producer()), "not yet posted");
        assert!(cursor.retire_through(third));
        assert!(!cursor.retire_through(third), "already retired");
        assert_eq!(std::iter::from_fn(|| cursor.retire_oldest()).count(), 5);
    }
}

#[test]
fn a_stamp_is_neither_zero_nor_that_of_the_last_lap() {
    for index in [0, 1 << 31, u32::MAX, FIRST_INDEX] {
        assert_ne!(stamp(index), 0);
        assert_ne!(stamp(index), stamp(index.wrapping_sub(1 << 22)));
    }
}
