// SPDX-License-Identifier: MIT

//! What topology and scenario files are made of: checked values, names, and errors with a line.

use std::fmt::{self, Display};
use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

use scenic_abi::command::dcb::PRIORITIES;
use serde::de::DeserializeOwned;
use serde::Deserialize;
pub use toml::Spanned;

/// The most bytes in a topology or a scenario.
pub const MAX_FILE_SIZE: usize = 64 << 20;

/// What is wrong with a file, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseError {
    /// The file's name.
    pub file: String,
    /// The line, from 1.
    pub line: usize,
    /// What is wrong there.
    pub what: String,
}

impl Display for ParseError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}: {}", self.file, self.line, self.what)
    }
}

impl std::error::Error for ParseError {}

/// A TOML file.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// Its name, for messages.
    pub name: &'a str,
    /// Its contents.
    pub text: &'a str,
}

impl Source<'_> {
    /// Parses the whole file.
    pub fn parse<T: DeserializeOwned>(self) -> Result<T, ParseError> {
        toml::from_str(self.text).map_err(|error| {
            self.error_at(error.span().map_or(0, |span| span.start), error.message())
        })
    }

    /// A mistake in `value`.
    pub fn error<T>(self, value: &Spanned<T>, what: impl Display) -> ParseError {
        self.error_at(value.span().start, what)
    }

    /// A mistake at the byte `offset`.
    pub fn error_at(self, offset: usize, what: impl Display) -> ParseError {
        let before = self.text.bytes().take(offset);
        ParseError {
            file: self.name.into(),
            line: 1 + before.filter(|&byte| byte == b'\n').count(),
            what: what.to_string(),
        }
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "i64")]
pub struct Within<const MIN: u32, const MAX: u32>(pub u32);

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Within<MIN, MAX> {
    type Error = String;

    fn try_from(value: i64) -> Result<Self, String> {
        within(value, MIN.into()..=MAX.into()).map(|value| Self(value as u32))
    }
}

impl<const MIN: u32, const MAX: u32> FromStr for Within<MIN, MAX> {
    type Err = String;

    fn from_str(word: &str) -> Result<Self, String> {
        let value: Result<i64, _> = word.parse();
        Self::try_from(value.map_err(|_| format!("`{word}` is not a whole number"))?)
    }
}

/// Refuses a value outside `range`.
pub fn within<T: PartialOrd + Display>(value: T, range: RangeInclusive<T>) -> Result<T, String> {
    let (min, max) = (range.start(), range.end());
    match range.contains(&value) {
        true => Ok(value),
        false => Err(format!("{value} is not between {min} and {max}")),
    }
}

/// A priority.
pub type Priority = Within<0, { PRIORITIES as u32 - 1 }>;
/// A size in KiB, up to 1 GiB.
pub type Kib = Within<0, { 1 << 20 }>;

impl Kib {
    /// The size in bytes.
    pub fn bytes(self) -> u64 {
        u64::from(self.0) << 10
    }
}

/// The set of `priorities`, with a bit for each.
pub fn priority_set(priorities: &[Priority]) -> u8 {
    priorities.iter().fold(0, |set, one| set | (1 << one.0))
}

/// Declares a type for a number that may have a fractional part.
macro_rules! real {
    ($(#[$doc:meta])* $name:ident($inner:ty), $range:expr, $convert:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
        #[serde(try_from = "f64")]
        pub struct $name(pub $inner);

        impl TryFrom<f64> for $name {
            type Error = String;

            fn try_from(value: f64) -> Result<Self, String> {
                within(value, $range).map($convert).map(Self)
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                let value: Result<f64, _> = word.parse();
                Self::try_from(value.map_err(|_| format!("`{word}` is not a number"))?)
            }
        }
    };
}

real! {
    /// A rate, which is written in Gbit/s and held in Mbit/s.
    Rate(u32), 0.001..=1600.0, |gbps| (gbps * 1e3).round() as u32
}
real! {
    /// A span of time, which is written in microseconds, up to ten seconds.
    Micros(Duration), 0.0..=1e7, |micros| Duration::from_nanos((micros * 1e3).round() as u64)
}
real! {
    /// A probability.
    Probability(f64), 0.0..=1.0, |share| share
}

/// A name for things of one kind. It ends in no digit, so that a member's number can follow.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_allowed = |letter: char| letter.is_alphanumeric() || "_-".contains(letter);
        if !name.chars().all(is_allowed) || !name.ends_with(char::is_alphabetic) {
            return Err(format!(
                "`{name}` is no name: use letters, digits, `-` and `_`, and end with a letter"
            ));
        }
        Ok(Self(name))
    }
}

/// Named groups of things of one kind, which are numbered through.
#[derive(Clone, Debug)]
pub(crate) struct Groups {
    kind: &'static str,
    groups: Vec<(String, Range<usize>)>,
}

impl Groups {
    pub fn new(kind: &'static str) -> Self {
        let groups = Vec::new();
        Self { kind, groups }
    }

    pub fn add(&mut self, name: &Name, members: Range<usize>) {
        self.groups.push((name.0.clone(), members));
    }

    fn find(&self, name: &str) -> Option<Range<usize>> {
        let found = self.groups.iter().find(|(known, _)| known == name);
        found.map(|(_, members)| members.clone())
    }

    pub fn has(&self, name: &str) -> bool {
        self.find(name).is_some()
    }

    /// The members that `text` stands for: `leaf`, `leaf2` or `leaf[0-3]`.
    pub fn select(&self, text: &str) -> Result<Range<usize>, String> {
        let name = group_name(text);
        let Some(members) = self.find(name) else {
            return Err(format!("there is no {} `{name}`", self.kind));
        };
        let numbers = &text[name.len()..];
        if numbers.is_empty() {
            return Ok(members);
        }
        let bounds = numbers
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']')?.split_once('-'));
        let (first, last) = bounds.unwrap_or((numbers, numbers));
        match (first.parse::<usize>(), last.parse::<usize>()) {
            (Ok(first), Ok(last)) if first <= last && last < members.len() => {
                Ok(members.start + first..members.start + last + 1)
            }
            _ => Err(format!(
                "`{text}` is not among {name}[0-{}]",
                members.len() - 1
            )),
        }
    }

    /// The name of one member.
    pub fn name(&self, member: usize) -> String {
        let mut groups = self.groups.iter();
        match groups.find(|(_, members)| members.contains(&member)) {
            Some((name, members)) if members.len() == 1 => name.clone(),
            Some((name, members)) => format!("{name}{}", member - members.start),
            None => member.to_string(),
        }
    }
}

/// What is left of a selection without its numbers.
pub(crate) fn group_name(text: &str) -> &str {
    match text.split_once('[') {
        Some((name, _)) => name,
        None => text.trim_end_matches(|letter: char| letter.is_ascii_digit()),
    }
}
