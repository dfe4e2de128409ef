// SPDX-License-Identifier: MIT
//! The native card's stream compute units: what they run, and their images.

use std::fmt::{self, Display};
use std::fs;
use std::path::{Path, PathBuf};

use scenic_abi::image::{self, ImageHeader, MAX_IMAGE_SIZE};
use serde::Serialize;
use zerocopy::IntoBytes;

use crate::card::{Card, Shell};
use crate::devlink::Devlink;
use crate::host::Host;
use crate::{output, Result};

/// Where the kernel's loader looks, under both its names.
const FIRMWARE: [&str; 2] = ["/lib/firmware", "/usr/lib/firmware"];
const COMPONENT: &str = "fw.scu";

#[derive(Serialize)]
struct Scu {
    card: String,
    scu: u64,
    operator: String,
    version: u32,
}

#[derive(Serialize)]
pub struct List {
    scus: Vec<Scu>,
}

fn scus_of(host: &Host, card: &Card) -> Result<Vec<Scu>> {
    let address = card.pci.address;
    if card.shell != Shell::Native || !card.is_ours() {
        return Err(format!("{address} is not bound to the native driver").into());
    }
    let versions = Devlink::of(host, address).versions()?;
    let scu = |scu| {
        let (operator, version) = versions[format!("{COMPONENT}{scu}")]
            .as_str()?
            .split_once('.')?;
        Some(Scu {
            card: address.to_string(),
            scu,
            operator: operator.into(),
            version: version.parse().ok()?,
        })
    };
    Ok((0..).map_while(scu).collect())
}

impl List {
    /// Cards of other kinds are passed over, unless one is `named`.
    pub fn of(host: &Host, cards: &[Card], named: bool) -> Result<Self> {
        let is_wanted = |card: &&Card| named || card.shell == Shell::Native && card.is_ours();
        let lists = cards
            .iter()
            .filter(is_wanted)
            .map(|card| scus_of(host, card));
        let scus = lists
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
            .collect();
        Ok(Self { scus })
    }
}

impl Display for List {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.scus.is_empty() {
            return writeln!(out, "No card has SCUs.");
        }
        let row = |it: &Scu| {
            [
                it.card.clone(),
                it.scu.to_string(),
                it.operator.clone(),
                it.version.to_string(),
            ]
        };
        let heading = ["CARD", "SCU", "OPERATOR", "VERSION"].map(String::from);
        output::table(
            out,
            &Vec::from_iter([heading].into_iter().chain(self.scus.iter().map(row))),
        )
    }
}

/// The name under which the kernel's loader finds `image`.
fn firmware_name(image: &str) -> Result<PathBuf> {
    if image::operator_field(image).is_some() {
        return Ok(format!("scenic/{image}.scu").into());
    }
    let path = std::path::absolute(image)?;
    let inside = FIRMWARE
        .iter()
        .find_map(|folder| path.strip_prefix(folder).ok());
    let advice = format!(
        "the kernel loads only files in {}: copy {image} there",
        FIRMWARE[0]
    );
    Ok(inside.ok_or(advice)?.into())
}

pub fn load(host: &Host, card: &Card, scu: u64, image: &str) -> Result {
    let (address, count) = (card.pci.address, scus_of(host, card)?.len());
    if scu >= count as u64 {
        return Err(
            format!("there is no SCU {scu}: {address} has {count}, numbered from 0").into(),
        );
    }
    // devlink would fail without a word.
    // SAFETY: The call has no preconditions.
    if unsafe { libc::geteuid() } != 0 {
        return Err(format!("cannot load SCU {scu}: this needs root").into());
    }
    let name = firmware_name(image)?.display().to_string();
    // The kernel reads all of a file before the driver can refuse it.
    if let Ok(file) = fs::metadata(Path::new(FIRMWARE[0]).join(&name)) {
        scenic_input::check_size(file.len(), MAX_IMAGE_SIZE)
            .map_err(|error| format!("cannot load {name} into SCU {scu}: {error}"))?;
    }
    let flashed = Devlink::of(host, address).flash(&name, &format!("{COMPONENT}{scu}"));
    flashed.map_err(|error| format!("cannot load {name} into SCU {scu}: {error}").into())
}

/// Writes an image, around a bitstream if there is one.
pub fn pack(operator: &str, version: u64, file: &Path, payload: Option<&Path>) -> Result {
    let read = |path: &Path| {
        scenic_input::read(path, MAX_IMAGE_SIZE - size_of::<ImageHeader>())
            .map_err(|error| format!("cannot read {}: {error}", path.display()))
    };
    let payload = payload.map(read).transpose()?.unwrap_or_default();
    let mut header = ImageHeader {
        magic: image::MAGIC,
        format: image::FORMAT,
        version: version
            .try_into()
            .map_err(|_| "a version has at most 32 bits")?,
        operator: image::operator_field(operator)
            .ok_or("an operator's name has 1 to 31 letters, digits, - and _")?,
        length: payload.len().try_into()?,
        ..ImageHeader::default()
    };
    let whole = |header: &ImageHeader| [header.as_bytes(), &payload].concat();
    header.checksum = crc32fast::hash(
        &ImageHeader::summed(&whole(&header))
            .unwrap_or_default()
            .concat(),
    );
    fs::write(file, whole(&header))
        .map_err(|error| format!("cannot write {}: {error}", file.display()).into())
}
