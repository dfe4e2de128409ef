// SPDX-License-Identifier: MIT
//! All cards of the process, and their wires.

use scenic_card::{Progress, Time};

use crate::device::Device;
use crate::engine::Polling;
use crate::os::PollFd;
use crate::pace::Pace;
use crate::wire::{Fabric, LinkPartner, Port, WireConfig};

/// Card `n` is `devices[n]`, and its cable `ports[n]`.
pub struct Model {
    pub devices: Vec<Device>,
    pub ports: Vec<Port>,
    pub wire_config: WireConfig,
    pub fabric: Option<Fabric>,
    /// Present if a card is the RTL.
    pub pace: Option<Pace>,
}

impl Model {
    /// The cards' time, which a switch or the RTL can hold back from the `real` one.
    pub fn time(&self, real: Time) -> Time {
        match (&self.fabric, &self.pace) {
            (Some(fabric), _) => fabric.clock.now(),
            (_, Some(pace)) => pace.time(real),
            _ => real,
        }
    }

    /// Gives every card one turn, and carries what it sent.
    pub fn step(&mut self, real: Time) -> Progress {
        let Some(fabric) = &mut self.fabric else {
            return self.step_directly(real);
        };
        let now = fabric.clock.advance(real);
        let delivered = fabric.deliver(&mut self.wire_config, |card, frame| {
            if self.ports[card].has_link() {
                self.devices[card].receive(now, frame);
            }
        });
        let mut total = self.step_cards(now);
        if let Some(fabric) = &mut self.fabric {
            let rest = fabric.serve_backends(&mut self.wire_config);
            total.worked |= delivered | rest.worked;
            let deadline = total.deadline.into_iter().chain(rest.deadline).min();
            total.deadline = fabric.clock.set_deadline(deadline);
        }
        total
    }

    /// A step without a switch.
    fn step_directly(&mut self, real: Time) -> Progress {
        let mut total = self.step_cards(self.time(real));
        if let Some(pace) = &mut self.pace {
            let cards = || self.devices.iter().filter_map(Device::rtl);
            let cycles = cards().map(|core| core.card.cycles()).sum();
            pace.advance(real, cycles, cards().any(|core| core.is_busy));
            total.deadline = total.deadline.map(|due| pace.real(due));
        }
        total
    }

    fn step_cards(&mut self, now: Time) -> Progress {
        let mut total = Progress::default();
        for number in 0..self.devices.len() {
            total.worked |= self.receive_from_backend(number, now);

            let (device, port) = (&mut self.devices[number], &mut self.ports[number]);
            device.set_link(now, port.has_link());
            let progress = device.step(&mut port.outbound.sender(&mut self.wire_config, now), now);
            total.worked |= progress.worked | self.transmit(number, now);
            total.served_rdma |= progress.served_rdma;

            let deadlines = [
                total.deadline,
                progress.deadline,
                self.ports[number].deadline(now),
            ];
            total.deadline = deadlines.into_iter().flatten().min();
        }
        total
    }

    fn receive_from_backend(&mut self, number: usize, now: Time) -> bool {
        let (device, port) = (&mut self.devices[number], &mut self.ports[number]);
        let LinkPartner::NetBackend { backend, inbound } = &mut port.partner else {
            return false;
        };
        backend.receive(&mut inbound.sender(&mut self.wire_config, now));
        if port.unplugged {
            inbound.clear();
        } else if backend.is_connected() {
            // A peer's first frames can come in the same step as the peer itself.
            device.set_link(now, true);
        }
        !device.is_congested()
            && inbound.deliver(&mut self.wire_config, now, |frame| {
                device.receive(now, frame)
            })
    }

    fn transmit(&mut self, number: usize, now: Time) -> bool {
        let (port, wire_config) = (&mut self.ports[number], &mut self.wire_config);
        if !port.has_link() {
            port.outbound.clear();
        }
        let link_queue = &mut port.outbound;
        match &mut port.partner {
            LinkPartner::Nothing => false,
            LinkPartner::Card(peer) if self.devices[*peer].is_congested() => false,
            LinkPartner::Card(peer) => {
                let peer = &mut self.devices[*peer];
                link_queue.deliver(wire_config, now, |frame| peer.receive(now, frame))
            }
            LinkPartner::Switch(host) => {
                let fabric = self.fabric.as_mut();
                fabric.is_some_and(|fabric| fabric.take(*host, link_queue, wire_config))
            }
            LinkPartner::NetBackend { backend, .. } => {
                backend.flush(now);
                if backend.is_congested(now) {
                    return false;
                }
                let sent = link_queue.deliver(wire_config, now, |frame| backend.send(frame, now));
                backend.flush(now);
                sent
            }
        }
    }

    /// Pulls a card's cable or plugs it in again, which both its ends notice.
    pub fn set_unplugged(&mut self, number: usize, now: Time, unplugged: bool) {
        let peer = match self.ports[number].partner {
            LinkPartner::Card(peer) => Some(peer),
            _ => None,
        };
        for end in peer.into_iter().chain([number]) {
            self.ports[end].unplugged = unplugged;
            self.devices[end].set_link(now, self.ports[end].has_link());
        }
    }

    /// Kills a card or revives it, with all its functions.
    pub fn set_dead(&mut self, number: usize, dead: bool) {
        let card = self.devices[number].first_function();
        for device in &mut self.devices {
            if device.first_function() == card {
                device.set_dead(dead);
            }
        }
    }

    /// Whether all cables join two of its cards, in real time.
    pub fn is_back_to_back(&self) -> bool {
        let joins_cards = |port: &Port| matches!(port.partner, LinkPartner::Card(_));
        self.pace.is_none() && self.ports.iter().all(joins_cards)
    }

    /// How many frames the native cards have cut from larger packets.
    pub fn segments_sent(&self) -> u64 {
        self.devices.iter().map(Device::segments_sent).sum()
    }

    /// A bit for each flow that such packets had since the last call.
    pub fn take_segmented_flows(&mut self) -> u64 {
        let flows = self.devices.iter_mut().map(Device::take_segmented_flows);
        flows.fold(0, |all, flows| all | flows)
    }

    /// The most frames that one channel of a native card has delivered and its guest not taken.
    pub fn receive_backlog(&self) -> u32 {
        let backlogs = self.devices.iter().map(Device::receive_backlog);
        backlogs.max().unwrap_or(0)
    }

    pub fn polling(&self) -> Polling {
        let needs = self.devices.iter().map(Device::polling);
        needs.max().unwrap_or(Polling::None)
    }

    /// The descriptors on which frames can arrive.
    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd> + '_ {
        let wires = self.ports.iter().filter_map(|port| match &port.partner {
            LinkPartner::NetBackend { backend, .. } => Some(backend.poll_fd()),
            _ => None,
        });
        wires.chain(self.fabric.iter().flat_map(Fabric::poll_fds))
    }
}
