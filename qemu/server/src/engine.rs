// SPDX-License-Identifier: MIT
//! The thread that runs all cards, and the lock through which other threads reach them.
//!
//! A doorbell is a plain store to shared memory, so only polling finds it. The engine polls
//! without a pause while there is work, and sleeps the longer the longer there has been none. The
//! driver wakes it through a register when an idle Ethernet queue gets a frame (§5.3).

use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use scenic_card::Time;
use vmm_sys_util::eventfd::{EventFd, EFD_NONBLOCK};

use crate::bulk::{self, BulkDetector};
use crate::model::Model;
use crate::os::{self, PollFd};

/// How long a guest gets to answer an RDMA completion before the engine gives up its core. After
/// Ethernet it does so at once, since the guest needs a core and an interrupt to answer.
const SPIN: Duration = Duration::from_micros(100);
/// A sleep lasts this fraction of the idle time so far, which bounds the latency that it adds.
const IDLE_TIME_PER_SLEEP: u32 = 8;
const SHORTEST_SLEEP: Duration = Duration::from_micros(30);
/// For this long after any work, more is likely.
const ACTIVE_PERIOD: Duration = Duration::from_millis(1200);
const LONGEST_SLEEP_WHILE_ACTIVE: Duration = Duration::from_micros(80);
/// The same two without RDMA, where only a queue that is busy has to be polled.
const IDLE_TIME_PER_ETHERNET_SLEEP: u32 = 2;
const SHORTEST_ETHERNET_SLEEP: Duration = Duration::from_micros(200);
/// Each poll can take a core from an emulated guest, which needs about this long for a frame.
const SHORTEST_BATCHING_SLEEP: Duration = Duration::from_micros(500);
/// Sleeping takes longer than a wait like this.
const SHORT_WAIT: Duration = Duration::from_micros(20);
/// This sets what an idle model costs, and how long a doorbell that does not trap can wait.
const LONGEST_SLEEP: Duration = Duration::from_millis(3);
/// The same where only a management datagram can be waiting.
const LONGEST_SLEEP_WITH_WAKE: Duration = Duration::from_millis(10);
/// With no card running there is no doorbell to miss, and all else wakes the engine.
const DORMANT_SLEEP: Duration = Duration::from_secs(1);
/// These carry a frame to the other card's interrupt, whichever of the two is stepped first.
const CATCH_UP_STEPS: usize = 3;
/// The shortest that Linux grants.
const TIME_SLICE: Duration = Duration::from_micros(100);

/// The most urgent doorbell that the engine has to poll for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Polling {
    None,
    /// That of QP1, or of an Ethernet queue that is too busy for its driver to write `WAKE`.
    BusyEthernet,
    /// That of any Ethernet queue, on a card without that register.
    Ethernet,
    /// That of any other send queue.
    Rdma,
}

pub struct Engine {
    model: Mutex<Model>,
    /// How many threads are waiting for `model`. The engine lets them go first.
    waiting: AtomicUsize,
    alarm: EventFd,
    /// Whether it may let a stream of TCP pile up between its steps, and whether it does now.
    may_batch: bool,
    batching: AtomicBool,
    stopping: AtomicBool,
    start: Instant,
}

impl Engine {
    pub fn new(model: Model, may_batch: bool) -> io::Result<Self> {
        Ok(Self {
            model: Mutex::new(model),
            waiting: AtomicUsize::new(0),
            alarm: EventFd::new(EFD_NONBLOCK)?,
            may_batch,
            batching: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            start: Instant::now(),
        })
    }

    /// Runs `action` between two steps, when no DMA is under way.
    pub fn with_lock<T>(&self, action: impl FnOnce(&mut Model, Time) -> T) -> T {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let mut model = self.lock();
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        action(&mut model, self.now())
    }

    /// Ends the engine's sleep, since a visit may have brought work.
    pub fn wake(&self) {
        // This fails only if the counter is full, and then the alarm is ringing already.
        let _ = self.alarm.write(1);
    }

    /// Sends the frame that an idle queue has got, unless it can wait for the next batch. The
    /// caller's thread is running already, and the engine's would have to be scheduled first.
    pub fn send_frame(&self) {
        if self.batching.load(Ordering::Relaxed) {
            return;
        }
        self.catch_up();
        self.wake();
    }

    /// Takes a few steps on the caller's thread, for the doorbells that were rung during a sleep.
    pub fn catch_up(&self) {
        self.with_lock(|model, _| {
            (0..CATCH_UP_STEPS).all(|_| model.step(self.now()).worked);
        });
    }

    pub fn stop(&self) {
        self.stopping.store(true, Ordering::Relaxed);
        self.wake();
    }

    /// Runs the cards until [`Engine::stop`].
    pub fn run(&self) {
        prefer_low_latency();
        let mut poll_fds = Vec::new();
        let (mut last_work, mut spin_until) = (self.now(), self.now());
        let mut bulk = BulkDetector::default();
        while !self.stopping.load(Ordering::Relaxed) {
            // The lock is not fair, and this loop would nearly always win it.
            while self.waiting.load(Ordering::Relaxed) > 0 {
                thread::yield_now();
            }
            let mut model = self.lock();
            let now = self.now();
            let progress = model.step(now);
            if progress.served_rdma {
                spin_until = self.now() + SPIN;
            }
            if progress.worked {
                last_work = self.now();
                if self.batching.load(Ordering::Relaxed) && model.receive_backlog() >= bulk::BACKLOG
                {
                    drop(model);
                    thread::sleep(bulk::BACKLOG_SLEEP);
                }
                continue;
            }
            let polling = model.polling();
            let pause = match polling {
                Polling::None => DORMANT_SLEEP,
                _ if now < spin_until => Duration::ZERO,
                polling => self.pause_after(now.since(last_work), polling),
            };
            let pause = progress
                .deadline
                .map_or(pause, |due| pause.min(due.since(now)));
            let may_batch = self.may_batch
                && matches!(polling, Polling::BusyEthernet | Polling::Ethernet)
                && model.is_back_to_back();
            let batch_sleep = match may_batch {
                true => bulk.update(now, model.segments_sent(), model.take_segmented_flows()),
                false => None,
            };
            self.batching
                .store(batch_sleep.is_some(), Ordering::Relaxed);
            let pause = batch_sleep.unwrap_or(pause);
            if pause < SHORT_WAIT {
                continue;
            }
            model.wire_config.capture.flush();
            poll_fds.clear();
            poll_fds.push(PollFd::new(self.alarm.as_raw_fd(), false));
            poll_fds.extend(model.poll_fds());
            drop(model);

            os::wait(&mut poll_fds, pause);
            if poll_fds[0].is_ready() {
                // Reading silences the alarm; how often it rang is of no interest.
                let _ = self.alarm.read();
            }
        }
        self.lock().wire_config.capture.flush();
    }

    fn pause_after(&self, idle: Duration, polling: Polling) -> Duration {
        match polling {
            Polling::BusyEthernet if idle >= ACTIVE_PERIOD => LONGEST_SLEEP_WITH_WAKE,
            _ if idle >= ACTIVE_PERIOD => LONGEST_SLEEP,
            Polling::Rdma => {
                (idle / IDLE_TIME_PER_SLEEP).clamp(SHORTEST_SLEEP, LONGEST_SLEEP_WHILE_ACTIVE)
            }
            Polling::Ethernet | Polling::BusyEthernet | Polling::None => {
                let shortest = match self.may_batch {
                    true => SHORTEST_BATCHING_SLEEP,
                    false => SHORTEST_ETHERNET_SLEEP,
                };
                (idle / IDLE_TIME_PER_ETHERNET_SLEEP).clamp(shortest, LONGEST_SLEEP)
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, Model> {
        self.model.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Time {
        Time::default() + self.start.elapsed()
    }
}

/// Lets the calling thread run soon after it wakes, even when guests keep every core busy.
pub fn prefer_low_latency() {
    if let Err(error) = os::prefer_low_latency(TIME_SLICE) {
        log::debug!("the scheduler keeps its default latency: {error}");
    }
}
