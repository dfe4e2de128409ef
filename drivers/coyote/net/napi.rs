// SPDX-License-Identifier: GPL-2.0

//! What the channel does in NAPI.

use super::{
    fault::{Fault, Sign},
    rx::Receiver,
    session::Session,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Relaxed},
        Arc,
    },
    time::{Delta, Instant, Monotonic},
};
use kext::net::napi::{Handler, Poll};

/// When to look for the end of a transfer. It doubles for as long as nothing moves.
pub(super) const FOLLOW_UP: Delta = Delta::from_micros(20);
/// Makes about 10 ms.
const MAX_DOUBLINGS: u32 = 9;
const HEARTBEAT: Delta = Delta::from_secs(1);
/// How long the ring's index may differ from the count of frames while no frame is taken.
const OUT_OF_STEP_TIMEOUT: Delta = Delta::from_secs(3);

pub(crate) struct PortNapi {
    session: Arc<Session>,
    receiver: Receiver,
    /// The count of finished reads up to which packets have been freed.
    reaped: u32,
    /// Polls in a row that waited for a transfer and found nothing.
    idle_polls: u32,
    /// Since when a frame has been on its way, and which one was next at that time.
    awaited: Option<(Instant<Monotonic>, u32)>,
    out_of_step: bool,
}

impl PortNapi {
    pub(super) fn new(session: Arc<Session>) -> Self {
        let done = session.origin.done;
        Self {
            receiver: Receiver::new(&session),
            session,
            reaped: done.reads,
            idle_polls: 0,
            awaited: None,
            out_of_step: false,
        }
    }

    fn unreaped(&self) -> u32 {
        self.session.posted.load(Acquire).wrapping_sub(self.reaped)
    }

    fn reap_sent(&mut self, poll: &mut Poll<'_>, reads: u32) -> Result<u32, Fault> {
        let sent = reads.wrapping_sub(self.reaped);
        if sent > self.unreaped() {
            return Err(Fault::Count);
        }
        // The card can finish a packet before the ring has taken it over.
        let count = sent.min(poll.reapable());
        if count > 0 {
            let woke = poll.reap_sent(count).map_err(|_| Fault::Count)?;
            self.session.port.stats.tx_wakes.add(woke);
            self.reaped = self.reaped.wrapping_add(count);
        }
        Ok(count)
    }

    /// Whether the card has given a slot to a frame that has not been seen yet.
    ///
    /// If that lasts, a write waits for data that the SCU has lost, or went uncounted.
    fn awaits_frame(&mut self) -> bool {
        let next = self.receiver.next;
        let awaits = self.session.unfinished_writes(next) > 0;
        match self.awaited {
            Some((since, before)) if awaits && before == next => {
                self.out_of_step = since.elapsed() > OUT_OF_STEP_TIMEOUT;
            }
            _ => self.awaited = awaits.then(|| (Instant::now(), next)),
        }
        awaits
    }

    fn serve(&mut self, poll: &mut Poll<'_>) -> Result<u32, Fault> {
        let card = &self.session.port.card;
        // Before the counts are read, so that whatever they miss interrupts again.
        if poll.budget() > 0 {
            card.serve_interrupts()
                .map_err(|fault| Fault::Stray(fault.address))?;
        }
        let done = card.vfpga().completions().map_err(|_| Fault::Dead)?;
        if self.out_of_step {
            return Err(Fault::LostStep(Sign::UnfinishedWrite));
        }
        let sent = self.reap_sent(poll, done.reads)?;
        let received = self.receiver.receive(&self.session, poll, done.writes)?;
        if sent > 0 || received > 0 {
            self.idle_polls = 0;
        }
        Ok(received)
    }
}

impl Handler for PortNapi {
    fn poll(&mut self, poll: &mut Poll<'_>) -> u32 {
        if self.session.port.failed.load(Relaxed) {
            return 0;
        }
        self.serve(poll).unwrap_or_else(|fault| {
            // Netpoll may run where work cannot be scheduled. The next true poll finds the fault.
            if poll.budget() > 0 {
                let port = &self.session.port;
                dev_err!(port.card.device(), "stopping the interface: {}\n", fault);
                let lost_step = matches!(fault, Fault::LostStep(_));
                port.stats.rx_lost_step.add(lost_step);
                port.failed.store(true, Relaxed);
                poll.device().schedule_work();
            }
            0
        })
    }

    fn rearm(&mut self) {
        if self.session.port.failed.load(Relaxed) {
            return;
        }
        self.session.heartbeat.start(HEARTBEAT);
        // A frame's interrupt can come before the frame, and then no other follows.
        if self.awaits_frame() || self.unreaped() > 0 {
            let delay = Delta::from_nanos(FOLLOW_UP.as_nanos() << self.idle_polls);
            self.session.follow_up.start(delay);
            self.idle_polls = MAX_DOUBLINGS.min(self.idle_polls + 1);
        }
    }
}
