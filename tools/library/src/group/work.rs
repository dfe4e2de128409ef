// SPDX-License-Identifier: MIT
//! A request that has been started, as its caller and the engine each see it.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::{check_process, lock, Buffer};
use crate::process::Process;
use crate::{Deadline, Error, Result};

/// Why a group has ended. The text names ranks by their numbers, so it holds for every rank.
#[derive(Clone, Debug)]
pub enum Failure {
    /// What was awaited.
    Timeout(String),
    Other(String),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Timeout(what) => Self::Timeout(what),
            Failure::Other(why) => Self::Connection(why),
        }
    }
}

struct Finished {
    buffers: Vec<Buffer>,
    source: Option<usize>,
}

#[derive(Default)]
struct Shared {
    outcome: Mutex<Option<std::result::Result<Finished, Failure>>>,
    is_set: Condvar,
}

/// A request that has been started. It goes on if this is dropped.
pub struct Work {
    shared: Arc<Shared>,
    name: &'static str,
    process: Process,
}

/// The duty to end a [`Work`], once the card has let go of its buffers.
pub struct Promise(Arc<Shared>);

impl Work {
    pub(super) fn new(name: &'static str, process: Process) -> (Self, Promise) {
        let shared = Arc::<Shared>::default();
        let promise = Promise(shared.clone());
        (
            Self {
                shared,
                name,
                process,
            },
            promise,
        )
    }

    /// Whether it has ended, well or not.
    pub fn is_done(&self) -> Result<bool> {
        check_process(self.process).map(|()| lock(&self.shared.outcome).is_some())
    }

    /// Waits until it has ended, and gives the rank whose message it has received, if any.
    ///
    /// If `deadline` ends the wait first, the work goes on and can be awaited again.
    pub fn wait(&self, deadline: &Deadline) -> Result<Option<usize>> {
        check_process(self.process)?;
        let Shared { outcome, is_set } = &*self.shared;
        deadline.block(self.name, |longest| {
            let woken = is_set.wait_timeout_while(lock(outcome), longest, |it| it.is_none());
            Some(
                match woken.unwrap_or_else(PoisonError::into_inner).0.as_ref()? {
                    Ok(finished) => Ok(finished.source),
                    Err(failure) => Err(failure.clone().into()),
                },
            )
        })?
    }

    /// Waits likewise, and gives back the request's buffers, with its outputs before its inputs.
    pub fn finish(self, deadline: &Deadline) -> Result<Vec<Buffer>> {
        self.wait(deadline)?;
        Ok(match &mut *lock(&self.shared.outcome) {
            Some(Ok(finished)) => std::mem::take(&mut finished.buffers),
            _ => unreachable!("the wait has succeeded"),
        })
    }
}

impl Promise {
    fn settle(&self, outcome: impl FnOnce() -> std::result::Result<Finished, Failure>) {
        let mut slot = lock(&self.0.outcome);
        if slot.is_none() {
            *slot = Some(outcome());
            drop(slot);
            self.0.is_set.notify_all();
        }
    }

    pub fn keep(self, buffers: Vec<Buffer>, source: Option<usize>) {
        self.settle(|| Ok(Finished { buffers, source }));
    }

    pub fn fail(self, failure: &Failure) {
        self.settle(|| Err(failure.clone()));
    }
}

/// So that no wait outlasts an engine that has panicked.
impl Drop for Promise {
    fn drop(&mut self) {
        self.settle(|| Err(Failure::Other("the group's thread has ended".into())));
    }
}
