// SPDX-License-Identifier: MIT
//! One direction of a wire: the frames that have been sent and have not yet arrived.

use std::collections::VecDeque;
use std::time::Duration;

use scenic_card::{Time, Wire, MAX_FRAME};

use super::{Fault, WireConfig};

/// Few enough frames to stay in the processor's cache from sender to receiver.
const CAPACITY: usize = 32;

/// How long a frame waits to be overtaken before it goes on regardless.
const LONGEST_DELAY: Duration = Duration::from_millis(1);

#[derive(Clone)]
struct Frame {
    buffer: Box<[u8; MAX_FRAME]>,
    len: usize,
    due: Time,
}

impl Frame {
    fn new() -> Self {
        Self {
            buffer: Box::new([0; MAX_FRAME]),
            len: 0,
            due: Time::default(),
        }
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

#[derive(Default)]
pub struct LinkQueue {
    queue: VecDeque<Frame>,
    /// The last of these is the one lent to the sender.
    spare: Vec<Frame>,
    /// A frame that is waiting to be overtaken, and when it stops waiting.
    delayed: Option<(Frame, Time)>,
    arrived: u64,
}

impl LinkQueue {
    /// The sending end.
    pub fn sender<'a>(&'a mut self, wire_config: &'a mut WireConfig, now: Time) -> LinkSender<'a> {
        LinkSender {
            link_queue: self,
            wire_config,
            now,
        }
    }

    /// Hands every frame that is due to `receiver`, and tells whether there was any.
    pub fn deliver(
        &mut self,
        wire_config: &mut WireConfig,
        now: Time,
        mut receiver: impl FnMut(&[u8]),
    ) -> bool {
        self.drain(now, |frame| {
            wire_config.capture.record(frame);
            receiver(frame);
        })
    }

    /// The same, but with no capture.
    pub fn drain(&mut self, now: Time, mut receiver: impl FnMut(&[u8])) -> bool {
        let overdue = self.delayed.take_if(|(_, until)| *until <= now);
        self.queue.extend(overdue.map(|(frame, _)| frame));
        let count = self.queue.iter().take_while(|it| it.due <= now).count();
        for frame in self.queue.drain(..count) {
            receiver(frame.bytes());
            self.spare.push(frame);
        }
        self.spare.truncate(CAPACITY);
        self.arrived += count as u64;
        count > 0
    }

    /// Loses every frame that is under way.
    pub fn clear(&mut self) {
        self.spare.extend(self.queue.drain(..));
        self.spare.truncate(CAPACITY);
        self.delayed = None;
    }

    /// When the next frame is due that is not due `now`.
    pub fn deadline(&self, now: Time) -> Option<Time> {
        let first = self.queue.front().map(|frame| frame.due);
        let delayed = self.delayed.as_ref().map(|(_, until)| *until);
        first
            .into_iter()
            .chain(delayed)
            .filter(|&due| due > now)
            .min()
    }

    pub fn is_full(&self) -> bool {
        self.queue.len() >= CAPACITY
    }

    /// How many frames have been delivered.
    pub fn arrived(&self) -> u64 {
        self.arrived
    }
}

/// Where frames enter a queue, and meet its faults.
pub struct LinkSender<'a> {
    link_queue: &'a mut LinkQueue,
    wire_config: &'a mut WireConfig,
    now: Time,
}

impl Wire for LinkSender<'_> {
    fn buffer(&mut self) -> Option<&mut [u8; MAX_FRAME]> {
        if self.link_queue.is_full() {
            return None;
        }
        if self.link_queue.spare.is_empty() {
            self.link_queue.spare.push(Frame::new());
        }
        self.link_queue
            .spare
            .last_mut()
            .map(|frame| &mut *frame.buffer)
    }

    fn send(&mut self, len: usize) {
        let (link_queue, faults) = (&mut *self.link_queue, &mut self.wire_config.faults);
        if faults.should_inject(Fault::Loss) {
            return;
        }
        let mut frame = link_queue.spare.pop().expect("a buffer was lent");
        (frame.len, frame.due) = (len, self.now + faults.delay);
        if faults.should_inject(Fault::Corrupt) {
            faults.flip_a_bit(&mut frame.buffer[..len]);
        }
        if faults.should_inject(Fault::Duplicate) {
            link_queue.queue.push_back(frame.clone());
        }
        if let Some((overtaken, _)) = link_queue.delayed.take() {
            link_queue.queue.extend([frame, overtaken]);
        } else if faults.should_inject(Fault::Reorder) {
            link_queue.delayed = Some((frame, self.now + LONGEST_DELAY));
        } else {
            link_queue.queue.push_back(frame);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::{Capture, Faults};

    /// Sends the one-byte frames `0..count`, and returns what arrives by `until`.
    fn carry(fault: Fault, share: &str, seed: u64, count: u8, until: Time) -> Vec<u8> {
        let mut wire_config = WireConfig {
            faults: Faults::new(seed),
            capture: Capture::default(),
        };
        wire_config.faults.set(fault, share.parse().unwrap());
        let (mut link_queue, mut arrived) = (LinkQueue::default(), Vec::new());
        for number in 0..count {
            let mut sender = link_queue.sender(&mut wire_config, Time(0));
            sender.buffer().unwrap()[0] = number;
            sender.send(1);
            link_queue.deliver(&mut wire_config, Time(0), |frame| arrived.extend(frame));
        }
        link_queue.deliver(&mut wire_config, until, |frame| arrived.extend(frame));
        arrived
    }

    #[test]
    fn loss_takes_its_share_and_follows_the_seed() {
        let run = |seed| carry(Fault::Loss, "0.25", seed, 200, Time(0));
        assert!((130..170).contains(&run(1).len()));
        assert!(run(1).is_sorted());
        assert_eq!(run(1), run(1));
        assert_ne!(run(1), run(2));
    }

    #[test]
    fn a_delay_holds_frames_until_they_are_due() {
        let mut wire_config = WireConfig {
            faults: Faults::new(1),
            capture: Capture::default(),
        };
        wire_config.faults.delay = Duration::from_millis(5);
        let (mut link_queue, due) = (LinkQueue::default(), Time(0) + wire_config.faults.delay);
        let mut sender = link_queue.sender(&mut wire_config, Time(0));
        sender.buffer().unwrap();
        sender.send(1);
        assert!(!link_queue.deliver(&mut wire_config, Time(0), |_| {}));
        assert_eq!(link_queue.deadline(Time(0)), Some(due));
        assert!(link_queue.deliver(&mut wire_config, due, |_| {}));
    }

    #[test]
    fn duplicates_follow_their_originals() {
        assert_eq!(carry(Fault::Duplicate, "1", 1, 2, Time(0)), [0, 0, 1, 1]);
    }

    #[test]
    fn corruption_flips_one_bit() {
        let arrived = carry(Fault::Corrupt, "1", 1, 100, Time(0));
        assert_eq!(arrived.len(), 100);
        for (sent, arrived) in (0u8..).zip(arrived) {
            assert_eq!((sent ^ arrived).count_ones(), 1);
        }
    }

    #[test]
    fn a_frame_that_nothing_overtakes_is_only_late() {
        assert_eq!(carry(Fault::Reorder, "1", 1, 3, Time(0)), [1, 0]);
        assert_eq!(
            carry(Fault::Reorder, "1", 1, 3, Time(0) + LONGEST_DELAY),
            [1, 0, 2]
        );
    }
}
