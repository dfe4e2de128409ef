// SPDX-License-Identifier: MIT

//! Runs many instances of the card on a network of switches, in seeded virtual time.
//!
//! `Documentation/fabric.rst` describes the scenario's file and the figures.

#![forbid(unsafe_code)]

mod connection;
mod machine;
mod meter;
mod node;
mod payload;
mod policy;
mod report;
mod scenario;
mod simulation;
mod world;

use std::error::Error;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use lexopt::prelude::*;

use crate::scenario::{Scenario, Setting};
use crate::simulation::Simulation;

const HELP: &str = "\
Usage: scenic-simulator [OPTIONS] FILE

Runs the scenario in FILE, in virtual time, and prints the figures of each of its runs.

  --run NAME             Only this run. May be repeated.
  --set PARAMETER=VALUE  Tune congestion control in all runs. May be repeated.
  --seed N               Seed for pairs, paths, arrivals and marks. Default: 1.
  --json                 Print a line of JSON for each run, with its course over time.
  --list                 Only check the file, and print the names of its runs.
  -h, --help             Print this.";

const USAGE_ERROR: u8 = 2;
const DEFAULT_SEED: u64 = 1;

struct Options {
    file: PathBuf,
    runs: Vec<String>,
    settings: Vec<Setting>,
    seed: u64,
    json: bool,
    list: bool,
}

impl Options {
    /// Gives `None` if help is asked for.
    fn parse(mut parser: lexopt::Parser) -> Result<Option<Self>, lexopt::Error> {
        let (mut file, mut runs, mut settings) = (None, Vec::new(), Vec::new());
        let (mut seed, mut json, mut list) = (DEFAULT_SEED, false, false);
        while let Some(argument) = parser.next()? {
            match argument {
                Long("run") => runs.push(parser.value()?.string()?),
                Long("set") => settings.push(parser.value()?.parse()?),
                Long("seed") => seed = parser.value()?.parse()?,
                Long("json") => json = true,
                Long("list") => list = true,
                Short('h') | Long("help") => return Ok(None),
                Value(path) if file.is_none() => file = Some(path.into()),
                _ => return Err(argument.unexpected()),
            }
        }
        Ok(Some(Self {
            file: file.ok_or("a scenario's FILE is needed")?,
            runs,
            settings,
            seed,
            json,
            list,
        }))
    }
}

fn simulate(options: &Options) -> Result<(), Box<dyn Error>> {
    let scenario = Scenario::read(&options.file)?;
    let mut out = io::stdout().lock();
    for mut run in scenario.runs_named(&options.runs)? {
        if options.list {
            writeln!(out, "{}", run.name)?;
            continue;
        }
        for setting in &options.settings {
            setting.apply(&mut run.congestion.tuning);
        }
        let report = Simulation::new(&scenario, &run, options.seed)?.run()?;
        match options.json {
            true => writeln!(out, "{}", serde_json::to_string(&report)?)?,
            false => writeln!(out, "{report}")?,
        }
    }
    Ok(())
}

fn main() -> ExitCode {
    let outcome = match Options::parse(lexopt::Parser::from_env()) {
        Ok(Some(options)) => simulate(&options),
        Ok(None) => writeln!(io::stdout(), "{HELP}").map_err(Into::into),
        Err(error) => {
            eprintln!("scenic-simulator: {error}\nTry --help.");
            return ExitCode::from(USAGE_ERROR);
        }
    };
    if let Err(error) = outcome {
        eprintln!("scenic-simulator: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
