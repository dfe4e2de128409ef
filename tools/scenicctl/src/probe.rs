// SPDX-License-Identifier: MIT
//! `scenicctl probe`: reads an unbound card, and writes neither a register nor its configuration.
//!
//! The card may hold any design, so each step is taken only if the one before has found what a
//! known shell has: first the BARs' sizes, then the DMA core, then the shell.

mod mapped;
mod text;

use std::fmt;

use serde::Serialize;

pub use self::mapped::{Dump, Mapped, Snapshot};
use crate::card::{Card, Shell};
use crate::host::Host;
use crate::pci::{Address, Device, Id, Link, BUS};
use crate::{coyote, opennic, Result, Status, VERSION};

pub const ANOTHER_DESIGN: &str =
    "This is another design. Program an OpenNIC or a Coyote bitstream, and reboot warm.";
pub const REBOOT: &str = "Program the card again, and reboot warm.";

#[derive(Serialize)]
pub struct Probe {
    scenicctl: &'static str,
    kernel: String,
    address: Address,
    id: Option<Id>,
    subsystem: Option<Id>,
    pcie: Option<Link>,
    /// The size of each BAR, or zero.
    bars: Vec<u64>,
    msix_vectors: Option<u16>,
    #[serde(flatten)]
    reading: Reading,
}

/// What the registers say.
#[derive(Serialize)]
pub struct Reading {
    pub design: Shell,
    #[serde(flatten)]
    pub coyote: coyote::probe::Facts,
    pub opennic: Option<opennic::Facts>,
    pub registers: Vec<Dump>,
    /// Why no driver can have the card.
    pub problem: Option<Problem>,
}

#[derive(Serialize)]
pub struct Problem {
    pub message: String,
    pub advice: String,
}

/// What keeps a card from being read, though it may be sound.
pub enum Obstacle {
    /// It does not listen until it is woken or switched on.
    Off(Problem),
    Host(crate::Error),
}

impl Probe {
    pub fn of(host: &Host, card: &Card) -> Result<Self> {
        let (pci, address) = (&card.pci, card.pci.address);
        match (card.shell, pci.driver()) {
            (Shell::Native, _) => Err(format!(
                "{address} has the native interface, which needs no probe; see 'scenicctl doctor'"
            )),
            (_, Some(driver)) => Err(format!("{driver} has {address}; unbind it first")),
            (_, None) => Ok(()),
        }?;
        let reading = match Reading::of(pci) {
            Ok(reading) => reading,
            Err(Obstacle::Off(problem)) => Reading::new(Some(problem)),
            Err(Obstacle::Host(error)) => return Err(error),
        };
        Ok(Self {
            scenicctl: VERSION,
            kernel: host.kernel_release(),
            address,
            id: pci.id(),
            subsystem: pci.subsystem(),
            pcie: pci.link(),
            bars: pci.bar_sizes(),
            msix_vectors: pci.config().msix_vectors(),
            reading,
        })
    }

    pub fn status(&self) -> Status {
        match self.reading.problem {
            None => Status::Good,
            Some(_) => Status::Errors,
        }
    }
}

impl Reading {
    /// The design that has this function's id and BARs, which the kernel already knows.
    pub fn candidate(pci: &Device) -> Shell {
        Self::by_bars(pci).unwrap_or(Shell::Unknown)
    }

    /// The card must have no driver.
    pub fn of(pci: &Device) -> Result<Self, Obstacle> {
        if pci.config().is_all_ones() {
            return Ok(Self::new(Some(Problem::all_ones())));
        }
        let candidate = match Self::by_bars(pci) {
            Ok(candidate) => candidate,
            Err(problem) => return Ok(Self::new(Some(problem))),
        };
        check_awake(pci).map_err(Obstacle::Off)?;
        let mut reading = Self::new(None);
        let outcome = match candidate {
            Shell::Coyote => coyote::probe::read(pci, &mut reading),
            _ => opennic::read(pci, &mut reading),
        };
        reading.problem = outcome.map_err(Obstacle::Host)?;
        Ok(reading)
    }

    fn new(problem: Option<Problem>) -> Self {
        Self {
            design: Shell::Unknown,
            coyote: coyote::probe::Facts::default(),
            opennic: None,
            registers: Vec::new(),
            problem,
        }
    }

    fn by_bars(pci: &Device) -> Result<Shell, Problem> {
        if opennic::has_bars(pci) {
            return Ok(Shell::OpenNic);
        }
        let Some(why) = coyote::probe::why_not_bars(pci) else {
            return Ok(Shell::Coyote);
        };
        Err(Problem::new(
            format!("the BARs are not OpenNIC's, and not Coyote's: {why}"),
            format!(
                "{ANOTHER_DESIGN} If dmesg says that a BAR found no room, boot with pci=realloc."
            ),
        ))
    }
}

fn check_awake(pci: &Device) -> Result<(), Problem> {
    let dir = format!("{BUS}/devices/{}", pci.address);
    // Its bridge may be asleep too.
    if pci.dir.at("power/runtime_status").text().as_deref() == Some("suspended") {
        return Err(Problem::new(
            "the card is suspended",
            format!("Wake it with 'echo on >{dir}/power/control'."),
        ));
    }
    if !pci.config().decodes_memory() {
        return Err(Problem::new(
            "the card's BARs are switched off, and switching them on takes a write",
            format!("Do so with 'echo 1 >{dir}/enable'."),
        ));
    }
    Ok(())
}

impl Problem {
    pub fn new(message: impl Into<String>, advice: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            advice: advice.into(),
        }
    }

    pub fn all_ones() -> Self {
        Self::new("the card does not answer: it reads as all ones", REBOOT)
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}. {}", self.message, self.advice)
    }
}
