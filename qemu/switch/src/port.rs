// SPDX-License-Identifier: MIT

//! A switch's port: a queue for each priority, and the pauses that it sends and obeys.

use std::collections::VecDeque;
use std::fmt::{self, Display};
use std::iter::Sum;

use fastrand::Rng;
use scenic_abi::command::dcb::PRIORITIES;
use scenic_card::eth::pfc::{pause_time, Pfc};
use scenic_card::roce::telemetry::Hop;
use scenic_card::Time;

use crate::frame::{Frame, Trust};

/// How ECN's marks depend on the bytes in a queue.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Marking {
    pub min: u64,
    pub max: u64,
    /// The chance of a mark at `max`. Above that it is certain.
    pub probability: f64,
}

impl Marking {
    pub fn new(min: u64, max: u64, probability: f64) -> Result<Self, String> {
        if min > max {
            let (min, max) = (min >> 10, max >> 10);
            return Err(format!(
                "ECN's minimum, {min} KiB, is above its maximum, {max} KiB"
            ));
        }
        Ok(Self {
            min,
            max,
            probability,
        })
    }

    fn should_mark(self, queued: u64, random: &mut Rng) -> bool {
        let share = || (queued - self.min) as f64 / (self.max - self.min) as f64;
        queued > self.max || (queued > self.min && random.f64() < self.probability * share())
    }
}

/// In a set of priorities, bit `n` stands for priority `n`. Sizes are in bytes.
#[derive(Clone, Copy, Debug)]
pub struct PortSettings {
    pub speed_mbps: u32,
    pub trust: Trust,
    pub lossless: u8,
    pub strict: u8,
    pub xoff: u64,
    pub xon: u64,
    pub headroom: u64,
    pub marking: Option<Marking>,
    pub telemetry: bool,
    /// The priorities that it pauses for no reason.
    pub stuck: u8,
    /// Whether it drops all that is routed to it.
    pub blackhole: bool,
}

impl PortSettings {
    pub fn is_lossless(&self, priority: usize) -> bool {
        self.lossless & (1 << priority) != 0
    }
}

/// What some ports have done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Frames sent, other than PFC's.
    pub frames: u64,
    /// Bytes sent, with preambles, FCSs and gaps.
    pub bytes: u64,
    /// Bytes that wait to be sent.
    pub queued: u64,
    /// Frames marked "congestion experienced".
    pub marks: u64,
    /// Frames that were to leave here, and were dropped.
    pub drops: u64,
    /// Hops added to telemetry.
    pub hops: u64,
    /// PFC frames sent that start or renew a pause.
    pub pauses_sent: u64,
    /// Such frames received.
    pub pauses_received: u64,
}

impl Sum for Counters {
    fn sum<I: Iterator<Item = Self>>(ports: I) -> Self {
        ports.fold(Self::default(), |a, b| Self {
            frames: a.frames + b.frames,
            bytes: a.bytes + b.bytes,
            queued: a.queued + b.queued,
            marks: a.marks + b.marks,
            drops: a.drops + b.drops,
            hops: a.hops + b.hops,
            pauses_sent: a.pauses_sent + b.pauses_sent,
            pauses_received: a.pauses_received + b.pauses_received,
        })
    }
}

impl Display for Counters {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(
            out,
            "frames={} bytes={} queued={} marks={} drops={} hops={} pauses-sent={} \
             pauses-received={}",
            self.frames,
            self.bytes,
            self.queued,
            self.marks,
            self.drops,
            self.hops,
            self.pauses_sent,
            self.pauses_received,
        )
    }
}

/// The part of a switch's buffer that holds a frame.
#[derive(Clone, Copy)]
pub enum Pool {
    Shared,
    /// What is set aside for a lossless priority of the port that it came in by.
    Reserved {
        port: u16,
        priority: u8,
    },
}

#[derive(Default)]
struct Queue {
    frames: VecDeque<(Frame, Pool)>,
    bytes: u64,
    paused_until: Time,
    /// The port's `round` at which its next frame is due.
    turn: u64,
}

pub struct Port {
    pub settings: PortSettings,
    pub counters: Counters,
    /// Whether the peer takes nothing at present.
    pub held: bool,
    /// Unique in the network.
    number: u32,
    queues: [Queue; PRIORITIES],
    /// The bytes that a queue that was never empty would have sent.
    round: u64,
    /// The bytes of each lossless priority that came in here, and have not left the switch.
    admitted: [u64; PRIORITIES],
    /// The priorities that have passed `xoff`, and not yet fallen to `xon`.
    congested: u8,
    /// The priorities that the peer was last told to pause.
    announced: u8,
    renew_at: Time,
}

impl Port {
    pub fn new(number: u32, settings: PortSettings) -> Self {
        Self {
            settings,
            counters: Counters::default(),
            held: false,
            number,
            queues: Default::default(),
            round: 0,
            admitted: [0; PRIORITIES],
            congested: 0,
            announced: 0,
            renew_at: Time(0),
        }
    }

    /// Takes room for a lossless frame that has come in, unless the headroom is used up.
    pub fn admit(&mut self, priority: usize, size: u64) -> bool {
        let total = self.admitted[priority] + size;
        if total > self.settings.xoff + self.settings.headroom {
            return false;
        }
        self.admitted[priority] = total;
        self.congested |= u8::from(total > self.settings.xoff) << priority;
        true
    }

    /// Gives back what [`Port::admit`] took.
    pub fn release(&mut self, priority: usize, size: u64) {
        self.admitted[priority] -= size;
        if self.admitted[priority] <= self.settings.xon {
            self.congested &= !(1 << priority);
        }
    }

    pub fn queued(&self, priority: usize) -> u64 {
        self.queues[priority].bytes
    }

    pub fn enqueue(&mut self, priority: usize, frame: Frame, pool: Pool) {
        self.counters.queued += frame.size();
        self.queues[priority].bytes += frame.size();
        self.queues[priority].frames.push_back((frame, pool));
    }

    pub fn receive_pfc(&mut self, now: Time, Pfc(times): Pfc) {
        self.counters.pauses_received += u64::from(times.iter().any(|&time| time > Some(0)));
        for (priority, quanta) in times.into_iter().enumerate() {
            if let Some(quanta) = quanta.filter(|_| self.settings.is_lossless(priority)) {
                let span = pause_time(quanta, self.settings.speed_mbps);
                self.queues[priority].paused_until = now + span;
            }
        }
    }

    fn pausing(&self) -> u8 {
        self.congested | self.settings.stuck
    }

    /// Whether the peer is yet to hear of a pause or of its end.
    pub fn has_pfc_pending(&self) -> bool {
        self.pausing() != self.announced
    }

    /// When it next has something to send, which may be in the past.
    pub fn deadline(&self) -> Option<Time> {
        if self.has_pfc_pending() {
            return Some(Time(0));
        }
        let renewal = (self.announced != 0).then_some(self.renew_at);
        if self.held || self.counters.queued == 0 {
            return renewal;
        }
        let waiting = self.queues.iter().filter(|queue| queue.bytes != 0);
        waiting.map(|queue| queue.paused_until).chain(renewal).min()
    }

    /// The PFC frame that is due, if any.
    pub fn next_pause(&mut self, now: Time) -> Option<Frame> {
        let pausing = self.pausing();
        if !self.has_pfc_pending() && (pausing == 0 || now < self.renew_at) {
            return None;
        }
        let named = pausing | self.announced;
        let times = std::array::from_fn(|priority| {
            let quanta = if pausing & (1 << priority) != 0 {
                u16::MAX
            } else {
                0
            };
            (named & (1 << priority) != 0).then_some(quanta)
        });
        // A card times pauses at its own speed, however slow its cable is.
        let speed = self.settings.speed_mbps.max(scenic_card::eth::SPEED_MBITS);
        self.renew_at = now + pause_time(u16::MAX / 2, speed);
        self.announced = pausing;
        let [_, high, middle, low] = self.number.to_be_bytes();
        let frame = Frame::new(
            Pfc(times)
                .encode([0x02, 0x5c, 0xe2, high, middle, low])
                .into(),
        );
        self.counters.pauses_sent += u64::from(pausing != 0);
        self.counters.bytes += frame.wire_size();
        Some(frame)
    }

    /// The highest strict priority that can send, or else the one whose turn has come.
    fn choose(&self, now: Time) -> Option<usize> {
        let ready = (0..PRIORITIES).rev().filter(|&priority| {
            let queue = &self.queues[priority];
            queue.bytes != 0 && queue.paused_until <= now
        });
        let is_strict = |priority: usize| self.settings.strict & (1 << priority) != 0;
        ready.min_by_key(|&priority| (!is_strict(priority)).then_some(self.queues[priority].turn))
    }

    /// The next frame to send, with its size as it was queued.
    pub fn next_frame(&mut self, now: Time, random: &mut Rng) -> Option<(Frame, Pool, u64)> {
        let priority = self.choose(now).filter(|_| !self.held)?;
        let queue = &mut self.queues[priority];
        let (mut frame, pool) = queue.frames.pop_front()?;
        let (size, counters) = (frame.size(), &mut self.counters);
        if self.settings.strict & (1 << priority) == 0 {
            self.round = self.round.max(queue.turn);
            queue.turn = self.round + frame.wire_size();
        }

        // Marking as frames leave tells of the queue sooner than marking as they join it.
        let marking = self.settings.marking;
        if marking.is_some_and(|marking| marking.should_mark(queue.bytes, random)) {
            counters.marks += u64::from(frame.mark());
        }
        queue.bytes -= size;
        counters.queued -= size;
        if self.settings.telemetry {
            counters.hops += u64::from(frame.add_hop(Hop {
                link: self.number,
                speed_mbps: self.settings.speed_mbps,
                time_ns: now.0 as u32,
                sent_bytes: counters.bytes as u32,
                queued_bytes: queue.bytes.try_into().unwrap_or(u32::MAX),
            }));
        }
        counters.frames += 1;
        counters.bytes += frame.wire_size();
        Some((frame, pool, size))
    }
}
