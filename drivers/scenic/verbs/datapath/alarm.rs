// SPDX-License-Identifier: GPL-2.0

//! Events for the completions that software holds, which the card will not announce.
//!
//! They come from a work item, because a consumer may post or arm under a lock that its handler
//! takes.

use crate::core::Card;
use kernel::{prelude::*, sync::Arc};
use kext::{
    binding::Registered,
    work::{new_work, Work},
};

#[derive(Clone)]
pub(in crate::verbs) struct Alarm {
    pub(super) card: Arc<Card>,
    work: Work,
}

impl Alarm {
    /// Makes an alarm that runs `notify` until the second result is dropped.
    pub(in crate::verbs) fn start(
        card: &Arc<Card>,
        notify: impl Fn() + Send + 'static,
    ) -> Result<(Self, Registered)> {
        let work = new_work!()?;
        let running = work.attach(card.binding(), notify)?;
        let card = card.clone();
        Ok((Self { card, work }, running))
    }

    /// Works in any context.
    pub(in crate::verbs) fn raise(&self) {
        self.work.schedule();
    }
}
