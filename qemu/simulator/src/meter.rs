// SPDX-License-Identifier: MIT

//! Takes the measure of a run.

use std::time::Duration;

use scenic_abi::command::counters::{
    QueryCongestionCounters, QueryPriorityCounters, QueryRdmaCounters,
};
use scenic_abi::command::dcb::PRIORITIES;
use scenic_card::Time;
use scenic_switch::Counters;

use crate::connection::Connection;
use crate::payload::Stream;
use crate::report::{jain, Completion, Counts, FlowReport, Report, Summary, TimeSeries};
use crate::scenario::{Flow, Scenario, PERIODS};
use crate::world::World;

/// A count of bytes, as of the last sample.
#[derive(Clone, Copy, Default)]
struct ByteCount {
    total: u64,
    /// Since the warm-up.
    measured: u64,
}

impl ByteCount {
    /// Gives the growth since the last call.
    fn update(&mut self, total: u64, is_measured: bool) -> u64 {
        let growth = total - std::mem::replace(&mut self.total, total);
        self.measured += if is_measured { growth } else { 0 };
        growth
    }
}

/// What has reached the receiver of one connection.
#[derive(Clone, Copy, Default)]
struct Delivery {
    bytes: ByteCount,
    /// The last sample that saw it move, or have nothing to move.
    moved: Time,
    longest_stall: Duration,
}

pub struct Meter<'a> {
    scenario: &'a Scenario,
    run: String,
    seed: u64,
    course: TimeSeries,
    sampled: Time,
    /// The length of the periods that began after the warm-up.
    measured: Duration,
    /// What the watched ports sent in those, what they could have sent, and their queues.
    sent: ByteCount,
    capacity_bytes: f64,
    queues_kib: Vec<f64>,
    deliveries: Vec<Delivery>,
    /// Each flow's completion times.
    times: Vec<Vec<Duration>>,
}

fn gbps(bytes: u64, span: Duration) -> f64 {
    (bytes * 8) as f64 / span.as_nanos().max(1) as f64
}

fn micros(span: Duration) -> f64 {
    span.as_nanos() as f64 / 1e3
}

fn all_ports(world: &World) -> Counters {
    let ports = world.network.topology().all_ports();
    world.network.counters(&ports)
}

fn stream<'a>(world: &'a World, connection: &Connection) -> &'a Stream {
    let [_, receiver] = connection.ends;
    &world.hosts[receiver.host].driver.device.machine.streams[receiver.qp]
}

impl<'a> Meter<'a> {
    pub fn new(scenario: &'a Scenario, run: &str, seed: u64, connections: usize) -> Self {
        let course = TimeSeries {
            flow_gbps: vec![Vec::new(); scenario.flows.len()],
            ..TimeSeries::default()
        };
        Self {
            scenario,
            run: run.into(),
            seed,
            course,
            sampled: Time(0),
            measured: Duration::ZERO,
            sent: ByteCount::default(),
            capacity_bytes: 0.0,
            queues_kib: Vec::new(),
            deliveries: vec![Delivery::default(); connections],
            times: vec![Vec::new(); scenario.flows.len()],
        }
    }

    pub fn completed(&mut self, flow: &Flow, arrival: Time, now: Time) {
        if self.scenario.warm <= arrival {
            self.times[flow.number].push(now.since(arrival));
        }
    }

    /// Looks at the world, and gives when to do so again.
    pub fn sample(&mut self, now: Time, world: &World) -> Option<Time> {
        let is_measured = self.scenario.warm <= self.sampled;
        let period = now.since(std::mem::replace(&mut self.sampled, now));
        let ports = world.network.counters(&self.scenario.watched);
        let queue_kib = ports.queued as f64 / 1024.0;
        if is_measured && !period.is_zero() {
            let speed_mbps = world.network.speed_mbps(&self.scenario.watched);
            self.measured += period;
            self.capacity_bytes += speed_mbps as f64 * micros(period) / 8.0;
            self.queues_kib.push(queue_kib);
        }
        let sent = self.sent.update(ports.bytes, is_measured);
        self.course.time_us.push(micros(now.since(Time(0))));
        self.course.watched_gbps.push(gbps(sent, period));
        self.course.queue_kib.push(queue_kib);
        self.course.pauses.push(all_ports(world).pauses_sent);

        let mut delivered = vec![0; self.scenario.flows.len()];
        for (connection, delivery) in world.connections.iter().zip(&mut self.deliveries) {
            let received = stream(world, connection).received;
            let growth = delivery.bytes.update(received, is_measured);
            delivered[connection.flow.number] += growth;
            match connection.unfinished().next().filter(|_| growth == 0) {
                Some(arrival) => {
                    let stall = now.since(delivery.moved.max(arrival));
                    delivery.longest_stall = delivery.longest_stall.max(stall);
                }
                None => delivery.moved = now,
            }
        }
        for (rates, bytes) in self.course.flow_gbps.iter_mut().zip(delivered) {
            rates.push(gbps(bytes, period));
        }
        let next = self.course.time_us.len() as u64;
        (next <= PERIODS).then(|| Time(self.scenario.end.0 * next / PERIODS))
    }

    fn flow(&self, flow: &Flow, world: &World) -> FlowReport {
        let members = world.connections.iter().zip(&self.deliveries);
        let (connections, deliveries): (Vec<&Connection>, Vec<&Delivery>) = members
            .filter(|(connection, _)| connection.flow.number == flow.number)
            .unzip();
        let rate = |delivery: &&Delivery| gbps(delivery.bytes.measured, self.measured);
        let rates: Vec<f64> = deliveries.iter().map(rate).collect();
        let stalls = deliveries.iter().map(|delivery| delivery.longest_stall);

        // Leaving out the messages that never completed would hide the very worst.
        let finished = &self.times[flow.number];
        let unfinished = connections.iter().flat_map(|it| it.unfinished());
        let ages = unfinished.map(|arrival| self.scenario.end.since(arrival));
        let times: Vec<f64> = finished.iter().copied().chain(ages).map(micros).collect();
        FlowReport {
            name: flow.name.clone(),
            connections: connections.len(),
            failed: connections.iter().filter(|it| it.has_failed).count(),
            gbps: rates.iter().sum(),
            jain: jain(&rates),
            longest_stall_us: micros(stalls.max().unwrap_or_default()),
            messages: finished.len(),
            unfinished: times.len() - finished.len(),
            completion_us: Completion::of(times),
        }
    }

    pub fn finish(self, world: &mut World) -> Result<Report, String> {
        let flows = self.scenario.flows.iter();
        Ok(Report {
            flows: flows.map(|flow| self.flow(flow, world)).collect(),
            counts: counts(world)?,
            run: self.run,
            seed: self.seed,
            cards: world.hosts.len(),
            duration_us: micros(self.scenario.end.since(Time(0))),
            load_percent: 100.0 * self.sent.measured as f64 / self.capacity_bytes,
            queue_kib: Summary::of(&self.queues_kib),
            course: self.course,
        })
    }
}

fn counts(world: &mut World) -> Result<Counts, String> {
    let switches = all_ports(world);
    let mut counts = Counts {
        drops: switches.drops,
        pauses: switches.pauses_sent,
        marks: switches.marks,
        ..Counts::default()
    };
    for connection in &world.connections {
        let stream = stream(world, connection);
        counts.bytes += stream.received;
        counts.damaged += stream.damaged + u64::from(stream.received < connection.completed_bytes);
    }
    for host in &mut world.hosts {
        let rdma = host.command(0, QueryRdmaCounters {})?;
        counts.packets += rdma.tx_packets;
        counts.retransmissions += rdma.retransmissions;
        let congestion = host.command(0, QueryCongestionCounters {})?;
        counts.cnps += congestion.tx_cnps;
        counts.reordered += congestion.rx_reordered;
        counts.reroutes += congestion.reroutes;
        for priority in 0..PRIORITIES as u32 {
            let priority = host.command(priority, QueryPriorityCounters {})?;
            counts.drops += priority.rx_buffer_drops;
            counts.storms += priority.rx_storms + priority.tx_storms;
        }
    }
    Ok(counts)
}
