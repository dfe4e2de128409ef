// SPDX-License-Identifier: MIT
//! The seeded choice of frames to lose or damage.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

/// A share of all frames, from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Fraction(f64);

impl FromStr for Fraction {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.parse() {
            Ok(share) if (0.0..=1.0).contains(&share) => Ok(Self(share)),
            _ => Err("a fraction is a number from 0 to 1"),
        }
    }
}

/// Something that a bad wire does to a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Loss,
    Duplicate,
    /// Flips one bit, in a way that the Ethernet FCS is taken to have missed.
    Corrupt,
    /// Lets the next frame overtake.
    Reorder,
}

impl Fault {
    pub const ALL: [Self; 4] = [Self::Loss, Self::Duplicate, Self::Corrupt, Self::Reorder];

    pub fn name(self) -> &'static str {
        match self {
            Self::Loss => "loss",
            Self::Duplicate => "duplicate",
            Self::Corrupt => "corrupt",
            Self::Reorder => "reorder",
        }
    }
}

/// How often each fault strikes, and how often it has.
pub struct Faults {
    /// How long every frame is under way.
    pub delay: Duration,
    shares: [Fraction; Fault::ALL.len()],
    strikes: [u64; Fault::ALL.len()],
    random: fastrand::Rng,
}

impl Faults {
    pub fn new(seed: u64) -> Self {
        Self {
            delay: Duration::ZERO,
            shares: Default::default(),
            strikes: Default::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn set(&mut self, fault: Fault, share: Fraction) {
        self.shares[fault as usize] = share;
    }

    /// Decides whether `fault` strikes the frame at hand.
    pub fn should_inject(&mut self, fault: Fault) -> bool {
        let Fraction(share) = self.shares[fault as usize];
        let struck = share > 0.0 && self.random.f64() < share;
        self.strikes[fault as usize] += u64::from(struck);
        struck
    }

    pub fn flip_a_bit(&mut self, frame: &mut [u8]) {
        if let Some(byte) = self.random.choice(frame) {
            *byte ^= 1 << self.random.u32(..u8::BITS);
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let counts = Fault::ALL.map(|it| format!("{}={}", it.name(), self.strikes[it as usize]));
        out.write_str(&counts.join(" "))
    }
}
