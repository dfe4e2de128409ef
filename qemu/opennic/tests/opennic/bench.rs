// SPDX-License-Identifier: MIT

//! A card in a machine, and the least of a driver.

use std::time::Duration;

use scenic_card::{DmaError, Time, Wire, MAX_FRAME};
use scenic_opennic::Bar::{Qdma, Shell as Registers};
use scenic_opennic::{Bar, Bitstream, Host, MaxFrame, QdmaError, Shell, Status, Violation};

/// Above 4 GiB and 2^38, so that every part of an address counts.
pub const MEMORY: u64 = 0x12c0_0000_0000;
pub const MEMORY_SIZE: usize = 0x4_0000;
pub const TX_RING: u64 = MEMORY;
pub const RX_RING: u64 = MEMORY + 0x1000;
pub const COMPLETIONS: u64 = MEMORY + 0x2000;
pub const TX_BUFFERS: u64 = MEMORY + 0x1_0000;
pub const RX_BUFFERS: u64 = MEMORY + 0x2_0000;
pub const BUFFER: usize = 2048;
/// The sizes of the rings are 8 for completions and 16 for descriptors.
pub const ENTRIES: u64 = 15;
pub const COMPLETION_ENTRIES: u64 = 7;

pub const TX_DOORBELL: u64 = 0x1_8004;
pub const RX_DOORBELL: u64 = 0x1_8008;
pub const COMPLETION_DOORBELL: u64 = 0x1_800c;
pub const TX_VECTOR: u16 = 2;
pub const RX_VECTOR: u16 = 3;

pub const CLEAR: u32 = 0;
pub const WRITE: u32 = 1;
pub const READ: u32 = 2;
pub const INVALIDATE: u32 = 3;

#[derive(Clone)]
pub struct Machine {
    memory: Vec<u8>,
    pub bus_master: bool,
    pub masked: bool,
    interrupts: Vec<u16>,
}

impl Machine {
    fn bytes(&mut self, address: u64, len: usize) -> Result<&mut [u8], DmaError> {
        let start = address.checked_sub(MEMORY).ok_or(DmaError)? as usize;
        let rest = self.memory.get_mut(start..).ok_or(DmaError)?;
        rest.get_mut(..len).ok_or(DmaError)
    }
}

impl Host for Machine {
    fn is_bus_master(&self) -> bool {
        self.bus_master
    }

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        assert!(self.bus_master);
        data.copy_from_slice(self.bytes(address, data.len())?);
        Ok(())
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), DmaError> {
        assert!(self.bus_master);
        self.bytes(address, data.len())?.copy_from_slice(data);
        Ok(())
    }

    fn interrupt(&mut self, vector: u16) -> bool {
        self.interrupts.extend((!self.masked).then_some(vector));
        !self.masked
    }
}

#[derive(Clone)]
struct Capture {
    buffer: Box<[u8; MAX_FRAME]>,
    frames: Vec<Vec<u8>>,
}

impl Wire for Capture {
    fn buffer(&mut self) -> Option<&mut [u8; MAX_FRAME]> {
        Some(&mut self.buffer)
    }

    fn send(&mut self, len: usize) {
        self.frames.push(self.buffer[..len].to_vec());
    }
}

/// Each function has a memory of its own. The methods act on `function`.
pub struct Bench {
    pub shell: Shell,
    pub now: Time,
    pub function: usize,
    machines: Vec<Machine>,
    wires: Vec<Capture>,
    producers: [u64; 2],
}

impl Bench {
    pub fn unconfigured(two_ports: bool, max_frame: MaxFrame) -> Self {
        let bitstream = Bitstream {
            two_ports,
            max_frame,
        };
        let machine = Machine {
            memory: vec![0; MEMORY_SIZE],
            bus_master: true,
            masked: false,
            interrupts: Vec::new(),
        };
        let wire = Capture {
            buffer: Box::new([0; MAX_FRAME]),
            frames: Vec::new(),
        };
        Self {
            shell: Shell::new(bitstream),
            now: Time(0),
            function: 0,
            machines: vec![machine; bitstream.ports()],
            wires: vec![wire; bitstream.ports()],
            producers: [0; 2],
        }
    }

    pub fn new() -> Self {
        Self::running(false, MaxFrame::Standard)
    }

    /// Each function has a link, and the first of its four queues running.
    pub fn running(two_ports: bool, max_frame: MaxFrame) -> Self {
        let mut bench = Self::unconfigured(two_ports, max_frame);
        for function in (0..bench.machines.len()).rev() {
            bench.function = function;
            bench.start_link();
            bench.start_queues();
        }
        bench
    }

    pub fn start_link(&mut self) {
        let cmac = 0x8000 + 0x4000 * self.function as u64;
        self.shell.set_link(self.function, self.now, true);
        for (offset, value) in [(0x107c, 3), (0x14, 1), (0xc, 1)] {
            self.write(Registers, cmac + offset, value);
        }
        self.wait(Duration::from_millis(100));
    }

    pub fn start_queues(&mut self) {
        let (function, queue) = (self.function as u32, self.queue());
        // Two ring sizes, a buffer size, a timer of 10 µs with its tick, and two thresholds.
        let tables = [
            (0x204, 8),
            (0x208, 16),
            (0xab4, BUFFER as u32),
            (0xa00, 100),
        ];
        for (offset, value) in tables
            .into_iter()
            .chain([(0xb0c, 25), (0xa40, 2), (0xa44, 4)])
        {
            self.write(Qdma, offset, value);
        }
        self.write_context(12, function, &[queue, 4]);
        self.write(
            Registers,
            0x1000 + 0x1000 * u64::from(function),
            (queue << 16) | 4,
        );
        let ring = |flags: u32, base: u64| {
            let (low, high) = (base as u32, (base >> 32) as u32);
            [function << 17, flags | 0x1000, low, high, TX_VECTOR.into()]
        };
        self.write_context(1, queue, &ring(0x0031_000d, TX_RING));
        self.write_context(0, queue, &ring(0x0010_0003, RX_RING));
        self.write_context(7, queue, &[1 << 1, 1 << 13]);
        self.start_completions(1, 0);
        for entry in 0..ENTRIES {
            let buffer = RX_BUFFERS + entry * BUFFER as u64;
            self.poke(RX_RING + 8 * entry, &buffer.to_le_bytes());
        }
        self.producers[self.function] = 0;
    }

    /// Leaves the queue unarmed.
    pub fn start_completions(&mut self, trigger: u32, word_4: u32) {
        let context = [
            3 | (trigger << 2) | ((self.function as u32) << 5) | (1 << 27),
            (COMPLETIONS >> 6) as u32,
            (COMPLETIONS >> 38) as u32,
            1 << 28,
            (u32::from(RX_VECTOR) << 4) | word_4,
        ];
        self.write_context(6, self.queue(), &context);
    }

    /// The absolute number of the function's first queue.
    pub fn queue(&self) -> u32 {
        8 + 64 * self.function as u32
    }

    pub fn read(&mut self, bar: Bar, offset: u64) -> u32 {
        let mut bytes = [0; 4];
        (self.shell).read(self.function, self.now, bar, offset, &mut bytes);
        u32::from_le_bytes(bytes)
    }

    pub fn write(&mut self, bar: Bar, offset: u64, value: u32) {
        (self.shell).write(self.function, self.now, bar, offset, &value.to_le_bytes());
        self.run();
    }

    pub fn command(&mut self, operation: u32, selector: u32, queue: u32) {
        self.write(
            Qdma,
            0x844,
            (selector << 1) | (operation << 5) | (queue << 7),
        );
        assert_eq!([0, 0].map(|_| self.read(Qdma, 0x844) & 1), [1, 0]);
    }

    pub fn write_context(&mut self, selector: u32, queue: u32, words: &[u32]) {
        for index in 0..8 {
            let word = words.get(index as usize).copied().unwrap_or(0);
            self.write(Qdma, 0x804 + 4 * index, word);
            self.write(Qdma, 0x824 + 4 * index, u32::MAX);
        }
        self.command(WRITE, selector, queue);
    }

    pub fn read_context(&mut self, selector: u32) -> [u32; 8] {
        self.command(READ, selector, self.queue());
        std::array::from_fn(|index| self.read(Qdma, 0x804 + 4 * index as u64))
    }

    pub fn reset(&mut self, blocks: u32) {
        self.write(Registers, 0xc, blocks);
        self.wait(Duration::from_millis(1));
    }

    /// Steps until there is nothing to do, and gives the deadline.
    pub fn run(&mut self) -> Option<Time> {
        loop {
            let (mut worked, mut deadline) = (false, None);
            let functions = self.machines.iter_mut().zip(&mut self.wires).enumerate();
            for (function, (machine, wire)) in functions {
                let progress = self.shell.step(function, machine, wire, self.now);
                worked |= progress.worked;
                deadline = Time::earlier(deadline, progress.deadline);
            }
            if !worked {
                return deadline;
            }
        }
    }

    pub fn wait(&mut self, span: Duration) {
        self.now = self.now + span;
        self.run();
    }

    pub fn machine(&mut self) -> &mut Machine {
        &mut self.machines[self.function]
    }

    pub fn poke(&mut self, address: u64, data: &[u8]) {
        let bytes = self.machine().bytes(address, data.len());
        bytes.unwrap().copy_from_slice(data);
    }

    pub fn peek(&mut self, address: u64, len: usize) -> Vec<u8> {
        self.machine().bytes(address, len).unwrap().to_vec()
    }

    pub fn word(&mut self, address: u64) -> u64 {
        u64::from_le_bytes(self.peek(address, 8).try_into().unwrap())
    }

    /// Gives the new producer index.
    pub fn post(&mut self, address: u64, length: usize, metadata: u32) -> u32 {
        let descriptor =
            u128::from(metadata) | ((length as u128) << 32) | (u128::from(address) << 64);
        let producer = self.producers[self.function];
        self.poke(TX_RING + 16 * producer, &descriptor.to_le_bytes());
        self.producers[self.function] = (producer + 1) % ENTRIES;
        self.producers[self.function] as u32
    }

    pub fn send(&mut self, frame: &[u8]) {
        self.poke(TX_BUFFERS, frame);
        let producer = self.post(TX_BUFFERS, frame.len(), frame.len() as u32);
        self.write(Qdma, TX_DOORBELL, producer);
    }

    pub fn receive(&mut self, frame: &[u8]) {
        self.shell.receive(self.function, self.now, frame);
        self.run();
    }

    pub fn inject(&mut self, error: QdmaError) {
        let machine = &mut self.machines[self.function];
        (self.shell.inject(self.function, machine, self.now, error)).unwrap();
        self.run();
    }

    pub fn tx_status(&mut self) -> u64 {
        self.word(TX_RING + 16 * ENTRIES)
    }

    pub fn completion(&mut self, index: u64) -> u64 {
        self.word(COMPLETIONS + 8 * index)
    }

    pub fn status(&self) -> Status {
        self.shell.status(self.function)
    }

    /// These three give what has happened since the last call.
    pub fn sent(&mut self) -> Vec<Vec<u8>> {
        std::mem::take(&mut self.wires[self.function].frames)
    }

    pub fn interrupts(&mut self) -> Vec<u16> {
        std::mem::take(&mut self.machine().interrupts)
    }

    pub fn violations(&mut self) -> Vec<Violation> {
        self.shell.take_violations()
    }
}

/// A test must account for every violation.
impl Drop for Bench {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.violations(), []);
        }
    }
}

/// A frame that is not IP, to an address that is nobody's.
pub fn frame(len: usize) -> Vec<u8> {
    (0..len).map(|at| (2 * at + at / 128) as u8).collect()
}

pub fn length(completion: u64) -> usize {
    usize::from((completion >> 32) as u16)
}
