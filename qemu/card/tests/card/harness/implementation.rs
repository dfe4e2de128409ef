// SPDX-License-Identifier: MIT

//! A card in its machine: the model or the RTL.
//!
//! `SCENIC_CARDS=A,B` says what the tests' two cards are, each `full`, `core` or `rtl`.
//! `SCENIC_RTL` holds the RTL's settings, such as `random=3,waves=/tmp/a.fst`.

use std::ops::{Deref, DerefMut};
use std::{env, thread};

use scenic_abi::doorbell::{Record, Slot};
use scenic_abi::registers::Capabilities;
use scenic_card::{Card, Config, Profile, Progress, Time, Wire};
use scenic_driver::Device;
use scenic_rtl::Options;

use super::Machine;

/// How long the driver waits for the RTL, and how often it looks, in cycles.
const TIMEOUT: u32 = 400_000;
const POLL_INTERVAL: u32 = 8;

#[derive(Clone)]
pub enum Kind {
    Model(Profile),
    Rtl(Options),
}

impl Kind {
    /// What the environment asks for on this side.
    pub fn of(side: usize) -> Self {
        let cards = env::var("SCENIC_CARDS").unwrap_or_default();
        match cards.split(',').nth(side) {
            None | Some("" | "full") => Self::Model(Profile::Full),
            Some("core") => Self::Model(Profile::Core),
            Some("rtl") => Self::rtl(Options::default()),
            Some(other) => panic!("SCENIC_CARDS: `{other}` is none of full, core and rtl"),
        }
    }

    /// A card of this profile, which is the RTL if that has it and is asked for.
    pub fn with_profile(side: usize, profile: Profile) -> Self {
        match (Self::of(side), profile) {
            (rtl @ Self::Rtl(_), Profile::Core) => rtl,
            _ => Self::Model(profile),
        }
    }

    /// The RTL with these options, but for those that the environment sets.
    pub fn rtl(mut options: Options) -> Self {
        let settings = env::var("SCENIC_RTL").unwrap_or_default();
        options.set_all(&settings).expect("SCENIC_RTL");
        Self::Rtl(options)
    }

    pub fn is_rtl(&self) -> bool {
        matches!(self, Self::Rtl(_))
    }

    /// What such a card must announce.
    pub fn capabilities(&self) -> Capabilities {
        match self {
            Self::Model(profile) => profile.capabilities(),
            Self::Rtl(_) => Profile::Core.capabilities(),
        }
    }
}

pub struct Rtl {
    card: scenic_rtl::Card,
    options: Options,
}

impl Drop for Rtl {
    fn drop(&mut self) {
        if thread::panicking() {
            let (options, history) = (&self.options, self.card.history());
            println!("The RTL ran with {options:?}.\nIts last events, by cycle:\n{history}");
        }
    }
}

/// It dereferences to the model, for the tests of what only the model can do.
pub enum Implementation {
    Model(Box<Card>),
    Rtl(Box<Rtl>),
}

impl Deref for Implementation {
    type Target = Card;

    fn deref(&self) -> &Card {
        match self {
            Self::Model(card) => card,
            Self::Rtl(_) => panic!("this test needs the model"),
        }
    }
}

impl DerefMut for Implementation {
    fn deref_mut(&mut self) -> &mut Card {
        match self {
            Self::Model(card) => card,
            Self::Rtl(_) => panic!("this test needs the model"),
        }
    }
}

pub struct System {
    pub card: Implementation,
    pub machine: Machine,
    pub now: Time,
}

impl System {
    pub fn new(kind: Kind, config: Config) -> Self {
        let mut machine = Machine::default();
        let card = match kind {
            Kind::Model(profile) => {
                Implementation::Model(Box::new(Card::with_profile(config, profile)))
            }
            Kind::Rtl(options) => {
                let card = scenic_rtl::Card::new(&mut machine, config, &options);
                let card = card.unwrap_or_else(|error| panic!("{error}"));
                Implementation::Rtl(Box::new(Rtl { card, options }))
            }
        };
        let now = Time(0);
        let mut system = Self { card, machine, now };
        system.settle();
        system
    }

    /// Runs one of the two actions. The test fails if the RTL has broken a rule.
    #[inline]
    fn either<A, T>(
        &mut self,
        argument: A,
        model: impl FnOnce(&mut Card, &mut Machine, A) -> T,
        rtl: impl FnOnce(&mut scenic_rtl::Card, &mut Machine, A) -> T,
    ) -> T {
        match &mut self.card {
            Implementation::Model(card) => model(card, &mut self.machine, argument),
            Implementation::Rtl(own) => {
                let result = rtl(&mut own.card, &mut self.machine, argument);
                let violations = own.card.take_violations();
                assert!(violations.is_empty(), "{}", violations.join("\n"));
                result
            }
        }
    }

    pub fn is_model(&self) -> bool {
        matches!(self.card, Implementation::Model(_))
    }

    /// Lets the RTL finish what the model does at once.
    pub fn settle(&mut self) {
        let settle = |card: &mut scenic_rtl::Card, host: &mut Machine, now| {
            card.show_time(now);
            card.settle(host);
        };
        self.either(self.now, |_, _, _| {}, settle);
    }

    pub fn step(&mut self, wire: &mut dyn Wire) -> Progress {
        let now = self.now;
        self.either(
            wire,
            |card, host, wire| card.step(host, wire, now),
            |card, host, wire| card.step(host, wire, now),
        )
    }

    pub fn receive(&mut self, frame: &[u8]) {
        let now = self.now;
        self.either(
            frame,
            |card, host, frame| card.receive(host, now, frame),
            |card, _, frame| card.receive(frame),
        );
    }

    pub fn set_link(&mut self, up: bool) {
        self.either(
            up,
            |card, host, up| card.set_link(host, up),
            |card, _, up| card.set_link(up),
        );
        self.settle();
    }

    pub fn reset_function(&mut self) {
        self.either(
            (),
            |card, _, ()| card.reset(),
            |card, host, ()| card.reset(host),
        );
    }

    pub fn read_bytes(&mut self, offset: usize, data: &mut [u8]) {
        let (now, offset) = (self.now, offset as u64);
        self.either(
            data,
            |card, _, data| card.read_register(now, offset, data),
            |card, host, data| card.read_register(host, now, offset, data),
        );
    }
}

impl Device for System {
    fn read_register(&mut self, offset: usize) -> u32 {
        let mut word = [0; 4];
        self.read_bytes(offset, &mut word);
        u32::from_le_bytes(word)
    }

    fn write_register(&mut self, offset: usize, value: u32) {
        let (now, offset) = (self.now, offset as u64);
        self.either(
            &value.to_le_bytes(),
            |card, host, data| card.write_register(host, now, offset, data),
            |card, host, data| card.write_register(host, now, offset, data),
        );
    }

    fn write_doorbell(&mut self, record: Record, slot: Slot, value: u32) {
        let (now, offset) = (self.now, record.offset(slot) as u64);
        self.machine.ring(record, slot, value);
        self.either(
            &value.to_le_bytes(),
            |_, _, _| {},
            |card, host, data| card.write_doorbell(host, now, offset, data),
        );
    }

    fn write_push_window(&mut self, offset: usize, data: &[u8]) {
        self.either(
            data,
            |_, machine, data| machine.push(offset, data),
            |card, host, data| card.write_push_window(host, offset as u64, data),
        );
    }

    fn allocate(&mut self, length: usize) -> u64 {
        self.machine.allocate(length)
    }

    fn read_memory(&mut self, address: u64, data: &mut [u8]) {
        data.copy_from_slice(self.machine.bytes(address, data.len()));
    }

    fn write_memory(&mut self, address: u64, data: &[u8]) {
        self.machine
            .bytes(address, data.len())
            .copy_from_slice(data);
    }

    fn poll_timeout<T>(&mut self, mut poll: impl FnMut(&mut Self) -> Option<T>) -> Option<T> {
        for _ in 0..TIMEOUT / POLL_INTERVAL {
            if let Some(value) = poll(self) {
                return Some(value);
            }
            let run = |card: &mut scenic_rtl::Card, host: &mut Machine, cycles| {
                card.run(host, cycles);
                card.is_idle()
            };
            if self.either(POLL_INTERVAL, |_, _, _| true, run) {
                break;
            }
        }
        poll(self)
    }
}
