// SPDX-License-Identifier: MIT

//! A shell in a machine, with a cable and a clock.

use std::time::Duration;

use scenic_card::{DmaError, Time, Wire, MAX_FRAME};
use scenic_shell::{Bar, Bitstream, Form, Host, Layout, ModelCounters, Shell, Violation};

pub const LARGE_TLB: u64 = 0x10_0000;
pub const SMALL_TLB: u64 = 0x11_0000;
pub const SCU: u64 = 0x12_0000;
pub const NARROW: u64 = 0x13_0000;
pub const WIDE: u64 = 0x100_0000;

pub const PAGE: u64 = 4096;
/// The machine's memory ends where 44 bits do.
pub const RAM: u64 = (1 << 44) - RAM_SIZE;
const RAM_SIZE: u64 = 2 << 20;
pub const WRITEBACKS: u64 = RAM + 0x10_0000;
/// [`Bench::started`] maps [`MAPPED_PAGES`] here, to the start of [`RAM`].
pub const BUFFER: u64 = 0x7f00_0000_0000;
pub const MAPPED_PAGES: u64 = 8;
pub const CONTEXT: u64 = 5;
pub const OWNER: u64 = 77;
pub const STRIDE: u64 = 2048;
pub const SLOTS: u64 = 4;

pub const HOST_STREAM: u64 = 1 << 8;
pub const LAST: u64 = 1 << 20;
pub const START: u64 = 1 << 21;
pub const CLEAR: u64 = 1 << 22;

pub struct Machine {
    memory: Vec<u8>,
    pub bus_master: bool,
    pub masked: bool,
    pub interrupts: Vec<u16>,
}

impl Machine {
    fn span(address: u64, len: usize) -> Result<std::ops::Range<usize>, DmaError> {
        let start = address.checked_sub(RAM).ok_or(DmaError)? as usize;
        let fits = start + len <= RAM_SIZE as usize;
        fits.then_some(start..start + len).ok_or(DmaError)
    }
}

impl Host for Machine {
    fn is_bus_master(&self) -> bool {
        self.bus_master
    }

    fn read(&mut self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        assert!(self.bus_master);
        self.peek(address, data)
    }

    fn write(&mut self, address: u64, data: &[u8]) -> Result<(), DmaError> {
        assert!(self.bus_master);
        self.memory[Self::span(address, data.len())?].copy_from_slice(data);
        Ok(())
    }

    fn peek(&self, address: u64, data: &mut [u8]) -> Result<(), DmaError> {
        data.copy_from_slice(&self.memory[Self::span(address, data.len())?]);
        Ok(())
    }

    fn interrupt(&mut self, vector: u16) -> bool {
        assert!(self.bus_master);
        self.interrupts.extend((!self.masked).then_some(vector));
        !self.masked
    }
}

pub struct Cable {
    buffer: Box<[u8; MAX_FRAME]>,
    pub full: bool,
    pub frames: Vec<Vec<u8>>,
}

impl Wire for Cable {
    fn buffer(&mut self) -> Option<&mut [u8; MAX_FRAME]> {
        (!self.full).then_some(&mut self.buffer)
    }

    fn send(&mut self, len: usize) {
        self.frames.push(self.buffer[..len].to_vec());
    }
}

pub struct Bench {
    pub shell: Shell,
    pub machine: Machine,
    pub cable: Cable,
    pub now: Time,
    /// Where the command block of vFPGA 0 lies.
    block: u64,
}

impl Bench {
    pub fn new(layout: Layout, form: Form) -> Self {
        Self::loaded(Bitstream {
            layout,
            form,
            ..Bitstream::default()
        })
    }

    /// As [`Self::started`], with one choice of [`Bitstream::choose`].
    pub fn started_with(choice: &str) -> Self {
        let mut bitstream = Bitstream::default();
        bitstream.choose(choice).unwrap();
        Self::loaded(bitstream).start()
    }

    pub fn loaded(bitstream: Bitstream) -> Self {
        let form = bitstream.form;
        let mut bench = Self {
            shell: Shell::new(bitstream),
            machine: Machine {
                memory: vec![0; RAM_SIZE as usize],
                bus_master: true,
                masked: false,
                interrupts: Vec::new(),
            },
            cable: Cable {
                buffer: Box::new([0; MAX_FRAME]),
                full: false,
                frames: Vec::new(),
            },
            now: Time(0),
            block: if form == Form::Wide { WIDE } else { NARROW },
        };
        bench.run();
        bench
    }

    /// Ready to send and to receive, with no interrupt pending.
    pub fn started() -> Self {
        Self::new(Layout::Fork, Form::Wide).start()
    }

    pub fn start(mut self) -> Self {
        for engine in [0x0004, 0x0104, 0x0204, 0x1004, 0x1104, 0x1204] {
            self.write32(Bar::Xdma, engine, 7);
        }
        for array in 0..4 {
            self.write(self.block + 0x80 + 8 * array, WRITEBACKS + 256 * array);
        }
        for page in 0..MAPPED_PAGES {
            self.map(BUFFER + page * PAGE, RAM + page * PAGE);
        }
        let settings = [
            (0x00, CONTEXT),
            (0x10, STRIDE),
            (0x18, SLOTS),
            (0x30, 1000),
            (0x38, 500),
            (0x08, BUFFER),
        ];
        for (register, value) in settings {
            self.write(SCU + register, value);
        }
        self.act(0x01);
        self.write32(Bar::Xdma, 0x2008, 0x7fff);
        self
    }

    pub fn store(&mut self, bar: Bar, offset: u64, data: &[u8]) {
        self.shell
            .write(&mut self.machine, self.now, bar, offset, data);
    }

    pub fn write(&mut self, offset: u64, value: u64) {
        self.store(Bar::Shell, offset, &value.to_le_bytes());
    }

    pub fn write32(&mut self, bar: Bar, offset: u64, value: u32) {
        self.store(bar, offset, &value.to_le_bytes());
    }

    pub fn read(&mut self, offset: u64) -> u64 {
        let mut bytes = [0; 8];
        self.shell.read(Bar::Shell, offset, &mut bytes);
        u64::from_le_bytes(bytes)
    }

    pub fn read32(&mut self, bar: Bar, offset: u64) -> u32 {
        let mut bytes = [0; 4];
        self.shell.read(bar, offset, &mut bytes);
        u32::from_le_bytes(bytes)
    }

    /// Steps until nothing moves, and tells when a timer is due.
    pub fn run(&mut self) -> Option<Time> {
        loop {
            let progress = self
                .shell
                .step(&mut self.machine, &mut self.cable, self.now);
            if !progress.worked {
                return progress.deadline;
            }
        }
    }

    pub fn wait(&mut self, nanoseconds: u64) {
        self.now = self.now + Duration::from_nanos(nanoseconds);
        self.run();
    }

    pub fn map(&mut self, address: u64, dma_address: u64) {
        self.write(SMALL_TLB, (dma_address >> 12) | (OWNER << 32));
        self.write(
            SMALL_TLB + 8,
            (address >> 12) | (CONTEXT << 36) | (1 << 42) | (1 << 44),
        );
    }

    pub fn unmap(&mut self, address: u64, owner: u64) {
        self.write(SMALL_TLB, owner << 32);
        self.write(SMALL_TLB + 8, address >> 12);
    }

    pub fn post(&mut self, address: u64, len: u64, flags: u64) {
        self.write(self.block + 0x08, address);
        self.write(self.block, flags | (CONTEXT << 10) | (len << 32));
    }

    pub fn send(&mut self, address: u64, len: u64) {
        self.post(address, len, HOST_STREAM | LAST | START);
        self.run();
    }

    pub fn receive(&mut self, frame: &[u8]) {
        self.shell.receive(frame);
        self.run();
    }

    /// Writes the control bits of the interrupt register.
    pub fn act(&mut self, bits: u16) {
        self.store(Bar::Shell, self.block + 0x20, &bits.to_le_bytes());
    }

    pub fn pending_cause(&mut self) -> Option<u16> {
        let pending = self.read32(Bar::Xdma, 0x2048) & 1 != 0;
        pending.then_some((self.read(self.block + 0x20) >> 16) as u16)
    }

    pub fn fill(&mut self, dma_address: u64, data: &[u8]) {
        self.machine.memory[Machine::span(dma_address, data.len()).unwrap()].copy_from_slice(data);
    }

    pub fn bytes(&self, dma_address: u64, len: usize) -> &[u8] {
        &self.machine.memory[Machine::span(dma_address, len).unwrap()]
    }

    pub fn word(&self, dma_address: u64) -> u32 {
        u32::from_le_bytes(self.bytes(dma_address, 4).try_into().unwrap())
    }

    pub fn written_back(&self, array: u64) -> u32 {
        self.word(WRITEBACKS + 256 * array + 4 * CONTEXT)
    }

    pub fn counters(&self) -> ModelCounters {
        self.shell.status().counters
    }

    pub fn violations(&mut self) -> Vec<Violation> {
        self.shell.take_violations()
    }
}

/// Every test thereby also shows that it has caused no violation but those that it has taken.
impl Drop for Bench {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.violations(), []);
        }
    }
}

pub fn header(len: u32) -> u32 {
    0x8000_0000 | (len << 3)
}

pub fn frame(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
