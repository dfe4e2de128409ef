// SPDX-License-Identifier: GPL-2.0 OR MIT

//! QDMA's contexts, which a [`Command`](super::qdma::Command) moves through the data registers.

use crate::mmio::{fields, Value};

/// A context as the data registers hold it.
pub type Words = [u32; 8];

codes! {
    /// What a command does.
    pub enum Operation: u8 {
        /// Zeroes the context.
        Clear = 0,
        /// Copies the data registers to it.
        Write = 1,
        /// Copies it to the data registers.
        Read = 2,
        /// Takes it out of use.
        Invalidate = 3,
    }
}

codes! {
    /// Which context a command is about.
    pub enum Kind: u8 {
        /// The [`Descriptors`] of a receive queue.
        RxSoftware = 0,
        /// The [`Descriptors`] of a transmit queue.
        TxSoftware = 1,
        /// The [`Progress`] of a receive queue.
        RxHardware = 2,
        /// The [`Progress`] of a transmit queue.
        TxHardware = 3,
        /// The descriptors that a receive queue may fetch.
        RxCredit = 4,
        /// The same for a transmit queue.
        TxCredit = 5,
        /// See [`Completions`].
        Completion = 6,
        /// See [`prefetch`].
        Prefetch = 7,
        /// See [`function_map`].
        FunctionMap = 12,
    }
}

codes! {
    /// When a ring of completions interrupts.
    pub enum Trigger: u8 {
        /// At each completion.
        Every = 1,
        /// When its timer ends, or its count is reached.
        TimerOrCount = 5,
    }
}

fields! {
    /// The first two words of [`Descriptors`].
    pub struct DescriptorControl: u64 {
        /// The function that owns the queue.
        function / with_function: u8 = 17..=24,
        /// The queue runs.
        enabled / with_enabled: bool = 32,
        /// Descriptors are fetched only as the engine asks for them.
        fetches_on_credit / with_fetches_on_credit: bool = 33,
        /// The status is written when the ring becomes empty.
        status_when_empty / with_status_when_empty: bool = 34,
        /// It is also written at intervals.
        status_at_intervals / with_status_at_intervals: bool = 35,
        /// An index into the table of ring sizes.
        ring_size / with_ring_size: u8 = 44..=47,
        /// A descriptor has 8 << *n* bytes.
        descriptor_size / with_descriptor_size: u8 = 48..=49,
        /// The status is written at all.
        writes_status / with_writes_status: bool = 52,
    }
}

fields! {
    /// The first two words of what the core keeps about a ring of descriptors.
    pub struct Progress: u64 {
        /// The position of the next descriptor to fetch.
        consumer: u16 = 0..=15,
        /// The reads of descriptors that are outstanding.
        fetches: u8 = 43..=46,
    }
}

impl Progress {
    /// Decodes the context.
    pub fn from_words(words: Words) -> Self {
        Self(u64::from(words[0]) | (u64::from(words[1]) << 32))
    }
}

fields! {
    /// The first two words of [`prefetch`].
    pub struct PrefetchControl: u64 {
        /// An index into the table of buffer sizes.
        buffer_size / with_buffer_size: u8 = 1..=4,
        /// Descriptors are fetched ahead of the frames.
        prefetches / with_prefetches: bool = 27,
        /// The context is in use.
        valid / with_valid: bool = 45,
    }
}

fields! {
    /// The first word of [`Completions`].
    pub struct CompletionControl: u32 {
        /// The trigger writes the ring's status.
        writes_status / with_writes_status: bool = 0,
        /// A [`Trigger`].
        trigger / with_trigger: u8 = 2..=4,
        /// The function that owns the queue.
        function / with_function: u8 = 5..=12,
        /// The colour of the next entry.
        colour / with_colour: bool = 27,
        /// An index into the table of ring sizes.
        ring_size / with_ring_size: u8 = 28..=31,
    }
}

fields! {
    /// Its fourth and fifth word.
    pub struct CompletionState: u64 {
        /// The context is in use. An error clears this.
        valid / with_valid: bool = 28,
        /// The doorbell sets the trigger and the interrupt too, and not only the index.
        full_update / with_full_update: bool = 33,
        /// The MSI-X vector.
        vector / with_vector: u16 = 36..=46,
        /// The completions are those of a receive queue.
        receives / with_receives: bool = 50,
    }
}

/// Two words from one value, the low one first.
fn halves(value: impl Value) -> [u32; 2] {
    [value.bits(), value.bits() >> 32].map(u32::from_bits)
}

/// The queues of a function: `count` from `first`.
pub fn function_map(first: u16, count: u16) -> Words {
    [first.into(), count.into(), 0, 0, 0, 0, 0, 0]
}

/// A receive queue whose buffers have the size at this index of the table.
pub fn prefetch(buffer_size: u8) -> Words {
    let control = PrefetchControl::default()
        .with_buffer_size(buffer_size)
        .with_prefetches(true)
        .with_valid(true);
    let [low, high] = halves(control);
    [low, high, 0, 0, 0, 0, 0, 0]
}

/// An empty ring of descriptors, which never interrupts.
pub struct Descriptors {
    /// The function that owns it.
    pub function: u8,
    /// An index into the table of ring sizes.
    pub ring_size: u8,
    /// Its DMA address, at the start of a page.
    pub address: u64,
}

impl Descriptors {
    /// The context of a transmit queue.
    pub fn for_tx(&self) -> Words {
        self.encode(
            DescriptorControl::default()
                .with_status_when_empty(true)
                .with_status_at_intervals(true)
                .with_descriptor_size(1),
        )
    }

    /// The context of a receive queue.
    pub fn for_rx(&self) -> Words {
        self.encode(DescriptorControl::default().with_fetches_on_credit(true))
    }

    fn encode(&self, control: DescriptorControl) -> Words {
        let control = control
            .with_function(self.function)
            .with_enabled(true)
            .with_ring_size(self.ring_size)
            .with_writes_status(true);
        let ([a, b], [c, d]) = (halves(control), halves(self.address));
        [a, b, c, d, 0, 0, 0, 0]
    }
}

/// An empty ring of 8-byte completions, which does not interrupt before its doorbell arms it.
pub struct Completions {
    /// The function that owns it.
    pub function: u8,
    /// An index into the table of ring sizes.
    pub ring_size: u8,
    /// Its DMA address, at the start of a page.
    pub address: u64,
    /// Its MSI-X vector.
    pub vector: u16,
}

impl Completions {
    /// The context.
    pub fn encode(&self) -> Words {
        let control = CompletionControl::default()
            .with_writes_status(true)
            .with_trigger(Trigger::Every.raw())
            .with_function(self.function)
            .with_colour(true)
            .with_ring_size(self.ring_size);
        let state = CompletionState::default()
            .with_valid(true)
            .with_full_update(true)
            .with_receives(true)
            .with_vector(self.vector);
        let ([b, c], [d, e]) = (halves(self.address >> 6), halves(state));
        [control.0, b, c, d, e, 0, 0, 0]
    }
}
