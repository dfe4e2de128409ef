// SPDX-License-Identifier: GPL-2.0

//! The command channel (§3): one command at a time, through one mailbox.

use super::{
    history::{Record, StatusName},
    Card, Generation,
};
use kernel::{
    io::poll::read_poll_timeout,
    prelude::*,
    sync::Arc,
    time::{Delta, Instant, Monotonic},
};
use kext::{
    binding::Binding,
    dev_dbg,
    dma::{Buffer, DeviceOwned},
    error::EOPNOTSUPP,
    trace,
};
use scenic_abi::{
    command::{Command, Opcode, Status, TIMEOUT_MS},
    mmio::WriteOnly,
    registers::typed::{command_doorbell, Words, COMMAND_STATUS, MAILBOX_HIGH, MAILBOX_LOW},
    PAGE_SIZE,
};

const POLL_INTERVAL: Delta = Delta::from_micros(20);

/// The page for commands, with the count of those that it has carried since the last reset.
pub(super) struct Mailbox {
    page: DeviceOwned<Buffer>,
    commands: u16,
}

impl Mailbox {
    pub(super) fn new(binding: &Arc<Binding>) -> Result<Self> {
        let page = DeviceOwned::new(binding, Buffer::new(binding, PAGE_SIZE)?);
        Ok(Self { page, commands: 0 })
    }
}

/// Why a command had no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommandError {
    /// The card is dead, perhaps as of this command, or has died since the object was created.
    Dead,
    /// The card answered with this status, and changed no object.
    Refused(Status),
}

impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::Refused(Status::BadObject | Status::BadField | Status::BadState) => {
                EINVAL
            }
            CommandError::Refused(Status::BadOpcode) => EOPNOTSUPP,
            CommandError::Refused(Status::InUse) => EBUSY,
            CommandError::Refused(Status::NoResources) => ENOMEM,
            CommandError::Refused(_) | CommandError::Dead => EIO,
        }
    }
}

impl Card {
    /// Runs `command` on `object`, and sleeps until it ends. A card that does not answer within
    /// [`TIMEOUT_MS`] is dead from then on.
    pub(crate) fn command<C: Command>(
        &self,
        object: u32,
        command: &C,
    ) -> Result<C::Reply, CommandError> {
        self.command_in(self.generation(), object, command)
    }

    /// The same for an object of `generation`, to which the card is dead once that has ended.
    pub(crate) fn command_in<C: Command>(
        &self,
        generation: Generation,
        object: u32,
        command: &C,
    ) -> Result<C::Reply, CommandError> {
        const_assert!(size_of::<C>() <= PAGE_SIZE && size_of::<C::Reply>() <= PAGE_SIZE);
        let unreachable_mailbox = |_| CommandError::Refused(Status::BadAddress);

        let mailbox = &mut *self.mailbox.lock();
        mailbox
            .page
            .write(0, command)
            .map_err(unreachable_mailbox)?;
        self.execute_and_record(mailbox, generation, C::OPCODE, object)?;
        mailbox.page.read(0).map_err(unreachable_mailbox)
    }

    /// Runs a command whose body may be a secret, and leaves nothing of that in the mailbox.
    pub(crate) fn command_with_secret<C: Command<Reply = ()>>(
        &self,
        generation: Generation,
        object: u32,
        command: &C,
    ) -> Result {
        let mailbox = &mut *self.mailbox.lock();
        mailbox.page.write(0, command)?;
        let outcome = self.execute_and_record(mailbox, generation, C::OPCODE, object);
        mailbox.page.write(0, &C::new_zeroed())?;
        Ok(outcome?)
    }

    /// Runs a command that destroys `object`. This is a fence, and it cannot fail: on return the
    /// card will not touch the object's memory again, because it has either said so or is dead.
    pub(crate) fn destroy<C: Command>(&self, object: u32, command: &C) {
        self.destroy_in(self.generation(), object, command);
    }

    /// The same for an object of `generation`.
    pub(crate) fn destroy_in<C: Command>(&self, generation: Generation, object: u32, command: &C) {
        match self.command_in(generation, object, command) {
            Ok(_) | Err(CommandError::Dead | CommandError::Refused(Status::BadObject)) => {}
            Err(CommandError::Refused(_)) => self.fail(c"it refused to destroy an object"),
        }
    }

    /// Writes a register that holds a setting. Like a command, this fails on a dead card.
    pub(crate) fn set_register(
        &self,
        register: WriteOnly<Words, u32>,
        value: u32,
    ) -> Result<(), CommandError> {
        // The mailbox keeps the write from landing in the middle of a reset.
        let _mailbox = self.mailbox.lock();
        if self.is_dead() {
            return Err(CommandError::Dead);
        }
        self.registers.write(register, value);
        Ok(())
    }

    fn execute_and_record(
        &self,
        mailbox: &mut Mailbox,
        generation: Generation,
        opcode: Opcode,
        object: u32,
    ) -> Result<(), CommandError> {
        if !generation.is_alive() || generation != self.generation() {
            return Err(CommandError::Dead);
        }
        let start = Instant::<Monotonic>::now();
        let outcome = self.execute(mailbox, opcode, object);
        let duration = start.elapsed();
        let (dev, name) = (self.device(), StatusName(outcome));
        trace::command(
            dev,
            fmt!("{:?}", opcode),
            object,
            fmt!("{:?}", name),
            duration,
        );
        if let Err(CommandError::Refused(status)) = outcome {
            dev_dbg!(
                dev,
                "the card refuses {:?} on object {}: {:?}\n",
                opcode,
                object,
                status
            );
        }
        self.history.lock().add(Record {
            opcode,
            object,
            outcome,
            duration,
        });
        outcome
    }

    /// Starts the command in `mailbox`, and waits for its status.
    fn execute(
        &self,
        mailbox: &mut Mailbox,
        opcode: Opcode,
        object: u32,
    ) -> Result<(), CommandError> {
        let start = opcode
            .start(object)
            .ok_or(CommandError::Refused(Status::BadObject))?;
        self.registers.write(command_doorbell(opcode), start);
        mailbox.commands = mailbox.commands.wrapping_add(1);
        let number = mailbox.commands;
        let status = read_poll_timeout(
            || Ok(self.registers.read(COMMAND_STATUS)),
            |status| status.is_none_or(|status| status.has_ended(number)) || self.is_dead(),
            POLL_INTERVAL,
            Delta::from_millis(TIMEOUT_MS.into()),
        )
        .map(|status| status?.status());
        let fault = match status {
            _ if self.is_dead() => return Err(CommandError::Dead),
            Ok(Some(Status::Success)) => return Ok(()),
            Ok(Some(status)) => return Err(CommandError::Refused(status)),
            Ok(None) => c"it stopped answering",
            Err(_) => c"a command timed out",
        };
        dev_err!(
            self.device(),
            "no answer to {:?} on object {:#x}\n",
            opcode,
            object
        );
        self.fail(fault);
        Err(CommandError::Dead)
    }

    /// Tells a freshly reset card where `mailbox` is.
    pub(super) fn set_mailbox(&self, mailbox: &mut Mailbox) -> Result {
        mailbox.commands = 0;
        let address = mailbox.page.address(0)?;
        // CAST: Each register takes one half.
        self.registers.write(MAILBOX_LOW, address as u32);
        self.registers
            .write(MAILBOX_HIGH, (address >> u32::BITS) as u32);
        Ok(())
    }
}
