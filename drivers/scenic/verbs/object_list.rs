// SPDX-License-Identifier: GPL-2.0

//! Lists of the objects that need attention when the card dies or starts again.

use core::ops::Deref;
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{new_mutex, Arc, Mutex},
};

struct Entries<T> {
    /// By age.
    all: RBTree<u64, Arc<T>>,
    next_key: u64,
}

#[pin_data]
pub(super) struct ObjectList<T> {
    #[pin]
    entries: Mutex<Entries<T>>,
}

impl<T> ObjectList<T> {
    pub(super) fn new() -> Result<Arc<Self>> {
        let entries = Entries {
            all: RBTree::new(),
            next_key: 0,
        };
        Arc::pin_init(
            pin_init!(Self { entries <- new_mutex!(entries) }),
            GFP_KERNEL,
        )
    }

    /// Lists what `create` makes. It runs under the lock, so an object that was created before
    /// the card died is met by every visit that starts afterwards.
    pub(super) fn add(
        self: &Arc<Self>,
        create: impl FnOnce() -> Result<Arc<T>>,
    ) -> Result<ListEntry<T>> {
        let node = RBTreeNodeReservation::new(GFP_KERNEL)?;
        let mut entries = self.entries.lock();
        let (value, key) = (create()?, entries.next_key);
        entries.next_key += 1;
        entries.all.insert(node.into_node(key, value.clone()));
        Ok(ListEntry {
            place: Some((self.clone(), key)),
            value,
        })
    }

    /// Visits the objects that are listed now, up to the first failure. Others can come and go
    /// between two calls of `visit`, which may run a command.
    pub(super) fn try_for_each(&self, mut visit: impl FnMut(&T) -> Result) -> Result {
        let (mut next, end) = (0, self.entries.lock().next_key);
        loop {
            let entries = self.entries.lock();
            let cursor = entries.all.cursor_lower_bound(&next);
            match cursor.as_ref().map(|cursor| cursor.current()) {
                Some((&key, value)) if key < end => {
                    visit(value)?;
                    next = key + 1;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Visits every object.
    pub(super) fn for_each(&self, visit: impl Fn(&T)) {
        self.entries
            .lock()
            .all
            .values()
            .for_each(|value| visit(value));
    }
}

/// Owns an object, which its list can visit until this is dropped.
pub(crate) struct ListEntry<T> {
    place: Option<(Arc<ObjectList<T>>, u64)>,
    value: Arc<T>,
}

impl<T> ListEntry<T> {
    /// Owns one that is in no list.
    pub(super) fn unlisted(value: Arc<T>) -> Self {
        Self { place: None, value }
    }

    /// Ends the visits, and waits for one that is running.
    pub(super) fn unlist(&self) {
        if let Some((list, key)) = &self.place {
            list.entries.lock().all.remove(key);
        }
    }
}

impl<T> Deref for ListEntry<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> Drop for ListEntry<T> {
    fn drop(&mut self) {
        self.unlist();
    }
}
