// SPDX-License-Identifier: MIT

//! One run: the cards, the network and the applications, from each event to the next.

use std::time::Duration;

use scenic_card::{Time, Wire, MAX_FRAME};
use scenic_switch::{EventQueue, Network};

use crate::machine::Model;
use crate::meter::Meter;
use crate::report::Report;
use crate::scenario::{EventAction, Run, Scenario};
use crate::world::World;

/// The least time between two steps that a card asks for, so that time always moves on.
const TICK: Duration = Duration::from_nanos(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// This host's card may have work.
    Step(usize),
    /// This connection has something new to send.
    Wake(usize),
    /// This one of the scenario's events is due.
    Scripted(usize),
    Sample,
}

/// A host's cable, which takes a frame only when the last one has left.
struct Cable<'a> {
    network: &'a mut Network,
    frame: &'a mut [u8; MAX_FRAME],
    host: usize,
    now: Time,
}

impl Wire for Cable<'_> {
    fn buffer(&mut self) -> Option<&mut [u8; MAX_FRAME]> {
        (self.network.free_at(self.host) <= self.now).then_some(self.frame)
    }

    fn send(&mut self, len: usize) {
        self.network.send(self.now, self.host, &self.frame[..len]);
    }
}

pub struct Simulation<'a> {
    scenario: &'a Scenario,
    world: World<'a>,
    meter: Meter<'a>,
    event_queue: EventQueue<Event>,
    /// When each card next steps. Any other step of it in the event queue is stale.
    steps: Vec<Option<Time>>,
    frame: Box<[u8; MAX_FRAME]>,
}

impl<'a> Simulation<'a> {
    pub fn new(scenario: &'a Scenario, run: &Run, seed: u64) -> Result<Self, String> {
        let mut world = World::new(scenario, run, seed)?;
        let mut event_queue = EventQueue::default();
        for (number, event) in scenario.events.iter().enumerate() {
            if event.run.as_ref().is_none_or(|name| *name == run.name) {
                event_queue.add(event.due, Event::Scripted(number));
            }
        }
        event_queue.add(Time(0), Event::Sample);
        for (number, connection) in world.connections.iter_mut().enumerate() {
            event_queue.add(connection.start(), Event::Wake(number));
        }
        Ok(Self {
            scenario,
            meter: Meter::new(scenario, &run.name, seed, world.connections.len()),
            steps: vec![None; world.hosts.len()],
            world,
            event_queue,
            frame: Box::new([0; MAX_FRAME]),
        })
    }

    pub fn run(mut self) -> Result<Report, String> {
        while let Some(now) = self.deadline() {
            while let Some((host, frame)) = self.world.network.advance(now) {
                let Model { card, machine } = self.world.hosts[host].model();
                card.receive(machine, now, &frame);
                self.schedule_step(host, now);
            }
            while let Some((_, event)) = self.event_queue.take(now) {
                self.handle(now, event);
            }
        }
        self.meter.finish(&mut self.world)
    }

    fn deadline(&self) -> Option<Time> {
        let next = Time::earlier(self.event_queue.deadline(), self.world.network.deadline());
        next.filter(|&due| due <= self.scenario.end)
    }

    fn handle(&mut self, now: Time, event: Event) {
        match event {
            Event::Step(host) if self.steps[host] == Some(now) => self.step(now, host),
            Event::Step(_) => {}
            Event::Wake(number) => {
                let connection = &mut self.world.connections[number];
                let host = connection.ends[0].host;
                if let Some(due) = connection.wake(now, &mut self.world.hosts[host]) {
                    self.event_queue.add(due, event);
                }
                self.schedule_step(host, now);
            }
            Event::Scripted(number) => match &self.scenario.events[number].order {
                EventAction::Change(ports, action) => {
                    self.world.network.change(now, ports, *action)
                }
                EventAction::Stall(hosts, priorities) => {
                    for host in hosts.clone() {
                        self.world.hosts[host]
                            .model()
                            .card
                            .stall_receive(*priorities);
                        self.schedule_step(host, now);
                    }
                }
            },
            Event::Sample => {
                if let Some(due) = self.meter.sample(now, &self.world) {
                    self.event_queue.add(due, event);
                }
            }
        }
    }

    fn step(&mut self, now: Time, host: usize) {
        self.steps[host] = None;
        let node = &mut self.world.hosts[host];
        let mut cable = Cable {
            network: &mut self.world.network,
            frame: &mut self.frame,
            host,
            now,
        };
        let Model { card, machine } = node.model();
        let mut progress = card.step(machine, &mut cable, now);
        while let Some((number, is_success)) = node.poll() {
            let connection = &mut self.world.connections[number];
            if let Some(arrival) = connection.complete(now, is_success, node) {
                self.meter.completed(connection.flow, arrival, now);
            }
            progress.worked = true;
        }
        let free_at = self.world.network.free_at(host);
        let again = (progress.worked || now < free_at).then_some(free_at);
        if let Some(due) = Time::earlier(again, progress.deadline) {
            self.schedule_step(host, due.max(now + TICK));
        }
    }

    /// Sees to it that a card steps by `due`.
    fn schedule_step(&mut self, host: usize, due: Time) {
        if self.steps[host].is_none_or(|planned| due < planned) {
            self.steps[host] = Some(due);
            self.event_queue.add(due, Event::Step(host));
        }
    }
}
