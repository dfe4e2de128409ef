// SPDX-License-Identifier: MIT

//! A scenario's file: a topology, the traffic on it, and the settings to compare.

mod event;
mod flow;
mod run;

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;
use std::time::Duration;

use scenic_card::Time;
use scenic_switch::file::{Micros, ParseError, Source, Spanned, MAX_FILE_SIZE};
use scenic_switch::{HostEntry, LinkEntry, PortId, SwitchEntry, Topology};
use serde::Deserialize;

use self::event::EventEntry;
pub use self::event::{Event, EventAction};
pub use self::flow::Flow;
use self::flow::{Budget, FlowEntry};
use self::run::CardEntry;
pub use self::run::{Run, Setting};

/// The equal periods of a run, at the end of each of which it is sampled.
pub const PERIODS: u64 = 2000;

const LEAST_DURATION: Duration = Duration::from_micros(10);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    duration_us: Spanned<Micros>,
    warmup_us: Option<Spanned<Micros>>,
    watch: Option<Spanned<String>>,
    #[serde(default)]
    switch: Vec<SwitchEntry>,
    #[serde(default)]
    host: Vec<HostEntry>,
    #[serde(default)]
    link: Vec<LinkEntry>,
    #[serde(default)]
    flow: Vec<FlowEntry>,
    #[serde(default)]
    event: Vec<EventEntry>,
    #[serde(default)]
    card: CardEntry,
    #[serde(default)]
    run: BTreeMap<Spanned<String>, CardEntry>,
}

pub struct Scenario {
    pub topology: Topology,
    /// When the warm-up ends, and when the run does.
    pub warm: Time,
    pub end: Time,
    /// The ports whose load and queue are measured.
    pub watched: Vec<PortId>,
    pub flows: Vec<Flow>,
    /// The most QPs that each host needs.
    pub qps: Vec<u32>,
    pub events: Vec<Event>,
    runs: Vec<Run>,
}

/// The instant that `value` names, which must come before `end`.
fn instant(source: Source, value: Option<&Spanned<Micros>>, end: Time) -> Result<Time, ParseError> {
    match value.map(|value| (value, Time(0) + value.get_ref().0)) {
        None => Ok(Time(0)),
        Some((_, time)) if time < end => Ok(time),
        Some((value, _)) => Err(source.error(value, "this leaves nothing of duration_us")),
    }
}

/// The name of a flow or a run, which must do as a word of a command line and of a plot's script.
fn label(source: Source, name: &Spanned<String>) -> Result<String, ParseError> {
    let text = name.get_ref();
    let is_allowed = |letter: char| letter.is_alphanumeric() || "_-.".contains(letter);
    if text.is_empty() || !text.chars().all(is_allowed) {
        let why = format!("`{text}` is no name: use letters, digits, `-`, `_` and `.`");
        return Err(source.error(name, why));
    }
    Ok(text.clone())
}

impl File {
    fn end(&self, source: Source) -> Result<Time, ParseError> {
        let Micros(duration) = *self.duration_us.get_ref();
        if duration < LEAST_DURATION {
            let why = format!("duration_us is at least {}", LEAST_DURATION.as_micros());
            return Err(source.error(&self.duration_us, why));
        }
        Ok(Time(0) + duration)
    }

    /// In the file's order. Policies are looked for in `folder`.
    fn runs(&self, source: Source, folder: &Path) -> Result<Vec<Run>, ParseError> {
        let common = self.card.apply(source, folder, Run::default())?;
        if self.run.is_empty() {
            return Ok(vec![common]);
        }
        let mut entries: Vec<_> = self.run.iter().collect();
        entries.sort_by_key(|(name, _)| name.span().start);
        let runs = entries.into_iter().map(|(name, entry)| {
            let (name, common) = (label(source, name)?, common.clone());
            entry.apply(source, folder, Run { name, ..common })
        });
        runs.collect()
    }
}

impl Scenario {
    pub fn read(path: &Path) -> Result<Self, Box<dyn Error>> {
        let name = &path.display().to_string();
        let text = &scenic_input::read_text(path, MAX_FILE_SIZE)
            .map_err(|why| format!("cannot read {name}: {why}"))?;
        let folder = path.parent().unwrap_or(Path::new(""));
        Ok(Self::parse(Source { name, text }, folder)?)
    }

    fn parse(source: Source, folder: &Path) -> Result<Self, ParseError> {
        let file: File = source.parse()?;
        let topology = Topology::build(source, &file.switch, &file.host, &file.link)?;
        let end = file.end(source)?;
        let last_period = Time(end.0 * (PERIODS - 1) / PERIODS);
        let watched = match &file.watch {
            Some(text) => topology
                .ports_named(text.get_ref())
                .map_err(|why| source.error(text, why))?,
            None => topology.host_ports().into(),
        };
        if file.flow.is_empty() {
            return Err(source.error_at(0, "there is no [[flow]]"));
        }
        let (mut flows, mut budget) = (Vec::new(), Budget::new(&topology));
        for entry in &file.flow {
            flows.push(entry.build(source, &topology, end, &flows, &mut budget)?);
        }
        let runs = file.runs(source, folder)?;
        let event = |entry: &EventEntry| entry.build(source, &topology, end, &runs);
        Ok(Self {
            warm: instant(source, file.warmup_us.as_ref(), last_period)?,
            events: file.event.iter().map(event).collect::<Result<_, _>>()?,
            qps: budget.qps,
            topology,
            end,
            watched,
            flows,
            runs,
        })
    }

    /// The runs of these names, or all if there is no name.
    pub fn runs_named(&self, names: &[String]) -> Result<Vec<Run>, String> {
        if names.is_empty() {
            return Ok(self.runs.clone());
        }
        let find = |name: &String| Run::find(&self.runs, name).cloned();
        names.iter().map(find).collect()
    }
}
