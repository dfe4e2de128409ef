// SPDX-License-Identifier: MIT
//! What an end does to the data, which two ends compare before either lends anything.

use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

use crate::error::ensure;
use crate::{DataType, Element, Error, Operator, Result, WireFormat};

const MAX_NAME_BYTES: usize = 32;

/// Text that is padded with zeros, or cut.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
struct Name([u8; MAX_NAME_BYTES]);

impl Name {
    fn new(text: Option<&str>) -> Self {
        let bytes = text.unwrap_or("").as_bytes();
        Self(std::array::from_fn(|at| {
            bytes.get(at).copied().unwrap_or(0)
        }))
    }

    fn get(&self) -> Option<&str> {
        let text = std::str::from_utf8(&self.0).unwrap_or("?");
        Some(text.trim_end_matches('\0')).filter(|text| !text.is_empty())
    }
}

/// An [`Offer`] as it is sent. It has names, since a peer may have any operator and type.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct EncodedOffer {
    operator: Name,
    format: Name,
    lent: Name,
    element: Name,
    key_check: [u8; 32],
}

#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub operator: Option<Operator>,
    format: WireFormat,
    /// The type of the values in the buffer that it lends.
    lent: Option<DataType>,
    /// The type with which `reduce` combines what arrives there, if it has one.
    element: Option<Element>,
    /// The check value of its AES key, if it has one yet.
    pub key_check: Option<[u8; 32]>,
}

impl Offer {
    /// `format` replaces the one that follows from `operator`.
    pub fn new(
        operator: Option<&Operator>,
        format: Option<&WireFormat>,
        lent: Option<&DataType>,
    ) -> Result<Self> {
        let implied = WireFormat::of(operator);
        let format = format.map_or_else(|| implied.clone(), WireFormat::canonical);
        ensure!(
            (1..MAX_NAME_BYTES).contains(&format.name().len()),
            "{:?} is not the name of an operator",
            format.name()
        );
        if let Some(operator) = operator.filter(|it| it.has_fixed_wire_format()) {
            ensure!(
                format == implied,
                "an SCU that runs {operator} cannot have the wire format {format}"
            );
        }
        ensure!(
            format == implied || !matches!(&format, WireFormat::Of(it) if it.encrypts()),
            "only an SCU that runs {format} can have its wire format"
        );
        Ok(Self {
            operator: operator.cloned(),
            format,
            lent: lent.cloned(),
            element: None,
            key_check: None,
        })
    }

    pub fn encode(&self) -> EncodedOffer {
        let element = self.element.map(Element::dtype);
        EncodedOffer {
            operator: Name::new(self.operator.as_ref().map(Operator::name)),
            format: Name::new(Some(self.format.name())),
            lent: Name::new(self.lent.as_ref().map(DataType::name)),
            element: Name::new(element.as_ref().map(DataType::name)),
            key_check: self.key_check.unwrap_or_default(),
        }
    }

    pub fn decode(encoded: &EncodedOffer) -> Self {
        Self {
            operator: encoded.operator.get().map(Operator::from),
            format: encoded.format.get().unwrap_or("").into(),
            lent: encoded.lent.get().map(DataType::from),
            element: encoded.element.get().and_then(|name| name.parse().ok()),
            key_check: Some(encoded.key_check).filter(|&value| value != [0; 32]),
        }
    }

    pub fn runs(&self, operator: Operator) -> bool {
        self.operator == Some(operator)
    }

    /// Has `reduce` follow the lent buffer's type. Where that leaves a doubt, it follows what the
    /// user has written to its `register`.
    pub fn choose_element(&mut self, register: Option<u64>) {
        let chosen = register.and_then(Element::from_register);
        self.element = match self.lent.as_ref().filter(|_| self.runs(Operator::Reduce)) {
            None => None,
            Some(DataType::Bytes) => chosen.or(Some(Element::I32)),
            Some(DataType::U16) => chosen.filter(|&it| it == Element::Bf16),
            Some(dtype) => dtype.reduced_as(),
        };
    }

    /// The type with which `reduce` is to combine what `sender` writes.
    pub fn element_for(&self, sender: &Self) -> Option<Element> {
        match self.runs(Operator::Reduce) && sender.narrows_for(self) {
            true => Some(Element::Bf16),
            false => self.element,
        }
    }

    fn keeps_lengths(&self) -> bool {
        self.operator.as_ref().is_none_or(Operator::keeps_length)
    }

    /// Whether a message is as long in the peer's memory as in this end's.
    pub fn keeps_lengths_with(&self, peer: &Self) -> bool {
        let is_restored = self.operator == peer.operator
            && (self.operator.as_ref()).is_some_and(Operator::restores_length);
        is_restored || (self.keeps_lengths() && peer.keeps_lengths())
    }

    /// What the end does, as in "the peer runs aes".
    pub fn describe(&self) -> String {
        let runs = match &self.operator {
            Some(operator) => format!("runs {operator}"),
            None => "has no SCU".into(),
        };
        match self.format == WireFormat::of(self.operator.as_ref()) {
            true => runs,
            false => format!("{runs} (with the wire format {})", self.format),
        }
    }

    /// Whether its float32 only ever lands in the peer's bfloat16.
    fn narrows_for(&self, peer: &Self) -> bool {
        (self.runs(Operator::Compress) && self.lent.is_none())
            && (peer.format == WireFormat::Plain && peer.keeps_lengths())
            && peer.lent.as_ref().is_some_and(DataType::can_hold_bfloat16)
    }

    /// Both ends come to the same result.
    pub fn check(&self, peer: &Self) -> Result {
        if self.format != peer.format && !self.narrows_for(peer) && !peer.narrows_for(self) {
            return Err(Error::Connection(format!(
                "the operators do not fit: this end {}, and the peer {}; give both the same",
                self.describe(),
                peer.describe()
            )));
        }
        // An end may get its key later. The SCU then refuses what another key has sealed.
        match (self.key_check, peer.key_check) {
            (Some(own), Some(other)) if own != other => Err(Error::Connection(
                "both ends run aes, with different keys: give both the same".into(),
            )),
            _ => Ok(()),
        }
    }

    /// Checks, for `sender`, that this end's operator can put values of `dtype` in its buffer.
    pub fn check_arrival(&self, sender: &Self, dtype: &DataType) -> Result {
        let (Some(operator), Some(lent)) = (&self.operator, &self.lent) else {
            return Ok(());
        };
        if let Some(made) = operator.memory_type().map(Element::dtype) {
            ensure!(
                *lent == made || *lent == DataType::Bytes,
                "the peer runs {operator}, which makes {made}, and its buffer holds {lent}"
            );
        }
        if *operator == Operator::Reduce {
            let element = self.element_for(sender);
            let fits = sender.narrows_for(self)
                || *dtype == DataType::Bytes
                || dtype.reduced_as() == element;
            ensure!(
                element.is_some() && fits,
                "the peer runs reduce, which cannot combine {dtype} with the {} in its buffer",
                element.map_or_else(|| lent.clone(), Element::dtype)
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests;
