// SPDX-License-Identifier: MIT

//! The SCU's receive side (`vfpga_top.svh`). It writes each frame to the next slot of a ring, and
//! checks neither that the slot is free nor that the frame fits.
//!
//! A frame's length and its data wait in separate FIFOs, and so do a write and its data. If one side
//! of a pair loses something, all that follows is paired wrongly.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use scenic_card::{Progress, Time, MAX_FRAME};

use super::interrupts::{Cause, Interrupts};
use super::mmu::{Step, Transfer};
use super::stream::Stream;
use super::Services;
use crate::bitstream::{ScuVersion, BEAT, LENGTH_BITS};
use crate::env::Env;
use crate::violation::Direction;
use crate::word::field;
use crate::xdma::Channel;

/// The depth of the FIFO for data, and of that for lengths.
const FIFO_DEPTH: usize = 2048;
const HEADER_SIZE: usize = size_of::<u32>();
const FILLED: u32 = 1 << 31;
const LENGTH_SHIFT: u32 = 3;
const NOTIFICATION: u32 = 6;
const NANOSECONDS_PER_CLOCK: u64 = 4;

pub struct Settings {
    pub context: usize,
    pub base: u64,
    pub stride: u64,
    pub slots: u64,
    pub frames_unannounced: u32,
    pub idle_clocks: u32,
}

/// A write on its way to the host.
struct Slot {
    /// A header and its frame, unless the stream is out of step.
    bytes: Vec<u8>,
    /// How many of them have left the stream.
    taken: usize,
    transfer: Transfer,
    /// The parts that have their DMA address and have not yet landed.
    in_flight: Vec<(u64, Range<usize>)>,
    /// Set once all parts are in flight.
    lands: Option<Time>,
}

#[derive(Default)]
pub struct Receiver {
    version: ScuVersion,
    frames: Stream,
    lengths: VecDeque<usize>,
    /// The writes that the SCU has asked for, and that wait for their data.
    writes: VecDeque<Transfer>,
    /// That data.
    outgoing: Stream,
    slot: Option<Slot>,
    producer: u64,
    unannounced: u32,
    timer: IdleTimer,
}

impl Receiver {
    pub fn new(version: ScuVersion) -> Self {
        Self {
            version,
            ..Self::default()
        }
    }

    /// The producer index has no reset. The idle time is 0, so the timer expires at once.
    pub fn reset(&mut self, interrupts: &mut Interrupts) {
        *self = Self {
            producer: self.producer,
            ..Self::new(self.version)
        };
        self.timer.expired_in_lap = Some(0);
        notify(interrupts, 0);
    }

    pub fn producer(&self) -> u64 {
        self.producer
    }

    pub fn has_room(&self) -> bool {
        self.lengths.len() < FIFO_DEPTH && self.frames.beats() + MAX_FRAME / BEAT <= FIFO_DEPTH
    }

    /// The virtual addresses of the write that has left the MMU and not yet landed.
    pub fn write_in_flight(&self) -> Option<Range<u64>> {
        let slot = self.slot.as_ref()?;
        slot.lands.map(|_| slot.transfer.addresses())
    }

    pub fn accept(&mut self, frame: &[u8]) {
        if !frame.is_empty() {
            self.frames.push(frame);
            self.lengths.push_back(frame.len());
        }
    }

    pub fn run(&mut self, settings: &Settings, services: &mut Services, env: &mut Env) -> Progress {
        let mut worked = false;
        while self.step(settings, services, env) {
            worked = true;
        }
        if self.timer.expires(env.now, settings.idle_clocks) {
            notify(&mut services.interrupts, settings.context);
        }
        let lands = self.slot.as_ref().and_then(|slot| slot.lands);
        let lands = lands.filter(|&time| time > env.now);
        Progress {
            worked,
            deadline: Time::earlier(lands, self.timer.deadline(env.now, settings.idle_clocks)),
            ..Progress::default()
        }
    }

    fn step(&mut self, settings: &Settings, services: &mut Services, env: &mut Env) -> bool {
        let Some(slot) = &mut self.slot else {
            return self.start_write(env)
                || (!env.fault_injection.receive_stalled && self.release(settings, services, env));
        };
        if let Some(lands) = slot.lands {
            if lands > env.now || !env.can_move(Channel::HostStreams, Direction::Write) {
                return false;
            }
            for (address, part) in slot.in_flight.drain(..) {
                env.write(Channel::HostStreams, address, &slot.bytes[part]);
            }
            env.counters.frames_written += 1;
            services
                .completions
                .complete(Direction::Write, slot.transfer.context, env);
            self.slot = None;
            return true;
        }
        match services
            .mmu
            .advance(&mut slot.transfer, &mut services.interrupts, env)
        {
            Step::Wait => return false,
            Step::Move(address, part) => {
                let end = part.end.min(slot.bytes.len());
                self.outgoing
                    .discard(end.div_ceil(BEAT) - slot.taken.div_ceil(BEAT));
                slot.issue(address, slot.taken..end, env);
                slot.taken = end;
            }
            // Only the request is dropped. Its data is left for the next one.
            Step::Dropped => self.slot = None,
            Step::Done => {
                slot.lands = Some(env.now + env.fault_injection.payload_delay);
                self.timer = IdleTimer::starting(env.now);
            }
        }
        true
    }

    fn start_write(&mut self, env: &Env) -> bool {
        let end = env.fault_injection.write_end;
        let data = |write: &Transfer| self.outgoing.peek_write(write.size(), end);
        let Some(mut bytes) = self.writes.front().and_then(data) else {
            return false;
        };
        // Of the three bytes that the header pushes into a further beat, the SCU marks only one.
        if env.fault_injection.short_tails && bytes.len() > BEAT && bytes.len() % BEAT == 3 {
            bytes.truncate(bytes.len() - 2);
        }
        self.slot = self.writes.pop_front().map(|transfer| Slot {
            bytes,
            taken: 0,
            transfer,
            in_flight: Vec::new(),
            lands: None,
        });
        true
    }

    /// Takes the next length and the next data from the FIFOs.
    fn next_frame(&mut self) -> Option<(usize, Vec<u8>)> {
        let frame = self.frames.pop()?;
        if self.version == ScuVersion::Original {
            // Its ready signal is a register, which it clears one state after the last beat if the
            // header has pushed bytes into a further one, and otherwise two states after.
            let spills = (frame.len() - 1) % BEAT >= BEAT - HEADER_SIZE;
            self.frames.discard(if spills { 1 } else { 2 });
        }
        Some((self.lengths.pop_front()?, frame))
    }

    /// Gives the next frame its slot. All of this happens before any byte of it moves.
    fn release(&mut self, settings: &Settings, services: &mut Services, env: &mut Env) -> bool {
        let Some((len, frame)) = self.next_frame() else {
            return false;
        };
        let reported = env.fault_injection.reported_length(len);
        let header = FILLED | ((field(reported.into(), 0, LENGTH_BITS) as u32) << LENGTH_SHIFT);
        self.outgoing
            .push(&[&header.to_le_bytes(), &frame[..]].concat());

        // The base counts as it is now, even if the host has zeroed it since the frame came in.
        let offset = self.producer.wrapping_mul(settings.stride);
        let address = settings.base.wrapping_add(offset);
        let (context, len) = (settings.context, HEADER_SIZE + len);
        self.writes
            .push_back(Transfer::new(Direction::Write, context, address, len));

        // Both tests are for equality, so a limit that is set below the count is never met.
        self.producer += 1;
        if self.producer == settings.slots {
            self.producer = 0;
        }
        if self.unannounced == settings.frames_unannounced {
            self.unannounced = 0;
            notify(&mut services.interrupts, settings.context);
        } else {
            self.unannounced = self.unannounced.wrapping_add(1);
        }
        true
    }
}

impl Slot {
    fn issue(&mut self, address: u64, part: Range<usize>, env: &mut Env) {
        let mut old = [0; HEADER_SIZE];
        if part.start == 0 && env.host.peek(address, &mut old).is_ok() {
            env.counters.overwritten += u64::from(u32::from_le_bytes(old) & FILLED != 0);
        }
        let prompt_end = match env.fault_injection.payload_delay.is_zero() {
            true => part.end,
            false => HEADER_SIZE.clamp(part.start, part.end),
        };
        let (prompt, late) = (part.start..prompt_end, prompt_end..part.end);
        if !late.is_empty() {
            self.in_flight.push((address + prompt.len() as u64, late));
        }
        if !prompt.is_empty() {
            env.write(Channel::HostStreams, address, &self.bytes[prompt]);
        }
    }
}

fn notify(interrupts: &mut Interrupts, context: usize) {
    let value = NOTIFICATION;
    interrupts.raise(Cause::Notification { context, value });
}

/// Counts the clocks since the last frame in 32 bits, and expires once in each lap of them.
#[derive(Default)]
struct IdleTimer {
    /// `None` until the model has first been told the time.
    start: Option<Time>,
    expired_in_lap: Option<u64>,
}

impl IdleTimer {
    fn starting(now: Time) -> Self {
        Self {
            start: Some(now),
            expired_in_lap: None,
        }
    }

    fn expires(&mut self, now: Time, limit: u32) -> bool {
        let clocks = clocks_between(*self.start.get_or_insert(now), now);
        let lap = Some(clocks >> u32::BITS);
        let expires = clocks as u32 >= limit && self.expired_in_lap != lap;
        if expires {
            self.expired_in_lap = lap;
        }
        expires
    }

    fn deadline(&self, now: Time, limit: u32) -> Option<Time> {
        let lap = clocks_between(self.start?, now) >> u32::BITS;
        let lap = lap + u64::from(self.expired_in_lap == Some(lap));
        let clocks = (lap << u32::BITS) + u64::from(limit);
        Some(self.start? + Duration::from_nanos(clocks * NANOSECONDS_PER_CLOCK))
    }
}

fn clocks_between(start: Time, end: Time) -> u64 {
    end.since(start).as_nanos() as u64 / NANOSECONDS_PER_CLOCK
}
