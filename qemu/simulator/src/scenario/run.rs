// SPDX-License-Identifier: MIT

//! The settings that all cards have in one run.

use std::collections::BTreeMap;
use std::path::Path;
use std::str::FromStr;

use scenic_abi::command::congestion::{Algorithm, Multipath, SetCongestion, Tuning};
use scenic_abi::command::dcb::{SetDcb, Trust, DSCP_VALUES, MAX_WEIGHT, PRIORITIES};
use scenic_abi::command::policy::MAX_POLICY_SIZE;
use scenic_switch::file::{priority_set, within, ParseError, Priority, Source, Spanned, Within};
use serde::Deserialize;

use crate::policy;

/// The one that a switch keeps lossless unless it is told otherwise.
pub const LOSSLESS_PRIORITY: u8 = 3;
const STRICT_CLASSES: u8 = (1 << 6) | (1 << 7);
const MTUS: [u16; 5] = [256, 512, 1024, 2048, 4096];

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum AlgorithmName {
    None,
    Dcqcn,
    Gradient,
    Hpcc,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum MultipathName {
    Off,
    Spray,
    Adaptive,
}

/// A file's `[card]`, or one of its `[run.NAME]`.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CardEntry {
    algorithm: Option<AlgorithmName>,
    policy: Option<Spanned<String>>,
    multipath: Option<MultipathName>,
    mtu: Option<Spanned<u16>>,
    vlan: Option<Within<1, 4094>>,
    lossless: Option<Vec<Priority>>,
    watchdog_ms: Option<Within<0, { u16::MAX as u32 }>>,
    #[serde(default)]
    tuning: BTreeMap<Spanned<String>, i64>,
}

#[derive(Clone)]
pub struct Run {
    pub name: String,
    pub congestion: SetCongestion,
    /// An ELF object that the card has been seen to take.
    pub policy: Option<Vec<u8>>,
    pub multipath: Multipath,
    pub mtu: u16,
    pub vlan: Option<u16>,
    pub dcb: SetDcb,
}

impl Default for Run {
    /// The card's own defaults, with priorities as a switch has them by default.
    fn default() -> Self {
        Self {
            name: "default".into(),
            congestion: SetCongestion::INITIAL,
            policy: None,
            multipath: Multipath::Off,
            mtu: MTUS[MTUS.len() - 1],
            vlan: None,
            dcb: SetDcb {
                trust: Trust::Dscp.raw(),
                lossless: 1 << LOSSLESS_PRIORITY,
                strict: STRICT_CLASSES,
                classes: std::array::from_fn(|priority| priority as u8),
                weights: [MAX_WEIGHT; PRIORITIES],
                dscp_priorities: std::array::from_fn(|it| (it * PRIORITIES / DSCP_VALUES) as u8),
                ..SetDcb::INITIAL
            },
        }
    }
}

impl Run {
    pub fn find<'a>(runs: &'a [Self], name: &str) -> Result<&'a Self, String> {
        runs.iter().find(|run| run.name == name).ok_or_else(|| {
            let names: Vec<&str> = runs.iter().map(|run| &*run.name).collect();
            format!("there is no run `{name}`, only {}", names.join(", "))
        })
    }
}

/// A value for one parameter of congestion control.
pub struct Setting {
    parameter: usize,
    value: u32,
}

impl Setting {
    fn new(name: &str, value: i64) -> Result<Self, String> {
        let names = Tuning::PARAMETERS.map(|parameter| parameter.name.to_string_lossy());
        let Some(parameter) = names.iter().position(|known| known == name) else {
            return Err(format!("`{name}` is not one of {}", names.join(", ")));
        };
        let bounds = Tuning::PARAMETERS[parameter];
        let value = within(value, bounds.min.into()..=bounds.max.into())? as u32;
        Ok(Self { parameter, value })
    }

    pub fn apply(&self, tuning: &mut Tuning) {
        let mut values = tuning.values();
        values[self.parameter] = self.value;
        *tuning = Tuning::from_values(values);
    }
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=').map(|(name, it)| (name, it.parse())) {
            Some((name, Ok(value))) => Self::new(name, value),
            _ => Err("it is not PARAMETER=NUMBER".into()),
        }
    }
}

/// Reads a policy, and has a card verify it.
fn read_policy(path: &Path) -> Result<Vec<u8>, String> {
    let file = scenic_input::read(path, MAX_POLICY_SIZE)
        .map_err(|why| format!("cannot read {}: {why}", path.display()))?;
    policy::verify(&file)?;
    Ok(file)
}

impl CardEntry {
    /// Changes in `run` what this entry names.
    pub fn apply(&self, source: Source, folder: &Path, mut run: Run) -> Result<Run, ParseError> {
        if let Some(name) = self.algorithm {
            let algorithm = match name {
                AlgorithmName::None => Algorithm::None,
                AlgorithmName::Dcqcn => Algorithm::Dcqcn,
                AlgorithmName::Gradient => Algorithm::Gradient,
                AlgorithmName::Hpcc => Algorithm::Hpcc,
            };
            (run.congestion.algorithm, run.policy) = (algorithm.raw(), None);
        }
        if let Some(path) = &self.policy {
            let file = read_policy(&folder.join(path.get_ref()));
            run.policy = Some(file.map_err(|why| source.error(path, why))?);
        }
        for (name, &value) in &self.tuning {
            let setting = Setting::new(name.get_ref(), value);
            let setting = setting.map_err(|why| source.error(name, why))?;
            setting.apply(&mut run.congestion.tuning);
        }
        run.multipath = match self.multipath {
            None => run.multipath,
            Some(MultipathName::Off) => Multipath::Off,
            Some(MultipathName::Spray) => Multipath::Spray,
            Some(MultipathName::Adaptive) => Multipath::Adaptive,
        };
        run.mtu = match &self.mtu {
            None => run.mtu,
            Some(mtu) if MTUS.contains(mtu.get_ref()) => *mtu.get_ref(),
            Some(mtu) => return Err(source.error(mtu, format!("the MTU is one of {MTUS:?}"))),
        };
        run.vlan = self.vlan.map(|vlan| vlan.0 as u16).or(run.vlan);
        if let Some(priorities) = &self.lossless {
            run.dcb.lossless = priority_set(priorities);
        }
        if let Some(Within(millis)) = self.watchdog_ms {
            run.dcb.watchdog_ms = millis as u16;
        }
        Ok(run)
    }
}
