// SPDX-License-Identifier: MIT
//! All cards of the process, and their wires.

use scenic_card::{Progress, Time};

use crate::device::Device;
use crate::os::Watch;
use crate::wire::{Conditions, Fabric, FarEnd, Port};

/// Card `n` is `devices[n]`, and its cable `ports[n]`.
pub struct Model {
    pub devices: Vec<Device>,
    pub ports: Vec<Port>,
    pub conditions: Conditions,
    pub fabric: Option<Fabric>,
}

impl Model {
    /// The cards' time, which a switch can hold back from the `real` one.
    pub fn time(&self, real: Time) -> Time {
        let fabric = self.fabric.as_ref();
        fabric.map_or(real, |fabric| fabric.clock.now())
    }

    /// Gives every card one turn, and carries what it sent.
    pub fn step(&mut self, real: Time) -> Progress {
        let Some(fabric) = &mut self.fabric else {
            return self.step_cards(real);
        };
        let now = fabric.clock.advance(real);
        let delivered = fabric.deliver(&mut self.conditions, |card, frame| {
            if self.ports[card].has_link() {
                self.devices[card].receive(now, frame);
            }
        });
        let mut total = self.step_cards(now);
        if let Some(fabric) = &mut self.fabric {
            let rest = fabric.serve_outlets(&mut self.conditions);
            total.worked |= delivered | rest.worked;
            let deadline = total.deadline.into_iter().chain(rest.deadline).min();
            total.deadline = fabric.clock.expect(deadline);
        }
        total
    }

    fn step_cards(&mut self, now: Time) -> Progress {
        let mut total = Progress::default();
        for number in 0..self.devices.len() {
            total.worked |= self.take_from_outlet(number, now);

            let (device, port) = (&mut self.devices[number], &mut self.ports[number]);
            device.set_link(port.has_link());
            let progress = device.step(&mut port.outbound.entrance(&mut self.conditions, now), now);
            total.worked |= progress.worked | self.carry_outbound(number, now);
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

    fn take_from_outlet(&mut self, number: usize, now: Time) -> bool {
        let (device, port) = (&mut self.devices[number], &mut self.ports[number]);
        let FarEnd::Outlet { outlet, inbound } = &mut port.far_end else {
            return false;
        };
        outlet.receive(&mut inbound.entrance(&mut self.conditions, now));
        if port.pulled {
            inbound.clear();
        } else if outlet.is_connected() {
            // A peer's first frames can come in the same step as the peer itself.
            device.set_link(true);
        }
        inbound.deliver(&mut self.conditions, now, |frame| {
            device.receive(now, frame)
        })
    }

    fn carry_outbound(&mut self, number: usize, now: Time) -> bool {
        let (port, conditions) = (&mut self.ports[number], &mut self.conditions);
        if !port.has_link() {
            port.outbound.clear();
        }
        let lane = &mut port.outbound;
        match &mut port.far_end {
            FarEnd::Nothing => false,
            FarEnd::Card(peer) => {
                let peer = &mut self.devices[*peer];
                lane.deliver(conditions, now, |frame| peer.receive(now, frame))
            }
            FarEnd::Switch(host) => {
                let fabric = self.fabric.as_mut();
                fabric.is_some_and(|fabric| fabric.take(*host, lane, conditions))
            }
            FarEnd::Outlet { outlet, .. } => {
                outlet.flush(now);
                if outlet.is_congested(now) {
                    return false;
                }
                let sent = lane.deliver(conditions, now, |frame| outlet.send(frame, now));
                outlet.flush(now);
                sent
            }
        }
    }

    /// Pulls a card's cable or plugs it in again, which both its ends notice.
    pub fn set_pulled(&mut self, number: usize, pulled: bool) {
        let peer = match self.ports[number].far_end {
            FarEnd::Card(peer) => Some(peer),
            _ => None,
        };
        for end in peer.into_iter().chain([number]) {
            self.ports[end].pulled = pulled;
            self.devices[end].set_link(self.ports[end].has_link());
        }
    }

    /// Whether any doorbell can ring.
    pub fn is_running(&self) -> bool {
        self.devices.iter().any(Device::needs_polling)
    }

    /// The descriptors on which frames can arrive.
    pub fn watches(&self) -> impl Iterator<Item = Watch> + '_ {
        let wires = self.ports.iter().filter_map(|port| match &port.far_end {
            FarEnd::Outlet { outlet, .. } => Some(outlet.watch()),
            _ => None,
        });
        wires.chain(self.fabric.iter().flat_map(Fabric::watches))
    }
}
