// SPDX-License-Identifier: MIT

//! What happens to the switches or the hosts at set times.

use std::ops::Range;

use scenic_card::Time;
use scenic_switch::file::{priority_set, Micros, ParseError, Priority, Source, Spanned};
use scenic_switch::{Action, PortId, Request, Topology};
use serde::Deserialize;

use super::{instant, Run};

/// A file's `[[event]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventEntry {
    at_us: Spanned<Micros>,
    run: Option<Spanned<String>>,
    switch: Option<Spanned<String>>,
    host: Option<Spanned<String>>,
    stall: Option<Vec<Priority>>,
}

pub enum EventAction {
    Change(Vec<PortId>, Action),
    /// These hosts take no frame of this set of priorities from their cards.
    Stall(Range<usize>, u8),
}

pub struct Event {
    pub due: Time,
    /// The only run that has it, if not all do.
    pub run: Option<String>,
    pub order: EventAction,
}

fn change(topology: &Topology, text: &str) -> Result<EventAction, String> {
    let words: Vec<&str> = text.split_whitespace().collect();
    let Request { ports, action } = Request::parse(topology, &words)?;
    let action = action.ok_or("an event must change something")?;
    Ok(EventAction::Change(ports, action))
}

impl EventEntry {
    pub fn build(
        &self,
        source: Source,
        topology: &Topology,
        end: Time,
        runs: &[Run],
    ) -> Result<Event, ParseError> {
        let (text, order) = match (&self.switch, &self.host, &self.stall) {
            (Some(text), None, None) => (text, change(topology, text.get_ref())),
            (None, Some(text), Some(priorities)) => {
                let stall = |hosts| EventAction::Stall(hosts, priority_set(priorities));
                (text, topology.hosts_named(text.get_ref()).map(stall))
            }
            _ => {
                let why = "an event has either `switch`, or `host` and `stall`";
                return Err(source.error(&self.at_us, why));
            }
        };
        if let Some(name) = &self.run {
            Run::find(runs, name.get_ref()).map_err(|why| source.error(name, why))?;
        }
        Ok(Event {
            due: instant(source, Some(&self.at_us), end)?,
            run: self.run.clone().map(Spanned::into_inner),
            order: order.map_err(|why| source.error(text, why))?,
        })
    }
}
