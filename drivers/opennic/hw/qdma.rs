// SPDX-License-Identifier: GPL-2.0

//! What the two ports share of QDMA: its tables, and the window to its contexts.

use super::{card::ALL_QUEUES, wait, Card};
use core::ops::Range;
use kernel::{prelude::*, time::Delta};
use kext::{net::rx::PAGE_CAPACITY, pci::SharedRegisters};
use scenic_abi::{
    mmio::{Reader, Value, Writer},
    opennic::{
        context::{Kind, Operation, Progress, Words},
        qdma::{self, Command, CompletionBuffer, Fetch, PrefetchQueues, Throttle, TABLE_SIZE},
        shell,
    },
};

/// The entries in the smallest ring. Each further size in the table is twice the one before.
pub(crate) const MIN_RING: u32 = 64;
/// The entries in the largest.
pub(crate) const MAX_RING: u32 = 16384;
/// The size of every receive buffer, which stands in each entry of that table.
pub(crate) const BUFFER_SIZE: u32 = PAGE_CAPACITY;
/// The delays that a receive interrupt can have, in microseconds.
pub(crate) const DELAYS: [u8; TABLE_SIZE] = [
    1, 2, 4, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128, 160, 200, 250,
];
/// The numbers of frames that can end such a delay.
pub(crate) const THRESHOLDS: [u8; TABLE_SIZE] = [
    1, 2, 4, 8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 255,
];

const COMMAND_INTERVAL: Delta = Delta::from_micros(5);
const COMMAND_TIMEOUT: Delta = Delta::from_millis(500);

/// The index in the table of the ring that holds `entries`, a power of two within the limits.
pub(super) fn ring_size_index(entries: u32) -> u8 {
    // CAST: At most 31.
    (entries / MIN_RING).trailing_zeros() as u8
}

/// A ring has one position that stays empty, and then its status.
fn ring_sizes() -> impl Iterator<Item = u32> {
    (0..TABLE_SIZE).map(|index| (MIN_RING << index).min(MAX_RING) + 2)
}

/// The right to use the shared registers.
pub(crate) struct Shared<'a> {
    pub(super) card: &'a Card,
    _lock: SharedRegisters,
}

impl<'a> Shared<'a> {
    pub(crate) fn lock(card: &'a Card) -> Self {
        Self {
            card,
            _lock: SharedRegisters::lock(),
        }
    }

    /// Sets up what is shared, unless the other port is using it already.
    pub(super) fn configure(&self) -> Result {
        let card = self.card;
        if !card.is_other_port_started() {
            self.write_tables();
            self.tune();
            self.enable_errors();
            return Ok(());
        }
        let present = qdma::RING_SIZES.iter().map(|size| card.qdma.read(size));
        if !present.eq(ring_sizes()) {
            dev_err!(
                card.device(),
                "another driver is using the card's other port\n"
            );
            return Err(EBUSY);
        }
        Ok(())
    }

    fn write_tables(&self) {
        let registers = &self.card.qdma;
        for (register, size) in qdma::RING_SIZES.iter().zip(ring_sizes()) {
            registers.write(register, size);
        }
        for register in qdma::BUFFER_SIZES.iter() {
            registers.write(register, BUFFER_SIZE);
        }
        registers.write(qdma::TIMER_TICK, qdma::CLOCKS_PER_MICROSECOND);
        for (table, values) in [(qdma::TIMERS, DELAYS), (qdma::COUNT_THRESHOLDS, THRESHOLDS)] {
            for (register, value) in table.iter().zip(values) {
                registers.write(register, value.into());
            }
        }
    }

    /// The values are those of AMD's QDMA driver, but for the more frequent transmit status. QDMA
    /// 5.0 keeps most of its defaults.
    fn tune(&self) {
        let registers = &self.card.qdma;
        let buffer = CompletionBuffer::default()
            .with_ticks(5)
            .with_tick_clocks(25)
            .with_entries(registers.read(qdma::COMPLETION_DEPTH).entries());
        registers.write(qdma::COMPLETION_BUFFER, buffer);
        if self.card.qdma_version > 4 {
            return;
        }
        let fetch = Fetch::default()
            .with_burst_log2(6)
            .with_writeback_interval(2);
        registers.write(qdma::FETCH, fetch);
        let queues = u16::from(registers.read(qdma::PREFETCH_DEPTH).entries() / 4);
        let prefetch = PrefetchQueues::default()
            .with_limit(queues)
            .with_evict_at(queues.saturating_sub(4));
        registers.write(qdma::PREFETCH_QUEUES, prefetch);
        let control = registers.read(qdma::PREFETCH_CONTROL);
        registers.write(qdma::PREFETCH_CONTROL, control.with_fence(true));
        let throttle = Throttle::default()
            .with_bytes(0x5000)
            .with_limits_bytes(true);
        registers.write(qdma::TX_THROTTLE, throttle);
    }

    /// Resets QDMA's engines and both ports. The other port's driver sees that, and starts again.
    pub(crate) fn reset_card(&self) -> Result {
        let card = self.card;
        dev_info!(card.device(), "resetting the card\n");
        // Nothing says that the reset clears the contexts. A core that takes no commands needs it most.
        let _ = self.disable(0..ALL_QUEUES);
        card.reset(
            "the shell",
            || card.shell.write(shell::SYSTEM_RESET, 1),
            || card.shell.read(shell::SYSTEM_STATUS).ready(),
        )
    }

    /// Disables `queues`, which count among all of the card's. Their memory may be gone.
    pub(super) fn disable(&self, queues: Range<u16>) -> Result {
        let capacity = self.card.qdma.read(qdma::CAPACITY).queues();
        (queues.start..queues.end.min(capacity)).try_for_each(|queue| {
            self.command(Operation::Clear, Kind::TxSoftware, queue)?;
            self.command(Operation::Clear, Kind::RxSoftware, queue)
        })
    }

    /// Runs a command on context `index`, which counts among all of the card's.
    pub(super) fn command(&self, operation: Operation, kind: Kind, index: u16) -> Result {
        let registers = &self.card.qdma;
        let command = Command::default()
            .with_operation(operation.raw())
            .with_kind(kind.raw())
            .with_index(index);
        registers.write(qdma::COMMAND, command);
        let read = || match registers.read(qdma::COMMAND) {
            state if state.bits() == u32::MAX.into() => Err(ENODEV),
            state => Ok(state.busy()),
        };
        let outcome = wait::poll(read, |busy| !busy, COMMAND_INTERVAL, COMMAND_TIMEOUT);
        if outcome == Err(ETIMEDOUT) {
            dev_err!(
                self.card.device(),
                "QDMA does not finish a command: {:?} {:?} {}\n",
                operation,
                kind,
                index
            );
        }
        outcome.map(drop)
    }

    pub(super) fn write(&self, kind: Kind, index: u16, words: Words) -> Result {
        let registers = &self.card.qdma;
        for (register, word) in qdma::CONTEXT_DATA.iter().zip(words) {
            registers.write(register, word);
        }
        for register in qdma::CONTEXT_MASK.iter() {
            registers.write(register, u32::MAX);
        }
        self.command(Operation::Write, kind, index)
    }

    /// Waits until a queue that has been invalidated reads no more descriptors.
    pub(super) fn wait_for_fetches(&self, kind: Kind, index: u16) -> Result {
        let read = || {
            self.command(Operation::Read, kind, index)?;
            let mut words = Words::default();
            for (word, register) in words.iter_mut().zip(qdma::CONTEXT_DATA.iter()).take(2) {
                *word = self.card.qdma.read(register);
            }
            Ok(Progress::from_words(words).fetches())
        };
        wait::poll(
            read,
            |&fetches| fetches == 0,
            COMMAND_INTERVAL,
            COMMAND_TIMEOUT,
        )
        .map(drop)
    }
}
