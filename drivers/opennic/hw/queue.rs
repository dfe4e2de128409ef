// SPDX-License-Identifier: GPL-2.0

//! A QDMA queue: its three rings, their doorbells and their contexts.

use super::{
    errors,
    qdma::{self, Shared, BUFFER_SIZE, MAX_RING, MIN_RING},
    Card,
};
use core::marker::PhantomData;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::dma::{self, Buffer};
use scenic_abi::{
    mmio::{Value, Writer},
    opennic::{
        cmac::MAX_FRAME,
        context::{self, Completions, Descriptors, Kind, Operation},
        qdma::{doorbell, Consumer, Producer, COMPLETION_DOORBELL, RX_DOORBELL, TX_DOORBELL},
        ring::{Completion, Status, TxDescriptor},
    },
    Layout,
};

/// The most receive buffers that one frame fills. The card knows nothing of the MTU.
pub(crate) const BUFFERS_PER_FRAME: u32 = (MAX_FRAME as u32).div_ceil(BUFFER_SIZE);
/// Buffers beyond the need of a full completion ring, for those that QDMA has yet to learn of.
const SPARE_BUFFERS: u32 = 32;
/// The most completions in a ring.
pub(crate) const MAX_COMPLETIONS: u32 = MAX_RING / (BUFFERS_PER_FRAME + 1).next_power_of_two();

const TX_CONTEXTS: [Kind; 3] = [Kind::TxSoftware, Kind::TxHardware, Kind::TxCredit];
const RX_CONTEXTS: [Kind; 5] = [
    Kind::RxSoftware,
    Kind::RxHardware,
    Kind::RxCredit,
    Kind::Prefetch,
    Kind::Completion,
];

/// A ring of `T`s. It has one position more than it holds entries.
pub(crate) struct Ring<T> {
    memory: Buffer,
    entries: u32,
    _entry: PhantomData<T>,
}

impl<T: Layout> Ring<T> {
    fn new(card: &Card, entries: u32) -> Result<Self> {
        if !entries.is_power_of_two() || !(MIN_RING..=MAX_RING).contains(&entries) {
            return Err(EINVAL);
        }
        Ok(Self {
            memory: Buffer::contiguous(&card.binding, (entries as usize + 2) * size_of::<T>())?,
            entries,
            _entry: PhantomData,
        })
    }

    pub(crate) fn entries(&self) -> u32 {
        self.entries
    }

    pub(crate) fn positions(&self) -> u32 {
        self.entries + 1
    }

    /// The position `count` after `position`, for a `count` of at most one lap.
    #[inline]
    pub(crate) fn advance(&self, position: u32, count: u32) -> u32 {
        let sum = position + count;
        sum.checked_sub(self.positions()).unwrap_or(sum)
    }

    /// How far `to` lies after `from`.
    pub(crate) fn distance(&self, from: u32, to: u32) -> u32 {
        self.advance(to, self.positions() - from)
    }

    #[inline]
    pub(crate) fn write(&self, position: u32, entry: &T) -> Result {
        self.memory.write(position as usize * size_of::<T>(), entry)
    }

    pub(crate) fn status(&self) -> Result<Status> {
        let offset = self.positions() as usize * size_of::<T>();
        let status = self.memory.read(offset).map(Status::from_bits);
        dma::rmb();
        status
    }

    fn descriptors(&self, card: &Card) -> Result<Descriptors> {
        Ok(Descriptors {
            function: card.port.number(),
            ring_size: qdma::ring_size_index(self.entries),
            address: self.memory.address(0)?,
        })
    }
}

/// Where the next completion of a ring will be.
#[derive(Clone, Copy)]
pub(crate) struct Cursor {
    pub(crate) position: u32,
    colour: bool,
}

impl Cursor {
    pub(crate) const START: Self = Self {
        position: 0,
        colour: true,
    };
}

pub(crate) struct Queue {
    pub(crate) card: Arc<Card>,
    /// Its number within the port.
    pub(crate) index: u8,
    pub(crate) tx: Ring<TxDescriptor>,
    pub(crate) rx: Ring<u64>,
    pub(crate) completions: Ring<u64>,
    /// What the transmit doorbell last said.
    tx_producer: Atomic<u32>,
}

impl Queue {
    /// Allocates the rings for `completions` received frames and `sends` frames to send.
    pub(crate) fn new(card: &Arc<Card>, index: u8, completions: u32, sends: u32) -> Result<Self> {
        let buffers = completions
            .saturating_mul(BUFFERS_PER_FRAME)
            .saturating_add(SPARE_BUFFERS);
        Ok(Self {
            card: card.clone(),
            index,
            tx: Ring::new(card, sends)?,
            rx: Ring::new(card, buffers.checked_next_power_of_two().ok_or(EINVAL)?)?,
            completions: Ring::new(card, completions)?,
            tx_producer: Atomic::new(0),
        })
    }

    /// The receive buffers to keep posted.
    ///
    /// When QDMA drops a frame for want of buffers, the shell still sends its completion, and
    /// nothing tells that from any other. Every later frame would be looked for in the wrong buffer.
    /// So there are buffers enough that the completion ring always fills first, which QDMA reports.
    pub(crate) fn buffers(&self) -> u32 {
        self.completions.entries * BUFFERS_PER_FRAME + SPARE_BUFFERS
    }

    pub(crate) fn vector(&self) -> u16 {
        errors::VECTOR + 1 + u16::from(self.index)
    }

    #[inline]
    pub(crate) fn ring_tx(&self, producer: u32) {
        self.tx_producer.store(producer, Relaxed);
        let value = Producer::default().with_index(producer as u16);
        self.card
            .qdma
            .write(doorbell(self.index, TX_DOORBELL), value);
    }

    pub(crate) fn ring_rx(&self, producer: u32) {
        let value = Producer::default().with_index(producer as u16);
        self.card
            .qdma
            .write(doorbell(self.index, RX_DOORBELL), value);
    }

    /// Frees the completions before `consumer`. `trigger` has the doorbell's other fields.
    pub(crate) fn ring_completions(&self, consumer: u32, trigger: Consumer) {
        let value = trigger.with_index(consumer as u16).with_writes_status(true);
        self.card
            .qdma
            .write(doorbell(self.index, COMPLETION_DOORBELL), value);
    }

    /// Whether the card has read every frame that it was told to send.
    pub(crate) fn has_sent_all(&self) -> Result<bool> {
        Ok(u32::from(self.tx.status()?.consumer()) == self.tx_producer.load(Relaxed))
    }

    /// Takes the completion at `cursor`, if the card has written it.
    #[inline]
    pub(crate) fn next_completion(&self, cursor: &mut Cursor) -> Result<Option<Completion>> {
        let offset = cursor.position as usize * size_of::<Completion>();
        let completion = Completion::from_bits(self.completions.memory.read(offset)?);
        if completion.colour() != cursor.colour {
            return Ok(None);
        }
        dma::rmb();
        cursor.position = self.completions.advance(cursor.position, 1);
        cursor.colour ^= cursor.position == 0;
        Ok(Some(completion))
    }

    fn command(&self, shared: &Shared<'_>, operation: Operation, kinds: &[Kind]) -> Result {
        let queue = self.card.queue(self.index);
        kinds
            .iter()
            .try_for_each(|&kind| shared.command(operation, kind, queue))
    }

    pub(super) fn start_tx(&self, shared: &Shared<'_>) -> Result {
        self.command(shared, Operation::Clear, &TX_CONTEXTS)?;
        let context = self.tx.descriptors(&self.card)?.for_tx();
        shared.write(Kind::TxSoftware, self.card.queue(self.index), context)
    }

    /// Starts with all [buffers](Self::buffers) posted from position 0, and no completion. No frame
    /// may arrive meanwhile, or it could take a buffer without a completion, or the reverse.
    pub(super) fn start_rx(&self, shared: &Shared<'_>) -> Result {
        let (card, queue) = (&self.card, self.card.queue(self.index));
        self.command(shared, Operation::Clear, &RX_CONTEXTS)?;
        self.completions.memory.clear();
        let completions = Completions {
            function: card.port.number(),
            ring_size: qdma::ring_size_index(self.completions.entries),
            address: self.completions.memory.address(0)?,
            vector: self.vector(),
        };
        shared.write(Kind::RxSoftware, queue, self.rx.descriptors(card)?.for_rx())?;
        shared.write(Kind::Prefetch, queue, context::prefetch(0))?;
        shared.write(Kind::Completion, queue, completions.encode())?;
        self.ring_rx(self.buffers());
        Ok(())
    }

    pub(super) fn stop_tx(&self, shared: &Shared<'_>) -> Result {
        self.command(shared, Operation::Invalidate, &[Kind::TxSoftware])?;
        shared.wait_for_fetches(Kind::TxHardware, self.card.queue(self.index))
    }

    pub(super) fn stop_rx(&self, shared: &Shared<'_>) -> Result {
        let kinds = [Kind::RxSoftware, Kind::Prefetch, Kind::Completion];
        self.command(shared, Operation::Invalidate, &kinds)?;
        shared.wait_for_fetches(Kind::RxHardware, self.card.queue(self.index))
    }
}

/// Clears the receive contexts of the card's queue `number`.
pub(super) fn clear_rx(shared: &Shared<'_>, number: u16) -> Result {
    RX_CONTEXTS
        .iter()
        .try_for_each(|&kind| shared.command(Operation::Clear, kind, number))
}
