// SPDX-License-Identifier: MIT

//! Handles of queues. The driver keeps their indices, so a handle can be copied.

use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::encode::{Entry, WorkQueue};
use scenic_abi::memory::RingDescriptor;
use scenic_abi::ring::{stamp, Geometry};
use scenic_abi::Layout;
use zerocopy::IntoBytes;

use crate::device::Device;

/// A ring in contiguous host memory (§4.2).
#[derive(Clone, Copy)]
pub struct Ring {
    /// The DMA address of its first entry.
    pub base: u64,
    /// Its depth and stride.
    pub geometry: Geometry,
    /// How a command names it.
    pub descriptor: RingDescriptor,
}

impl Ring {
    /// The DMA address of entry `index`.
    #[inline]
    pub fn address(&self, index: u32) -> u64 {
        self.base + self.geometry.offset(index) as u64
    }

    /// Reads the CQE or EQE at `index`, if the card has written it.
    pub(crate) fn read<T: Layout>(&self, device: &mut impl Device, index: u32) -> Option<T> {
        let (address, mut found) = (self.address(index), 0u32);
        // The stamp is written last, so it is read first.
        let offset = size_of::<T>() - size_of_val(&found);
        device.read_memory(address + offset as u64, found.as_mut_bytes());
        if found != stamp(index) {
            return None;
        }
        let mut entry = T::new_zeroed();
        device.read_memory(address, entry.as_mut_bytes());
        Some(entry)
    }
}

/// An event queue.
#[derive(Clone, Copy)]
pub struct Eq {
    /// Its entries.
    pub ring: Ring,
    /// Its doorbells.
    pub record: Record,
}

/// A completion queue.
#[derive(Clone, Copy)]
pub struct Cq {
    /// Its number.
    pub number: u32,
    /// Its entries.
    pub ring: Ring,
    /// Its doorbells.
    pub record: Record,
}

/// A send queue, a receive queue or an SRQ.
#[derive(Clone, Copy)]
pub struct Queue {
    /// Its entries.
    pub ring: Ring,
    /// What an entry has room for.
    pub layout: WorkQueue,
    /// Its doorbells.
    pub record: Record,
    /// The one that holds its producer index.
    pub slot: Slot,
}

/// A free entry of a [`Queue`].
pub struct Wqe<'a, D> {
    pub(crate) device: &'a mut D,
    pub(crate) address: u64,
}

impl<D: Device> Entry for Wqe<'_, D> {
    #[inline]
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        self.device
            .write_memory(self.address + offset as u64, bytes);
    }
}

/// A queue pair.
#[derive(Clone, Copy)]
pub struct Qp {
    /// Its number.
    pub number: u32,
    /// The CQ of both its queues, unless it was created with others.
    pub cq: Cq,
    /// Its doorbells.
    pub record: Record,
    /// Its send queue.
    pub send: Queue,
    /// Its receive queue, if it was created with one.
    pub receive: Option<Queue>,
}
