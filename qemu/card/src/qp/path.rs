// SPDX-License-Identifier: MIT

//! Which of the fabric's paths a QP's packets take, by their UDP source port (§13.2).

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use scenic_abi::command::congestion::Multipath;

use crate::Time;

/// The dynamic ports, which RoCEv2 uses, have these bits set.
const DYNAMIC_PORTS: u16 = 0xc000;

pub struct Path {
    pub mode: Multipath,
    /// How far the port is from that of the QP's address vector.
    offset: u16,
    /// When the next move may be considered.
    hold_until: Time,
}

impl Default for Path {
    fn default() -> Self {
        Self {
            mode: Multipath::Off,
            offset: 0,
            hold_until: Time::default(),
        }
    }
}

impl Path {
    pub fn reorders(&self) -> bool {
        self.mode != Multipath::Off
    }

    pub fn port(&self, own: u16) -> u16 {
        match self.mode {
            Multipath::Off => own,
            _ => own.wrapping_add(self.offset) | DYNAMIC_PORTS,
        }
    }

    /// Goes on to the next packet's path.
    pub fn advance(&mut self) {
        self.offset = self
            .offset
            .wrapping_add((self.mode == Multipath::Spray).into());
    }

    /// Draws another path, by chance unless this one `is_dead`, and says whether it did.
    /// `identity` tells this QP from others that decide at the same instant.
    pub fn reroute(
        &mut self,
        now: Time,
        hold: Duration,
        is_dead: bool,
        identity: impl Hash,
    ) -> bool {
        if self.mode != Multipath::Adaptive || now < self.hold_until {
            return false;
        }
        self.hold_until = now + hold;
        let mut hasher = DefaultHasher::new();
        (now.0, identity).hash(&mut hasher);
        let draw = hasher.finish();
        let moves = is_dead || draw >> (u64::BITS - 1) != 0;
        if moves {
            self.offset = self.offset.wrapping_add(1 + draw as u16 % !DYNAMIC_PORTS);
        }
        moves
    }
}
