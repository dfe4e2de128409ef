// SPDX-License-Identifier: MIT
//! The command line.

use std::ffi::OsString;
use std::num::ParseIntError;
use std::path::PathBuf;

use lexopt::prelude::*;

use crate::bind::Options;
use crate::coyote::{scu::Location, Layout};
use crate::mac::Mac;
use crate::output::Format;
use crate::pci::Address;
use crate::Result;

pub const USAGE: &str = "\
Usage: scenicctl COMMAND [ARGUMENT...]

  list [CARD] [--json]                     show the cards
  doctor [CARD] [--json]                   check the host, and say what to do about each finding
  selftest CARD [--force] [--json]         test a card, and print a report; --force if it is up
  bind CARD [OPTION...]                    give a card to its driver
  unbind CARD [--forget]                   take it back; --forget also removes its saved binding

For an Alveo card, with OpenNIC or Coyote:

  probe CARD [--json]                      read an unbound card, without writing to it
  bind CARD --soft-roce                    add the kernel's Soft-RoCE; its verbs are not offloaded
  bind CARD --mac ADDRESS                  give the interface this MAC address
  bind CARD --persist                      save the binding and its MAC address for later boots
  restore CARD                             bind it as saved, which is done at each boot
  restore-mac CARD                         set only the saved MAC address, which udev does

For the native card's stream compute scus:

  scu list [CARD] [--json]                 show what each runs
  scu load CARD SCU IMAGE                  load an operator by name, or a file in /lib/firmware
  scu pack OPERATOR VERSION FILE [PAYLOAD] write an image

For a card with the Coyote shell:

  bind CARD --layout fork|upstream         name its register layout; selftest takes this too
  bind CARD --allow-unsafe-dma             do without a translating IOMMU; so does selftest
  peek CARD VFPGA OFFSET [COUNT] [--json]  read 64-bit registers of an SCU
  poke CARD VFPGA OFFSET VALUE             write one

CARD is a PCI address, such as 0000:01:00.0. The exit status is 0 if all is well, 1 for warnings,
2 for errors, and 3 if the command could not be carried out. See scenicctl(8).
";

pub enum Command {
    Help,
    Version,
    List(Option<Address>, Format),
    Doctor(Option<Address>, Format),
    Bind {
        address: Address,
        options: Options,
        persist: bool,
    },
    Unbind {
        address: Address,
        forget: bool,
    },
    Restore(Address),
    RestoreMac(Address),
    Selftest {
        address: Address,
        options: Options,
        force: bool,
        format: Format,
    },
    ListScus(Option<Address>, Format),
    LoadScu(Address, u64, String),
    Pack(String, u64, PathBuf, Option<PathBuf>),
    Probe(Address, Format),
    Peek(Address, Location, u64, Format),
    Poke(Address, Location, u64),
}

/// What the command has not taken yet.
#[derive(Default)]
struct Arguments {
    words: std::collections::VecDeque<OsString>,
    switches: Vec<&'static str>,
    layout: Option<Layout>,
    mac: Option<Mac>,
}

/// The options that have no value.
const SWITCHES: [&str; 6] = [
    "json",
    "soft-roce",
    "persist",
    "allow-unsafe-dma",
    "forget",
    "force",
];

pub fn parse() -> Result<Command> {
    let mut parser = lexopt::Parser::from_env();
    let mut arguments = Arguments::default();
    while let Some(argument) = parser.next()? {
        match argument {
            Short('h') | Long("help") => return Ok(Command::Help),
            Short('V') | Long("version") => return Ok(Command::Version),
            Short('j') => arguments.switches.push("json"),
            Long("layout") if arguments.layout.is_some() => {
                return Err("--layout is given twice".into())
            }
            Long("layout") => arguments.layout = Some(parser.value()?.parse()?),
            Long("mac") if arguments.mac.is_some() => return Err("--mac is given twice".into()),
            Long("mac") => arguments.mac = Some(parser.value()?.parse()?),
            Long(name) => match SWITCHES.into_iter().find(|&switch| switch == name) {
                Some(switch) => arguments.switches.push(switch),
                None => return Err(argument.unexpected().into()),
            },
            Value(word) => arguments.words.push_back(word),
            _ => return Err(argument.unexpected().into()),
        }
    }
    let name = arguments
        .words
        .pop_front()
        .ok_or("a command is needed")?
        .string()?;
    let command = arguments.command(&name)?;
    if let Some(extra) = arguments.words.pop_front() {
        return Err(Value(extra).unexpected().into());
    }
    let mut unused = arguments.switches;
    unused.extend(arguments.layout.map(|_| "layout"));
    unused.extend(arguments.mac.map(|_| "mac"));
    match unused.first() {
        Some(option) => Err(format!("{name} does not take --{option}").into()),
        None => Ok(command),
    }
}

impl Arguments {
    fn command(&mut self, name: &str) -> Result<Command> {
        Ok(match name {
            "help" => Command::Help,
            "list" => Command::List(self.optional_card()?, self.format()),
            "doctor" => Command::Doctor(self.optional_card()?, self.format()),
            "bind" => Command::Bind {
                address: self.card()?,
                options: Options {
                    mac: self.mac.take(),
                    soft_roce: self.switch("soft-roce"),
                    ..self.driver_options()
                },
                persist: self.switch("persist"),
            },
            "unbind" => Command::Unbind {
                address: self.card()?,
                forget: self.switch("forget"),
            },
            "restore" => Command::Restore(self.card()?),
            "restore-mac" => Command::RestoreMac(self.card()?),
            "selftest" => Command::Selftest {
                address: self.card()?,
                options: self.driver_options(),
                force: self.switch("force"),
                format: self.format(),
            },
            "scu" => self.scu_command()?,
            "probe" => Command::Probe(self.card()?, self.format()),
            "peek" => Command::Peek(self.card()?, self.location()?, self.count()?, self.format()),
            "poke" => Command::Poke(self.card()?, self.location()?, self.number("a value")?),
            _ => return Err(format!("there is no command '{name}'").into()),
        })
    }

    fn scu_command(&mut self) -> Result<Command> {
        Ok(match &*self.word("one of list, load and pack")?.string()? {
            "list" => Command::ListScus(self.optional_card()?, self.format()),
            "load" => Command::LoadScu(
                self.card()?,
                self.number("an SCU's number")?,
                self.word("an image")?.string()?,
            ),
            "pack" => Command::Pack(
                self.word("an operator")?.string()?,
                self.number("a version")?,
                self.word("a file")?.into(),
                self.words.pop_front().map(PathBuf::from),
            ),
            name => return Err(format!("there is no command 'scu {name}'").into()),
        })
    }

    fn word(&mut self, what: &str) -> Result<OsString> {
        Ok(self.words.pop_front().ok_or(format!("{what} is needed"))?)
    }

    fn optional_card(&mut self) -> Result<Option<Address>> {
        Ok(self
            .words
            .pop_front()
            .map(|word| word.parse())
            .transpose()?)
    }

    fn card(&mut self) -> Result<Address> {
        Ok(self
            .optional_card()?
            .ok_or("a card's PCI address is needed")?)
    }

    fn location(&mut self) -> Result<Location> {
        Ok(Location {
            vfpga: self.number("a vFPGA's number")?,
            offset: self.number("an offset")?,
        })
    }

    fn count(&mut self) -> Result<u64> {
        if self.words.is_empty() {
            return Ok(1);
        }
        match self.number("a count")? {
            0 => Err("the count must be at least 1".into()),
            count => Ok(count),
        }
    }

    fn number(&mut self, what: &str) -> Result<u64> {
        Ok(self.word(what)?.parse_with(parse_number)?)
    }

    fn format(&mut self) -> Format {
        match self.switch("json") {
            true => Format::Json,
            false => Format::Text,
        }
    }

    fn driver_options(&mut self) -> Options {
        Options {
            layout: self.layout.take(),
            allow_unsafe_dma: self.switch("allow-unsafe-dma"),
            ..Options::default()
        }
    }

    fn switch(&mut self, name: &str) -> bool {
        let is_given = self.switches.contains(&name);
        self.switches.retain(|&switch| switch != name);
        is_given
    }
}

fn parse_number(text: &str) -> Result<u64, ParseIntError> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => text.parse(),
    }
}
