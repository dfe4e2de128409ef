// SPDX-License-Identifier: MIT

//! Which switches, hosts and links there are, and the shortest paths between them.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use scenic_card::MAX_FRAME;
use serde::Deserialize;

use crate::file::{
    group_name, priority_set, Groups, Kib, Micros, Name, ParseError, Priority, Probability, Rate,
    Source, Spanned, Within,
};
use crate::frame::Trust;
use crate::port::{Marking, PortSettings};

const MAX_SWITCHES: u32 = 256;
const MAX_HOSTS: u32 = 1024;
const MAX_LINKS: u32 = 8192;

const RATE: Rate = Rate(100_000);
const DELAY: Duration = Duration::from_micros(1);
const BUFFER: Kib = Within(32 << 10);
const XOFF: Kib = Within(512);
const MARKING: Marking = Marking {
    min: 100 << 10,
    max: 400 << 10,
    probability: 0.2,
};
const LOSSLESS: u8 = 1 << 3;
const STRICT: u8 = (1 << 6) | (1 << 7);
/// Beside the round trip, a pause waits for a frame at each end, and one has crossed the threshold.
const HEADROOM_FRAMES: u64 = 4;
/// The least that lossless priorities must leave to the others.
const LEAST_SHARED: u64 = 64 << 10;

/// A file's `[[switch]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SwitchEntry {
    name: Spanned<Name>,
    count: Option<Within<1, MAX_SWITCHES>>,
    buffer_kib: Option<Spanned<Kib>>,
    #[serde(default)]
    trust: Trust,
    lossless: Option<Vec<Priority>>,
    strict: Option<Vec<Priority>>,
    xoff_kib: Option<Kib>,
    xon_kib: Option<Spanned<Kib>>,
    headroom_kib: Option<Kib>,
    ecn: Option<bool>,
    ecn_min_kib: Option<Spanned<Kib>>,
    ecn_max_kib: Option<Spanned<Kib>>,
    ecn_probability: Option<Probability>,
    telemetry: Option<bool>,
}

/// A file's `[[host]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HostEntry {
    name: Spanned<Name>,
    count: Option<Within<1, MAX_HOSTS>>,
    switch: Spanned<String>,
    rate_gbps: Option<Rate>,
    delay_us: Option<Micros>,
}

/// A file's `[[link]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LinkEntry {
    name: Option<Spanned<Name>>,
    from: Spanned<String>,
    to: Spanned<String>,
    count: Option<Within<1, MAX_LINKS>>,
    rate_gbps: Option<Rate>,
    delay_us: Option<Micros>,
    delay_step_us: Option<Micros>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    switch: Vec<SwitchEntry>,
    #[serde(default)]
    host: Vec<HostEntry>,
    #[serde(default)]
    link: Vec<LinkEntry>,
}

/// One port of one switch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortId {
    pub(crate) switch: u16,
    pub(crate) port: u16,
}

/// An end of a cable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum End {
    Host(u16),
    Port(PortId),
}

#[derive(Clone, Debug)]
pub(crate) struct PortPlan {
    pub peer: End,
    pub delay: Duration,
    pub settings: PortSettings,
}

#[derive(Clone, Debug)]
pub(crate) struct SwitchPlan {
    /// What every port starts from.
    template: PortSettings,
    headroom: Option<u64>,
    /// The bytes that lossy priorities share.
    pub shared: u64,
    pub ports: Vec<PortPlan>,
    /// For each switch, the ports that start a shortest path to it.
    pub routes: Vec<Vec<u16>>,
}

/// A network as a file describes it. Hosts are numbered from 0 in the file's order.
#[derive(Clone, Debug)]
pub struct Topology {
    pub(crate) switches: Vec<SwitchPlan>,
    /// The port that faces each host.
    pub(crate) hosts: Vec<PortId>,
    links: Vec<[PortId; 2]>,
    switch_names: Groups,
    host_names: Groups,
    link_names: Groups,
}

impl SwitchEntry {
    fn plan(&self, source: Source) -> Result<SwitchPlan, ParseError> {
        let xoff = self.xoff_kib.unwrap_or(XOFF).bytes();
        let xon = match &self.xon_kib {
            Some(xon) if xon.get_ref().bytes() > xoff => {
                return Err(source.error(xon, "xon_kib is above xoff_kib"));
            }
            Some(xon) => xon.get_ref().bytes(),
            None => xoff - xoff / 8,
        };
        let bytes = |size: &Spanned<Kib>| size.get_ref().bytes();
        let (min, max) = (self.ecn_min_kib.as_ref(), self.ecn_max_kib.as_ref());
        let marking = Marking::new(
            min.map_or(MARKING.min, bytes),
            max.map_or(MARKING.max, bytes),
            self.ecn_probability.map_or(MARKING.probability, |it| it.0),
        );
        let offset = min.or(max).map_or(0, |size| size.span().start);
        let marking = marking.map_err(|why| source.error_at(offset, why))?;
        Ok(SwitchPlan {
            template: PortSettings {
                speed_mbps: RATE.0,
                trust: self.trust,
                lossless: self.lossless.as_deref().map_or(LOSSLESS, priority_set),
                strict: self.strict.as_deref().map_or(STRICT, priority_set),
                xoff,
                xon,
                headroom: 0,
                marking: self.ecn.unwrap_or(true).then_some(marking),
                telemetry: self.telemetry.unwrap_or(true),
                stuck: 0,
                blackhole: false,
            },
            headroom: self.headroom_kib.map(Kib::bytes),
            shared: self.buffer_kib.as_ref().map_or(BUFFER.bytes(), bytes),
            ports: Vec::new(),
            routes: Vec::new(),
        })
    }
}

impl SwitchPlan {
    fn add_port(&mut self, peer: End, Rate(speed_mbps): Rate, delay: Duration) {
        let round_trip = 2 * delay.as_nanos() * u128::from(speed_mbps) / 8000;
        let needed = round_trip as u64 + HEADROOM_FRAMES * MAX_FRAME as u64;
        let settings = PortSettings {
            speed_mbps,
            headroom: self.headroom.unwrap_or(needed),
            ..self.template
        };
        self.ports.push(PortPlan {
            peer,
            delay,
            settings,
        });
    }

    /// The bytes that are set aside for lossless priorities.
    fn reserved(&self) -> u64 {
        let each = |PortPlan { settings, .. }: &PortPlan| {
            u64::from(settings.lossless.count_ones()) * (settings.xoff + settings.headroom)
        };
        self.ports.iter().map(each).sum()
    }

    /// Each port that leads to a switch, and that switch.
    fn neighbours(&self) -> impl Iterator<Item = (u16, usize)> + '_ {
        let ports = (0..).zip(&self.ports);
        ports.filter_map(|(number, port)| match port.peer {
            End::Port(peer) => Some((number, peer.switch.into())),
            End::Host(_) => None,
        })
    }
}

impl Topology {
    /// Reads a file that holds a topology and nothing else.
    pub fn parse(source: Source) -> Result<Self, ParseError> {
        let file: File = source.parse()?;
        Self::build(source, &file.switch, &file.host, &file.link)
    }

    /// Builds the topology from entries of `source`, which may hold more.
    pub fn build(
        source: Source,
        switches: &[SwitchEntry],
        hosts: &[HostEntry],
        links: &[LinkEntry],
    ) -> Result<Self, ParseError> {
        let mut topology = Self {
            switches: Vec::new(),
            hosts: Vec::new(),
            links: Vec::new(),
            switch_names: Groups::new("switch"),
            host_names: Groups::new("host"),
            link_names: Groups::new("host or link"),
        };
        let mut entries = Vec::new();
        for entry in switches {
            topology.add_switches(source, entry)?;
            entries.resize(topology.switches.len(), entry);
        }
        for entry in hosts {
            topology.add_hosts(source, entry)?;
        }
        for entry in links {
            topology.add_links(source, entry)?;
        }
        if hosts.is_empty() {
            return Err(source.error_at(0, "there is no [[host]]"));
        }
        for (number, entry) in entries.into_iter().enumerate() {
            topology
                .route_to(number)
                .map_err(|why| source.error(&entry.name, why))?;
            let size = entry.buffer_kib.as_ref();
            let offset = size.map_or(entry.name.span(), Spanned::span).start;
            topology
                .divide_buffer(number)
                .map_err(|why| source.error_at(offset, why))?;
        }
        Ok(topology)
    }

    fn check_name(&self, source: Source, name: &Spanned<Name>) -> Result<(), ParseError> {
        let text = &name.get_ref().0;
        let groups = [&self.switch_names, &self.host_names, &self.link_names];
        match text == "all" || groups.iter().any(|names| names.has(text)) {
            true => Err(source.error(name, format!("the name `{text}` is taken"))),
            false => Ok(()),
        }
    }

    fn switches_named(
        &self,
        source: Source,
        text: &Spanned<String>,
    ) -> Result<Range<usize>, ParseError> {
        let selected = self.switch_names.select(text.get_ref());
        selected.map_err(|why| source.error(text, why))
    }

    fn add_switches(&mut self, source: Source, entry: &SwitchEntry) -> Result<(), ParseError> {
        self.check_name(source, &entry.name)?;
        let count = entry.count.map_or(1, |count| count.0 as usize);
        let members = extend(self.switches.len(), count, MAX_SWITCHES, "switches")
            .map_err(|why| source.error(&entry.name, why))?;
        self.switches.resize(members.end, entry.plan(source)?);
        self.switch_names.add(entry.name.get_ref(), members);
        Ok(())
    }

    fn add_hosts(&mut self, source: Source, entry: &HostEntry) -> Result<(), ParseError> {
        self.check_name(source, &entry.name)?;
        let count = entry.count.map_or(1, |count| count.0 as usize);
        let members = extend(self.hosts.len(), count, MAX_HOSTS, "hosts")
            .map_err(|why| source.error(&entry.name, why))?;
        let switches = self.switches_named(source, &entry.switch)?;
        if count % switches.len() != 0 {
            let why = format!(
                "{count} hosts do not divide among {} switches",
                switches.len()
            );
            return Err(source.error(&entry.switch, why));
        }
        let rate = entry.rate_gbps.unwrap_or(RATE);
        let delay = entry.delay_us.map_or(DELAY, |delay| delay.0);
        for (nth, host) in members.clone().enumerate() {
            let switch = switches.start + nth * switches.len() / count;
            self.hosts.push(self.next_port(switch));
            self.switches[switch].add_port(End::Host(host as u16), rate, delay);
        }
        self.host_names.add(entry.name.get_ref(), members);
        Ok(())
    }

    fn add_links(&mut self, source: Source, entry: &LinkEntry) -> Result<(), ParseError> {
        let from = self.switches_named(source, &entry.from)?;
        let to = self.switches_named(source, &entry.to)?;
        if from.start < to.end && to.start < from.end {
            return Err(source.error(&entry.to, "this would link a switch to itself"));
        }
        let count = entry.count.map_or(1, |count| count.0);
        let total = from.len() * to.len() * count as usize;
        let members = extend(self.links.len(), total, MAX_LINKS, "links")
            .map_err(|why| source.error(&entry.from, why))?;
        if let Some(name) = &entry.name {
            self.check_name(source, name)?;
            self.link_names.add(name.get_ref(), members);
        }
        let rate = entry.rate_gbps.unwrap_or(RATE);
        let first_delay = entry.delay_us.map_or(DELAY, |delay| delay.0);
        let step = entry.delay_step_us.map_or(Duration::ZERO, |step| step.0);
        for near in from {
            let ends = to.clone().flat_map(|far| (0..count).map(move |_| far));
            for (nth, far) in (0..).zip(ends) {
                let ports = [self.next_port(near), self.next_port(far)];
                let delay = first_delay + step * nth;
                self.switches[near].add_port(End::Port(ports[1]), rate, delay);
                self.switches[far].add_port(End::Port(ports[0]), rate, delay);
                self.links.push(ports);
            }
        }
        Ok(())
    }

    fn next_port(&self, switch: usize) -> PortId {
        PortId {
            switch: switch as u16,
            port: self.switches[switch].ports.len() as u16,
        }
    }

    /// Adds to every switch its routes to `goal`, which must be the next that it lacks.
    fn route_to(&mut self, goal: usize) -> Result<(), String> {
        let mut distances = vec![None; self.switches.len()];
        distances[goal] = Some(0);
        let mut frontier = VecDeque::from([(goal, 0)]);
        while let Some((switch, distance)) = frontier.pop_front() {
            for (_, next) in self.switches[switch].neighbours() {
                if distances[next].is_none() {
                    distances[next] = Some(distance + 1);
                    frontier.push_back((next, distance + 1));
                }
            }
        }
        if let Some(lost) = distances.iter().position(Option::is_none) {
            let [goal, lost] = [goal, lost].map(|switch| self.switch_names.name(switch));
            return Err(format!("no [[link]] leads from {goal} to {lost}"));
        }
        for (switch, distance) in self.switches.iter_mut().zip(&distances) {
            let closer = switch
                .neighbours()
                .filter(|&(_, next)| distances[next] < *distance);
            let ports = closer.map(|(port, _)| port).collect();
            switch.routes.push(ports);
        }
        Ok(())
    }

    fn divide_buffer(&mut self, number: usize) -> Result<(), String> {
        let switch = &mut self.switches[number];
        let reserved = switch.reserved();
        if switch.shared < reserved + LEAST_SHARED {
            return Err(format!(
                "{} needs a buffer_kib of {} for its {} ports, or a lower xoff_kib",
                self.switch_names.name(number),
                (reserved + LEAST_SHARED).div_ceil(1 << 10),
                switch.ports.len(),
            ));
        }
        switch.shared -= reserved;
        Ok(())
    }

    pub(crate) fn port(&self, id: PortId) -> &PortPlan {
        &self.switches[usize::from(id.switch)].ports[usize::from(id.port)]
    }

    /// The number of hosts.
    pub fn host_count(&self) -> usize {
        self.hosts.len()
    }

    /// The hosts that `text` stands for: `node`, `node2` or `node[0-3]`.
    pub fn hosts_named(&self, text: &str) -> Result<Range<usize>, String> {
        self.host_names.select(text)
    }

    /// The ports that `text` stands for: those that face some hosts, both ends of some links, or
    /// `all`.
    pub fn ports_named(&self, text: &str) -> Result<Vec<PortId>, String> {
        if text == "all" {
            return Ok(self.all_ports());
        }
        if self.host_names.has(group_name(text)) {
            return Ok(self.hosts[self.hosts_named(text)?].into());
        }
        Ok(self.links[self.link_names.select(text)?].concat())
    }

    /// The ports that face the hosts.
    pub fn host_ports(&self) -> &[PortId] {
        &self.hosts
    }

    /// Every port of every switch.
    pub fn all_ports(&self) -> Vec<PortId> {
        [&self.hosts, self.links.as_flattened()].concat()
    }
}

/// The numbers of `count` more things, where there are `present`.
fn extend(present: usize, count: usize, most: u32, things: &str) -> Result<Range<usize>, String> {
    match present + count <= most as usize {
        true => Ok(present..present + count),
        false => Err(format!("a topology has at most {most} {things}")),
    }
}
