// SPDX-License-Identifier: MIT
//! What an SCU can run, and what each operator does to the data (§15.5).

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{Element, Error, Result};

/// What an SCU runs. It is made from, and shown as, the name in the SCU's image.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Operator {
    /// Does nothing.
    Pass,
    /// Combines what arrives with what is in memory.
    Reduce,
    /// Encrypts and authenticates each WRITE.
    Aes,
    /// Sorts the rows that arrive into partitions.
    Partition,
    /// Sends float32 as bfloat16, and widens what arrives.
    Compress,
    /// One that this library does not know. Only `from` makes it.
    #[non_exhaustive]
    Other {
        /// The name in its image.
        name: String,
    },
}

impl Operator {
    const KNOWN: [Self; 5] = [
        Self::Pass,
        Self::Reduce,
        Self::Aes,
        Self::Partition,
        Self::Compress,
    ];

    /// The name in its image.
    pub fn name(&self) -> &str {
        match self {
            Self::Pass => "pass",
            Self::Reduce => "reduce",
            Self::Aes => "aes",
            Self::Partition => "partition",
            Self::Compress => "compress",
            Self::Other { name } => name,
        }
    }

    /// Whether it sends data unchanged, and expects the same of its peer.
    pub(crate) fn has_plain_wire(&self) -> bool {
        matches!(self, Self::Pass | Self::Reduce | Self::Partition)
    }

    /// Whether its wire format is known to be its own, so that a program cannot name another.
    pub(crate) fn has_fixed_wire_format(&self) -> bool {
        matches!(self, Self::Aes | Self::Compress)
    }

    /// Whether a message is as long on the wire as in memory.
    pub(crate) fn keeps_length(&self) -> bool {
        matches!(self, Self::Pass | Self::Reduce)
    }

    /// Whether it gives a message its first length back when another of its kind has sent that.
    pub(crate) fn restores_length(&self) -> bool {
        matches!(self, Self::Aes | Self::Compress)
    }

    /// Whether no data may take the QP that bypasses it.
    pub(crate) fn encrypts(&self) -> bool {
        *self == Self::Aes
    }

    /// The one type that it reads from memory and writes to it, if it has one.
    pub(crate) fn memory_type(&self) -> Option<Element> {
        (*self == Self::Compress).then_some(Element::F32)
    }
}

impl From<&str> for Operator {
    fn from(name: &str) -> Self {
        let known = Self::KNOWN.into_iter().find(|it| it.name() == name);
        known.unwrap_or_else(|| Self::Other { name: name.into() })
    }
}

impl Display for Operator {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// What an end sends, and expects to receive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WireFormat {
    /// The data as it is in memory. Its name is `plain`.
    Plain,
    /// What this operator makes of the data. Its name is the operator's.
    Of(Operator),
}

impl WireFormat {
    const PLAIN: &str = "plain";

    /// That of an end with this SCU, or with none.
    pub(crate) fn of(operator: Option<&Operator>) -> Self {
        match operator.filter(|it| !it.has_plain_wire() && it.name() != Self::PLAIN) {
            Some(operator) => Self::Of(operator.clone()),
            None => Self::Plain,
        }
    }

    /// The same format, spelled `Plain` if that is what its operator sends.
    pub(crate) fn canonical(&self) -> Self {
        match self {
            Self::Plain => Self::Plain,
            Self::Of(operator) => Self::of(Some(operator)),
        }
    }

    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Plain => Self::PLAIN,
            Self::Of(operator) => operator.name(),
        }
    }
}

impl From<&str> for WireFormat {
    fn from(name: &str) -> Self {
        Self::of(Some(&name.into()))
    }
}

impl Display for WireFormat {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.name())
    }
}

/// How `reduce` combines elements. The values are those of the operator's register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Integers wrap.
    Sum,
    /// A NaN wins.
    Min,
    /// A NaN wins.
    Max,
}

impl FromStr for Operation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "sum" => Ok(Self::Sum),
            "min" => Ok(Self::Min),
            "max" => Ok(Self::Max),
            _ => Err(Error::Invalid(format!(
                "there is no operation {name:?}: use sum, min or max"
            ))),
        }
    }
}
