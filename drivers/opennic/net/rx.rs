// SPDX-License-Identifier: GPL-2.0

//! Receiving.
//!
//! The card is given room for a completion only while it has the buffers for that frame, as
//! [`Queue::buffers`] explains. So a host that falls behind sees the completion ring overflow. That
//! stops the queue, and the monitor starts it again, with the same buffers.

use super::stats::NapiStats;
use crate::hw::{
    qdma::BUFFER_SIZE,
    queue::{Cursor, Queue, BUFFERS_PER_FRAME},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, AtomicFlag, Release},
        Arc,
    },
};
use kext::net::{
    napi::{Poll, Verdict},
    rx::Buffers,
    xdp::Metadata,
};
use scenic_abi::opennic::{
    cmac::MAX_FRAME,
    qdma::Consumer,
    ring::{Completion, ERROR_RING_FULL},
};

const MIN_FRAME: u16 = super::ETHERNET_HEADER;

/// Set by the poll when a queue has stopped and its buffers are in order, and cleared by the monitor
/// once the queue runs again. In between, the poll leaves the queue alone.
pub(super) struct RestartRequest(AtomicFlag);

impl RestartRequest {
    pub(super) fn new() -> Self {
        Self(AtomicFlag::new(false))
    }

    pub(super) fn is_pending(&self) -> bool {
        self.0.load(Acquire)
    }

    pub(super) fn finish(&self) {
        self.0.store(false, Release);
    }
}

/// What a poll has done.
pub(super) enum Progress {
    Frames(u32),
    /// The queue has stopped, and lacks memory to start again.
    Starved,
    /// The queue has stopped after this many frames, and has asked for a restart.
    Stopped(u32),
}

pub(super) struct Receiver {
    queue: Arc<Queue>,
    restart: Arc<RestartRequest>,
    /// The position of the oldest buffer in the ring of descriptors.
    oldest: u32,
    posted: u32,
    cursor: Cursor,
    /// No further completion can be believed.
    has_stopped: bool,
}

impl Receiver {
    /// Fills the ring of a queue that has not started.
    pub(super) fn new(
        queue: &Arc<Queue>,
        restart: &Arc<RestartRequest>,
        buffers: Buffers<'_>,
    ) -> Result<Self> {
        let mut this = Self {
            queue: queue.clone(),
            restart: restart.clone(),
            oldest: 0,
            posted: 0,
            cursor: Cursor::START,
            has_stopped: false,
        };
        this.refill(buffers)?;
        Ok(this)
    }

    fn producer(&self) -> u32 {
        self.queue.rx.advance(self.oldest, self.posted)
    }

    fn refill(&mut self, mut buffers: Buffers<'_>) -> Result {
        buffers.refill(|address| {
            // This cannot fail, since the position lies within the ring.
            let _ = self.queue.rx.write(self.producer(), &address);
            self.posted += 1;
        })
    }

    /// Takes the buffers of a frame and gives its length, unless there can be no such frame.
    fn take_frame<'a>(
        &mut self,
        poll: &mut Poll<'a>,
        completion: Completion,
    ) -> Option<(u32, Verdict<'a>)> {
        let is_ours = completion.queue() == self.queue.card.queue(self.queue.index);
        if completion.error() || !is_ours || !(MIN_FRAME..=MAX_FRAME).contains(&completion.length())
        {
            return None;
        }
        let length = u32::from(completion.length());
        for offset in (0..length).step_by(BUFFER_SIZE as usize) {
            poll.take_buffer((length - offset).min(BUFFER_SIZE)).ok()?;
            self.oldest = self.queue.rx.advance(self.oldest, 1);
            self.posted -= 1;
        }
        poll.finish_frame(Metadata::default())
    }

    /// Receives frames within the poll's budget, and returns how many.
    fn receive(&mut self, poll: &mut Poll<'_>, stats: &NapiStats) -> Result<u32> {
        // Read first, so that all completions from before an error are seen below.
        let error = self.queue.completions.status()?.error();
        let mut frames = 0;
        while frames < poll.budget() && !self.has_stopped {
            let Some(completion) = self.queue.next_completion(&mut self.cursor)? else {
                self.has_stopped = error != 0;
                match error {
                    0 => {}
                    ERROR_RING_FULL => stats.overflows.increment(),
                    _ => stats.bad_completions.increment(),
                }
                break;
            };
            frames += 1;
            match self.take_frame(poll, completion) {
                Some((size, verdict)) => deliver(poll, size, verdict, stats),
                None => {
                    self.has_stopped = true;
                    stats.bad_completions.increment();
                }
            }
        }
        Ok(frames)
    }

    /// Moves the buffers to the start of the ring. The card may still be reading it, and finds only
    /// buffers that stay posted.
    fn request_restart(&mut self, buffers: Buffers<'_>) -> Result {
        for (position, address) in (0..).zip(buffers.posted()) {
            self.queue.rx.write(position, &address)?;
        }
        (self.oldest, self.cursor, self.has_stopped) = (0, Cursor::START, false);
        self.restart.0.store(true, Release);
        Ok(())
    }

    /// `delay` is for the doorbell, which must always carry it.
    pub(super) fn poll(
        &mut self,
        poll: &mut Poll<'_>,
        stats: &NapiStats,
        delay: Consumer,
    ) -> Result<Progress> {
        if self.restart.is_pending() {
            return Ok(Progress::Frames(0));
        }
        let frames = self.receive(poll, stats)?;
        let (posted, is_full) = (self.posted, self.refill(poll.buffers()?).is_ok());
        if !is_full {
            stats.alloc_failures.increment();
        }
        match (self.has_stopped, is_full) {
            (true, true) => {
                self.request_restart(poll.buffers()?)?;
                return Ok(Progress::Stopped(frames));
            }
            (true, false) => return Ok(Progress::Starved),
            (false, _) if self.posted == posted => {}
            (false, _) => {
                self.queue.ring_rx(self.producer());
                self.release(delay);
            }
        }
        Ok(Progress::Frames(frames))
    }

    /// Frees the completions that have been read, but for those whose buffers are not replaced. The
    /// card takes those for unread and interrupts again, so the refill is retried.
    pub(super) fn release(&self, doorbell: Consumer) {
        if self.has_stopped || self.restart.is_pending() {
            return;
        }
        let ring = &self.queue.completions;
        let missing = self.queue.buffers() - self.posted;
        let withheld = missing.div_ceil(BUFFERS_PER_FRAME).min(ring.entries());
        let consumer = ring.advance(self.cursor.position, ring.positions() - withheld);
        self.queue.ring_completions(consumer, doorbell);
    }
}

fn deliver(poll: &mut Poll<'_>, size: u32, verdict: Verdict<'_>, stats: &NapiStats) {
    stats.packets.increment();
    stats.bytes.add(size);
    match verdict {
        Verdict::Pass(packet) => poll.receive(packet),
        Verdict::Dropped => stats.xdp_dropped.increment(),
        Verdict::Transmitted => stats.xdp_tx.increment(),
        Verdict::Redirected => stats.xdp_redirected.increment(),
        Verdict::Failed => stats.xdp_failed.increment(),
        Verdict::NoMemory => {
            stats.alloc_failures.increment();
            stats.dropped.increment();
        }
    }
}
