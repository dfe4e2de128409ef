// SPDX-License-Identifier: MIT

//! The whole card behind its PCI function.

use scenic_card::{Progress, Time, Wire};

use crate::bar::Bar;
use crate::bitstream::{Bitstream, VFPGAS};
use crate::env::{Env, ModelCounters};
use crate::fault_injection::{Design, FaultInjection};
use crate::host::Host;
use crate::map::{self, Target};
use crate::network::Network;
use crate::registers::Registers;
use crate::static_layer::{Effect, StaticLayer};
use crate::vfpga::{Block, HostNetworking, Scu, Vfpga};
use crate::violation::Violation;
use crate::word::{self, Store};
use crate::xdma::Xdma;

const NETWORK_VFPGA: usize = 0;

/// The state of a [`Shell`], for tests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// What was loaded.
    pub bitstream: Bitstream,
    /// One bit for each DMA engine that runs: 2:0 towards the card, and 5:3 towards the host.
    pub engines: u64,
    /// Whether the host-networking SCU has a ring to write frames to.
    pub has_ring: bool,
    /// One bit for each vFPGA.
    pub isolated: u64,
    /// The valid entries of all TLBs.
    pub tlb_entries: usize,
    /// The commands in all FIFOs.
    pub waiting: usize,
    /// Counts since the bitstream was loaded.
    pub counters: ModelCounters,
}

/// A card that has been loaded with the shell.
pub struct Shell {
    /// How it misbehaves.
    pub fault_injection: FaultInjection,
    xdma: Xdma,
    counters: ModelCounters,
    violations: Vec<Violation>,
    fabric: Fabric,
}

/// What the bitstream defines.
struct Fabric {
    static_layer: StaticLayer,
    registers: Registers,
    network: Network,
    vfpgas: [Vfpga; VFPGAS],
}

impl Shell {
    /// A card just after power-on.
    pub fn new(bitstream: Bitstream) -> Self {
        let vfpga = |number| {
            let scu = match number {
                NETWORK_VFPGA => Scu::HostNetworking(HostNetworking::new(bitstream.scu)),
                _ => Scu::scratch(),
            };
            Vfpga::new(bitstream.form, scu)
        };
        Self {
            fault_injection: FaultInjection::default(),
            xdma: Xdma::default(),
            counters: ModelCounters::default(),
            violations: Vec::new(),
            fabric: Fabric {
                static_layer: StaticLayer::new(),
                registers: Registers::new(bitstream),
                network: Network::new(),
                vfpgas: std::array::from_fn(vfpga),
            },
        }
    }

    /// A PCI reset, which reaches only the DMA core.
    pub fn reset_function(&mut self) {
        self.xdma.reset();
    }

    /// Serves a read of any width and alignment. It changes no state.
    pub fn read(&mut self, bar: Bar, offset: u64, data: &mut [u8]) {
        for part in word::parts(offset, data.len(), bar.word_size()) {
            let word = match self.fault_injection.override_read(bar, part.offset) {
                Some(word) => Ok(word),
                None => self.fabric.read(bar, part.offset, &self.xdma),
            };
            let word = word.unwrap_or_else(|violation| {
                self.violations.push(violation);
                u64::MAX
            });
            data[part.bytes].copy_from_slice(&word.to_le_bytes()[part.lanes]);
        }
    }

    /// Serves a write of any width and alignment. Transfers that it starts wait for [`Self::step`].
    pub fn write(&mut self, host: &mut dyn Host, now: Time, bar: Bar, offset: u64, data: &[u8]) {
        let (fabric, env) = &mut self.split(host, now);
        if env.fault_injection.design != Design::Coyote {
            return env.report(Violation::ForeignWrite { bar, offset });
        }
        for part in word::parts(offset, data.len(), bar.word_size()) {
            let store = Store::new(part.lanes, &data[part.bytes]);
            if let Err(violation) = fabric.write(bar, part.offset, store, env) {
                env.report(violation);
            }
            fabric.signal(env);
        }
    }

    /// Takes a frame from the port. It waits in the SCU for [`Self::step`].
    pub fn receive(&mut self, frame: &[u8]) {
        let Fabric {
            registers,
            network,
            vfpgas,
            ..
        } = &mut self.fabric;
        let Scu::HostNetworking(scu) = &mut vfpgas[NETWORK_VFPGA].scu else {
            return;
        };
        let (frame, rdma) = (
            self.fault_injection.through_mac(frame),
            registers.bitstream.rdma,
        );
        network.blocked = registers.is_isolated(NETWORK_VFPGA) || !scu.has_room();
        if network.blocked || (network.receive(&frame, rdma) && !scu.accept(&frame)) {
            self.counters.frames_discarded += 1;
        }
    }

    /// Takes `count` copies of a frame, faster than any host can follow but not back to back.
    pub fn receive_burst(&mut self, host: &mut dyn Host, now: Time, frame: &[u8], count: u16) {
        for _ in 0..count {
            self.receive(frame);
            let (fabric, env) = &mut self.split(host, now);
            fabric.run(env);
        }
    }

    /// Moves all data that can move.
    pub fn step(&mut self, host: &mut dyn Host, wire: &mut dyn Wire, now: Time) -> Progress {
        let (fabric, env) = &mut self.split(host, now);
        let mut progress = fabric.run(env);
        progress.worked |= fabric.network.flush(wire);
        progress
    }

    /// Drops up to `count` TLB entries of the network's vFPGA, as another user's entries would.
    pub fn evict(&mut self, count: usize) {
        self.counters.evictions += self.fabric.vfpgas[NETWORK_VFPGA].evict(count) as u64;
    }

    /// Isolates just the vFPGAs of a mask, as a broken-off reconfiguration would leave them.
    pub fn isolate(&mut self, vfpgas: u64) {
        self.fabric.registers.set_isolated(vfpgas);
    }

    /// Hands over the violations since the last call.
    pub fn take_violations(&mut self) -> Vec<Violation> {
        std::mem::take(&mut self.violations)
    }

    /// Tells the state.
    pub fn status(&self) -> Status {
        let Fabric {
            registers, vfpgas, ..
        } = &self.fabric;
        let scu = &vfpgas[NETWORK_VFPGA].scu;
        Status {
            bitstream: registers.bitstream,
            engines: self.xdma.running(),
            has_ring: matches!(scu, Scu::HostNetworking(scu) if scu.has_ring()),
            isolated: registers.isolated(),
            tlb_entries: vfpgas.iter().map(Vfpga::tlb_entries).sum(),
            waiting: vfpgas.iter().map(Vfpga::commands_waiting).sum(),
            counters: self.counters,
        }
    }

    fn split<'a>(&'a mut self, host: &'a mut dyn Host, now: Time) -> (&'a mut Fabric, Env<'a>) {
        let env = Env {
            host,
            now,
            xdma: &mut self.xdma,
            fault_injection: &mut self.fault_injection,
            counters: &mut self.counters,
            violations: &mut self.violations,
        };
        (&mut self.fabric, env)
    }
}

impl Fabric {
    fn read(&self, bar: Bar, offset: u64, xdma: &Xdma) -> Result<u64, Violation> {
        Ok(match bar {
            Bar::Static => self.static_layer.read(offset, xdma),
            Bar::Xdma => xdma.read(offset),
            Bar::Shell => match self.target(offset)? {
                Target::Registers => self.registers.read(offset, &self.network, xdma),
                Target::Vfpga(number, block) => self.vfpgas[number].read(block, offset),
            },
        })
    }

    fn write(
        &mut self,
        bar: Bar,
        offset: u64,
        store: Store,
        env: &mut Env,
    ) -> Result<(), Violation> {
        match bar {
            Bar::Static => match self.static_layer.write(offset, store) {
                Effect::None => {}
                Effect::ResetShell => self.reset_shell(),
                Effect::Reconfigure => return Err(Violation::Reconfiguration),
            },
            Bar::Xdma => env.xdma.write(offset, store),
            Bar::Shell => match self.target(offset)? {
                Target::Registers => self.registers.write(offset, store, &mut self.network),
                Target::Vfpga(number, block) => {
                    self.vfpgas[number].write(block, offset, store, env)
                }
            },
        }
        Ok(())
    }

    fn target(&self, offset: u64) -> Result<Target, Violation> {
        match map::decode(offset, self.registers.bitstream.form) {
            _ if !self.static_layer.connects_shell() => Err(Violation::Isolated { offset }),
            Some(Target::Vfpga(number, Block::Scu)) if self.registers.is_isolated(number) => {
                Err(Violation::Isolated { offset })
            }
            target => target.ok_or(Violation::NoRegister { offset }),
        }
    }

    fn reset_shell(&mut self) {
        self.registers = Registers::new(self.registers.bitstream);
        self.network = Network::new();
        self.vfpgas.iter_mut().for_each(Vfpga::reset);
    }

    fn run(&mut self, env: &mut Env) -> Progress {
        let mut progress = Progress::default();
        for (number, vfpga) in self.vfpgas.iter_mut().enumerate() {
            if self.static_layer.connects_shell() && !self.registers.is_isolated(number) {
                let own = vfpga.run(&mut self.network, env);
                progress.worked |= own.worked;
                progress.deadline = Time::earlier(progress.deadline, own.deadline);
            }
        }
        self.signal(env);
        progress
    }

    /// Sends the writebacks and the interrupts that are due.
    fn signal(&mut self, env: &mut Env) {
        if !self.static_layer.connects_shell() {
            return env.xdma.sample(0, env.host);
        }
        // A line is low for a clock between two causes, so each gets a message.
        env.xdma.sample(self.interrupt_lines(), env.host);
        for vfpga in &mut self.vfpgas {
            vfpga.signal(env);
        }
        env.xdma.sample(self.interrupt_lines(), env.host);
    }

    fn interrupt_lines(&self) -> u64 {
        let lines = self.vfpgas.iter().map(Vfpga::is_interrupting);
        (0..)
            .zip(lines)
            .map(|(line, high)| u64::from(high) << line)
            .sum()
    }
}
