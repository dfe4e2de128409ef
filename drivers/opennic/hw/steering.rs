// SPDX-License-Identifier: GPL-2.0

//! The shell's RSS table, which is also the only way to keep frames from one queue.

use super::{Card, DISCARD_QUEUE};
use kernel::time::{delay::fsleep, Delta};
use scenic_abi::{
    mmio::{Reader, Writer},
    opennic::shell::{self, RSS_KEY, RSS_TABLE},
};

pub(crate) const KEY_SIZE: usize = RSS_KEY.count() * size_of::<u32>();
pub(crate) const TABLE_SIZE: usize = RSS_TABLE.count();

/// The FIFOs between the table and the host hold a few hundred frames, and nothing shows their level.
const FIFO_DRAIN_TIME: Delta = Delta::from_micros(100);

/// What the shell is to hold while the queues run.
#[derive(Clone)]
pub(crate) struct Steering {
    pub(crate) key: [u8; KEY_SIZE],
    pub(crate) table: [u8; TABLE_SIZE],
}

/// Spreads the table's entries evenly over `queues`.
pub(crate) fn even_table(queues: u8) -> [u8; TABLE_SIZE] {
    // CAST: The table has 128 entries.
    core::array::from_fn(|entry| entry as u8 % queues.max(1))
}

/// Waits until the frames that had passed a register when it was last written have left the shell.
pub(super) fn wait_for_frames_in_flight(card: &Card) {
    // A read follows the host's earlier writes, and its answer follows the card's.
    let flush = || card.shell.read(shell::BUILD_TIME);
    flush();
    fsleep(FIFO_DRAIN_TIME);
    flush();
}

/// Sends every frame to `queue`.
pub(crate) fn steer_all(card: &Card, queue: u8) {
    for entry in RSS_TABLE.iter() {
        card.shell.write(card.port.function(entry), queue.into());
    }
    wait_for_frames_in_flight(card);
}

impl Steering {
    pub(crate) fn apply(&self, card: &Card) {
        let words = self.key.chunks_exact(size_of::<u32>());
        for (register, bytes) in RSS_KEY.iter().zip(words) {
            let word = bytes.try_into().map_or(0, u32::from_le_bytes);
            card.shell.write(card.port.function(register), word);
        }
        for (entry, &queue) in RSS_TABLE.iter().zip(&self.table) {
            card.shell.write(card.port.function(entry), queue.into());
        }
    }

    /// Runs `f` while no frame reaches `queue`. The other queues go on receiving.
    pub(super) fn without<R>(&self, card: &Card, queue: u8, f: impl FnOnce() -> R) -> R {
        let point_at = |target: u8| {
            let entries = RSS_TABLE.iter().zip(&self.table);
            for (entry, _) in entries.filter(|(_, &named)| named == queue) {
                card.shell.write(card.port.function(entry), target.into());
            }
        };
        point_at(DISCARD_QUEUE);
        wait_for_frames_in_flight(card);
        let result = f();
        point_at(queue);
        result
    }
}
