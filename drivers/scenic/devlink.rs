// SPDX-License-Identifier: GPL-2.0

//! The card in devlink: its versions, the switch for cache hints, and its health.

use crate::{core::Card, hints::Hints};
use kernel::{io::poll::read_poll_timeout, prelude::*, sync::Arc, time::Delta};
use kext::{
    binding::Registered,
    devlink::{self, Info, Report, Reporter},
};
use scenic_abi::registers::{Version, COMMAND_STATUS, STATUS};

/// How long, and how often, recovery tries for the device lock. Unbinding holds that lock while
/// it waits for recovery, so recovery must give up.
const DEVICE_LOCK_TIMEOUT: Delta = Delta::from_secs(2);
const DEVICE_LOCK_INTERVAL: Delta = Delta::from_millis(20);

/// Keeps the card in devlink, and has it reset when it fails.
pub(crate) struct Devlink {
    _health: Registered,
    _instance: Registered,
}

impl Devlink {
    pub(crate) fn register(card: &Arc<Card>, hints: Arc<Hints>) -> Result<Self> {
        let operations = Operations {
            card: card.clone(),
            hints,
        };
        let (instance, reporter) = devlink::register(card.binding(), operations)?;
        let watched = card.clone();
        let health = card
            .health_changed()
            .attach(card.binding(), move || report_health(&watched, &reporter))?;
        // The card may have failed before there was anyone to tell.
        card.health_changed().schedule();
        Ok(Self {
            _health: health,
            _instance: instance,
        })
    }
}

fn report_health(card: &Card, reporter: &Reporter) {
    match card.fault() {
        Some(what) => {
            if reporter.report(what).is_err() {
                dev_err!(
                    card.device(),
                    "the card stays down until it is recovered, reset or bound again\n"
                );
            }
        }
        None if card.is_dead() => {}
        None => reporter.set_healthy(),
    }
}

struct Operations {
    card: Arc<Card>,
    hints: Arc<Hints>,
}

impl devlink::Operations for Operations {
    const SWITCHES: &'static [&'static CStr] = &[c"cache_hints"];
    const REPORTER: &'static CStr = c"card";
    const GRACE_PERIOD_MS: u64 = 500;

    fn info(&self, info: &mut Info) -> Result {
        let identity = self.card.identity();
        let [a, b, c, d, e, f] = identity.mac;
        info.serial_number(fmt!(
            "{:012x}",
            u64::from_be_bytes([0, 0, a, b, c, d, e, f])
        ))?;
        info.fixed_version(
            c"asic.rev",
            fmt!("{}", self.card.binding().pci().revision_id()),
        )?;
        for (name, Version { major, minor }) in [
            (c"fw", identity.firmware),
            (c"fw.mgmt.api", identity.interface),
        ] {
            info.running_version(name, fmt!("{}.{}", major, minor))?;
        }
        Ok(())
    }

    fn switch(&self, _index: usize) -> bool {
        self.hints.is_enabled()
    }

    fn set_switch(&self, _index: usize, on: bool) -> Result {
        self.hints.set_enabled(on);
        Ok(())
    }

    fn diagnose(&self, report: &mut Report) -> Result {
        let card = &self.card;
        report.text(c"state", if card.is_dead() { c"dead" } else { c"alive" });
        if let Some(what) = card.fault() {
            report.text(c"fault", what);
        }
        report.number(c"status", card.read32(STATUS).into());
        report.number(c"command_status", card.read32(COMMAND_STATUS).into());
        report.text(c"cache_hints", self.hints.mode());
        report.list(c"vectors", card.vectors(), |report, vector| {
            report.number(c"index", vector.index().into());
            report.number(c"irq", vector.irq().into());
            report.number(c"cpu", vector.cpu().into());
            report.number(c"tag", vector.hint().tag.into());
        });
        Ok(())
    }

    fn recover(&self) -> Result {
        read_poll_timeout(
            || Ok(self.card.binding().try_reset_function()),
            |&reset| reset != Err(EAGAIN),
            DEVICE_LOCK_INTERVAL,
            DEVICE_LOCK_TIMEOUT,
        )??;
        match self.card.is_dead() {
            true => Err(EIO),
            false => Ok(()),
        }
    }
}
