// SPDX-License-Identifier: MIT

//! One vFPGA: its SCU, and the services that the shell puts around it.

mod commands;
mod completions;
mod host_networking;
mod interrupts;
mod mmu;
mod receiver;
mod stream;
mod tlb;
mod transmitter;

use scenic_card::Progress;

use self::commands::Commands;
use self::completions::Completions;
pub use self::host_networking::HostNetworking;
use self::interrupts::{Cause, Interrupts, Invalidation};
use self::mmu::Mmu;
pub use self::tlb::{LARGE_PAGES, SMALL_PAGES};
use crate::bitstream::Form;
use crate::env::Env;
use crate::network::Network;
use crate::violation::{Direction, Violation};
use crate::word::{bit, Store};

const SCRATCH_REGISTERS: usize = 64;

/// The command block's registers, in words of 64 bits (`cnfg_slave_avx.sv`, `cnfg_slave.sv`).
mod index {
    pub const COMMAND: usize = 0;
    pub const INTERRUPT: usize = 4;
    pub const POSTED: usize = 8;
    pub const INTERRUPT_COUNTS: usize = 12;
    pub const WRITEBACK: usize = 16;
    pub const WRITEBACK_END: usize = 20;
}

/// The bits of the lowest byte of the interrupt register, which act when written.
mod action {
    pub const ACKNOWLEDGE: u32 = 0;
    pub const END_READ_FAULT: u32 = 1;
    pub const END_WRITE_FAULT: u32 = 2;
    pub const RETRY: u32 = 3;
    pub const INVALIDATE: u32 = 4;
    pub const LAST: u32 = 5;
    pub const LOCK: u32 = 6;
}

/// The register blocks of a vFPGA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block {
    LargeTlb,
    SmallTlb,
    Scu,
    Commands,
}

/// The user logic.
pub enum Scu {
    HostNetworking(HostNetworking),
    /// Stands for any other SCU: registers that keep what is written, and no data path.
    Scratch(Vec<u64>),
}

impl Scu {
    pub fn scratch() -> Self {
        Self::Scratch(vec![0; SCRATCH_REGISTERS])
    }
}

/// What an SCU moves data with.
pub struct Services {
    mmu: Mmu,
    commands: Commands,
    completions: Completions,
    interrupts: Interrupts,
}

pub struct Vfpga {
    pub scu: Scu,
    services: Services,
    form: Form,
}

impl Vfpga {
    pub fn new(form: Form, scu: Scu) -> Self {
        let services = Services {
            mmu: Mmu::new(),
            commands: Commands::new(form),
            completions: Completions::new(form),
            interrupts: Interrupts::default(),
        };
        let mut vfpga = Self {
            scu,
            services,
            form,
        };
        vfpga.reset();
        vfpga
    }

    /// What is in block RAM, or has no reset, stays as it is.
    pub fn reset(&mut self) {
        let services = &mut self.services;
        services.mmu.reset();
        services.commands = Commands::new(self.form);
        services.completions.reset();
        services.interrupts = Interrupts::default();
        match &mut self.scu {
            Scu::HostNetworking(scu) => scu.reset(&mut services.interrupts),
            Scu::Scratch(registers) => registers.fill(0),
        }
        services.interrupts.latch();
    }

    pub fn read(&self, block: Block, offset: u64) -> u64 {
        let word = word_index(offset);
        match (block, &self.scu) {
            (Block::LargeTlb, _) => self.services.mmu.large.read(word),
            (Block::SmallTlb, _) => self.services.mmu.small.read(word),
            (Block::Scu, Scu::HostNetworking(scu)) => scu.read(word),
            (Block::Scu, Scu::Scratch(registers)) => registers[word % SCRATCH_REGISTERS],
            (Block::Commands, _) => self.services.read(word % self.command_words()),
        }
    }

    pub fn write(&mut self, block: Block, offset: u64, store: Store, env: &mut Env) {
        let word = word_index(offset);
        let command_word = word % self.command_words();
        match (block, &mut self.scu) {
            (Block::LargeTlb, _) => self.services.mmu.large.write(word, store, env),
            (Block::SmallTlb, _) => self.services.mmu.small.write(word, store, env),
            (Block::Scu, Scu::HostNetworking(scu)) => scu.write(word, store),
            (Block::Scu, Scu::Scratch(registers)) => {
                store.apply(&mut registers[word % SCRATCH_REGISTERS]);
            }
            (Block::Commands, _) => self.services.write(command_word, store, env),
        }
    }

    pub fn run(&mut self, network: &mut Network, env: &mut Env) -> Progress {
        if let Scu::HostNetworking(scu) = &mut self.scu {
            return scu.run(&mut self.services, network, env);
        }
        while self.services.commands.take().is_some() {
            let why = "went to a vFPGA whose SCU moves no data";
            env.report(Violation::UnservedCommand { why });
        }
        Progress::default()
    }

    /// Sends the writebacks that are due, and lets the next cause of an interrupt come forward.
    pub fn signal(&mut self, env: &mut Env) {
        let Services {
            mmu,
            completions,
            interrupts,
            ..
        } = &mut self.services;
        completions.write_back(env);
        let in_flight = || match &self.scu {
            Scu::HostNetworking(scu) => scu.write_in_flight(),
            Scu::Scratch(_) => None,
        };
        while let Some(Invalidation { owner, is_last, .. }) = mmu.finish_invalidation(in_flight()) {
            if is_last {
                interrupts.raise(Cause::Invalidated { owner });
            }
        }
        interrupts.latch();
    }

    pub fn is_interrupting(&self) -> bool {
        self.services.interrupts.is_pending()
    }

    pub fn tlb_entries(&self) -> usize {
        self.services.mmu.small.entries() + self.services.mmu.large.entries()
    }

    pub fn evict(&mut self, count: usize) -> usize {
        let small = self.services.mmu.small.evict(count);
        small + self.services.mmu.large.evict(count - small)
    }

    pub fn commands_waiting(&self) -> usize {
        self.services.commands.waiting()
    }

    /// After this many words the command block repeats.
    fn command_words(&self) -> usize {
        match self.form {
            Form::Wide => 512,
            Form::Narrow => 256,
        }
    }
}

impl Services {
    fn read(&self, word: usize) -> u64 {
        use index::*;
        match word {
            COMMAND..INTERRUPT => self.commands.read(word - COMMAND),
            INTERRUPT..POSTED => self.interrupts.read(word - INTERRUPT),
            POSTED..INTERRUPT_COUNTS => self.commands.posted(word - POSTED),
            INTERRUPT_COUNTS..WRITEBACK => self.interrupts.count(word - INTERRUPT_COUNTS),
            WRITEBACK..WRITEBACK_END => self.completions.base(word - WRITEBACK),
            _ => self.completions.read_counts(word),
        }
    }

    fn write(&mut self, word: usize, store: Store, env: &mut Env) {
        use index::*;
        match word {
            COMMAND..INTERRUPT => {
                let completions = &mut self.completions;
                self.commands.write(word - COMMAND, store, completions, env);
            }
            INTERRUPT..POSTED => {
                self.interrupts.write(word - INTERRUPT, store);
                if word == INTERRUPT {
                    self.act(store.bits);
                }
            }
            WRITEBACK..WRITEBACK_END => self.completions.set_base(word - WRITEBACK, store, env),
            _ => {}
        }
    }

    fn act(&mut self, bits: u64) {
        use action::*;
        if bit(bits, ACKNOWLEDGE) {
            self.interrupts.acknowledge();
        }
        if bit(bits, END_READ_FAULT) {
            self.mmu.resolve_fault(Direction::Read, bit(bits, RETRY));
        }
        if bit(bits, END_WRITE_FAULT) {
            self.mmu.resolve_fault(Direction::Write, bit(bits, RETRY));
        }
        match (bit(bits, INVALIDATE), bit(bits, LOCK), bit(bits, LAST)) {
            (true, true, _) => self.mmu.toggle_lock(),
            (true, false, last) => self.mmu.invalidate(self.interrupts.invalidation(last)),
            _ => {}
        }
    }
}

fn word_index(offset: u64) -> usize {
    offset as usize / size_of::<u64>()
}
