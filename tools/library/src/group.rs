// SPDX-License-Identifier: MIT
//! Asynchronous collectives and messages among the ranks of a job.
//!
//! ```no_run
//! use scenic_library::group::{Group, Options, Reduction, Request};
//! use scenic_library::Deadline;
//!
//! # let rank = 0;
//! let deadline = Deadline::new(None, &|| false);
//! let group = Group::join(&["a", "b"], rank, 18489, &Options::default(), &deadline)?;
//! let work = group.start(Request::AllReduce(vec![1f32; 1000].into(), Reduction::Sum.into()))?;
//! // The card works while this thread does something else.
//! let sums: Vec<f32> = work.finish(&deadline)?.remove(0).into_vec().unwrap();
//! # Ok::<(), scenic_library::Error>(())
//! ```
//!
//! A [`Request`] becomes a *plan*: the bytes that this rank sends to each peer, and those that it
//! receives. The group's own thread, the *engine*, carries plans out over one RC QP for each peer.

mod arithmetic;
mod buffer;
mod engine;
mod join;
mod link;
mod memory;
mod message;
mod plan;
mod request;
mod signal;
mod work;

pub use arithmetic::{Combine, Reduction};
pub use buffer::{Buffer, Parts, Value};
pub use join::{Member, Options};
pub use request::Request;
pub use work::Work;

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread::JoinHandle;

use crate::error::ensure;
use crate::process::Process;
use crate::verbs::Device;
use crate::Result;
use plan::Plan;
use signal::Signal;
use work::Promise;

/// What one rank has done in a group. All but the last count bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// The values from other ranks that its card has combined with its own.
    pub reduced_by_card: u64,
    /// Those that its processor has combined.
    pub reduced_by_host: u64,
    /// The payload that it has put on the wire.
    pub sent: u64,
    /// What it has sent or received through the group's own buffers, and not in place.
    pub staged: u64,
    /// How often it has registered the caller's memory.
    pub registrations: u64,
}

/// The way to a running engine.
struct Handle {
    queue: Sender<(Plan, Promise)>,
    signal: Arc<Signal>,
    thread: JoinHandle<()>,
}

enum State {
    Alone,
    Running(Handle),
    Closed,
}

/// One rank of a group. Any thread may use it.
///
/// All ranks must start the same collectives in the same order, in which they then run. Messages
/// run beside them. If anything fails once it has started, all of the group's work fails, now and
/// later, with an error that names the cause.
pub struct Group {
    rank: usize,
    size: usize,
    state: Mutex<State>,
    counters: Arc<Mutex<Counters>>,
    /// The SCU that it shares.
    scu: Option<(Weak<Device>, u32)>,
    process: Process,
}

/// No code under this module's locks leaves its data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Group {
    /// A group of one rank, which needs no device.
    pub fn alone() -> Self {
        Self {
            rank: 0,
            size: 1,
            state: Mutex::new(State::Alone),
            counters: Arc::default(),
            scu: None,
            process: Process::current(),
        }
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> usize {
        self.rank
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Starts `request`, and returns at once. If it is refused, nothing has changed.
    pub fn start(&self, request: Request) -> Result<Work> {
        check_process(self.process)?;
        let plan = Plan::new(request, self.rank, self.size)?;
        let (work, promise) = Work::new(plan.name(), self.process);
        match &*lock(&self.state) {
            State::Alone => {
                plan.copy_locally();
                promise.keep(plan.into_buffers(), None);
            }
            State::Running(engine) => {
                // Without an engine the promise is dropped, which fails the work.
                let _ = engine.queue.send((plan, promise));
                engine.signal.raise();
            }
            State::Closed => ensure!(false, "the group is closed"),
        }
        Ok(work)
    }

    /// What this rank has done so far.
    pub fn counters(&self) -> Result<Counters> {
        check_process(self.process).map(|()| *lock(&self.counters))
    }

    /// The SCU that reduces for this rank. Without one, the host does.
    pub fn scu(&self) -> Option<u32> {
        self.scu.as_ref().map(|(_, scu)| *scu)
    }

    /// The card's own count of the bytes that this SCU has taken from the wire, for all who share
    /// it. There is none without an SCU, or once the group has ended. This takes a command.
    pub fn scu_received_bytes(&self) -> Result<Option<u64>> {
        check_process(self.process)?;
        let query = |(device, scu): &(Weak<Device>, u32)| Some(device.upgrade()?.query_scu(*scu));
        let status = self.scu.as_ref().and_then(query).transpose()?;
        Ok(status.map(|status| status.received_bytes))
    }

    /// Leaves the group, as dropping it does. Work that has not finished fails. In a child process
    /// this does nothing.
    pub fn close(&self) {
        if !self.process.is_current() {
            return;
        }
        let mut state = lock(&self.state);
        if let State::Running(engine) = std::mem::replace(&mut *state, State::Closed) {
            drop(engine.queue);
            engine.signal.raise();
            let _ = engine.thread.join();
        }
    }
}

/// A child has no engine, and its locks may be held by threads that are gone.
fn check_process(process: Process) -> Result {
    ensure!(
        process.is_current(),
        "the group belongs to the parent of this process: make a new one after the fork"
    );
    Ok(())
}

impl Drop for Group {
    fn drop(&mut self) {
        self.close();
        let state = self.state.get_mut().unwrap_or_else(PoisonError::into_inner);
        // What is left is a parent's, whose engine may have been changing it at the fork.
        std::mem::forget(std::mem::replace(state, State::Closed));
    }
}
