// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The registers of QDMA 4.0 and 5.0, as AMD's guide PG302 describes them. All but the doorbells
//! are shared by the card's functions.
//!
//! In that guide, transmitting is H2C (host to card) and receiving is C2H.

use crate::mmio::{block, fields, Array, ReadOnly, ReadWrite, Register, Value, WriteOnly};

/// Its BAR.
pub const BAR: u8 = 0;
/// The least size of that BAR.
pub const BAR_SIZE: u64 = 128 << 10;
/// The value of [`Id::core`].
pub const CORE_ID: u16 = 0x1fd3;
/// The entries in each table that contexts name by index.
pub const TABLE_SIZE: usize = 16;
/// The clocks of the shell's 250 MHz in a microsecond.
pub const CLOCKS_PER_MICROSECOND: u32 = 250;

block! {
    /// The start of the BAR.
    pub enum Qdma: [u32; 128 << 10]
}

block! {
    /// The doorbells of one queue. [`doorbell`] places them.
    pub enum Doorbells: [u32; 16]
}

fields! {
    /// What the BAR is.
    pub struct Id: u32 {
        /// [`CORE_ID`].
        core: u16 = 16..=31,
    }
}

fields! {
    /// The engines that the core was built with, beside those for streams.
    pub struct Engines: u32 {
        /// A bit for each that copies to the card's memory.
        memory_to_card: u8 = 0..=3,
        /// A bit for each that copies from it.
        memory_to_host: u8 = 8..=11,
    }
}

fields! {
    /// The size of the core.
    pub struct Capacity: u32 {
        /// The queues that the functions share.
        queues: u16 = 0..=11,
    }
}

fields! {
    /// The version of the core.
    pub struct Version: u32 {
        /// Which generation it is. See [`Version::major`].
        generation: u8 = 20..=23,
        /// Which release of Vivado made it, counted within the generation.
        vivado: u8 = 24..=27,
        /// Zero for the soft core, and otherwise the kind of hard one.
        hard_core: u8 = 28..=31,
    }
}

impl Version {
    /// The major number of a soft core.
    pub fn major(self) -> Option<u8> {
        (self.hard_core() == 0 && self.generation() <= 2).then(|| 3 + self.generation())
    }
}

fields! {
    /// How descriptors are fetched.
    pub struct Fetch: u32 {
        /// A busy queue writes its status after each 4 << *n* descriptors.
        writeback_interval / with_writeback_interval: u8 = 0..=2,
        /// The base-2 logarithm of the most descriptors in one read.
        burst_log2 / with_burst_log2: u8 = 3..=5,
    }
}

fields! {
    /// The size of a buffer in the core.
    pub struct Depth: u32 {
        /// Its entries.
        entries: u8 = 0..=7,
    }
}

fields! {
    /// How many receive queues share the cache of descriptors.
    pub struct PrefetchQueues: u32 {
        /// The most that may prefetch.
        limit / with_limit: u16 = 0..=15,
        /// The number at which idle ones are evicted.
        evict_at / with_evict_at: u16 = 16..=31,
    }
}

fields! {
    /// More settings of that cache.
    pub struct PrefetchControl: u32 {
        /// Credits for descriptors are served in order, and not merged.
        fence / with_fence: bool = 31,
    }
}

fields! {
    /// How completions are gathered into one write.
    pub struct CompletionBuffer: u32 {
        /// The ticks for which one may wait.
        ticks / with_ticks: u16 = 2..=13,
        /// The clocks in a tick.
        tick_clocks / with_tick_clocks: u16 = 14..=25,
        /// The entries of the buffer that are used.
        entries / with_entries: u8 = 26..=31,
    }
}

fields! {
    /// The limit on what the transmit engine reads ahead.
    pub struct Throttle: u32 {
        /// The bytes that may be outstanding.
        bytes / with_bytes: u32 = 0..=17,
        /// That limit applies.
        limits_bytes / with_limits_bytes: bool = 18,
    }
}

fields! {
    /// The card's one error interrupt.
    pub struct ErrorInterrupt: u32 {
        /// The function that gets it.
        function / with_function: u16 = 0..=11,
        /// Its MSI-X vector there.
        vector / with_vector: u16 = 12..=22,
        /// It may fire. Firing clears this.
        armed / with_armed: bool = 24,
    }
}

fields! {
    /// An operation on a [context](super::context).
    pub struct Command: u32 {
        /// The last one has not finished.
        busy: bool = 0,
        /// A [`Kind`](super::context::Kind).
        kind / with_kind: u8 = 1..=4,
        /// An [`Operation`](super::context::Operation).
        operation / with_operation: u8 = 5..=6,
        /// The queue among all of the card's, or the function of a function map.
        index / with_index: u16 = 7..=17,
    }
}

fields! {
    /// The doorbell of a ring of descriptors.
    pub struct Producer: u32 {
        /// The position after the last descriptor.
        index / with_index: u16 = 0..=15,
    }
}

fields! {
    /// The doorbell of a ring of completions.
    pub struct Consumer: u32 {
        /// The oldest position that the card may not write.
        index / with_index: u16 = 0..=15,
        /// An index into [`COUNT_THRESHOLDS`].
        threshold / with_threshold: u8 = 16..=19,
        /// An index into [`TIMERS`].
        timer / with_timer: u8 = 20..=23,
        /// A [`Trigger`](super::context::Trigger).
        trigger / with_trigger: u8 = 24..=26,
        /// The trigger writes the ring's status.
        writes_status / with_writes_status: bool = 27,
        /// The trigger interrupts, once.
        armed / with_armed: bool = 28,
    }
}

/// See [`Id`].
pub const ID: ReadOnly<Qdma, Id> = ReadOnly::at(0x000);
/// See [`Engines`].
pub const ENGINES: ReadOnly<Qdma, Engines> = ReadOnly::at(0x118);
/// See [`Capacity`].
pub const CAPACITY: ReadOnly<Qdma, Capacity> = ReadOnly::at(0x120);
/// See [`Version`].
pub const VERSION: ReadOnly<Qdma, Version> = ReadOnly::at(0x134);
/// The sizes of rings, each counting the place of the ring's status.
pub const RING_SIZES: Array<ReadWrite<Qdma, u32>> = Array::at(0x204, TABLE_SIZE);
/// See [`Fetch`].
pub const FETCH: ReadWrite<Qdma, Fetch> = ReadWrite::at(0x250);
/// The context that a command reads or writes.
pub const CONTEXT_DATA: Array<ReadWrite<Qdma, u32>> = Array::at(0x804, 8);
/// The bits of it that a write changes.
pub const CONTEXT_MASK: Array<ReadWrite<Qdma, u32>> = Array::at(0x824, 8);
/// See [`Command`].
pub const COMMAND: ReadWrite<Qdma, Command> = ReadWrite::at(0x844);
/// The delays of receive interrupts, in ticks.
pub const TIMERS: Array<ReadWrite<Qdma, u32>> = Array::at(0xa00, TABLE_SIZE);
/// The numbers of completions that end such a delay.
pub const COUNT_THRESHOLDS: Array<ReadWrite<Qdma, u32>> = Array::at(0xa40, TABLE_SIZE);
/// See [`PrefetchQueues`].
pub const PREFETCH_QUEUES: ReadWrite<Qdma, PrefetchQueues> = ReadWrite::at(0xa80);
/// See [`PrefetchControl`].
pub const PREFETCH_CONTROL: ReadWrite<Qdma, PrefetchControl> = ReadWrite::at(0xa84);
/// The sizes of receive buffers. A longer frame goes on in the next buffer.
pub const BUFFER_SIZES: Array<ReadWrite<Qdma, u32>> = Array::at(0xab0, TABLE_SIZE);
/// See [`ErrorInterrupt`].
pub const ERROR_INTERRUPT: ReadWrite<Qdma, ErrorInterrupt> = ReadWrite::at(0xb04);
/// The clocks in a tick of [`TIMERS`].
pub const TIMER_TICK: ReadWrite<Qdma, u32> = ReadWrite::at(0xb0c);
/// The frames of either port that found no receive buffer.
pub const RX_DROPS: ReadOnly<Qdma, u32> = ReadOnly::at(0xb10);
/// See [`CompletionBuffer`].
pub const COMPLETION_BUFFER: ReadWrite<Qdma, CompletionBuffer> = ReadWrite::at(0xb50);
/// The size of the cache of descriptors.
pub const PREFETCH_DEPTH: ReadOnly<Qdma, Depth> = ReadOnly::at(0xbe0);
/// The size of the buffer for completions.
pub const COMPLETION_DEPTH: ReadOnly<Qdma, Depth> = ReadOnly::at(0xbe4);
/// See [`Throttle`].
pub const TX_THROTTLE: ReadWrite<Qdma, Throttle> = ReadWrite::at(0xe24);

/// A bit for each [`ErrorSource`] that has an error enabled and set. Writing ones clears them.
pub const ERROR_SUMMARY: ReadWrite<Qdma, u32> = ReadWrite::at(0x248);
/// The bits of [`ERROR_SUMMARY`] that interrupt.
pub const ERROR_SUMMARY_ENABLE: ReadWrite<Qdma, u32> = ReadWrite::at(0x24c);
/// The bit of [`RX_ERRORS`] for a completion that found its ring full.
pub const RX_ERROR_RING_FULL: u32 = 1 << 13;

/// A part of the core that reports errors.
#[derive(Clone, Copy)]
pub struct ErrorSource {
    /// What messages call it.
    pub name: &'static str,
    /// A bit for each error. Writing ones clears them.
    pub status: ReadWrite<Qdma, u32>,
    /// The bits that reach [`ERROR_SUMMARY`].
    pub enable: ReadWrite<Qdma, u32>,
    /// Its bit there.
    pub summary: u32,
    /// The errors that leave the core in doubt. The others were corrected, come from stopping a
    /// queue, or stop one queue and show in its status.
    pub serious: u32,
}

/// The receive engine. Its serious errors are those of length, queue number and parity.
pub const RX_ERRORS: ErrorSource = ErrorSource {
    name: "receive",
    status: ReadWrite::at(0xaf0),
    enable: ReadWrite::at(0xaf4),
    summary: 1 << 8,
    serious: 0x000a_804b,
};

/// All parts that can have a serious error.
pub const ERROR_SOURCES: [ErrorSource; 5] = [
    ErrorSource {
        name: "uncorrectable memory",
        status: ReadWrite::at(0x0fc),
        enable: ReadWrite::at(0x0f8),
        summary: 1 << 1,
        serious: u32::MAX,
    },
    ErrorSource {
        name: "descriptor",
        status: ReadWrite::at(0x254),
        enable: ReadWrite::at(0x258),
        summary: 1 << 2,
        serious: 0x02b1_027e,
    },
    RX_ERRORS,
    ErrorSource {
        name: "fatal receive",
        status: ReadWrite::at(0xaf8),
        enable: ReadWrite::at(0xafc),
        summary: 1 << 8,
        serious: 0x001f_dffb,
    },
    ErrorSource {
        name: "transmit",
        status: ReadWrite::at(0xe00),
        enable: ReadWrite::at(0xe04),
        summary: 1 << 16,
        serious: 0x0000_002f,
    },
];

/// The doorbell of a queue's transmit descriptors.
pub const TX_DOORBELL: WriteOnly<Doorbells, Producer> = WriteOnly::at(0x4);
/// That of its receive descriptors.
pub const RX_DOORBELL: WriteOnly<Doorbells, Producer> = WriteOnly::at(0x8);
/// That of its completions.
pub const COMPLETION_DOORBELL: WriteOnly<Doorbells, Consumer> = WriteOnly::at(0xc);

/// A doorbell of `queue`, which is counted within the function that rings it.
#[inline]
pub const fn doorbell<V: Value>(
    queue: u8,
    register: WriteOnly<Doorbells, V>,
) -> Register<Qdma, V, false, true> {
    register.within(0x18000 + 16 * queue as usize)
}
