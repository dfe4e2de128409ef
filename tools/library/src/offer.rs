// SPDX-License-Identifier: MIT
//! What an end does to the data, which two ends compare before either lends anything.

use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

use crate::error::ensure;
use crate::{Element, Error, Result};

/// The type of memory that may hold anything.
pub const BYTES: &str = "uint8";
const PLAIN: &str = "plain";
pub const MAX_NAME_BYTES: usize = 32;

/// Text that is padded with zeros, or cut.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
struct Name([u8; MAX_NAME_BYTES]);

impl Name {
    fn new(text: &str) -> Self {
        Self(std::array::from_fn(|at| {
            text.as_bytes().get(at).copied().unwrap_or(0)
        }))
    }

    fn get(&self) -> Option<&str> {
        let text = std::str::from_utf8(&self.0).unwrap_or("?");
        Some(text.trim_end_matches('\0')).filter(|text| !text.is_empty())
    }
}

#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Offer {
    operator: Name,
    /// What it sends and expects: `plain`, or what the operator of this name does.
    format: Name,
    /// The type of the values in the buffer that it lends.
    lent: Name,
    /// The type with which `reduce` combines what arrives there, if it has one.
    element: Name,
    /// The check value of its AES key, or zeros.
    pub key: [u8; 32],
}

/// NumPy has no bfloat16, so the package lets uint16 stand for it.
pub fn canonical(kind: &str) -> &str {
    match kind {
        "uint16" => "bfloat16",
        kind => kind,
    }
}

/// The type of `reduce` for values that NumPy calls `kind`.
fn element_of(kind: &str) -> Option<Element> {
    match kind {
        "uint32" => Some(Element::I32),
        kind => canonical(kind).parse().ok(),
    }
}

fn format_of(operator: Option<&str>) -> &str {
    match operator {
        None | Some("pass" | "reduce" | "partition") => PLAIN,
        Some(operator) => operator,
    }
}

impl Offer {
    /// `format` replaces the one that follows from `operator`.
    pub fn new(operator: Option<&str>, format: Option<&str>, lent: Option<&str>) -> Result<Self> {
        let format = format_of(format.or(operator));
        ensure!(
            (1..MAX_NAME_BYTES).contains(&format.len()),
            "{format:?} is not the name of an operator"
        );
        if let Some(operator @ ("aes" | "compress")) = operator {
            ensure!(
                format == operator,
                "an SCU that runs {operator} cannot have the wire format {format}"
            );
        }
        ensure!(
            format != "aes" || operator == Some("aes"),
            "only an SCU that runs aes can have its wire format"
        );
        Ok(Self {
            operator: Name::new(operator.unwrap_or("")),
            format: Name::new(format),
            lent: Name::new(lent.unwrap_or("")),
            element: Name::default(),
            key: [0; 32],
        })
    }

    /// Has `reduce` follow the lent buffer's type. Where that leaves a doubt, it follows what the
    /// user has written to its `register`.
    pub fn choose_element(&mut self, register: Option<u64>) {
        let chosen = Element::ALL
            .into_iter()
            .find(|&it| Some(it as u64) == register);
        let element = match self
            .lent
            .get()
            .filter(|_| self.operator() == Some("reduce"))
        {
            None => None,
            Some(BYTES) => chosen.or(Some(Element::I32)),
            Some("uint16") => chosen.filter(|&it| it == Element::Bf16),
            Some(kind) => element_of(kind),
        };
        self.element = Name::new(element.map_or("", Element::name));
    }

    /// The type with which `reduce` is to combine what `sender` writes.
    pub fn element_for(&self, sender: &Self) -> Option<Element> {
        match self.operator() == Some("reduce") && sender.narrows_for(self) {
            true => Some(Element::Bf16),
            false => self.element.get()?.parse().ok(),
        }
    }

    pub fn operator(&self) -> Option<&str> {
        self.operator.get()
    }

    /// Whether a message may be longer or shorter on the wire than in memory.
    fn changes_lengths(&self) -> bool {
        !matches!(self.operator(), None | Some("pass" | "reduce"))
    }

    /// Whether a message is as long in the peer's memory as in this end's.
    pub fn keeps_lengths_with(&self, peer: &Self) -> bool {
        match (self.operator(), peer.operator()) {
            (Some("aes"), Some("aes")) | (Some("compress"), Some("compress")) => true,
            _ => !self.changes_lengths() && !peer.changes_lengths(),
        }
    }

    /// What the end does, as in "the peer runs aes".
    pub fn describe(&self) -> String {
        let runs = match self.operator() {
            Some(operator) => format!("runs {operator}"),
            None => "has no SCU".into(),
        };
        match self.format.get() {
            Some(format) if format != format_of(self.operator()) => {
                format!("{runs} (with the wire format {format})")
            }
            _ => runs,
        }
    }

    /// Whether its float32 only ever lands in the peer's bfloat16.
    fn narrows_for(&self, peer: &Self) -> bool {
        (self.operator(), self.lent.get()) == (Some("compress"), None)
            && (peer.format.get(), peer.changes_lengths()) == (Some(PLAIN), false)
            && peer.lent.get().map(canonical) == Some("bfloat16")
    }

    /// Both ends come to the same result.
    pub fn check(&self, peer: &Self) -> Result {
        if self.format.0 != peer.format.0 && !self.narrows_for(peer) && !peer.narrows_for(self) {
            return Err(Error::Connection(format!(
                "the operators do not fit: this end {}, and the peer {}; give both the same",
                self.describe(),
                peer.describe()
            )));
        }
        // An end may get its key later. The SCU then refuses what another key has sealed.
        if self.key != peer.key && ![self.key, peer.key].contains(&[0; 32]) {
            return Err(Error::Connection(
                "both ends run aes, with different keys: give both the same".into(),
            ));
        }
        Ok(())
    }

    /// Checks, for `sender`, that this end's operator can put values of type `kind` in its buffer.
    pub fn check_arrival(&self, sender: &Self, kind: &str) -> Result {
        let Some(lent) = self.lent.get() else {
            return Ok(());
        };
        match self.operator() {
            Some("compress") => ensure!(
                matches!(lent, "float32" | BYTES),
                "the peer runs compress, which makes float32, and its buffer holds {lent}"
            ),
            Some("reduce") => {
                let (element, is_narrowed) = (self.element_for(sender), sender.narrows_for(self));
                let lent = element.map_or(lent, |it| it.name());
                ensure!(
                    element.is_some() && (is_narrowed || kind == BYTES || element_of(kind) == element),
                    "the peer runs reduce, which cannot combine {kind} with the {lent} in its buffer"
                )
            }
            _ => (),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
