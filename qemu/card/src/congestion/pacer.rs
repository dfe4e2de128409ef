// SPDX-License-Identifier: MIT

//! Spaces a QP's frames out to its rate.

use std::time::Duration;

use crate::eth::SPEED_MBITS;
use crate::Time;

pub const LINE_KBPS: u32 = SPEED_MBITS * 1000;

/// A QP may make up for this much waiting for the wire, which is about one frame of another's.
const SLACK: Duration = Duration::from_nanos(400);
/// It also makes up for a step that came late, as on a busy host, but only for so much.
const MAX_LATENESS: Duration = Duration::from_millis(10);

pub struct Pacer {
    rate_kbps: u32,
    /// When the next frame may leave.
    next: Time,
    /// How far `next` may lag behind the present, beyond [`SLACK`].
    credit: Duration,
    /// Whether a frame waits for `next`.
    is_holding: bool,
}

impl Default for Pacer {
    fn default() -> Self {
        Self {
            rate_kbps: LINE_KBPS,
            next: Time::default(),
            credit: Duration::ZERO,
            is_holding: false,
        }
    }
}

impl Pacer {
    pub fn rate_kbps(&self) -> u32 {
        self.rate_kbps
    }

    pub fn is_unlimited(&self) -> bool {
        self.rate_kbps == LINE_KBPS && !self.is_holding
    }

    /// Changes the rate, also for what is left of the present gap.
    pub fn set_rate(&mut self, now: Time, rate_kbps: u32) {
        let rate_kbps = rate_kbps.clamp(1, LINE_KBPS);
        if now < self.next {
            let left = self.next.since(now).as_nanos() * u128::from(self.rate_kbps);
            self.next = now + Duration::from_nanos((left / u128::from(rate_kbps)) as u64);
        }
        self.rate_kbps = rate_kbps;
    }

    /// Whether a frame may leave. If not, [`Self::deadline`] says when.
    pub fn admit(&mut self, now: Time) -> bool {
        self.expire(now);
        self.is_holding = now < self.next;
        !self.is_holding
    }

    pub fn sent(&mut self, now: Time, bytes: usize) {
        if self.rate_kbps < LINE_KBPS {
            let lag = (SLACK + self.credit).as_nanos() as u64;
            let gap = (bytes as u64 * 8 * 1_000_000).div_ceil(self.rate_kbps.into());
            self.next = self.next.max(Time(now.0.saturating_sub(lag))) + Duration::from_nanos(gap);
            self.credit = self.credit.min(now.since(self.next));
        }
    }

    pub fn deadline(&self) -> Option<Time> {
        self.is_holding.then_some(self.next)
    }

    /// Says whether the frame that waited may now leave.
    pub fn expire(&mut self, now: Time) -> bool {
        let is_due = self.is_holding && self.next <= now;
        if is_due {
            (self.is_holding, self.credit) = (false, now.since(self.next).min(MAX_LATENESS));
        }
        is_due
    }
}
