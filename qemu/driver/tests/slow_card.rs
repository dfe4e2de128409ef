// SPDX-License-Identifier: MIT

//! The driver on a card whose commands take time, which the model's do not.

use scenic_abi::command::queue::Nop;
use scenic_abi::command::Status;
use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::registers::CommandStatus;
use scenic_driver::{Device, Driver};

const TIMEOUT: u32 = 10;

/// Ends a command with `status` after `ticks`. It has no memory, since NOP needs none.
struct SlowCard {
    ticks: u32,
    status: Status,
}

impl Device for SlowCard {
    fn read_register(&mut self, _: usize) -> u32 {
        match self.ticks {
            0 => CommandStatus::new(1, self.status).0,
            1 => CommandStatus::new(1, Status::Running).0,
            // It has not begun yet, and still shows a success.
            _ => CommandStatus::default().0,
        }
    }

    fn write_register(&mut self, _: usize, _: u32) {}

    fn write_doorbell(&mut self, _: Record, _: Slot, _: u32) {}

    fn allocate(&mut self, _: usize) -> u64 {
        0
    }

    fn read_memory(&mut self, _: u64, _: &mut [u8]) {}

    fn write_memory(&mut self, _: u64, _: &[u8]) {}

    fn poll_timeout<T>(&mut self, mut poll: impl FnMut(&mut Self) -> Option<T>) -> Option<T> {
        (0..TIMEOUT).find_map(|_| {
            self.ticks = self.ticks.saturating_sub(1);
            poll(self)
        })
    }
}

#[test]
fn a_command_is_awaited_until_the_timeout() {
    let run = |ticks, status| Driver::new(SlowCard { ticks, status }).command(0, Nop {});
    assert_eq!(run(TIMEOUT, Status::Success), Ok(()));
    assert_eq!(run(TIMEOUT, Status::InUse), Err(Status::InUse));
    assert_eq!(run(TIMEOUT + 1, Status::Success), Err(Status::Running));
}
