// SPDX-License-Identifier: MIT

//! The build time and the resets (`system_config_register.v`, `open_nic_shell.sv`).

use std::time::Duration;

use scenic_card::Time;

use crate::bitstream::BUILD_TIME;
use crate::map::UNDECODED;

/// The RTL takes about a microsecond, which no guest would notice.
const RESET_TIME: Duration = Duration::from_millis(1);

const BUILD: u32 = 0x00;
const SYSTEM_RESET: u32 = 0x04;
const SYSTEM_DONE: u32 = 0x08;
const SHELL_RESET: u32 = 0x0c;
const SHELL_DONE: u32 = 0x10;
const USER_RESET: u32 = 0x14;
const USER_DONE: u32 = 0x18;

/// The stock plugin's two halves, and the boxes around them.
const USER_BLOCKS: u32 = 0xc001_0001;

/// The blocks' bits in the shell's reset register.
pub const QDMA: u32 = 1;

pub const fn cmac(port: usize) -> u32 {
    0x10 << (4 * port)
}

pub const fn adapter(port: usize) -> u32 {
    0x20 << (4 * port)
}

/// Each mask has the blocks that are in reset.
pub struct System {
    shell: u32,
    user: u32,
    whole: bool,
    done_at: Option<Time>,
    shell_blocks: u32,
}

impl System {
    pub fn new(ports: usize) -> Self {
        Self {
            shell: 0,
            user: 0,
            whole: false,
            done_at: None,
            shell_blocks: (0..ports).fold(QDMA, |all, port| all | cmac(port) | adapter(port)),
        }
    }

    pub fn is_resetting(&self, blocks: u32) -> bool {
        self.shell & blocks != 0
    }

    pub fn deadline(&self) -> Option<Time> {
        self.done_at
    }

    pub fn advance(&mut self, now: Time) {
        if self.done_at.take_if(|due| *due <= now).is_some() {
            (self.shell, self.user, self.whole) = (0, 0, false);
        }
    }

    pub fn read(&self, offset: u32) -> u32 {
        match offset {
            BUILD => BUILD_TIME,
            SYSTEM_DONE => (!self.whole).into(),
            SHELL_DONE => !self.shell,
            USER_DONE => !self.user,
            _ => UNDECODED,
        }
    }

    /// Gives the blocks of the shell whose reset begins.
    pub fn write(&mut self, now: Time, offset: u32, value: u32) -> u32 {
        let (shell, user) = match offset {
            SYSTEM_RESET => (self.shell_blocks, USER_BLOCKS),
            SHELL_RESET => (value & self.shell_blocks, 0),
            USER_RESET => (0, value & USER_BLOCKS),
            _ => return 0,
        };
        self.whole |= offset == SYSTEM_RESET;
        self.shell |= shell;
        self.user |= user;
        self.done_at = Some(now + RESET_TIME);
        shell
    }
}
