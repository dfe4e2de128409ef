// SPDX-License-Identifier: MIT

//! DCQCN's reaction point, with or without a gradient (§12.3). Rates are in Mbit/s.

use scenic_abi::command::congestion::Tuning;

use super::{micros, LINE_MBPS};
use crate::Time;

/// The value of a parameter that stands for one.
const UNIT: f64 = 1024.0;
/// The weight of the latest change in the slope.
const SLOPE_GAIN: f64 = 0.5;
/// The most steps that one late timer makes up for.
const MAX_LATE_STEPS: usize = 1024;

pub struct Dcqcn {
    pub rate: f64,
    /// When the rate next rises, or none once it has recovered.
    pub timer: Option<Time>,
    target: f64,
    alpha: f64,
    /// The recent change of the rate from one update to the next, if the gradient is used.
    slope: Option<f64>,
    last_cnp: Time,
    /// Since then.
    steps: u32,
    /// Since the last step that they caused.
    bytes: u32,
}

impl Dcqcn {
    /// The state of a flow that is about to get its first CNP.
    pub fn new(now: Time, has_gradient: bool) -> Self {
        Self {
            rate: LINE_MBPS,
            timer: None,
            target: LINE_MBPS,
            alpha: 1.0,
            slope: has_gradient.then_some(0.0),
            last_cnp: now,
            steps: 0,
            bytes: 0,
        }
    }

    pub fn on_cnp(&mut self, tuning: &Tuning, now: Time) {
        let gain = f64::from(tuning.dcqcn_gain) / UNIT;
        // Only a CNP needs alpha, so its decay needs no timer.
        let quiet = now.since(self.last_cnp).as_micros() / u128::from(tuning.dcqcn_alpha_us);
        self.alpha *= (1.0 - gain).powi(quiet.try_into().unwrap_or(i32::MAX));
        self.target = self.rate;
        self.move_to(tuning, self.rate * (1.0 - self.alpha / 2.0));
        self.alpha += gain * (1.0 - self.alpha);
        (self.last_cnp, self.steps, self.bytes) = (now, 0, 0);
        self.timer = Some(now + micros(tuning.dcqcn_timer_us));
    }

    /// Says whether the rate has changed.
    pub fn sent(&mut self, tuning: &Tuning, bytes: usize) -> bool {
        self.bytes += bytes as u32;
        let is_step = self.bytes >= tuning.dcqcn_bytes;
        if is_step {
            self.bytes = 0;
            self.step(tuning);
        }
        is_step
    }

    pub fn expire(&mut self, tuning: &Tuning, now: Time) {
        let period = micros(tuning.dcqcn_timer_us);
        for _ in 0..MAX_LATE_STEPS {
            let Some(due) = self.timer.filter(|&due| due <= now) else {
                return;
            };
            self.timer = Some(due + period);
            self.step(tuning);
        }
        self.timer = self.timer.map(|_| now + period);
    }

    fn step(&mut self, tuning: &Tuning) {
        self.steps = self.steps.saturating_add(1);
        let rise = match self.steps {
            steps if steps <= tuning.dcqcn_fast_steps => 0,
            steps if steps <= 2 * tuning.dcqcn_fast_steps => tuning.dcqcn_additive_mbps,
            _ => tuning.dcqcn_hyper_mbps,
        };
        self.target = LINE_MBPS.min(self.target + f64::from(rise));
        self.move_to(tuning, (self.rate + self.target) / 2.0);
        // Halving the distance would never get there.
        if self.rate > LINE_MBPS - 1.0 {
            (self.rate, self.timer) = (LINE_MBPS, None);
        }
    }

    fn move_to(&mut self, tuning: &Tuning, rate: f64) {
        let damping = self.slope.unwrap_or(0.0) * f64::from(tuning.gradient_beta) / UNIT;
        let rate = (rate - damping).clamp(tuning.min_rate_mbps.into(), LINE_MBPS);
        if let Some(slope) = &mut self.slope {
            *slope += SLOPE_GAIN * (rate - self.rate - *slope);
        }
        self.rate = rate;
    }
}
