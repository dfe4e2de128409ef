// SPDX-License-Identifier: MIT

//! The SCU's transmit side, which is only a wire from its first host stream to the port.

use scenic_card::MAX_FRAME;

use super::commands::Command;
use super::mmu::{Step, Transfer};
use super::Services;
use crate::bitstream::BEAT;
use crate::env::Env;
use crate::network::Network;
use crate::violation::{Direction, Violation};
use crate::xdma::Channel;

struct Fetch {
    transfer: Transfer,
    /// Where in the frame its bytes go.
    start: usize,
    is_last: bool,
}

#[derive(Default)]
pub struct Transmitter {
    /// What commands without the `last` flag have gathered.
    frame: Vec<u8>,
    fetch: Option<Fetch>,
}

impl Transmitter {
    /// Tells whether it did anything.
    pub fn run(&mut self, services: &mut Services, network: &mut Network, env: &mut Env) -> bool {
        let mut worked = false;
        while network.has_room() && self.step(services, network, env) {
            worked = true;
        }
        worked
    }

    fn step(&mut self, services: &mut Services, network: &mut Network, env: &mut Env) -> bool {
        let Some(Fetch {
            transfer,
            start,
            is_last,
        }) = &mut self.fetch
        else {
            if env.fault_injection.transmit_stalled {
                return false;
            }
            let Some(command) = services.commands.take() else {
                return false;
            };
            if let Err(why) = self.start(command) {
                env.report(Violation::UnservedCommand { why });
            }
            return true;
        };
        match services
            .mmu
            .advance(transfer, &mut services.interrupts, env)
        {
            Step::Wait => return false,
            Step::Move(address, bytes) => {
                env.read(
                    Channel::HostStreams,
                    address,
                    &mut self.frame[*start..][bytes],
                );
                return true;
            }
            Step::Dropped => self.frame.truncate(*start),
            Step::Done if *is_last => {
                network.send(std::mem::take(&mut self.frame));
                services
                    .completions
                    .complete(Direction::Read, transfer.context, env);
            }
            Step::Done => {}
        }
        self.fetch = None;
        true
    }

    fn start(&mut self, command: Command) -> Result<(), &'static str> {
        let Command {
            source,
            address,
            destination,
        } = command;
        let (start, len) = (self.frame.len(), source.length());
        if destination.starts() {
            return Err("asks for a write, for which the SCU has no data");
        }
        if !source.is_for_host() || source.stream_index() != 0 {
            return Err("names a stream that does not lead to the port");
        }
        if len == 0 {
            return Err("has no bytes, and so never completes");
        }
        if start + len > MAX_FRAME {
            return Err("makes a frame that is too long for the port");
        }
        if !source.is_last() && len % BEAT != 0 {
            return Err("leaves a gap in a frame, since it is not the last and ends within a beat");
        }
        self.frame.resize(start + len, 0);
        self.fetch = Some(Fetch {
            transfer: Transfer::new(Direction::Read, source.context(), address, len),
            start,
            is_last: source.is_last(),
        });
        Ok(())
    }
}
