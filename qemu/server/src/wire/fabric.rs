// SPDX-License-Identifier: MIT
//! A network of switches in real time, with cards and backends as its hosts.

use std::time::Duration;

use scenic_card::eth::pfc::Pfc;
use scenic_card::{Progress, Time};
use scenic_switch::{Network, Request};

use super::{LinkQueue, NetBackend, WireConfig};
use crate::os::PollFd;

/// How far the clock may pass a deadline. A pause is renewed 168 µs before it would run out.
const STRIDE: Duration = Duration::from_micros(50);
/// Time beyond this is lost, since in catching up on it a card would give up on a backend's peer.
const LONGEST_LAG: Duration = Duration::from_millis(5);

/// Follows real time, but leaps over no deadline when the process has been kept from running.
///
/// Pauses would otherwise run out, and lossless priorities lose frames, on any busy machine.
#[derive(Default)]
pub struct Clock {
    time: Time,
    deadline: Option<Time>,
    lost: Duration,
}

impl Clock {
    pub fn now(&self) -> Time {
        self.time
    }

    pub fn advance(&mut self, real: Time) -> Time {
        let goal = Time::default() + real.since(Time::default() + self.lost);
        let limit = self.deadline.map(|due| due.max(self.time) + STRIDE);
        self.time = limit.map_or(goal, |limit| limit.min(goal));
        self.lost += goal.since(self.time).saturating_sub(LONGEST_LAG);
        self.time
    }

    /// Notes the next deadline, and gives it in real time.
    pub fn set_deadline(&mut self, deadline: Option<Time>) -> Option<Time> {
        self.deadline = deadline;
        deadline.map(|due| due + self.lost)
    }
}

pub struct Fabric {
    pub clock: Clock,
    network: Network,
    /// The cards that are the first hosts.
    cards: Vec<usize>,
    /// The hosts after those, each with the frames that it has sent.
    backends: Vec<(Box<dyn NetBackend>, LinkQueue)>,
}

impl Fabric {
    pub fn new(network: Network, cards: Vec<usize>, backends: Vec<Box<dyn NetBackend>>) -> Self {
        let with_lane = |backend| (backend, LinkQueue::default());
        Self {
            clock: Clock::default(),
            network,
            cards,
            backends: backends.into_iter().map(with_lane).collect(),
        }
    }

    /// Runs the switches up to the clock. Frames for a card go to `receiver`, with its number.
    pub fn deliver(
        &mut self,
        wire_config: &mut WireConfig,
        mut receiver: impl FnMut(usize, &[u8]),
    ) -> bool {
        let (now, mut worked) = (self.clock.now(), false);
        while let Some((host, frame)) = self.network.advance(now) {
            // The renewals of a pause are no reason for the engine to stay awake.
            worked |= Pfc::decode(&frame).is_none();
            if let Some(&card) = self.cards.get(host) {
                receiver(card, &frame);
            } else if let Some((backend, _)) = self.backends.get_mut(host - self.cards.len()) {
                backend.send(&frame, now);
            } else {
                continue;
            }
            wire_config.capture.record(&frame);
        }
        worked
    }

    /// Takes the frames that a card has sent, if its cable is free.
    pub fn take(
        &mut self,
        host: usize,
        link_queue: &mut LinkQueue,
        wire_config: &mut WireConfig,
    ) -> bool {
        take(
            &mut self.network,
            self.clock.now(),
            host,
            link_queue,
            wire_config,
        )
    }

    /// Moves frames from and to the backends. The deadline is that of all the network.
    pub fn serve_backends(&mut self, wire_config: &mut WireConfig) -> Progress {
        let (now, mut progress) = (self.clock.now(), Progress::default());
        for (host, (backend, link_queue)) in (self.cards.len()..).zip(&mut self.backends) {
            backend.flush(now);
            self.network.hold(now, host, backend.is_congested(now));
            backend.receive(&mut link_queue.sender(wire_config, now));
            progress.worked |= take(&mut self.network, now, host, link_queue, wire_config);
        }
        let lanes = self
            .backends
            .iter()
            .map(|(_, link_queue)| link_queue.deadline(now));
        let cables = (0..self.cards.len() + self.backends.len())
            .map(|host| Some(self.network.free_at(host)).filter(|&free| free > now));
        let deadlines = lanes.chain(cables).chain([self.network.deadline()]);
        progress.deadline = deadlines.flatten().min();
        progress
    }

    /// Serves the words that follow `switch` in a request to the control socket.
    pub fn execute(&mut self, words: &[&str]) -> Result<String, String> {
        let Request { ports, action } = Request::parse(self.network.topology(), words)?;
        let Some(action) = action else {
            return Ok(self.network.counters(&ports).to_string());
        };
        self.network.change(self.clock.now(), &ports, action);
        Ok(String::new())
    }

    pub fn poll_fds(&self) -> impl Iterator<Item = PollFd> + '_ {
        // Input that a full queue cannot take would keep the engine from sleeping.
        let backends = self
            .backends
            .iter()
            .filter(|(_, link_queue)| !link_queue.is_full());
        backends.map(|(backend, _)| backend.poll_fd())
    }
}

fn take(
    network: &mut Network,
    now: Time,
    host: usize,
    link_queue: &mut LinkQueue,
    wire_config: &mut WireConfig,
) -> bool {
    network.free_at(host) <= now
        && link_queue.drain(now, |frame| {
            // Any other frame is captured when it reaches a host.
            if Pfc::decode(frame).is_some() {
                wire_config.capture.record(frame);
            }
            network.send(now, host, frame);
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_visits_every_deadline_and_loses_a_long_lag() {
        let at = |micros| Time::default() + Duration::from_micros(micros);
        let mut clock = Clock::default();
        assert_eq!(clock.advance(at(100)), at(100));
        assert_eq!(clock.set_deadline(Some(at(200))), Some(at(200)));
        assert_eq!(clock.advance(at(1000)), at(200) + STRIDE);
        clock.set_deadline(None);
        assert_eq!(clock.advance(at(1000)), at(1000));

        clock.set_deadline(Some(at(1000)));
        assert_eq!(clock.advance(at(900_000)), at(1000) + STRIDE);
        let caught_up = at(1000) + STRIDE + LONGEST_LAG;
        assert_eq!(clock.set_deadline(Some(caught_up)), Some(at(900_000)));
        assert_eq!(clock.advance(at(900_000)), caught_up);
    }
}
