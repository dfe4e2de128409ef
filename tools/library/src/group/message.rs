// SPDX-License-Identifier: MIT
//! What ranks tell each other in SENDs. The payload itself goes in WRITEs, each to a place that a
//! [`Grant`] has named.

use zerocopy::{FromBytes as _, IntoBytes as _};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

use super::Reduction;
use crate::DataType;

/// No message is longer.
pub const MESSAGE_BYTES: usize = 64;

/// Collectives and messages have their own grants and buffers, so neither holds up the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Collective,
    Message,
}

impl Lane {
    pub const ALL: [Self; 2] = [Self::Collective, Self::Message];
}

/// Text of a fixed size, which is cut short or padded with zeros.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub struct Text<const N: usize>([u8; N]);

impl<const N: usize> From<&str> for Text<N> {
    fn from(text: &str) -> Self {
        let (mut bytes, length) = ([0; N], text.len().min(N));
        bytes[..length].copy_from_slice(&text.as_bytes()[..length]);
        Self(bytes)
    }
}

impl<const N: usize> std::fmt::Display for Text<N> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(String::from_utf8_lossy(&self.0).trim_end_matches('\0'))
    }
}

/// The arguments of a collective that all ranks must agree on.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Signature {
    pub name: Text<16>,
    pub dtype: Text<20>,
    pub root: u16,
    pub reduction: u8,
    pub compress: u8,
}

impl Signature {
    pub fn new(name: &str, dtype: &DataType) -> Self {
        Self {
            name: name.into(),
            dtype: dtype.name().into(),
            root: 0,
            reduction: 0,
            compress: 0,
        }
    }

    /// Each argument in words, so that the first that differs can be named.
    fn described(&self) -> [String; 5] {
        let Self {
            name, dtype, root, ..
        } = self;
        let reduction = Reduction::NAMED
            .get(self.reduction as usize)
            .map_or("?", |it| it.1);
        let compression = if self.compress == 0 {
            "without"
        } else {
            "with"
        };
        [
            format!("{name}"),
            format!("{name} on {dtype}"),
            format!("{name} with root {root}"),
            format!("{name} with {reduction}"),
            format!("{name} {compression} compression"),
        ]
    }
}

/// Each rank sends one to every other when it starts a collective. No payload leaves a rank before
/// it has all of them, and has found that they fit its own.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Call {
    pub signature: Signature,
    /// The length of what the caller has for the peer.
    pub has: u64,
    /// That of what it expects from the peer.
    pub expects: u64,
}

/// How the calls that two ranks have sent each other differ, in the same words at both.
pub fn disagreement(mut calls: [(usize, &Call); 2]) -> Option<String> {
    calls.sort_by_key(|it| it.0);
    let [(low, first), (high, second)] = calls;
    if first.signature != second.signature {
        let mut pairs = first
            .signature
            .described()
            .into_iter()
            .zip(second.signature.described());
        let (one, other) = pairs.find(|(one, other)| one != other).unwrap_or_default();
        return Some(format!(
            "the ranks disagree: rank {low} called {one}, and rank {high} {other}"
        ));
    }
    let ways = [
        (low, first.has, high, second.expects),
        (high, second.has, low, first.expects),
    ];
    let (sender, has, receiver, expects) = ways.into_iter().find(|it| it.1 != it.3)?;
    Some(format!(
        "the ranks disagree on the size in {}: rank {sender} has {has} bytes, and rank {receiver} \
         expects {expects}",
        first.signature.name
    ))
}

/// Announces a message, which waits at its sender until it is granted a place.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Offer {
    /// The sender's number for it.
    pub task: u64,
    pub tag: i64,
    pub length: u64,
    pub dtype: Text<24>,
}

/// Lets the peer write the next bytes that it has for this rank. Its last WRITE for a grant has the
/// lane as its immediate value. Within a lane, grants are used in order.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Grant {
    /// For a message, as in its offer.
    pub task: u64,
    /// It has a tag if the card is to work on what arrives.
    pub address: u64,
    /// In the sender's memory. Zero accepts an empty message.
    pub length: u64,
    pub key: u32,
    pub lane: u32,
}

#[derive(Clone, Copy)]
pub enum Message {
    Call(Call),
    Offer(Offer),
    Grant(Grant),
}

impl Message {
    /// The last byte says which it is.
    pub fn encode(&self) -> [u8; MESSAGE_BYTES] {
        let (kind, body) = match self {
            Self::Call(call) => (1, call.as_bytes()),
            Self::Offer(offer) => (2, offer.as_bytes()),
            Self::Grant(grant) => (3, grant.as_bytes()),
        };
        let mut bytes = [0; MESSAGE_BYTES];
        bytes[..body.len()].copy_from_slice(body);
        bytes[MESSAGE_BYTES - 1] = kind;
        bytes
    }

    pub fn decode(bytes: &[u8; MESSAGE_BYTES]) -> Option<Self> {
        Some(match bytes[MESSAGE_BYTES - 1] {
            1 => Self::Call(Call::read_from_prefix(bytes).ok()?.0),
            2 => Self::Offer(Offer::read_from_prefix(bytes).ok()?.0),
            3 => Self::Grant(Grant::read_from_prefix(bytes).ok()?.0),
            _ => return None,
        })
    }
}

/// A rank's last words, which go over TCP since its card may have failed.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Farewell {
    /// How many collectives it has finished.
    pub finished: u64,
    /// Empty if it has only closed the group.
    pub failure: Text<504>,
}
