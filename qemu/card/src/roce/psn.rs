// SPDX-License-Identifier: MIT

//! Packet sequence numbers.

use std::ops::{Add, Sub};

const MASK: u32 = (1 << 24) - 1;
const HALF: u32 = 1 << 23;

/// A 24-bit sequence number. It wraps, so it has no total order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    /// Takes the low 24 bits of `value`.
    pub fn new(value: u32) -> Self {
        Self(value & MASK)
    }

    /// The number as an integer.
    pub fn get(self) -> u32 {
        self.0
    }

    /// How many steps forward lead from `earlier` to this number.
    pub fn since(self, earlier: Psn) -> u32 {
        self.0.wrapping_sub(earlier.0) & MASK
    }

    /// Whether this number lies in the half of the circle that ends just before `other`.
    pub fn precedes(self, other: Psn) -> bool {
        self.since(other) >= HALF
    }
}

impl Add<u32> for Psn {
    type Output = Psn;

    fn add(self, steps: u32) -> Psn {
        Psn::new(self.0.wrapping_add(steps))
    }
}

impl Sub<u32> for Psn {
    type Output = Psn;

    fn sub(self, steps: u32) -> Psn {
        Psn::new(self.0.wrapping_sub(steps))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_wraps_at_24_bits() {
        let last = Psn::new(0xff_ffff);
        assert_eq!((last + 3).get(), 2);
        assert_eq!(Psn::new(0) - 1, last);
        assert_eq!((last + 3).since(last), 3);
    }

    #[test]
    fn the_earlier_half_of_the_circle_precedes() {
        let psn = Psn::new(5);
        assert!(!psn.precedes(psn));
        assert!((psn - 6).precedes(psn));
        assert!((psn - HALF).precedes(psn));
        assert!(!(psn + (HALF - 1)).precedes(psn));
    }
}
