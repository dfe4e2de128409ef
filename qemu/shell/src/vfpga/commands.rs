// SPDX-License-Identifier: MIT

//! The four words that make a command, and the FIFO behind them (`cnfg_slave_avx.sv`,
//! `cnfg_slave.sv`).

use std::collections::VecDeque;

use super::completions::Completions;
use crate::bitstream::{Form, LENGTH_BITS, VIRTUAL_ADDRESS_BITS};
use crate::env::Env;
use crate::violation::{Direction, Violation};
use crate::word::{bit, field, Store};

const FIFO_DEPTH: usize = 32;

const SOURCE: usize = 0;
const SOURCE_ADDRESS: usize = 1;
const DESTINATION: usize = 2;

const HOST_STREAM: u64 = 1;

/// The control word of either half of a command.
#[derive(Clone, Copy)]
pub struct Control(u64);

impl Control {
    pub fn is_for_host(self) -> bool {
        field(self.0, 8, 2) == HOST_STREAM
    }

    fn is_remote(self) -> bool {
        field(self.0, 8, 2) > HOST_STREAM
    }

    pub fn context(self) -> usize {
        field(self.0, 10, 6) as usize
    }

    pub fn stream_index(self) -> u64 {
        field(self.0, 16, 4)
    }

    pub fn is_last(self) -> bool {
        bit(self.0, 20)
    }

    pub fn starts(self) -> bool {
        bit(self.0, 21)
    }

    fn clears(self) -> bool {
        bit(self.0, 22)
    }

    pub fn length(self) -> usize {
        field(self.0, 32, LENGTH_BITS) as usize
    }
}

#[derive(Clone, Copy)]
pub struct Command {
    pub source: Control,
    pub address: u64,
    pub destination: Control,
}

pub struct Commands {
    form: Form,
    words: [u64; 4],
    fifo: VecDeque<Command>,
    /// Local reads and writes, then remote ones. Lost commands count too.
    posted: [u32; 4],
}

impl Commands {
    pub fn new(form: Form) -> Self {
        Self {
            form,
            words: [0; 4],
            fifo: VecDeque::new(),
            posted: [0; 4],
        }
    }

    pub fn waiting(&self) -> usize {
        self.fifo.len()
    }

    pub fn take(&mut self) -> Option<Command> {
        self.fifo.pop_front()
    }

    pub fn posted(&self, kind: usize) -> u64 {
        self.posted[kind].into()
    }

    pub fn read(&self, word: usize) -> u64 {
        match (word, self.form) {
            (SOURCE, _) => self.waiting() as u64,
            (_, Form::Wide) => 0,
            (DESTINATION, Form::Narrow) => self.words[word],
            (_, Form::Narrow) => field(self.words[word], 0, VIRTUAL_ADDRESS_BITS),
        }
    }

    pub fn write(
        &mut self,
        word: usize,
        store: Store,
        completions: &mut Completions,
        env: &mut Env,
    ) {
        store.apply(&mut self.words[word]);
        let command = Command {
            source: Control(self.words[SOURCE]),
            address: self.words[SOURCE_ADDRESS],
            destination: Control(self.words[DESTINATION]),
        };
        // The wide form looks for start bits on the bus, and the narrow one in its registers.
        let (reads, writes) = match self.form {
            Form::Narrow if word != SOURCE => return,
            Form::Narrow => (command.source.starts(), command.destination.starts()),
            Form::Wide => {
                let starts = Control(store.bits).starts();
                (starts && word == SOURCE, starts && word == DESTINATION)
            }
        };
        // Only the source's flags clear themselves. The destination's act again and again.
        self.words[SOURCE] &= !u64::from(u32::MAX);

        let halves = [
            (Direction::Read, command.source, reads),
            (Direction::Write, command.destination, writes),
        ];
        for (direction, control, started) in halves {
            if control.clears() {
                completions.clear(direction, control.context());
            }
            if started {
                let remote = control.is_remote() && reads != writes;
                let count = &mut self.posted[2 * usize::from(remote) + direction as usize];
                *count = count.wrapping_add(1);
            }
        }
        if reads || writes {
            self.post(command, env);
        }
    }

    /// The store does not wait for room.
    fn post(&mut self, command: Command, env: &mut Env) {
        env.counters.commands += 1;
        if self.fifo.len() == FIFO_DEPTH {
            env.counters.commands_lost += 1;
            return env.report(Violation::CommandLost);
        }
        self.fifo.push_back(command);
        env.counters.most_waiting = env.counters.most_waiting.max(self.fifo.len());
    }
}
