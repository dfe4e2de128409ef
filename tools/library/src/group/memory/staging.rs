// SPDX-License-Identifier: MIT
//! The memory that a group registers once: mailboxes for SENDs, and slots for payload that is not
//! transferred in place.

use std::sync::Arc;

use crate::group::message::{Lane, MESSAGE_BYTES};
use crate::verbs::{lock_limit, Device, Exposed, Region};
use crate::{sys, Result};

/// The slots of each pool.
const SLOTS: usize = 4;
const MIN_SLOT_BYTES: u64 = 4 << 10;
const MAX_SLOT_BYTES: u64 = 256 << 10;
/// A slot takes this part of `ulimit -l`, so all of them take less than a tenth.
const LIMIT_PER_SLOT: u64 = 128;

/// Each use has its own slots. Those granted to a rank that has yet to start a collective could
/// otherwise hold up the message that it waits for first.
#[derive(Clone, Copy)]
pub enum Pool {
    Sending,
    Receiving(Lane),
}

impl Pool {
    const COUNT: usize = 1 + Lane::ALL.len();

    fn index(self) -> usize {
        match self {
            Self::Sending => 0,
            Self::Receiving(lane) => 1 + lane as usize,
        }
    }
}

/// The sole right to use a slot, which its holder may lend to the card.
pub struct Slot {
    pool: Pool,
    pub address: usize,
}

pub struct Staging {
    pub region: Region<'static>,
    pub slot_bytes: usize,
    free: [Vec<usize>; Pool::COUNT],
    /// The address of the first mailbox.
    mailboxes: usize,
}

impl Staging {
    pub fn new(device: &Arc<Device>, mailboxes: usize) -> Result<Self> {
        let wanted = lock_limit().unwrap_or(u64::MAX) / LIMIT_PER_SLOT;
        let slot_bytes = 1 << wanted.clamp(MIN_SLOT_BYTES, MAX_SLOT_BYTES).ilog2();
        let all_slots = Pool::COUNT * SLOTS * slot_bytes;
        let length = all_slots + mailboxes * MESSAGE_BYTES;
        let mut words = vec![0u64; length / size_of::<u64>()];
        let start = words.as_mut_ptr().cast::<u8>();
        // SAFETY: The vector owns the bytes, and is not used again.
        let memory = unsafe { Exposed::new(start, length, words) };
        let address =
            |pool: usize, slot: usize| start as usize + (pool * SLOTS + slot) * slot_bytes;
        Ok(Self {
            region: Region::exposed(device, memory)?,
            slot_bytes,
            free: std::array::from_fn(|pool| (0..SLOTS).map(|slot| address(pool, slot)).collect()),
            mailboxes: start as usize + all_slots,
        })
    }

    pub fn take(&mut self, pool: Pool) -> Option<Slot> {
        self.free[pool.index()]
            .pop()
            .map(|address| Slot { pool, address })
    }

    pub fn put_back(&mut self, slot: Slot) {
        self.free[slot.pool.index()].push(slot.address);
    }

    /// The first `length` bytes of a slot that the card is not using.
    pub fn bytes<'a>(&'a self, slot: &'a mut Slot, length: usize) -> &'a mut [u8] {
        assert!(length <= self.slot_bytes);
        // SAFETY: The region owns the bytes, and the slot is borrowed exclusively.
        unsafe { std::slice::from_raw_parts_mut(slot.address as *mut u8, length) }
    }

    pub fn mailbox(&self, index: usize) -> sys::ibv_sge {
        self.region
            .part_at(self.mailboxes + index * MESSAGE_BYTES, MESSAGE_BYTES)
    }

    /// What a completed receive has left in its mailbox.
    pub fn read_mailbox(&self, index: usize) -> [u8; MESSAGE_BYTES] {
        let (address, all) = (self.mailbox(index).addr, self.region.remote());
        assert!(address < all.address + all.length);
        // SAFETY: The region owns the bytes.
        unsafe { (address as *const [u8; MESSAGE_BYTES]).read() }
    }
}
