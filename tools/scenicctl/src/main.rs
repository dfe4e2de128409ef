// SPDX-License-Identifier: MIT
//! `scenicctl` does for a card what `ip`, `ethtool`, `devlink` and `rdma` cannot.

mod arguments;
mod bind;
mod card;
mod coyote;
mod cpus;
mod devlink;
mod doctor;
mod ethtool;
mod host;
mod identity;
mod interface;
mod iommu;
mod kernel_log;
mod list;
mod lock;
mod mac;
mod module;
mod opennic;
mod output;
mod pci;
mod probe;
mod saved;
mod scus;
mod selftest;
mod signals;
mod soft_roce;

use std::process::ExitCode;

use arguments::Command;
use card::Card;
use coyote::scu;
use host::Host;
use probe::Probe;

/// The modules and the provider of one release have the same.
const VERSION: &str = env!("CARGO_PKG_VERSION");

type Error = Box<dyn std::error::Error>;
type Result<T = (), E = Error> = std::result::Result<T, E>;

/// The exit status, with the meanings that monitoring systems give to a check's.
enum Status {
    Good = 0,
    Warnings = 1,
    Errors = 2,
    NotDone = 3,
}

fn main() -> ExitCode {
    let status = run().unwrap_or_else(|error| {
        eprintln!("scenicctl: {error}");
        Status::NotDone
    });
    ExitCode::from(status as u8)
}

fn run() -> Result<Status> {
    let command = arguments::parse().map_err(|error| format!("{error}; see 'scenicctl --help'"))?;
    let host = &Host::from_environment();
    let card = |address| Card::find(host, address);
    let cards = |address| Card::select(host, address);
    match command {
        Command::Help => output::print(&arguments::USAGE)?,
        Command::Version => output::print(&format!("scenicctl {VERSION}\n"))?,
        Command::List(address, format) => format.print(&list::List::of(host, &cards(address)?))?,
        Command::Doctor(address, format) => {
            let report = doctor::Report::of(host, &cards(address)?);
            format.print(&report)?;
            return Ok(report.status());
        }
        Command::Bind {
            address,
            options,
            persist,
        } => bind::bind(host, address, options, persist)?,
        Command::Unbind { address, forget } => bind::unbind(host, address, forget)?,
        Command::Restore(address) => bind::restore(host, address)?,
        Command::RestoreMac(address) => bind::restore_mac(host, address)?,
        Command::Selftest {
            address,
            options,
            force,
            format,
        } => {
            let report = selftest::run(host, address, options, force)?;
            format.print(&report)?;
            return Ok(report.status());
        }
        Command::ListScus(address, format) => {
            format.print(&scus::List::of(host, &cards(address)?, address.is_some())?)?
        }
        Command::LoadScu(address, scu, image) => scus::load(host, &card(address)?, scu, &image)?,
        Command::Pack(operator, version, file, payload) => {
            scus::pack(&operator, version, &file, payload.as_deref())?
        }
        Command::Probe(address, format) => {
            let probe = Probe::of(host, &card(address)?)?;
            format.print(&probe)?;
            return Ok(probe.status());
        }
        Command::Peek(address, location, count, format) => {
            format.print(&scu::peek(&card(address)?, location, count)?)?
        }
        Command::Poke(address, location, value) => scu::poke(&card(address)?, location, value)?,
    }
    Ok(Status::Good)
}
