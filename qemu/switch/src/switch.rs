// SPDX-License-Identifier: MIT

//! One switch: its choice of a path, and its buffer.

use fastrand::Rng;
use scenic_card::Time;

use crate::frame::{mix, Frame};
use crate::port::{Pool, Port};
use crate::topology::{PortId, SwitchPlan};

pub struct Switch {
    pub ports: Vec<Port>,
    number: u16,
    routes: Vec<Vec<u16>>,
    /// The bytes that are left for lossy priorities.
    free: u64,
    /// Its own, or else all switches along a path would make the same choice.
    salt: u64,
    random: Rng,
}

impl Switch {
    pub fn new(number: u16, plan: &SwitchPlan, mut random: Rng) -> Self {
        let ports = (u32::from(number) << u16::BITS..).zip(&plan.ports);
        Self {
            ports: ports
                .map(|(link, port)| Port::new(link, port.settings))
                .collect(),
            number,
            routes: plan.routes.clone(),
            free: plan.shared,
            salt: random.u64(..),
            random,
        }
    }

    fn route(&self, frame: &Frame, exit: PortId) -> u16 {
        if exit.switch == self.number {
            return exit.port;
        }
        let paths = &self.routes[usize::from(exit.switch)];
        paths[(mix(frame.flow ^ self.salt) % paths.len() as u64) as usize]
    }

    /// Takes a frame that is to leave the network by `exit`. Gives the port where it now waits.
    pub fn accept(&mut self, entrance: u16, frame: Frame, exit: PortId) -> Option<u16> {
        let way_out = self.route(&frame, exit);
        let (ingress, egress) = (usize::from(entrance), usize::from(way_out));
        let settings = &self.ports[ingress].settings;
        let (priority, size) = (frame.priority(settings.trust), frame.size());
        let pool = if self.ports[egress].settings.blackhole {
            None
        } else if settings.is_lossless(priority) {
            self.ports[ingress]
                .admit(priority, size)
                .then_some(Pool::Reserved {
                    port: entrance,
                    priority: priority as u8,
                })
        } else if self.ports[egress].queued(priority) + size <= self.free {
            // A queue may be as long as what is left, so none can take all.
            self.free -= size;
            Some(Pool::Shared)
        } else {
            None
        };
        match pool {
            Some(pool) => self.ports[egress].enqueue(priority, frame, pool),
            None => self.ports[egress].counters.drops += 1,
        }
        pool.map(|_| way_out)
    }

    /// The next frame for a port whose cable is free, and a port that may now end a pause.
    pub fn transmit(&mut self, now: Time, port: u16) -> Option<(Frame, Option<u16>)> {
        let port = &mut self.ports[usize::from(port)];
        if let Some(pause) = port.next_pause(now) {
            return Some((pause, None));
        }
        let (frame, pool, size) = port.next_frame(now, &mut self.random)?;
        let relieved = match pool {
            Pool::Shared => {
                self.free += size;
                None
            }
            Pool::Reserved { port, priority } => {
                let entrance = &mut self.ports[usize::from(port)];
                entrance.release(priority.into(), size);
                entrance.has_pfc_pending().then_some(port)
            }
        };
        Some((frame, relieved))
    }
}
