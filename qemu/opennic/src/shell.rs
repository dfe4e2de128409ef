// SPDX-License-Identifier: MIT

//! The whole card: its registers, and the streams between QDMA and the ports.

use scenic_card::{Progress, Time, Wire};

use crate::adapter::Adapter;
use crate::bar::Bar;
use crate::bitstream::Bitstream;
use crate::cmac::Cmac;
use crate::env::{Env, ModelCounters};
use crate::fault_injection::{Design, FaultInjection, QdmaError};
use crate::function::Function;
use crate::host::Host;
use crate::map::{self, Target};
use crate::port::{Cable, Port};
use crate::qdma::Qdma;
use crate::system::{self, System};
use crate::violation::Violation;

const WORD: usize = size_of::<u32>();
/// The frames that a function sends in one step, so that a long ring starves nothing.
const FRAMES_PER_STEP: usize = 32;

/// What a test may want to know of one function and its port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// What the card was programmed with.
    pub bitstream: Bitstream,
    /// Whether the receiver has aligned its lanes.
    pub aligned: bool,
    /// Whether the receiver expects RS-FEC.
    pub fec: bool,
    /// Whether the transceiver is looped back.
    pub loopback: bool,
    /// The function's enabled transmit queues.
    pub transmit_queues: usize,
    /// The function's enabled receive queues.
    pub receive_queues: usize,
    /// Whether a frame waits at the head of the stream that all transmit queues share.
    pub transmit_blocked: bool,
    /// Whether a fatal error has stopped all reception.
    pub receive_halted: bool,
    /// By how many frames the adapter's lengths are out of step.
    pub stale_lengths: usize,
    /// Of the whole card.
    pub counters: ModelCounters,
}

/// A card. Each method's `function` or `port` must be below [`Bitstream::ports`].
pub struct Shell {
    /// A test may change it at any time.
    pub fault_injection: FaultInjection,
    bitstream: Bitstream,
    system: System,
    qdma: Qdma,
    ports: Vec<Port>,
    counters: ModelCounters,
    violations: Vec<Violation>,
}

impl Shell {
    /// A card that has just been programmed, with no cables.
    pub fn new(bitstream: Bitstream) -> Self {
        let port = |_| Port::new(bitstream.max_frame, Cable::default());
        Self {
            fault_injection: FaultInjection::default(),
            bitstream,
            system: System::new(bitstream.ports()),
            qdma: Qdma::new(bitstream.ports()),
            ports: (0..bitstream.ports()).map(port).collect(),
            counters: ModelCounters::default(),
            violations: Vec::new(),
        }
    }

    /// Programs the card again, which ends all faults. The cables stay plugged in.
    pub fn reload(&mut self, bitstream: Bitstream) {
        let old = std::mem::replace(self, Self::new(bitstream));
        for (port, old) in self.ports.iter_mut().zip(old.ports) {
            port.cable.plugged = old.cable.plugged;
        }
    }

    /// Serves a read of any size and alignment.
    pub fn read(&mut self, function: usize, now: Time, bar: Bar, offset: u64, data: &mut [u8]) {
        self.advance(now);
        let skipped = (offset % WORD as u64) as usize;
        let words = (offset - skipped as u64..bar.size().into()).step_by(WORD);
        let words = words.flat_map(|at| self.read_word(function, now, bar, at).to_le_bytes());
        data.fill(u8::MAX);
        for (byte, value) in data.iter_mut().zip(words.skip(skipped)) {
            *byte = value;
        }
    }

    /// Serves a write of whole words.
    pub fn write(&mut self, function: usize, now: Time, bar: Bar, offset: u64, data: &[u8]) {
        if self.fault_injection.design != Design::OpenNic {
            return self
                .violations
                .push(Violation::ForeignWrite { bar, offset });
        }
        if offset % WORD as u64 != 0 || data.len() % WORD != 0 {
            return self
                .violations
                .push(Violation::PartialWrite { bar, offset });
        }
        let offsets = (offset..bar.size().into()).step_by(WORD);
        for (at, word) in offsets.zip(data.chunks_exact(WORD)) {
            let value = u32::from_le_bytes(std::array::from_fn(|byte| word[byte]));
            self.advance(now);
            let result = self.write_word(function, now, bar, at, value);
            self.violations.extend(result.err());
        }
        // The link must notice each setting, even one that the next write takes back.
        self.advance(now);
    }

    /// Plugs a port's cable in, or pulls it out.
    pub fn set_link(&mut self, port: usize, now: Time, up: bool) {
        self.change_cable(port, now, |cable| cable.plugged = up);
    }

    /// Changes what lies beyond a port.
    pub fn change_cable<T>(
        &mut self,
        port: usize,
        now: Time,
        change: impl FnOnce(&mut Cable) -> T,
    ) -> T {
        self.advance(now);
        let result = change(&mut self.ports[port].cable);
        self.advance(now);
        result
    }

    /// Takes a frame from a port's cable. It reaches the host in a later step.
    pub fn receive(&mut self, port: usize, now: Time, frame: &[u8]) {
        self.advance(now);
        if !self.system.is_resetting(system::adapter(port)) {
            self.ports[port].receive(frame, self.fault_injection.adapter_mended);
        }
    }

    /// Does one function's DMA and interrupts, and sends on its port.
    pub fn step(
        &mut self,
        function: usize,
        host: &mut dyn Host,
        wire: &mut dyn Wire,
        now: Time,
    ) -> Progress {
        self.advance(now);
        let mended = self.fault_injection.adapter_mended;
        let mut worked = false;
        for _ in 0..FRAMES_PER_STEP {
            let moved = self.fetch(function, host, now)
                | self.forward()
                | self.ports[function].transmit(wire, mended);
            if !moved {
                break;
            }
            worked = true;
        }
        worked |= self.deliver(function, host, now);
        let timer = self.with_env(function, host, now, |qdma, _, env| qdma.report(env));
        let faults = &self.fault_injection;
        let reset = self.system.deadline().filter(|_| !faults.resets_hang);
        let command = (self.qdma.command_deadline()).filter(|_| !faults.commands_hang);
        Progress {
            worked,
            deadline: [timer, reset, command].into_iter().flatten().min(),
            ..Progress::default()
        }
    }

    /// Moves received frames to this function's memory, and tells whether there were any.
    pub fn deliver(&mut self, function: usize, host: &mut dyn Host, now: Time) -> bool {
        self.with_env(function, host, now, |qdma, ports, env| {
            let mut worked = false;
            for (number, port) in ports.iter_mut().enumerate() {
                while let Some(frame) = port.adapter.peek_incoming() {
                    let queue = port.function.steer(frame);
                    if qdma.is_halted() || qdma.receiver(queue).unwrap_or(number) != function {
                        break;
                    }
                    if let Some(frame) = port.adapter.next_incoming() {
                        qdma.receive(queue, frame, env);
                    }
                    worked = true;
                }
            }
            worked
        })
    }

    /// Makes QDMA fail. Gives `None` if the function has no such queue running.
    pub fn inject(
        &mut self,
        function: usize,
        host: &mut dyn Host,
        now: Time,
        error: QdmaError,
    ) -> Option<()> {
        self.with_env(function, host, now, |qdma, _, env| qdma.inject(error, env))
    }

    /// Adds to a port's counts of FEC codewords that had errors.
    pub fn count_codewords(&mut self, port: usize, corrected: u64, uncorrected: u64) {
        let cmac = &mut self.ports[port].cmac;
        cmac.count_codewords(corrected, uncorrected);
    }

    /// What the driver has done wrong since the last call.
    pub fn take_violations(&mut self) -> Vec<Violation> {
        std::mem::take(&mut self.violations)
    }

    /// As of the last access or step.
    pub fn status(&self, function: usize) -> Status {
        let Port { cmac, adapter, .. } = &self.ports[function];
        let (transmit_queues, receive_queues) = self.qdma.enabled_queues(function);
        Status {
            bitstream: self.bitstream,
            aligned: cmac.is_aligned(),
            fec: cmac.has_fec(),
            loopback: cmac.is_looped(),
            transmit_queues,
            receive_queues,
            transmit_blocked: self.qdma.outgoing().is_some(),
            receive_halted: self.qdma.is_halted(),
            stale_lengths: adapter.stale_lengths(),
            counters: self.counters,
        }
    }

    /// Ends the resets, the command and the alignments whose time has come.
    fn advance(&mut self, now: Time) {
        if !self.fault_injection.resets_hang {
            self.system.advance(now);
        }
        if !self.fault_injection.commands_hang {
            if let Some(result) = self.qdma.finish_command(now) {
                self.counters.commands += 1;
                self.violations.extend(result.err());
            }
        }
        for port in &mut self.ports {
            port.cmac.advance(now, &port.cable);
        }
    }

    fn with_env<T>(
        &mut self,
        function: usize,
        host: &mut dyn Host,
        now: Time,
        action: impl FnOnce(&mut Qdma, &mut [Port], &mut Env<'_>) -> T,
    ) -> T {
        let mut env = Env {
            function,
            host,
            now,
            fault_injection: &mut self.fault_injection,
            counters: &mut self.counters,
            violations: &mut self.violations,
        };
        action(&mut self.qdma, &mut self.ports, &mut env)
    }

    fn fetch(&mut self, function: usize, host: &mut dyn Host, now: Time) -> bool {
        self.with_env(function, host, now, |qdma, ports, env| {
            let fetched = qdma.fetch(env);
            if let Some(queue) = qdma.outgoing().filter(|_| fetched).map(|it| it.queue) {
                if !ports.iter().any(|port| port.function.owns(queue)) {
                    env.violations.push(Violation::OutsideRanges { queue });
                }
            }
            fetched
        })
    }

    /// Passes QDMA's frame to each function whose range has its queue. With none, it stays.
    fn forward(&mut self) -> bool {
        let Some(queue) = self.qdma.outgoing().map(|frame| frame.queue) else {
            return false;
        };
        let takers = || {
            let ports = self.ports.iter().enumerate();
            ports.filter(|(_, port)| port.function.owns(queue))
        };
        let is_ready = |(number, port): (usize, &Port)| {
            port.adapter.can_send() && !self.system.is_resetting(system::adapter(number))
        };
        if takers().next().is_none() || !takers().all(is_ready) {
            return false;
        }
        let Some(frame) = self.qdma.take_outgoing() else {
            return false;
        };
        for port in &mut self.ports {
            if port.function.owns(queue) {
                let result = port.adapter.send(frame.bytes.clone(), frame.metadata);
                self.violations.extend(result.err());
            }
        }
        true
    }

    fn read_word(&mut self, function: usize, now: Time, bar: Bar, offset: u64) -> u32 {
        if let Some(value) = self.fault_injection.override_read(bar, offset) {
            return value;
        }
        if bar == Bar::Qdma {
            return self.qdma.read(function, now, offset as u32);
        }
        match map::decode(offset, self.ports.len()) {
            Some((Target::System, at)) => self.system.read(at),
            Some((Target::Function(port), at)) => self.ports[port].function.read(at),
            Some((Target::Cmac(port), at)) => self.ports[port].cmac.read(at),
            Some((Target::Adapter(port), at)) => self.ports[port].adapter.read(at),
            Some((Target::Constant(value), _)) => value,
            None => {
                self.violations.push(Violation::NoRegister { offset });
                u32::MAX
            }
        }
    }

    fn write_word(
        &mut self,
        function: usize,
        now: Time,
        bar: Bar,
        offset: u64,
        value: u32,
    ) -> Result<(), Violation> {
        let out_of_reset = |block| match self.system.is_resetting(block) {
            true => Err(Violation::WriteInReset { bar, offset }),
            false => Ok(()),
        };
        if bar == Bar::Qdma {
            out_of_reset(system::QDMA)?;
            return self.qdma.write(function, now, offset as u32, value);
        }
        match map::decode(offset, self.ports.len()).ok_or(Violation::NoRegister { offset })? {
            (Target::System, at) => {
                let blocks = self.system.write(now, at, value);
                self.reset(blocks, now);
            }
            (Target::Function(port), at) => {
                out_of_reset(system::QDMA)?;
                self.ports[port].function.write(at, value);
            }
            (Target::Cmac(port), at) => {
                out_of_reset(system::cmac(port))?;
                self.ports[port].cmac.write(now, at, value);
            }
            (Target::Adapter(_) | Target::Constant(_), _) => {}
        }
        Ok(())
    }

    fn reset(&mut self, blocks: u32, now: Time) {
        let max_frame = self.bitstream.max_frame;
        if blocks & system::QDMA != 0 {
            self.qdma = Qdma::new(self.ports.len());
            self.fault_injection.transmit_stalled = false;
            self.counters.qdma_resets += 1;
        }
        for (number, port) in self.ports.iter_mut().enumerate() {
            if blocks & system::QDMA != 0 {
                port.function = Function::new();
            }
            if blocks & system::cmac(number) != 0 {
                port.cmac = Cmac::new(max_frame, now);
            }
            if blocks & system::adapter(number) != 0 {
                port.adapter = Adapter::new(max_frame);
            }
        }
    }
}
