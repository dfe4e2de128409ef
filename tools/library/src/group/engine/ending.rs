// SPDX-License-Identifier: MIT
//! How a group ends: by a peer that is lost, a timeout, an error of its own, or a call to close.

use std::time::{Duration, Instant};

use super::{Engine, Step, Stop, Task};
use crate::group::link::Link;
use crate::group::message::Farewell;
use crate::group::plan::Kind;
use crate::group::signal::{poll, readable};
use crate::group::work::Failure;
use crate::Error;

/// A peer may finish its part and leave while its last packets, or their repeats, are on their way.
/// So its loss counts only after this long, and a rank that leaves keeps its QPs for up to as long.
const GRACE: Duration = Duration::from_secs(2);

impl Engine {
    pub(super) fn card_failed(&self) -> Stop {
        Stop::because(format!(
            "the card of rank {} failed or was reset",
            self.own.rank
        ))
    }

    /// Whether a task cannot finish without more from `peer`.
    fn awaits(&self, id: u64, task: &Task, peer: usize) -> bool {
        let link = &self.links[&peer];
        match (&task.plan.kind, task.is_matched) {
            (Kind::Collective(_), false) => link.calls.is_empty(),
            (Kind::Send { to, .. }, false) => *to == peer,
            (Kind::Receive { from, .. }, false) => from.is_none_or(|from| from == peer),
            (_, true) => {
                task.plan.sends.contains_key(&peer)
                    || task.plan.receives.iter().any(|it| it.peer == peer)
                    || link.is_busy_with(id)
            }
        }
    }

    /// Fails if a task needs `peer`, which is lost. Otherwise gives the time to look again, if any.
    fn check_loss(&self, peer: usize, now: Instant) -> Step<Option<Instant>> {
        let link = &self.links[&peer];
        let Some(loss) = &link.loss else {
            return Ok(None);
        };
        let is_final = now >= loss.since + GRACE;
        // It has said that it will not finish the collective that is running.
        let has_quit = loss
            .finished
            .is_some_and(|count| count <= self.finished_collectives);
        let is_doomed = |(&id, task): (&u64, &Task)| match (&task.plan.kind, task.is_matched) {
            (Kind::Collective(_), _) if has_quit => true,
            (Kind::Collective(_), false) => is_final,
            // Another rank may yet send.
            (Kind::Receive { from: None, .. }, false) if loss.is_orderly => {
                is_final && self.links.values().all(|link| link.loss.is_some())
            }
            _ => is_final && self.awaits(id, task, peer),
        };
        match self.tasks.iter().any(is_doomed) {
            true if self.own.cq.has_lost_card() => Err(self.card_failed()),
            true => Err(Stop::because(
                self.first_cause().unwrap_or(&loss.cause).clone(),
            )),
            false => Ok((!is_final).then_some(loss.since + GRACE)),
        }
    }

    /// The earliest loss that was no orderly leave. Later ones may be only its consequences.
    fn first_cause(&self) -> Option<&String> {
        let losses = self.links.values().filter_map(|link| link.loss.as_ref());
        losses
            .filter(|it| !it.is_orderly)
            .min_by_key(|it| it.since)
            .map(|it| &it.cause)
    }

    /// Fails if a task can no longer finish, and otherwise gives the time at which that may change.
    pub(super) fn check_health(&mut self) -> Step<Option<Instant>> {
        self.links.values_mut().for_each(Link::release_peer);
        let Some((&id, oldest)) = self.tasks.first_key_value() else {
            return Ok(None);
        };
        let (now, mut wake) = (Instant::now(), oldest.expiry);
        for &peer in self.links.keys() {
            wake = wake.into_iter().chain(self.check_loss(peer, now)?).min();
        }
        if oldest.expiry.is_some_and(|expiry| now >= expiry) {
            let awaited = self
                .links
                .keys()
                .filter(|&&peer| self.awaits(id, oldest, peer));
            let awaited: Vec<_> = awaited.map(|peer| format!("rank {peer}")).collect();
            return Err(Stop::Failed(Failure::Timeout(format!(
                "{} in {} on rank {}, after {:?}",
                awaited.join(", "),
                oldest.plan.name(),
                self.own.rank,
                self.own.timeout.unwrap_or_default()
            ))));
        }
        Ok(wake)
    }

    /// Keeps the QPs until each peer has had its last acknowledgement.
    fn linger(&mut self) {
        let end = Instant::now() + GRACE;
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            let mut files: Vec<_> = self
                .links
                .values()
                .filter_map(Link::socket)
                .map(readable)
                .collect();
            if files.is_empty() || poll(&mut files, Some(left)).is_err() {
                return;
            }
            self.links
                .values_mut()
                .filter(|link| link.socket().is_some())
                .for_each(Link::listen);
        }
    }

    /// Tells the peers, takes all memory from the card, and fails all work with what it gives.
    pub(super) fn end(mut self, stop: Stop) -> Failure {
        let rank = self.own.rank;
        let (failure, is_orderly) = match stop {
            Stop::Closed => (
                Failure::Other(format!("rank {rank} has closed the group")),
                true,
            ),
            Stop::Local(_) if self.own.cq.has_lost_card() => {
                let stop = self.card_failed();
                return self.end(stop);
            }
            Stop::Local(error) => (
                Failure::Other(format!("rank {rank} has failed: {error}")),
                false,
            ),
            Stop::Failed(failure) => (failure, false),
        };
        let text = if is_orderly {
            String::new()
        } else {
            Error::from(failure.clone()).to_string()
        };
        let farewell = Farewell {
            finished: self.finished_collectives,
            failure: text.as_str().into(),
        };
        self.links.values_mut().for_each(|link| link.say(&farewell));
        if is_orderly {
            self.linger();
        }
        let Self {
            links,
            own,
            tasks,
            queued,
            ..
        } = self;
        drop((links, own));
        let running = tasks.into_values().map(|task| (task.plan, task.promise));
        for (plan, promise) in running.chain(queued) {
            drop(plan);
            promise.fail(&failure);
        }
        failure
    }
}
