// SPDX-License-Identifier: MIT

//! The switches and cables of a topology at work.

use std::collections::BTreeMap;

use fastrand::Rng;
use scenic_card::eth::pfc::Pfc;
use scenic_card::net::{Mac, ETHERNET_HEADER};
use scenic_card::roce::telemetry::{HOP_BYTES, MAX_HOPS};
use scenic_card::{Time, MAX_FRAME};

use crate::frame::Frame;
use crate::line::Line;
use crate::port::Port;
use crate::switch::Switch;
use crate::topology::End;
use crate::{Action, Counters, EventQueue, PortId, Topology};

/// Frames to addresses beyond these are flooded.
const MAX_ADDRESSES: usize = 16_384;
/// Bridges forward no frame to this address, whatever its last four bits (IEEE 802.1Q).
const LINK_LOCAL: [u8; 5] = [0x01, 0x80, 0xc2, 0, 0];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// The first frame on the line from this end reaches the other.
    Arrival(End),
    /// This port may be able to send.
    Wake(PortId),
}

/// The line from a port, and when the port is next looked at.
struct Transmitter {
    line: Line,
    wake_at: Option<Time>,
}

/// Switches and cables. Its owner plays the hosts, and tells it the time.
pub struct Network {
    topology: Topology,
    switches: Vec<Switch>,
    transmitters: Vec<Vec<Transmitter>>,
    host_lines: Vec<Line>,
    /// Which host has an address. The switches share what they learn, so loops do no harm.
    addresses: BTreeMap<Mac, u16>,
    event_queue: EventQueue<Event>,
}

impl Network {
    /// An idle network. The seed decides which paths flows take, and which frames are marked.
    pub fn new(topology: Topology, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let (mut switches, mut transmitters) = (Vec::new(), Vec::new());
        for (number, plan) in (0..).zip(&topology.switches) {
            switches.push(Switch::new(number, plan, random.fork()));
            let ports = plan.ports.iter().map(|port| Transmitter {
                line: Line::new(port.peer, port.delay),
                wake_at: None,
            });
            transmitters.push(ports.collect());
        }
        let line = |&port| Line::new(End::Port(port), topology.port(port).delay);
        Self {
            host_lines: topology.hosts.iter().map(line).collect(),
            topology,
            switches,
            transmitters,
            addresses: BTreeMap::new(),
            event_queue: EventQueue::default(),
        }
    }

    /// What it was built from.
    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    /// Notes that `host` has `address`, as a frame from it would.
    pub fn learn(&mut self, host: usize, address: Mac) {
        let is_unicast = address[0] & 1 == 0;
        let has_room = self.addresses.len() < MAX_ADDRESSES;
        if is_unicast && (has_room || self.addresses.contains_key(&address)) {
            self.addresses.insert(address, host as u16);
        }
    }

    /// When all that `host` has sent will have left it.
    pub fn free_at(&self, host: usize) -> Time {
        self.host_lines[host].free_at
    }

    /// Sends a frame from `host`, as soon as its cable is free. One of no lawful size is lost.
    pub fn send(&mut self, now: Time, host: usize, frame: &[u8]) {
        if !(ETHERNET_HEADER..=MAX_FRAME).contains(&frame.len()) {
            return;
        }
        let mut bytes = Vec::with_capacity(frame.len() + MAX_HOPS * HOP_BYTES);
        bytes.extend(frame);
        let speed = self.port(self.topology.hosts[host]).settings.speed_mbps;
        if let Some(due) = self.host_lines[host].send(now, speed, Frame::new(bytes)) {
            self.event_queue
                .add(due, Event::Arrival(End::Host(host as u16)));
        }
    }

    /// Stops the frames to `host`, which then queue up, or lets them go on.
    pub fn hold(&mut self, now: Time, host: usize, held: bool) {
        let id = self.topology.hosts[host];
        if std::mem::replace(&mut self.port_mut(id).held, held) != held {
            self.plan(now, id);
        }
    }

    /// Changes some ports.
    pub fn change(&mut self, now: Time, ports: &[PortId], action: Action) {
        for &id in ports {
            let original = self.topology.port(id).settings;
            action.apply(&mut self.port_mut(id).settings, &original);
            self.plan(now, id);
        }
    }

    /// The sums of some ports' counters.
    pub fn counters(&self, ports: &[PortId]) -> Counters {
        ports.iter().map(|&id| self.port(id).counters).sum()
    }

    /// The sum of some ports' speeds, in Mbit/s.
    pub fn speed_mbps(&self, ports: &[PortId]) -> u64 {
        let speed = |&id| u64::from(self.port(id).settings.speed_mbps);
        ports.iter().map(speed).sum()
    }

    /// When something next happens.
    pub fn deadline(&self) -> Option<Time> {
        self.event_queue.deadline()
    }

    /// Runs until a frame reaches a host, and gives both; or else up to `now`.
    pub fn advance(&mut self, now: Time) -> Option<(usize, Vec<u8>)> {
        while let Some((due, event)) = self.event_queue.take(now) {
            match event {
                Event::Wake(id) if self.transmitter(id).wake_at == Some(due) => {
                    self.transmitter(id).wake_at = None;
                    self.transmit(due, id);
                }
                Event::Wake(_) => {}
                Event::Arrival(near_end) => {
                    if let Some(delivery) = self.arrive(due, near_end) {
                        return Some(delivery);
                    }
                }
            }
        }
        None
    }

    fn arrive(&mut self, now: Time, near_end: End) -> Option<(usize, Vec<u8>)> {
        let line = match near_end {
            End::Host(host) => &mut self.host_lines[usize::from(host)],
            End::Port(id) => &mut self.transmitter(id).line,
        };
        let ((frame, next), far_end) = (line.receive()?, line.far_end);
        if let Some(due) = next {
            self.event_queue.add(due, Event::Arrival(near_end));
        }
        let id = match far_end {
            End::Host(host) => return Some((host.into(), frame.bytes)),
            End::Port(id) => id,
        };
        if let Some(pfc) = Pfc::decode(&frame.bytes) {
            self.port_mut(id).receive_pfc(now, pfc);
            self.plan(now, id);
        } else if let End::Host(sender) = near_end {
            self.address(now, sender, id, frame);
        } else {
            self.forward(now, id, frame);
        }
        None
    }

    /// Finds the hosts that a frame is for, and forwards a copy to each.
    fn address(&mut self, now: Time, sender: u16, entrance: PortId, mut frame: Frame) {
        let mac = |at: usize| -> Mac { std::array::from_fn(|nth| frame.bytes[at + nth]) };
        let (destination, source) = (mac(0), mac(size_of::<Mac>()));
        if destination.starts_with(&LINK_LOCAL) && destination[5] < 0x10 {
            return;
        }
        self.learn(sender.into(), source);
        match self.addresses.get(&destination) {
            Some(&host) if host == sender => {}
            Some(&host) => {
                frame.destination = host;
                self.forward(now, entrance, frame);
            }
            None => {
                for host in (0..self.host_lines.len() as u16).filter(|&host| host != sender) {
                    frame.destination = host;
                    self.forward(now, entrance, frame.clone());
                }
            }
        }
    }

    fn forward(&mut self, now: Time, entrance: PortId, frame: Frame) {
        let exit = self.topology.hosts[usize::from(frame.destination)];
        let switch = &mut self.switches[usize::from(entrance.switch)];
        if let Some(port) = switch.accept(entrance.port, frame, exit) {
            self.transmit(now, PortId { port, ..entrance });
        }
        if self.port(entrance).has_pfc_pending() {
            self.plan(now, entrance);
        }
    }

    /// Sends a port's next frame if its cable is free.
    fn transmit(&mut self, now: Time, id: PortId) {
        let is_free = self.transmitter(id).line.free_at <= now;
        let switch = &mut self.switches[usize::from(id.switch)];
        if let Some((frame, relieved)) = is_free.then(|| switch.transmit(now, id.port)).flatten() {
            let speed = self.port(id).settings.speed_mbps;
            if let Some(due) = self.transmitter(id).line.send(now, speed, frame) {
                self.event_queue.add(due, Event::Arrival(End::Port(id)));
            }
            if let Some(port) = relieved {
                self.plan(now, PortId { port, ..id });
            }
        }
        self.plan(now, id);
    }

    /// Sees to it that a port is woken when it can next send.
    fn plan(&mut self, now: Time, id: PortId) {
        let Some(wanted) = self.port(id).deadline() else {
            return;
        };
        let transmitter = self.transmitter(id);
        let due = wanted.max(transmitter.line.free_at).max(now);
        if transmitter.wake_at.is_none_or(|planned| due < planned) {
            transmitter.wake_at = Some(due);
            self.event_queue.add(due, Event::Wake(id));
        }
    }

    fn port(&self, id: PortId) -> &Port {
        &self.switches[usize::from(id.switch)].ports[usize::from(id.port)]
    }

    fn port_mut(&mut self, id: PortId) -> &mut Port {
        &mut self.switches[usize::from(id.switch)].ports[usize::from(id.port)]
    }

    fn transmitter(&mut self, id: PortId) -> &mut Transmitter {
        &mut self.transmitters[usize::from(id.switch)][usize::from(id.port)]
    }
}
