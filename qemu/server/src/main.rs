// SPDX-License-Identifier: MIT
//! `scenic-model` serves the card model to stock QEMU.
//!
//! The card itself is the `scenic-card` crate, or `scenic-rtl` for the RTL, or `scenic-shell` for
//! the Coyote shell, or `scenic-opennic`. This program gives it a PCI function ([`pci`], [`vfio`]),
//! a cable ([`wire`]) and a clock ([`engine`]).

mod bulk;
mod control;
mod device;
mod engine;
mod logger;
mod model;
mod options;
mod os;
mod pace;
mod pci;
mod socket;
mod vfio;
mod wire;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::{self, Sender};
use std::thread;

use scenic_card::Profile;
use scenic_switch::file::{Source, MAX_FILE_SIZE};
use scenic_switch::{Network, Topology};

use crate::device::{CardModel, Device, OpenNic};
use crate::engine::Engine;
use crate::model::Model;
use crate::options::{BackendOption, CardKind, Options, Request, WireOption, HELP};
use crate::os::StopSignals;
use crate::pace::Pace;
use crate::pci::{Identity, SharedBar, DOORBELL_BAR, PUSH_BAR};
use crate::socket::SocketFiles;
use crate::vfio::BarFiles;
use crate::wire::{
    Capture, Fabric, Fault, Faults, LinkPartner, NetBackend, Port, Stream, Tap, WireConfig,
};

const USAGE_ERROR: u8 = 2;

fn main() -> ExitCode {
    let result = match Request::parse(lexopt::Parser::from_env()) {
        Ok(Request::Serve(options)) => serve(&options),
        Ok(Request::Help) => writeln!(io::stdout(), "{HELP}"),
        Ok(Request::Version) => {
            writeln!(io::stdout(), "scenic-model {}", env!("CARGO_PKG_VERSION"))
        }
        Err(error) => {
            eprintln!("scenic-model: {error}\nTry `scenic-model --help`.");
            return ExitCode::from(USAGE_ERROR);
        }
    };
    if let Err(error) = result {
        eprintln!("scenic-model: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn serve(options: &Options) -> io::Result<()> {
    logger::start(options.log);
    let signals = StopSignals::block()?;
    let mut sockets = SocketFiles::default();

    let (mut devices, mut ports, mut endpoints) = (Vec::new(), Vec::new(), Vec::new());
    for card in &options.cards {
        let (device, mut files) = device(&card.kind, &devices)?;
        if options.trap_doorbells {
            files.remove(&DOORBELL_BAR.index);
        }
        endpoints.push((sockets.listen(&card.socket)?, files));
        devices.push(device);
        ports.push(Port::new(partner(card.wire.as_ref(), &mut sockets)?));
    }
    let switch = options.switch.as_deref();
    let fabric = switch.map(|path| fabric(path, options, &mut ports, &mut sockets));
    let control = options.control.as_deref().map(|path| sockets.listen(path));
    let control = control.transpose()?;
    let model = Model {
        pace: devices
            .iter()
            .any(|it| it.rtl().is_some())
            .then(Pace::default),
        devices,
        ports,
        fabric: fabric.transpose()?,
        wire_config: wire_config(options)?,
    };
    // The threads that serve sockets block in them, and end only with the process.
    let engine: &Engine = Box::leak(Box::new(Engine::new(model, options.batch_streams)?));

    let (verdict, first_verdict) = mpsc::channel();
    for (number, (listener, files)) in endpoints.into_iter().enumerate() {
        let job = move || Err(vfio::serve(engine, number, listener, &files));
        spawn(format!("serve card {number}"), engine, &verdict, job)?;
    }
    if let Some(listener) = control {
        let job = move || Err(control::serve(engine, listener));
        spawn("serve control".into(), engine, &verdict, job)?;
    }
    spawn("await a signal".into(), engine, &verdict, move || {
        signals.wait();
        Ok(())
    })?;

    writeln!(io::stdout(), "ready")?;
    engine.run();
    engine.with_lock(|model, _| model.devices.iter_mut().for_each(Device::finish));
    first_verdict.recv().map_err(io::Error::other)?
}

/// Starts a thread whose end is the end of the program.
fn spawn(
    name: String,
    engine: &'static Engine,
    verdict: &Sender<io::Result<()>>,
    job: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    let verdict = verdict.clone();
    let thread = thread::Builder::new().name(name.clone()).spawn(move || {
        // Nobody listens if another thread has ended first.
        let _ = verdict.send(job().map_err(|error| failed(name, error)));
        engine.stop();
    });
    thread.map(drop)
}

/// Makes the card that follows the `earlier` ones, and the files of its BARs that are memory.
fn device(kind: &CardKind, earlier: &[Device]) -> io::Result<(Device, BarFiles)> {
    let number = earlier.len();
    let device = match *kind {
        CardKind::Native(mac, profile) => return native(number, mac, profile),
        CardKind::Rtl(mac, ref options) => Device::simulated(number, mac, options)
            .map_err(|error| failed("simulate the RTL".into(), error))?,
        CardKind::Coyote(bitstream) => Device::coyote(number, bitstream),
        CardKind::OpenNic(bitstream) => Device::opennic(number, OpenNic::new(number, bitstream)),
        CardKind::FunctionOf(first) => match &earlier[first].core {
            CardModel::OpenNic(first) => Device::opennic(number, first.second_function(number)),
            _ => unreachable!("the options allow a second function only for OpenNIC"),
        },
    };
    Ok((device, BarFiles::new()))
}

fn native(number: usize, mac: [u8; 6], profile: Profile) -> io::Result<(Device, BarFiles)> {
    let mut files = BarFiles::new();
    let mut share = |index| -> io::Result<_> {
        let mut bars = Identity::native(profile).bars.iter();
        let Some(&bar) = bars.find(|bar| bar.index == index) else {
            return Ok(None);
        };
        let (shared, file) = SharedBar::new(bar)?;
        files.insert(index, file);
        Ok(Some(shared))
    };
    let (doorbells, push_window) = (share(DOORBELL_BAR.index)?, share(PUSH_BAR.index)?);
    let device = Device::native(number, mac, profile, doorbells, push_window);
    Ok((device, files))
}

fn partner(wire: Option<&WireOption>, sockets: &mut SocketFiles) -> io::Result<LinkPartner> {
    Ok(match wire {
        None | Some(WireOption::None) => LinkPartner::Nothing,
        Some(WireOption::Card(peer)) => LinkPartner::Card(*peer),
        Some(WireOption::NetBackend(wire)) => LinkPartner::backend(backend(wire, sockets)?),
    })
}

fn backend(wire: &BackendOption, sockets: &mut SocketFiles) -> io::Result<Box<dyn NetBackend>> {
    Ok(match wire {
        BackendOption::Stream(path) => Box::new(Stream::new(sockets.listen(path)?)?),
        BackendOption::Tap(name) => Box::new(Tap::open(name)?),
    })
}

/// Builds the switches of the topology at `path`, and plugs in the cards that have no wire.
fn fabric(
    path: &Path,
    options: &Options,
    ports: &mut [Port],
    sockets: &mut SocketFiles,
) -> io::Result<Fabric> {
    let name = &path.display().to_string();
    let text = &scenic_input::read_text(path, MAX_FILE_SIZE)
        .map_err(|error| failed(format!("read {name}"), error))?;
    let topology = Topology::parse(Source { name, text }).map_err(io::Error::other)?;
    let has_no_wire = |&card: &usize| options.cards[card].wire.is_none();
    let cards: Vec<usize> = (0..ports.len()).filter(has_no_wire).collect();
    let (needed, hosts) = (cards.len() + options.joined.len(), topology.host_count());
    if needed > hosts {
        let why = format!("{needed} hosts are to be plugged in, but {name} has {hosts}");
        return Err(io::Error::other(why));
    }
    for (host, &card) in cards.iter().enumerate() {
        ports[card].partner = LinkPartner::Switch(host);
    }
    let backends = options.joined.iter().map(|wire| backend(wire, sockets));
    let backends = backends.collect::<io::Result<_>>()?;
    Ok(Fabric::new(
        Network::new(topology, options.seed),
        cards,
        backends,
    ))
}

fn wire_config(options: &Options) -> io::Result<WireConfig> {
    let mut faults = Faults::new(options.seed);
    faults.set(Fault::Loss, options.loss);
    let capture = match &options.pcap {
        Some(path) => Capture::create(path)
            .map_err(|error| failed(format!("write {}", path.display()), error))?,
        None => Capture::default(),
    };
    Ok(WireConfig { faults, capture })
}

/// Adds to `error` what could not be done.
fn failed(action: String, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action}: {error}"))
}
