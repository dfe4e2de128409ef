// SPDX-License-Identifier: MIT

//! The figures of a run. `Documentation/fabric.rst` defines each.

use std::fmt::{self, Display};

use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub run: String,
    pub seed: u64,
    pub cards: usize,
    pub duration_us: f64,
    /// Of the watched ports.
    pub load_percent: f64,
    pub queue_kib: Summary,
    pub counts: Counts,
    pub flows: Vec<FlowReport>,
    pub course: TimeSeries,
}

/// What all cards and switches did, from the start.
#[derive(Default, Serialize)]
pub struct Counts {
    pub packets: u64,
    pub bytes: u64,
    pub damaged: u64,
    pub drops: u64,
    pub retransmissions: u64,
    pub pauses: u64,
    pub storms: u64,
    pub marks: u64,
    pub cnps: u64,
    pub reordered: u64,
    pub reroutes: u64,
}

#[derive(Serialize)]
pub struct FlowReport {
    pub name: String,
    pub connections: usize,
    pub failed: usize,
    pub gbps: f64,
    pub jain: Option<f64>,
    pub longest_stall_us: f64,
    pub messages: usize,
    pub unfinished: usize,
    pub completion_us: Option<Completion>,
}

/// A value for each sample. A rate is that of the period before it.
#[derive(Default, Serialize)]
pub struct TimeSeries {
    pub time_us: Vec<f64>,
    pub watched_gbps: Vec<f64>,
    pub queue_kib: Vec<f64>,
    /// Those that the switches have sent so far.
    pub pauses: Vec<u64>,
    pub flow_gbps: Vec<Vec<f64>>,
}

#[derive(Serialize)]
pub struct Summary {
    mean: f64,
    deviation: f64,
    max: f64,
}

impl Summary {
    pub fn of(values: &[f64]) -> Self {
        let count = values.len().max(1) as f64;
        let mean = values.iter().sum::<f64>() / count;
        let squares = values.iter().map(|value| (value - mean).powi(2));
        Self {
            mean,
            deviation: (squares.sum::<f64>() / count).sqrt(),
            max: values.iter().copied().fold(0.0, f64::max),
        }
    }
}

/// Percentiles by nearest rank.
#[derive(Debug, PartialEq, Serialize)]
pub struct Completion {
    p50: f64,
    p90: f64,
    p99: f64,
    p999: f64,
    max: f64,
}

impl Completion {
    pub fn of(mut times: Vec<f64>) -> Option<Self> {
        times.sort_by(f64::total_cmp);
        let max = *times.last()?;
        let at = |per_mille: usize| times[(times.len() * per_mille).div_ceil(1000) - 1];
        Some(Self {
            p50: at(500),
            p90: at(900),
            p99: at(990),
            p999: at(999),
            max,
        })
    }
}

/// Jain's index: 1 if all get the same, and 1/n if one of n gets all.
pub fn jain(rates: &[f64]) -> Option<f64> {
    let squares: f64 = rates.iter().map(|rate| rate * rate).sum();
    (squares > 0.0).then(|| rates.iter().sum::<f64>().powi(2) / (rates.len() as f64 * squares))
}

impl Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (queue, counts) = (&self.queue_kib, &self.counts);
        writeln!(
            out,
            "run {}: {} cards for {} µs of virtual time, seed {}",
            self.run, self.cards, self.duration_us, self.seed
        )?;
        writeln!(
            out,
            "  watched ports: load {:.1}%, queue {:.0} KiB, deviation {:.0}, at most {:.0}",
            self.load_percent, queue.mean, queue.deviation, queue.max
        )?;
        writeln!(
            out,
            "  packets {}, bytes {}, damaged {}, drops {}, retransmissions {}",
            counts.packets, counts.bytes, counts.damaged, counts.drops, counts.retransmissions
        )?;
        writeln!(
            out,
            "  pauses {}, storms {}, marks {}, CNPs {}, reordered {}, reroutes {}",
            counts.pauses,
            counts.storms,
            counts.marks,
            counts.cnps,
            counts.reordered,
            counts.reroutes
        )?;
        self.flows.iter().try_for_each(|flow| flow.fmt(out))
    }
}

impl Display for FlowReport {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let jain = self.jain.map_or("-".into(), |index| format!("{index:.3}"));
        writeln!(
            out,
            "  flow {}: {:.2} Gbit/s, connections {}, failed {}, Jain {jain}, longest stall {:.0} µs",
            self.name, self.gbps, self.connections, self.failed, self.longest_stall_us
        )?;
        let Some(times) = &self.completion_us else {
            return Ok(());
        };
        writeln!(
            out,
            "    messages {}, unfinished {}; µs: P50 {:.1}, P99 {:.1}, P99.9 {:.1}, at most {:.1}",
            self.messages, self.unfinished, times.p50, times.p99, times.p999, times.max
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn statistics_match_their_definitions() {
        assert_eq!(jain(&[3.0; 4]), Some(1.0));
        assert_eq!(jain(&[5.0, 0.0, 0.0, 0.0]), Some(0.25));
        assert_eq!(jain(&[0.0]), None);

        let spread = Summary::of(&[2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0]);
        assert_eq!((spread.mean, spread.deviation, spread.max), (5.0, 2.0, 9.0));

        let times = Completion::of((1..=2000).rev().map(f64::from).collect()).unwrap();
        assert_eq!((times.p50, times.p999, times.max), (1000.0, 1998.0, 2000.0));
        assert_eq!(Completion::of(Vec::new()), None);
    }
}
