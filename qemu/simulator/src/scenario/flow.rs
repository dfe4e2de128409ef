// SPDX-License-Identifier: MIT

//! Who sends what to whom.

use std::iter::repeat_n;
use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use fastrand::Rng;
use scenic_abi::command::qp::FIRST_RDMA_QP;
use scenic_card::{Time, LIMITS};
use scenic_switch::file::{Micros, ParseError, Priority, Rate, Source, Spanned, Within};
use scenic_switch::Topology;
use serde::Deserialize;

use super::run::LOSSLESS_PRIORITY;
use super::{instant, label};
use crate::payload::LAP;

const MAX_CONNECTIONS: usize = 16_384;
const MAX_QPS: u32 = LIMITS.qps - FIRST_RDMA_QP;
/// Messages that come at intervals pile up in memory if they cannot be sent.
const MAX_ARRIVALS: f64 = 1e7;
const BYTES: u32 = 1 << 20;

type Length = Within<1, LAP>;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Pattern {
    /// The nth sender with the nth receiver, where the shorter list repeats.
    #[default]
    Pairs,
    /// The same, with both lists shuffled.
    Random,
    /// Every sender with every receiver but itself.
    All,
}

/// A file's `[[flow]]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FlowEntry {
    name: Spanned<String>,
    from: Spanned<String>,
    to: Spanned<String>,
    #[serde(default)]
    pattern: Pattern,
    qps: Option<Within<1, MAX_QPS>>,
    priority: Option<Priority>,
    bytes: Option<Length>,
    max_bytes: Option<Spanned<Length>>,
    messages: Option<Within<1, { u32::MAX }>>,
    interval_us: Option<Micros>,
    start_us: Option<Spanned<Micros>>,
    spread_us: Option<Micros>,
    limit_gbps: Option<Rate>,
}

/// Connections that behave alike, and are reported together.
pub struct Flow {
    /// Its place among the scenario's.
    pub number: usize,
    pub name: String,
    pub priority: u8,
    pub bytes: RangeInclusive<u32>,
    /// How many each connection sends.
    pub messages: u64,
    /// The mean time between two of them, or `None` if they go back to back.
    pub interval: Option<Duration>,
    pub start: Time,
    /// Each connection starts up to this much later.
    pub spread: Duration,
    /// Zero for none.
    pub limit_kbps: u32,
    from: Range<usize>,
    to: Range<usize>,
    pattern: Pattern,
    /// The connections between each pair.
    qps: usize,
}

impl Flow {
    fn host_pairs(&self, random: &mut Rng) -> Vec<(usize, usize)> {
        let [mut from, mut to] = [&self.from, &self.to].map(|hosts| Vec::from_iter(hosts.clone()));
        match self.pattern {
            Pattern::Pairs => {}
            Pattern::Random if from == to => {
                random.shuffle(&mut from);
                to.clone_from(&from);
                to.rotate_left(1);
            }
            Pattern::Random => {
                random.shuffle(&mut from);
                random.shuffle(&mut to);
            }
            Pattern::All => {
                let row = |&near| to.iter().map(move |&far| (near, far));
                let pairs = from.iter().flat_map(row);
                return pairs.filter(|(near, far)| near != far).collect();
            }
        }
        let pair = |nth| (from[nth % from.len()], to[nth % to.len()]);
        (0..from.len().max(to.len())).map(pair).collect()
    }

    /// The sender and the receiver of each connection.
    pub fn pairs(&self, random: &mut Rng) -> impl Iterator<Item = (usize, usize)> {
        let (pairs, qps) = (self.host_pairs(random), self.qps);
        pairs.into_iter().flat_map(move |pair| repeat_n(pair, qps))
    }

    /// Whether, under some seed, a host would send to itself or none would send at all.
    fn has_loop(&self, pairs: &[(usize, usize)]) -> bool {
        let overlap = self.from.start < self.to.end && self.to.start < self.from.end;
        matches!(self.pattern, Pattern::Random) && overlap && self.from != self.to
            || pairs.is_empty()
            || pairs.iter().any(|(near, far)| near == far)
    }
}

/// What the flows so far take of that which is limited.
pub struct Budget {
    /// The most that each host needs under any seed.
    pub qps: Vec<u32>,
    connections: usize,
    arrivals: f64,
}

impl Budget {
    pub fn new(topology: &Topology) -> Self {
        Self {
            qps: vec![0; topology.host_count()],
            connections: 0,
            arrivals: 0.0,
        }
    }

    fn charge(&mut self, flow: &Flow, pairs: usize, end: Time) -> Result<(), String> {
        self.connections += pairs * flow.qps;
        if self.connections > MAX_CONNECTIONS {
            return Err(format!(
                "a scenario has at most {MAX_CONNECTIONS} connections"
            ));
        }
        for hosts in [&flow.from, &flow.to] {
            for qps in &mut self.qps[hosts.clone()] {
                *qps += (pairs.div_ceil(hosts.len()) * flow.qps) as u32;
            }
        }
        if self.qps.iter().any(|&qps| qps > MAX_QPS) {
            return Err(format!("a card has at most {MAX_QPS} QPs"));
        }
        if let Some(interval) = flow.interval {
            let each = end.since(flow.start).div_duration_f64(interval);
            self.arrivals += each.min(flow.messages as f64) * (pairs * flow.qps) as f64;
        }
        if self.arrivals > MAX_ARRIVALS {
            return Err(format!(
                "at most {MAX_ARRIVALS} messages can come at intervals; raise interval_us"
            ));
        }
        Ok(())
    }
}

impl FlowEntry {
    fn bytes(&self, source: Source) -> Result<RangeInclusive<u32>, ParseError> {
        let least = self.bytes.map_or(BYTES, |bytes| bytes.0);
        match &self.max_bytes {
            None => Ok(least..=least),
            Some(most) if least <= most.get_ref().0 => Ok(least..=most.get_ref().0),
            Some(most) => Err(source.error(most, format!("max_bytes is below bytes, {least}"))),
        }
    }

    /// Builds the flow that follows `earlier`, in a run that lasts until `end`.
    pub fn build(
        &self,
        source: Source,
        topology: &Topology,
        end: Time,
        earlier: &[Flow],
        budget: &mut Budget,
    ) -> Result<Flow, ParseError> {
        let name = label(source, &self.name)?;
        if earlier.iter().any(|flow| flow.name == name) {
            return Err(source.error(&self.name, format!("the name `{name}` is taken")));
        }
        let hosts = |text: &Spanned<String>| {
            let selected = topology.hosts_named(text.get_ref());
            selected.map_err(|why| source.error(text, why))
        };
        let flow = Flow {
            number: earlier.len(),
            name,
            priority: self.priority.map_or(LOSSLESS_PRIORITY, |it| it.0 as u8),
            bytes: self.bytes(source)?,
            messages: self.messages.map_or(u64::MAX, |count| count.0.into()),
            interval: self.interval_us.map(|mean| mean.0),
            start: instant(source, self.start_us.as_ref(), end)?,
            spread: self.spread_us.map_or(Duration::ZERO, |spread| spread.0),
            limit_kbps: self.limit_gbps.map_or(0, |Rate(mbps)| mbps * 1000),
            from: hosts(&self.from)?,
            to: hosts(&self.to)?,
            pattern: self.pattern,
            qps: self.qps.map_or(1, |count| count.0 as usize),
        };
        let pairs = flow.host_pairs(&mut Rng::with_seed(0));
        if flow.has_loop(&pairs) {
            return Err(source.error(&self.to, "this would have a host send to itself"));
        }
        let charged = budget.charge(&flow, pairs.len(), end);
        charged.map_err(|why| source.error(&self.name, why))?;
        Ok(flow)
    }
}
