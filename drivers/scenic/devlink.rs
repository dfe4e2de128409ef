// SPDX-License-Identifier: GPL-2.0

//! The card in devlink: its versions, its parameters, what root loads into it, and its health.

use crate::{compute::Units, congestion::Congestion, hints::Hints, hw::Card, net::Split};
use kernel::{io::poll::read_poll_timeout, prelude::*, str::CString, sync::Arc, time::Delta};
use kext::{
    binding::Registered,
    devlink::{self, Info, Kind, Parameter, Report, Reporter, Value},
    netlink::ExtAck,
};
use scenic_abi::{
    command::congestion::Tuning,
    image::operator_name,
    registers::{
        typed::{COMMAND_STATUS, STATUS},
        Features, Version, ALL_ONES,
    },
};

/// How long, and how often, recovery tries for the device lock. Unbinding holds that lock while
/// it waits for recovery, so recovery must give up.
const DEVICE_LOCK_TIMEOUT: Delta = Delta::from_secs(2);
const DEVICE_LOCK_INTERVAL: Delta = Delta::from_millis(20);

/// The components of `devlink dev flash`. A unit's number follows the second.
const POLICY: &CStr = c"fw.policy";
const UNIT: &str = "fw.scu";

/// Keeps the card in devlink, and has it reset when it fails.
pub(crate) struct Devlink {
    _health: Registered,
    _instance: Registered,
}

impl Devlink {
    #[inline(never)]
    pub(crate) fn register(
        card: &Arc<Card>,
        hints: Arc<Hints>,
        congestion: Arc<Congestion>,
        units: Arc<Units>,
        split: Arc<Split>,
    ) -> Result<Self> {
        let operations = Operations {
            card: card.clone(),
            hints,
            congestion,
            units,
            split,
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
    congestion: Arc<Congestion>,
    units: Arc<Units>,
    split: Arc<Split>,
}

#[derive(Clone, Copy)]
enum Setting {
    CacheHints,
    GroTimeout,
    PauseThreshold,
    CongestionControl,
    /// An entry of [`Tuning::PARAMETERS`].
    Tuning(usize),
}

impl Setting {
    fn needs(self) -> Features {
        match self {
            Self::CacheHints => Features::CACHE_HINTS,
            Self::GroTimeout => Features::COALESCING,
            Self::PauseThreshold => Features::PRIORITY_PAUSE,
            Self::CongestionControl | Self::Tuning(..Tuning::OF_DCQCN) => Features::DCQCN,
            Self::Tuning(_) => Features::CONGESTION_ENGINE,
        }
    }
}

impl devlink::Operations for Operations {
    type Key = Setting;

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
        for unit in 0..self.card.compute_units() {
            let name = CString::try_from_fmt(fmt!("{}{}", UNIT, unit))?;
            // A dead card still has its other versions.
            let status = self.units.status(unit).unwrap_or_default();
            let operator = operator_name(&status.operator).unwrap_or("unknown");
            info.running_component(&name, fmt!("{}.{}", operator, status.version))?;
        }
        if !self.card.has(Features::CONGESTION_ENGINE) {
            return Ok(());
        }
        match self.congestion.policy_digest() {
            Some(digest) => info.running_component(POLICY, fmt!("{:016x}", digest)),
            None => info.running_component(POLICY, fmt!("none")),
        }
    }

    fn parameters(&self) -> impl Iterator<Item = (Setting, Parameter)> {
        let tuning = (0..)
            .zip(&Tuning::PARAMETERS)
            .map(|(index, parameter)| (Setting::Tuning(index), parameter.name, Kind::U32));
        let named = [
            (Setting::CacheHints, c"cache_hints", Kind::Bool),
            (Setting::GroTimeout, c"gro_timeout_us", Kind::U32),
            (Setting::PauseThreshold, c"pfc_xoff_cells", Kind::U32),
            (
                Setting::CongestionControl,
                c"congestion_control",
                Kind::String,
            ),
        ];
        Iterator::chain(named.into_iter(), tuning)
            .filter(|(setting, ..)| self.card.has(setting.needs()))
            .map(|(setting, name, kind)| (setting, Parameter { name, kind }))
    }

    fn parameter(&self, setting: Setting) -> Value<'_> {
        match setting {
            Setting::CacheHints => Value::Bool(self.hints.is_enabled()),
            Setting::GroTimeout => Value::U32(self.split.gro_timeout_us()),
            Setting::PauseThreshold => Value::U32(self.congestion.pause_threshold()),
            Setting::CongestionControl => Value::String(self.congestion.control()),
            Setting::Tuning(index) => Value::U32(self.congestion.tuning(index)),
        }
    }

    fn set_parameter(&self, setting: Setting, value: Value<'_>, extack: &mut ExtAck) -> Result {
        let congestion = &self.congestion;
        match (setting, value) {
            (Setting::CacheHints, Value::Bool(on)) => {
                self.hints.set_enabled(on);
                Ok(())
            }
            (Setting::GroTimeout, Value::U32(timeout)) => {
                self.split.set_gro_timeout_us(timeout, extack)
            }
            (Setting::PauseThreshold, Value::U32(cells)) => {
                congestion.set_pause_threshold(cells, extack)
            }
            (Setting::CongestionControl, Value::String(name)) => {
                congestion.set_control(name, extack)
            }
            (Setting::Tuning(index), Value::U32(value)) => {
                congestion.set_tuning(index, value, extack)
            }
            _ => Err(EINVAL),
        }
    }

    fn flash(&self, component: Option<&CStr>, image: &[u8], extack: &mut ExtAck) -> Result {
        let unit = component.and_then(|name| name.to_str().ok()?.strip_prefix(UNIT)?.parse().ok());
        match unit {
            Some(unit) => self.units.load(unit, image, extack),
            None if component == Some(POLICY) => self.congestion.load_policy(image, extack),
            None => Err(extack.refuse(EINVAL, fmt!("name a component that `info` shows"))),
        }
    }

    fn diagnose(&self, report: &mut Report) -> Result {
        let card = &self.card;
        report.text(c"state", if card.is_dead() { c"dead" } else { c"alive" });
        if let Some(what) = card.fault() {
            report.text(c"fault", what);
        }
        let status = card.registers().read(STATUS).map(|status| status.0);
        let command_status = card.registers().read(COMMAND_STATUS);
        report.number(c"status", status.unwrap_or(ALL_ONES).into());
        let command_status = command_status.map_or(ALL_ONES, |it| it.0.to_le_bytes()[0].into());
        report.number(c"command_status", command_status.into());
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
