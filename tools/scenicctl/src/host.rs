// SPDX-License-Identifier: MIT
//! The host's files and programs.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::str::FromStr;
use std::{env, fs};

use crate::Result;

/// Where system programs are, for users whose `PATH` leaves them out.
const SYSTEM_PATH: &str = "/usr/sbin:/sbin";

/// A file of the host that is larger counts as unreadable.
const MAX_FILE_SIZE: usize = 256 << 20;

/// The host, or the tree that `SCENICCTL_ROOT` names in its place.
pub struct Host {
    root: Node,
}

impl Host {
    pub fn from_environment() -> Self {
        let root = env::var_os("SCENICCTL_ROOT").filter(|root| !root.is_empty());
        Self {
            root: Node(root.map_or_else(|| "/".into(), PathBuf::from)),
        }
    }

    pub fn at(&self, path: &str) -> Node {
        self.root.at(path.trim_start_matches('/'))
    }

    pub fn kernel_release(&self) -> String {
        let release = self.at("/proc/sys/kernel/osrelease").text();
        release.unwrap_or_else(|| "unknown".into())
    }

    pub fn module(&self, name: &str) -> Node {
        self.at("/sys/module").at(name)
    }

    /// Runs a program. Gives its output, or else its error message.
    pub fn run(&self, program: &str, arguments: &[&str]) -> Result<String> {
        let output = self.output(program, arguments)?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            false => Err(complaint(program, &output)),
        }
    }

    /// Runs a program whose failure is for the caller to judge.
    pub fn output(&self, program: &str, arguments: &[&str]) -> Result<Output> {
        let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        path.push(format!(":{SYSTEM_PATH}"));
        let mut command = Command::new(program);
        command
            .args(arguments)
            .env("PATH", path)
            .stdin(Stdio::null());
        let output = command.output();
        Ok(output.map_err(|error| format!("cannot run {program}: {error}"))?)
    }
}

/// Why a program has failed, in one line.
pub fn complaint(program: &str, output: &Output) -> crate::Error {
    match String::from_utf8_lossy(&output.stderr).lines().next() {
        Some(line) => format!("{program} failed: {line}").into(),
        None => format!("{program} failed: {}", output.status).into(),
    }
}

/// A file or folder. Sysfs has many ways to say "not here", so any failure to read is `None`.
#[derive(Clone)]
pub struct Node(PathBuf);

impl Node {
    pub fn at(&self, path: impl AsRef<Path>) -> Self {
        Self(self.0.join(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn name(&self) -> String {
        let name = self.0.file_name().unwrap_or_default();
        name.to_string_lossy().into()
    }

    pub fn exists(&self) -> bool {
        self.0.exists()
    }

    pub fn bytes(&self) -> Option<Vec<u8>> {
        scenic_input::read(&self.0, MAX_FILE_SIZE).ok()
    }

    pub fn text(&self) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes()?).trim().into())
    }

    pub fn parse<T: FromStr>(&self) -> Option<T> {
        self.text()?.parse().ok()
    }

    pub fn hex(&self) -> Option<u64> {
        parse_hex(&self.text()?)
    }

    /// The rest of the line that starts with `label`.
    pub fn line(&self, label: &str) -> Option<String> {
        let text = self.text()?;
        let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
        Some(rest.trim().into())
    }

    /// The entries of a folder, in an order that puts 9 before 10.
    pub fn children(&self) -> Vec<Self> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut children: Vec<_> = entries.map(|entry| Self(entry.path())).collect();
        children.sort_by_cached_key(|child| (child.name().len(), child.name()));
        children
    }

    /// Writes one line to a file that exists.
    pub fn write(&self, line: &str) -> Result {
        let file = fs::File::options().write(true).truncate(true).open(&self.0);
        file.and_then(|mut file| file.write_all(format!("{line}\n").as_bytes()))
            .map_err(|error| self.failure("write", &error))
    }

    pub fn failure(&self, verb: &str, error: &io::Error) -> crate::Error {
        let hint = match error.raw_os_error() {
            Some(libc::EACCES) => "; this needs root",
            Some(libc::EPERM) => "; this needs root, and a kernel that is not locked down",
            _ => "",
        };
        format!("cannot {verb} {}: {error}{hint}", self.0.display()).into()
    }

    /// Where the links lead.
    pub fn resolve(&self) -> Option<Self> {
        self.0.canonicalize().ok().map(Self)
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.parent().map(|parent| Self(parent.into()))
    }
}

pub fn parse_hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}
