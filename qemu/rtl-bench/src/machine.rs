// SPDX-License-Identifier: MIT

//! A host's memory: real pages for rings and frames, and scattered pages of payload.

use std::sync::atomic::AtomicU32;

use scenic_abi::PAGE_SIZE;
use scenic_card::{Atomic, CacheHint, DmaError, Host};
use scenic_driver::pattern;

use crate::payload::Buffer;

/// All memory lies above 4 GiB, where requests need the longer header.
const MEMORY: u64 = 1 << 32;
const PAYLOAD: u64 = 1 << 40;
/// A hole follows each page of payload.
const PAYLOAD_STRIDE: u64 = 2 * PAGE_SIZE as u64;

#[derive(Default)]
pub struct Machine {
    memory: Vec<u8>,
    pub buffers: Vec<Buffer>,
    /// For each page of payload, its buffer and its offset in that.
    pages: Vec<(usize, usize)>,
    /// The first thing that the card has done wrong.
    pub fault: Option<String>,
}

impl Machine {
    /// Gives the address of zeroed, contiguous pages.
    pub fn allocate(&mut self, length: usize) -> u64 {
        let start = self.memory.len();
        self.memory
            .resize(start + length.next_multiple_of(PAGE_SIZE), 0);
        MEMORY + start as u64
    }

    pub fn bytes(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        let start = address.checked_sub(MEMORY)? as usize;
        self.memory.get_mut(start..)?.get_mut(..length)
    }

    /// Adds a buffer for each of these flows, and gives the addresses of all their pages.
    pub fn add_buffers(&mut self, flows: impl Iterator<Item = usize>, length: usize) -> Vec<u64> {
        let mut pages = Vec::new();
        for flow in flows {
            let offsets = (0..length).step_by(PAGE_SIZE);
            pages.extend(offsets.map(|offset| (self.buffers.len(), offset)));
            self.buffers.push(Buffer {
                flow,
                length,
                received: 0,
            });
        }
        let mut order: Vec<usize> = (0..pages.len()).collect();
        fastrand::Rng::with_seed(0).shuffle(&mut order);
        let mut addresses = vec![0; pages.len()];
        for nth in order {
            addresses[nth] = PAYLOAD + self.pages.len() as u64 * PAYLOAD_STRIDE;
            self.pages.push(pages[nth]);
        }
        addresses
    }

    /// The buffer that holds these bytes, and their offset in it.
    fn payload(&mut self, address: u64, length: usize) -> Option<(&mut Buffer, usize)> {
        let place = address.checked_sub(PAYLOAD)?;
        let &(buffer, page) = self.pages.get((place / PAYLOAD_STRIDE) as usize)?;
        let within = (place % PAYLOAD_STRIDE) as usize;
        (within + length <= PAGE_SIZE).then(|| (&mut self.buffers[buffer], page + within))
    }

    fn fail(&mut self, why: String) -> DmaError {
        self.fault.get_or_insert(why);
        DmaError
    }
}

impl Host for Machine {
    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        if let Some((buffer, offset)) = self.payload(address, data.len()) {
            data.copy_from_slice(pattern(buffer.flow, offset, data.len()));
        } else if let Some(bytes) = self.bytes(address, data.len()) {
            data.copy_from_slice(bytes);
        } else {
            return Err(self.fail(format!("it reads at {address:#x}, where no memory is")));
        }
        Ok(())
    }

    fn write(&mut self, address: u64, data: &[u8], _: CacheHint) -> Result<(), DmaError> {
        if let Some((buffer, offset)) = self.payload(address, data.len()) {
            buffer.write(offset, data).map_err(|why| self.fail(why))
        } else if let Some(bytes) = self.bytes(address, data.len()) {
            bytes.copy_from_slice(data);
            Ok(())
        } else {
            Err(self.fail(format!("it writes at {address:#x}, where no memory is")))
        }
    }

    /// The RTL has no atomics.
    fn atomic(&mut self, _: u64, _: Atomic) -> Result<u64, DmaError> {
        Err(DmaError)
    }

    /// The software polls.
    fn interrupt(&mut self, _: u16) {}

    /// The RTL gets its doorbells as TLPs.
    fn doorbells(&self) -> &[AtomicU32] {
        &[]
    }
}
