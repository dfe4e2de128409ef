// SPDX-License-Identifier: MIT

//! Copies of a CQ's unpolled entries, from which one QP's are removed without a visit to the rest.

use std::collections::HashMap;

use scenic_abi::cqe::Cqe;

use crate::visits;

struct Node {
    /// `None` once it has been polled or removed.
    entry: Option<(Cqe, u64)>,
    /// The node of the same QP's previous entry.
    previous: Option<usize>,
}

/// A queue of entries with their time stamps. Taking from its front neither allocates nor frees.
#[derive(Default)]
pub struct Backlog {
    nodes: Vec<Node>,
    /// No node before this one holds an entry.
    first: usize,
    /// The node of each QP's latest entry.
    latest: HashMap<u32, usize>,
    len: u32,
}

impl Backlog {
    pub fn len(&self) -> u32 {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether half of its nodes or more are vacant.
    pub fn is_sparse(&self) -> bool {
        self.nodes.len() >= 2 * self.len as usize
    }

    pub fn push(&mut self, entry @ (cqe, _): (Cqe, u64)) {
        self.nodes.push(Node {
            previous: self.latest.insert(cqe.qp, self.nodes.len()),
            entry: Some(entry),
        });
        self.len += 1;
    }

    pub fn front(&mut self) -> Option<(Cqe, u64)> {
        loop {
            visits::count();
            match self.nodes.get(self.first)?.entry {
                None => self.first += 1,
                found => return found,
            }
        }
    }

    pub fn pop(&mut self) -> Option<(Cqe, u64)> {
        self.front()?;
        self.len -= 1;
        self.nodes[self.first].entry.take()
    }

    /// Removes the entries of QP `number`, and hands each to `removed`.
    pub fn remove(&mut self, number: u32, mut removed: impl FnMut(Cqe)) {
        let mut next = self.latest.remove(&number);
        while let Some(Node { entry, previous }) = next.map(|node| &mut self.nodes[node]) {
            visits::count();
            // All before a polled entry have been polled too.
            let Some((cqe, _)) = entry.take() else { break };
            self.len -= 1;
            removed(cqe);
            next = *previous;
        }
    }
}
