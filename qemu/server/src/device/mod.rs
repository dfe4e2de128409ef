// SPDX-License-Identifier: MIT
//! One card in its slot: a core of any kind, and the PCI function in front of it.

mod coyote;
mod fault_injection;
mod late_writes;
mod native;
mod opennic;
mod register_write;
mod rtl;
mod violations;

use std::io;

use scenic_card::{Profile, Progress, Time, Wire};
use scenic_shell::Bitstream;

pub use self::coyote::Coyote;
pub use self::native::Native;
pub use self::opennic::OpenNic;
pub use self::rtl::Rtl;
use crate::engine::Polling;
use crate::pci::{Bus, Effect, Identity, SharedBar};

/// A part of the function that the host can address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Config,
    Bar(u32),
}

pub enum CardModel {
    Native(Box<Native>),
    Rtl(Box<Rtl>),
    Coyote(Box<Coyote>),
    OpenNic(OpenNic),
}

pub struct Device {
    pub core: CardModel,
    pub bus: Bus,
    pub number: usize,
    pub resets: u64,
    link: bool,
    dead: bool,
}

impl Device {
    pub fn native(
        number: usize,
        mac: [u8; 6],
        profile: Profile,
        doorbells: Option<SharedBar>,
        push_window: Option<SharedBar>,
    ) -> Self {
        let mut bus = Bus::new(number, Identity::native(profile));
        (bus.doorbells, bus.push_window) = (doorbells, push_window);
        Self::new(
            number,
            CardModel::Native(Box::new(Native::new(mac, profile))),
            bus,
        )
    }

    /// The RTL, which must see each doorbell, so none of its BARs is memory.
    pub fn simulated(
        number: usize,
        mac: [u8; 6],
        options: &scenic_rtl::Options,
    ) -> io::Result<Self> {
        let mut bus = Bus::new(number, &Identity::CORE);
        let core = Rtl::new(number, &mut bus, mac, options)?;
        Ok(Self::new(number, CardModel::Rtl(Box::new(core)), bus))
    }

    pub fn coyote(number: usize, bitstream: Bitstream) -> Self {
        let core = CardModel::Coyote(Box::new(Coyote::new(number, bitstream)));
        Self::new(number, core, Bus::new(number, &Identity::COYOTE))
    }

    pub fn opennic(number: usize, core: OpenNic) -> Self {
        let bus = Bus::new(number, &Identity::OPENNIC[core.function]);
        Self::new(number, CardModel::OpenNic(core), bus)
    }

    fn new(number: usize, core: CardModel, bus: Bus) -> Self {
        Self {
            core,
            bus,
            number,
            resets: 0,
            link: false,
            dead: false,
        }
    }

    /// Serves a read, or gives `None` if it is out of bounds.
    pub fn read(&mut self, now: Time, space: Space, offset: u64, data: &mut [u8]) -> Option<()> {
        match (space, &mut self.core) {
            _ if self.dead => data.fill(u8::MAX),
            (Space::Config, _) => self.bus.config.read(offset, data)?,
            (Space::Bar(bar), CardModel::Native(core)) => {
                core.read(&mut self.bus, now, bar, offset, data)?
            }
            (Space::Bar(bar), CardModel::Rtl(core)) => {
                core.read(&mut self.bus, now, bar, offset, data)
            }
            (Space::Bar(bar), CardModel::Coyote(core)) => {
                core.read(&mut self.bus, bar, offset, data)?
            }
            (Space::Bar(bar), CardModel::OpenNic(core)) => {
                core.read(&mut self.bus, now, bar, offset, data)?
            }
        }
        log::trace!(
            "card {}: read {space:?} {offset:#x}: {data:02x?}",
            self.number
        );
        Some(())
    }

    /// Serves a write, or gives `None` if it is out of bounds.
    pub fn write(&mut self, now: Time, space: Space, offset: u64, data: &[u8]) -> Option<()> {
        log::trace!(
            "card {}: write {space:?} {offset:#x}: {data:02x?}",
            self.number
        );
        let bus = &mut self.bus;
        match space {
            Space::Config => bus.activity.config_writes += 1,
            Space::Bar(_) => bus.activity.bar_writes += 1,
        }
        match (space, &mut self.core) {
            _ if self.dead => {}
            (Space::Config, core) => match (bus.config.write(offset, data)?, core) {
                (Effect::Reset, _) => self.reset(),
                (Effect::None, CardModel::Rtl(core)) => core.configure(bus),
                (Effect::None, _) => {}
            },
            (Space::Bar(bar), CardModel::Rtl(core)) => core.write(bus, now, bar, offset, data),
            (Space::Bar(bar), CardModel::Native(core)) => {
                core.write(bus, now, bar, offset, data)?
            }
            (Space::Bar(bar), CardModel::Coyote(core)) => {
                core.write(bus, now, bar, offset, data)?
            }
            (Space::Bar(bar), CardModel::OpenNic(core)) => core.write(now, bar, offset, data)?,
        }
        Some(())
    }

    /// Resets the function, configuration space included.
    pub fn reset(&mut self) {
        log::debug!("card {}: reset", self.number);
        self.resets += 1;
        self.bus.reset_config();
        match &mut self.core {
            CardModel::Native(core) => core.reset(&mut self.bus),
            CardModel::Rtl(core) => core.reset(&mut self.bus),
            CardModel::Coyote(core) => core.shell.reset_function(),
            // The shell takes its reset from the PHY, so only the PCIe block sees this one.
            CardModel::OpenNic(_) => {}
        }
    }

    /// Readies the card for another QEMU.
    pub fn detach(&mut self) {
        self.reset();
        self.reset_state();
        self.bus.detach();
    }

    fn reset_state(&mut self) {
        match &mut self.core {
            CardModel::Native(core) => core.reset(&mut self.bus),
            CardModel::Rtl(core) => core.reset(&mut self.bus),
            CardModel::Coyote(core) => core.reload(core.shell.status().bitstream),
            CardModel::OpenNic(core) => core.reload(core.status().bitstream.max_frame),
        }
    }

    /// The number of the device that is function 0 of the same card.
    pub fn first_function(&self) -> usize {
        match &self.core {
            CardModel::OpenNic(core) => core.first_function,
            _ => self.number,
        }
    }

    pub fn rtl(&self) -> Option<&Rtl> {
        match &self.core {
            CardModel::Rtl(core) => Some(core),
            _ => None,
        }
    }

    /// Completes the files that the card writes.
    pub fn finish(&mut self) {
        if let CardModel::Rtl(core) = &mut self.core {
            core.card.finish();
        }
    }

    /// Whether frames should wait on the wire. A simulation cannot keep up with its peer.
    pub fn is_congested(&self) -> bool {
        self.rtl().is_some_and(|core| core.card.is_congested())
    }

    pub fn is_dead(&self) -> bool {
        self.dead
    }

    /// A dead card reads as all ones and does nothing. It comes back having forgotten its queues.
    pub fn set_dead(&mut self, dead: bool) {
        if dead {
            self.reset_state();
        }
        self.dead = dead;
    }

    pub fn segments_sent(&self) -> u64 {
        match &self.core {
            CardModel::Native(core) => core.card.segments_sent(),
            _ => 0,
        }
    }

    pub fn take_segmented_flows(&mut self) -> u64 {
        match &mut self.core {
            CardModel::Native(core) => core.card.take_segmented_flows(),
            _ => 0,
        }
    }

    pub fn receive_backlog(&self) -> u32 {
        match &self.core {
            CardModel::Native(core) => core.card.receive_backlog(&self.bus),
            _ => 0,
        }
    }

    /// All accesses to the shells and the RTL trap.
    pub fn polling(&self) -> Polling {
        match &self.core {
            CardModel::Native(core) if !self.dead => core.polling(&self.bus),
            _ => Polling::None,
        }
    }

    pub fn set_link(&mut self, now: Time, up: bool) {
        if self.link != up {
            let state = if up { "up" } else { "down" };
            log::info!("card {}: link {state}", self.number);
            self.link = up;
            match &mut self.core {
                CardModel::Native(core) => core.card.set_link(&mut self.bus, up),
                CardModel::Rtl(core) => core.card.set_link(up),
                CardModel::Coyote(_) => {}
                CardModel::OpenNic(core) => core.with(|shell, port| shell.set_link(port, now, up)),
            }
        }
    }

    pub fn receive(&mut self, now: Time, frame: &[u8]) {
        match &mut self.core {
            _ if self.dead => {}
            CardModel::Native(core) => core.receive(&mut self.bus, now, frame),
            CardModel::Rtl(core) => core.card.receive(frame),
            CardModel::Coyote(core) => core.shell.receive(frame),
            CardModel::OpenNic(core) => core.with(|shell, port| shell.receive(port, now, frame)),
        }
    }

    pub fn step(&mut self, wire: &mut dyn Wire, now: Time) -> Progress {
        match &mut self.core {
            _ if self.dead => Progress::default(),
            CardModel::Native(core) => core.step(&mut self.bus, wire, now),
            CardModel::Rtl(core) => core.step(&mut self.bus, wire, now),
            CardModel::Coyote(core) => core.step(&mut self.bus, wire, now),
            CardModel::OpenNic(core) => {
                core.with(|shell, function| shell.step(function, &mut self.bus, wire, now))
            }
        }
    }
}
