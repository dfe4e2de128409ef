// SPDX-License-Identifier: MIT

//! What a card is plugged into: memory for its rings, the streams of its QPs, and doorbells.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use scenic_abi::doorbell::{Record, Slot, SLOTS_PER_RECORD};
use scenic_abi::PAGE_SIZE;
use scenic_card::{Atomic, CacheHint, Card, DmaError, Host, Time};
use scenic_driver::Device;

use crate::payload::Stream;

/// The high half of a DMA address is zero for memory, and else one more than a stream's number.
const STREAM_SHIFT: u32 = u32::BITS;

pub struct Machine {
    memory: Vec<u8>,
    doorbells: Vec<AtomicU32>,
    pub streams: Vec<Stream>,
}

impl Machine {
    pub fn new(records: usize) -> Self {
        Self {
            // To the card, address zero stands for none.
            memory: vec![0; PAGE_SIZE],
            doorbells: (0..records * SLOTS_PER_RECORD)
                .map(|_| AtomicU32::new(0))
                .collect(),
            streams: Vec::new(),
        }
    }

    /// Gives the address of the stream's start.
    pub fn add_stream(&mut self, stream: Stream) -> u64 {
        self.streams.push(stream);
        (self.streams.len() as u64) << STREAM_SHIFT
    }

    fn stream_at(&mut self, address: u64) -> Option<&mut Stream> {
        let number = (address >> STREAM_SHIFT).checked_sub(1)?;
        self.streams.get_mut(number as usize)
    }

    fn memory_at(&mut self, address: u64, length: usize) -> Result<&mut [u8], DmaError> {
        let rest = self.memory.get_mut(address as usize..);
        rest.and_then(|rest| rest.get_mut(..length)).ok_or(DmaError)
    }
}

impl Host for Machine {
    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        match self.stream_at(address) {
            Some(stream) => stream.read(address as u32, data),
            None => data.copy_from_slice(self.memory_at(address, data.len())?),
        }
        Ok(())
    }

    fn write(&mut self, address: u64, data: &[u8], _: CacheHint) -> Result<(), DmaError> {
        match self.stream_at(address) {
            Some(stream) => stream.write(address as u32, data),
            None => self.memory_at(address, data.len())?.copy_from_slice(data),
        }
        Ok(())
    }

    /// No region allows atomics.
    fn atomic(&mut self, _: u64, _: Atomic) -> Result<u64, DmaError> {
        Err(DmaError)
    }

    /// The driver polls.
    fn interrupt(&mut self, _: u16) {}

    fn doorbells(&self) -> &[AtomicU32] {
        &self.doorbells
    }
}

/// The card model in its machine.
pub struct Model {
    pub card: Card,
    pub machine: Machine,
}

impl Device for Model {
    fn read_register(&mut self, offset: usize) -> u32 {
        let mut word = [0; 4];
        self.card
            .read_register(Time::default(), offset as u64, &mut word);
        u32::from_le_bytes(word)
    }

    /// Writes as if at the start of time.
    fn write_register(&mut self, offset: usize, value: u32) {
        let data = value.to_le_bytes();
        self.card
            .write_register(&mut self.machine, Time(0), offset as u64, &data);
    }

    #[inline]
    fn write_doorbell(&mut self, record: Record, slot: Slot, value: u32) {
        self.machine.doorbells[record.word(slot)].store(value, Relaxed);
    }

    fn allocate(&mut self, length: usize) -> u64 {
        let memory = &mut self.machine.memory;
        let address = memory.len();
        memory.resize(address + length.next_multiple_of(PAGE_SIZE), 0);
        address as u64
    }

    #[inline]
    fn read_memory(&mut self, address: u64, data: &mut [u8]) {
        data.copy_from_slice(&self.machine.memory[address as usize..][..data.len()]);
    }

    #[inline]
    fn write_memory(&mut self, address: u64, data: &[u8]) {
        self.machine.memory[address as usize..][..data.len()].copy_from_slice(data);
    }
}
