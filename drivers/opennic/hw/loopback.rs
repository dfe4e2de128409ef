// SPDX-License-Identifier: GPL-2.0

//! A port that receives what it sends, on a queue that is polled and that the stack never sees.

use super::{
    datapath,
    mac::{self, Mode},
    qdma::{BUFFER_SIZE, MIN_RING},
    queue::{Cursor, Queue},
    steering::{self, Steering},
    wait, Card,
};
use core::slice;
use kernel::{page::PAGE_SIZE, prelude::*, sync::Arc, time::Delta};
use kext::{
    dma::Buffer,
    error::{EBADMSG, EPROTO},
};
use scenic_abi::opennic::{
    cmac::{ALWAYS_ACCEPTED_FRAME, FCS_SIZE, MAX_FRAME},
    context::Trigger,
    qdma::Consumer,
    ring::{TxDescriptor, ERROR_RING_FULL},
};

/// Lengths here leave out the FCS.
pub(crate) const SHORTEST: u16 = 60;
pub(crate) const ALWAYS_ACCEPTED: u16 = ALWAYS_ACCEPTED_FRAME - FCS_SIZE;
/// The most frames to send before receiving them.
pub(crate) const BURST: usize = MIN_RING as usize / 2;

/// The transceivers also put these frames on the wire. No bridge forwards one whose destination is
/// its source, and the EtherType is the one for local experiments.
const HEADER: [u8; 14] = [2, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0x88, 0xb5];

const POLL_INTERVAL: Delta = Delta::from_micros(100);
const TIMEOUT: Delta = Delta::from_secs(2);

/// Waits until `check` gives a value. `what` is the message if it never does.
pub(crate) fn wait_for<T>(
    card: &Card,
    what: &str,
    check: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let outcome = wait::poll(check, Option::is_some, POLL_INTERVAL, TIMEOUT);
    outcome
        .and_then(|value| value.ok_or(ETIMEDOUT))
        .inspect_err(|_| {
            dev_err!(card.device(), "loopback: {}\n", what);
        })
}

/// Every frame is a prefix of this.
fn pattern() -> Result<KVec<u8>> {
    let mut bytes = KVec::with_capacity(MAX_FRAME.into(), GFP_KERNEL)?;
    bytes.extend_from_slice(&HEADER, GFP_KERNEL)?;
    for offset in HEADER.len() as u32..MAX_FRAME.into() {
        // The top bits of a multiplicative hash, so that no shift of the data looks the same.
        bytes.push((offset.wrapping_mul(0x9e37_79b1) >> 24) as u8, GFP_KERNEL)?;
    }
    Ok(bytes)
}

/// Dropping it stops the port.
pub(crate) struct Loopback {
    queue: Arc<Queue>,
    pattern: KVec<u8>,
    /// The pattern, for the card.
    frame: Buffer,
    /// A page for each position of the receive ring.
    buffers: Buffer,
    /// Room for what one buffer holds.
    received: KVec<u8>,
    tx_producer: u32,
    rx_consumer: u32,
    cursor: Cursor,
}

impl Loopback {
    /// Starts a port that is stopped, on its queue `index`.
    pub(crate) fn start(card: &Arc<Card>, index: u8) -> Result<Self> {
        let (queue, pattern) = (Queue::new(card, index, MIN_RING, MIN_RING)?, pattern()?);
        let frame = Buffer::contiguous(&card.binding, pattern.len())?;
        frame.write_bytes(0, &pattern)?;
        let buffers = Buffer::new(&card.binding, queue.rx.positions() as usize * PAGE_SIZE)?;
        for (position, address) in (0..).zip(buffers.addresses()) {
            queue.rx.write(position, &address)?;
        }
        let received = KVec::from_elem(0, BUFFER_SIZE as usize, GFP_KERNEL)?;
        let queue = Arc::new(queue, GFP_KERNEL)?;
        datapath::start(
            card,
            Mode {
                rs_fec: true,
                loopback: true,
            },
        )?;
        let this = Self {
            queue,
            pattern,
            frame,
            buffers,
            received,
            tx_producer: 0,
            rx_consumer: 0,
            cursor: Cursor::START,
        };
        datapath::start_queues(card, slice::from_ref(&this.queue))?;
        let is_up = || Ok(mac::is_up(card).then_some(()));
        wait_for(card, "the port does not align on its own signal", is_up)?;
        steering::steer_all(card, index);
        Ok(this)
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    /// Sends up to [`BURST`] frames with one doorbell, and waits until the card has read them.
    pub(crate) fn send(&mut self, lengths: &[u16]) -> Result {
        let queue = &self.queue;
        for &length in lengths {
            let descriptor = TxDescriptor::new(self.frame.address(0)?, length);
            queue.tx.write(self.tx_producer, &descriptor)?;
            self.tx_producer = queue.tx.advance(self.tx_producer, 1);
        }
        queue.ring_tx(self.tx_producer);
        let has_sent = || Ok(queue.has_sent_all()?.then_some(()));
        wait_for(&queue.card, "the card does not take the frames", has_sent)
    }

    /// Waits for a completion, and returns its length.
    fn take_completion(&mut self) -> Result<u16> {
        let (queue, card) = (&self.queue, &self.queue.card);
        let next = || queue.next_completion(&mut self.cursor);
        let completion = wait_for(card, "a frame does not come back", next)?;
        let length = completion.length();
        if completion.error() || length > MAX_FRAME {
            dev_err!(
                card.device(),
                "loopback: a bad completion, for {} bytes\n",
                length
            );
            return Err(EPROTO);
        }
        Ok(length)
    }

    /// Waits for a frame of `length`, and checks its bytes.
    fn receive(&mut self, length: u16) -> Result {
        let received = self.take_completion()?;
        let (queue, card) = (&self.queue, &self.queue.card);
        if received != length {
            dev_err!(
                card.device(),
                "loopback: sent {} bytes, and received {}\n",
                length,
                received
            );
            return Err(EBADMSG);
        }
        let expected = self.pattern.get(..length.into()).ok_or(EINVAL)?;
        for expected in expected.chunks(BUFFER_SIZE as usize) {
            let offset = self.rx_consumer as usize * PAGE_SIZE;
            // Whole words are copied faster.
            let received = &mut self.received[..expected.len().next_multiple_of(size_of::<u64>())];
            self.buffers.read_bytes(offset, received)?;
            if !received.starts_with(expected) {
                dev_err!(
                    card.device(),
                    "loopback: a frame of {} bytes is damaged\n",
                    length
                );
                return Err(EBADMSG);
            }
            received.fill(0);
            self.buffers.write_bytes(offset, received)?;
            self.rx_consumer = queue.rx.advance(self.rx_consumer, 1);
        }
        Ok(())
    }

    /// Gives the card back what [`Loopback::receive`] has used. With `arm`, the next frame interrupts.
    pub(crate) fn release(&self, arm: bool) {
        let queue = &self.queue;
        let trigger = Consumer::default().with_trigger(Trigger::Every.raw());
        queue.ring_rx(queue.rx.advance(self.rx_consumer, queue.buffers()));
        queue.ring_completions(self.cursor.position, trigger.with_armed(arm));
    }

    /// Sends up to [`BURST`] frames back to back, and expects each of them to return.
    pub(crate) fn exchange(&mut self, lengths: &[u16]) -> Result {
        self.send(lengths)?;
        lengths
            .iter()
            .try_for_each(|&length| self.receive(length))?;
        self.release(false);
        Ok(())
    }

    /// Overflows the completion ring, and then restarts the queue as the interface would.
    pub(crate) fn overflow(&mut self) -> Result {
        for _ in 0..=self.queue.completions.entries() as usize / BURST {
            self.send(&[ALWAYS_ACCEPTED; BURST])?;
        }
        let queue = &self.queue;
        let is_full = || Ok((queue.completions.status()?.error() == ERROR_RING_FULL).then_some(()));
        wait_for(
            &queue.card,
            "a full completion ring is not reported",
            is_full,
        )?;
        let steering = Steering {
            key: [0; steering::KEY_SIZE],
            table: [queue.index; steering::TABLE_SIZE],
        };
        datapath::restart_rx(queue, &steering)?;
        self.buffers.clear();
        (self.rx_consumer, self.cursor) = (0, Cursor::START);
        Ok(())
    }

    /// Sends a frame, and gives the length with which it returns, unless the MAC refuses it.
    pub(super) fn try_length(&mut self, length: u16) -> Result<Option<u16>> {
        let card = self.queue.card.clone();
        let had_bad_frame = mac::has_dropped_bad_frame(&card);
        self.send(&[length])?;
        let has_returned = wait_for(&card, "a frame neither returns nor is refused", || {
            let mut ahead = self.cursor;
            let has_returned = self.queue.next_completion(&mut ahead)?.is_some();
            let is_refused = !had_bad_frame && mac::has_dropped_bad_frame(&card);
            Ok((has_returned || is_refused).then_some(has_returned))
        })?;
        if !has_returned {
            return Ok(None);
        }
        let length = self.take_completion()?;
        let buffers = u32::from(length).div_ceil(BUFFER_SIZE);
        self.rx_consumer = self.queue.rx.advance(self.rx_consumer, buffers);
        self.release(false);
        Ok(Some(length))
    }
}

impl Drop for Loopback {
    fn drop(&mut self) {
        datapath::stop(&self.queue.card, slice::from_ref(&self.queue), false);
    }
}
