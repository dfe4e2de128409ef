// SPDX-License-Identifier: MIT
//! A binding that lasts across boots: one TOML file for each card, named after its address.
//!
//! The udev rule looks for that file, and has `scenicctl restore` run.

use std::fmt;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};

use serde::Deserialize;

use crate::bind::Options;
use crate::card::Shell;
use crate::coyote::Layout;
use crate::host::{Host, Node};
use crate::mac::Mac;
use crate::pci::Address;
use crate::Result;

pub const DIR: &str = "/etc/scenicctl";
pub const RULE: &str = "80-scenicctl.rules";
const RULE_DIRS: [&str; 2] = ["/usr/lib/udev/rules.d", "/etc/udev/rules.d"];
const MAX_FILE_SIZE: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Saved {
    pub shell: Shell,
    pub layout: Option<Layout>,
    pub mac: Mac,
    #[serde(default)]
    pub soft_roce: bool,
    #[serde(default)]
    pub allow_unsafe_dma: bool,
}

pub fn file(host: &Host, address: Address) -> Node {
    host.at(DIR).at(format!("{address}.toml"))
}

/// Whether anything will read the files at boot.
pub fn has_rule(host: &Host) -> bool {
    RULE_DIRS.iter().any(|dir| host.at(dir).at(RULE).exists())
}

/// Removes a card's file, and tells whether it had one.
pub fn forget(host: &Host, address: Address) -> Result<bool> {
    let file = file(host, address);
    match fs::remove_file(file.path()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        Err(error) => Err(file.failure("remove", &error)),
    }
}

impl Saved {
    pub fn read(host: &Host, address: Address) -> Result<Option<Self>> {
        let file = file(host, address);
        let text = match scenic_input::read_text(file.path(), MAX_FILE_SIZE) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            outcome => outcome.map_err(|error| file.failure("read", &error))?,
        };
        let path = file.path().display();
        let saved: Self = toml::from_str(&text).map_err(|error| {
            // A missing key is blamed on the empty span at the start.
            let span = error.span().filter(|span| span.end != 0);
            let line = span.map(|span| text.bytes().take(span.start).filter(|&byte| byte == b'\n'));
            let line = line.map_or(String::new(), |ends| format!(":{}", ends.count() + 1));
            format!("{path}{line}: {}", error.message())
        })?;
        match saved.contradiction() {
            Some(why) => Err(format!("{path}: {why}").into()),
            None => Ok(Some(saved)),
        }
    }

    fn contradiction(&self) -> Option<&'static str> {
        match (self.shell, self.layout) {
            (Shell::Coyote, None) => Some(r#"Coyote needs layout = "fork" or "upstream""#),
            (Shell::Coyote, Some(_)) => None,
            (_, Some(_)) => Some("only Coyote has a layout"),
            (_, None) => (self.allow_unsafe_dma).then_some("allow-unsafe-dma is for Coyote alone"),
        }
    }

    pub fn options(&self) -> Options {
        Options {
            layout: self.layout,
            mac: Some(self.mac),
            soft_roce: self.soft_roce,
            allow_unsafe_dma: self.allow_unsafe_dma,
        }
    }

    /// Replaces the card's file. After a crash, it is whole in either its old or its new form.
    pub fn write(&self, host: &Host, address: Address) -> Result {
        let (dir, file) = (host.at(DIR), file(host, address));
        let draft = dir.at(format!(".{address}.new"));
        let replace = || -> io::Result<()> {
            let mut builder = DirBuilder::new();
            builder.recursive(true).mode(0o755).create(dir.path())?;
            let mut options = File::options();
            options.write(true).create(true).truncate(true).mode(0o644);
            let mut out = options.open(draft.path())?;
            out.write_all(self.to_string().as_bytes())?;
            out.sync_all()?;
            fs::rename(draft.path(), file.path())?;
            File::open(dir.path())?.sync_all()
        };
        replace().map_err(|error| {
            let _ = fs::remove_file(draft.path());
            file.failure("write", &error)
        })
    }
}

/// The file's text. No value needs escaping, since none is free text.
impl fmt::Display for Saved {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "# How this card is bound at boot. See scenicctl(8).")?;
        writeln!(out, "shell = \"{}\"", self.shell.name())?;
        if let Some(layout) = self.layout {
            writeln!(out, "layout = \"{}\"", layout.name())?;
            writeln!(out, "allow-unsafe-dma = {}", self.allow_unsafe_dma)?;
        }
        writeln!(out, "mac = \"{}\"", self.mac)?;
        writeln!(out, "soft-roce = {}", self.soft_roce)
    }
}
