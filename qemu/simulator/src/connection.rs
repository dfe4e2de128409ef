// SPDX-License-Identifier: MIT

//! The application at the sending end of one connection.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use scenic_card::Time;

use crate::node::{Endpoint, Node, DEPTH};
use crate::scenario::Flow;

struct Message {
    /// When the application wanted it sent.
    arrival: Time,
    length: u32,
}

pub struct Connection<'a> {
    pub flow: &'a Flow,
    /// The sender and the receiver.
    pub ends: [Endpoint; 2],
    pub has_failed: bool,
    /// The bytes of the messages that have completed.
    pub completed_bytes: u64,
    /// Its own, so that all runs meet the same messages at the same times.
    random: Rng,
    /// Those that have not completed, of which the first `posted` are with the card.
    messages: VecDeque<Message>,
    posted: usize,
    posted_bytes: u64,
    arrivals: u64,
}

impl<'a> Connection<'a> {
    pub fn new(flow: &'a Flow, ends: [Endpoint; 2], random: Rng) -> Self {
        Self {
            flow,
            ends,
            has_failed: false,
            completed_bytes: 0,
            random,
            messages: VecDeque::new(),
            posted: 0,
            posted_bytes: 0,
            arrivals: 0,
        }
    }

    /// The wait for the next message of a Poisson process, if the flow is one.
    fn gap(&mut self) -> Option<Duration> {
        let mean = self.flow.interval?;
        Some(mean.mul_f64(-(1.0 - self.random.f64()).ln()))
    }

    /// When [`Self::wake`] is first due.
    pub fn start(&mut self) -> Time {
        let delay = self.flow.spread.mul_f64(self.random.f64());
        self.flow.start + delay + self.gap().unwrap_or_default()
    }

    /// Lets messages arrive, and gives when to do so again.
    pub fn wake(&mut self, now: Time, sender: &mut Node) -> Option<Time> {
        let next = self.gap().map(|gap| now + gap);
        if next.is_some() && !self.arrive(now) {
            return None;
        }
        self.post(now, sender);
        next
    }

    /// Adds a message, unless the flow has no more.
    fn arrive(&mut self, now: Time) -> bool {
        let has_more = !self.has_failed && self.arrivals < self.flow.messages;
        if has_more {
            self.arrivals += 1;
            self.messages.push_back(Message {
                arrival: now,
                length: self.random.u32(self.flow.bytes.clone()),
            });
        }
        has_more
    }

    /// Fills the send queue. A flow with no interval always has another message.
    fn post(&mut self, now: Time, sender: &mut Node) {
        while self.posted < DEPTH as usize
            && (self.posted < self.messages.len()
                || self.flow.interval.is_none() && self.arrive(now))
        {
            let length = self.messages[self.posted].length;
            sender.post(self.ends, self.posted_bytes, length);
            self.posted += 1;
            self.posted_bytes += u64::from(length);
        }
    }

    /// Takes the oldest message's completion. If that is a success, gives when it arrived.
    pub fn complete(&mut self, now: Time, is_success: bool, sender: &mut Node) -> Option<Time> {
        self.has_failed |= !is_success;
        if self.has_failed {
            return None;
        }
        let message = self.messages.pop_front()?;
        self.posted -= 1;
        self.completed_bytes += u64::from(message.length);
        self.post(now, sender);
        if let (None, Some(next)) = (self.flow.interval, self.messages.front_mut()) {
            next.arrival = now;
        }
        Some(message.arrival)
    }

    /// When the messages arrived that are overdue or under way. Without an interval, a message
    /// arrives only when the one before it completes.
    pub fn unfinished(&self) -> impl Iterator<Item = Time> + '_ {
        let count = self.flow.interval.map_or(1, |_| usize::MAX);
        self.messages.iter().take(count).map(|it| it.arrival)
    }
}
