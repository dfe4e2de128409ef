// SPDX-License-Identifier: MIT
//! `scenicctl peek` and `poke`: the registers of an SCU, through the driver's file for it.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;

use scenic_abi::coyote::vfpga::SCU_SIZE;
use serde::Serialize;

use crate::card::{Card, Shell};
use crate::host::Node;
use crate::Result;

const WORD: u64 = 8;
const WINDOW: u64 = SCU_SIZE as u64;

/// A register of the SCU in one vFPGA.
#[derive(Clone, Copy)]
pub struct Location {
    pub vfpga: u64,
    pub offset: u64,
}

#[derive(Serialize)]
pub struct Words {
    offset: u64,
    /// In hexadecimal, since many readers of JSON round large numbers.
    values: Vec<String>,
}

pub fn peek(card: &Card, location: Location, count: u64) -> Result<Words> {
    let node = locate(card, location, count)?;
    let file = File::open(node.path()).map_err(|error| node.failure("open", &error))?;
    let read = |index| {
        let mut word = [0; WORD as usize];
        file.read_exact_at(&mut word, location.offset + index * WORD)
            .map_err(|error| node.failure("read", &error))?;
        Ok(format!("{:016x}", u64::from_le_bytes(word)))
    };
    Ok(Words {
        offset: location.offset,
        values: (0..count).map(read).collect::<Result<_>>()?,
    })
}

pub fn poke(card: &Card, location: Location, value: u64) -> Result {
    let node = locate(card, location, 1)?;
    let file = File::options().write(true).open(node.path());
    file.and_then(|file| file.write_all_at(&value.to_le_bytes(), location.offset))
        .map_err(|error| node.failure("write", &error))
}

fn locate(card: &Card, Location { vfpga, offset }: Location, count: u64) -> Result<Node> {
    let address = card.pci.address;
    let node = card.pci.dir.at(format!("scu{vfpga}"));
    let refusal = if card.shell != Shell::Coyote {
        format!("{address} is not bound to the Coyote driver")
    } else if vfpga == 0 {
        "the SCU in vFPGA 0 is the network interface, which the driver keeps to itself".into()
    } else if !node.exists() {
        format!("{address} has no vFPGA {vfpga}")
    } else if offset % WORD != 0 {
        format!("the offset {offset:#x} is not a multiple of {WORD}")
    } else if count > WINDOW.saturating_sub(offset) / WORD {
        format!("an SCU's registers end at {WINDOW:#x}")
    } else {
        return Ok(node);
    };
    Err(refusal.into())
}

impl fmt::Display for Words {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for (value, index) in self.values.iter().zip(0..) {
            writeln!(out, "{:#06x}: 0x{value}", self.offset + index * WORD)?;
        }
        Ok(())
    }
}
