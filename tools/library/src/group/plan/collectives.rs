// SPDX-License-Identifier: MIT
//! The algorithm of each collective.
//!
//! A reduction gives each rank one share of the values to own. The owner has the others write their
//! values onto its own, one rank after another, and then hands the result out. So each byte crosses
//! the wire as seldom as in a ring, no input is changed, the order of the terms is fixed, and all
//! ranks get the same bits whichever of them has an SCU.

use super::{Plan, Round, Span};
use crate::group::arithmetic::Arithmetic;
use crate::group::{Buffer, Combine, Parts};
use crate::Result;

/// Up to this length, a root deals with each rank itself. Beyond it, the ranks share the work.
pub const SMALL_BYTES: usize = 64 << 10;

impl Plan {
    /// Copies this rank's input for itself to its output, and first sets aside the other inputs
    /// that an output would overwrite.
    fn separate(&mut self, outputs: &[Span], inputs: &mut [Span], own_output: &Span) -> Result {
        let own_input = inputs[self.rank].clone();
        let is_in_place = own_input.addresses == own_output.addresses;
        let mut last: Option<(Span, Span)> = None;
        for peer in self.peers() {
            let input = &mut inputs[peer];
            // An all-gather in place sends its own output, which nothing changes.
            let is_safe = is_in_place && *input == own_input && self.owned.is_none();
            if !is_safe && outputs.iter().any(|output| output.overlaps(input)) {
                let copy = match last.filter(|(original, _)| original == input) {
                    Some((_, copy)) => copy,
                    None => self.duplicate(input)?,
                };
                last = Some((std::mem::replace(input, copy.clone()), copy));
            }
        }
        if !is_in_place {
            self.copies.push((own_output.clone(), own_input));
        }
        Ok(())
    }

    /// Sends each rank its input, and receives its output from it.
    pub(super) fn exchange(
        &mut self,
        name: &'static str,
        root: usize,
        outputs: Vec<Span>,
        mut inputs: Vec<Span>,
    ) -> Result {
        self.declare(name, None, root, |peer| {
            [inputs[peer].len(), outputs[peer].len()]
        })?;
        self.separate(&outputs, &mut inputs, &outputs[self.rank])?;
        for peer in self.peers() {
            self.send(peer, inputs[peer].clone(), Round::First, None);
            self.receive(peer, outputs[peer].clone(), Round::First, None);
        }
        Ok(())
    }

    /// The first round of a reduction: each rank gets its share, and `own` takes this rank's.
    fn reduce_shares(&mut self, shares: &[Span], own: &Span, arithmetic: Arithmetic) {
        for peer in self.peers() {
            self.send(peer, shares[peer].clone(), Round::First, Some(arithmetic));
            self.receive(peer, own.clone(), Round::First, Some(arithmetic));
        }
    }

    fn shares(&self, data: &Span, width: usize) -> Vec<Span> {
        (0..self.size)
            .map(|rank| data.share(width, rank, self.size))
            .collect()
    }

    pub(super) fn all_reduce(&mut self, data: Buffer, combine: Combine) -> Result {
        let data = self.add(data);
        self.declare("all_reduce", Some(combine), 0, |_| [data.len(); 2])?;
        let arithmetic = self.arithmetic(combine, &[data.clone()])?;
        let shares = self.shares(&data, arithmetic.width);
        let own = &shares[self.rank];
        self.owned = Some((own.clone(), arithmetic, combine.compress));
        self.reduce_shares(&shares, own, arithmetic);
        // A result overwrites only what its owner has already received, so it is granted early.
        let expand = combine.compress.then_some(Arithmetic::EXPAND);
        for peer in self.peers() {
            self.send(peer, own.clone(), Round::Second, expand);
            self.receive(peer, shares[peer].clone(), Round::Second, expand);
        }
        Ok(())
    }

    pub(super) fn reduce_scatter(
        &mut self,
        output: Buffer,
        input: Parts,
        combine: Combine,
    ) -> Result {
        let (output, mut inputs) = (self.add(output), self.add_parts(input)?);
        self.declare("reduce_scatter", Some(combine), 0, |peer| {
            [inputs[peer].len(), output.len()]
        })?;
        let arithmetic = self.arithmetic(combine, &inputs)?;
        self.owned = Some((output.clone(), arithmetic, false));
        self.separate(&[output.clone()], &mut inputs, &output)?;
        self.reduce_shares(&inputs, &output, arithmetic);
        Ok(())
    }

    pub(super) fn reduce(&mut self, data: Buffer, combine: Combine, root: usize) -> Result {
        let data = self.add(data);
        self.declare("reduce", Some(combine), root, |_| [data.len(); 2])?;
        let arithmetic = self.arithmetic(combine, &[data.clone()])?;
        let mut shares = self.nothing();
        match self.size > 2 && data.len() > SMALL_BYTES {
            true => shares = self.shares(&data, arithmetic.width),
            false => shares[root] = data,
        }
        let own = match self.rank == root {
            true => shares[root].clone(),
            false => self.duplicate(&shares[self.rank])?,
        };
        self.owned = Some((own.clone(), arithmetic, false));
        self.reduce_shares(&shares, &own, arithmetic);
        if self.rank == root {
            for peer in self.peers() {
                self.receive(peer, shares[peer].clone(), Round::Second, None);
            }
        } else {
            self.send(root, own, Round::Second, None);
        }
        Ok(())
    }

    pub(super) fn broadcast(&mut self, data: Buffer, root: usize) -> Result {
        let data = self.add(data);
        self.declare("broadcast", None, root, |_| [data.len(); 2])?;
        let (rank, size, is_shared) = (self.rank, self.size, data.len() > SMALL_BYTES);
        // What the root sends to a rank, which passes it on if it is only a share.
        let share = |peer: usize| match is_shared {
            true => data.share(1, peer - usize::from(peer > root), size - 1),
            false => data.clone(),
        };
        if rank == root {
            self.peers()
                .for_each(|peer| self.send(peer, share(peer), Round::First, None));
            return Ok(());
        }
        self.receive(root, share(rank), Round::First, None);
        for peer in self.peers().filter(|&peer| is_shared && peer != root) {
            self.send(peer, share(rank), Round::Second, None);
            self.receive(peer, share(peer), Round::Second, None);
        }
        Ok(())
    }
}
