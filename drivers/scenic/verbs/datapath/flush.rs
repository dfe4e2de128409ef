// SPDX-License-Identifier: GPL-2.0

//! Completion events for a dead card.
//!
//! They come from a work item, because a consumer may post or arm under a lock that its handler
//! takes.

use super::Poller;
use crate::core::Card;
use kernel::{
    prelude::*,
    rbtree::RBTree,
    sync::{new_mutex, Arc, Mutex},
};
use kext::{
    binding::Registered,
    work::{new_work, Work},
};

/// Starts the [`Flusher`] from any context.
#[derive(Clone)]
pub(in crate::verbs) struct Alarm {
    pub(super) card: Arc<Card>,
    work: Work,
}

impl Alarm {
    #[inline]
    pub(in crate::verbs) fn raise_if_dead(&self) {
        if self.card.is_dead() {
            self.work.schedule();
        }
    }
}

/// Knows every CQ of the kernel, and wakes those that have something to flush.
#[pin_data]
pub(in crate::verbs) struct Flusher {
    alarm: Alarm,
    /// By number.
    #[pin]
    cqs: Mutex<RBTree<u32, Arc<Poller>>>,
}

impl Flusher {
    /// Makes a flusher that works until the second result is dropped.
    pub(in crate::verbs) fn start(card: &Arc<Card>) -> Result<(Arc<Self>, Registered)> {
        let flusher = try_pin_init!(Self {
            alarm: Alarm {
                card: card.clone(),
                work: new_work!()?,
            },
            cqs <- new_mutex!(RBTree::new()),
        });
        let flusher = Arc::pin_init(flusher, GFP_KERNEL)?;
        let this = flusher.clone();
        let wake_all = move || {
            this.cqs
                .lock()
                .values()
                .for_each(|cq| cq.stand_in_for_card())
        };
        let running = flusher.alarm.work.attach(card.binding(), wake_all)?;
        Ok((flusher, running))
    }

    /// Sees whether a live card has flushed what it should.
    pub(in crate::verbs) fn watch(&self) {
        self.cqs.lock().values().for_each(|cq| cq.watch_flushes());
    }

    pub(in crate::verbs) fn alarm(&self) -> &Alarm {
        &self.alarm
    }

    pub(in crate::verbs) fn enlist(
        self: &Arc<Self>,
        number: u32,
        poller: Arc<Poller>,
    ) -> Result<Enlisted> {
        self.cqs
            .lock()
            .try_create_and_insert(number, poller.clone(), GFP_KERNEL)?;
        Ok(Enlisted {
            flusher: self.clone(),
            number,
            poller,
        })
    }
}

/// Keeps a CQ known to the [`Flusher`]. Drop it before the CQ's number is given back.
pub(in crate::verbs) struct Enlisted {
    flusher: Arc<Flusher>,
    number: u32,
    poller: Arc<Poller>,
}

impl Enlisted {
    pub(in crate::verbs) fn poller(&self) -> &Arc<Poller> {
        &self.poller
    }
}

impl Drop for Enlisted {
    fn drop(&mut self) {
        self.flusher.cqs.lock().remove(&self.number);
    }
}
