// SPDX-License-Identifier: MIT
//! The QPs that complete into one CQ, by number.

use std::sync::Arc;

use super::QueuePair;

/// A QP, and which of its queues use the CQ.
#[derive(Clone)]
pub struct Member {
    pub qp: Arc<QueuePair>,
    pub sends: bool,
    pub receives: bool,
}

/// A table indexed by the low bits of the number. It doubles until no two members collide, so a
/// look-up is one probe, and it stays below twice the largest number.
pub struct Members(Vec<Option<Member>>);

impl Members {
    pub fn new() -> Self {
        Self(vec![None])
    }

    #[inline]
    fn position(&self, number: u32) -> usize {
        number as usize & (self.0.len() - 1)
    }

    #[inline]
    pub fn get(&self, number: u32) -> Option<&Member> {
        self.0[self.position(number)]
            .as_ref()
            .filter(|member| member.qp.number == number)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Member> {
        self.0.iter().flatten()
    }

    /// Adds a member, in place of any with the same number.
    pub fn insert(&mut self, member: Member) {
        let number = member.qp.number;
        self.remove(number);
        while self.0[self.position(number)].is_some() {
            let doubled = vec![None; 2 * self.0.len()];
            for old in std::mem::replace(&mut self.0, doubled)
                .into_iter()
                .flatten()
            {
                self.place(old);
            }
        }
        self.place(member);
    }

    fn place(&mut self, member: Member) {
        let position = self.position(member.qp.number);
        self.0[position] = Some(member);
    }

    pub fn remove(&mut self, number: u32) {
        let position = self.position(number);
        self.0[position].take_if(|member| member.qp.number == number);
    }
}
