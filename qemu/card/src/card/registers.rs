// SPDX-License-Identifier: MIT

//! The registers in BAR2 (§2).

use scenic_abi::command::{Opcode, Status};
use scenic_abi::registers::*;

use super::Card;
use crate::command::{CommandContext, Mailbox};
use crate::env::Env;
use crate::eth::SPEED_MBITS;
use crate::{Host, Time};

const FIRMWARE: Version = Version { major: 0, minor: 1 };
const WORD: usize = size_of::<u32>();
const HPDE_PROG_CTRL_MASK: u32 = 1;
const PFC_XOFF_TH_MASK: u32 = 0xffff;

/// The registers that hold a value of their own.
#[derive(Default)]
pub struct Registers {
    mailbox: [u32; 2],
    command: CommandStatus,
    last_reset: u16,
}

impl Card {
    /// Serves a read of BAR2.
    pub fn read_register(&mut self, now: Time, offset: u64, data: &mut [u8]) {
        let offset = usize::try_from(offset).unwrap_or(usize::MAX);
        match (data.len(), self.counter(now, offset)) {
            (WORD, _) if offset % WORD == 0 => {
                data.copy_from_slice(&self.word(now, offset).to_le_bytes())
            }
            (length, Some(count)) if length == size_of::<u64>() => {
                data.copy_from_slice(&count.to_le_bytes())
            }
            _ => data.fill(0),
        }
    }

    fn counter(&self, now: Time, offset: usize) -> Option<u64> {
        match offset {
            TX_PKT_CNT => Some(self.port.counters().tx_frames),
            RX_DROP_CNT => {
                let shared = &self.shared;
                Some(self.port.rx_drops() + shared.buffers.drops() + shared.counters.rx_bad_icrc)
            }
            CLOCK if self.shared.has(Features::CLOCK) => Some(self.clock(now)),
            _ => None,
        }
    }

    fn word(&self, now: Time, offset: usize) -> u32 {
        let upper_half = offset % size_of::<u64>();
        if let Some(count) = self.counter(now, offset - upper_half) {
            return (count >> (upper_half * 8)) as u32;
        }
        match offset {
            COMMAND_STATUS => self.registers.command.0,
            MAILBOX_LOW => self.registers.mailbox[0],
            MAILBOX_HIGH => self.registers.mailbox[1],
            MAGIC => MAGIC_VALUE,
            VERSION => Version::CURRENT.raw(),
            FIRMWARE_VERSION => FIRMWARE.raw(),
            STATUS => CardStatus::READY.after_reset(self.registers.last_reset).0,
            LINK => Link::NONE.with(Link::UP, self.port.link()).0,
            LINK_SPEED => SPEED_MBITS,
            MAC_LOW => mac_to_words(self.config.mac).0,
            MAC_HIGH => mac_to_words(self.config.mac).1,
            HPDE_PROG_CTRL => self.shared.congestion.engine_runs.into(),
            PFC_XOFF_TH => self.shared.buffers.threshold,
            PAUSED => {
                u16::from_le_bytes([self.port.paused(now), self.shared.buffers.pausing]).into()
            }
            CAPABILITIES.. => self
                .shared
                .caps
                .words()
                .get((offset - CAPABILITIES) / WORD)
                .copied()
                .unwrap_or(0),
            _ => 0,
        }
    }

    /// Serves a write to BAR2. A command that it starts is over when this returns.
    pub fn write_register(&mut self, host: &mut dyn Host, now: Time, offset: u64, data: &[u8]) {
        let (Ok(offset), Ok(value)) = (
            usize::try_from(offset),
            data.try_into().map(u32::from_le_bytes),
        ) else {
            return;
        };
        match offset {
            QP_CTX_DB | CQ_DB | EQ_DB | COMMAND_DB => {
                let outcome = self.run_command(host, now, offset, value);
                let started = self.registers.command.started().wrapping_add(1);
                let status = outcome.err().unwrap_or(Status::Success);
                self.registers.command = CommandStatus::new(started, status);
            }
            MAILBOX_LOW => self.registers.mailbox[0] = value,
            MAILBOX_HIGH => self.registers.mailbox[1] = value,
            CONTROL if Control(value).contains(Control::RESET) => {
                self.reset();
                self.registers.last_reset = Control(value).number();
            }
            HPDE_PROG_CTRL => {
                let mut env = Env {
                    host,
                    now,
                    shared: &mut self.shared,
                };
                let runs = value & HPDE_PROG_CTRL_MASK != 0;
                if env.shared.congestion.run_engine(runs) {
                    self.qps.restart_flows(&mut env);
                }
            }
            PFC_XOFF_TH => self.shared.buffers.threshold = value & PFC_XOFF_TH_MASK,
            _ => {}
        }
    }

    fn run_command(
        &mut self,
        host: &mut dyn Host,
        now: Time,
        register: usize,
        value: u32,
    ) -> Result<(), Status> {
        let (opcode, object) = Opcode::decode(register, value).ok_or(Status::BadOpcode)?;
        let [low, high] = self.registers.mailbox.map(u64::from);
        let mailbox = (high << u32::BITS) | low;
        self.shared.translations.mailbox = mailbox;
        let mut invocation = CommandContext {
            env: Env {
                host,
                now,
                shared: &mut self.shared,
            },
            qps: &mut self.qps,
            port: &mut self.port,
            mailbox: Mailbox(mailbox),
            object,
        };
        let outcome = invocation.run(opcode);
        match outcome {
            Ok(()) => log::trace!("{opcode:?} {object:#x}"),
            Err(status) => log::debug!("{opcode:?} {object:#x} is refused: {status:?}"),
        }
        outcome
    }
}
