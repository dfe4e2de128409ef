// SPDX-License-Identifier: MIT

//! The port's receive buffers, the pauses that they ask for, and their watchdog (§11.3 to §11.5).

use std::collections::VecDeque;
use std::time::Duration;

use scenic_abi::command::counters::PriorityCounters;
use scenic_abi::command::dcb::{SetDcb, CELL_SIZE, PRIORITIES, SHARED_BUFFER_SIZE};
use scenic_abi::registers::{Features, PFC_XOFF_TH_RESET};

use crate::eth::pfc::{pause_time, Pfc};
use crate::eth::Description;
use crate::eth::{watchdog, SPEED_MBITS};
use crate::priority::{self, Set};
use crate::Time;

/// A frame in a buffer.
pub struct QueuedFrame {
    pub priority: usize,
    pub frame: Vec<u8>,
    /// For a frame that the port has steered, its Ethernet QP and what its completion says.
    pub delivery: Option<(u32, Description)>,
}

/// What a frame waits for. RoCE does not queue behind frames that wait for an Ethernet ring.
#[derive(Clone, Copy)]
pub enum WaitReason {
    Ring,
    Stall,
}

#[derive(Default)]
struct Buffer {
    /// By [`WaitReason`].
    queues: [VecDeque<QueuedFrame>; 2],
    cells: u32,
    pausing_since: Option<Time>,
    /// Whether the watchdog has given up on the host.
    in_storm: bool,
}

#[derive(Clone, Copy, Default)]
struct BufferCounters {
    pauses: u64,
    paused: Duration,
    storms: u64,
    drops: u64,
}

pub struct Buffers {
    pub dcb: SetDcb,
    /// Whether all priorities use the first buffer, as on a card without traffic classes.
    pub is_shared: bool,
    /// `PFC_XOFF_TH`.
    pub threshold: u32,
    /// The priorities that the peer has been told to pause.
    pub pausing: Set,
    /// The priorities that a staged fault keeps from the host.
    stalled: Set,
    frames: usize,
    renew_at: Time,
    /// Up to when the tallies have the time paused.
    counted: Time,
    buffers: [Buffer; PRIORITIES],
    tallies: [BufferCounters; PRIORITIES],
}

fn cells(frame: &[u8]) -> u32 {
    (frame.len() as u32).div_ceil(CELL_SIZE)
}

impl Buffers {
    pub fn new(features: Features) -> Self {
        Self {
            dcb: SetDcb::INITIAL,
            is_shared: !features.contains(Features::TRAFFIC_CLASSES),
            threshold: PFC_XOFF_TH_RESET,
            pausing: 0,
            stalled: 0,
            frames: 0,
            renew_at: Time::default(),
            counted: Time::default(),
            buffers: Default::default(),
            tallies: Default::default(),
        }
    }

    fn number(&self, priority: usize) -> usize {
        match self.is_shared {
            true => 0,
            false => self.dcb.buffers[priority].into(),
        }
    }

    /// In cells.
    fn size(&self, number: usize) -> u32 {
        match self.is_shared {
            true => SHARED_BUFFER_SIZE / CELL_SIZE,
            false => self.dcb.buffer_sizes[number] / CELL_SIZE,
        }
    }

    fn admits(&self, priority: usize, frame: &[u8]) -> bool {
        let number = self.number(priority);
        let (buffer, size) = (&self.buffers[number], self.size(number));
        let is_barred = if self.is_shared {
            let is_lossless = priority::contains(self.dcb.lossless, priority) && !buffer.in_storm;
            self.dcb.lossless != 0 && !is_lossless && buffer.cells > size / 2
        } else {
            buffer.in_storm
        };
        !is_barred && buffer.cells + cells(frame) <= size
    }

    /// Whether a step has nothing to do here.
    pub fn is_idle(&self) -> bool {
        self.frames == 0 && self.pausing == 0
    }

    pub fn stall(&mut self, priorities: Set) {
        for priority in priority::members(self.stalled & !priorities) {
            self.note_progress(priority);
        }
        self.stalled = priorities;
    }

    pub fn note_progress(&mut self, priority: usize) {
        if !self.is_shared {
            self.buffers[self.number(priority)].in_storm = false;
        }
    }

    /// Whether a frame of this priority would overtake others if it did not wait.
    pub fn has_queue(&self, priority: usize, cause: WaitReason) -> bool {
        !self.buffers[self.number(priority)].queues[cause as usize].is_empty()
    }

    /// Keeps or drops a frame from the wire if the host is stalled, and says whether it was.
    #[inline]
    pub fn intercept(&mut self, frame: &[u8]) -> bool {
        if self.stalled == 0 && self.frames == 0 {
            return false;
        }
        let priority = priority::classify_frame(&self.dcb, frame, None);
        let waits = priority::contains(self.stalled, priority)
            || self.has_queue(priority, WaitReason::Stall);
        if waits {
            self.enqueue(priority, frame, None);
        }
        waits
    }

    /// Makes a frame wait, or drops it.
    pub fn enqueue(&mut self, priority: usize, frame: &[u8], delivery: Option<(u32, Description)>) {
        if !self.admits(priority, frame) {
            return self.count_drop(priority);
        }
        let buffer = &mut self.buffers[self.number(priority)];
        let cause = delivery.map_or(WaitReason::Stall, |_| WaitReason::Ring);
        buffer.cells += cells(frame);
        buffer.queues[cause as usize].push_back(QueuedFrame {
            priority,
            frame: frame.to_vec(),
            delivery,
        });
        self.frames += 1;
    }

    pub fn count_drop(&mut self, priority: usize) {
        self.tallies[priority].drops += 1;
    }

    /// Takes the oldest frame out of a buffer, unless its priority is stalled.
    pub fn take(&mut self, number: usize, cause: WaitReason) -> Option<QueuedFrame> {
        let buffer = &mut self.buffers[number];
        let queue = &mut buffer.queues[cause as usize];
        if priority::contains(self.stalled, queue.front()?.priority) {
            return None;
        }
        let waiting = queue.pop_front()?;
        buffer.cells -= cells(&waiting.frame);
        self.frames -= 1;
        Some(waiting)
    }

    /// Undoes [`Self::take`].
    pub fn requeue(&mut self, number: usize, cause: WaitReason, waiting: QueuedFrame) {
        self.buffers[number].cells += cells(&waiting.frame);
        self.buffers[number].queues[cause as usize].push_front(waiting);
        self.frames += 1;
    }

    /// Decides whether a buffer wants its priorities paused, and ends its storm.
    fn update_xoff(&mut self, number: usize, now: Time) {
        let users = self.dcb.lossless & priority::set_of(|user| self.number(user) == number);
        let limit = self.threshold.min(self.size(number) / 2);
        let buffer = &mut self.buffers[number];
        if users == 0 || buffer.cells <= limit / 2 {
            buffer.pausing_since = None;
            buffer.in_storm &= !self.is_shared;
        } else if buffer.cells > limit && !buffer.in_storm {
            buffer.pausing_since.get_or_insert(now);
        }
        let storm = buffer.pausing_since.zip(watchdog(&self.dcb));
        if storm.is_none_or(|(since, limit)| now < since + limit) {
            return;
        }
        let dropped = (!self.is_shared).then(|| std::mem::take(buffer).queues);
        (buffer.in_storm, buffer.pausing_since) = (true, None);
        for waiting in dropped.into_iter().flatten().flatten() {
            self.frames -= 1;
            self.count_drop(waiting.priority);
        }
        priority::members(users).for_each(|user| self.tallies[user].storms += 1);
    }

    /// Tells the peer what has changed, through `send`, and gives when to do so again.
    pub fn signal(&mut self, now: Time, send: impl FnOnce(Pfc) -> bool) -> Option<Time> {
        let elapsed = now.since(std::mem::replace(&mut self.counted, now));
        priority::members(self.pausing).for_each(|paused| self.tallies[paused].paused += elapsed);
        (0..PRIORITIES).for_each(|number| self.update_xoff(number, now));
        let is_full = |user| self.buffers[self.number(user)].pausing_since.is_some();
        let wanted = self.dcb.lossless & priority::set_of(is_full);
        if wanted != self.pausing || wanted != 0 && self.renew_at <= now {
            let named = wanted | self.pausing;
            let times = std::array::from_fn(|priority| {
                let quanta = u16::MAX * u16::from(priority::contains(wanted, priority));
                priority::contains(named, priority).then_some(quanta)
            });
            if !send(Pfc(times)) {
                return None;
            }
            priority::members(named).for_each(|named| self.tallies[named].pauses += 1);
            self.pausing = wanted;
            self.renew_at = now + pause_time(u16::MAX, SPEED_MBITS) / 2;
        }
        (self.pausing != 0).then_some(self.renew_at)
    }

    pub fn drops(&self) -> u64 {
        self.tallies.iter().map(|stats| stats.drops).sum()
    }

    pub fn report(&self, priority: usize, counters: &mut PriorityCounters) {
        let stats = self.tallies[priority];
        (counters.tx_pauses, counters.tx_storms) = (stats.pauses, stats.storms);
        counters.tx_pause_us = stats.paused.as_micros() as u64;
        counters.rx_buffer_drops = stats.drops;
    }
}
