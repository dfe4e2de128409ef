// SPDX-License-Identifier: MIT
//! What one rank sends, receives and copies for a request. Making a plan does no I/O.

mod collectives;
mod span;
#[cfg(test)]
mod tests;

pub use span::Span;

use std::collections::{BTreeMap, VecDeque};

use super::arithmetic::{self, Arithmetic};
use super::message::{Call, Signature};
use super::{Buffer, Combine, Parts, Request};
use crate::error::{ensure, failed};
use crate::{DataType, Error, Result};

/// A plan has up to two rounds. What a rank sends in the second is what it has made of the first.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    First,
    Second,
}

pub struct Transfer {
    pub peer: usize,
    pub span: Span,
    pub round: Round,
    /// What the receiver does with it, if it does not just store it.
    pub arithmetic: Option<Arithmetic>,
}

pub enum Kind {
    /// With a call for each rank.
    Collective(Vec<Call>),
    Send {
        to: usize,
        tag: i64,
    },
    Receive {
        from: Option<usize>,
        tag: i64,
    },
}

pub struct Plan {
    pub kind: Kind,
    /// What is left to send to each peer, in order. None of it is empty.
    pub sends: BTreeMap<usize, VecDeque<Transfer>>,
    /// What is left to receive, in the order in which it is granted. None of it is empty.
    pub receives: VecDeque<Transfer>,
    /// The request's buffers, and then those that the plan has added.
    pub buffers: Vec<Buffer>,
    pub given_buffers: usize,
    name: &'static str,
    /// To and from, in order, before anything else.
    copies: Vec<(Span, Span)>,
    /// The share that this rank reduces, how, and whether it then travels compressed.
    owned: Option<(Span, Arithmetic, bool)>,
    rank: usize,
    size: usize,
}

/// Making a plan.
impl Plan {
    pub fn new(request: Request, rank: usize, size: usize) -> Result<Self> {
        let mut plan = Self {
            kind: Kind::Collective(Vec::new()),
            sends: BTreeMap::new(),
            receives: VecDeque::new(),
            buffers: Vec::new(),
            given_buffers: 0,
            name: "",
            copies: Vec::new(),
            owned: None,
            rank,
            size,
        };
        match request {
            Request::Barrier => plan.declare("barrier", None, 0, |_| [0; 2]),
            Request::AllReduce(data, combine) => plan.all_reduce(data, combine),
            Request::Reduce(data, combine, root) => plan.reduce(data, combine, root),
            Request::Broadcast(data, root) => plan.broadcast(data, root),
            Request::ReduceScatter(output, input, combine) => {
                plan.reduce_scatter(output, input, combine)
            }
            Request::AllGather(output, input) => {
                let outputs = plan.add_parts(output)?;
                let inputs = vec![plan.add(input); size];
                plan.exchange("all_gather", 0, outputs, inputs)
            }
            Request::AllToAll(output, input) => {
                let (outputs, inputs) = (plan.add_parts(output)?, plan.add_parts(input)?);
                plan.exchange("all_to_all", 0, outputs, inputs)
            }
            Request::Gather(output, input, root) => {
                let (outputs, inputs) = (
                    plan.add_root_parts(output, root)?,
                    plan.add_for_root(input, root),
                );
                plan.exchange("gather", root, outputs, inputs)
            }
            Request::Scatter(output, input, root) => {
                let (outputs, inputs) = (
                    plan.add_for_root(output, root),
                    plan.add_root_parts(input, root)?,
                );
                plan.exchange("scatter", root, outputs, inputs)
            }
            Request::Send { data, to, tag } => {
                let data = plan.add(data);
                (plan.name, plan.kind) = ("send", Kind::Send { to, tag });
                plan.send(to, data, Round::First, None);
                plan.check_peer(Some(to))
            }
            Request::Receive { data, from, tag } => {
                plan.add(data);
                (plan.name, plan.kind) = ("recv", Kind::Receive { from, tag });
                plan.check_peer(from)
            }
        }?;
        Ok(plan)
    }

    fn check_rank(&self, rank: usize) -> Result {
        ensure!(
            rank < self.size,
            "there is no rank {rank} among {}",
            self.size
        );
        Ok(())
    }

    fn check_peer(&self, peer: Option<usize>) -> Result {
        peer.map_or(Ok(()), |peer| self.check_rank(peer))?;
        ensure!(
            self.size > 1 && peer != Some(self.rank),
            "a rank cannot {} with itself as the peer",
            self.name
        );
        Ok(())
    }

    fn whole(&self, buffer: usize) -> Span {
        Span {
            buffer,
            addresses: self.buffers[buffer].addresses.clone(),
        }
    }

    fn add(&mut self, buffer: Buffer) -> Span {
        self.buffers.push(buffer);
        self.given_buffers += 1;
        self.whole(self.buffers.len() - 1)
    }

    fn add_parts(&mut self, parts: Parts) -> Result<Vec<Span>> {
        let (first, (buffers, places)) = (self.buffers.len(), parts.locate(self.size)?);
        buffers.into_iter().for_each(|buffer| _ = self.add(buffer));
        let span = |(index, addresses)| Span {
            buffer: first + index,
            addresses,
        };
        Ok(places.into_iter().map(span).collect())
    }

    /// An empty span for each rank.
    fn nothing(&self) -> Vec<Span> {
        vec![
            Span {
                buffer: 0,
                addresses: 0..0
            };
            self.size
        ]
    }

    fn add_root_parts(&mut self, parts: Option<Parts>, root: usize) -> Result<Vec<Span>> {
        self.check_rank(root)?;
        ensure!(
            parts.is_some() == (self.rank == root),
            "the root, and only the root, must give a part for each rank"
        );
        let nothing = self.nothing();
        parts.map_or(Ok(nothing), |parts| self.add_parts(parts))
    }

    fn add_for_root(&mut self, buffer: Buffer, root: usize) -> Vec<Span> {
        let (span, mut spans) = (self.add(buffer), self.nothing());
        if let Some(place) = spans.get_mut(root) {
            *place = span;
        }
        spans
    }

    /// Gives a new buffer that starts as a copy of `source`.
    fn duplicate(&mut self, source: &Span) -> Result<Span> {
        let mut bytes = Vec::<u8>::new();
        let reserved = bytes.try_reserve_exact(source.len());
        reserved.map_err(|why| failed(format!("allocate {} bytes", source.len()))(why.into()))?;
        // SAFETY: The vector owns so much room, which the copy fills before anything reads it.
        let buffer =
            unsafe { Buffer::from_raw(bytes.as_mut_ptr(), source.len(), DataType::Bytes, bytes) };
        self.buffers.push(buffer);
        let copy = self.whole(self.buffers.len() - 1);
        self.copies.push((copy.clone(), source.clone()));
        Ok(copy)
    }

    /// Checks the arguments that all collectives have. `lengths` gives what this rank has for a
    /// peer, and what it expects from it.
    fn declare(
        &mut self,
        name: &'static str,
        combine: Option<Combine>,
        root: usize,
        lengths: impl Fn(usize) -> [usize; 2],
    ) -> Result {
        self.check_rank(root)?;
        let dtype = self
            .buffers
            .first()
            .map_or(&DataType::Bytes, |it| &it.dtype);
        if let Some(other) = self.buffers.iter().find(|it| it.dtype != *dtype) {
            return Err(Error::Type(format!(
                "{name} takes one type, and not {dtype} and {}",
                other.dtype
            )));
        }
        let [has, expects] = lengths(self.rank);
        ensure!(
            has == expects,
            "in {name}, this rank's own part has {has} bytes, and its place {expects}"
        );
        let signature = Signature {
            root: root as u16,
            reduction: combine.map_or(0, |it| it.reduction as u8),
            compress: combine.is_some_and(|it| it.compress).into(),
            ..Signature::new(name, dtype)
        };
        let call = |[has, expects]: [usize; 2]| Call {
            signature,
            has: has as u64,
            expects: expects as u64,
        };
        (self.name, self.kind) = (
            name,
            Kind::Collective((0..self.size).map(lengths).map(call).collect()),
        );
        Ok(())
    }

    fn arithmetic(&self, combine: Combine, spans: &[Span]) -> Result<Arithmetic> {
        let dtype = &self.buffers[0].dtype;
        let arithmetic = Arithmetic::new(dtype, combine)?;
        for length in spans.iter().map(Span::len) {
            ensure!(
                length % arithmetic.width == 0,
                "{length} bytes are no whole number of {dtype}"
            );
        }
        Ok(arithmetic)
    }

    /// The other ranks, in an order in which no two ranks turn to the same one at once.
    fn peers(&self) -> impl Iterator<Item = usize> {
        let Self { rank, size, .. } = *self;
        (1..size).map(move |distance| (rank + distance) % size)
    }

    fn send(&mut self, peer: usize, span: Span, round: Round, arithmetic: Option<Arithmetic>) {
        if span.len() != 0 {
            self.sends.entry(peer).or_default().push_back(Transfer {
                peer,
                span,
                round,
                arithmetic,
            });
        }
    }

    fn receive(&mut self, peer: usize, span: Span, round: Round, arithmetic: Option<Arithmetic>) {
        if span.len() != 0 {
            self.receives.push_back(Transfer {
                peer,
                span,
                round,
                arithmetic,
            });
        }
    }
}

/// The steps that need no peer.
impl Plan {
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Has a receive take its message from `peer`.
    pub fn accept_from(&mut self, peer: usize) {
        self.receive(peer, self.whole(0), Round::First, None);
    }

    /// The first step, before anything is sent or granted.
    pub fn copy_locally(&self) {
        for (to, from) in self.copies.iter().filter(|(to, _)| to.len() != 0) {
            let (to, from, length) = (to.addresses.start, from.addresses.start, to.len());
            // SAFETY: Both lie in this plan's buffers and are equally long, and `to` is an output.
            unsafe { std::ptr::copy(from as *const u8, to as *mut u8, length) };
        }
    }

    /// The step between the rounds, once all of the first has arrived.
    pub fn finish_share(&mut self) {
        let Some((span, how, travels_compressed)) = self.owned.take().filter(|it| it.0.len() != 0)
        else {
            return;
        };
        // SAFETY: The share is an output, which no transfer touches between the rounds.
        let values = unsafe { span.bytes_mut() };
        if let Some(divide) = how.divide {
            divide(values, self.size as u16);
        }
        if travels_compressed {
            arithmetic::round(values);
        }
    }

    pub fn into_buffers(mut self) -> Vec<Buffer> {
        self.buffers.truncate(self.given_buffers);
        self.buffers
    }
}
