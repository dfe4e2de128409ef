// SPDX-License-Identifier: GPL-2.0

//! The card's GID table (§8.2), with a copy from which it is filled again after a reset.

use crate::hw::{Card, CommandError};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNode},
    sync::{new_mutex, Arc, Mutex},
};
use scenic_abi::command::qp::{ClearGid, SetGid};

#[pin_data]
pub(super) struct Gids {
    card: Arc<Card>,
    /// By index.
    #[pin]
    entries: Mutex<RBTree<u32, SetGid>>,
}

impl Gids {
    pub(super) fn new(card: &Arc<Card>) -> Result<Pin<KBox<Self>>> {
        let gids = pin_init!(Self {
            card: card.clone(),
            entries <- new_mutex!(RBTree::new()),
        });
        KBox::pin_init(gids, GFP_KERNEL)
    }

    /// A dead card gets the entry when it starts again.
    pub(super) fn add(&self, index: u32, entry: SetGid) -> Result {
        let node = RBTreeNode::new(index, entry, GFP_KERNEL)?;
        let mut entries = self.entries.lock();
        match self.card.command(index, &entry) {
            Ok(()) | Err(CommandError::Dead) => drop(entries.insert(node)),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    pub(super) fn delete(&self, index: u32) {
        let mut entries = self.entries.lock();
        if entries.remove(&index).is_some() {
            self.card.destroy(index, &ClearGid {});
        }
    }

    pub(super) fn replay(&self) -> Result {
        for (&index, entry) in &*self.entries.lock() {
            self.card.command(index, entry)?;
        }
        Ok(())
    }
}
