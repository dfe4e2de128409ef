// SPDX-License-Identifier: GPL-2.0

//! Priorities (§11): their pauses, classes and buffers, and the watchdog for pause storms.

use super::{priority_queues::PriorityQueues, Nic, State};
use core::iter;
use kernel::prelude::*;
use kext::net::{
    dcb::{Applications, Buffers, Dcb, Ets, PfcStats, Selection},
    ethtool::tunables::{StormTimeout, Tunables},
    Locked, OpsLocked, Refusal,
};
use kext::{dev_dbg, error::EOPNOTSUPP};
use scenic_abi::{
    command::{
        counters::{PriorityCounters, QueryPriorityCounters},
        dcb::{
            SetDcb, Trust, CELL_SIZE, MIN_BUFFER_SIZE, PRIORITIES, SHARED_BUFFER_SIZE,
            TOTAL_BUFFER_SIZE,
        },
    },
    registers::Features,
};

impl Nic {
    fn dcb(&self) -> SetDcb {
        self.state.lock().dcb
    }

    fn has_classes(&self) -> bool {
        self.card.has(Features::TRAFFIC_CLASSES)
    }

    /// Makes `change` to the settings, and rebuilds the queues if other priorities need their own.
    fn update_dcb(&self, dev: &Locked<Self>, change: impl FnOnce(&mut SetDcb)) -> Result {
        let State { dcb, channels, .. } = &mut *self.state.lock();
        let mut new = *dcb;
        change(&mut new);
        if new == *dcb {
            return Ok(());
        }
        self.card.command(0, &new)?;
        let queues = match self.has_classes() {
            true => PriorityQueues::of(&new),
            false => PriorityQueues::default(),
        };
        if let Err(error) = channels.set_priority_queues(dev, queues) {
            if self.card.command(0, dcb).is_err() {
                self.card.report_fault(c"it refused its former priorities");
            }
            return Err(error);
        }
        self.classifier.update(&new, queues);
        *dcb = new;
        Ok(())
    }

    /// The DSCP is trusted for as long as one has an entry.
    pub(super) fn apply_app_table(&self, dev: &Locked<Self>, table: &Applications) -> Result {
        let default = table.default.unwrap_or(0);
        let trust = match table.dscp.iter().any(Option::is_some) {
            true => Trust::Dscp,
            false => Trust::Pcp,
        };
        self.update_dcb(dev, |dcb| {
            dcb.trust = trust.raw();
            dcb.default_priority = default;
            dcb.dscp_priorities = table.dscp.map(|priority| priority.unwrap_or(default));
        })
    }

    /// The counters of each priority. Those of a dead card, or one without priorities, are zero.
    pub(super) fn priority_counters(&self) -> impl Iterator<Item = PriorityCounters> + '_ {
        (0..).take(PRIORITIES).map(|priority| {
            let query = || self.card.command(priority, &QueryPriorityCounters {}).ok();
            let counters = self.card.has(Features::PRIORITY_PAUSE).then(query);
            counters.flatten().unwrap_or_default()
        })
    }
}

fn check_buffers(buffers: &Buffers) -> Result<(), Refusal> {
    // The reasons give the numbers.
    const_assert!(CELL_SIZE == 64 && MIN_BUFFER_SIZE == 32 << 10 && TOTAL_BUFFER_SIZE == 4 << 20);
    let is_too_small = |&used: &u8| buffers.sizes.get(usize::from(used)) < Some(&MIN_BUFFER_SIZE);
    let total: u64 = buffers.sizes.into_iter().map(u64::from).sum();
    let reason = if buffers.sizes.iter().any(|size| size % CELL_SIZE != 0) {
        c"a buffer's size must be a multiple of 64 bytes"
    } else if buffers.of_priority.iter().any(is_too_small) {
        c"a buffer that a priority uses needs at least 32 KiB"
    } else if total > TOTAL_BUFFER_SIZE.into() {
        c"the buffers must add up to at most 4 MiB"
    } else {
        return Ok(());
    };
    Err(Refusal::new(EINVAL, reason))
}

/// Tools write back what they have read, so a setting that is fixed may still be repeated.
fn check_unchanged(is_same: bool, reason: &'static CStr) -> Result<(), Refusal> {
    is_same
        .then_some(())
        .ok_or(Refusal::new(EOPNOTSUPP, reason))
}

impl Dcb for Nic {
    fn traffic_classes(&self) -> u8 {
        match self.has_classes() {
            true => PRIORITIES as u8,
            false => 1,
        }
    }

    fn pfc(&self) -> u8 {
        self.dcb().lossless
    }

    fn set_pfc(&self, dev: &Locked<Self>, priorities: u8) -> Result<(), Refusal> {
        if priorities.count_ones() > self.traffic_classes().into() {
            let reason = c"the card can have PFC on only one priority";
            return Err(Refusal::new(EOPNOTSUPP, reason));
        }
        Ok(self.update_dcb(dev, |dcb| dcb.lossless = priorities)?)
    }

    fn pfc_stats(&self) -> PfcStats {
        let mut stats = PfcStats::default();
        let counts = iter::zip(&mut stats.requests, &mut stats.indications);
        for ((sent, received), counters) in counts.zip(self.priority_counters()) {
            (*sent, *received) = (counters.tx_pauses, counters.rx_pauses);
        }
        stats
    }

    fn ets(&self) -> Ets {
        let dcb = self.dcb();
        let mut selections = dcb.weights.map(Selection::Share);
        for (class, selection) in selections.iter_mut().enumerate() {
            if dcb.strict & (1 << class) != 0 {
                *selection = Selection::Strict;
            }
        }
        Ets {
            classes: dcb.classes,
            selections,
        }
    }

    fn set_ets(&self, dev: &Locked<Self>, ets: &Ets) -> Result<(), Refusal> {
        if !self.has_classes() {
            let reason = c"the card has one traffic class, and no ETS";
            return check_unchanged(*ets == self.ets(), reason);
        }
        self.update_dcb(dev, |dcb| {
            dcb.classes = ets.classes;
            dcb.weights = ets.selections.map(|selection| match selection {
                Selection::Strict => 0,
                Selection::Share(percent) => percent,
            });
            dcb.strict = ets.selections.iter().rev().fold(0, |set, &selection| {
                (set << 1) | u8::from(selection == Selection::Strict)
            });
        })?;
        Ok(())
    }

    fn buffer_memory(&self) -> u32 {
        match self.has_classes() {
            true => TOTAL_BUFFER_SIZE,
            false => SHARED_BUFFER_SIZE,
        }
    }

    fn buffers(&self) -> Buffers {
        if !self.has_classes() {
            return Buffers {
                of_priority: [0; PRIORITIES],
                sizes: [SHARED_BUFFER_SIZE, 0, 0, 0, 0, 0, 0, 0],
            };
        }
        let dcb = self.dcb();
        Buffers {
            of_priority: dcb.buffers,
            sizes: dcb.buffer_sizes,
        }
    }

    fn set_buffers(&self, dev: &Locked<Self>, buffers: &Buffers) -> Result<(), Refusal> {
        if !self.has_classes() {
            let reason = c"the card has one receive buffer, of a fixed size";
            return check_unchanged(*buffers == self.buffers(), reason);
        }
        check_buffers(buffers)?;
        self.update_dcb(dev, |dcb| {
            (dcb.buffers, dcb.buffer_sizes) = (buffers.of_priority, buffers.sizes);
        })?;
        Ok(())
    }

    fn set_applications(&self, dev: &Locked<Self>, table: &Applications) -> Result<(), Refusal> {
        Ok(self.apply_app_table(dev, table)?)
    }
}

impl Tunables for Nic {
    fn storm_timeout(&self) -> Result<u16> {
        if !self.card.has(Features::PRIORITY_PAUSE) {
            dev_dbg!(
                self.card.device(),
                "pfc-prevention-tout needs a card with PFC\n"
            );
            return Err(EOPNOTSUPP);
        }
        Ok(self.dcb().watchdog_ms)
    }

    fn set_storm_timeout(
        &self,
        _dev: &OpsLocked<Self>,
        timeout: StormTimeout,
    ) -> Result<(), Refusal> {
        self.storm_timeout()?;
        let watchdog_ms = match timeout {
            StormTimeout::Off => 0,
            StormTimeout::Auto => SetDcb::INITIAL.watchdog_ms,
            StormTimeout::Millis(millis) => millis.get(),
        };
        let dcb = &mut self.state.lock().dcb;
        let new = SetDcb {
            watchdog_ms,
            ..*dcb
        };
        self.card.command(0, &new).map_err(Error::from)?;
        *dcb = new;
        Ok(())
    }
}
